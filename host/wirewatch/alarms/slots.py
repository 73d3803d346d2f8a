"""Sums a stack's readings up into five-minute slots, which are what the detectors compare."""

from typing import Any

import numpy as np

from wirewatch.alarms.safeguard import HANGING, NO_LENGTH
from wirewatch.compiled import compiled, jitable, median_of_three, record
from wirewatch.durations import HOUR_S, MINUTE_S
from wirewatch_core.parameters import LAG_COUNT
from wirewatch_core.units import COUNT_RESUMED, ZERO_SET

SLOT_S = 5 * MINUTE_S
LONGEST_BLIND_S = 15 * MINUTE_S  # a longer spell without counting could hide a fault
LONGEST_GAP_S = 3 * HOUR_S  # over a longer gap in the readings, nobody knows what the sun did

# What a stack's own sensors say about its movement, all in mm. The smoothed temperatures follow these.
BEND, WIND, TRAIN_BIAS, TRAIN_WARMTH, SHAKE, LAGS = range(6)
OWN_INPUTS = LAGS + LAG_COUNT

SLOT = record(
    "time_s interval_s readings lengths temperatures"
    " hanging length_mm line_mm"  # readings of free-hanging weights, and their means
    " temperature_c"  # NaN if no reading had one
    " position_mm humidity_pct"  # of the last reading that had one
    " drop_mm rise_mm"  # the largest from one reading to the next
    " varied is_working is_zero_set was_blind"
    # The baseline. Its length is NaN where the engine is to measure it.
    " baseline_s baseline_c baseline_mm baseline_error_mm earlier_creep_mm",
    number="i8",
    stack="i8",
    inputs=("f8", OWN_INPUTS),
)
SLOT_BUILDER = record(
    "time_s interval_s curve_mm raw_mm last_mm earlier_mm settled_mm earlier_settled_mm"
    " missed_mm is_zero_unconfirmed",  # movement that an incremental encoder did not count
    closed="i8",  # the last slot that has been handed on
)


@jitable
def _add_length(state: Any, slot: Any, reading: Any, row: Any, slope_mm_per_k: float) -> None:
    # With no vibration reported, the filter takes each change of length for it. Far apart, those are real.
    is_dense = state.interval_s <= SLOT_S / 2
    knows_rope = is_dense or np.isfinite(reading.vibration_mm)
    length_mm = (row.corrected_mm if knows_rope else reading.displacement_mm) + state.missed_mm
    if not state.last_mm:
        state.last_mm = state.earlier_mm = state.settled_mm = state.earlier_settled_mm = length_mm
    # A median removes lone glitches. With readings far apart its delay would cost more than they do.
    settled_mm = median_of_three(length_mm, state.last_mm, state.earlier_mm) if is_dense else length_mm
    # In noise the median can split a jump over two readings, which matters only if they are close together.
    from_mm = state.earlier_settled_mm if state.interval_s <= MINUTE_S else state.settled_mm
    slot.drop_mm, slot.rise_mm = (
        max(slot.drop_mm, settled_mm - from_mm),
        max(slot.rise_mm, from_mm - settled_mm),
    )
    state.earlier_settled_mm = state.settled_mm
    state.earlier_mm, state.last_mm, state.settled_mm = state.last_mm, length_mm, settled_mm

    slot.hanging += 1
    slot.length_mm += settled_mm
    slot.line_mm += row.line_mm
    slot.inputs[BEND] += row.curve_mm - row.line_mm
    if knows_rope:
        slot.inputs[WIND] += row.wind_mm
        slot.inputs[TRAIN_BIAS] += row.train_bias_mm
        slot.inputs[TRAIN_WARMTH] += row.train_warmth_mm
        slot.inputs[SHAKE] += row.shake_mm
    for lag in range(LAG_COUNT):
        slot.inputs[LAGS + lag] += row.lags_k[lag] * slope_mm_per_k


@jitable
def _close_slot(state: Any, slots: Any, count: int, blank: Any) -> int:
    """Turn the sums of the open slot, which is `slots[count]`, into means, and open the next."""
    slot = slots[count]
    share = 1 / max(slot.hanging, 1.0)
    slot.length_mm *= share
    slot.line_mm *= share
    slot.temperature_c = slot.temperature_c / slot.temperatures if slot.temperatures else np.nan
    for index in range(OWN_INPUTS):
        slot.inputs[index] *= share
    state.closed = slot.number
    slots[count + 1] = blank[0]
    return count + 1


@compiled
def fill_slots(
    states: Any,
    open_slot: Any,
    readings: Any,
    trace: Any,
    conditions: Any,
    slope_mm_per_k: float,
    overdue: int,
    blank: Any,
    slots: Any,
) -> int:
    """Write the slots that these readings close, and return how many.

    `blank` holds what is the same for all these readings. A slot numbered up to `overdue` is closed as it is.
    """
    state, count = states[0], 0
    slots[0] = open_slot[0]
    for index in range(len(readings)):
        reading, row = readings[index], trace[index]
        time_s, gap_s = reading.time_s, reading.time_s - state.time_s
        number = max(time_s // SLOT_S, state.closed + 1)
        if slots[count].readings and slots[count].number != number:
            count = _close_slot(state, slots, count, blank)
        slot = slots[count]
        if not slot.readings:
            slots[count] = blank[0]
        # The usual interval shortens at once but lengthens slowly, so that a gap does not change it.
        if state.time_s:
            state.interval_s = min(gap_s, 1.5 * state.interval_s if state.interval_s else HOUR_S)
        slot.number, slot.time_s, slot.interval_s = number, time_s, max(state.interval_s, SLOT_S)
        slot.readings += 1
        slot.is_working = max(slot.is_working, blank[0].is_working)

        if reading["flags"] & ZERO_SET:
            slot.is_zero_set = 1
            state.missed_mm = state.is_zero_unconfirmed = state.last_mm = 0
        elif reading["flags"] & COUNT_RESUMED and state.time_s:
            slot.was_blind += gap_s > LONGEST_BLIND_S
            state.missed_mm += row.curve_mm - state.curve_mm
            state.is_zero_unconfirmed = 1
        state.time_s, state.curve_mm = time_s, row.curve_mm
        if gap_s > max(LONGEST_GAP_S, 3 * slot.interval_s):
            state.last_mm = 0

        if np.isfinite(reading.temperature_c):
            slot.temperatures += 1
            slot.temperature_c += reading.temperature_c
        if np.isfinite(reading.humidity_pct):
            slot.humidity_pct = reading.humidity_pct
        slot.lengths += conditions[index] != NO_LENGTH
        if conditions[index] == HANGING:
            slot.position_mm = row.filtered_mm
            slot.varied += reading.displacement_mm != state.raw_mm or reading.vibration_mm != 0
            state.raw_mm = reading.displacement_mm
            _add_length(state, slot, reading, row, slope_mm_per_k)
        if time_s + state.interval_s >= (number + 1) * SLOT_S:
            count = _close_slot(state, slots, count, blank)
    if slots[count].readings and slots[count].number <= overdue:
        count = _close_slot(state, slots, count, blank)
    open_slot[0] = slots[count]
    return count

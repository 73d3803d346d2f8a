"""The part of the wire-down rule for a ratchet, which catches the weights after a short drop and locks."""

from typing import Any

import numpy as np

from wirewatch.compiled import jitable, jitable_with_list, record
from wirewatch.durations import HOUR_S, MINUTE_S

LEAST_DROP_MM = 95.0  # ratchets lock within 100 to 200 mm
SURE_DROP_MM = 120.0  # a smaller drop is more often a broken strand, so it must prove itself
QUICK_S = 5 * MINUTE_S  # so must a drop between readings further apart, which sun could have caused
TICK_S = 50  # a drop is measured over two of these, so that it cannot hide between two quick readings
CONFIRM_S = 6 * MINUTE_S
SETTLING_S = 30 * MINUTE_S
STILL_SHARE = 0.07  # of the drop
MM_PER_VIBRATION_MM = 3.0  # how far wind and trains pull the sensor's rope aside
PROOF_MM = 100.0  # of thermal movement that the weights have not made
STIFF_PROOF_MM = 250.0  # for weights that were held up before, perhaps by a stiff pulley
PROOF_S = 2 * HOUR_S  # a cloud can cancel that much warming for a shorter time
BLIND_PROOF_S = 12 * HOUR_S  # of stillness, where the thermometer has failed
KEPT_SHARE = 0.7  # of its first size
MOVED_MM = 40.0
JUMP_MM = 25.0
JAMMED_MM, JAMMED_S = 150.0, 6 * HOUR_S
PULLED_MM = 15.0  # by a passing train
LOAD_S = 30 * HOUR_S  # a load is urgent and soon removed, so an older rise was a repair
ISOLATED_SHARE = 0.25
THAW_C = -0.5
SHEDDING_S = 12 * HOUR_S
LIFTED_S = 3 * MINUTE_S
EARLY_S = 4 * HOUR_S  # sooner than any repair

NO_RATCHET, MAY_HAVE_RATCHET, HAS_RATCHET = range(3)
CAUGHT, CAUGHT_UNDER_ICE, PROVEN, REPAIRED, RELEASED, JUMPED = range(4, 10)

RATCHET = record(
    "fitted has_temperature tick_s last_s sparse_s vibration_mm"
    " last_mm earlier_mm held_up_mm earlier_held_up_mm"
    # The last drop, while the weights stay still after it
    " dropped_s from_mm peak_mm still_s still_mm last_still_s thermal_mm sure_mm proof_mm was_iced"
    " locked_s locked_mm moved_s has_jumped is_certain"
    " resting_s resting_mm resting_thermal_mm unmade_mm iced_mm iced_s"
    " before_mm long_before_mm load_mm load_s"
)


@jitable_with_list
def _follow_drop(
    state: Any, time_s: float, length_mm: float, vibration_mm: float, thermal_mm: float, events: Any
) -> None:
    """A train can pull the rope as far as a break does, but that fades within minutes."""
    moved_mm, age_s = abs(length_mm - state.still_mm), time_s - state.dropped_s
    is_settling = age_s < SETTLING_S and state.locked_s != state.dropped_s
    still_mm = STILL_SHARE * (state.peak_mm - state.from_mm) + vibration_mm
    if age_s <= QUICK_S:
        state.peak_mm = max(state.peak_mm, length_mm)
    if length_mm > state.still_mm and is_settling:
        still_mm += PULLED_MM
    if is_settling and moved_mm > still_mm and length_mm <= state.peak_mm:
        state.still_s, state.still_mm, moved_mm = time_s, length_mm, 0.0
    size_mm = min(state.still_mm, length_mm) - state.from_mm
    is_still = moved_mm <= (still_mm if is_settling else MOVED_MM / 2 + state.vibration_mm)
    is_fading = state.last_mm - length_mm > STILL_SHARE * size_mm
    state.last_still_s = time_s if is_still else state.last_still_s
    # Wind and trains only pull the rope out, and not for long.
    if size_mm < LEAST_DROP_MM or time_s - state.last_still_s > SETTLING_S:
        state.dropped_s = 0
    elif is_still and not is_fading and time_s - state.still_s >= CONFIRM_S:
        is_due = abs(thermal_mm - state.thermal_mm) > state.proof_mm
        is_proven = age_s > (PROOF_S if is_due else np.inf if state.has_temperature else BLIND_PROOF_S)
        is_sure = size_mm >= max(state.sure_mm, KEPT_SHARE * (state.peak_mm - state.from_mm))
        if is_proven or (is_sure and is_settling) or (is_due and state.locked_s != state.dropped_s):
            what = PROVEN if is_proven else CAUGHT_UNDER_ICE if state.was_iced else CAUGHT
            events.append((what, time_s, state.dropped_s, size_mm, length_mm))
            state.is_certain = is_proven or state.locked_s > 0
            state.locked_s, state.locked_mm, state.moved_s = state.dropped_s, state.still_mm, 0
        if is_proven:
            state.dropped_s = 0


@jitable_with_list
def _follow_lock(state: Any, time_s: float, length_mm: float, events: Any) -> None:
    """Only the weights' movement ends a lock. A jump is a repair; an early drift shows there was no lock."""
    moved_mm = length_mm - state.locked_mm
    if abs(moved_mm) < MOVED_MM + MM_PER_VIBRATION_MM * state.vibration_mm:
        state.moved_s = 0
    elif not state.moved_s:
        state.moved_s = time_s
        state.has_jumped = abs(length_mm - state.earlier_mm) > MOVED_MM
    elif time_s - state.moved_s >= (LIFTED_S if moved_mm < 0 else HOUR_S) and not state.dropped_s:
        is_repair = state.has_jumped or state.is_certain or state.moved_s - state.locked_s > EARLY_S
        events.append((REPAIRED if is_repair else RELEASED, time_s, state.locked_s, 0.0, length_mm))
        state.locked_s = 0


@jitable
def _jammed_mm(state: Any, time_s: float, length_mm: float, thermal_mm: float) -> float:
    """How far the weights may drop by catching up with a wire that warmed while they stood."""
    moved_mm = length_mm - state.resting_mm
    if not -MOVED_MM < moved_mm < MOVED_MM + MM_PER_VIBRATION_MM * state.vibration_mm:
        state.resting_s, state.resting_mm, state.resting_thermal_mm = time_s, length_mm, thermal_mm
        state.unmade_mm = moved_mm = 0.0
    unmade_mm = thermal_mm - state.resting_thermal_mm - moved_mm
    state.unmade_mm = max(state.unmade_mm, abs(unmade_mm))
    # Once they are clearly jammed, any amount of unseen sun may be waiting too.
    return np.inf if state.unmade_mm > JAMMED_MM and time_s - state.resting_s > JAMMED_S else unmade_mm


@jitable
def _follow_load(state: Any, time_s: float, length_mm: float) -> None:
    """A load lifts the weights in one go, which a cloud's shadow does not."""
    rise_mm = state.before_mm - state.last_mm
    around_mm = max(state.long_before_mm - state.before_mm, state.last_mm - length_mm)
    if rise_mm > LEAST_DROP_MM and around_mm < ISOLATED_SHARE * rise_mm:
        state.load_mm, state.load_s = max(state.load_mm, rise_mm), time_s
    elif time_s - state.load_s > LOAD_S or -rise_mm > state.load_mm / 2:
        state.load_mm = 0
    state.long_before_mm, state.before_mm = state.before_mm, state.earlier_mm


@jitable
def _shedding_mm(state: Any, reading: Any, lifted_mm: float) -> float:
    """How far the weights may drop as ice falls off, which needs a thaw or the sun."""
    if reading.time_s - state.iced_s > SHEDDING_S:
        state.iced_mm = 0
    if reading.temperature_c < THAW_C and lifted_mm >= KEPT_SHARE * state.iced_mm:
        state.iced_mm, state.iced_s = max(state.iced_mm, lifted_mm), reading.time_s
        return 0.0
    return state.iced_mm * (state.iced_mm > LEAST_DROP_MM)


@jitable_with_list
def watch_ratchet(
    state: Any,
    reading: Any,
    length_mm: float,
    thermal_mm: float,
    above_level_mm: float,
    is_working: bool,
    events: Any,
) -> None:
    """`length_mm` is the median of the last three readings, so it shows a drop one reading late."""
    time_s = float(reading.time_s)
    previous_s, state.last_s = state.last_s, time_s
    if time_s - previous_s > QUICK_S:
        state.sparse_s = time_s
    if time_s - state.tick_s < TICK_S:
        return
    if not state.tick_s:
        state.last_mm = state.earlier_mm = state.before_mm = state.long_before_mm = length_mm
    vibration_mm = reading.vibration_mm if np.isfinite(reading.vibration_mm) else 0.0
    state.vibration_mm = max(vibration_mm, 0.9 * state.vibration_mm)
    if abs(length_mm - state.earlier_mm) > JUMP_MM:
        events.append((JUMPED, time_s, previous_s, length_mm - state.earlier_mm, length_mm))

    has_begun = state.last_mm - state.earlier_mm > JUMP_MM and not state.dropped_s
    from_mm = state.earlier_mm if has_begun else state.last_mm
    drop_mm = length_mm - from_mm
    if drop_mm >= LEAST_DROP_MM and state.fitted:
        returned_mm = state.earlier_held_up_mm if state.earlier_held_up_mm > drop_mm / 2 else 0.0
        is_quick = state.fitted == HAS_RATCHET and time_s - state.sparse_s > QUICK_S
        # A crew lowers the weights that far too, so during work only a long standstill counts.
        state.sure_mm = SURE_DROP_MM + returned_mm if is_quick and not is_working else np.inf
        state.proof_mm = STIFF_PROOF_MM if returned_mm else PROOF_MM
        state.was_iced = state.iced_mm > max(LEAST_DROP_MM, drop_mm / 2)
        state.dropped_s, state.from_mm, state.thermal_mm = previous_s, from_mm, thermal_mm
        state.still_s, state.still_mm, state.peak_mm = time_s, length_mm, length_mm
    if state.dropped_s:
        _follow_drop(state, time_s, length_mm, vibration_mm, thermal_mm, events)
    if state.locked_s:
        _follow_lock(state, time_s, length_mm, events)

    _follow_load(state, time_s, length_mm)
    state.tick_s, state.earlier_mm, state.last_mm = time_s, state.last_mm, length_mm
    state.earlier_held_up_mm = state.held_up_mm
    # Weights that only hang above their usual level prove nothing: a clear night does that too.
    jammed_mm = _jammed_mm(state, time_s, length_mm, thermal_mm)
    jammed_mm = min(jammed_mm, above_level_mm) if np.isfinite(jammed_mm) else jammed_mm
    state.held_up_mm = max(jammed_mm, _shedding_mm(state, reading, above_level_mm - state.load_mm))
    state.held_up_mm += state.load_mm

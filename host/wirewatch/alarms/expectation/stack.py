"""One stack's expectation: all that the detectors are shown, brought up to date one slot at a time."""

from typing import Any

import numpy as np

from wirewatch.alarms.expectation import friction, level, movement, shifts, standstill, temperature
from wirewatch.alarms.expectation.movement import KEPT, NEAR, SHARED
from wirewatch.alarms.findings import LINE, NEAREST, TEMPERATURE
from wirewatch.alarms.neighbours import FEWEST, NEAREST_COUNT, OTHERS_COUNT
from wirewatch.alarms.slots import SLOT_S
from wirewatch.compiled import insert_sorted, jitable, median_of_sorted, record
from wirewatch.durations import DAY_S, HOUR_S

NOBODY = -1
OPPOSED_SHARE = 0.4  # the two ends of a wire differ in length and in pulley ratio
LEAST_SLIP_MM = 45.0  # a healthy mid-point gives way by less
_NEIGHBOURS = NEAREST_COUNT + OTHERS_COUNT

EXPECTATION = record(
    "time_s interval_s is_comparable is_new_hour is_new_baseline"
    # When findings last stood that make the weights useless for comparison, or move only their level.
    " disturbed_s displaced_s was_disturbed"
    # What the neighbours read, in K: the length beyond the line, and beyond the baseline.
    " warmth_k excess_k"
    " unsure_mm"  # what a stiff pulley or a failed thermometer adds to the limits
    " other_end_mm"  # its level, where that is healthy
    " line_excess_k",  # the median over the stack and its neighbours, faulty or not
    number="i8",
    other_end="i8",
    neighbours=("i8", _NEIGHBOURS),  # the nearest, then the others
    is_repeated=("u1", _NEIGHBOURS),  # one of the nearest that is also among the others
    seen_k=("f8", _NEIGHBOURS),
    scratch=("f8", _NEIGHBOURS + 1),
    movement=movement.MOVEMENT,
    shifts=shifts.SHIFTS,
    standstill=standstill.STANDSTILL,
    friction=friction.FRICTION,
    level=level.LEVEL,
    temperature=temperature.TEMPERATURE_SOURCE,
)


@jitable
def _take_baseline(own: Any, slot: Any) -> None:
    state = own.level
    is_new = slot.baseline_s != state.baseline_s
    state.baseline_s = slot.baseline_s
    if np.isfinite(slot.baseline_mm):
        if is_new:
            state.recount_mm = state.running_in_mm = state.measuring_s = 0
        state.baseline_c, state.baseline_mm = slot.baseline_c, slot.baseline_mm
        state.baseline_error_mm, state.earlier_creep_mm = slot.baseline_error_mm, slot.earlier_creep_mm
    elif is_new or (slot.is_zero_set and slot.baseline_s < 0):
        own.is_new_baseline, own.movement.runs[TEMPERATURE] = 1, 0
        state.baseline_error_mm = slot.baseline_error_mm
        if not state.day_count:
            state.earlier_creep_mm = slot.earlier_creep_mm
        level.start_measuring(state, slot, False)


@jitable
def _excess_k(state: Any, slot: Any) -> float:
    return (
        slot.length_mm - slot.line_mm - level.offset_mm(state) - state.running_in_mm
    ) / state.slope_mm_per_k


@jitable
def publish(own: Any, slot: Any) -> None:
    """The first pass over a slot, which needs no neighbour."""
    state = own.level
    own.is_new_baseline = own.is_new_hour = 0
    own.is_comparable = (
        temperature.note(own.temperature, state, slot) and slot.hanging > 0 and not slot.is_working
    )
    if slot.is_working or slot.is_zero_set or slot.was_blind:
        own.movement.runs[TEMPERATURE] = own.standstill.since_s = 0
    if slot.is_zero_set:
        state.recount_mm = 0
        state.measuring_s *= not state.is_recounting
        level.forget_hours(state, slot.time_s)
    if not own.is_comparable:
        return
    is_measured = np.isfinite(slot.temperature_c)
    if is_measured:
        _take_baseline(own, slot)
    if slot.was_blind:
        level.start_measuring(state, slot, slot.was_blind > 0)
    own.number, own.interval_s = slot.number, slot.interval_s
    own.warmth_k = (slot.length_mm - slot.line_mm) / state.slope_mm_per_k if is_measured else np.nan
    own.excess_k = _excess_k(state, slot)


@jitable
def _is_present(own: Any, other: Any) -> bool:
    age = own.number - other.number
    return age >= 0 and age * SLOT_S <= own.interval_s and np.isfinite(other.warmth_k)


@jitable
def _compare_changes(own: Any, everyone: Any) -> None:
    """Fill in how the neighbours have moved since the stack's last slot."""
    changes, slope = own.movement.changes, own.level.slope_mm_per_k
    others = nearest = 0
    nearest_mm = 0.0
    for place in range(_NEIGHBOURS):
        warmth_k = np.nan
        if own.neighbours[place] != NOBODY:
            other = everyone[own.neighbours[place]]
            if _is_present(own, other) and not other.standstill.is_stuck:
                warmth_k = other.warmth_k
        change_mm, own.seen_k[place] = (warmth_k - own.seen_k[place]) * slope, warmth_k
        if place < NEAREST_COUNT:
            changes[NEAR + place] = change_mm
            if np.isfinite(change_mm):
                nearest, nearest_mm = nearest + 1, nearest_mm + change_mm
        elif np.isfinite(change_mm):
            others = insert_sorted(own.scratch, others, change_mm)
    own.movement.is_available[TEMPERATURE] = True
    own.movement.is_available[LINE] = others >= FEWEST and slope > 0
    own.movement.is_available[NEAREST] = nearest > 0 and slope > 0
    changes[SHARED] = (
        median_of_sorted(own.scratch, others) if others >= FEWEST else nearest_mm / max(nearest, 1)
    )
    missing = 0.0
    for place in range(NEAREST_COUNT):
        if np.isnan(changes[NEAR + place]):
            changes[NEAR + place] = changes[SHARED]
            missing += abs(own.movement.learned.nearest.weights[NEAR + place]) * (
                own.neighbours[place] != NOBODY
            )
    own.movement.missing = max(missing, own.movement.missing * HOUR_S / (HOUR_S + own.interval_s))


@jitable
def _median_excess_k(own: Any, everyone: Any, only_healthy: bool) -> float:
    count = 0 if only_healthy else insert_sorted(own.scratch, 0, own.excess_k)
    for place in range(_NEIGHBOURS - 1, -1, -1):
        # Its own tension length shares its mid-point and its faults, so that counts only for want of others.
        if place == NEAREST_COUNT - 1 and count >= FEWEST and only_healthy:
            break
        if own.neighbours[place] != NOBODY and not own.is_repeated[place]:
            other = everyone[own.neighbours[place]]
            is_faulty = max(other.disturbed_s, other.displaced_s) > own.time_s - 2 * HOUR_S
            if _is_present(own, other) and not other.level.measuring_s and not (only_healthy and is_faulty):
                count = insert_sorted(own.scratch, count, other.excess_k)
    return median_of_sorted(own.scratch, count) if count >= FEWEST else np.nan


@jitable
def _other_end_mm(own: Any, everyone: Any) -> float:
    if own.other_end == NOBODY:
        return np.nan
    other = everyone[own.other_end]
    is_healthy = other.disturbed_s < own.time_s - DAY_S and other.time_s > own.time_s - DAY_S / 4
    return other.level.level_mm if is_healthy and other.level.is_known else np.nan


@jitable
def _complete_temperature(own: Any, slot: Any, everyone: Any) -> None:
    count = 0
    for place in range(_NEIGHBOURS):
        if own.neighbours[place] != NOBODY and not own.is_repeated[place]:
            other = everyone[own.neighbours[place]]
            if _is_present(own, other) and np.isfinite(other.temperature.wire_c):
                count = insert_sorted(own.scratch, count, other.temperature.wire_c)
    neighbours_c = median_of_sorted(own.scratch, count) if count else np.nan
    source = temperature.complete(own.temperature, own.level, slot, neighbours_c)
    if source != own.temperature.source:
        own.temperature.source, own.movement.line_mm, own.standstill.since_s = source, slot.line_mm, 0
        level.forget_hours(own.level, slot.time_s)
    if source != temperature.MEASURED:
        own.excess_k = _excess_k(own.level, slot)


@jitable
def update(own: Any, slot: Any, everyone: Any) -> None:
    """The second pass, once every stack has published the slot."""
    time_s, held_line_mm = slot.time_s, slot.line_mm
    _complete_temperature(own, slot, everyone)
    own.is_new_hour = time_s // HOUR_S != own.time_s // HOUR_S
    is_new_day, own.time_s = time_s // DAY_S != own.time_s // DAY_S, time_s
    is_disturbed = own.disturbed_s > time_s - DAY_S
    if is_new_day:
        shifts.close_day(own.shifts, not is_disturbed)
        standstill.close_day(own.standstill, not is_disturbed and not own.friction.extra_mm)
        friction.close_day(own.friction)
    if own.is_new_hour:
        is_healthy = not is_disturbed and own.displaced_s < time_s - DAY_S
        level.close_hour(own.level, time_s, is_new_day, is_healthy, is_disturbed)

    _compare_changes(own, everyone)
    own.other_end_mm = _other_end_mm(own, everyone)
    own.line_excess_k = _median_excess_k(own, everyone, False)
    has_temperature = own.temperature.source != temperature.UNKNOWN
    if has_temperature:
        level.add_slot(own.level, slot, _median_excess_k(own, everyone, True) * own.level.slope_mm_per_k)
        own.level.correction_mm += slot.line_mm - held_line_mm
    else:
        own.level.deviation_mm = own.level.level_mm
    movement.add_slot(own.movement, slot, own.disturbed_s < time_s - 2 * HOUR_S and not own.friction.extra_mm)
    own.movement.deviation_mm[own.movement.newest % KEPT] = own.level.deviation_mm
    openness = level.openness(own.level)
    own.shifts.interval_s, own.shifts.openness = slot.interval_s, openness
    is_measured = own.temperature.source == temperature.MEASURED
    own.unsure_mm = own.friction.extra_mm + (not is_measured) * temperature.ERROR_K * own.level.slope_mm_per_k
    own.shifts.unsure_mm = own.friction.extra_mm if has_temperature else own.unsure_mm
    if has_temperature:
        standstill.add_slot(own.standstill, own.movement, slot.interval_s, own.unsure_mm, openness)
        friction.add_slot(own.friction, own.movement)
    shifts.find_shift(own.shifts, own.movement)
    if own.is_new_hour and not is_disturbed:
        shifts.sample(own.shifts, own.movement)


@jitable
def compare_ends(own: Any, everyone: Any) -> None:
    """The third pass: a shift that the other end of the wire opposes is a shift of both."""
    found = own.shifts.found
    if not found.is_new or found.is_opposed or own.other_end == NOBODY:
        return
    other, sign = everyone[own.other_end], np.sign(found.size_mm)
    if not _is_present(own, other):
        return
    own_mm = shifts.shift_at_mm(own.shifts, own.movement, found.onset_s, sign)
    other_mm = shifts.shift_at_mm(other.shifts, other.movement, found.onset_s, -sign)
    if min(own_mm, other_mm) > max(LEAST_SLIP_MM, OPPOSED_SHARE * own_mm):
        theirs = other.shifts.found
        theirs.is_new |= abs(theirs.onset_s - found.onset_s) > 2 * own.interval_s
        theirs.onset_s, theirs.limit_mm, theirs.comparison = found.onset_s, found.limit_mm, found.comparison
        theirs.size_mm, found.size_mm = -sign * other_mm, sign * own_mm
        theirs.is_opposed = found.is_opposed = 1
        theirs.before_mm = -found.before_mm


@jitable
def finish(own: Any, is_disturbed: bool, is_displaced: bool, is_stuck: bool) -> None:
    """The last pass, with what the detectors made of the slot. Only healthy hours are learned from."""
    found = own.shifts.found
    if found.is_new:
        level.add_shift(own.level, found.onset_s, found.size_mm)
        found.is_new, own.standstill.since_s = False, 0  # it may have cancelled the movement that was due
    own.standstill.is_stuck = is_stuck
    is_disturbed |= own.temperature.source != temperature.MEASURED
    if is_disturbed:
        if not own.was_disturbed:
            level.forget_last_day(own.level, own.time_s)
        own.disturbed_s = own.time_s
    elif own.was_disturbed:
        level.forget_hours(own.level, own.time_s)
    own.was_disturbed = is_disturbed
    if is_displaced:
        own.displaced_s = own.time_s

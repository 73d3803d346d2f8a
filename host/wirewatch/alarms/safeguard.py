"""The wire-down rule. It reads raw lengths, keeps its own level, and no other part can switch it off."""

from typing import Any

import numpy as np

from wirewatch.alarms.ratchet import RATCHET, watch_ratchet
from wirewatch.compiled import clip, compiled, jitable, jitable_with_list, median_of_three, record
from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch_core.units import ZERO_SET

FALL_MM = 500.0  # more than any gale, train or broken strand gives
SUN_MM = 450.0  # 15 K of sun, at the usual 30 mm per K
SUN_MM_PER_S = 10 / MINUTE_S
FAR_MM = FALL_MM + SUN_MM
SHORT_FALL_MM = 150.0  # enough if it ends on the ground
AT_END_MM = 60.0
IMPOSSIBLE_MM = 4500.0  # further than any weights can travel
HELD_BACK_MM = 700.0  # the most that ice or a jam is believed to hold the weights up
SUDDEN_MM = 80.0
GLITCH_S = 5 * MINUTE_S
# While the temperature is unknown, the weights may move this fast and this far.
UNKNOWN_MM_PER_S, UNKNOWN_MM = 90 / HOUR_S, 750.0
LEVEL_MM_PER_S = 0.5 / HOUR_S  # faster than any creep, and far slower than a fall

# What `guard` reports. The ratchet's events follow these.
FELL, LANDED, LIFTED, DISPROVED = range(4)
NO_LENGTH, DOWN, HANGING = range(3)

SAFEGUARD = record(
    # The settings, NaN where unknown. Lines are given as their length at 0 C.
    "slope_mm_per_k ground_mm baseline_line_mm site_line_mm"
    " temperature_c temperature_s time_s last_mm earlier_mm"
    " level_mm level_since_s"  # the sunless length at 0 C
    " recent_mm recent_c"  # follows the weights, but downwards only as fast as sun can move them
    " risen_mm"  # sudden rises that have not been undone
    " fell_s from_mm deepest_mm fell_c back_s readings_down is_down"
    " retensioned_s is_new_level_due is_level_assumed",
    ratchet=RATCHET,
)


@jitable
def _thermal_mm(state: Any) -> float:
    return state.slope_mm_per_k * state.temperature_c


@jitable
def _is_error_code(state: Any, length_mm: float) -> bool:
    """A rope that has come off winds in to zero, and loggers have codes such as 9999 for a failure."""
    known_mm = state.recent_mm
    if not state.level_since_s:
        known_mm = state.baseline_line_mm if np.isfinite(state.baseline_line_mm) else state.site_line_mm
        known_mm += _thermal_mm(state)
    if length_mm < AT_END_MM and known_mm - length_mm > SHORT_FALL_MM:
        return True
    is_alive = 0 < abs(length_mm - state.last_mm) < SHORT_FALL_MM
    is_on_ground = abs(length_mm - state.ground_mm) < AT_END_MM
    return abs(length_mm - known_mm) > IMPOSSIBLE_MM and not (is_alive or is_on_ground)


@jitable_with_list
def _renew_level(state: Any, reading: Any, unknown_mm: float, events: Any) -> None:
    """Take the level at a start, a new zero or a re-tensioning, but never one far below where it belongs."""
    is_zero_set, length_mm = reading["flags"] & ZERO_SET > 0, reading.displacement_mm
    is_start = not state.level_since_s or (is_zero_set and (state.is_level_assumed or not state.fell_s))
    was_down = state.fell_s > 0
    is_lifted = state.deepest_mm - length_mm > (state.deepest_mm - state.from_mm) / 2
    if not is_start and not (state.is_new_level_due and (is_lifted or not was_down)):
        return
    believed_mm = state.baseline_line_mm + unknown_mm if is_start else state.level_mm
    # The site's figures are nominal, so they count only for a stack that has no baseline.
    if np.isnan(believed_mm):
        believed_mm = state.site_line_mm + FALL_MM + unknown_mm if np.isfinite(state.ground_mm) else np.inf
    found_mm = length_mm - _thermal_mm(state)
    state.is_level_assumed = found_mm - believed_mm > FAR_MM
    if not state.is_level_assumed:
        state.level_mm, state.level_since_s = found_mm, reading.time_s
        if state.is_down:
            events.append((LIFTED, float(reading.time_s), state.fell_s, 0.0, length_mm))
        state.fell_s = state.is_down = 0
    elif is_start:
        state.level_mm, state.level_since_s = believed_mm - unknown_mm, reading.time_s - DAY_S
    state.is_new_level_due = state.risen_mm = 0
    if is_start or (was_down and not state.fell_s):
        state.recent_mm = state.last_mm = state.earlier_mm = state.level_mm + _thermal_mm(state)
        state.time_s, state.recent_c, state.ratchet.tick_s = reading.time_s, state.temperature_c, 0


@jitable_with_list
def _follow_fall(state: Any, time_s: float, length_mm: float, events: Any) -> bool:
    """Return whether the weights are still down. Warming alone must not pass for a repair."""
    state.deepest_mm = max(state.deepest_mm, length_mm)
    half_mm = (state.deepest_mm - state.from_mm) / 2
    belongs_mm = state.from_mm + state.slope_mm_per_k * (state.temperature_c - state.fell_c)
    is_back = state.deepest_mm - length_mm > half_mm and length_mm - belongs_mm < min(half_mm, FALL_MM)
    if is_back and not state.back_s:
        state.back_s = time_s
        if state.readings_down < 2 or time_s - state.fell_s <= GLITCH_S:
            if state.is_down:
                events.append((DISPROVED, time_s, state.fell_s, 0.0, length_mm))
            state.fell_s = state.is_down = 0
            return False
    if state.back_s and time_s - state.back_s >= GLITCH_S:
        events.append((LIFTED, time_s, state.fell_s, 0.0, length_mm))
        state.fell_s = state.is_down = 0
        return False
    if is_back:
        state.recent_mm = length_mm
    else:
        state.back_s = 0
    return True


@jitable
def _above_level_mm(state: Any, unknown_mm: float) -> float:
    return max(0.0, state.level_mm + _thermal_mm(state) - unknown_mm - state.recent_mm)


@jitable
def _held_up_mm(state: Any, unknown_mm: float) -> float:
    """How far a load, ice or a jam has been holding the weights up. Dropping that far is no fault."""
    return clip(_above_level_mm(state, unknown_mm), state.risen_mm, state.risen_mm + HELD_BACK_MM)


@jitable
def _has_fallen(state: Any, length_mm: float, sun_mm: float, unknown_mm: float, is_working: bool) -> bool:
    drop_mm = length_mm - state.recent_mm - sun_mm
    if drop_mm > SHORT_FALL_MM and abs(length_mm - state.ground_mm) < AT_END_MM:
        return True
    if (
        drop_mm > (FAR_MM if is_working else FALL_MM)
        and drop_mm - _held_up_mm(state, unknown_mm) > FALL_MM / 2
    ):
        return True
    return length_mm - state.level_mm - _thermal_mm(state) - unknown_mm > FAR_MM


@jitable
def _follow_weights(
    state: Any, length_mm: float, settled_mm: float, interval_s: float, warmed_mm: float
) -> None:
    drop_mm = length_mm - state.recent_mm
    if drop_mm < -SUDDEN_MM:
        state.risen_mm -= drop_mm
    undone_mm = min(state.risen_mm, drop_mm) if drop_mm > SUDDEN_MM / 2 else 0.0
    state.risen_mm = max(0.0, state.risen_mm - undone_mm - LEVEL_MM_PER_S * interval_s)
    state.recent_mm = min(
        length_mm, state.recent_mm + undone_mm + max(warmed_mm, 0.0) + SUN_MM_PER_S * interval_s
    )

    off_level_mm = max(settled_mm, length_mm) + state.risen_mm - _thermal_mm(state) - state.level_mm
    if state.time_s - state.level_since_s < DAY_S:
        state.level_mm += min(off_level_mm, 0.0)  # the first reading may have been in sun
    else:
        most_mm = LEVEL_MM_PER_S * min(interval_s, DAY_S)
        state.level_mm += clip(off_level_mm, -2 * most_mm, most_mm)


@compiled
def guard(
    states: Any, readings: Any, is_working: bool, conditions: Any
) -> list[tuple[int, float, float, float, float]]:
    """Return events as (what, time, onset, size, length), and fill in the condition of each reading."""
    state = states[0]
    events = [(FELL, 0.0, 0.0, 0.0, 0.0)][:0]
    for index in range(len(readings)):
        reading, conditions[index] = readings[index], NO_LENGTH
        time_s, length_mm = float(reading.time_s), reading.displacement_mm
        if np.isfinite(reading.temperature_c) and reading.temperature_c != state.temperature_c:
            if not state.temperature_s and not state.is_level_assumed:
                state.level_mm -= state.slope_mm_per_k * (reading.temperature_c - state.temperature_c)
                state.recent_c = reading.temperature_c
            state.temperature_c, state.temperature_s = reading.temperature_c, time_s
        unknown_s = time_s - state.temperature_s if state.slope_mm_per_k else np.inf
        unknown_mm = min(UNKNOWN_MM, UNKNOWN_MM_PER_S * unknown_s)

        if not np.isfinite(length_mm) or _is_error_code(state, length_mm):
            state.last_mm = length_mm if abs(length_mm) > IMPOSSIBLE_MM else state.last_mm
            # The fall may have torn the rope off, so a fall that nothing disproves is believed.
            if state.fell_s and not state.is_down and time_s - state.fell_s >= GLITCH_S:
                state.is_down, state.readings_down = 1, 2
                events.append(
                    (FELL, time_s, state.fell_s, state.deepest_mm - state.from_mm, state.deepest_mm)
                )
            continue

        _renew_level(state, reading, unknown_mm, events)
        interval_s, state.time_s = time_s - state.time_s, time_s
        warmed_mm, state.recent_c = (
            state.slope_mm_per_k * (state.temperature_c - state.recent_c),
            state.temperature_c,
        )
        if state.fell_s and _follow_fall(state, time_s, length_mm, events):
            state.readings_down += not state.back_s
        else:
            # Over a gap the wire may simply have warmed.
            is_gap = interval_s > GLITCH_S
            state.recent_mm += warmed_mm * is_gap
            sun_mm = min(SUN_MM_PER_S * (interval_s - GLITCH_S), SUN_MM + unknown_mm) * is_gap
            if _has_fallen(state, length_mm, sun_mm, unknown_mm, is_working):
                state.fell_s, state.fell_c, state.back_s = time_s, state.temperature_c, 0
                state.from_mm = min(
                    state.recent_mm, state.level_mm + _thermal_mm(state) + unknown_mm + SUN_MM
                )
                state.deepest_mm, state.readings_down = length_mm, 1
        if state.fell_s:
            size_mm, is_on_ground = length_mm - state.from_mm, abs(length_mm - state.ground_mm) < AT_END_MM
            # One wild reading may be a glitch, unless it lands just where fallen weights would.
            if not state.is_down and (state.readings_down > 1 or (is_on_ground and size_mm > FALL_MM)):
                state.is_down = 1
                events.append((LANDED if is_on_ground else FELL, time_s, state.fell_s, size_mm, length_mm))
            state.last_mm, conditions[index] = length_mm, DOWN
            continue

        conditions[index] = HANGING
        settled_mm = median_of_three(length_mm, state.last_mm, state.earlier_mm)
        state.earlier_mm, state.last_mm = state.last_mm, length_mm
        state.ratchet.has_temperature = unknown_mm < UNKNOWN_MM
        watch_ratchet(
            state.ratchet,
            reading,
            settled_mm,
            _thermal_mm(state),
            _above_level_mm(state, unknown_mm),
            is_working,
            events,
        )
        _follow_weights(state, length_mm, settled_mm, interval_s, warmed_mm)
    return events

"""Measures how much predicted movement the weights have failed to make since they last moved."""

from typing import Any

import numpy as np

from wirewatch.alarms.expectation import budget
from wirewatch.alarms.expectation.movement import KEPT, SPAN_S, best_comparison, roughness_mm
from wirewatch.alarms.findings import LINE, NEAREST, TEMPERATURE
from wirewatch.compiled import clip, jitable, record
from wirewatch.durations import HOUR_S, MINUTE_S

# The rope's noise matters most where the limit is low, and there the wire moves slowly.
SHELTERED_SMOOTHING_S, OPEN_SMOOTHING_S = 30 * MINUTE_S, 10 * MINUTE_S
STILL_MM = 6.0  # besides the vibration
STILL_SHARE = 0.15  # of the missed movement, since a jam seldom holds the weights perfectly
MOST_STILL_MM = 30.0
MOVED_S = HOUR_S  # wind and trains pull the rope aside for less than this
LOCAL_SUN = 0.3  # the share of a stack's movement that the line's median may not know of
# On an open line, shade and a stiff pulley can hold back nearly this much.
LEAST_SHELTERED_MM, LEAST_OPEN_MM = 36.0, 100.0
PRIOR_MEAN, PRIOR_SCALE = 6.0, 2.0  # times the prediction's usual roughness
AGREEMENT_S = 12 * HOUR_S

# A time at one position.
REST = record(
    "since_s position_mm missed_mm",
    due_mm=("f8", 2),  # predicted since then, with the nearest stacks and without them
    # The part of each that was not made, and then the second in full, which has less of the rope's noise.
    unmade_mm=("f8", 3),
    lowest_mm=("f8", 3),
    highest_mm=("f8", 3),
)
LEARNED_STANDSTILL = record(alone=budget.EXTREMES, compared=budget.EXTREMES)
STANDSTILL = record(
    "since_s position_mm moved_s is_stuck shake_mm"
    " missed_mm limit_mm"  # `missed` is zero while the weights may be moving
    " agreed_mm called_mm",  # recent predicted movement, and the same signed by the way that the weights went
    comparison="i8",
    # The first outlasts a brief movement. The second begins at each, and replaces it after a long one.
    rests=(REST, 2),
    due_mm=("f8", 2),
    recent_mm=("f8", 2),  # of the weights and of the prediction
    learned=LEARNED_STANDSTILL,
)


@jitable
def _restart(rest: Any, time_s: float, length_mm: float) -> None:
    rest.since_s, rest.position_mm, rest.missed_mm = time_s, length_mm, 0
    rest.due_mm[0] = rest.due_mm[1] = 0
    for index in range(3):
        rest.unmade_mm[index] = rest.lowest_mm[index] = rest.highest_mm[index] = 0


@jitable
def _extend(
    rest: Any, due_mm: Any, length_mm: float, shake_mm: float, step_s: float, openness: float
) -> bool:
    """Return whether the weights are still at that position."""
    rest.due_mm[0] += due_mm[0]
    rest.due_mm[1] += due_mm[1]
    moved_mm = length_mm - rest.position_mm
    if abs(moved_mm) > STILL_MM + shake_mm + min(STILL_SHARE * rest.missed_mm, MOST_STILL_MM):
        return False
    rest.missed_mm = np.inf
    smoothing_s = SHELTERED_SMOOTHING_S + openness * (OPEN_SMOOTHING_S - SHELTERED_SMOOTHING_S)
    for index in range(3):
        unmade_mm = rest.due_mm[index] - moved_mm if index < 2 else rest.due_mm[1]
        rest.unmade_mm[index] += (unmade_mm - rest.unmade_mm[index]) * step_s / (smoothing_s + step_s)
        rest.lowest_mm[index] = min(rest.lowest_mm[index], rest.unmade_mm[index])
        rest.highest_mm[index] = max(rest.highest_mm[index], rest.unmade_mm[index])
        range_mm = rest.highest_mm[index] - rest.lowest_mm[index]
        rest.missed_mm = min(rest.missed_mm, range_mm * (1 + LOCAL_SUN * openness * (index > 0)))
    return True


@jitable
def _add_agreement(state: Any, moved_mm: float, due_mm: float, step_s: float) -> None:
    kept = HOUR_S / (HOUR_S + step_s)
    state.recent_mm[0] = kept * state.recent_mm[0] + moved_mm
    state.recent_mm[1] = kept * state.recent_mm[1] + due_mm
    ratio = state.recent_mm[0] / state.recent_mm[1] if state.recent_mm[1] else 0.0
    share, called_mm = step_s / (AGREEMENT_S + step_s), abs(state.recent_mm[1])
    state.agreed_mm += (called_mm * clip(ratio, -1.0, 1.0) - state.agreed_mm) * share
    state.called_mm += (called_mm - state.called_mm) * share


@jitable
def add_slot(state: Any, movement: Any, interval_s: float, unsure_mm: float, openness: float) -> None:
    now, last = movement.newest % KEPT, (movement.newest - 1) % KEPT
    time_s, length_mm, rests = movement.time_s[now], movement.length_mm[now], state.rests
    step_s = time_s - movement.time_s[last]
    # During a gap the weights may have moved and come back.
    is_next = movement.runs[TEMPERATURE] > 1 and step_s <= max(SPAN_S, 3 * interval_s)
    state.comparison = best_comparison(movement, 1, NEAREST)
    for index in range(2):
        predicted_mm = movement.predicted_mm[
            best_comparison(movement, 1, LINE) if index else state.comparison
        ]
        state.due_mm[index] = predicted_mm[now] - predicted_mm[last] if is_next else 0.0
    if is_next:
        _add_agreement(state, length_mm - movement.length_mm[last], state.due_mm[1], step_s)
    else:
        state.since_s = 0

    if (
        not _extend(rests[1], state.due_mm, length_mm, movement.shake_mm[now], step_s, openness)
        or not state.since_s
    ):
        _restart(rests[1], time_s, length_mm)
    is_still = _extend(rests[0], state.due_mm, length_mm, movement.shake_mm[now], step_s, openness)
    state.moved_s = 0 if is_still else state.moved_s + step_s
    # Weights that only pass through their old position are not resting there.
    is_passing = (
        is_still and rests[1].since_s == time_s and abs(length_mm - movement.length_mm[last]) > MOST_STILL_MM
    )
    if state.moved_s >= MOVED_S or not state.since_s:
        rests[0], state.moved_s = rests[1], 0
    rest = rests[0] if is_still and not is_passing and rests[0].missed_mm > rests[1].missed_mm else rests[1]
    state.since_s, state.position_mm, state.missed_mm = rest.since_s, rests[0].position_mm, rest.missed_mm
    movement.held_back_mm[now] = rest.due_mm[0] - (length_mm - rest.position_mm)

    state.shake_mm += (movement.shake_mm[now] - state.shake_mm) * step_s / (MOVED_S + step_s)
    extremes = state.learned.alone if state.comparison == TEMPERATURE else state.learned.compared
    usual_mm = roughness_mm(movement, state.comparison)
    limit_mm = budget.limit(extremes, PRIOR_MEAN * usual_mm, PRIOR_SCALE * usual_mm, 0.0, openness)
    least_mm = LEAST_SHELTERED_MM + openness * (LEAST_OPEN_MM - LEAST_SHELTERED_MM)
    state.limit_mm = max(least_mm, LEAST_SHELTERED_MM + state.shake_mm / 2, limit_mm) + 2 * unsure_mm
    budget.note(extremes, min(state.missed_mm, state.limit_mm))


@jitable
def close_day(state: Any, is_healthy: bool) -> None:
    budget.close_day(state.learned.alone, is_healthy)
    budget.close_day(state.learned.compared, is_healthy)

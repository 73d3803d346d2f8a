"""Predicts how far healthy weights move from one slot to the next, and keeps the last hours of that.

There are three predictions: from the stack's own sensors, with the line's median as well, and with each of
the nearest stacks too. The last is the sharpest, but it cannot see a fault that those stacks share.
"""

from typing import Any

import numpy as np

from wirewatch.alarms.expectation.regression import learn, predict, regression
from wirewatch.alarms.findings import COMPARISONS, LINE, NEAREST, TEMPERATURE
from wirewatch.alarms.neighbours import NEAREST_COUNT
from wirewatch.alarms.slots import BEND, LAGS, LONGEST_GAP_S, OWN_INPUTS, SHAKE
from wirewatch.compiled import jitable, record
from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S

KEPT = 64  # slots
SPAN_S = 30 * MINUTE_S  # responses are learned from changes over about this long, which hold no level
MEMORY_S = 45 * DAY_S  # long enough to see all weathers, and short enough to follow the seasons
FIRST_ROUGHNESS_MM = 5.0

SHARED, NEAR = OWN_INPUTS, OWN_INPUTS + 1
INPUTS = NEAR + NEAREST_COUNT
_SPREADS = np.r_[0.5, 1.0, 5.0, 10.0, 0.5, [0.5] * (OWN_INPUTS - LAGS), [0.3] * (1 + NEAREST_COUNT)]
_COUNT = len(COMPARISONS)

LEARNED_MOVEMENT = record(
    own=regression(OWN_INPUTS),
    line=regression(NEAR),
    nearest=regression(INPUTS),
    roughness_mm=("f8", _COUNT),  # the usual error of each prediction
    roughness_s=("f8", _COUNT),
)
MOVEMENT = record(
    "missing"  # the weight of nearest stacks for which the line's median has lately stood in
    " line_mm recent_mm",  # `recent` is a sum of changes that fades over SPAN_S
    last_inputs=("f8", OWN_INPUTS),
    changes=("f8", INPUTS),  # the caller fills in those of the neighbours
    recent=("f8", INPUTS),
    is_available=("u1", _COUNT),
    runs=("i8", _COUNT),  # how many of the last slots have each prediction
    newest="i8",
    # The last slots, each at its count modulo KEPT.
    time_s=("f8", KEPT),
    length_mm=("f8", KEPT),
    drop_mm=("f8", KEPT),
    rise_mm=("f8", KEPT),
    shake_mm=("f8", KEPT),
    held_back_mm=("f8", KEPT),
    deviation_mm=("f8", KEPT),
    shared_mm=("f8", KEPT),  # the line in temperature, plus the changes in the neighbours' median
    predicted_mm=("f8", (_COUNT, KEPT)),  # sums of changes, so only their differences mean anything
    learned=LEARNED_MOVEMENT,
)


@jitable
def residual_mm(movement: Any, comparison: int, count: int) -> float:
    return movement.length_mm[count % KEPT] - movement.predicted_mm[comparison, count % KEPT]


@jitable
def best_comparison(movement: Any, slots: int, sharpest: int) -> int:
    """The sharpest prediction, up to that one, that covers this many of the last slots."""
    comparison = sharpest
    while comparison > TEMPERATURE and movement.runs[comparison] < slots:
        comparison -= 1
    return comparison


@jitable
def is_continuous(movement: Any, slot: Any) -> bool:
    gap_s = slot.time_s - movement.time_s[movement.newest % KEPT]
    return movement.runs[TEMPERATURE] > 0 and gap_s <= max(LONGEST_GAP_S, 3 * slot.interval_s)


@jitable
def _prior_mm(inputs: Any, comparison: int) -> float:
    """Before anything is learned: the network's bend, or else the line's median, in full."""
    return inputs[BEND] if comparison == TEMPERATURE else inputs[SHARED]


@jitable
def _advance(
    movement: Any, state: Any, comparison: int, line_mm: float, step_s: float, may_learn: bool
) -> None:
    now, last = movement.newest % KEPT, (movement.newest - 1) % KEPT
    change_mm = line_mm + _prior_mm(movement.changes, comparison) + predict(state, movement.changes)
    movement.predicted_mm[comparison, now] = movement.predicted_mm[comparison, last] + change_mm
    movement.runs[comparison] = movement.runs[comparison] + 1 if movement.is_available[comparison] else 0
    if not (may_learn and movement.runs[comparison] * step_s > HOUR_S):
        return
    target_mm = movement.recent_mm - _prior_mm(movement.recent, comparison)
    learn(state, movement.recent, target_mm, min(1.0, step_s / HOUR_S), MEMORY_S / HOUR_S, _SPREADS)
    learned, usual_mm = movement.learned, roughness_mm(movement, comparison)
    error_mm = min(abs(movement.length_mm[now] - movement.length_mm[last] - change_mm), 10 * usual_mm + 1)
    learned.roughness_s[comparison] = min(learned.roughness_s[comparison] + step_s, MEMORY_S)
    share = step_s / (learned.roughness_s[comparison] + HOUR_S)
    learned.roughness_mm[comparison] = usual_mm + (error_mm - usual_mm) * share


@jitable
def roughness_mm(movement: Any, comparison: int) -> float:
    learned = movement.learned
    return learned.roughness_mm[comparison] if learned.roughness_s[comparison] else FIRST_ROUGHNESS_MM


@jitable
def add_slot(movement: Any, slot: Any, may_learn: bool) -> None:
    is_next = is_continuous(movement, slot)
    last, now = movement.newest % KEPT, (movement.newest + 1) % KEPT
    movement.newest += 1
    movement.time_s[now], movement.length_mm[now] = slot.time_s, slot.length_mm
    movement.drop_mm[now], movement.rise_mm[now] = slot.drop_mm, slot.rise_mm
    movement.shake_mm[now], movement.held_back_mm[now] = slot.inputs[SHAKE], 0
    line_mm, movement.line_mm = slot.line_mm - movement.line_mm, slot.line_mm
    movement.shared_mm[now] = (
        movement.shared_mm[last] + line_mm + movement.changes[SHARED] * movement.is_available[LINE]
    )
    for index in range(OWN_INPUTS):
        movement.changes[index] = slot.inputs[index] - movement.last_inputs[index]
        movement.last_inputs[index] = slot.inputs[index]

    step_s = slot.time_s - movement.time_s[last]
    kept = SPAN_S / (SPAN_S + step_s)
    for index in range(INPUTS):
        movement.recent[index] = kept * movement.recent[index] + movement.changes[index] if is_next else 0.0
    moved_mm = slot.length_mm - movement.length_mm[last]
    movement.recent_mm = kept * movement.recent_mm + moved_mm - line_mm if is_next else 0.0
    if not is_next:
        for comparison in range(_COUNT):
            movement.runs[comparison], movement.predicted_mm[comparison, now] = 1, slot.length_mm
        return
    _advance(movement, movement.learned.own, TEMPERATURE, line_mm, step_s, may_learn)
    _advance(movement, movement.learned.line, LINE, line_mm, step_s, may_learn)
    _advance(movement, movement.learned.nearest, NEAREST, line_mm, step_s, may_learn)

"""Measures sudden, lasting shifts of the weights that nothing predicted.

A shift counts only by the least of what it shows between two readings, over ten minutes, and on average
afterwards. Sun is not that sudden, and a train's effect does not last.
"""

from typing import Any

import numpy as np

from wirewatch.alarms.expectation import budget
from wirewatch.alarms.expectation.movement import KEPT, best_comparison, residual_mm, roughness_mm
from wirewatch.alarms.findings import COMPARISONS, LINE, NEAREST, TEMPERATURE
from wirewatch.alarms.safeguard import SUN_MM, SUN_MM_PER_S
from wirewatch.alarms.slots import SLOT_S
from wirewatch.compiled import insert_sorted, jitable, median_of_sorted, record
from wirewatch.durations import HOUR_S, MINUTE_S

FLOOR_MM = 20.0  # the smallest fault that is ever reported (Li et al., 2024)
OPEN_FLOOR_MM = 30.0  # about 1 K, which a sticking pulley can take up at once
# How long a shift is watched before it is judged. A small one needs longer.
WATCHED_S = (20 * MINUTE_S, 45 * MINUTE_S, 2 * HOUR_S)
BEFORE_S = HOUR_S
SHORT_S = 15 * MINUTE_S
LOCAL_SUN_SHARE = 0.15  # of the sun's effect, which the neighbours do not show

# These five were fitted to healthy simulated readings with steps added. None of them is critical.
NOISY_GAIN, NOISY_ROUGHNESS = 1.2, 1.5  # the parts that rest on a reading or two may fall short by this much
USUAL_ROUGHNESS = 3.0  # the spread has this much of the stack's usual roughness, to one of the present
VIBRATION_SHARE = 0.5  # and this much of the vibration since the onset
WEATHER_SHARE = 0.35  # a predicted sudden movement may be wrong by this share

# By how much more a shift must stand out, for each comparison. Alone, the sun is unseen. Against the line,
# the nearest stacks have already explained it, so it is either their fault too or the sun on their stretch.
CAUTIONS = (0.3, 1.2, 0.0)
PRIOR_MEAN, PRIOR_SCALE = 1.0, 0.5
LEAST_SCALE, LEAST_SCALE_MM = 0.18, 1.8  # whichever is less
SAMPLES_KEPT = 14 * 24

SHIFT = record("onset_s size_mm sudden_mm limit_mm before_mm is_opposed", comparison="i8", is_new="?")
_TESTS = len(COMPARISONS) * len(WATCHED_S)
LEARNED_SHIFTS = record(extremes=(budget.EXTREMES, _TESTS))
SHIFTS = record(
    # For the present slot
    "interval_s unsure_mm openness"
    # Of the candidate being tested
    " sudden_mm allowed_mm spread_mm size_mm least_mm"
    " sampled_limit",
    found=SHIFT,
    # For each of the last hours, a drop would have needed the first value, and `sampled_limit` of the second.
    samples_mm=("f4", (SAMPLES_KEPT, 2)),
    sample_count="i8",
    scratch=("f8", KEPT),
    learned=LEARNED_SHIFTS,
)


@jitable
def _median_mm(shifts: Any, movement: Any, comparison: int, first: int, last: int) -> float:
    oldest, count = movement.newest + 1 - min(movement.runs[comparison], KEPT), 0
    for each in range(max(first, oldest), min(last, movement.newest) + 1):
        count = insert_sorted(shifts.scratch, count, residual_mm(movement, comparison, each))
    return median_of_sorted(shifts.scratch, count)


@jitable
def _slots(shifts: Any, duration_s: float) -> int:
    return max(2, round(duration_s / shifts.interval_s))


@jitable
def _floor_mm(shifts: Any) -> float:
    return FLOOR_MM + shifts.openness * (OPEN_FLOOR_MM - FLOOR_MM)


@jitable
def _limit(shifts: Any, movement: Any, extremes: Any, comparison: int) -> float:
    missing = min(movement.missing, 1.0) * (comparison == NEAREST)
    caution = 1 + (CAUTIONS[comparison] + missing * CAUTIONS[LINE]) * shifts.openness
    caution = max(caution, 1 + CAUTIONS[LINE] / 2 * (comparison == LINE))
    least_scale = min(LEAST_SCALE, LEAST_SCALE_MM / (USUAL_ROUGHNESS * roughness_mm(movement, comparison)))
    return caution * budget.limit(extremes, PRIOR_MEAN, PRIOR_SCALE, least_scale, shifts.openness)


@jitable
def _onset(shifts: Any, movement: Any, watch: int) -> int:
    """The slot that has now been watched for that long. The slot after it is left for a train to pass."""
    return movement.newest - _slots(shifts, WATCHED_S[watch]) - (shifts.interval_s == SLOT_S)


@jitable
def _jump_mm(movement: Any, count: int, sign: float) -> float:
    return movement.drop_mm[count % KEPT] if sign > 0 else movement.rise_mm[count % KEPT]


@jitable
def _unseen_mm(shifts: Any, movement: Any, comparison: int, onset: int) -> float:
    """What sun and trains may have done during a gap in the readings."""
    span_s = movement.time_s[(onset + 2) % KEPT] - movement.time_s[(onset - 1) % KEPT]
    gap_s = max(span_s - 4 * shifts.interval_s, 0.0)
    share = 1.0 if comparison == TEMPERATURE else LOCAL_SUN_SHARE
    return share * max(shifts.openness, LOCAL_SUN_SHARE) * min(SUN_MM_PER_S * gap_s, SUN_MM)


@jitable
def _measure_onset(shifts: Any, movement: Any, comparison: int, onset: int, sign: float) -> None:
    usual_mm, predicted_mm = roughness_mm(movement, comparison), movement.predicted_mm[comparison]
    sudden_mm = residual_mm(movement, comparison, onset + 1) - residual_mm(movement, comparison, onset - 1)
    jump_mm = max(_jump_mm(movement, onset, sign), _jump_mm(movement, onset + 1, sign))
    shifts.sudden_mm = NOISY_GAIN * min(sign * sudden_mm, jump_mm) + NOISY_ROUGHNESS * usual_mm
    early, late = (onset - 2) % KEPT, (onset + 2) % KEPT
    weather_mm = predicted_mm[late] - predicted_mm[early]
    # A regression learned on small movements makes too little of a large one that the whole line shares.
    shared_mm = max(
        0.0, sign * (movement.shared_mm[late] - movement.shared_mm[early] - weather_mm) - FLOOR_MM
    )
    # Weights that a stiff pulley or a jam held back catch up in one jump.
    held_back_mm = max(0.0, sign * movement.held_back_mm[(onset - 1) % KEPT] - USUAL_ROUGHNESS * usual_mm)
    shifts.allowed_mm = (
        (WEATHER_SHARE * abs(weather_mm) + shared_mm) * SLOT_S / shifts.interval_s
        + held_back_mm
        + _unseen_mm(shifts, movement, comparison, onset)
        + shifts.unsure_mm
    )
    shake_mm = 0.0
    for each in range(onset, movement.newest + 1):
        shake_mm += movement.shake_mm[each % KEPT] / (movement.newest + 1 - onset)
    shifts.spread_mm = USUAL_ROUGHNESS * usual_mm + VIBRATION_SHARE * shake_mm + 0.2


@jitable
def _measure_lasting(shifts: Any, movement: Any, comparison: int, onset: int, sign: float) -> None:
    newest, short, hour = movement.newest, _slots(shifts, SHORT_S), _slots(shifts, BEFORE_S)
    before_mm = _median_mm(shifts, movement, comparison, onset - hour, onset - 1)
    long_before_mm = _median_mm(shifts, movement, comparison, onset - 3 * hour, onset - 1)
    just_before_mm = _median_mm(shifts, movement, comparison, onset - short, onset - 1)
    after_mm = _median_mm(shifts, movement, comparison, onset + 2, newest)
    just_after_mm = _median_mm(shifts, movement, comparison, onset + 2, onset + 1 + short)
    last_mm = _median_mm(shifts, movement, comparison, max(onset + 2, newest - short + 1), newest)
    shifts.size_mm = sign * (after_mm - before_mm)
    shifts.least_mm = min(
        min(shifts.size_mm, sign * (after_mm - long_before_mm)),
        min(sign * (just_after_mm - just_before_mm), sign * (last_mm - just_before_mm)),
    )

    first, total_mm = max(newest + 2 - movement.runs[comparison], onset - hour), 0.0
    for each in range(first, newest + 1):
        if not onset <= each <= onset + 1:
            total_mm += abs(
                residual_mm(movement, comparison, each) - residual_mm(movement, comparison, each - 1)
            )
    shifts.spread_mm += total_mm / max(newest - first - 1, 1)


@jitable
def _is_testable(shifts: Any, movement: Any, comparison: int, onset: int) -> bool:
    is_known = abs(movement.time_s[onset % KEPT] - shifts.found.onset_s) <= 4 * shifts.interval_s
    return movement.runs[comparison] > movement.newest - onset + 2 and not is_known


@jitable
def _test(shifts: Any, movement: Any, comparison: int, watch: int) -> None:
    onset, found = _onset(shifts, movement, watch), shifts.found
    if not _is_testable(shifts, movement, comparison, onset):
        return
    sign = (
        1.0
        if residual_mm(movement, comparison, onset + 1) > residual_mm(movement, comparison, onset - 1)
        else -1.0
    )
    _measure_onset(shifts, movement, comparison, onset, sign)
    extremes = shifts.learned.extremes[comparison * len(WATCHED_S) + watch]
    limit = _limit(shifts, movement, extremes, comparison)
    if (
        extremes.is_started
        and shifts.sudden_mm - shifts.allowed_mm <= min(limit, extremes.worst) * shifts.spread_mm
    ):
        return  # nearly every slot, and the medians are costly
    _measure_lasting(shifts, movement, comparison, onset, sign)
    excess = (min(shifts.least_mm, shifts.sudden_mm) - shifts.allowed_mm) / shifts.spread_mm
    size_mm, spread_mm = shifts.size_mm, shifts.spread_mm
    faded_mm = residual_mm(movement, comparison, onset + 2) - residual_mm(
        movement, comparison, movement.newest
    )
    if excess <= limit or shifts.least_mm < max(_floor_mm(shifts), sign * faded_mm):
        budget.note(extremes, min(excess, limit))
        return
    # A fault of one of the nearest stacks also moves this prediction, but not the line's.
    if comparison == NEAREST and movement.runs[LINE] > movement.newest - onset + 2:
        _measure_lasting(shifts, movement, best_comparison(movement, 1, LINE), onset, sign)
        if shifts.size_mm < max(size_mm / 2, _floor_mm(shifts)):
            return
    is_later = _jump_mm(movement, onset + 1, sign) > _jump_mm(movement, onset, sign)
    found.onset_s, found.size_mm = movement.time_s[(onset + is_later) % KEPT], sign * size_mm
    found.limit_mm, found.comparison = (
        max(_floor_mm(shifts), shifts.allowed_mm + limit * spread_mm),
        comparison,
    )
    found.sudden_mm = shifts.sudden_mm
    found.before_mm, found.is_opposed, found.is_new = movement.deviation_mm[(onset - 1) % KEPT], 0, True
    for test in range(_TESTS):
        shifts.learned.extremes[test].is_started = 0  # its beginning may have been noted as healthy


@jitable
def find_shift(shifts: Any, movement: Any) -> None:
    for watch in range(len(WATCHED_S)):
        slots = movement.newest - _onset(shifts, movement, watch) + 3
        sharpest = best_comparison(movement, slots, NEAREST)
        _test(shifts, movement, sharpest, watch)
        if sharpest == NEAREST:
            _test(shifts, movement, best_comparison(movement, slots, LINE), watch)


@jitable
def sample(shifts: Any, movement: Any) -> None:
    """Note how large a drop would have had to be, to be found now."""
    watch = len(WATCHED_S) - 1
    onset = _onset(shifts, movement, watch)
    comparison = best_comparison(movement, movement.newest - onset + 3, NEAREST)
    if _is_testable(shifts, movement, comparison, onset):
        _measure_onset(shifts, movement, comparison, onset, 1.0)
        _measure_lasting(shifts, movement, comparison, onset, 1.0)
        row = shifts.samples_mm[shifts.sample_count % SAMPLES_KEPT]
        row[0], row[1] = shifts.allowed_mm - min(shifts.least_mm, shifts.sudden_mm, 0.0), shifts.spread_mm
        shifts.sample_count += 1
        extremes = shifts.learned.extremes[comparison * len(WATCHED_S) + watch]
        shifts.sampled_limit = _limit(shifts, movement, extremes, comparison)


@jitable
def shift_at_mm(shifts: Any, movement: Any, onset_s: float, sign: float) -> float:
    """How far the weights shifted then in the direction of `sign`, judged without the nearest stacks."""
    onset, oldest = movement.newest, movement.newest + 1 - min(movement.runs[TEMPERATURE], KEPT)
    while onset > oldest and movement.time_s[onset % KEPT] > onset_s - shifts.interval_s / 2:
        onset -= 1
    if onset <= oldest or onset + 2 > movement.newest:
        return 0.0
    jump_mm = max(
        _jump_mm(movement, onset, sign),
        _jump_mm(movement, onset + 1, sign),
        _jump_mm(movement, onset + 2, sign),
    )
    _measure_lasting(
        shifts, movement, best_comparison(movement, movement.newest - onset + 2, LINE), onset, sign
    )
    return min(shifts.size_mm, NOISY_GAIN * jump_mm)


@jitable
def close_day(shifts: Any, is_healthy: bool) -> None:
    for test in range(_TESTS):
        budget.close_day(shifts.learned.extremes[test], is_healthy)


def smallest_step_mm(shifts: Any) -> float | None:
    """The step that would have been found in nine of ten of the last hours."""
    samples_mm = shifts["samples_mm"][: shifts["sample_count"]]
    needed_mm = np.sort(samples_mm[:, 0] + shifts["sampled_limit"] * samples_mm[:, 1])
    return (
        max(OPEN_FLOOR_MM if shifts["openness"] else FLOOR_MM, float(needed_mm[int(0.9 * len(needed_mm))]))
        if len(needed_mm) >= 12
        else None
    )

"""Measures how far the weights hang from their baseline, in the hours with the least sun.

It learns how that level follows the temperature, the wind and the line from the differences between days,
so slow creep is never learned.
"""

from typing import Any

import numpy as np

from wirewatch.alarms.expectation.regression import learn, predict, regression
from wirewatch.alarms.expectation.shifts import FLOOR_MM
from wirewatch.alarms.slots import BEND, LAGS, TRAIN_WARMTH, WIND
from wirewatch.compiled import clip, insert_sorted, jitable, record
from wirewatch.durations import DAY_S, HOUR_S, YEAR_S
from wirewatch.settings import FilterSettings

HOURS = 24
FEWEST_HOURS = 16
NIGHT_SHARE = 1 / 3
KEPT_DAYS = 90
MEMORY_DAYS = 365.0
RECENT_DAYS = 7.0  # the level is learned from its departure from the mean of about this long
SCATTER_DAYS = 60.0
CENTRE_DAYS = 14.0

WANDERING_MM = 11.0  # of the mid-point
HARMLESS_MM = 8.0  # normal creep, which is allowed for over the baseline's first year
OPEN_FLOOR_MM = 34.0  # on an open line the level wanders over weeks too, which nights do not show
SCATTERS = 5.0
SLOPE_SIGMAS = 2.0
NIGHT_SKY_K = 2.5  # between a clear night and a cloudy one, which only neighbours can tell from creep
SHELTERED_K, OPEN_K = 0.25, 0.45  # the daily range of the wire's departure from the air
SHELTERED_DAYS = 5  # fewer calm, cloudy days do not show that
FIRST_SCATTER_K = 0.3
# New wire lengthens by up to this much, in K of warming, each time that its age grows by a factor of e.
RUNNING_IN_K = 5.0
RUNNING_IN_S = 730 * DAY_S

# The inputs of the regression, all in mm. An hour's record also has the values that follow them.
WARMTH, SHARED, WINDINESS, TRAFFIC, WARMING, INPUTS = range(6)
EXCESS, HAS_SHARED, LENGTH, COUNT, TIME, VALUES = range(INPUTS, INPUTS + 6)
_SPREADS = (0.2, 1.0, 20.0, 0.3)  # of the prior, for the inputs after the first

LEARNED_LEVEL = record(
    "days scatter_mm sun_mm centre_days",  # `scatter` is the usual change from one night to the next
    centre=("f8", INPUTS),
    spread_mm=("f8", HOURS),  # of the deviation, in each hour of the day
    response=regression(INPUTS),
)
LEVEL = record(
    # Settings
    "slope_mm_per_k reference_c reference_mm slope_error strung_s"
    # The baseline, and corrections to it
    " baseline_s baseline_c baseline_mm baseline_error_mm earlier_creep_mm recount_mm running_in_mm"
    " measuring_s is_recounting kept_mm is_measured"
    # Now
    " correction_mm"  # from the model's curve to the expected length
    " deviation_mm band_mm sun_mm"
    # Over the last day's night hours. `alone` leaves the neighbours out.
    " level_mm alone_mm limit_mm alone_limit_mm is_known is_compared"
    " recent_mm last_day_s run_in_s sun_range_mm moved_mm forgotten_s",
    spreads=("f8", INPUTS),
    inputs=("f8", INPUTS),
    recent=("f8", INPUTS),
    night=("f8", VALUES),
    hours=("f8", (HOURS, VALUES)),  # sums
    scratch=("f8", HOURS),
    day_count="i8",
    steady_from="i8",  # the first day after the last shift
    days=("f8", (KEPT_DAYS, 3)),  # time, own creep and the line's, each at its count modulo KEPT_DAYS
    learned=LEARNED_LEVEL,
)


@jitable
def line_mm(level: Any, temperature_c: float) -> float:
    return level.reference_mm + level.slope_mm_per_k * (temperature_c - level.reference_c)


@jitable
def temperature_of_line_c(level: Any, length_mm: float) -> float:
    return level.reference_c + (length_mm - level.reference_mm) / level.slope_mm_per_k


@jitable
def offset_mm(level: Any) -> float:
    """How far the baseline lies below the model's line."""
    return level.baseline_mm - line_mm(level, level.baseline_c) + level.recount_mm


@jitable
def forget_hours(level: Any, time_s: float) -> None:
    for hour in range(HOURS):
        level.hours[hour, COUNT] = 0
    level.is_known, level.forgotten_s = 0, time_s


@jitable
def forget_last_day(level: Any, time_s: float) -> None:
    """A jam or ice moves the weights for hours before it is found, which must not count as creep."""
    if level.day_count and time_s - level.days[(level.day_count - 1) % KEPT_DAYS, 0] < DAY_S:
        level.day_count -= 1


@jitable
def _response_mm(level: Any, values: Any, with_shared: bool) -> float:
    for index in range(INPUTS):
        level.inputs[index] = values[index] - level.learned.centre[index]
    level.inputs[WARMTH] = values[WARMTH] - level.slope_mm_per_k * level.baseline_c
    level.inputs[SHARED] = values[SHARED] if with_shared else 0.0
    return level.inputs[SHARED] + predict(level.learned.response, level.inputs)


@jitable
def start_measuring(level: Any, slot: Any, is_recount: bool) -> None:
    """Take the level of the next day as the baseline, or as the level that an encoder has lost count of."""
    forget_hours(level, slot.time_s)
    if is_recount and not level.measuring_s:
        level.is_recounting, level.kept_mm = 1, level.level_mm
    elif not is_recount:
        level.earlier_creep_mm = _total_creep_mm(level) if level.day_count else level.earlier_creep_mm
        level.baseline_c, level.recount_mm, level.running_in_mm = slot.temperature_c, 0, 0
        level.baseline_mm = (
            slot.length_mm - slot.line_mm - slot.inputs[BEND] + line_mm(level, level.baseline_c)
        )
        level.is_recounting = level.kept_mm = level.level_mm = level.alone_mm = 0
    level.measuring_s = slot.time_s


@jitable
def _total_creep_mm(level: Any) -> float:
    """The middle of the last three days, since work may already have moved the weights."""
    count = 0
    for day in range(max(0, level.day_count - 3), level.day_count):
        count = insert_sorted(
            level.scratch, count, level.days[day % KEPT_DAYS, 1] + level.days[day % KEPT_DAYS, 2]
        )
    return level.scratch[count // 2]


@jitable
def add_slot(level: Any, slot: Any, shared_mm: float) -> None:
    """`shared_mm` is the neighbours' median excess, or NaN."""
    hour = int(slot.time_s // HOUR_S) % HOURS
    sums, values, has_shared = level.hours[hour], level.night, np.isfinite(shared_mm)
    if slot.time_s - sums[TIME] > HOUR_S or not sums[COUNT]:
        for index in range(VALUES):
            sums[index] = 0
        sums[TIME] = slot.time_s
    values[WARMTH], values[SHARED] = (
        level.slope_mm_per_k * slot.temperature_c,
        shared_mm if has_shared else 0.0,
    )
    values[WINDINESS], values[TRAFFIC] = slot.inputs[WIND], slot.inputs[TRAIN_WARMTH]
    values[WARMING] = slot.inputs[LAGS + 1] - slot.inputs[LAGS + 3]
    values[EXCESS], values[HAS_SHARED], values[LENGTH] = (
        slot.length_mm - slot.line_mm,
        has_shared,
        slot.length_mm,
    )
    values[COUNT] = 1
    for index in range(TIME):
        sums[index] += values[index]

    # The neighbours show today's sun, where the network's bend knows only the usual.
    level.correction_mm = offset_mm(level) + level.running_in_mm + _response_mm(level, values, has_shared)
    level.correction_mm -= slot.inputs[BEND] if has_shared else 0.0
    level.deviation_mm = values[EXCESS] - slot.inputs[BEND] - level.correction_mm
    level.sun_mm = shared_mm
    level.band_mm = (level.limit_mm if has_shared else level.alone_limit_mm) + 2 * level.learned.spread_mm[
        hour
    ]


@jitable
def add_shift(level: Any, onset_s: float, size_mm: float) -> None:
    """Move the hours before a shift with it, so that the level need not wait a day to show it."""
    for hour in range(HOURS):
        sums = level.hours[hour]
        sums[EXCESS] += size_mm * sums[COUNT] * clip((onset_s - sums[TIME]) / HOUR_S, 0.0, 1.0)
    level.level_mm += size_mm
    level.alone_mm += size_mm
    level.kept_mm += size_mm
    level.steady_from = level.day_count + 1


@jitable
def _average_night(level: Any, time_s: float) -> float:
    """Fill `night` with the means of the hours with the least sun. Return the range of sun, or NaN."""
    count = compared = 0
    for hour in range(HOURS):
        sums = level.hours[hour]
        if time_s - sums[TIME] > DAY_S:
            sums[COUNT] = 0
        count += sums[COUNT] > 0
        compared += 2 * sums[HAS_SHARED] > sums[COUNT] > 0
    if count < FEWEST_HOURS:
        return np.nan
    level.is_compared = compared >= FEWEST_HOURS
    sun, count = SHARED if level.is_compared else EXCESS, 0
    for hour in range(HOURS):
        sums = level.hours[hour]
        if sums[COUNT] and (not level.is_compared or 2 * sums[HAS_SHARED] > sums[COUNT]):
            count = insert_sorted(level.scratch, count, sums[sun] / sums[COUNT])
    most_mm, night = level.scratch[int(NIGHT_SHARE * count)], level.night
    for index in range(VALUES):
        night[index] = 0
    for hour in range(HOURS):
        sums = level.hours[hour]
        if sums[COUNT] and (not level.is_compared or 2 * sums[HAS_SHARED] > sums[COUNT]):
            weight = (sums[sun] / sums[COUNT] <= most_mm) / sums[COUNT]
            for index in range(TIME):
                night[index] += weight * sums[index]
    for index in range(COUNT):
        night[index] /= night[COUNT]
    return level.scratch[count - 1 - count // 8] - level.scratch[count // 8]


@jitable
def openness(level: Any) -> float:
    """From 0 for a wire that keeps to the air's temperature all day, to 1 for one that sun or trains heat."""
    if not (level.learned.days and level.slope_mm_per_k):
        return 1.0
    range_k = max(level.learned.sun_mm, level.sun_range_mm / 3) / level.slope_mm_per_k
    unseen = max(0.0, 1 - level.learned.days / SHELTERED_DAYS)
    return clip((range_k - SHELTERED_K) / (OPEN_K - SHELTERED_K), unseen, 1.0)


@jitable
def scatter_mm(level: Any) -> float:
    first_mm, days = (
        FIRST_SCATTER_K * (0.3 + 0.7 * openness(level)) * level.slope_mm_per_k,
        level.learned.days,
    )
    return (first_mm + days * level.learned.scatter_mm) / (1 + days)


@jitable
def set_limits(level: Any, time_s: float, temperature_c: float) -> None:
    learned, slope = level.learned, level.slope_mm_per_k
    response = learned.response
    information = response.gram[WARMTH, WARMTH] / (1.5 * response.error_mm + 0.5) ** 2
    slope_error = (level.slope_error**-2 + information) ** -0.5
    season_mm = SLOPE_SIGMAS * slope_error * slope * abs(temperature_c - level.baseline_c)
    harmless_mm = HARMLESS_MM * clip((time_s - level.baseline_s) / YEAR_S, 0.0, 1.0)
    unsure_mm = np.sqrt((SCATTERS * scatter_mm(level)) ** 2 + season_mm**2 + level.baseline_error_mm**2)
    level.limit_mm = harmless_mm + max(
        FLOOR_MM + openness(level) * (OPEN_FLOOR_MM - FLOOR_MM),
        WANDERING_MM * (0.3 + 0.7 * openness(level)) + unsure_mm,
    )
    # A wire that no sun reaches sees no night sky either.
    sky_mm = min(NIGHT_SKY_K * slope, 2 * learned.sun_mm if learned.days else np.inf)
    season_mm = SLOPE_SIGMAS * level.slope_error * slope * abs(temperature_c - level.baseline_c)
    level.alone_limit_mm = max(level.limit_mm, np.sqrt(sky_mm**2 + season_mm**2 + level.baseline_error_mm**2))


@jitable
def _finish_measuring(level: Any) -> None:
    error_mm = level.level_mm - level.kept_mm
    if level.is_recounting:
        level.recount_mm += error_mm
    else:
        night_c = level.night[WARMTH] / level.slope_mm_per_k
        learned_mm = (
            level.learned.response.weights[WARMTH] * level.slope_mm_per_k * (night_c - level.baseline_c)
        )
        level.baseline_mm += error_mm + level.slope_mm_per_k * (night_c - level.baseline_c) + learned_mm
        level.baseline_c, level.is_measured = night_c, 1
        level.baseline_error_mm = 3 * scatter_mm(level)
    level.level_mm -= error_mm
    level.alone_mm -= error_mm
    level.measuring_s = 0


@jitable
def _learn_day(level: Any, sun_range_mm: float) -> None:
    learned, night = level.learned, level.night
    if learned.centre_days < CENTRE_DAYS:
        learned.centre_days += 1
        for index in range(INPUTS):
            learned.centre[index] += (night[index] - learned.centre[index]) / learned.centre_days
    _response_mm(level, night, level.is_compared > 0)
    target_mm = night[EXCESS] - offset_mm(level) - level.running_in_mm - level.inputs[SHARED]
    for index in range(INPUTS):
        level.inputs[index] -= level.recent[index]
    is_next = level.last_day_s > 0
    if is_next:
        learn(learned.response, level.inputs, target_mm - level.recent_mm, 1.0, MEMORY_DAYS, level.spreads)
        learned.days = min(learned.days + 1, SCATTER_DAYS)
        yesterday_mm = level.days[(level.day_count - 1) % KEPT_DAYS, 1]
        moved_mm = level.earlier_creep_mm + level.running_in_mm + level.level_mm - yesterday_mm
        # Steady creep must not pass for scatter or for sun. The difference of two changes is 1.6 times one.
        change_mm, level.moved_mm = abs(moved_mm - level.moved_mm) / 1.6, moved_mm
        sun_range_mm = max(sun_range_mm - abs(moved_mm) * (not level.is_compared) / 2, sun_range_mm / 2)
        change_mm = min(change_mm, 3 * learned.scatter_mm + 1) if learned.days > 3 else change_mm
        learned.scatter_mm += (change_mm - learned.scatter_mm) / learned.days
        learned.sun_mm += (sun_range_mm - learned.sun_mm) / learned.days
    share = 1 / RECENT_DAYS if is_next else 1.0
    level.recent_mm += (target_mm - level.recent_mm) * share
    for index in range(INPUTS):
        level.recent[index] += level.inputs[index] * share


@jitable
def _run_in(level: Any, time_s: float) -> None:
    """Let new wire lengthen along a slowing curve."""
    age_s, earlier_age_s = time_s - level.strung_s, max(level.run_in_s, level.baseline_s) - level.strung_s
    level.run_in_s = time_s
    if not (age_s > earlier_age_s and earlier_age_s < RUNNING_IN_S and age_s > 0):
        return
    most_mm = RUNNING_IN_K * level.slope_mm_per_k * np.log((age_s + DAY_S) / (max(earlier_age_s, 0) + DAY_S))
    # The neighbours may be new wire too, or may show that the night was colder than it seemed.
    change_mm = clip(max(level.alone_mm, level.level_mm), -min(most_mm, level.running_in_mm), most_mm)
    level.running_in_mm += change_mm
    level.alone_mm -= change_mm
    level.level_mm -= change_mm


@jitable
def close_hour(level: Any, time_s: float, is_new_day: bool, is_healthy: bool, is_disturbed: bool) -> None:
    hour = int(time_s // HOUR_S) % HOURS
    sun_range_mm = _average_night(level, time_s)
    level.is_known = np.isfinite(sun_range_mm) and level.slope_mm_per_k > 0
    if not level.is_known:
        return
    level.sun_range_mm = sun_range_mm * (is_healthy or level.is_compared > 0)
    excess_mm = level.night[EXCESS] - offset_mm(level) - level.running_in_mm
    level.alone_mm = excess_mm - _response_mm(level, level.night, False)
    level.level_mm = excess_mm - _response_mm(level, level.night, level.is_compared > 0)
    if is_healthy and not level.measuring_s:
        _run_in(level, time_s)
    set_limits(level, time_s, level.night[WARMTH] / level.slope_mm_per_k)
    if level.measuring_s:
        level.is_known = level.last_day_s = 0
        if time_s - level.measuring_s >= DAY_S - HOUR_S:
            _finish_measuring(level)
        return
    if is_healthy:
        spread_mm = level.learned.spread_mm
        share = 1 / min(level.learned.days + 1, CENTRE_DAYS)
        spread_mm[hour] += (abs(level.deviation_mm - level.level_mm) - spread_mm[hour]) * share
    if not is_new_day:
        return
    if is_healthy:
        _learn_day(level, sun_range_mm)
    level.last_day_s = time_s * is_healthy
    if not is_disturbed:
        day = level.days[level.day_count % KEPT_DAYS]
        day[0], day[1] = time_s, level.earlier_creep_mm + level.running_in_mm + level.level_mm
        day[2] = level.alone_mm - level.level_mm
        level.day_count += 1


def start(level: Any, settings: FilterSettings, slope_error: float) -> None:
    """Begin under a new model. `slope_error` is a share of the slope."""
    level.slope_mm_per_k, level.slope_error = settings.slope_mm_per_k, slope_error
    level.reference_c, level.reference_mm = settings.reference_c, settings.reference_mm
    level.spreads = (slope_error, *_SPREADS)
    level.hours[:, COUNT] = level.is_known = level.last_day_s = 0
    set_limits(level, level.baseline_s, level.baseline_c)
    level.correction_mm, level.band_mm = (
        offset_mm(level),
        level.alone_limit_mm + 2 * level.learned.spread_mm.max(),
    )


def smallest_creep_mm(level: Any) -> float:
    """The creep that is found nine times in ten: a night's level may be low by about its scatter."""
    limit_mm = level["limit_mm"] if level["is_compared"] else level["alone_limit_mm"]
    return float(limit_mm + 2 * level["learned"]["scatter_mm"])

"""How fast a wire creeps, how much travel its weights have left, and what would use that up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wirewatch.alarms.expectation.level import COUNT, EXCESS, KEPT_DAYS, LENGTH, WARMTH, scatter_mm
from wirewatch.baselines import Baseline
from wirewatch.durations import DAY_S, MONTH_S
from wirewatch.sites import Site

FEWEST_DAYS = 5
LEAST_CHANGE_SHARE = 0.3  # of the creep limit; a spell of weather moves the level by less
WEATHER_DAYS = 7  # a spell of weather lasts about this long, so it counts as one observation
SIGMAS = 3
LEAST_CREEP_MM_PER_MONTH = 1.0  # slower than this is noise
SUNNY_DAY_K = 5.0  # sun warms an open wire by no more than this on nine hot days in ten


@dataclass(frozen=True)
class Travel:
    left_mm: float | None = None
    days_to_limit: float | None = None
    grounding_c: float | None = None
    topping_c: float | None = None


def _days(level: Any) -> np.ndarray:
    count = int(level["day_count"])
    return level["days"][np.arange(max(0, count - KEPT_DAYS), count) % KEPT_DAYS]


def _rate_mm_per_s(
    time_s: np.ndarray, creep_mm: np.ndarray, least_scatter_mm: float, limit_mm: float
) -> float:
    """The median slope between any two days, or zero if it does not stand out from their scatter."""
    early, late = np.triu_indices(len(time_s), 1)
    rate = float(np.median((creep_mm[late] - creep_mm[early]) / (time_s[late] - time_s[early])))
    spread_mm = max(least_scatter_mm, float(np.std(creep_mm - rate * (time_s - time_s[0]))))
    error_mm = spread_mm * min(1.5, np.sqrt(12 * WEATHER_DAYS / len(time_s)))
    return rate if abs(rate) * np.ptp(time_s) > max(LEAST_CHANGE_SHARE * limit_mm, SIGMAS * error_mm) else 0.0


def creep_mm_per_month(level: Any) -> float | None:
    """Over the days since the level last jumped: a step or a repair says nothing of the creep to come."""
    days = _days(level)
    days = days[max(0, len(days) - int(level["day_count"] - level["steady_from"])) :]
    jumps = np.flatnonzero(np.diff(days[:, 1]) < -level["limit_mm"])
    time_s, own_mm, shared_mm = days[jumps[-1] + 1 if len(jumps) else 0 :].T
    if len(time_s) < FEWEST_DAYS:
        return None
    least_mm, limit_mm = float(level["learned"]["scatter_mm"]) / 2, float(level["limit_mm"])
    rate = _rate_mm_per_s(time_s, own_mm, least_mm, limit_mm)
    # The weather moves a whole line as its creep does, so the line's part must stand out by itself.
    rate += _rate_mm_per_s(time_s, shared_mm, least_mm, limit_mm)
    recent = _rate_mm_per_s(time_s[-FEWEST_DAYS:], own_mm[-FEWEST_DAYS:], 2 * least_mm, limit_mm)
    is_quickening = recent > max(rate, limit_mm / (FEWEST_DAYS - 1) / DAY_S)
    return max(0.0, recent if is_quickening else rate) * MONTH_S  # wire does not shrink


def total_creep_mm(level: Any) -> float:
    shared_mm = _days(level)[-WEATHER_DAYS:, 2]
    line_mm = float(np.median(shared_mm)) if len(shared_mm) and level["is_compared"] else 0.0
    return float(level["earlier_creep_mm"] + level["running_in_mm"] + level["level_mm"]) + line_mm


def usual_level(level: Any) -> Baseline | None:
    """The mean level of the days that are kept, at their mean temperature."""
    days, slope = _days(level), level.slope_mm_per_k
    if not (len(days) or level.is_known):
        return None
    mean_mm = days[:, 1].mean() - level.earlier_creep_mm if len(days) else level.level_mm
    temperature_c = level.learned.centre[WARMTH] / slope if level.learned.centre_days else level.baseline_c
    warmth_mm = slope * (temperature_c - level.baseline_c) * (1 + level.learned.response.weights[WARMTH])
    length_mm = level.baseline_mm + warmth_mm + mean_mm
    error_mm = SIGMAS * scatter_mm(level) / np.sqrt(max(len(days), 1))
    return Baseline(
        0, round(float(temperature_c), 2), round(float(length_mm), 1), 0.0, round(float(error_mm), 1)
    )


def forecast_travel(
    level: Any, openness: float, site: Site | None, length_mm: float | None, creep_mm_per_month: float
) -> Travel:
    """Days count from the last day's lowest position. The ground is reached on a sunny day."""
    if site is None or length_mm is None:
        return Travel()
    ground_mm, slope = site.max_length_mm, float(level["slope_mm_per_k"])
    left_mm = max(0.0, min(length_mm - site.min_length_mm, ground_mm - length_mm if ground_mm else length_mm))
    hours = level["hours"][level["hours"][:, COUNT] > 0]
    if not (len(hours) and slope):
        return Travel(left_mm)

    def air_temperature_c(end_mm: float, excess_mm: float) -> float:
        return float(level["reference_c"] + (end_mm - excess_mm - level["reference_mm"]) / slope)

    excess_mm = hours[:, EXCESS] / hours[:, COUNT]
    topping_c = air_temperature_c(site.min_length_mm, excess_mm.min())
    if ground_mm is None:
        return Travel(left_mm, topping_c=topping_c)
    days = None
    if creep_mm_per_month >= LEAST_CREEP_MM_PER_MONTH:
        clearance_mm = max(0.0, ground_mm - float((hours[:, LENGTH] / hours[:, COUNT]).max()))
        days = clearance_mm / creep_mm_per_month * MONTH_S / DAY_S
    # The last day may have been dull.
    sunny_mm = max(excess_mm.max(), excess_mm.min() + openness * SUNNY_DAY_K * slope)
    return Travel(left_mm, days, air_temperature_c(ground_mm, sunny_mm), topping_c)

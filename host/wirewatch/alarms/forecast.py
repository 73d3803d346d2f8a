"""How much travel the weights have left, and what would use it up."""

from dataclasses import dataclass

from wirewatch.alarms.history import MONTH_DAYS
from wirewatch.alarms.judge import Judge, Setting

LEAST_CREEP_MM_PER_MONTH = 1.0  # slower than this is noise


@dataclass(frozen=True)
class Travel:
    left_mm: float | None = None
    days_to_limit: float | None = None
    grounding_c: float | None = None
    topping_c: float | None = None


def forecast_travel(judge: Judge, setting: Setting, length_mm: float | None, reference_c: float) -> Travel:
    """Days count from the last day's lowest position. Temperatures allow for the last day's sun."""
    site, hours = setting.site, judge.history.hours
    if site is None or length_mm is None:
        return Travel()
    ground_mm = site.max_length_mm
    left_mm = max(0.0, min(length_mm - site.min_length_mm, ground_mm - length_mm if ground_mm else length_mm))
    if not (hours and setting.slope_mm_per_k):
        return Travel(left_mm)

    def air_temperature_c(end_mm: float, above_line_mm: float) -> float:
        return reference_c + (end_mm - above_line_mm - setting.reference_mm) / setting.slope_mm_per_k

    above_line_mm = [hour.length_mm - hour.line_mm for hour in hours]
    topping_c = air_temperature_c(site.min_length_mm, min(above_line_mm))
    if ground_mm is None:
        return Travel(left_mm, topping_c=topping_c)
    creep_mm_per_month = judge.history.creep_mm_per_month or 0.0
    days = None
    if creep_mm_per_month >= LEAST_CREEP_MM_PER_MONTH:
        clearance_mm = max(0.0, ground_mm - max(hour.length_mm for hour in hours))
        days = clearance_mm / creep_mm_per_month * MONTH_DAYS
    return Travel(left_mm, days, air_temperature_c(ground_mm, max(above_line_mm)), topping_c)

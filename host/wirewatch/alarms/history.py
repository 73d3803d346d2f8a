"""A device's deviation by hour and by day, from which creep is judged and forecast."""

from dataclasses import dataclass, field
from itertools import combinations, pairwise
from statistics import median, pstdev
from typing import NamedTuple

from wirewatch.alarms.slots import DAY_S, HOUR_S
from wirewatch.alarms.view import FLOOR_MM, View

KEPT_DAYS = 90
FEWEST_HOURS = 16
NIGHT_HOURS = 7
FEWEST_DAYS = 5
LEAST_CHANGE_MM = 5.0
SCATTERS = 3
MONTH_DAYS = 30
RESTLESSNESS_KEPT_HOURLY = 0.995


class Hour(NamedTuple):
    time_s: float
    deviation_mm: float
    lone_deviation_mm: float
    length_mm: float
    line_mm: float
    doubt_mm: float


def lasting_mm(deviations_mm: list[float]) -> float:
    """The deviation kept up for nearly all the time, night included, which sun cannot fake."""
    ordered = sorted(deviations_mm)
    spared = len(ordered) // 8
    return max(ordered[spared], 0.0) + min(ordered[-1 - spared], 0.0)


def restlessness_mm(deviations_mm: list[float]) -> float:
    """The change from one hour to the next that a quarter of them exceed."""
    changes_mm = sorted(abs(later - earlier) for earlier, later in pairwise(deviations_mm))
    return changes_mm[len(changes_mm) * 3 // 4]


def _daily_creep_mm(days: list[tuple[float, float]], weather_mm: float) -> float:
    """The median slope between any two days, or zero if it does not stand out from their scatter."""
    pairs = combinations(days, 2)
    slope_mm = median([(late_mm - early_mm) / (late - early) for (early, early_mm), (late, late_mm) in pairs])
    levels_mm = [level_mm - slope_mm * day for day, level_mm in days]
    change_mm = abs(slope_mm) * (days[-1][0] - days[0][0])
    return (
        slope_mm if change_mm > max(LEAST_CHANGE_MM, SCATTERS * max(weather_mm, pstdev(levels_mm))) else 0.0
    )


@dataclass
class History:
    hours: list[Hour] = field(default_factory=list)  # the last day's
    days: list[tuple[float, float]] = field(default_factory=list)  # Unix time in days, and total creep
    creep_mm_per_month: float | None = None
    open_hour: list[Hour] = field(default_factory=list)
    restlessness_mm: float = 0.0  # the worst of recent days, fading

    @property
    def has_day(self) -> bool:
        return len(self.hours) >= FEWEST_HOURS

    @property
    def usual_mm(self) -> float:
        return median([hour.deviation_mm for hour in self.hours]) if self.hours else 0.0

    @property
    def night_mm(self) -> float:
        """The deviation in the coolest hours. Neighbours are left out, since a new line creeps together."""
        return median([hour.lone_deviation_mm for hour in self._night()] or [0.0])

    def _night(self) -> list[Hour]:
        return sorted(self.hours, key=lambda hour: hour.line_mm)[:NIGHT_HOURS]

    def add(self, view: View, accepted_creep_mm: float) -> bool:
        """Return whether the view began a new hour."""
        is_new_hour = bool(self.open_hour) and view.time_s // HOUR_S != self.open_hour[0].time_s // HOUR_S
        if is_new_hour:
            count = len(self.open_hour)
            closed = Hour(*(round(sum(column) / count, 1) for column in zip(*self.open_hour, strict=True)))
            if self.has_day and closed.time_s // DAY_S != self.hours[-1].time_s // DAY_S:
                self._close_day(accepted_creep_mm)
            self.hours = [hour for hour in self.hours if hour.time_s > view.time_s - DAY_S] + [closed]
            self.open_hour.clear()
            if len(self.hours) >= FEWEST_HOURS // 2:
                lately_mm = restlessness_mm([hour.lone_deviation_mm for hour in self.hours])
                self.restlessness_mm = max(lately_mm, RESTLESSNESS_KEPT_HOURLY * self.restlessness_mm)
        self.open_hour.append(
            Hour(
                view.time_s,
                view.deviation_mm,
                view.lone_deviation_mm,
                view.length_mm,
                view.line_mm,
                view.doubt_mm,
            )
        )
        return is_new_hour

    def forget_hours(self) -> None:
        self.hours.clear()
        self.open_hour.clear()

    def forget_since(self, time_s: float) -> None:
        """A fault that has been repaired says nothing of the creep to come."""
        self.forget_hours()
        self.days = [day for day in self.days if day[0] < time_s / DAY_S]
        if len(self.days) < FEWEST_DAYS:
            self.creep_mm_per_month = None

    def _close_day(self, accepted_creep_mm: float) -> None:
        day = median([hour.time_s for hour in self._night()]) / DAY_S
        creep_mm = accepted_creep_mm + self.night_mm
        self.days = [*self.days[1 - KEPT_DAYS :], (round(day, 3), round(creep_mm, 1))]
        if len(self.days) >= FEWEST_DAYS:
            long_mm = _daily_creep_mm(self.days, self.restlessness_mm)
            recent_mm = _daily_creep_mm(self.days[-FEWEST_DAYS:], self.restlessness_mm)
            is_quickening = recent_mm > max(long_mm, FLOOR_MM / FEWEST_DAYS)
            self.creep_mm_per_month = (recent_mm if is_quickening else long_mm) * MONTH_DAYS

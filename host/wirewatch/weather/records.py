"""Daily weather, the fault log, and the days on which both are known."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
from numpy.typing import NDArray

from wirewatch.errors import InputError
from wirewatch.weather.grades import Days, Flags, Floats
from wirewatch.weather.words import EVENTS

log = logging.getLogger(__name__)

FAMILIES = {
    "rain": ("rain_mm", "rain_day_mm", "rain_night_mm"),
    "wind": ("gust_max_ms", "wind_max_ms", "wind_mean_ms", "wind_day_ms", "wind_night_ms"),
    "temperature": ("temp_mean_c", "temp_max_c", "temp_min_c"),
}
QUANTITIES = (*(name for family in FAMILIES.values() for name in family), "humidity_pct", *EVENTS)

# A year without an entry is a hole in the log if the rest of the log would have put this many in it.
_HOLE_DAYS = 365
_HOLE_FAULT_DAYS = 10

Period = tuple[date, date]


@dataclass(frozen=True)
class Weather:
    """Sorted, distinct days and some of the QUANTITIES on each. NaN is unknown."""

    days: Days
    values: dict[str, Floats]
    unread: dict[date, str] = field(default_factory=dict)  # words that were not understood

    def first(self, *names: str) -> Floats:
        """The first of these quantities that there is, or else all unknown."""
        return next((self.values[n] for n in names if n in self.values), np.full(len(self.days), np.nan))

    def earlier(self, values: Floats, days_ago: int) -> Floats:
        """Each day's value from so many calendar days before; unknown if that day is missing."""
        wanted = self.days - np.timedelta64(days_ago, "D")
        rows = np.searchsorted(self.days, wanted)
        return np.where(self.days[rows] == wanted, values[rows], np.nan)

    def knows(self, names: Sequence[str]) -> Flags:
        """The days on which any of these quantities is known."""
        return np.any([~np.isnan(self.first(name)) for name in names], axis=0)


@dataclass(frozen=True)
class FaultLog:
    """The day of each fault, its line ('' if not given), and the periods that the log covers."""

    days: Days
    lines: NDArray[np.str_]
    periods: Sequence[Period]

    def covered_days(self) -> Days:
        spans = [np.arange(np.datetime64(first), np.datetime64(last) + 1) for first, last in self.periods]
        return np.unique(np.concatenate(spans))

    def counts(self, days: Days) -> NDArray[np.int64]:
        ordered = np.sort(self.days)
        return np.searchsorted(ordered, days, "right") - np.searchsorted(ordered, days, "left")


def evident_periods(fault_days: Days) -> list[Period]:
    """From the first fault to the last, less any silence too long to be luck."""
    days = np.unique(fault_days)
    gaps = np.diff(days).astype(int)
    ordinary = gaps[gaps <= _HOLE_DAYS]
    usual_gap = ordinary.mean() if ordinary.size else np.inf
    holes = np.flatnonzero(gaps > max(_HOLE_DAYS, _HOLE_FAULT_DAYS * usual_gap))
    for hole in holes:
        log.warning(
            "The fault log has no entry between %s and %s, so those days are left out. "
            "If they were free of faults, say so with --covers.",
            days[hole],
            days[hole + 1],
        )
    return list(zip(days[np.r_[0, holes + 1]].tolist(), days[np.r_[holes, -1]].tolist(), strict=True))


def shared_rows(weather: Weather, faults: FaultLog) -> NDArray[np.intp]:
    """The rows of `weather` that say something about a day which the log covers."""
    rows = np.flatnonzero(np.isin(weather.days, faults.covered_days()) & weather.knows(QUANTITIES))
    covered = ", ".join(f"{first} to {last}" for first, last in faults.periods)
    spans = f"the weather runs from {weather.days[0]} to {weather.days[-1]}, and the log covers {covered}"
    if not rows.size:
        raise InputError(f"the dates of the weather and the fault log do not overlap: {spans}")
    matched = faults.counts(weather.days[rows]).sum()
    if not matched:
        raise InputError(f"no fault falls on a day with weather: {spans}")
    if left_out := len(weather.days) - len(rows):
        log.warning(
            "Left out %d days of weather that are blank or outside the period of the fault log, %s. "
            "If the log covers more, say so with --covers.",
            left_out,
            covered,
        )
    if unmatched := len(faults.days) - matched:
        log.warning("Left out %d faults on days without weather or outside that period.", unmatched)
    return rows

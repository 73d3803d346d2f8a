"""Daily weather."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wirewatch.errors import InputError
from wirewatch.weather.grades import Days, Flags, Floats

FAMILIES = {
    "rain": ("rain_mm", "rain_day_mm", "rain_night_mm"),
    "wind": ("gust_max_ms", "wind_max_ms", "wind_mean_ms", "wind_day_ms", "wind_night_ms"),
    "temperature": ("temp_mean_c", "temp_max_c", "temp_min_c"),
}
MEASUREMENTS = (*(name for family in FAMILIES.values() for name in family), "humidity_pct")
EVENTS = ("thunderstorm", "snow", "freezing_rain", "hail", "fog", "dust", "gale")
QUANTITIES = (*MEASUREMENTS, *EVENTS)


@dataclass(frozen=True)
class Weather:
    """Some of the QUANTITIES, as [station, day], on sorted and distinct days. NaN is unknown."""

    days: Days
    values: dict[str, Floats]
    stations: tuple[str, ...] = ("",)
    unread: dict[tuple[int, int], str] = field(default_factory=dict)  # words that were not understood

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.stations), len(self.days)

    def first(self, *names: str) -> Floats:
        """The first of these quantities that there is, or else all unknown."""
        return next((self.values[n] for n in names if n in self.values), np.full(self.shape, np.nan))

    def earlier(self, values: Floats, days_ago: int) -> Floats:
        """Each day's value from so many calendar days before; unknown if that day is missing."""
        wanted = self.days - np.timedelta64(days_ago, "D")
        rows = np.searchsorted(self.days, wanted)
        return np.where(self.days[rows] == wanted, values[:, rows], np.nan)

    def knows(self, names: Sequence[str] = QUANTITIES) -> Flags:
        """Where any of these quantities is known."""
        return np.any([~np.isnan(self.first(name)) for name in names], axis=0)

    def stations_for(self, station: str | None) -> Flags:
        """The stations whose weather a line uses: the one that it names, or else all."""
        if station is None or self.stations == ("",):
            return np.ones(len(self.stations), bool)
        found = np.array([_plain_station_name(own) == _plain_station_name(station) for own in self.stations])
        if not found.any():
            raise InputError(f"the weather has no station {station!r}, only {', '.join(self.stations[:20])}")
        return found


def _plain_station_name(station: str) -> str:
    return station.casefold().removesuffix(".0").lstrip("0")

"""A day's traffic: rush hours, a quiet night, and trains that run along the line in either direction."""

from dataclasses import dataclass, replace

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S
from wirewatch_sim.line.weather import LineWeather

_HOURS = [0, 1, 4.5, 6, 7.5, 10, 15, 17.5, 20, 24]
_BUSYNESS = [0.3, 0.06, 0.06, 0.8, 1.4, 0.9, 0.9, 1.4, 0.8, 0.3]
_WEEKDAY_SHARES = np.array([1, 1, 0.7, 0.5, 1, 1, 1])  # from Thursday, the first day of 1970


@dataclass(frozen=True)
class Trains:
    origin_s: np.ndarray  # when each passes km 0
    pace_s_per_km: np.ndarray  # negative for those that run towards km 0
    current_a: np.ndarray  # in the contact wire
    drawing_s: np.ndarray  # for how long that current flows through one tension length
    shaking: np.ndarray  # about 1

    def passing_s(self, km: float) -> np.ndarray:
        return self.origin_s + km * self.pace_s_per_km


def make_trains(
    random: np.random.Generator, weather: LineWeather, busyness: np.ndarray | None = None
) -> Trains:
    """`busyness` is about 1 at each step. Without it, every day has the same timetable."""
    if busyness is None:
        busyness = np.interp(weather.solar_hour, _HOURS, _BUSYNESS)
    per_hour = random.uniform(2, 5) * busyness
    due = np.cumsum(per_hour) * weather.step_s / HOUR_S
    # Signals keep trains apart, so headways scatter less than those of chance arrivals.
    departures = np.cumsum(random.gamma(3, 1 / 3, int(2 * due[-1]) + 10))
    origin_s = np.interp(departures[departures < due[-1]], due, weather.time_s)
    count = len(origin_s)
    speed_km_h = random.uniform(70, 220, count)
    return Trains(
        origin_s=origin_s,
        pace_s_per_km=random.choice([-1, 1], count) * HOUR_S / speed_km_h,
        current_a=np.minimum(random.uniform(55, 105) * random.lognormal(0, 0.4, count), 350),
        drawing_s=random.uniform(60, 200, count),
        shaking=speed_km_h / 150 * random.lognormal(0, 0.4, count),
    )


def make_changing_trains(random: np.random.Generator, weather: LineWeather, change_s: float) -> Trains:
    """Quiet weekends, and a new timetable with other rush hours, night freight and heavier trains."""
    hour = weather.solar_hour
    before = np.interp(hour, _HOURS, _BUSYNESS)
    after = np.interp((hour + random.uniform(-1, 1)) % 24, _HOURS, _BUSYNESS)
    after = np.maximum(after * random.uniform(0.8, 1.5), random.uniform(0.06, 0.4))
    busyness = np.where(weather.time_s < change_s, before, after)
    day = np.round((weather.time_s - hour * HOUR_S) / DAY_S).astype(int)
    shares = _WEEKDAY_SHARES[day % 7]
    # A weekend has no rush hours.
    trains = make_trains(random, weather, np.where(shares < 1, np.minimum(busyness, shares), busyness))
    heavier = np.where(trains.origin_s < change_s, 1, random.uniform(1.05, 1.3))
    return replace(trains, current_a=trains.current_a * heavier)

"""A day's traffic: rush hours, a quiet night, and trains that run along the line in either direction."""

from dataclasses import dataclass

import numpy as np

from wirewatch_sim.line.signals import HOUR_S
from wirewatch_sim.line.weather import Weather

_HOURS = [0, 1, 4.5, 6, 7.5, 10, 15, 17.5, 20, 24]
_BUSYNESS = [0.3, 0.06, 0.06, 0.8, 1.4, 0.9, 0.9, 1.4, 0.8, 0.3]


@dataclass(frozen=True)
class Trains:
    origin_s: np.ndarray  # when each passes km 0
    pace_s_per_km: np.ndarray  # negative for those that run towards km 0
    current_a: np.ndarray  # in the contact wire
    drawing_s: np.ndarray  # for how long that current flows through one tension length
    shaking: np.ndarray  # about 1

    def passing_s(self, km: float) -> np.ndarray:
        return self.origin_s + km * self.pace_s_per_km


def make_trains(random: np.random.Generator, weather: Weather) -> Trains:
    per_hour = random.uniform(2, 5) * np.interp(weather.solar_hour, _HOURS, _BUSYNESS)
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

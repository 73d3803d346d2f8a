"""The line's weather and trains as one stack meets them."""

from dataclasses import dataclass

import numpy as np

from wirewatch.durations import HOUR_S
from wirewatch_sim.line.signals import lag, wander
from wirewatch_sim.line.trains import Trains
from wirewatch_sim.line.weather import LineWeather


@dataclass
class Place:
    """`at` gives it air and wind of its own, and a clear sky for its caller to cloud and shade."""

    random: np.random.Generator
    weather: LineWeather
    trains: Trains
    passing_s: np.ndarray
    air_c: np.ndarray
    wind_ms: np.ndarray
    sun_w_m2: np.ndarray

    @classmethod
    def at(cls, random: np.random.Generator, weather: LineWeather, trains: Trains, km: float) -> "Place":
        air_c, wind_ms, sun_w_m2 = weather.air_c, weather.wind_ms, weather.clear_sun_w_m2
        place = cls(random, weather, trains, trains.passing_s(km), air_c, wind_ms, sun_w_m2)
        place.air_c = air_c + random.normal(0, 0.4) + 0.2 * lag(place.noise(2 * HOUR_S), 900, place.step_s)
        place.wind_ms = wind_ms * random.uniform(0.75, 1.2) * np.exp(0.16 * place.noise(90))
        return place

    @property
    def step_s(self) -> int:
        return self.weather.step_s

    @property
    def count(self) -> int:
        return len(self.weather.time_s)

    def noise(self, time_constant_s: float) -> np.ndarray:
        return wander(self.random, self.count, time_constant_s, self.step_s)

    def per_train(self, spread: float) -> np.ndarray:
        return self.random.lognormal(0, spread, len(self.passing_s))

    def impulses(self, times_s: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The sum of the sizes in each step. Those outside the simulation fall into its ends."""
        steps = np.searchsorted(self.weather.time_s, times_s).clip(0, self.count - 1)
        return np.bincount(steps, sizes, self.count).astype(float)

    def squared_current_a2(self) -> np.ndarray:
        """In the contact wire."""
        squared_a2 = (self.trains.current_a * self.per_train(0.15)) ** 2
        switching = self.impulses(self.passing_s - self.trains.drawing_s / 2, squared_a2)
        switching -= self.impulses(self.passing_s + self.trains.drawing_s / 2, squared_a2)
        return np.cumsum(switching)

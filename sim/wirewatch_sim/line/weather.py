"""Air, wind and sun over a line: air masses, the day's cycle, passing clouds, gusts and gales."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S, YEAR_S
from wirewatch_sim.line.climates import Climate, WeatherAnomaly
from wirewatch_sim.line.signals import decaying_sum, lag, smooth_wander, wander


@dataclass(frozen=True)
class Gale:
    start_s: float
    duration_s: float
    peak_ms: float  # added to the wind


@dataclass(frozen=True)
class LineWeather:
    time_s: np.ndarray
    step_s: int
    solar_hour: np.ndarray
    air_c: np.ndarray
    humidity_pct: np.ndarray
    wind_ms: np.ndarray
    cloud_cover: np.ndarray
    cloud_field: np.ndarray  # a cloud hides the sun wherever this unit noise is low enough
    clear_sun_w_m2: np.ndarray  # on a surface that faces the sun, as part of a round wire always does

    def sun_w_m2(self, local_clouds: np.ndarray) -> np.ndarray:
        """The sun at one place, whose own unit noise moves the edges of the line's clouds."""
        field = 0.9 * self.cloud_field + 0.44 * local_clouds
        clear = np.clip((_share(field) - self.cloud_cover) / 0.1 + 0.5, 0, 1)
        return self.clear_sun_w_m2 * (clear + (1 - clear) * (0.35 - 0.25 * self.cloud_cover))


def make_weather(
    random: np.random.Generator,
    time_s: np.ndarray,
    climate: Climate,
    spells: Sequence[tuple[float, WeatherAnomaly]],
    gales: Sequence[Gale] = (),
) -> LineWeather:
    """Each spell sets in from its start time, over about a day."""
    step_s = int(time_s[1] - time_s[0])

    def noise(time_constant_s: float) -> np.ndarray:
        return wander(random, len(time_s), time_constant_s, step_s)

    def smooth_noise(time_constant_s: float) -> np.ndarray:
        return smooth_wander(random, len(time_s), time_constant_s, step_s)

    current = np.searchsorted([start_s for start_s, _ in spells], time_s, side="right") - 1
    warming_k, wind_factor, clouding, gales_per_week = (
        lag(values, 12 * HOUR_S, step_s)
        for values in np.array([astuple(s) for _, s in spells], float)[current].T
    )
    gale_starts_s = time_s[random.random(len(time_s)) < gales_per_week * step_s / (7 * DAY_S)]
    chance_gales = [Gale(s, random.uniform(8, 30) * HOUR_S, random.uniform(6, 13)) for s in gale_starts_s]
    gale_ms = np.zeros(len(time_s))
    for gale in [*gales, *chance_gales]:
        during = slice(*np.searchsorted(time_s, [gale.start_s, gale.start_s + gale.duration_s]))
        swell = np.sin(np.pi * (time_s[during] - gale.start_s) / gale.duration_s) ** 2
        gale_ms[during] = np.maximum(gale_ms[during], gale.peak_ms * swell)

    solar_hour = (time_s / HOUR_S + climate.longitude_deg / 15) % 24
    elevation_sine = np.maximum(sun_direction(time_s, solar_hour, climate.latitude_deg)[2], 0)
    air_mass = 1 / np.maximum(elevation_sine, 0.02)
    clear_sun_w_m2 = np.where(elevation_sine > 0, 1450 * 0.7 ** (air_mass**0.678), 0)  # after Meinel
    cloud_cover = np.clip(
        climate.cloud_cover + clouding + 0.3 * smooth_noise(14 * HOUR_S) + gale_ms / 25, 0, 1
    )

    ground_heating = lag(elevation_sine * (1 - 0.7 * cloud_cover), 3 * HOUR_S, step_s)
    daily_k = 1.45 * climate.clear_day_range_k * (ground_heating - lag(ground_heating, 2 * DAY_S, step_s))
    # A front or a downpour cools the air by some kelvins within minutes.
    fronts_k = (random.random(len(time_s)) < step_s / (5 * DAY_S)) * random.uniform(1, 5, len(time_s))
    air_c = (
        climate.mean_c
        + climate.seasonal_swing_k * season(time_s, climate)
        + warming_k
        + climate.variability_k * smooth_noise(3 * DAY_S)
        + daily_k
        - lag(decaying_sum(fronts_k, 5 * HOUR_S, step_s), 400, step_s)
        + (0.15 + 0.5 * ground_heating) * smooth_noise(1500)
    )
    breeze = np.exp(0.42 * smooth_noise(16 * HOUR_S) - 0.09) * (0.8 + ground_heating)
    return LineWeather(
        time_s=time_s,
        step_s=step_s,
        solar_hour=solar_hour,
        air_c=air_c,
        humidity_pct=np.clip(climate.humidity_pct - 3.5 * daily_k + 8 * smooth_noise(DAY_S), 3, 100),
        wind_ms=(climate.wind_ms * wind_factor * breeze + gale_ms) * np.exp(0.15 * noise(600)),
        cloud_cover=cloud_cover,
        cloud_field=noise(1200),
        clear_sun_w_m2=clear_sun_w_m2,
    )


def season(time_s: np.ndarray, climate: Climate) -> np.ndarray:
    """From -1 in the coldest week to 1 in the warmest."""
    return -np.cos(2 * np.pi * (time_s - 20 * DAY_S) / YEAR_S) * np.sign(climate.latitude_deg)


def sun_direction(
    time_s: np.ndarray, solar_hour: np.ndarray, latitude_deg: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unit vector towards the sun: east, north and up."""
    declination = np.radians(-23.44) * np.cos(2 * np.pi * (time_s + 10 * DAY_S) / YEAR_S)
    sine, cosine = np.sin(declination), np.cos(declination)
    latitude = np.radians(latitude_deg)
    hour_angle = (solar_hour - 12) * np.pi / 12
    noon = np.cos(hour_angle)
    return (
        -cosine * np.sin(hour_angle),
        np.cos(latitude) * sine - np.sin(latitude) * cosine * noon,
        np.sin(latitude) * sine + np.cos(latitude) * cosine * noon,
    )


def _share(unit_noise: np.ndarray) -> np.ndarray:
    """Nearly the normal distribution function: turns unit noise into shares spread evenly from 0 to 1."""
    return 1 / (1 + np.exp(-1.7 * unit_noise))

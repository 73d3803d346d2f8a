"""What a whole year adds to the weather: rain, the dew point, and where the wind and the sun come from."""

from dataclasses import dataclass

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch_sim.line.climates import Climate
from wirewatch_sim.line.signals import lag, smooth_wander
from wirewatch_sim.line.weather import LineWeather, season, sun_direction

_DRYING_S = 40 * MINUTE_S
_KELVINS_PER_E_FOLD = 15  # of the pressure of saturated vapour, near 10 C


@dataclass(frozen=True)
class DetailedWeather(LineWeather):
    """Directions are unit vectors as complex numbers: north is 1, and east is 1j."""

    wind_from: np.ndarray
    sun_from: np.ndarray
    sun_elevation_rad: np.ndarray
    wetness: np.ndarray  # of a wire, from 0 to 1
    wet_bulb_depression_k: np.ndarray
    sky_loss_w_per_m: np.ndarray  # that a wire at the air's temperature radiates to an open sky


def add_details(random: np.random.Generator, weather: LineWeather, climate: Climate) -> DetailedWeather:
    step_s = weather.step_s

    def noise(time_constant_s: float) -> np.ndarray:
        return smooth_wander(random, len(weather.time_s), time_constant_s, step_s)

    # Rain needs thick cloud. Fronts bring hours of it, and showers some minutes.
    rain = np.clip(6 * (weather.cloud_cover - 1) + noise(5 * HOUR_S) + 0.7 * noise(HOUR_S / 2) + 0.3, 0, 1)
    wetness = np.maximum(lag(rain, 2 * MINUTE_S, step_s), lag(rain, _DRYING_S, step_s))

    # The air keeps its water through the day, so it is dry at noon and damp at dawn, and damper in winter.
    usual_depression_k = -_KELVINS_PER_E_FOLD * np.log(climate.humidity_pct / 100)
    depression_k = usual_depression_k * (1 + 0.3 * season(weather.time_s, climate))
    depression_k *= np.exp(0.4 * noise(DAY_S) + 0.6 * (climate.cloud_cover - weather.cloud_cover))
    depression_k += 0.75 * (weather.air_c - lag(weather.air_c, 18 * HOUR_S, step_s))
    depression_k = np.logaddexp(0, depression_k)  # dew and fog take up what saturated air cannot hold
    # Rain evaporates into the air, which cools and nears saturation.
    soaked = 0.85 * lag(wetness, 15 * MINUTE_S, step_s)
    air_c = weather.air_c - soaked * depression_k / 3
    depression_k *= 1 - soaked
    dew_point_c = air_c - depression_k

    # A clear sky radiates less where the air is dry (Berdahl and Martin), and cloud closes the difference.
    emissivity = 0.711 + 0.0056 * dew_point_c + 0.000073 * dew_point_c**2
    east, north, up = sun_direction(weather.time_s, weather.solar_hour, climate.latitude_deg)
    wind_rad = random.uniform(0, 2 * np.pi) + 1.3 * noise(1.5 * DAY_S) + 0.25 * noise(HOUR_S)
    changed = {
        "air_c": air_c,
        "humidity_pct": 100 * np.exp(_magnus(dew_point_c) - _magnus(air_c)),
        "clear_sun_w_m2": weather.clear_sun_w_m2 * (1 - 0.7 * rain),
    }
    return DetailedWeather(
        **vars(weather) | changed,
        wind_from=np.exp(1j * wind_rad),
        sun_from=np.exp(1j * np.arctan2(east, north)),
        sun_elevation_rad=np.arcsin(up.clip(-1, 1)),
        wetness=wetness,
        wet_bulb_depression_k=depression_k / 3,
        sky_loss_w_per_m=5 * (1 - emissivity).clip(0) * (1 - 0.9 * weather.cloud_cover),
    )


def _magnus(temperature_c: np.ndarray) -> np.ndarray:
    """The logarithm of the pressure of saturated vapour, less its value at 0 C."""
    return 17.62 * temperature_c / (243.12 + temperature_c)

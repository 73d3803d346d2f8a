"""One healthy tension length: the wire's heat, the pulley's friction, and what the sensors make of them."""

from dataclasses import dataclass

import numba
import numpy as np

from wirewatch.readings import blank_readings
from wirewatch.sites import Site
from wirewatch_sim.line.signals import DAY_S, HOUR_S, decaying_sum, lag, wander
from wirewatch_sim.line.trains import Trains
from wirewatch_sim.line.weather import Weather

# A 120 mm2 copper contact wire.
_DIAMETER_M = 0.0132
_HEAT_CAPACITY_J_PER_M_K = 412
_RESISTANCE_OHM_PER_M = 1.5e-4
_RADIATION_W_PER_M_K = 0.17

_AIR_CONDUCTIVITY_W_PER_M_K = 0.026
_AIR_VISCOSITY_M2_S = 1.5e-5
_NATURAL_DRAUGHT_MS = 0.3


@dataclass
class Trace:
    """A tension length at every step of the simulation. Faults change it in place."""

    readings: np.ndarray  # READING
    true_mm: np.ndarray
    delivered: np.ndarray  # False where a reading is lost


def make_trace(
    random: np.random.Generator, site: Site, weather: Weather, trains: Trains, *, sheltered: bool
) -> Trace:
    place = _Place(random, weather, trains, site.km or 0.0)
    vibration_mm, rope_error_mm = _rope(
        place, random.uniform(1.2, 2.2) if sheltered else random.uniform(0.7, 1.3)
    )
    wire_c = lag(place.air_c, random.uniform(300, 900), place.step_s) if sheltered else _heated_wire_c(place)

    # No wire is quite as long, or quite as its drawings say.
    usual_c = wire_c.mean()
    true_mm = site.length_mm(usual_c + (wire_c - usual_c) * random.uniform(0.96, 1.04)) + random.uniform(
        -40, 40
    )
    if not sheltered:
        grip_mm = random.uniform(4, 14) * (1 + 0.15 * place.noise(DAY_S)) / (1 + vibration_mm / 4)
        true_mm = _stick_and_slip(true_mm, grip_mm, random.uniform(0.6, 0.95))

    readings = blank_readings(len(true_mm))
    readings["time_s"] = weather.time_s
    readings["temperature_c"] = _thermometer_c(place, sheltered)
    readings["humidity_pct"] = np.clip(weather.humidity_pct + 2 * place.noise(HOUR_S), 0, 100)
    readings["displacement_mm"] = true_mm + rope_error_mm
    readings["vibration_mm"] = vibration_mm
    return Trace(readings, true_mm, np.ones(len(true_mm), bool))


def add_glitches_and_gaps(random: np.random.Generator, trace: Trace, step_s: int) -> None:
    """Lone wild readings, as when a bird lands on the rope, and outages of up to some hours."""
    count = len(trace.true_mm)
    wild = random.integers(0, count, random.poisson(count * random.uniform(1e-4, 4e-4)))
    trace.readings["displacement_mm"][wild] += random.choice([-1, 1], len(wild)) * random.uniform(
        40, 400, len(wild)
    )
    for start in random.integers(0, count, random.poisson(count * step_s / (4 * DAY_S))):
        trace.delivered[start : start + int(random.exponential(2000) / step_s)] = False


class _Place:
    """The line's weather and trains as one tension length meets them."""

    def __init__(self, random: np.random.Generator, weather: Weather, trains: Trains, km: float) -> None:
        self.random = random
        self.weather = weather
        self.trains = trains
        self.step_s = weather.step_s
        self.count = len(weather.time_s)
        self.passing_s = trains.passing_s(km)
        self.air_c = (
            weather.air_c + random.normal(0, 0.4) + 0.2 * lag(self.noise(2 * HOUR_S), 900, self.step_s)
        )
        self.wind_ms = weather.wind_ms * random.uniform(0.75, 1.2) * np.exp(0.16 * self.noise(90))
        # The track's bearing, a cutting or trees favour some hours of the day.
        aspect = (
            1
            - random.uniform(0, 0.35) * np.cos((weather.solar_hour - random.uniform(0, 12)) * np.pi / 12) ** 2
        )
        self.sun_w_m2 = weather.sun_w_m2(self.noise(600)) * aspect

    def noise(self, time_constant_s: float) -> np.ndarray:
        return wander(self.random, self.count, time_constant_s, self.step_s)

    def per_train(self, spread: float) -> np.ndarray:
        return self.random.lognormal(0, spread, len(self.passing_s))

    def impulses(self, times_s: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The sum of the sizes in each step. Those outside the simulation fall into its ends."""
        steps = np.searchsorted(self.weather.time_s, times_s).clip(0, self.count - 1)
        return np.bincount(steps, sizes, self.count).astype(float)


def _heated_wire_c(place: _Place) -> np.ndarray:
    """Balance sun and traction current against convection (Hilpert's cylinder) and radiation."""
    random, trains = place.random, place.trains
    # Gusts and the edges of shadows average out along some hundred metres of wire.
    wind_ms, sun_w_m2 = (lag(values, 240, place.step_s) for values in (place.wind_ms, place.sun_w_m2))
    crosswind_ms = wind_ms * (random.uniform(0.7, 0.9) + 0.1 * place.noise(DAY_S))
    reynolds = np.hypot(crosswind_ms, _NATURAL_DRAUGHT_MS) * _DIAMETER_M / _AIR_VISCOSITY_M2_S
    cooling_w_per_m_k = np.pi * _AIR_CONDUCTIVITY_W_PER_M_K * 0.62 * reynolds**0.466 + _RADIATION_W_PER_M_K

    squared_a2 = (trains.current_a * place.per_train(0.15)) ** 2
    switching = place.impulses(place.passing_s - trains.drawing_s / 2, squared_a2)
    switching -= place.impulses(place.passing_s + trains.drawing_s / 2, squared_a2)
    traction_w_per_m = np.cumsum(switching) * _RESISTANCE_OHM_PER_M
    sun_w_per_m = random.uniform(0.4, 0.7) * _DIAMETER_M * sun_w_m2
    clear_sky_loss_w_per_m = 0.5 * (1 - place.weather.cloud_cover)
    balance_c = place.air_c + (traction_w_per_m + sun_w_per_m - clear_sky_loss_w_per_m) / cooling_w_per_m_k
    return lag(balance_c, _HEAT_CAPACITY_J_PER_M_K / cooling_w_per_m_k, place.step_s)


def _rope(place: _Place, slackness: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rope's vibration and its error. A bowed or shaken rope pays out, and rewinds slowly."""
    random, step_s = place.random, place.step_s
    wind_mm = random.uniform(0.06, 0.12) * place.wind_ms**2 / (1 + place.wind_ms / 15)
    jolts_mm = random.uniform(2.5, 5) * place.trains.shaking * place.per_train(0.3)
    ringing_mm = decaying_sum(place.impulses(place.passing_s, jolts_mm), random.uniform(40, 90), step_s)
    vibration_mm = slackness * np.sqrt(0.15**2 + wind_mm**2 + ringing_mm**2)

    bow_mm = random.uniform(1.0, 2.0) * lag(wind_mm, 45, step_s) * np.exp(0.25 * place.noise(900))
    slack_mm = place.impulses(place.passing_s, jolts_mm * random.normal(1.5, 1.4, len(jolts_mm)))
    slack_mm = decaying_sum(slack_mm, random.uniform(240, 660), step_s)
    scatter_mm = np.hypot(0.25, random.uniform(0.3, 0.6) * vibration_mm) * random.standard_normal(place.count)
    estimate_error = random.lognormal(0, 0.15, place.count)
    return vibration_mm * estimate_error, slackness * (bow_mm + slack_mm) + scatter_mm


def _thermometer_c(place: _Place, sheltered: bool) -> np.ndarray:
    """An SHT30 in a radiation shield, which lags the air and warms a little in still sunshine."""
    random = place.random
    warming_k = 0 if sheltered else random.uniform(0.3, 1.5) * place.sun_w_m2 / 1000 / (1 + place.wind_ms / 2)
    eddies_k = 0.12 * place.noise(600)  # the air at one mast is not that of the whole length
    shield_c = lag(place.air_c + eddies_k + warming_k, random.uniform(120, 600), place.step_s)
    return shield_c + random.normal(0, 0.15) + 0.02 * random.standard_normal(place.count)


@numba.njit(cache=True)
def _stick_and_slip(free_mm: np.ndarray, grip_mm: np.ndarray, sliding_share: float) -> np.ndarray:
    """The weights stay put until the pull beats static friction, then run until sliding friction holds."""
    position_mm = free_mm[0]
    for index in range(len(free_mm)):
        pull_mm = free_mm[index] - position_mm
        if abs(pull_mm) > grip_mm[index]:
            position_mm = free_mm[index] - np.sign(pull_mm) * sliding_share * grip_mm[index]
        free_mm[index] = position_mm
    return free_mm

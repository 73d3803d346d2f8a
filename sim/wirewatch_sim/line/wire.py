"""The heat balance of a wire, and the healthy stack of a basic line."""

from dataclasses import dataclass

import numpy as np

from wirewatch.durations import DAY_S
from wirewatch.sites import Site
from wirewatch_sim.line.friction import Friction
from wirewatch_sim.line.place import Place
from wirewatch_sim.line.sensors import Trace, measure, rope
from wirewatch_sim.line.signals import lag
from wirewatch_sim.line.trains import Trains
from wirewatch_sim.line.weather import LineWeather

_RADIATION_W_PER_M_K = 0.17
_AIR_CONDUCTIVITY_W_PER_M_K = 0.026
_AIR_VISCOSITY_M2_S = 1.5e-5
_NATURAL_DRAUGHT_MS = 0.3
AVERAGING_S = 240  # gusts and the edges of shadows average out along some hundred metres of wire


@dataclass(frozen=True)
class Conductor:
    diameter_m: float
    heat_capacity_j_per_m_k: float
    resistance_ohm_per_m: float

    def cooling_w_per_m_k(self, crosswind_ms: np.ndarray) -> np.ndarray:
        """By convection (Hilpert's cylinder) and radiation."""
        reynolds = np.hypot(crosswind_ms, _NATURAL_DRAUGHT_MS) * self.diameter_m / _AIR_VISCOSITY_M2_S
        return np.pi * _AIR_CONDUCTIVITY_W_PER_M_K * 0.62 * reynolds**0.466 + _RADIATION_W_PER_M_K

    def temperature_c(
        self, air_c: np.ndarray, heating_w_per_m: np.ndarray, cooling_w_per_m_k: np.ndarray, step_s: int
    ) -> np.ndarray:
        balance_c = air_c + heating_w_per_m / cooling_w_per_m_k
        return lag(balance_c, self.heat_capacity_j_per_m_k / cooling_w_per_m_k, step_s)


CONTACT = Conductor(0.0132, 412, 1.5e-4)  # 120 mm2 of copper
MESSENGER = Conductor(0.0125, 320, 3.1e-4)  # 95 mm2 of stranded bronze


def free_length_mm(random: np.random.Generator, site: Site, wire_c: np.ndarray) -> np.ndarray:
    """No wire is quite as long, or quite as its drawings say."""
    usual_c = wire_c.mean()
    return site.length_mm(usual_c + (wire_c - usual_c) * random.uniform(0.96, 1.04)) + random.uniform(-40, 40)


def loosened_grip_mm(place: Place, grip_mm: float | np.ndarray, vibration_mm: np.ndarray) -> np.ndarray:
    """Friction varies from day to day, and shaking loosens it."""
    return grip_mm * (1 + 0.15 * place.noise(DAY_S)) / (1 + vibration_mm / 4)


def make_trace(
    random: np.random.Generator, site: Site, weather: LineWeather, trains: Trains, *, sheltered: bool
) -> Trace:
    place = Place.at(random, weather, trains, site.km or 0.0)
    # The track's bearing, a cutting or trees favour some hours of the day.
    aspect = (
        1 - random.uniform(0, 0.35) * np.cos((weather.solar_hour - random.uniform(0, 12)) * np.pi / 12) ** 2
    )
    place.sun_w_m2 = weather.sun_w_m2(place.noise(600)) * aspect
    vibration_mm, rope_error_mm = rope(
        place, random.uniform(1.2, 2.2) if sheltered else random.uniform(0.7, 1.3)
    )
    wire_c = lag(place.air_c, random.uniform(300, 900), place.step_s) if sheltered else _heated_wire_c(place)
    true_mm = free_length_mm(random, site, wire_c)
    if not sheltered:
        grip_mm = loosened_grip_mm(place, random.uniform(4, 14), vibration_mm)
        true_mm = Friction(true_mm, grip_mm, random.uniform(0.6, 0.95)).position_mm()
    return measure(place, true_mm, vibration_mm, rope_error_mm, sheltered=sheltered)


def _heated_wire_c(place: Place) -> np.ndarray:
    random = place.random
    wind_ms, sun_w_m2 = (lag(values, AVERAGING_S, place.step_s) for values in (place.wind_ms, place.sun_w_m2))
    cooling_w_per_m_k = CONTACT.cooling_w_per_m_k(
        wind_ms * (random.uniform(0.7, 0.9) + 0.1 * place.noise(DAY_S))
    )
    traction_w_per_m = place.squared_current_a2() * CONTACT.resistance_ohm_per_m
    sun_w_per_m = random.uniform(0.4, 0.7) * CONTACT.diameter_m * sun_w_m2
    clear_sky_loss_w_per_m = 0.5 * (1 - place.weather.cloud_cover)
    heating_w_per_m = traction_w_per_m + sun_w_per_m - clear_sky_loss_w_per_m
    return CONTACT.temperature_c(place.air_c, heating_w_per_m, cooling_w_per_m_k, place.step_s)

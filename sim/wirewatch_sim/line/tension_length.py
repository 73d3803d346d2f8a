"""The healthy stacks of a detailed line: two wires at each end of each tension length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from itertools import groupby

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S, YEAR_S
from wirewatch.sites import Site
from wirewatch_sim.line.detailed_weather import DetailedWeather
from wirewatch_sim.line.friction import Friction
from wirewatch_sim.line.place import Place
from wirewatch_sim.line.sensors import Trace, add_glitches_and_gaps, measure, rope
from wirewatch_sim.line.signals import lag, smooth_wander, wander
from wirewatch_sim.line.trains import Trains
from wirewatch_sim.line.wire import AVERAGING_S, CONTACT, MESSENGER, free_length_mm, loosened_grip_mm

_HARMLESS_CREEP_MM_PER_YEAR = 12
_GRIP_MM = {"pulley": (9, 24), "ratchet": (6, 16)}


@dataclass(frozen=True)
class _Half:
    """What the two wires share between the mid-point anchor and one end mast."""

    mast: Place
    crosswind_ms: np.ndarray
    sun_w_m2: np.ndarray  # across the wires
    sky_loss_w_per_m: np.ndarray
    squared_current_a2: np.ndarray
    anchor_mm: np.ndarray  # how far the mid-point has moved towards this end
    run_in_strain: float  # of new wire, each time that its age grows by the factor e
    run_in_s: float  # the age at which that begins to hold


def make_traces(
    random: np.random.Generator,
    sites: Sequence[Site],
    weather: DetailedWeather,
    trains: Trains,
    *,
    glitches: bool,
) -> Iterator[tuple[Site, Trace]]:
    count, step_s = len(weather.time_s), weather.step_s
    track = np.exp(1j * random.uniform(0, np.pi))
    for _, stacks in groupby(sites, lambda site: site.tension_length):
        shared = random.spawn(1)[0]
        track *= np.exp(1j * shared.normal(0, 0.35))
        clouds = wander(shared, count, 10 * MINUTE_S, step_s)
        # The mid-point gives way to unequal friction, and to wind along the track.
        drag = lag(weather.wind_ms**2 * (weather.wind_from / track).real, 3 * HOUR_S, step_s)
        anchor_mm = shared.uniform(1, 3) * smooth_wander(shared, count, 6 * DAY_S, step_s) + 2 * np.tanh(
            drag / 80
        )
        run_in = shared.uniform(1.5e-5, 3.5e-5), shared.uniform(5, 20) * DAY_S
        for (_, wires), sign in zip(groupby(stacks, lambda site: site.mast), (1, -1), strict=False):
            pair = list(wires)
            mast = Place.at(shared.spawn(1)[0], weather, trains, pair[0].km or 0.0)
            half = _make_half(mast, weather, track, clouds, sign * anchor_mm, run_in)
            for site in pair:
                place = replace(half.mast, random=mast.random.spawn(1)[0])
                trace = _make_trace(place, site, half, weather)
                if glitches:
                    add_glitches_and_gaps(place.random, trace, step_s)
                yield site, trace


def _make_half(
    place: Place,
    weather: DetailedWeather,
    track: complex,
    clouds: np.ndarray,
    anchor_mm: np.ndarray,
    run_in: tuple[float, float],
) -> _Half:
    random, step_s = place.random, place.step_s
    track *= np.exp(1j * random.normal(0, 0.15))
    # Cold air gathers in hollows on clear, still nights.
    stillness = weather.sky_loss_w_per_m * (weather.sun_elevation_rad < 0) / (1 + weather.wind_ms**2 / 4)
    air_c = place.air_c - random.uniform(0, 1.5) * lag(stillness, 1.5 * HOUR_S, step_s)

    # Trees or a bank shelter one side, and wind along a wire cools it less than wind across it.
    wind_ms = place.wind_ms * (1 - random.uniform(0, 0.45) * _facing(random, weather.wind_from))
    crossing = 0.25 + 0.75 * abs((weather.wind_from / track).imag)

    sun_w_m2 = weather.sun_w_m2(0.85 * clouds + 0.53 * place.noise(5 * MINUTE_S))
    along = np.cos(weather.sun_elevation_rad) * (weather.sun_from / track).real
    horizon_rad = np.radians(random.uniform(0, 4) + random.uniform(0, 18) * _facing(random, weather.sun_from))
    above_rad = weather.sun_elevation_rad - horizon_rad
    # A shadow leaves a long wire by degrees, but leaves the thermometer at once, and at another time.
    wire_lit = np.clip(0.5 + above_rad / np.radians(random.uniform(1.5, 8)), 0.12, 1)
    mast_lit = np.where(above_rad > np.radians(random.normal(0, 3)), 1, 0.12)
    return _Half(
        replace(place, air_c=air_c, wind_ms=wind_ms, sun_w_m2=sun_w_m2 * mast_lit),
        lag(wind_ms * crossing, AVERAGING_S, step_s),
        lag(sun_w_m2 * wire_lit * np.sqrt(1 - 0.85 * along**2), AVERAGING_S, step_s),
        random.uniform(0.6, 1) * weather.sky_loss_w_per_m,
        place.squared_current_a2(),
        anchor_mm,
        *run_in,
    )


def _facing(random: np.random.Generator, direction: np.ndarray) -> np.ndarray:
    """1 towards one side, chosen by chance, and 0 towards the opposite side."""
    return (0.5 + 0.5 * (direction * np.exp(1j * random.uniform(0, 2 * np.pi))).real) ** 2


def _make_trace(place: Place, site: Site, half: _Half, weather: DetailedWeather) -> Trace:
    random = place.random
    vibration_mm, rope_error_mm = rope(place, random.uniform(0.7, 1.3))
    free_mm = free_length_mm(random, site, _wire_c(place, site, half, weather))
    free_mm += site.pulley_ratio * half.anchor_mm + _stretch_mm(random, site, half, weather.time_s)

    # Grease stiffens below a few degrees.
    frost = np.clip((3 - lag(place.air_c, HOUR_S, place.step_s)) / 10, 0, 2)
    grip_mm = random.uniform(*_GRIP_MM[str(site.tensioner)]) * (1 + random.uniform(0.2, 0.7) * frost)
    friction = Friction(free_mm, loosened_grip_mm(place, grip_mm, vibration_mm), random.uniform(0.6, 0.95))
    trace = measure(place, friction.position_mm(), vibration_mm, rope_error_mm, sheltered=False)
    humidity_pct = trace.readings["humidity_pct"]
    humidity_pct[:] = np.clip(humidity_pct + random.uniform(-3, 2), 0, 100)  # each SHT30 has its own error
    return replace(trace, friction=friction)


def _wire_c(place: Place, site: Site, half: _Half, weather: DetailedWeather) -> np.ndarray:
    random = place.random
    conductor = CONTACT if site.wire == "contact" else MESSENGER
    # The wires share the current by their conductance, and their joints make that inexact.
    share = random.uniform(0.9, 1.2) * CONTACT.resistance_ohm_per_m / conductor.resistance_ohm_per_m
    absorptivity = random.uniform(0.55, 0.8)
    heating_w_per_m = (
        half.squared_current_a2 * (share**2 * conductor.resistance_ohm_per_m)
        + half.sun_w_m2 * (absorptivity * conductor.diameter_m)
        - half.sky_loss_w_per_m * (absorptivity / 0.7)
    )
    # The wires hang at different heights, in winds that differ a little.
    crosswind_ms = half.crosswind_ms * random.uniform(0.9, 1.15) * np.exp(0.1 * place.noise(20 * MINUTE_S))
    # A wet wire is a wet-bulb thermometer, which evaporation holds firmly.
    cooling_w_per_m_k = conductor.cooling_w_per_m_k(crosswind_ms) * (1 + 1.5 * weather.wetness)
    air_c = place.air_c - weather.wetness * weather.wet_bulb_depression_k
    return conductor.temperature_c(air_c, heating_w_per_m, cooling_w_per_m_k, place.step_s)


def _stretch_mm(random: np.random.Generator, site: Site, half: _Half, time_s: np.ndarray) -> np.ndarray:
    """Harmless creep since the simulation began: steady in old wire, and slowing in new wire."""
    steady_mm = random.uniform(0, _HARMLESS_CREEP_MM_PER_YEAR) * (time_s - time_s[0]) / YEAR_S
    if site.strung is None:
        return steady_mm
    age_s = time_s - datetime.combine(site.strung, time(), UTC).timestamp()
    strain = half.run_in_strain * np.log((half.run_in_s + age_s) / (half.run_in_s + age_s[0]))
    return steady_mm + strain * site.pulley_ratio * site.anchor_distance_m * 1000

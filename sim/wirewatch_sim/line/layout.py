"""Designs the sites of a line."""

import math
from dataclasses import replace
from datetime import timedelta

import numpy as np

from wirewatch.sites import COPPER_EXPANSION_PER_K, Site
from wirewatch_sim.line.scenario import Scenario
from wirewatch_sim.line.weather import LineWeather

_OVERLAP_KM = 0.1
_SPAN_M = 55
_NEW_WIRE_TRAVEL_MM = 300


def design_basic_site(
    random: np.random.Generator, number: int, weather: LineWeather, scenario: Scenario
) -> Site:
    ratio = int(random.choice([2, 3]))
    distance_m = int(random.uniform(320, 560) if scenario.sheltered else random.uniform(480, 740))
    site = _site_with_enough_travel(f"w{number + 1:02}", ratio, distance_m, weather, scenario)
    return replace(site, km=round(1.2 * number, 1), wire="contact")


def design_tension_lengths(
    random: np.random.Generator, weather: LineWeather, scenario: Scenario
) -> dict[str, Site]:
    """Stacks t1a-c, t1a-m, t1b-c, t1b-m, t2a-c and so on: the tension length, its end, and the wire."""
    count = math.ceil(scenario.devices / 4)
    sites, km = [], 0.0
    for number in range(1, count + 1):
        ratio = int(random.choice([2, 3], p=[0.35, 0.65]))
        distances_m = random.integers(500, 750, 2).tolist()
        strung = scenario.start - timedelta(days=int(random.integers(10, 60)))
        is_new = number > count - scenario.new_wires
        length_m = sum(distances_m)
        for end, distance_m, along_m in zip("ab", distances_m, (0, length_m), strict=True):
            for wire in ("contact", "messenger"):
                runs_in = is_new and wire == "contact"
                device = f"t{number}{end}-{wire[0]}"
                site = _site_with_enough_travel(
                    device, ratio, distance_m, weather, scenario, runs_in * _NEW_WIRE_TRAVEL_MM
                )
                sites.append(
                    replace(
                        site,
                        km=round(km + along_m / 1000, 2),
                        mast=f"{number}-{1 + along_m // _SPAN_M}",
                        wire=wire,
                        tension_length=f"T{number}",
                        tensioner="pulley" if number % 2 else "ratchet",
                        strung=strung if runs_in else None,
                    )
                )
        km += length_m / 1000 - _OVERLAP_KM
    return {site.device: site for site in sites[: scenario.devices]}


def other_end(device: str) -> str:
    """The stack that pulls the same wire from the other side."""
    return device.translate(str.maketrans("ab", "ba"))


def _site_with_enough_travel(
    device: str, ratio: int, distance_m: int, weather: LineWeather, scenario: Scenario, spare_mm: float = 0
) -> Site:
    """A site whose weights have room for every temperature that they will meet."""
    coldest_c = min(-25, 5 * math.floor(weather.air_c.min() / 5) - 10)
    hottest_c = max(60, weather.air_c.max() + 35)
    travel_mm = ratio * distance_m * 1000 * COPPER_EXPANSION_PER_K * (hottest_c - coldest_c)
    return Site(
        device=device,
        pulley_ratio=ratio,
        anchor_distance_m=distance_m,
        min_length_mm=300,
        min_temperature_c=coldest_c,
        max_length_mm=round(700 + spare_mm + travel_mm, -2),
        line=f"simulated-{scenario.climate}",
    )

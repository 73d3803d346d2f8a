"""Ice on the wires. It grows in damp frost, lifts every stack by adding sag, and falls off in pieces."""

from collections.abc import Mapping

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.errors import InputError
from wirewatch.sites import Site
from wirewatch_sim.line.faults import FaultLimits, FaultOutcome
from wirewatch_sim.line.scenario import Fault, Scenario
from wirewatch_sim.line.sensors import Trace
from wirewatch_sim.line.weather import LineWeather

_FROST_C = (-10, -0.3)  # colder air holds too little water
_DAMP_PCT = 89
_THAW_C = 1
_SHORTEST_SPELL_S = 4 * HOUR_S
_GROWING_S = 12 * HOUR_S  # at most
_SHEDDING_S = 3 * HOUR_S
_NOTICEABLE_MM = 100


def icing_spells(weather: LineWeather, scenario: Scenario) -> list[tuple[int, int]]:
    """When ice could start in the watch and when it would be gone, the longest damp frosts first."""
    time_s = weather.time_s
    edges = np.flatnonzero(np.diff(_is_damp_frost(weather), prepend=False, append=False)).reshape(-1, 2)
    thaws_s = np.append(time_s[weather.air_c > _THAW_C], np.inf)
    spells: list[tuple[int, int]] = []
    for first, last in sorted(edges, key=lambda edge: edge[0] - edge[1]):
        if (last - first) * weather.step_s < _SHORTEST_SPELL_S:
            break
        onset_s = int(time_s[first])
        # Without a thaw, sun and pantographs remove it in the end.
        latest_s = onset_s + scenario.fault_hours["ice"] * HOUR_S
        gone_s = int(min(thaws_s[np.searchsorted(thaws_s, onset_s)] + _SHEDDING_S, latest_s))
        is_apart = all(onset_s > end_s + DAY_S or gone_s < start_s - DAY_S for start_s, end_s in spells)
        if is_apart and scenario.watch_start_s + DAY_S <= onset_s and gone_s <= scenario.end_s:
            spells.append((onset_s, gone_s))
    return spells


class Ice:
    def __init__(self, fault: Fault, weather: LineWeather, sites: Mapping[str, Site], seed: int) -> None:
        self._fault = fault
        self._during = slice(*np.searchsorted(weather.time_s, [fault.onset_s, fault.repaired_s]))
        self._time_s = weather.time_s[self._during]
        shedding_s = min(_SHEDDING_S, (fault.repaired_s - fault.onset_s) / 2)
        is_growing = self._time_s < min(fault.onset_s + _GROWING_S, fault.repaired_s - shedding_s)
        # The wind carries the droplets to the wire.
        grown = np.cumsum((_is_damp_frost(weather) * (1 + weather.wind_ms))[self._during] * is_growing)
        if not grown[-1]:
            raise InputError(f"{fault}: ice needs damp frost, and there is none soon after its onset")
        self._most_mm = abs(fault.size_mm) * grown / grown[-1]

        random = np.random.default_rng([seed, abs(int(fault.onset_s))])
        masts = {site.mast: (random.uniform(0.7, 1), random.uniform(0, 0.7)) for site in sites.values()}
        self._shares, self._falls_s = {}, {}
        for device, site in sites.items():
            exposure, delay = masts[site.mast]
            self._shares[device] = site.slope_mm_per_k * exposure * random.uniform(0.9, 1)
            moments = delay + random.uniform(0, 0.3, random.integers(1, 4))
            self._falls_s[device] = np.sort(fault.repaired_s - shedding_s * (1 - moments))

    def lift(self, trace: Trace, device: str) -> None:
        falls_s = self._falls_s[device]
        left = 1 - np.searchsorted(falls_s, self._time_s) / len(falls_s)
        lift_mm = self._most_mm * left * self._shares[device] / max(self._shares.values())
        lift_mm = np.minimum(lift_mm, trace.true_mm[self._during])
        trace.true_mm[self._during] -= lift_mm
        trace.readings["displacement_mm"][self._during] -= lift_mm

    def outcome(self, limits: FaultLimits) -> FaultOutcome:
        noticeable_s = self._time_s[self._most_mm >= _NOTICEABLE_MM].min(initial=self._fault.repaired_s)
        deadline_s = min(noticeable_s + max(2 * HOUR_S, limits.least_s), self._fault.repaired_s)
        return FaultOutcome(self._fault, -round(self._most_mm[-1]), int(deadline_s))


def _is_damp_frost(weather: LineWeather) -> np.ndarray:
    return (_FROST_C[0] < weather.air_c) & (weather.air_c < _FROST_C[1]) & (weather.humidity_pct >= _DAMP_PCT)

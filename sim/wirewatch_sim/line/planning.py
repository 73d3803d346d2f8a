"""Chooses which faults come, where and when."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.sites import Site
from wirewatch_sim.line.faults import RATCHET_DROP_MM, fault_limits
from wirewatch_sim.line.ice import icing_spells
from wirewatch_sim.line.layout import other_end
from wirewatch_sim.line.scenario import (
    FAULT_HOURS,
    WHOLE_LINE,
    YEAR_DEVICES,
    YEAR_FAULTS,
    YEAR_WATCH_DAYS,
    Fault,
    Scenario,
)
from wirewatch_sim.line.weather import LineWeather

_DAYS_PER_FAULT = 9
_OTHER_FAULTS_PER_YEAR = 2  # of each kind that YEAR_FAULTS leaves out
_HEALTHY_BETWEEN_S = 3 * DAY_S
_ATTEMPTS = 200
_ICE_MM = (150, 380)


def plan_basic_faults(random: np.random.Generator, scenario: Scenario, devices: Sequence[str]) -> list[Fault]:
    """Give three devices in four a fault every nine days or so, with healthy time between."""
    if not scenario.faults:
        return []
    limits = fault_limits(scenario)
    slots = max(1, int(scenario.watch_days // _DAYS_PER_FAULT))
    slot_s = scenario.watch_days * DAY_S / slots
    kinds = cycle(scenario.faults)
    faults = []
    for device in devices[: len(devices) - len(devices) // 4]:
        for slot in random.permutation(slots):
            kind = next(kinds)
            duration_s = min(FAULT_HOURS[kind] * HOUR_S, 0.75 * slot_s)
            onset_s = (
                scenario.watch_start_s
                + slot * slot_s
                + random.uniform(0.06 * slot_s, 0.94 * slot_s - duration_s)
            )
            onset_s -= (onset_s - scenario.start_s) % scenario.period_s
            sizes_mm = {
                "step": limits.step_mm,
                "creep": (1.3 * limits.creep_mm, 1.7 * limits.creep_mm),
            }
            size_mm = round(random.uniform(*sizes_mm.get(kind, (0, 0))))
            faults.append(Fault(device, kind, int(onset_s), int(onset_s + duration_s), size_mm))
    return sorted(faults, key=lambda fault: (fault.device, fault.onset_s))


def plan_detailed_faults(
    random: np.random.Generator, scenario: Scenario, sites: Mapping[str, Site], weather: LineWeather
) -> list[Fault]:
    """Each time that a kind is listed, it comes at its yearly rate, as far as there is room for it."""
    counts = Counter[str]()
    for kind in scenario.faults:
        stacks = 1 if kind == "ice" else scenario.devices / YEAR_DEVICES
        yearly = YEAR_FAULTS.get(kind, _OTHER_FAULTS_PER_YEAR)
        counts[kind] += max(1, round(yearly * stacks * scenario.watch_days / YEAR_WATCH_DAYS))
    faults = [
        Fault(WHOLE_LINE, "ice", onset_s, repaired_s, round(random.uniform(*_ICE_MM)))
        for onset_s, repaired_s in icing_spells(weather, scenario)[: counts.pop("ice", 0)]
    ]
    onsets_s = {fault.onset_s for fault in faults}  # the two rows of a slip are paired by their onset
    taken: dict[str, list[Fault]] = {device: [] for device in sites}
    for kind in sorted(counts, key=lambda kind: -scenario.fault_hours[kind]):
        for number in range(counts[kind]):
            for fault in _proposals(random, scenario, kind, _candidates(kind, number, sites)):
                stack_names = [fault.device, other_end(fault.device)][: 2 if kind == "slip" else 1]
                if fault.onset_s not in onsets_s and all(
                    _are_apart(fault, other) for device in stack_names for other in taken[device]
                ):
                    faults.append(fault)
                    onsets_s.add(fault.onset_s)
                    for device in stack_names:
                        taken[device].append(fault)
                    break
    return sorted(faults, key=lambda fault: fault.onset_s)


def _candidates(kind: str, number: int, sites: Mapping[str, Site]) -> list[Site]:
    if kind == "slip":
        return [site for site in sites.values() if other_end(site.device) in sites]
    if kind == "break":  # on both sorts of tensioner in turn
        tensioners = sorted({str(site.tensioner) for site in sites.values()})
        return [site for site in sites.values() if site.tensioner == tensioners[number % len(tensioners)]]
    return list(sites.values())


def _proposals(
    random: np.random.Generator, scenario: Scenario, kind: str, sites: Sequence[Site]
) -> Iterator[Fault]:
    duration_s = scenario.fault_hours[kind] * HOUR_S
    earliest_s, latest_s = scenario.watch_start_s + DAY_S, scenario.end_s - duration_s - DAY_S // 2
    sizes_mm = {
        "step": fault_limits(scenario).step_mm,
        "creep": (100, 150),
        "load": (100, 250),
        "slip": (80, 200),
        "break": RATCHET_DROP_MM,
    }
    for _ in range(_ATTEMPTS if sites and earliest_s <= latest_s else 0):
        site = sites[int(random.integers(len(sites)))]
        onset_s = int(random.uniform(earliest_s, latest_s))
        onset_s -= (onset_s - scenario.start_s) % scenario.period_s
        size_mm = round(random.uniform(*sizes_mm.get(kind, (0, 0))))
        yield Fault(site.device, kind, onset_s, onset_s + duration_s, size_mm)


def _are_apart(one: Fault, other: Fault) -> bool:
    return max(one.onset_s, other.onset_s) - min(one.repaired_s, other.repaired_s) >= _HEALTHY_BETWEEN_S

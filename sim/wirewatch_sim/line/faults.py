"""Plans faults, applies them to a healthy trace, and says by when each should have been noticed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from wirewatch.sites import Site
from wirewatch_sim.line.scenario import FAULT_HOURS, Fault, Scenario
from wirewatch_sim.line.signals import DAY_S, HOUR_S
from wirewatch_sim.line.wire import Trace

_DAYS_PER_FAULT = 9


@dataclass(frozen=True)
class _Noticeable:
    step_mm: tuple[float, float]
    creep_mm: float
    held_back_mm: float


_SHELTERED = _Noticeable((28, 60), 30, 50)
_OPEN = _Noticeable((75, 150), 100, 200)


@dataclass(frozen=True)
class Outcome:
    fault: Fault
    size_mm: float  # the furthest that it took the reading from its healthy course
    deadline_s: int


def plan_faults(random: np.random.Generator, scenario: Scenario, devices: Sequence[str]) -> list[Fault]:
    """Give three devices in four a fault every nine days or so, with healthy time between."""
    if not scenario.faults:
        return []
    noticeable = _SHELTERED if scenario.sheltered else _OPEN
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
                "step": noticeable.step_mm,
                "creep": (1.3 * noticeable.creep_mm, 1.7 * noticeable.creep_mm),
            }
            size_mm = round(random.uniform(*sizes_mm.get(kind, (0, 0))))
            faults.append(Fault(device, kind, int(onset_s), int(onset_s + duration_s), size_mm))
    return sorted(faults, key=lambda fault: (fault.device, fault.onset_s))


def inject(fault: Fault, trace: Trace, site: Site, *, sheltered: bool) -> Outcome:
    """Change the trace from the fault's onset until its repair."""
    noticeable = _SHELTERED if sheltered else _OPEN
    during = slice(*np.searchsorted(trace.readings["time_s"], [fault.onset_s, fault.repaired_s]))
    readings, true_mm = trace.readings[during], trace.true_mm[during]
    healthy_mm, healthy_reading_mm = true_mm.copy(), readings["displacement_mm"].copy()
    elapsed_s = readings["time_s"] - fault.onset_s
    progress = elapsed_s / (fault.repaired_s - fault.onset_s)
    ground_mm = site.max_length_mm or np.inf

    def first_s(condition: np.ndarray) -> float:
        return elapsed_s[condition.argmax()] if condition.any() else np.inf

    match fault.kind:
        case "step":
            true_mm += fault.size_mm
            allowed_s = 1800.0
        case "creep":
            true_mm += fault.size_mm * progress
            allowed_s = first_s(true_mm - healthy_mm >= noticeable.creep_mm)
        case "jam":
            true_mm[:] = true_mm[0]
            allowed_s = first_s(abs(true_mm - healthy_mm) >= noticeable.held_back_mm) + HOUR_S
        case "break":
            true_mm[:] = ground_mm
            readings["vibration_mm"] += 40 * np.exp(-elapsed_s / 20)
            allowed_s = 120
        case "travel":  # a slipping clamp lets the weights down until they stand on the ground
            true_mm += (ground_mm - healthy_mm.min()) * 1.3 * progress
            allowed_s = first_s(true_mm >= ground_mm)
        case "frozen-temperature":
            readings["temperature_c"] = readings["temperature_c"][0]
            readings["humidity_pct"] = readings["humidity_pct"][0]
            allowed_s = 6 * HOUR_S
        case "impossible-temperature":
            readings["temperature_c"] = 130  # an SHT30 word of all ones
            allowed_s = 1800
        case "snapped-rope":  # the drum winds in to its stop, and nothing shakes it
            readings["displacement_mm"] = readings["vibration_mm"] = 0
            allowed_s = 1800
        case "reversed-rope":
            readings["displacement_mm"] = 2 * healthy_mm[0] - healthy_reading_mm
            allowed_s = first_s(2 * abs(healthy_mm - healthy_mm[0]) >= noticeable.held_back_mm) + HOUR_S
        case "silence":
            allowed_s = 1800
        case _:
            raise ValueError(f"expected one of {', '.join(FAULT_HOURS)}, not {fault.kind!r}")

    np.minimum(true_mm, ground_mm, out=true_mm)
    readings["displacement_mm"] += true_mm - healthy_mm
    # No chance gap may hide a fault until it is too late.
    trace.delivered[during][elapsed_s <= allowed_s] = True
    if fault.kind == "silence":
        trace.delivered[during] = False
    size_mm = abs(readings["displacement_mm"] - healthy_reading_mm).max()
    return Outcome(fault, round(size_mm), int(min(fault.onset_s + allowed_s, fault.repaired_s)))

"""Applies a fault to a healthy trace, and says by when it should have been noticed."""

from dataclasses import dataclass

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch.sites import Site
from wirewatch_sim.line.scenario import Fault, Scenario
from wirewatch_sim.line.sensors import Trace

RATCHET_DROP_MM = (130, 200)
# These only shift the weights, so they come before the faults that hold the weights or spoil a sensor.
SHIFTING_KINDS = ("step", "creep", "load", "slip", "binding")
_STIFFENING_S = 10 * DAY_S


@dataclass(frozen=True)
class FaultLimits:
    step_mm: tuple[float, float]
    creep_mm: float  # must be noticed before this
    held_back_mm: float  # by a jam that must be noticed
    step_s: int = 30 * MINUTE_S
    break_s: int = 2 * MINUTE_S
    least_s: int = 0  # for any fault but a break, so that slow readings can show it


@dataclass(frozen=True)
class FaultOutcome:
    fault: Fault
    # The furthest that it took the reading from its healthy course, or the drop that a ratchet caught.
    # It is negative for load, ice and the rising end of a slip.
    size_mm: float
    deadline_s: int


def fault_limits(scenario: Scenario) -> FaultLimits:
    if scenario.detailed:
        period_s = scenario.period_s
        return FaultLimits((40, 120), 60, 150, 3 * HOUR_S, max(4 * MINUTE_S, 2 * period_s), 3 * period_s)
    return FaultLimits((28, 60), 30, 50) if scenario.sheltered else FaultLimits((75, 150), 100, 200)


def inject(fault: Fault, trace: Trace, site: Site, limits: FaultLimits) -> FaultOutcome:
    """Change the trace from the fault's onset until its repair."""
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
            allowed_s: float = limits.step_s
        case "slip":
            true_mm += fault.size_mm
            allowed_s = 3 * HOUR_S
        case "load":
            true_mm -= abs(fault.size_mm)
            allowed_s = HOUR_S
        case "binding" if trace.friction:
            factor = np.ones(len(trace.true_mm))
            factor[during] += (fault.friction_factor - 1) * np.minimum(elapsed_s / _STIFFENING_S, 1)
            true_mm += (trace.friction.position_mm(factor) - trace.friction.position_mm())[during]
            allowed_s = 21 * DAY_S
        case "creep":
            true_mm += fault.size_mm * progress
            allowed_s = first_s(true_mm - healthy_mm >= limits.creep_mm)
        case "jam":
            true_mm[:] = true_mm[0]
            allowed_s = first_s(abs(true_mm - healthy_mm) >= limits.held_back_mm) + HOUR_S
        case "break":
            is_caught = site.tensioner == "ratchet"
            true_mm[:] = true_mm[0] + (fault.size_mm or np.mean(RATCHET_DROP_MM)) if is_caught else ground_mm
            readings["vibration_mm"] += 40 * np.exp(-elapsed_s / 20)
            allowed_s = limits.break_s * (2.5 if is_caught else 1)
        case "travel":  # a slipping clamp lets the weights down until they stand on the ground
            true_mm += (ground_mm - healthy_mm.min()) * 1.3 * progress
            allowed_s = first_s(true_mm >= ground_mm)
        case "frozen-temperature":
            readings["temperature_c"] = readings["temperature_c"][0]
            readings["humidity_pct"] = readings["humidity_pct"][0]
            allowed_s = 6 * HOUR_S
        case "impossible-temperature":
            readings["temperature_c"] = 130  # an SHT30 word of all ones
            allowed_s = 30 * MINUTE_S
        case "snapped-rope":  # the drum winds in to its stop, and nothing shakes it
            readings["displacement_mm"] = readings["vibration_mm"] = 0
            allowed_s = 30 * MINUTE_S
        case "reversed-rope":
            readings["displacement_mm"] = 2 * healthy_mm[0] - healthy_reading_mm
            allowed_s = first_s(2 * abs(healthy_mm - healthy_mm[0]) >= limits.held_back_mm) + HOUR_S
        case "silence":
            allowed_s = 30 * MINUTE_S
        case _:
            raise ValueError(f"{fault.kind!r} cannot be injected into this trace")
    if fault.kind != "break":
        allowed_s = max(allowed_s, limits.least_s)

    np.clip(true_mm, 0, ground_mm, out=true_mm)
    readings["displacement_mm"] += true_mm - healthy_mm
    # No chance gap may hide a fault until it is too late.
    trace.delivered[during][elapsed_s <= allowed_s] = True
    if fault.kind == "silence":
        trace.delivered[during] = False
    size_mm = abs(readings["displacement_mm"] - healthy_reading_mm).max()
    if fault.kind == "break" and is_caught:
        size_mm = true_mm[0] - healthy_mm[0]
    if fault.kind == "load" or (fault.kind == "slip" and fault.size_mm < 0):
        size_mm = -size_mm
    return FaultOutcome(fault, round(size_mm), int(min(fault.onset_s + allowed_s, fault.repaired_s)))

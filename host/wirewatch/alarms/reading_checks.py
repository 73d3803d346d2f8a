"""All that is done with a stack's readings as they arrive, without waiting for any neighbour."""

from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

import numpy as np

from wirewatch.alarms import ratchet, safeguard
from wirewatch.alarms.evidence import Evidence
from wirewatch.alarms.findings import Finding
from wirewatch.alarms.periods import Period
from wirewatch.alarms.slots import SLOT, SLOT_BUILDER, fill_slots
from wirewatch.alarms.thermometer import THERMOMETER, drop_wrong_temperatures
from wirewatch.durations import DAY_S
from wirewatch.filtering import TRACE, HostFilter
from wirewatch.model import StackModel
from wirewatch.readings import blank_readings
from wirewatch.settings import FilterSettings
from wirewatch.sites import Site
from wirewatch_core import parameters

TYPICAL_SLOPE_MM_PER_K = 25.0
UNTRAINED_BASELINE_ERROR_K = 4.0  # a site's figures are nominal, and one day shows little weather

_RATCHETS = {None: ratchet.MAY_HAVE_RATCHET, "ratchet": ratchet.HAS_RATCHET}
_FOUND = {
    safeguard.FELL: "fall",
    safeguard.LANDED: "ground",
    ratchet.CAUGHT: "caught",
    ratchet.CAUGHT_UNDER_ICE: "caught",
    ratchet.PROVEN: "caught",
}
_NO_READINGS, _NO_TRACE, _NO_CONDITIONS = blank_readings(0), np.zeros(0, TRACE), np.zeros(0, "i1")


class UnprovenLock(NamedTuple):
    """A ratchet's drop that the movements of other stacks may explain."""

    finding: Finding
    onset_s: float
    size_mm: float
    was_iced: bool


@dataclass(frozen=True)
class CheckedReadings:
    trace: np.ndarray
    slots: np.ndarray
    findings: list[Finding]
    unproven: list[UnprovenLock]
    jumps: list[tuple[float, float]]  # the onset and size of each sudden movement


def _parameters(site: Site | None, model: StackModel | None) -> parameters.Parameters:
    if model:
        return parameters.decode(model.block)
    if site:
        return parameters.decode(
            FilterSettings.of_line(10, site.length_mm(10.0), site.slope_mm_per_k).block()
        )
    return parameters.default()


class ReadingChecks:
    def __init__(self) -> None:
        self.thermometer = np.zeros(1, THERMOMETER)
        self.safeguard = np.zeros(1, safeguard.SAFEGUARD)
        self.builder = np.zeros(1, SLOT_BUILDER)
        self.open_slot = np.zeros(1, SLOT)
        self._blank = np.zeros(1, SLOT)
        self._block: parameters.Parameters | None = None
        self._period: Period | None = None

    def configure(self, site: Site | None, model: StackModel | None) -> None:
        block, state = _parameters(site, model), self.safeguard[0]
        if not self._block or vars(block) != vars(self._block):
            self._block, self.settings = block, FilterSettings.of_parameters(block)
            self.filter = HostFilter(block)
            self.restart_filter()
        self.version, self._period = block.version, None
        self._steady_s = model.steady_temperature_s if model else DAY_S / 2
        self._site_line_mm = site.length_mm(0.0) if site else np.nan
        slope = self.settings.slope_mm_per_k
        shift_mm = (slope - state["slope_mm_per_k"]) * state["temperature_c"]
        state["level_mm"] -= shift_mm
        state["ratchet"]["thermal_mm"] += shift_mm
        state["slope_mm_per_k"] = slope
        state["ground_mm"] = site.max_length_mm if site and site.max_length_mm else np.nan
        state["ratchet"]["fitted"] = _RATCHETS.get(site.tensioner if site else None, ratchet.NO_RATCHET)

    def restart_filter(self) -> None:
        self.filter.words[:] = self.open_slot[:] = self.builder["last_mm"] = 0

    def arrays(self) -> list[np.ndarray]:
        return [self.thermometer, self.safeguard, self.builder, self.open_slot, self.filter.words]

    def check(self, readings: np.ndarray, period: Period) -> CheckedReadings:
        """Take the next readings, which all lie in that period."""
        if period is not self._period:
            self._enter(period)
        readings, conditions = readings.copy(), np.empty(len(readings), "i1")
        drop_wrong_temperatures(self.thermometer, readings, self._steady_s)
        events = safeguard.guard(self.safeguard, readings, period.is_working, conditions)
        trace = self.filter.run(readings)
        checked = CheckedReadings(trace, self._fill_slots(readings, trace, conditions, -1), [], [], [])
        for event in events:
            self._add_event(checked, period, *event)
        return checked

    def close_slot(self, overdue: int) -> np.ndarray:
        return self._fill_slots(_NO_READINGS, _NO_TRACE, _NO_CONDITIONS, overdue)

    def last_drop_mm(self) -> float | None:
        """A drop that only the very last reading has shown."""
        state = self.safeguard[0]
        drop_mm = float(state["last_mm"] - max(state["earlier_mm"], state["recent_mm"]))
        is_unconfirmed = drop_mm > safeguard.SHORT_FALL_MM and drop_mm < safeguard.IMPOSSIBLE_MM
        return drop_mm if (is_unconfirmed or state["fell_s"]) and not state["is_down"] else None

    def _fill_slots(
        self, readings: np.ndarray, trace: np.ndarray, conditions: np.ndarray, overdue: int
    ) -> np.ndarray:
        slots = np.empty(len(readings) + 2, SLOT)
        slope = self.settings.slope_mm_per_k or TYPICAL_SLOPE_MM_PER_K
        count = fill_slots(
            self.builder, self.open_slot, readings, trace, conditions, slope, overdue, self._blank, slots
        )
        return slots[:count]

    def _enter(self, period: Period) -> None:
        self._period, slope, state = period, self.settings.slope_mm_per_k, self.safeguard[0]
        baseline, blank = period.baseline, self._blank[0]
        blank["position_mm"] = blank["humidity_pct"] = np.nan
        blank["is_working"], blank["baseline_s"] = period.is_working, period.baseline_s
        blank["baseline_c"] = baseline.temperature_c if baseline else np.nan
        blank["baseline_mm"] = baseline.length_mm if baseline else np.nan
        blank["baseline_error_mm"] = baseline.error_mm if baseline else UNTRAINED_BASELINE_ERROR_K * slope
        blank["earlier_creep_mm"] = period.earlier_creep_mm

        known = period.last_known_baseline
        line_mm = known.length_mm - slope * known.temperature_c if known else np.nan
        lines_mm, old_lines_mm = (
            [line_mm, self._site_line_mm],
            [state["baseline_line_mm"], state["site_line_mm"]],
        )
        # A level that neither readings nor a baseline have shown rests on the site's figures alone.
        is_guessed = state["is_level_assumed"] and not isfinite(old_lines_mm[0])
        if is_guessed and not np.array_equal(lines_mm, old_lines_mm, equal_nan=True):
            state["level_since_s"] = 0
        state["baseline_line_mm"], state["site_line_mm"] = lines_mm
        if period.retensioned_s > state["retensioned_s"]:
            state["retensioned_s"], state["is_new_level_due"] = period.retensioned_s, 1

    def _add_event(
        self,
        checked: CheckedReadings,
        period: Period,
        what: int,
        time_s: float,
        onset_s: float,
        size_mm: float,
        length_mm: float,
    ) -> None:
        findings, now_s = checked.findings, int(time_s)
        if what == ratchet.JUMPED:
            checked.jumps.append((onset_s, size_mm))
        elif what in _FOUND:
            finding = Finding.standing(_FOUND[what], time_s, onset_s, size_mm, length_mm=length_mm)
            finding = finding._replace(during_work=period.is_working)
            if what in (ratchet.CAUGHT, ratchet.CAUGHT_UNDER_ICE):
                checked.unproven.append(
                    UnprovenLock(finding, onset_s, size_mm, what == ratchet.CAUGHT_UNDER_ICE)
                )
            else:
                findings.append(finding)
        elif what in (ratchet.REPAIRED, ratchet.RELEASED):
            evidence = Evidence("released", now_s) if what == ratchet.RELEASED else None
            findings.append(Finding(now_s, "caught", False, evidence))
        elif what == safeguard.DISPROVED and findings and findings[-1].name in ("fall", "ground"):
            findings.pop()  # the readings that disprove it are already in hand
        else:
            evidence = Evidence("disproved", now_s) if what == safeguard.DISPROVED else None
            findings += [Finding(now_s, name, False, evidence) for name in ("fall", "ground")]

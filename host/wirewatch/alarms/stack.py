"""One stack in the engine: its settings, its state, and the slots that wait for its neighbours."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from math import isfinite

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from wirewatch.alarms import forecast
from wirewatch.alarms.alarm import Curves, StackStatus
from wirewatch.alarms.arbiter import Arbiter
from wirewatch.alarms.detectors import travel
from wirewatch.alarms.detectors.fixed_rule import FixedRule
from wirewatch.alarms.expectation import learned, level, shifts
from wirewatch.alarms.expectation.stack import EXPECTATION
from wirewatch.alarms.findings import NAMES, Finding
from wirewatch.alarms.judging import DETECTION
from wirewatch.alarms.periods import periods_of
from wirewatch.alarms.reading_checks import CheckedReadings, ReadingChecks, UnprovenLock
from wirewatch.alarms.silence import Silence
from wirewatch.alarms.slots import SLOT, SLOT_S
from wirewatch.baselines import Baseline
from wirewatch.compiled import SOURCE_CHECKSUM
from wirewatch.durations import HOUR_S
from wirewatch.errors import InputError
from wirewatch.model import StackModel
from wirewatch.sites import Site
from wirewatch.work import Work

UNTRAINED_SLOPE_ERROR = 0.1
JUMPS_KEPT_S = 4 * HOUR_S  # longer than any lock stays unproven, with the ice that fell before it


@with_config(ConfigDict(ser_json_inf_nan="constants"))
@dataclass
class StackState:
    """What is not in the arrays."""

    arbiter: Arbiter
    silence: Silence = field(default_factory=Silence)
    fixed_rule: FixedRule = field(default_factory=FixedRule)
    jumps: list[tuple[float, float]] = field(default_factory=list)
    nearest: tuple[str, ...] = ()  # that its responses were learned with
    length_mm: float | None = None
    curve_mm: float = 0.0
    correction_mm: float = 0.0
    band_mm: float = 0.0
    judged_s: float = 0.0
    parameter_version: int = 0
    source_checksum: int = SOURCE_CHECKSUM


_STATE = TypeAdapter(StackState)


class Stack:
    def __init__(self, key: str) -> None:
        self.key = key
        self.state = StackState(Arbiter(key))
        self.checks = ReadingChecks()
        # A line gathers these two into arrays of its own, and leaves views of them here.
        self.expectation, self.detection = np.zeros(1, EXPECTATION), np.zeros(1, DETECTION)
        self.waiting: list[np.ndarray] = []
        self.found: list[Finding] = []  # not yet given to the arbiter
        self._creep: tuple[int, float | None] = (-1, None)

    def configure(
        self, site: Site | None, model: StackModel | None, baselines: Sequence[Baseline], work: Sequence[Work]
    ) -> None:
        self.site, self.model = site, model
        self.baselines = baselines or ([model.baseline] if model else [])
        self._periods = periods_of(self.baselines, work)
        self._starts_s = [period.start_s for period in self._periods]
        self.checks.configure(site, model)
        self._apply_settings()

    @property
    def is_paper(self) -> bool:
        return self.model is not None and self.model.method == "paper"

    @property
    def delivered(self) -> int:
        """The last slot for which no more readings are expected."""
        builder = self.checks.builder[0]
        return max(int(builder["closed"]), int(builder["time_s"] + builder["interval_s"]) // SLOT_S - 1)

    def feed(
        self, readings: np.ndarray, heard_s: float | None
    ) -> tuple[np.ndarray, np.ndarray, list[UnprovenLock]]:
        """Take readings newer than all before. Return the filtered lengths, the curve and unproven locks."""
        time_s, state = readings["time_s"], self.state
        self.found += state.silence.hear(time_s, heard_s)
        first = bisect_right(self._starts_s, int(time_s[0])) - 1
        last = bisect_right(self._starts_s, int(time_s[-1])) - 1
        cuts = np.searchsorted(time_s, self._starts_s[first + 1 : last + 1]).tolist() if last > first else []
        traces, unproven = [], []
        for period, start, stop in zip(
            self._periods[first:], [0, *cuts], [*cuts, len(readings)], strict=False
        ):
            if start < stop:
                checked = self.checks.check(readings[start:stop], period)
                self._take(checked, time_s[start:stop], period.is_working)
                traces.append(checked.trace)
                unproven += checked.unproven
        trace = traces[0] if len(traces) == 1 else np.concatenate(traces)
        filtered_mm, curve_mm = trace["filtered_mm"].copy(), trace["line_mm" if self.is_paper else "curve_mm"]
        # A device that runs these very parameters has done the filtering already.
        if self.model and np.count_nonzero(readings["parameter_version"]):
            is_own = (readings["parameter_version"] == self.checks.version) & np.isfinite(
                readings["filtered_mm"]
            )
            np.copyto(filtered_mm, readings["filtered_mm"], where=is_own)
        state.length_mm = float(filtered_mm[-1]) if isfinite(filtered_mm[-1]) else None
        state.curve_mm = float(curve_mm[-1])
        return filtered_mm, curve_mm, unproven

    def curves(
        self, time_s: np.ndarray, filtered_mm: np.ndarray, curve_mm: np.ndarray, judged: np.ndarray | None
    ) -> Curves:
        """`judged` has a row of time, correction and band for each slot, and first one for before them."""
        if not self.checks.settings.slope_mm_per_k:
            return Curves(filtered_mm, *np.full((2, len(time_s)), np.nan))
        if judged is None:
            return Curves(
                filtered_mm, curve_mm + self.state.correction_mm, np.full(len(time_s), self.state.band_mm)
            )
        rows = judged[np.searchsorted(judged[1:, 0], time_s, "right")]
        return Curves(filtered_mm, curve_mm + rows[:, 1], rows[:, 2])

    def status(self) -> StackStatus:
        state, expectation = self.state, self.expectation[0]
        own, silence = expectation["level"], state.silence
        has_curve = bool(own["slope_mm_per_k"]) and state.length_mm is not None
        is_trained = self.model is not None and not self.is_paper
        if self._creep[0] != own["day_count"]:
            self._creep = (own["day_count"], forecast.creep_mm_per_month(own))
        travel_left = forecast.forecast_travel(
            own, float(expectation["shifts"]["openness"]), self.site, state.length_mm, self._creep[1] or 0.0
        )
        extra_friction_mm = float(expectation["friction"]["extra_mm"])
        return StackStatus(
            learning=self.model is None,
            last_time_s=silence.times_s[-1] if silence.times_s else None,
            silent_after_s=silence.limit_s,
            deviation_mm=(state.length_mm or 0.0) - state.curve_mm - state.correction_mm
            if has_curve
            else None,
            band_mm=state.band_mm if has_curve else None,
            total_creep_mm=forecast.total_creep_mm(own) if is_trained else None,
            creep_mm_per_month=self._creep[1],
            travel_left_mm=travel_left.left_mm,
            days_to_travel_limit=travel_left.days_to_limit,
            grounding_temperature_c=travel_left.grounding_c,
            topping_temperature_c=travel_left.topping_c,
            zero_unconfirmed=bool(self.checks.builder["is_zero_unconfirmed"][0]),
            smallest_step_mm=shifts.smallest_step_mm(expectation["shifts"])
            or (self.model.summary.smallest_step_mm if self.model else None),
            smallest_creep_mm=level.smallest_creep_mm(own) if own["slope_mm_per_k"] else None,
            friction_mm=self.checks.settings.friction_mm + extra_friction_mm if is_trained else None,
        )

    def usual_level(self) -> Baseline | None:
        return forecast.usual_level(self.expectation.view(np.recarray)[0].level)

    def snapshot(self) -> bytes:
        arrays = [*self._arrays(), *self.waiting]
        return b"".join([_STATE.dump_json(self.state), b"\n", *(array.tobytes() for array in arrays)])

    def restore(self, snapshot: bytes) -> None:
        """The snapshot may have been taken under another model."""
        text, _, data = snapshot.partition(b"\n")
        arrays = self._arrays()
        sizes = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
        try:
            state = _STATE.validate_json(text)
            waiting = np.frombuffer(data, SLOT, offset=sizes[-1])
        except (ValidationError, ValueError) as error:
            raise InputError(f"the alarm state of {self.key} is damaged, or from another release") from error
        if state.source_checksum != SOURCE_CHECKSUM:
            raise InputError(f"the alarm state of {self.key} is from another release")
        for array, offset in zip(arrays, sizes, strict=False):
            array.view("u1")[:] = np.frombuffer(data, "u1", array.nbytes, offset)
        self.state, self.waiting, self.found = state, [waiting.copy()] if len(waiting) else [], []
        self._creep = (-1, None)
        if state.parameter_version != self.checks.version:
            self.checks.restart_filter()
        self.checks.configure(self.site, self.model)
        self._apply_settings()

    def _arrays(self) -> list[np.ndarray]:
        return [*self.checks.arrays(), self.expectation, self.detection]

    def _take(self, checked: CheckedReadings, time_s: np.ndarray, is_working: bool) -> None:
        state = self.state
        self.found += checked.findings
        if checked.jumps:
            recent = [jump for jump in state.jumps if jump[0] > time_s[0] - JUMPS_KEPT_S]
            state.jumps = recent + checked.jumps
        if len(checked.slots):
            self.waiting.append(checked.slots.copy())
        if self.is_paper and not is_working:
            self.found += state.fixed_rule.detect(
                time_s, checked.trace["filtered_mm"] - checked.trace["line_mm"]
            )

    def _apply_settings(self) -> None:
        site, state, detection = self.site, self.state, self.detection.view(np.recarray)[0]
        own = self.expectation.view(np.recarray)[0].level
        own.strung_s = (
            datetime.combine(site.strung, time(), UTC).timestamp() if site and site.strung else np.nan
        )
        detection.is_paper = self.is_paper
        if state.parameter_version != self.checks.version or not own.slope_error:
            self._start_model(own)

        limits_mm = (site.min_length_mm, site.max_length_mm or np.nan) if site else (np.nan, np.nan)
        if not np.array_equal(
            limits_mm, (detection.travel.top_mm, detection.travel.ground_mm), equal_nan=True
        ):
            detection.travel.top_mm, detection.travel.ground_mm = limits_mm
            for which in travel.end_beyond_limits(detection.travel, detection.findings):
                self.found.append(Finding(state.silence.times_s[-1], NAMES[which], False))

    def _start_model(self, own: np.record) -> None:
        """Slots and hours are measured from the model's line, so those of another model cannot be kept."""
        model, settings, state = self.model, self.checks.settings, self.state
        state.parameter_version, self.waiting = self.checks.version, []
        state.nearest = learned.load(self.expectation, model.learned if model else None)
        self.expectation["movement"]["runs"] = 0
        baseline = self._periods[
            bisect_right(self._starts_s, (state.silence.times_s or [0])[-1]) - 1
        ].baseline
        if baseline:
            own.baseline_c, own.baseline_mm = baseline.temperature_c, baseline.length_mm
            own.baseline_error_mm = baseline.error_mm
        elif not own.baseline_mm:
            own.baseline_c, own.baseline_mm = settings.reference_c, settings.reference_mm
        level.start(own, settings, model.slope_error if model else UNTRAINED_SLOPE_ERROR)
        if self.is_paper:
            own.correction_mm, own.band_mm = 0.0, shifts.FLOOR_MM
        state.correction_mm, state.band_mm = float(own.correction_mm), float(own.band_mm)

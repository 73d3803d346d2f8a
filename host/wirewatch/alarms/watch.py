"""One device under watch: its readings go through the meter, and what that finds goes to the judge."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isfinite
from statistics import median
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from wirewatch.alarms.aging import Aging
from wirewatch.alarms.alarm import Assessment, Status
from wirewatch.alarms.extremes import Extremes
from wirewatch.alarms.forecast import forecast_travel
from wirewatch.alarms.history import History
from wirewatch.alarms.judge import Judge, Setting
from wirewatch.alarms.ledger import Ledger
from wirewatch.alarms.meter import Measured, Meter
from wirewatch.alarms.neighbours import Neighbours
from wirewatch.alarms.paper import FixedRule
from wirewatch.alarms.reference import LONGEST_BLIND_S, Reference
from wirewatch.alarms.sensors import STARTING_DOUBT_K
from wirewatch.alarms.silence import CAUSE as SILENCE
from wirewatch.alarms.silence import KEPT_TIMES, LEAST_SILENCE_S, Silence
from wirewatch.alarms.slots import DAY_S
from wirewatch.alarms.view import FLOOR_MM
from wirewatch.errors import InputError
from wirewatch.model import DAY_PARTS, Limits, Model
from wirewatch.settings import Settings
from wirewatch.sites import Site
from wirewatch_core import parameters
from wirewatch_core.units import COUNT_RESUMED, ZERO_SET

SETTLING_S = 300  # for the filter to find a new zero

# What happens at one reading is taken in this order.
_GAP, _SLOT, _FLAG, _JUMP, _STEP = range(5)


def learning_limits(slope_mm_per_k: float) -> Limits:
    """Wide enough for a site's nominal line, in full sun. With no line at all, only large steps show."""
    return Limits(
        step_mm=(max(60.0, 4 * slope_mm_per_k) if slope_mm_per_k else 250.0,) * DAY_PARTS,
        restlessness_mm=2 * slope_mm_per_k,
        band_mm=(15 * slope_mm_per_k,) * DAY_PARTS,
        lone_band_mm=(15 * slope_mm_per_k,) * DAY_PARTS,
        creep_mm=10 * slope_mm_per_k,
        jam_mm=6 * slope_mm_per_k,
        band_per_wind=4.0,
        neighbour_gain=1.0,
        steady_temperature_s=DAY_S / 2,
        slope_error_mm_per_k=0.05 * slope_mm_per_k,
    )


@with_config(ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass
class _State:
    judge: Judge
    silence: Silence = field(default_factory=Silence)
    fixed_rule: FixedRule = field(default_factory=FixedRule)
    curve_mm: float = 0.0  # at the last reading
    length_mm: float | None = None
    parameter_version: int = 0
    baseline_since_s: int | None = None
    meter: list[bytes] = field(default_factory=list)
    format_version: Literal[1] = 1


_SNAPSHOT = TypeAdapter(_State)


class Watch:
    def __init__(self, key: str, site: Site | None, model: Model | None, neighbours: Neighbours) -> None:
        if model:
            block = parameters.decode(model.block)
        elif site:
            block = parameters.decode(Settings.of_line(10, site.length_mm(10.0), site.slope_mm_per_k).block())
        else:
            block = parameters.default()
        self._meter = Meter(block, site.max_length_mm if site else None)
        self._neighbours = neighbours
        self._is_paper = model is not None and model.method == "paper"
        self._baseline_since_s = model.baseline.since_s if model else None
        slope = self._meter.settings.slope_mm_per_k
        self._setting = Setting(
            key=key,
            site=site,
            limits=model.limits if model and model.limits else learning_limits(slope),
            slope_mm_per_k=slope,
            reference_mm=self._meter.settings.reference_mm,
            baseline_creep_mm=model.baseline.creep_mm if model else 0.0,
            baseline_error_mm=model.baseline.error_mm if model else 0.0,
            is_trained=model is not None,
        )
        self._state = _State(Judge(Ledger(key)))

    @property
    def ledger(self) -> Ledger:
        return self._state.judge.ledger

    @property
    def silence(self) -> Silence:
        return self._state.silence

    def feed(self, readings: np.ndarray, heard_s: float | None, result: Assessment) -> Iterator[int]:
        """Fill `result`, yielding the time before each decision, so that devices can keep in step."""
        state, judge, setting = self._state, self._state.judge, self._setting
        time_s = readings["time_s"]
        seen_s = np.maximum.accumulate(np.concatenate((state.silence.times_s[-1:] or [-1], time_s)))
        is_fresh = time_s > seen_s[:-1]
        readings = readings[is_fresh]
        if len(readings):
            measured = self._meter.measure(readings)
            offset_mm, band_mm = np.empty(len(readings)), np.empty(len(readings))
            done = 0
            for index, kind, event in self._events(readings, measured, heard_s is None):
                now_s = int(readings["time_s"][index])
                yield now_s
                offset_mm[done:index], band_mm[done:index], done = (
                    judge.offset_mm(setting),
                    self._band_mm(),
                    index,
                )
                self._take(kind, event, index, readings, measured)
            offset_mm[done:], band_mm[done:] = judge.offset_mm(setting), self._band_mm()

            trace = measured.trace
            expected_mm = trace["line_mm" if self._is_paper else "curve_mm"] + offset_mm
            if self._is_paper:
                state.fixed_rule.judge(readings["time_s"], trace["filtered_mm"] - expected_mm, judge.ledger)
            result.filtered_mm[is_fresh] = trace["filtered_mm"]
            if setting.slope_mm_per_k:
                result.expected_mm[is_fresh], result.band_mm[is_fresh] = expected_mm, band_mm
            last_mm, state.curve_mm = float(trace["filtered_mm"][-1]), float(trace["curve_mm"][-1])
            state.length_mm = last_mm if isfinite(last_mm) else None
        if times_s := readings["time_s"][-KEPT_TIMES:].tolist():
            self.silence.hear(times_s[-1] if heard_s is None else heard_s, times_s, self.ledger)
        result.alarms.extend(judge.ledger.take_changes())

    def _events(
        self, readings: np.ndarray, measured: Measured, with_gaps: bool
    ) -> list[tuple[int, int, Any]]:
        events: list[tuple[int, int, Any]] = []
        if with_gaps:
            heard_s = self.silence.heard_s or readings["time_s"][0]
            gaps = np.flatnonzero(np.diff(readings["time_s"], prepend=heard_s) > LEAST_SILENCE_S)
            events += [(index, _GAP, None) for index in gaps.tolist()]
        if not self._is_paper:
            events += [(int(slot.closed_at), _SLOT, slot) for slot in measured.slots]
            events += [(int(jump.at), _JUMP, jump) for jump in measured.jumps]
            (flagged,) = (readings["flags"] & (COUNT_RESUMED | ZERO_SET)).nonzero()
            events += [(index, _FLAG, int(readings["flags"][index])) for index in flagged.tolist()]
            (rises,) = (measured.steps["at_least_mm"] > min(self._setting.limits.step_mm)).nonzero()
            events += [(index, _STEP, measured.steps[index].item()) for index in rises.tolist()]
        return sorted(events)

    def _take(self, kind: int, event: Any, index: int, readings: np.ndarray, measured: Measured) -> None:
        judge, setting = self._state.judge, self._setting
        time_s, curve_mm = readings["time_s"], measured.trace["curve_mm"]
        now_s = int(time_s[index])
        if kind == _SLOT:
            judge.take_slot(event, now_s, setting, self._neighbours)
        elif kind == _STEP:
            judge.take_step(event, now_s, setting, self._neighbours)
        elif kind == _JUMP:
            judge.take_jump(event, now_s, float(curve_mm[index]), setting)
        elif kind == _GAP:
            if before_s := time_s[max(0, index - KEPT_TIMES) : index].tolist():
                self.silence.hear(before_s[-1], before_s, self.ledger)
            self.silence.judge(now_s, measured.sudden_s[index], self.ledger)
            self.silence.hear(now_s, [], self.ledger)
        elif event & ZERO_SET:
            judge.reference.set_zero(now_s, judge.ledger)
            judge.no_steps_before_s = now_s + SETTLING_S
            judge.movement.restart()
        elif index or self.silence.times_s:
            blind_s = now_s - int(time_s[index - 1] if index else self.silence.times_s[-1])
            missed_mm = float(curve_mm[index] - (curve_mm[index - 1] if index else self._state.curve_mm))
            judge.reference.resume_count(now_s, blind_s, missed_mm, judge.history.usual_mm, judge.ledger)
            if blind_s > LONGEST_BLIND_S:
                judge.no_steps_before_s = now_s + SETTLING_S

    def _band_mm(self) -> float:
        """About the curve itself, so it includes what the neighbours share."""
        view = self._state.judge.view
        if self._is_paper:
            return FLOOR_MM
        return (
            view.band_mm + abs(view.shared_mm) if view else max(FLOOR_MM, *self._setting.limits.lone_band_mm)
        )

    def feed_urgent(self, readings: np.ndarray) -> None:
        for jump in self._meter.peek_jumps(readings):
            if jump.to_mm > jump.from_mm:
                now_s = int(readings["time_s"][int(jump.at)])
                self._state.judge.take_jump(jump, now_s, self._state.curve_mm, self._setting)

    def judge_silence(self, now_s: float) -> None:
        if self.silence.is_overdue(now_s):
            self.silence.judge(now_s, self._meter.last_sudden_movement_s, self.ledger)

    def rebaseline(self, time_s: int) -> None:
        judge = self._state.judge
        # The last days' median, since the work itself may already have moved the weights.
        recent_mm = [creep_mm for _, creep_mm in judge.history.days[-2:]] + [self._total_creep_mm() or 0.0]
        judge.reference.accept(time_s, median(recent_mm) if self._setting.is_trained else 0.0)
        for cause in [cause for cause in judge.ledger.standing if cause != SILENCE]:
            judge.ledger.clear(cause, time_s)
        self._meter.forget_level()
        judge.aging, judge.extremes = Aging(), Extremes()
        judge.movement.restart()
        judge.history.forget_hours()
        judge.no_steps_before_s = time_s + SETTLING_S

    def _total_creep_mm(self) -> float | None:
        judge = self._state.judge
        if not self._setting.is_trained:
            return None
        return judge.reference.accepted_creep_mm + judge.history.night_mm

    def status(self) -> Status:
        judge, setting = self._state.judge, self._setting
        view = judge.view if setting.slope_mm_per_k else None
        length_mm, deviation_mm = self._state.length_mm, None
        if view and length_mm is not None:
            deviation_mm = length_mm - self._state.curve_mm - judge.offset_mm(setting) - view.shared_mm
        travel = forecast_travel(judge, setting, length_mm, self._meter.settings.reference_c)
        return Status(
            learning=not setting.is_trained,
            last_time_s=self.silence.times_s[-1] if self.silence.times_s else None,
            silent_after_s=self.silence.limit_s,
            deviation_mm=deviation_mm,
            band_mm=view.band_mm if view else None,
            total_creep_mm=self._total_creep_mm(),
            creep_mm_per_month=judge.history.creep_mm_per_month,
            travel_left_mm=travel.left_mm,
            days_to_travel_limit=travel.days_to_limit,
            grounding_temperature_c=travel.grounding_c,
            topping_temperature_c=travel.topping_c,
            zero_unconfirmed=judge.reference.is_zero_unconfirmed,
        )

    def snapshot(self) -> bytes:
        state = self._state
        state.parameter_version, state.baseline_since_s = self._meter.version, self._baseline_since_s
        state.meter = self._meter.dump()
        snapshot, state.meter = _SNAPSHOT.dump_json(state), []
        return snapshot

    def restore(self, snapshot: bytes) -> None:
        """The snapshot may have been taken under another model."""
        try:
            state = _SNAPSHOT.validate_json(snapshot)
        except ValidationError as error:
            raise InputError(f"the alarm state of {self._setting.key} is damaged or too new") from error
        judge = state.judge
        is_same = state.parameter_version == self._meter.version
        self._meter.load(state.meter, same_parameters=is_same)
        if not is_same:
            judge.waiting = judge.view = None
            judge.sensors.doubt_k = STARTING_DOUBT_K
            judge.movement.restart()
        if state.baseline_since_s != self._baseline_since_s:
            judge.reference = Reference(is_zero_unconfirmed=judge.reference.is_zero_unconfirmed)
            judge.history = History()
        state.meter, self._state = [], state

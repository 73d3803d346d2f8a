"""Weights that do not move as temperature says: a jam, a dead encoder, or a rope that counts backwards."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import inf, sqrt

from wirewatch.alarms.aging import Aging
from wirewatch.alarms.history import History
from wirewatch.alarms.ledger import Ledger, when
from wirewatch.alarms.slots import HOUR_S
from wirewatch.alarms.view import View

CAUSE = "movement"
JAMMED_SHARE = 0.5  # of the expected movement
FREE_SHARE = 0.6
FREE_STROKES = 2
STILL_MM = 8.0  # what filtered readings of motionless weights wander by, in calm air
LEAST_JAM_S = 2 * HOUR_S  # at the limit; a larger shortfall is believed sooner
LEAST_LONE_JAM_S = 5 * HOUR_S  # a rising breeze can cool the wire for as long as the morning warms the air
STORM_S = 36 * HOUR_S  # wind can hide stillness for this long, while the deviation already shows
FREE_S = HOUR_S
REVERSAL_HOURS = 6


@dataclass
class Span:
    low: float = inf
    high: float = -inf

    def add(self, value: float) -> float:
        """Widen to hold `value`, and return the width."""
        if value < self.low:
            self.low = value
        if value > self.high:
            self.high = value
        return self.high - self.low


@dataclass
class Stillness:
    """The stretch of time, up to now, in which the weights have made under half their expected movement."""

    since_s: float = 0.0
    made_mm: float = 0.0
    due_mm: float = 0.0
    wind_mm: float = 0.0
    length: Span = field(default_factory=Span)
    expected: Span = field(default_factory=Span)
    line: Span = field(default_factory=Span)

    def after(self, view: View) -> "Stillness":
        self.since_s = self.since_s or view.time_s
        self.wind_mm = max(self.wind_mm, view.wind_mm)
        self.made_mm = self.length.add(view.length_mm)
        # The air itself must call for the movement: the curve's sun may not shine.
        self.due_mm = min(self.expected.add(view.expected_mm), self.line.add(view.line_mm))
        if self.made_mm > max(STILL_MM + self.wind_mm / 2, JAMMED_SHARE * self.due_mm):
            return Stillness().after(view)
        return self


@dataclass
class Release:
    """The weights are back within the band. The lengths mark the start of the stroke being watched."""

    since_s: float
    length_mm: float
    expected_mm: float
    strokes: int  # those made as expected, less those missed


@dataclass
class Movement:
    stillness: Stillness = field(default_factory=Stillness)
    before_mm: float = 0.0  # the deviation when the weights last moved
    release: Release | None = None
    last_length_mm: float = 0.0

    def restart(self) -> None:
        self.stillness = Stillness()

    def judge(self, view: View, jam_mm: float, aging: Aging, ledger: Ledger) -> None:
        still = self.stillness = self.stillness.after(view)
        least_s = LEAST_JAM_S if view.has_neighbours else LEAST_LONE_JAM_S
        if CAUSE in ledger:
            self._judge_release(view, ledger)
        elif still.since_s == view.time_s:
            self.before_mm = view.deviation_mm
        elif (
            still.due_mm - still.made_mm > max(jam_mm + view.wind_mm, JAMMED_SHARE * still.due_mm)
            and (view.time_s - still.since_s) * still.due_mm / jam_mm >= least_s
        ):
            aging.hand_over(still.since_s, CAUSE, ledger, earlier_s=STORM_S)
            evidence = (
                f"Since {when(still.since_s)} the weights have moved {still.made_mm:.0f} mm, "
                f"where temperature called for {still.due_mm:.0f} mm"
            )
            if view.is_moving:
                ledger.report(CAUSE, "jam", view.now_s, f"{evidence}.")
            else:
                ledger.report(CAUSE, "sensor", view.now_s, f"{evidence}, and the encoder shows no vibration.")
        self.last_length_mm = view.length_mm

    def judge_direction(
        self, view: View, history: History, jam_mm: float, aging: Aging, ledger: Ledger
    ) -> None:
        """Once an hour: have the readings been running against the temperature?"""
        hours = history.hours[-REVERSAL_HOURS:]
        changes = [(b.length_mm - a.length_mm, b.line_mm - a.line_mm) for a, b in pairwise(hours)]
        against_mm = sum(abs(due) for made, due in changes if made * due < 0)
        if CAUSE in ledger or len(hours) < REVERSAL_HOURS or against_mm < jam_mm:
            return
        made_power, due_power = (sum(change**2 for change in column) for column in zip(*changes, strict=True))
        agreement = sum(made * due for made, due in changes)
        if agreement < -0.5 * due_power and agreement < -0.85 * sqrt(made_power * due_power):
            aging.hand_over(0, CAUSE, ledger)
            self.before_mm = 0.0
            evidence = (
                f"Since {when(hours[0].time_s)} the reading has moved against the temperature, "
                f"over {against_mm:.0f} mm of expected travel: the encoder counts backwards."
            )
            ledger.report(CAUSE, "sensor", view.now_s, evidence)

    def _judge_release(self, view: View, ledger: Ledger) -> None:
        """Stuck weights cross their curve twice a day, so they must be seen to move to it or along it."""
        if min(abs(view.deviation_mm), abs(view.deviation_mm - self.before_mm)) > view.band_mm:
            self.release = None
            return
        least_mm = 2 * STILL_MM + view.wind_mm
        if self.release is None:
            has_sprung = abs(view.length_mm - self.last_length_mm) > max(least_mm, view.band_mm)
            self.release = Release(view.time_s, view.length_mm, view.expected_mm, FREE_STROKES * has_sprung)
        release = self.release
        made_mm, due_mm = view.length_mm - release.length_mm, view.expected_mm - release.expected_mm
        if abs(due_mm) > least_mm:
            release.strokes = max(0, release.strokes + (1 if made_mm / due_mm > FREE_SHARE else -1))
            release.length_mm, release.expected_mm = view.length_mm, view.expected_mm
        if release.strokes >= FREE_STROKES and view.time_s - release.since_s >= FREE_S:
            ledger.clear(CAUSE, view.now_s)
            self.release = None
            self.restart()

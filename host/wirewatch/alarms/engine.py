"""The alarm engine. It only looks backwards, and takes each stack's readings in order."""

from collections.abc import Mapping, Sequence

import numpy as np

from wirewatch.alarms.alarm import Alarm, Assessment, Changes, Curves, StackStatus
from wirewatch.alarms.expectation import learned
from wirewatch.alarms.line import PATIENCE_S, Line
from wirewatch.alarms.neighbours import line_of
from wirewatch.alarms.stack import Stack
from wirewatch.baselines import Baseline
from wirewatch.model import LearnedResponses, StackModel
from wirewatch.sites import Site
from wirewatch.work import Work


class Engine:
    """Watches any number of stacks, each under a key. Not for use from several threads at once."""

    def __init__(self) -> None:
        self._stacks: dict[str, Stack] = {}
        self._lines: dict[tuple[bool, str], Line] = {}
        self._line_of: dict[str, Line] = {}

    def configure(
        self,
        key: str,
        site: Site | None,
        model: StackModel | None,
        since_s: float | None = None,
        *,
        baselines: Sequence[Baseline] = (),
        work: Sequence[Work] = (),
    ) -> None:
        """Add a stack, or change what is known of it. One never heard counts as silent from `since_s`.

        Without `baselines`, the model's own is used.
        """
        stack = self._stacks.get(key) or Stack(key)
        if key in self._stacks:
            self.remove(key)
        stack.configure(site, model, baselines, work)
        if stack.state.silence.heard_s is None:
            stack.state.silence.heard_s = since_s
        line = self._lines.setdefault(_line_key(stack), Line())
        self._stacks[key] = line.stacks[key] = stack
        self._line_of[key] = line
        line.rearrange()

    def remove(self, key: str) -> None:
        stack, line = self._stacks.pop(key), self._line_of.pop(key)
        del line.stacks[key]
        line.rearrange()
        if not line.stacks:
            del self._lines[_line_key(stack)]

    def feed(self, key: str, readings: np.ndarray, heard_s: float | None = None) -> Assessment:
        """Take a READING array. A reading no newer than the last gets NaNs and changes nothing.

        Silence runs from `heard_s`, when the readings arrived. Without it, their gaps count as silence.
        With no readings, only `heard_s` is noted.
        """
        changes = self.feed_together({key: readings}, heard_s)
        curves = changes.curves[key]
        return Assessment(curves.filtered_mm, curves.expected_mm, curves.band_mm, changes.alarms)

    def feed_together(self, readings: Mapping[str, np.ndarray], heard_s: float | None = None) -> Changes:
        """Feed several stacks' readings in step, as if each had arrived when it was taken."""
        changes = Changes()
        by_line: dict[Line, dict[str, np.ndarray]] = {}
        for key, own in readings.items():
            by_line.setdefault(self._line_of[key], {})[key] = own
        for line, own_readings in by_line.items():
            self._feed_line(line, own_readings, heard_s, changes)
        return changes

    def pass_time(self, now_s: float) -> Changes:
        """Report silence, and judge the stacks that are waiting for a neighbour that is late."""
        return self._pass_time(now_s, now_s)

    def finish(self, last_s: float) -> Changes:
        """The same at the end of a log, where no neighbour is worth waiting for."""
        return self._pass_time(last_s, last_s + PATIENCE_S + 1)

    def check_silence(self, now_s: float) -> list[Alarm]:
        return self.pass_time(now_s).alarms

    def judged_until_s(self, key: str) -> float:
        """A reading of this stack up to this time comes too late for it or for its neighbours."""
        return max([self._line_of[key].judged_until_s(), *self._stacks[key].state.silence.times_s])

    def alarms(self, key: str) -> list[Alarm]:
        """The standing ones."""
        return list(self._stacks[key].state.arbiter.alarms.values())

    def status(self, key: str) -> StackStatus:
        return self._stacks[key].status()

    def learned(self, key: str) -> LearnedResponses:
        return learned.store(self._stacks[key].expectation, self._stacks[key].state.nearest)

    def usual_level(self, key: str) -> Baseline | None:
        """The baseline that the last weeks would have given."""
        return self._stacks[key].usual_level()

    def snapshot(self, key: str) -> bytes:
        """A cache: only the same release can restore it, and the stored facts can always rebuild it."""
        return self._stacks[key].snapshot()

    def restore(self, key: str, snapshot: bytes) -> None:
        self._stacks[key].restore(snapshot)
        self._line_of[key].rearrange()

    def _pass_time(self, now_s: float, waited_s: float) -> Changes:
        changes = Changes()
        for line in self._lines.values():
            judged = line.judge(waited_s, changes)
            for stack in line.stacks.values():
                if stack.state.silence.is_newly_overdue(now_s):
                    stack.found.append(stack.state.silence.report(stack.checks.last_drop_mm()))
            if stacks := [stack for stack in line.stacks.values() if stack.found or stack.key in judged]:
                line.arbitrate(stacks, changes)
        return changes

    def _feed_line(
        self, line: Line, readings: Mapping[str, np.ndarray], heard_s: float | None, changes: Changes
    ) -> None:
        fed, heard, unproven, newest_s = {}, [], [], 0
        for key, own in readings.items():
            stack = self._stacks[key]
            is_fresh = _fresh(own["time_s"], (stack.state.silence.times_s or [-1])[-1])
            fresh = own if is_fresh is None else own[is_fresh]
            if not len(fresh):
                if heard_s is not None and not len(own):
                    stack.found += stack.state.silence.hear(own["time_s"], heard_s)
                    heard.append(stack)
                changes.curves[key] = Curves(*np.full((3, len(own)), np.nan))
                continue
            filtered_mm, curve_mm, locks = stack.feed(fresh, heard_s)
            fed[stack] = (is_fresh, fresh["time_s"], filtered_mm, curve_mm)
            unproven += [(stack, lock) for lock in locks]
            newest_s = max(newest_s, stack.state.silence.times_s[-1])
            line.note_delivery(stack)
        for stack, lock in unproven:
            if not line.is_explained(stack, lock):
                stack.found.append(lock.finding)

        # A clock that runs ahead must not end the wait for a neighbour.
        judged = line.judge(newest_s if heard_s is None else min(heard_s, newest_s), changes)
        line.arbitrate(
            [*fed, *heard, *(line.stacks[key] for key in judged if line.stacks[key] not in fed)], changes
        )
        for stack, (is_fresh, time_s, filtered_mm, curve_mm) in fed.items():
            curves = stack.curves(time_s, filtered_mm, curve_mm, judged.get(stack.key))
            changes.curves[stack.key] = curves if is_fresh is None else _spread(curves, is_fresh)


def _line_key(stack: Stack) -> tuple[bool, str]:
    name = line_of(stack.site)
    return name is None, name or stack.key


def _fresh(time_s: np.ndarray, last_s: int) -> np.ndarray | None:
    """Which readings are newer than all before them, or None if all are."""
    if len(time_s) and time_s[0] > last_s and (len(time_s) == 1 or (time_s[1:] > time_s[:-1]).all()):
        return None
    return time_s > np.maximum.accumulate(np.concatenate(([last_s], time_s)))[:-1]


def _spread(curves: Curves, is_fresh: np.ndarray) -> Curves:
    values_mm = np.full((3, len(is_fresh)), np.nan)
    values_mm[:, is_fresh] = curves.filtered_mm, curves.expected_mm, curves.band_mm
    return Curves(*values_mm)

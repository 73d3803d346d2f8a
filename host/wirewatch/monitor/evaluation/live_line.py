"""A line's running engine, and the replays that replace it.

A line starts with an empty engine, which can tell only a wire that is down and silence. A replay of the
stored readings then takes its place. Late readings start another replay, while the running engine goes on.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from wirewatch.alarms import Changes, Curves, Engine, StackStatus
from wirewatch.monitor.evaluation import alarm_log, snapshots
from wirewatch.monitor.evaluation.line_replay import HISTORY_S, LineReplay
from wirewatch.monitor.evaluation.stack_state import LiveStack
from wirewatch.monitor.store.database import change, reason
from wirewatch.monitor.store.packing import END_OF_TIME_S
from wirewatch.monitor.store.schema import sites
from wirewatch.readings import blank_readings

_log = logging.getLogger("wirewatch.monitor")

# Late readings come in runs, so a replay waits for a pause. These are real seconds.
_LATE_PAUSE_S = 1.0
_LONGEST_LATE_WAIT_S = 30.0
# A line whose readings are always late rests this many times as long as its last replay worked.
_REST_PER_WORK = 10
_LONGEST_REST_S = 120.0
_FAILURE_REST_S = 600.0


class LiveLine:
    """Used by one thread, except for `status`. An error in its engine stays within the line."""

    def __init__(self, connection: sa.Connection, stacks: list[LiveStack]) -> None:
        self.stacks = {stack.record.id: stack for stack in stacks}
        self.knows_history = False  # the engine knows the line's history
        self.failure: str | None = None
        self.changes = 0
        self.replayed_at = 0.0
        self._lock = threading.Lock()
        self._engine = Engine()
        self._statuses: dict[str, StackStatus] = {}
        self._replay: LineReplay | None = None
        self._replay_work_s = self._rest_until = self._late_since = self._late_last = 0.0
        self._snapshot_s = self._newest_s = 0
        self._late_s = {
            stack.record.id: stack.record.evaluate_from_s
            for stack in stacks
            if stack.record.evaluate_from_s is not None
        }
        self._start_afresh(connection)

    def status(self, stack: LiveStack) -> StackStatus | None:
        """Kept until the stack changes, since the overview asks for every stack's."""
        key = stack.facts.key
        if (status := self._statuses.get(key)) is not None:
            return status
        with self._lock:
            try:
                status = self._engine.status(key)
            except Exception:  # one stack's state must not take the overview down
                _log.exception("The state of %s cannot be shown", stack.record.site.device)
                return None
            self._statuses[key] = status = status if self.knows_history else replace(status, learning=True)
        return status

    def reconfigure(self, connection: sa.Connection, stack: LiveStack, now_s: int) -> None:
        def configure() -> Changes:
            stack.facts.configure(self._engine)
            self._statuses = {}
            if self._replay:
                stack.facts.configure(self._replay.engine)
            return self._engine.pass_time(0)  # hands out what the change has ended

        self._run(connection, configure, now_s)
        self._snapshot_s = 0  # or a restart would judge the last hours by the new settings

    def feed(
        self, connection: sa.Connection, readings: dict[str, np.ndarray], now_s: int
    ) -> Mapping[str, Curves] | None:
        """Judge readings that are newer than all before. Return their curves, or None after a failure."""
        for key, own in readings.items():
            site_id, first_s = int(key), int(own["time_s"][0])
            self._newest_s = max(self._newest_s, self.stacks[site_id].newest_s)
            is_passed = self._replay is not None and first_s < self._replay.reached_s
            if is_passed or not self.knows_history or first_s <= (self._engine.judged_until_s(key) or 0):
                # A clock that is months behind must not cost the line a long replay at every message.
                times_s = own["time_s"]
                self.note_late(connection, site_id, times_s[times_s > self._newest_s - HISTORY_S])
        changes = self._run(connection, lambda: self._engine.feed_together(readings, now_s), now_s)
        return changes.curves if changes else None

    def note_late(self, connection: sa.Connection, site_id: int, times_s: np.ndarray) -> None:
        """Have the line replayed from before these sorted times."""
        if not len(times_s):
            return
        self._late_last = time.monotonic()
        if not self._late_s:
            self._late_since = self._late_last
        if (first_s := int(times_s[0])) < self._late_s.get(site_id, END_OF_TIME_S):
            self._late_s[site_id] = first_s
            in_hand_s = self._replay.changed_s.get(site_id, first_s) if self._replay else first_s
            change(connection, sites, site_id, evaluate_from_s=min(first_s, in_hand_s))

    def pass_time(self, connection: sa.Connection, now_s: int) -> None:
        self._run(connection, lambda: self._engine.pass_time(now_s), now_s)

    @property
    def is_replaying(self) -> bool:
        return self._replay is not None

    def needs_replay(self, *, hurry: bool) -> bool:
        if self._replay or (self.knows_history and not self._late_s):
            return self._replay is not None
        now = time.monotonic()
        if self.failure or hurry or not self.knows_history:
            return not self.failure or now >= self._rest_until
        due_at = min(self._late_last + _LATE_PAUSE_S, self._late_since + _LONGEST_LATE_WAIT_S)
        return now >= max(due_at, self._rest_until)

    def replay_a_little(self, connection: sa.Connection, now_s: int, *, is_starting: bool) -> None:
        started = self.replayed_at = time.monotonic()
        try:
            if self._replay is None:
                facts = {site_id: stack.facts for site_id, stack in self.stacks.items()}
                newest_s = {site_id: stack.newest_s for site_id, stack in self.stacks.items()}
                self._replay = LineReplay(connection, facts, newest_s, self._late_s)
                self._late_s, self._replay_work_s = {}, 0.0
            is_done = self._replay.step(connection, now_s)[1]
            self._replay_work_s += time.monotonic() - started
            if is_done:
                self._take_over(connection, self._replay, now_s, is_starting)
        except (SQLAlchemyError, OSError, MemoryError):
            raise
        except Exception as error:
            self._fail(connection, error)

    def needs_snapshot(self) -> bool:
        is_due = self._newest_s // snapshots.INTERVAL_S > self._snapshot_s // snapshots.INTERVAL_S
        return is_due and self.knows_history and not (self._late_s or self._replay)

    def save_snapshot(self, connection: sa.Connection) -> None:
        self._snapshot_s = self._newest_s
        self._renew_statuses()
        with self._lock:
            snapshots.save(
                connection, self._engine, [each.facts for each in self.stacks.values()], self._newest_s
            )

    def _renew_statuses(self) -> None:
        """A stack's first status of a day works out its forecasts, which no page should wait for."""
        self._statuses = {}
        for stack in self.stacks.values():
            self.status(stack)

    def _take_over(
        self, connection: sa.Connection, replay: LineReplay, now_s: int, is_starting: bool
    ) -> None:
        for stack in self.stacks.values():
            if stack.heard_s is not None:
                replay.engine.feed(stack.facts.key, blank_readings(0), stack.heard_s)
        # The time for which the monitor was stopped does not count against the boards.
        heard_s = max(stack.heard_s or 0 for stack in self.stacks.values())
        replay.judge_waiting(connection, heard_s if is_starting else now_s)
        replay.reconcile(connection, now_s)
        with self._lock:
            self._engine, self._replay, self.knows_history, self.failure = replay.engine, None, True, None
        self._renew_statuses()
        silences = [
            alarm
            for stack in self.stacks.values()
            for alarm in self._engine.alarms(stack.facts.key)
            if alarm.kind == "offline"
        ]
        self._store(connection, Changes(alarms=silences), now_s)
        for site_id in replay.changed_s:
            change(connection, sites, site_id, evaluate_from_s=self._late_s.get(site_id))
        self._snapshot_s = replay.snapshot_s
        self._rest_until = time.monotonic() + min(_REST_PER_WORK * self._replay_work_s, _LONGEST_REST_S)
        self.changes += 1

    def _run(self, connection: sa.Connection, call: Callable[[], Changes], now_s: int) -> Changes | None:
        try:
            with self._lock:
                changes = call()
                for key in (*changes.curves, *(alarm.device for alarm in changes.alarms)):
                    self._statuses.pop(key, None)
        except Exception as error:
            self._fail(connection, error)
            self._start_afresh(connection)
            return None
        if changes.alarms or changes.baselines:
            self._store(connection, changes, now_s)
        return changes

    def _store(self, connection: sa.Connection, changes: Changes, now_s: int) -> None:
        lagging_s = min(stack.newest_s for stack in self.stacks.values())
        for alarm in changes.alarms:
            stack = self.stacks[int(alarm.device)]
            if alarm.kind == "offline" and stack.heard_s is None and stack.record.imported_until_s:
                continue  # only its history is known, so no sender has fallen silent
            if self.knows_history or alarm.kind in ("break", "offline"):
                alarm_log.save(connection, stack.record, alarm, now_s, lagging_s)
                self.changes += 1
        for key, baseline in changes.baselines if self.knows_history and not self._replay else ():
            self.stacks[int(key)].facts.add_baseline(connection, baseline, now_s)

    def _start_afresh(self, connection: sa.Connection) -> None:
        engine = Engine()
        for stack in self.stacks.values():
            try:
                stack.facts.configure(engine)
            except Exception as error:
                self._fail(connection, error)
                engine.configure(stack.facts.key, None, None)
        with self._lock:
            self._engine, self.knows_history, self._statuses = engine, False, {}
        self._newest_s = max(stack.newest_s for stack in self.stacks.values())
        alarm_log.forget_numbers(connection, self.stacks)

    def _fail(self, connection: sa.Connection, error: Exception) -> None:
        """A lone stack starts again at once without its snapshots, which may be the cause. Later it rests."""
        site = next(iter(self.stacks.values())).record.site
        place = site.device if len(self.stacks) == 1 else f"the line of {site.device}"
        if self.failure is None:
            _log.error("The alarm engine has failed on %s", place, exc_info=error)
            snapshots.forget(connection, self.stacks if len(self.stacks) == 1 else ())
        self._rest_until = time.monotonic() + _FAILURE_REST_S * (self.failure is not None)
        self.failure = f"Faults on {place} may be missed, since the alarm engine has failed: {reason(error)}"
        if self._replay:
            for site_id, changed_s in self._replay.changed_s.items():
                self._late_s[site_id] = min(changed_s, self._late_s.get(site_id, changed_s))
            self._replay = None

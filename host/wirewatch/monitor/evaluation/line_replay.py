"""Brings a new engine up to date with a line's stored readings, a short step at a time.

This one mechanism serves a restart, late readings, a lost snapshot and imported history.
"""

from collections.abc import Mapping

import numpy as np
import sqlalchemy as sa

from wirewatch.alarms import Alarm, Changes, Engine
from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.monitor.evaluation import alarm_log, snapshots
from wirewatch.monitor.evaluation.stack_facts import StackFacts
from wirewatch.monitor.store import history, packing

# The engine learns for ever, but this much history gives it nearly all that it can know.
HISTORY_S = 90 * DAY_S

# A stack with no saved state, on a line that has them, must not cost the line a long replay.
_JOINING_S = 2 * DAY_S
_STEP_READINGS = 60_000
_LONGEST_STEP_S = 10 * DAY_S
_USUAL_INTERVAL_S = 30


class LineReplay:
    """`changed_s` gives, for some sites, the time from which their stored readings have not been judged."""

    def __init__(
        self,
        connection: sa.Connection,
        stacks: Mapping[int, StackFacts],
        newest_s: Mapping[int, int],
        changed_s: Mapping[int, int],
        *,
        writes: bool = True,
    ) -> None:
        self.engine = Engine()
        self.stacks, self.changed_s, self._writes = stacks, changed_s, writes
        self._line_changed_s = min(changed_s.values(), default=packing.END_OF_TIME_S)
        self._newest_s = {site_id: newest_s.get(site_id, 0) for site_id in stacks}
        self._found: dict[int, dict[int, Alarm]] = {site_id: {} for site_id in stacks}
        for stack in stacks.values():
            stack.configure(self.engine)
        if changed_s:
            snapshots.forget(connection, stacks, self._line_changed_s)
        restored = snapshots.restore(connection, self.engine, stacks.values())
        self.snapshot_s = max(restored.values(), default=0)
        self._fed_s = {}
        for site_id, stack in stacks.items():
            if site_id in restored:
                self._fed_s[site_id] = self.engine.status(stack.key).last_time_s or 0
            else:
                from_s = min(self._line_changed_s, self._newest_s[site_id] or packing.END_OF_TIME_S)
                history_s = _JOINING_S if restored else HISTORY_S
                self._fed_s[site_id] = max(0, from_s - history_s) if self._newest_s[site_id] else 0
        self._started_s = dict(self._fed_s)
        self.reached_s = 0
        self.saved_s: list[int] = []
        self._step_s = _STEP_READINGS * _USUAL_INTERVAL_S // len(stacks)

    @property
    def newest_s(self) -> int:
        return max(self._fed_s.values())

    def step(self, connection: sa.Connection, now_s: int) -> tuple[int, bool]:
        """Feed the next readings. Return how many, and whether the engine has now seen all that is stored."""
        after_s = {site_id: max(fed_s, self.reached_s - 1) for site_id, fed_s in self._fed_s.items()}
        extent = history.extent_after(connection, after_s)
        first_s, last_s = extent or (self.reached_s, 0)
        end_s = (first_s + min(self._step_s, _LONGEST_STEP_S)) // HOUR_S * HOUR_S + HOUR_S
        end_s = packing.END_OF_TIME_S if end_s > last_s else end_s
        count = self._feed(connection, end_s, now_s)
        if end_s > last_s:
            return count, True
        self.reached_s = end_s
        self._step_s = min(4 * (end_s - first_s), (end_s - first_s) * _STEP_READINGS // max(count, 1))
        # The older a snapshot is, the further it may lie from the next.
        left_s = last_s - end_s
        is_due = end_s > self.snapshot_s + max(snapshots.INTERVAL_S, left_s // 2)
        if self._writes and is_due and left_s < snapshots.OLDEST_KEPT_S:
            snapshots.save(connection, self.engine, self.stacks.values(), end_s - 1)
            self.snapshot_s = end_s - 1
            self.saved_s.append(end_s - 1)
        return count, False

    def judge_waiting(self, connection: sa.Connection, now_s: int) -> None:
        """Judge the last readings without the neighbours that have not sent theirs."""
        self._note(connection, self.engine.pass_time(now_s), now_s)

    def finish(self, connection: sa.Connection, now_s: int) -> None:
        """The same at the end of a log."""
        self._note(connection, self.engine.finish(self.newest_s), now_s)

    def reconcile(self, connection: sa.Connection, now_s: int) -> None:
        """Make the stored alarms agree with those found, from the first reading that had not been judged."""
        alarm_log.forget_numbers(connection, self.stacks)
        lagging_s = min(self._fed_s.values())
        with_alarms = alarm_log.sites_with_alarms(connection, self.stacks, min(self._started_s.values()))
        for site_id, stack in self.stacks.items():
            found = self._found[site_id] | {alarm.number: alarm for alarm in self.engine.alarms(stack.key)}
            if found or site_id in with_alarms:
                period = alarm_log.ReplayedReadings(
                    start_s=self._started_s[site_id],
                    changed_s=min(self._line_changed_s, self._newest_s[site_id]),
                    end_s=self._fed_s[site_id],
                )
                alarm_log.reconcile(connection, stack.record, found.values(), period, lagging_s, now_s)

    def _feed(self, connection: sa.Connection, end_s: int, now_s: int) -> int:
        hours, unfed = {}, {}
        for site_id, fed_s in self._fed_s.items():
            if end_s > self.changed_s.get(site_id, end_s):
                history.merge_journal(connection, site_id)
            stored = history.read(connection, site_id, (fed_s + 1) // HOUR_S * HOUR_S, end_s)
            if len(indices := np.flatnonzero((stored["time_s"] > fed_s) & packing.is_believed(stored))):
                hours[site_id], unfed[site_id] = stored, indices
        keys = {site_id: self.stacks[site_id].key for site_id in hours}
        readings = {keys[each]: packing.to_readings(hours[each][unfed[each]]) for each in hours}
        changes = self.engine.feed_together(readings)
        self._note(connection, changes, now_s)
        for site_id, stored in hours.items():
            fed = stored[unfed[site_id]]
            self._fed_s[site_id] = int(fed["time_s"][-1])
            if (changed_s := self.changed_s.get(site_id, end_s)) <= self._fed_s[site_id]:
                curves = changes.curves[keys[site_id]]
                packing.set_curves(fed, curves.filtered_mm, curves.expected_mm, curves.band_mm)
                stored[unfed[site_id]] = fed
                history.write_hours(
                    connection, site_id, stored[stored["time_s"] >= changed_s // HOUR_S * HOUR_S]
                )
        return sum(map(len, unfed.values()))

    def _note(self, connection: sa.Connection, changes: Changes, now_s: int) -> None:
        for alarm in changes.alarms:
            self._found[int(alarm.device)][alarm.number] = alarm
        for key, baseline in changes.baselines if self._writes else ():
            self.stacks[int(key)].add_baseline(connection, baseline, now_s)

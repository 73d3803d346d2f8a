"""Stores arriving readings, has each line's engine judge them, and keeps the engines in step with the facts.

Nothing here outlives a failed transaction: the service is then made again from the database.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import sqlalchemy as sa

from wirewatch.alarms import Engine, StackStatus
from wirewatch.durations import DAY_S, MINUTE_S
from wirewatch.monitor.evaluation import alarm_log, clocks
from wirewatch.monitor.evaluation.clocks import SenderClock
from wirewatch.monitor.evaluation.live_line import LiveLine
from wirewatch.monitor.evaluation.old_logs import OLD_S
from wirewatch.monitor.evaluation.stack_facts import StackFacts, by_line, read_facts
from wirewatch.monitor.evaluation.stack_state import LiveStack
from wirewatch.monitor.store import audit, history, packing
from wirewatch.monitor.store.audit import MONITOR
from wirewatch.monitor.store.database import change
from wirewatch.monitor.store.packing import PACKED_BYTES, UNFILTERED
from wirewatch.monitor.store.policy import read_policy
from wirewatch.monitor.store.records import AlarmRecord, LatestReading
from wirewatch.monitor.store.schema import alarms, journal, sites
from wirewatch.readings import blank_readings
from wirewatch.sites import Site

_log = logging.getLogger("wirewatch.monitor")

# After the monitor's own absence, every board gets the time for one upload.
_START_GRACE_S = 6 * MINUTE_S
_HEARD_PRECISION_S = MINUTE_S
# An imported alarm that still stands becomes news once new readings have had the time to clear it.
_URGENT_WAIT_S = 15 * MINUTE_S
_OTHER_WAIT_S = DAY_S
_UNMOVED_MM = 100
_LONGEST_LOG_WAIT_S = 10 * MINUTE_S
# If an engine fails, each stack is tried alone, in an empty engine.
_ATTEMPTS = 2
_REPLAYS_AT_ONCE = 3  # each holds a second engine in memory
# numpy copies whole bytes much faster than records.
_BYTES = np.dtype((np.void, packing.STORED.itemsize))

_SET_HEARD = sites.update().where(sites.c.id == sa.bindparam("site"))
_RETIRED_IN_ALARM = (
    sa.select(alarms.c.site_id).join(sites).where(sites.c.retired, alarms.c.open == sa.true()).distinct()
)


class AlarmService:
    """Used by one thread, except for `look` and `problems`."""

    def __init__(self, connection: sa.Connection, now_s: int) -> None:
        self.by_board: dict[str, dict[int, LiveStack]] = {}  # by the board's name, then by channel
        self.changes = 0
        self._lines: list[LiveLine] = []
        self._stacks: dict[int, tuple[LiveStack, LiveLine]] = {}
        self._alone: dict[int, str] = {}  # sites of lines whose engine has failed, with the failure
        self._started_s, self._passed_s = now_s, 0
        self.refresh(connection, now_s)

    def look(self, site_id: int) -> tuple[LatestReading | None, StackStatus | None, int | None]:
        """A site's newest reading, its status, and when it was last heard."""
        if (found := self._stacks.get(site_id)) is None:
            return None, None, None
        stack, line = found
        return stack.latest, line.status(stack), stack.heard_s

    def problems(self) -> list[str]:
        return list(
            dict.fromkeys([*self._alone.values(), *(line.failure for line in self._lines if line.failure)])
        )[:10]

    def refresh(self, connection: sa.Connection, now_s: int) -> None:
        """Take notice of what people have changed."""
        known = {site_id: stack.facts for site_id, (stack, _) in self._stacks.items()}
        lines = [
            self._refresh_line(connection, group, now_s)
            for group in by_line(read_facts(connection, now_s, known), self._alone)
        ]
        self._lines = lines
        self._stacks = {site_id: (stack, line) for line in lines for site_id, stack in line.stacks.items()}
        for site_id in known.keys() - self._stacks.keys():
            history.merge_journal(connection, site_id)
        for site_id in connection.scalars(_RETIRED_IN_ALARM).all():
            alarm_log.abandon(connection, site_id, now_s, "site retired")
        by_board: dict[str, dict[int, LiveStack]] = defaultdict(dict)
        for stack, _ in self._stacks.values():
            by_board[stack.record.board.name][stack.record.channel] = stack
        self.by_board = dict(by_board)
        self._working = [stack.record for stack, _ in self._stacks.values() if stack.record.work_until_s]
        self.policy = read_policy(connection)
        self.changes += 1

    def take(
        self,
        connection: sa.Connection,
        site_ids: list[int],
        counts: list[int],
        readings: np.ndarray,
        now_s: int,
    ) -> None:
        """Judge and store the READING values of messages, given each message's site and number of readings.

        This is the only way by which a new reading reaches an engine.
        """
        stored, times_s = packing.to_stored(readings), readings["time_s"]
        disorder = np.cumsum(np.append(0, np.diff(times_s) <= 0)).tolist()
        times = times_s.tolist()
        new: dict[int, list[np.ndarray]] = defaultdict(list)
        late: dict[int, list[np.ndarray]] = defaultdict(list)
        end = 0
        for site_id, count in zip(site_ids, counts, strict=True):
            start, end = end, end + count
            stack, part = self._stacks[site_id][0], stored[start:end]
            if times[start] < now_s - OLD_S or stack.clock.old_readings:
                _note_old_log(connection, stack, times[start:end], now_s)
            is_in_turn = (
                max(stack.newest_s, clocks.EARLIEST_S) < times[start] and disorder[start] == disorder[end - 1]
            )
            if is_in_turn and times[end - 1] <= now_s + clocks.SLACK_S:
                stack.clock.believe()
                stack.newest, stack.newest_s = part[-1:], times[end - 1]
                new[site_id].append(part)
                continue
            stored_near = partial(
                _stored_near, connection, site_id, new.get(site_id, []) + late.get(site_id, [])
            )
            found = stack.clock.sort(part, stack.newest, stored_near, stack.record.site.slope_mm_per_k, now_s)
            if len(found.new):
                stack.newest, stack.newest_s = found.new[-1:], int(found.new["time_s"][-1])
                new[site_id].append(found.new)
            if len(found.late):
                late[site_id].append(found.late)
        entries = [*self._judge(connection, new, now_s), *self._take_late(connection, late, now_s)]
        if entries:
            connection.execute(
                journal.insert(), [{"site_id": site, "readings": data} for site, data in entries]
            )
        heard = [
            self._hear(connection, site_id, len(data) // PACKED_BYTES, now_s) for site_id, data in entries
        ]
        if changed := [values for values in heard if values]:
            connection.execute(_SET_HEARD, changed)

    def pass_time(self, connection: sa.Connection, now_s: int, *, hurry: bool) -> None:
        if now_s == self._passed_s and not hurry:
            return
        self._passed_s = now_s
        for record in [record for record in self._working if (record.work_until_s or 0) <= now_s]:
            self._working.remove(record)
            detail = "no baseline is taken until a person ends the work" if record.retensioning else ""
            audit.record(connection, now_s, MONITOR, "work expired", detail, site_id=record.id)
            self.changes += 1
        self.changes += alarm_log.release_from_work(connection, now_s)
        for line in () if self._is_starting(now_s) else self._lines:
            line.pass_time(connection, now_s)
        self._follow_up(connection, self._lines, now_s)
        for stored in alarm_log.unclaimed_or_imported(connection):
            if (found := self._stacks.get(stored.site_id)) is None:
                continue
            if _outlasts_old_log(found[0], stored, now_s, hurry):
                alarm_log.reopen_imported(connection, stored, now_s)
                self.changes += 1
            elif found[1].knows_history:
                self._review(connection, found[0], stored, now_s)

    def do_jobs(self, connection: sa.Connection, now_s: int, budget_s: float, *, hurry: bool) -> bool:
        """Replay lines, merge journals and save snapshots for a while. Return whether jobs are left."""
        deadline = time.monotonic() + budget_s
        has_more = any(time.monotonic() > deadline for _ in self._jobs(connection, now_s, hurry))
        return self._follow_up(connection, self._lines, now_s) or has_more

    def _jobs(self, connection: sa.Connection, now_s: int, hurry: bool) -> Iterator[None]:
        yield from self._replays(
            connection, [line for line in self._lines if not line.knows_history], now_s, hurry
        )
        # Journals come before late readings, so that one replay serves the whole of a flood of backlogs.
        full = [stack for stack, _ in self._stacks.values() if stack.journal_is_full(now_s)]
        for stack in sorted(full, key=lambda stack: -stack.journal_readings):
            history.merge_journal(connection, stack.record.id)
            stack.journal_entries = stack.journal_readings = 0
            yield
        yield from self._replays(connection, self._lines, now_s, hurry)
        for line in self._lines:
            if line.needs_snapshot():
                line.save_snapshot(connection)
                yield

    def _replays(
        self, connection: sa.Connection, lines: list[LiveLine], now_s: int, hurry: bool
    ) -> Iterator[None]:
        """A few lines take steps in turn, so that one long replay holds up no others."""
        waiting = [line for line in lines if line.needs_replay(hurry=hurry)]
        waiting.sort(key=lambda line: (line.is_replaying, -line.replayed_at))
        running: list[LiveLine] = []
        while waiting or running:
            while waiting and len(running) < _REPLAYS_AT_ONCE:
                running.append(waiting.pop())
            for line in sorted(running, key=lambda line: line.replayed_at):
                line.replay_a_little(connection, now_s, is_starting=self._is_starting(now_s))
                yield
            running = [line for line in running if line.needs_replay(hurry=hurry)]

    def _follow_up(self, connection: sa.Connection, lines: Iterable[LiveLine], now_s: int) -> bool:
        """Split lines whose engines have failed, so that no sound stack suffers. Return whether any had."""
        failed: dict[int, str] = {}
        for line in lines:
            self.changes, line.changes = self.changes + line.changes, 0
            if line.failure and len(line.stacks) > 1:
                failed |= dict.fromkeys(line.stacks, line.failure)
        if failed:
            self._alone = self._alone | failed
            self.refresh(connection, now_s)
        return bool(failed)

    def _is_starting(self, now_s: int) -> bool:
        return self._started_s <= now_s < self._started_s + _START_GRACE_S

    def _refresh_line(self, connection: sa.Connection, group: list[StackFacts], now_s: int) -> LiveLine:
        """A line starts again from the database if it has other stacks now, or imported readings."""
        stacks, changed, is_same = [], [], True
        for facts in group:
            stack = self._stacks[facts.record.id][0] if facts.record.id in self._stacks else None
            if stack is None or stack.record.imports != facts.record.imports:
                stack, is_same = _load(connection, facts, now_s), False
            elif stack.record.board.name != facts.record.board.name:
                stack.heard_s, stack.saved, stack.clock = None, (None, None, None), SenderClock()
            if not stack.facts.judges_like(facts):
                changed.append(stack)
            stack.facts.update(facts)
            stacks.append(stack)
        line = self._stacks[group[0].record.id][1] if is_same else None
        if line is None or line.stacks.keys() != {facts.record.id for facts in group}:
            return LiveLine(connection, stacks)
        for stack in changed:
            line.reconfigure(connection, stack, now_s)
        return line

    def _judge(
        self, connection: sa.Connection, new: dict[int, list[np.ndarray]], now_s: int
    ) -> list[tuple[int, bytes]]:
        """Return each site's packed readings, with their curves."""
        if not new:
            return []
        stored = np.concatenate([part.view(_BYTES) for parts in new.values() for part in parts]).view(
            packing.STORED
        )
        readings, curves = packing.to_readings(stored), np.full((3, len(stored)), np.nan)
        spans, end = {}, 0
        for site_id, parts in new.items():
            stack = self._stacks[site_id][0]
            start, end = end, end + sum(map(len, parts))
            spans[site_id] = slice(start, end)
            # A copy, or it would keep all these readings in memory.
            stack.newest = stack.newest.view(_BYTES).copy().view(packing.STORED)
        unjudged = dict(spans)
        for _ in range(_ATTEMPTS):
            lines: dict[LiveLine, dict[str, np.ndarray]] = defaultdict(dict)
            for site_id, span in unjudged.items():
                lines[self._stacks[site_id][1]][str(site_id)] = readings[span]
            for line, own in lines.items():
                for key, found in (line.feed(connection, own, now_s) or {}).items():
                    curves[:, unjudged.pop(int(key))] = found.filtered_mm, found.expected_mm, found.band_mm
            self._follow_up(connection, lines, now_s)
        packing.set_curves(stored, *curves)
        data = packing.pack(stored)
        return [
            (site_id, data[span.start * PACKED_BYTES : span.stop * PACKED_BYTES])
            for site_id, span in spans.items()
        ]

    def _take_late(
        self, connection: sa.Connection, late: dict[int, list[np.ndarray]], now_s: int
    ) -> Iterator[tuple[int, bytes]]:
        for site_id, parts in late.items():
            stored = packing.in_order(np.concatenate(parts))
            if len(stored := stored[stored["time_s"] >= self.policy.keep_from_s(now_s)]):
                self._stacks[site_id][1].note_late(connection, site_id, stored["time_s"])
                yield site_id, packing.pack(stored)

    def _hear(
        self, connection: sa.Connection, site_id: int, count: int, now_s: int
    ) -> dict[str, int | None] | None:
        """Return the site's values to store, if they are due."""
        stack = self._stacks[site_id][0]
        stack.heard_s, stack.first_live_s = now_s, stack.first_live_s or stack.newest_s
        stack.note_entries(1, count, now_s)
        saved_s, saved_version, saved_error_s = stack.saved
        version, error_s = stack.newest["parameter_version"].item(), stack.clock.error_s
        version = None if version == UNFILTERED else version
        is_clock_news = (error_s is None) != (saved_error_s is None)
        if is_clock_news:
            action, detail = _clock_report(error_s)
            _log.warning("%s: %s. %s", stack.record.site.device, action, detail)
            audit.record(connection, now_s, MONITOR, action, detail, site_id=site_id)
        if (
            not is_clock_news
            and version == saved_version
            and abs(now_s - (saved_s or 0)) < _HEARD_PRECISION_S
        ):
            return None
        stack.saved = (now_s, version, error_s)
        return {"site": site_id, "heard_s": now_s, "device_version": version, "clock_error_s": error_s}

    def _review(self, connection: sa.Connection, stack: LiveStack, stored: AlarmRecord, now_s: int) -> None:
        """Decide about a standing alarm that is imported, or that the engine does not know."""
        if stored.number is None:
            if stored.kind == "offline":
                is_over = (stack.heard_s or 0) >= stored.raised_s
            else:
                # An engine may lack the history that showed a wire down, so that waits for a person too.
                is_over = stack.newest_s > stored.raised_s and (
                    stored.kind != "break" or stored.closed_s is not None
                )
            if is_over:
                cleared_s = stack.heard_s if stored.kind == "offline" else stack.newest_s
                alarm_log.clear(connection, stored, cleared_s or now_s, now_s)
                self.changes += 1
        elif stack.first_live_s and stack.newest_s > (until_s := stack.record.imported_until_s or 0):
            wait_s = _URGENT_WAIT_S if stored.urgent else _OTHER_WAIT_S
            last_mm = history.read(connection, stored.site_id, until_s, until_s + 1)["displacement_mm"]
            has_moved = (abs(last_mm - stack.newest["displacement_mm"]) > _UNMOVED_MM).any()
            if stack.newest_s >= stack.first_live_s + wait_s or (stored.urgent and not has_moved):
                alarm_log.reopen_imported(connection, stored, now_s)
                self.changes += 1


def warm_up() -> None:
    """Load or compile the engine's native code, so that the first reading does not wait for it."""
    engine, readings = Engine(), blank_readings(3)
    readings["time_s"] = clocks.EARLIEST_S + 10 * MINUTE_S * np.arange(len(readings))
    readings["temperature_c"], readings["displacement_mm"] = 10, 1000
    engine.configure("", Site("any", 2, 600, 500, -20), None)
    engine.feed("", readings)
    engine.finish(int(readings["time_s"][-1]))
    engine.status("")


def _load(connection: sa.Connection, facts: StackFacts, now_s: int) -> LiveStack:
    record = facts.record
    newest = history.latest(connection, record.id).copy()
    saved = (record.heard_s, record.device_version, record.clock_error_s)
    newest_s = int(newest["time_s"].max(initial=0))
    stack = LiveStack(facts, SenderClock(record.clock_error_s), newest, newest_s, record.heard_s, saved)
    stack.note_entries(*history.journal_size(connection, record.id), now_s)
    return stack


def _note_old_log(connection: sa.Connection, stack: LiveStack, times_s: list[int], now_s: int) -> None:
    """The alarms in an old log are history, as those of imported files are."""
    old = stack.clock.note_old_readings(times_s, stack.newest_s, now_s)
    if old and old.is_log:
        stack.log_until_s = max(stack.log_until_s, old.last_s)
        if old.last_s > (stack.record.imported_until_s or 0):
            stack.facts.record = replace(stack.record, imported_until_s=old.last_s)
            change(connection, sites, stack.record.id, imported_until_s=old.last_s)


def _outlasts_old_log(stack: LiveStack, stored: AlarmRecord, now_s: int, hurry: bool) -> bool:
    """An alarm that stands when the log ends may be a present fault, seen with a wrong clock."""
    if not stored.imported or stored.raised_s > stack.log_until_s:
        return False
    old = stack.clock.old_readings
    is_arriving = old and old.started_s <= stored.recorded_s and not old.has_ended(now_s)
    return hurry or not is_arriving or now_s >= stored.recorded_s + _LONGEST_LOG_WAIT_S


def _stored_near(
    connection: sa.Connection, site_id: int, unwritten: list[np.ndarray], times_s: np.ndarray
) -> np.ndarray:
    around_s = np.concatenate([times_s - clocks.NEAR_S, times_s, times_s + clocks.NEAR_S])
    return np.concatenate([history.read_hours_of(connection, site_id, around_s), *unwritten])


def _clock_report(error_s: int | None) -> tuple[str, str]:
    if error_s is None:
        return "clock right again", "Its readings keep their own times."
    side = "ahead" if error_s > 0 else "behind"
    return "clock wrong", f"It is {abs(error_s):,} s {side}. Its readings are dated by their arrival."

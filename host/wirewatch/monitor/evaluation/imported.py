"""Judges imported history, whether or not a monitor is running. Its alarms are told to nobody."""

from collections.abc import Callable, Collection

import sqlalchemy as sa

from wirewatch.monitor.depot import Depot
from wirewatch.monitor.evaluation import snapshots
from wirewatch.monitor.evaluation.line_replay import LineReplay
from wirewatch.monitor.evaluation.stack_facts import StackFacts, by_line, read_facts
from wirewatch.monitor.store import history
from wirewatch.monitor.store.database import WritePacer, mark_changed
from wirewatch.monitor.store.schema import sites


def evaluate_history(
    depot: Depot, site_ids: Collection[int], on_readings: Callable[[int], object] = lambda _: None
) -> None:
    """Judge the readings that `sites.note_import` has noted, together with those of the neighbours.

    If this is interrupted, the next call does it again.
    """
    with depot.database.reading() as connection:
        lines = by_line(read_facts(connection, depot.now_s(), {}))
    for line in lines:
        if any(each.record.id in site_ids and each.record.imported_from_s is not None for each in line):
            _evaluate_line(depot, {stack.record.id: stack for stack in line}, on_readings)


def _evaluate_line(depot: Depot, stacks: dict[int, StackFacts], on_readings: Callable[[int], object]) -> None:
    changed_s = {
        site_id: from_s
        for site_id, each in stacks.items()
        if (from_s := each.record.imported_from_s) is not None
    }
    with depot.database.writing() as connection:
        replay = LineReplay(connection, stacks, history.newest_times(connection, stacks), changed_s)
    is_done, pacer = False, WritePacer()
    while not is_done:
        with depot.database.writing() as connection:
            count, is_done = replay.step(connection, depot.now_s())
            if is_done:
                _hand_over(connection, replay, depot.now_s())
        on_readings(count)
        pacer.pause_if_due()


def _hand_over(connection: sa.Connection, replay: LineReplay, now_s: int) -> None:
    """Leave the engine's state where a monitor will take it up."""
    replay.finish(connection, now_s)
    replay.reconcile(connection, now_s)
    snapshots.forget(connection, replay.stacks, min(replay.changed_s.values()), keep_s=replay.saved_s)
    snapshots.save(connection, replay.engine, replay.stacks.values(), replay.newest_s)
    of_line = sites.update().where(sites.c.id.in_(replay.stacks))
    connection.execute(of_line.values(imported_from_s=None, imports=sites.c.imports + 1))
    mark_changed(connection)

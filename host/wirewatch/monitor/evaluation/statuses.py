"""Each site's status from the data folder, for commands that run without a monitor."""

from wirewatch.alarms import StackStatus
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.evaluation.line_replay import LineReplay
from wirewatch.monitor.evaluation.stack_facts import by_line, read_facts
from wirewatch.monitor.store import history


def stored_statuses(depot: Depot) -> dict[int, StackStatus]:
    """By site, as of its newest reading. This writes nothing."""
    statuses: dict[int, StackStatus] = {}
    now_s = depot.now_s()
    with depot.database.snapshot() as connection:
        for line in by_line(read_facts(connection, now_s, {})):
            stacks = {stack.record.id: stack for stack in line}
            replay = LineReplay(
                connection, stacks, history.newest_times(connection, stacks), {}, writes=False
            )
            while not replay.step(connection, now_s)[1]:
                pass
            statuses |= {site_id: replay.engine.status(stack.key) for site_id, stack in stacks.items()}
    return statuses

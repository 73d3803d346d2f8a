"""An old log that comes through the broker wakes nobody, but a wire that may still be down is told."""

import numpy as np
import pytest

from tests.host.monitor.rig import (
    BY,
    DAY_S,
    HOUR_S,
    NOON_S,
    add_sites,
    as_json,
    broken,
    calm,
    join,
    stored_times,
)
from tests.host.monitor.servers import eventually

OLD_S = NOON_S - 200 * DAY_S
FALL_S = OLD_S + 2 * HOUR_S
FALLEN = np.concatenate([calm(OLD_S, FALL_S), broken(FALL_S, FALL_S + HOUR_S)])
REPAIRED = np.concatenate([FALLEN, calm(FALL_S + HOUR_S, FALL_S + 2 * HOUR_S)])


def faults(depot):
    return [alarm for alarm in depot.alarms.find() if alarm.kind != "offline"]


def publish(monitor, logger, readings, size):
    """The monitor has no time to finish its other jobs between these messages."""
    count = monitor.health().readings + len(readings)
    for start in range(0, len(readings), size):
        logger.publish(as_json(readings[start : start + size]))
    eventually(lambda: monitor.health().readings == count)


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("has_newer_readings", [False, True])
def test_a_break_that_was_repaired_is_history(depot, monitor, clock, webhook, size, has_newer_readings):
    (site_id,) = add_sites(depot, "a")
    depot.channels.add("crew", webhook.url, by=BY)
    monitor.preload({"a": calm(NOON_S - HOUR_S * has_newer_readings, NOON_S)})
    with join(monitor, "a", "logger") as logger:
        publish(monitor, logger, FALLEN, size)
        clock.now_s += 1
        publish(monitor, logger, REPAIRED[len(FALLEN) :], size)
    monitor.catch_up()
    (alarm,) = faults(depot)
    assert (alarm.kind, alarm.imported, alarm.raised_s) == ("break", True, pytest.approx(FALL_S, abs=30))
    assert stored_times(depot, site_id)[: len(REPAIRED)] == REPAIRED["time_s"].tolist()
    assert webhook.tries == 0


def test_a_break_that_stands_at_the_end_of_a_log_is_told(depot, monitor, clock, webhook):
    add_sites(depot, "a")
    depot.channels.add("crew", webhook.url, by=BY)
    with join(monitor, "a", "logger") as logger:
        publish(monitor, logger, FALLEN, 100)
    clock.now_s += 4
    eventually(lambda: webhook.titles == ["Wirewatch URGENT: break on a"])


def test_a_logger_whose_clock_was_always_months_behind_is_watched(depot, evaluator, clock):
    add_sites(depot, "a", "neighbour")
    evaluator.preload({"neighbour": calm(NOON_S - HOUR_S, NOON_S)})
    for part in np.split(FALLEN[200:250], 5):
        clock.now_s += 300
        evaluator.preload({"a": part})
    (alarm,) = faults(depot)
    assert (alarm.kind, alarm.imported, alarm.cleared_s) == ("break", False, None)

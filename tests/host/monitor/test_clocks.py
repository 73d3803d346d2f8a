"""Senders whose clocks are wrong."""

import numpy as np
import pytest

from tests.host.monitor.rig import (
    BY,
    DAY_S,
    HOUR_S,
    NOON_S,
    add_sites,
    broken,
    calm,
    stored_times,
    trained_model,
)
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store.packing import REDATED

YEAR_2000_S = 946_684_800
FAULTS = {
    "back 90 s": lambda times_s: times_s - 90,
    "back an hour": lambda times_s: times_s - HOUR_S,
    "back an hour and a bit": lambda times_s: times_s - HOUR_S - 7,
    "back before the history": lambda times_s: times_s - 3 * DAY_S,
    "back a year": lambda times_s: times_s - 365 * DAY_S,
    "reset": lambda times_s: times_s - NOON_S + YEAR_2000_S,
    "stuck": lambda times_s: NOON_S - 30,
    "in local time": lambda times_s: times_s + 8 * HOUR_S,
    "a year ahead": lambda times_s: times_s + 365 * DAY_S,
}


@pytest.fixture
def send(evaluator, clock):
    def send(make, fault=lambda times_s: times_s, duration_s=120, device="a"):
        readings = make(clock.now_s, clock.now_s + duration_s)
        clock.now_s += duration_s
        readings["time_s"] = fault(readings["time_s"])
        evaluator.preload({device: readings})

    return send


def faults(depot):
    return [alarm for alarm in depot.alarms.find() if alarm.kind != "offline"]


@pytest.mark.parametrize("uploads_before", [0, 3])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fall_is_judged_by_its_arrival(depot, evaluator, site_id, send, clock, fault, uploads_before):
    for _ in range(uploads_before):
        send(calm, FAULTS[fault])
    assert faults(depot) == []
    send(broken, FAULTS[fault])
    (alarm,) = faults(depot)
    assert (alarm.kind, alarm.cleared_s) == ("break", None)
    assert clock.now_s - 120 <= alarm.raised_s <= clock.now_s
    assert len(stored_times(depot, site_id)) == 2880 + 4 * (uploads_before + 1)
    assert (depot.history.readings(site_id)["flags"][-4:] == REDATED).all()
    assert evaluator.view(site_id).record.clock_error_s is not None


@pytest.mark.parametrize("fault", ["back an hour", "back an hour and a bit", "stuck", "in local time"])
def test_a_clock_that_is_put_right_is_reported_and_raises_no_alarm(
    depot, evaluator, site_id, send, clock, fault
):
    for _ in range(12):
        send(calm, FAULTS[fault], 600)
    corrected_s = clock.now_s
    send(calm, duration_s=2 * HOUR_S)
    view = evaluator.view(site_id)
    assert (view.state, view.record.clock_error_s, faults(depot)) == ("healthy", None, [])
    assert stored_times(depot, site_id)[-239:] == list(range(corrected_s + 30, clock.now_s, 30))
    trail = [event.action for event in depot.audit.find(site_id) if "clock" in event.action]
    assert trail == ["clock right again", "clock wrong"]


def test_a_stuck_clock_is_judged_even_while_no_time_passes(depot, evaluator, site_id):
    for reading in np.split(broken(NOON_S, NOON_S + 120), 4):
        reading["time_s"] = NOON_S - 30
        evaluator.preload({"a": reading})
    assert [(alarm.kind, alarm.cleared_s) for alarm in faults(depot)] == [("break", None)]


def test_a_backlog_in_small_messages_keeps_its_times(depot, evaluator, site_id, clock):
    clock.now_s += 4 * HOUR_S
    readings = np.concatenate([calm(NOON_S, clock.now_s - 120), broken(clock.now_s - 120, clock.now_s)])
    for part in [readings[-6:], *np.split(readings, 24)]:
        clock.now_s += 10
        evaluator.preload({"a": part})
        assert evaluator.view(site_id).state == "alarm"
    assert stored_times(depot, site_id)[2880:] == readings["time_s"].tolist()
    assert len(faults(depot)) == 1


def test_a_logger_that_reads_twice_a_second_keeps_one_reading_of_each(depot, evaluator, site_id):
    readings = calm(NOON_S, NOON_S + 300)
    readings["time_s"] = NOON_S - 5 + np.arange(10) // 2
    evaluator.preload({"a": readings})
    assert stored_times(depot, site_id)[2880:] == list(range(NOON_S - 5, NOON_S))


@pytest.mark.parametrize("time_s", [0, YEAR_2000_S, NOON_S - 15 * 365 * DAY_S, 2**32 - 1])
def test_one_wild_time_on_a_new_site_harms_no_other(depot, clock, time_s):
    wild_id, silent_id = add_sites(depot, "wild", "silent")
    depot.models.ship(depot.models.add({"wild": trained_model()}, by=BY), by=BY)
    reading = calm(NOON_S, NOON_S + 30)
    reading["time_s"] = time_s
    for readings in (reading, calm(NOON_S + HOUR_S - 600, NOON_S + HOUR_S)):
        with Monitor(depot, None) as monitor:
            monitor.preload({"wild": readings})
            clock.now_s += HOUR_S
            monitor.catch_up()
            assert monitor.health().problems == []
    assert [alarm.kind for alarm in depot.alarms.find(silent_id)] == ["offline"]
    assert (len(stored_times(depot, wild_id)), faults(depot)) == (21, [])

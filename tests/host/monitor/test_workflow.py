import numpy as np
import pytest
import sqlalchemy as sa

from tests.host.monitor.rig import (
    BY,
    DAY_S,
    HOUR_S,
    NOON_S,
    add_sites,
    broken,
    calm,
    site,
    stored_times,
    trained_model,
)
from wirewatch.alarms import Alarm
from wirewatch.errors import InputError
from wirewatch.monitor.evaluation import alarm_log
from wirewatch.monitor.rollout.healthy_readings import healthy_readings
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store.records import NotFoundError
from wirewatch.monitor.store.schema import alarms
from wirewatch.training import train


@pytest.fixture
def database_url(either_database):
    return either_database


@pytest.fixture
def run(evaluator, clock):
    def run(hours, offset_mm=0, device="a"):
        clock.now_s += round(hours * HOUR_S)
        evaluator.preload({device: calm(clock.now_s - round(hours * HOUR_S), clock.now_s, offset_mm)})

    return run


def faults(depot):
    """The monitor may or may not notice the silence when the clock jumps."""
    return [alarm.kind for alarm in depot.alarms.find() if alarm.kind != "offline"]


def actions(depot, **about):
    return [event.action for event in reversed(depot.audit.find(**about))]


def test_an_alarm_and_its_trail_survive_a_restart(depot, clock):
    (site_id,) = add_sites(depot, "a")
    with Monitor(depot, None) as monitor:
        monitor.preload(
            {"a": np.concatenate([calm(NOON_S - DAY_S, NOON_S - 600), broken(NOON_S - 600, NOON_S)])}
        )
    (alarm,) = depot.alarms.find(open_only=True)
    comment = "'); DROP TABLE alarms; -- <b>\0"
    depot.alarms.acknowledge(alarm.id, by="first", comment=comment)
    depot.alarms.acknowledge(alarm.id, by="second")
    depot.alarms.shelve(alarm.id, NOON_S + DAY_S, by=BY)
    depot.alarms.close(alarm.id, "a tree", by=BY)
    with Monitor(depot, None) as monitor:
        assert monitor.view(site_id).state == "alarm"  # closing does not mend the wire
        clock.now_s += 6 * HOUR_S
        monitor.preload({"a": calm(NOON_S, clock.now_s)})
        assert (monitor.view(site_id).state, monitor.view(site_id).alarms) == ("learning", [])
    alarm = depot.alarms.get(alarm.id)
    assert (alarm.urgent, alarm.acknowledged_by, alarm.cause) == (True, "first", "a tree")
    trail = [action for action in actions(depot, alarm_id=alarm.id) if action not in ("renamed", "worsened")]
    assert trail == ["raised", "acknowledged", "acknowledged", "shelved", "closed", "cleared"]
    assert comment[:-1] + "?" in [event.detail for event in depot.audit.find(alarm_id=alarm.id)]


def test_a_cleared_alarm_stays_open_until_its_cause_is_given(depot, site_id, run):
    run(2, 90)
    run(6)
    (alarm,) = depot.alarms.find(open_only=True)
    assert (alarm.kind, alarm.cleared_s is None) == ("aging", False)
    with pytest.raises(InputError, match="give a cause"):
        depot.alarms.close(alarm.id, " ", by=BY)
    depot.alarms.close(alarm.id, "a slipped clamp", by=BY, verdict="real")
    assert (alarm.verdict, depot.alarms.get(alarm.id).verdict) == ("unknown", "real")
    depot.alarms.set_verdict(alarm.id, "false", by=BY)
    assert depot.alarms.get(alarm.id).verdict == "false"
    assert depot.alarms.find(open_only=True) == []
    with pytest.raises(InputError, match="already closed"):
        depot.alarms.shelve(alarm.id, NOON_S + 2 * DAY_S, by=BY)


def test_silence_never_shows_as_healthy(depot, evaluator, site_id, run, clock):
    (unheard,) = add_sites(depot, "unheard")
    evaluator.catch_up()
    assert [view.state for view in evaluator.overview()] == ["healthy", "silent"]
    clock.now_s += 21 * 60
    assert evaluator.view(site_id).state == "silent"
    evaluator.preload({"a": calm(NOON_S - 60, NOON_S)})  # a logger stuck on its last readings
    assert {(alarm.site_id, alarm.kind) for alarm in depot.alarms.find()} == {
        (site_id, "offline"),
        (unheard, "offline"),
    }
    run(0.1)
    assert evaluator.view(site_id).state == "healthy"
    assert [alarm.cause for alarm in depot.alarms.find(site_id)] == ["reporting again"]


def test_a_device_that_is_sending_an_old_backlog_is_not_offline(depot, evaluator, site_id, clock):
    clock.now_s += 3 * DAY_S
    evaluator.catch_up()
    for start_s in range(NOON_S, NOON_S + 3 * HOUR_S, HOUR_S):
        evaluator.preload({"a": calm(start_s, start_s + HOUR_S)})
    assert [(alarm.kind, alarm.cleared_s is None) for alarm in depot.alarms.find()] == [("offline", False)]


def test_other_work_takes_no_baseline(depot, evaluator, site_id, run):
    depot.work.start([site_id], NOON_S + HOUR_S, False, by=BY)
    run(30, 90)
    assert evaluator.view(site_id).state == "alarm"


@pytest.mark.parametrize("dealt", ["closed", "shelved"])
def test_an_aging_alarm_that_was_set_aside_hides_no_break_or_jam(
    depot, evaluator, site_id, run, clock, dealt
):
    run(2, 90)
    (aging,) = depot.alarms.find(open_only=True)
    if dealt == "closed":
        depot.alarms.close(aging.id, "new wire", by=BY)
    else:
        depot.alarms.shelve(aging.id, NOON_S + 30 * DAY_S, by=BY)
    run(1, 1500)
    with depot.database.writing() as connection:
        jam = Alarm(
            "a",
            connection.scalar(sa.select(alarms.c.number).where(alarms.c.id == aging.id)),
            "jam",
            NOON_S,
            None,
            (),
            False,
        )
        alarm_log.save(connection, depot.sites.get(site_id), jam, clock.now_s)
    found = {
        (alarm.kind, alarm.closed_s, alarm.shelved_until_s) for alarm in depot.alarms.find(open_only=True)
    }
    assert found == {("jam", None, None), ("break", None, None)}


def test_a_model_trained_elsewhere_keeps_the_baseline_and_the_alarm(depot, evaluator, site_id, run, clock):
    run(72, 90)
    crept = train({"a": calm(NOON_S + DAY_S, clock.now_s, 90)}, {"a": site("a")}).models
    depot.models.ship(depot.models.add(crept, by=BY), by=BY)
    run(30, 90)
    view = evaluator.view(site_id)
    assert (view.state, view.status.total_creep_mm) == ("alarm", pytest.approx(90, abs=15))


def test_accepted_creep_clears_the_alarm_and_stays_in_the_total(depot, evaluator, site_id, run):
    run(72, 90)
    creep_mm = evaluator.view(site_id).status.total_creep_mm
    assert creep_mm > 40
    depot.work.accept_level(site_id, by=BY, comment="new wire")
    run(6, 90)
    view = evaluator.view(site_id)
    assert (view.state, len(faults(depot))) == ("healthy", 1)
    assert view.status.total_creep_mm == pytest.approx(creep_mm, abs=25)


def test_retraining_after_a_new_baseline_raises_no_alarm_and_keeps_the_creep(depot, evaluator, site_id, run):
    run(72, 90)
    depot.work.accept_level(site_id, by=BY)
    run(50, 90)
    assert depot.models.train(by=BY) == {}
    shipment_id = depot.models.ship([depot.models.candidates()[0].id], by=BY)
    run(30, 90)
    assert evaluator.view(site_id).status.total_creep_mm == pytest.approx(90, abs=15)
    depot.shipments.roll_back(shipment_id, by=BY)
    run(30, 90)
    assert evaluator.view(site_id).status.total_creep_mm == pytest.approx(90, abs=15)
    assert len(faults(depot)) == 1


def test_a_break_cannot_be_accepted_as_creep(depot, site_id, run):
    run(1, 1500)
    with pytest.raises(InputError, match="standing break alarm"):
        depot.work.accept_level(site_id, by=BY)


def test_a_new_device_keeps_the_history_and_raises_no_alarm(depot, evaluator, site_id, run):
    depot.sites.replace_device(site_id, "b", by=BY)
    run(6, device="b")
    assert stored_times(depot, site_id) == list(range(NOON_S - DAY_S, NOON_S + 6 * HOUR_S, 30))
    assert (evaluator.view(site_id).state, faults(depot)) == ("healthy", [])
    with pytest.raises(InputError, match="a was replaced by b"):
        depot.sites.import_({"c": site("c"), "a": site("a")}, by=BY)
    assert [record.site.device for record in depot.sites.all()] == ["b"]


def test_a_retired_site_keeps_its_history_and_can_come_back(depot, evaluator, site_id, run):
    run(2, 90)
    depot.sites.retire(site_id, by=BY)
    evaluator.catch_up()
    assert (evaluator.overview(), depot.alarms.find(open_only=True)) == ([], [])
    depot.sites.reinstate(site_id, by=BY)
    run(2)
    run(1, 1500)
    assert faults(depot) == ["break", "aging"]
    assert len(stored_times(depot, site_id)) == 29 * 120


def test_training_leaves_out_faults_and_compares_with_the_running_model(depot, site_id, run):
    add_sites(depot, "empty")
    run(12)
    run(3, 90)
    run(12)
    readings = healthy_readings(depot.database, site_id)
    assert len(readings) > 36 * 120
    assert abs(readings["displacement_mm"] - site("a").length_mm(readings["temperature_c"])).max() < 2
    assert list(depot.models.train(by=BY)) == ["empty"]
    (candidate,) = depot.models.candidates()
    assert max(candidate.error_mm, candidate.running_error_mm) < 3
    assert depot.models.running(site_id).version == trained_model().version


@pytest.mark.parametrize("number", [0, 99, -1, 10**30])
def test_unknown_numbers_are_named(depot, number):
    for get in (
        depot.sites.get,
        depot.alarms.get,
        depot.shipments.get,
        depot.models.get,
        depot.channels.test,
    ):
        with pytest.raises(NotFoundError, match=str(number)):
            get(number)

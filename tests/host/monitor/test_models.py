"""Models are checked against readings, and a new site gets its own."""

import pytest

from tests.host.monitor.rig import BY, DAY_S, HOUR_S, NOON_S, add_sites, calm, site, trained_model
from tests.host.monitor.servers import eventually
from wirewatch.errors import InputError
from wirewatch.monitor.new_sites import NewSiteTrainer
from wirewatch.monitor.rollout.healthy_readings import healthy_readings
from wirewatch.monitor.store.baselines import read_baselines
from wirewatch.training import train
from wirewatch_sim.line.line import simulate
from wirewatch_sim.line.scenario import Scenario


@pytest.fixture(scope="module")
def too_high():
    return train({"any": calm(NOON_S - 2 * DAY_S, NOON_S, offset_mm=300)}, {"any": site("any")}).models["any"]


def report(monitor, clock, seconds, *devices):
    start_s, clock.now_s = clock.now_s, clock.now_s + seconds
    monitor.preload({device: calm(start_s, clock.now_s)[::4] for device in devices})


def test_a_model_that_misses_the_recent_readings_does_not_go_out(depot, evaluator, clock, too_high):
    add_sites(depot, "a", "b")
    report(evaluator, clock, DAY_S, "a", "b")
    bad, good = depot.models.add({"a": too_high, "b": trained_model()}, by=BY)
    with pytest.raises(InputError, match=r"a: the model misses the site's recent readings by (29|30)\d mm"):
        depot.models.ship([bad], by=BY)
    shipment = depot.shipments.get(depot.models.ship([bad, good], by=BY))
    assert [delivery.state for delivery in shipment.deliveries] == ["skipped", "applied"]
    assert [record.model_id for record in depot.sites.all()] == [None, good]
    with pytest.raises(InputError, match="already been shipped"):
        depot.models.ship([good], by=BY)
    depot.models.ship([bad], by=BY, unchecked=True)
    assert depot.sites.of_device("a").model_id == bad


def test_a_trial_is_judged_by_its_residuals(depot, evaluator, clock, too_high):
    add_sites(depot, "a", "b")
    good = depot.models.ship(depot.models.add({"a": trained_model()}, by=BY), by=BY)
    bad = depot.models.ship(depot.models.add({"b": too_high}, by=BY), by=BY)
    report(evaluator, clock, 660, "a", "b")
    assert [depot.shipments.get(number).state for number in (good, bad)] == ["released", "halted"]
    assert depot.shipments.get(bad).detail.startswith("b: the model misses")
    depot.shipments.roll_back(bad, by=BY)
    report(evaluator, clock, DAY_S, "a", "b")
    depot.models.ship(depot.models.add({"b": trained_model()}, by=BY), by=BY)
    report(evaluator, clock, 2 * DAY_S, "a", "b")
    assert [view.state for view in evaluator.overview()] == ["healthy", "healthy"]


def test_a_fault_during_the_first_trial_does_not_cost_the_baseline(depot, evaluator, clock):
    (site_id,) = add_sites(depot, "a")
    report(evaluator, clock, 3 * HOUR_S, "a")
    number = depot.models.ship(depot.models.add({"a": trained_model()}, by=BY), by=BY)
    clock.now_s += DAY_S
    evaluator.preload({"a": calm(clock.now_s - DAY_S, clock.now_s, offset_mm=90)})
    assert depot.shipments.get(number).state == "halted"
    depot.shipments.roll_back(number, by=BY)
    with depot.database.reading() as connection:
        assert read_baselines(connection, [site_id])[site_id] == [trained_model().baseline]


def test_retraining_one_site_gives_the_model_that_training_its_line_gives(depot, evaluator, clock):
    line = simulate(Scenario(devices=6, training_days=3, watch_days=1), faults=[])
    clock.now_s = line.scenario.watch_start_s
    depot.sites.import_(line.sites, by=BY)
    evaluator.preload({device: log[::4].copy() for device, log in line.healthy().items()})
    record = depot.sites.all()[2]
    stored = {each.site.device: healthy_readings(depot.database, each.id) for each in depot.sites.all()}
    assert depot.models.train([record.id], by=BY) == {}
    (candidate,) = depot.models.candidates()
    device = record.site.device
    assert depot.models.get(candidate.id) == train(stored, line.sites).models[device]
    assert depot.models.get(candidate.id) != train({device: stored[device]}, line.sites).models[device]


def test_a_new_site_is_trained_after_a_day_and_after_a_fortnight(depot, evaluator, clock):
    site_id, _ = add_sites(depot, "a", "taken-over")
    report(evaluator, clock, 20 * HOUR_S, "a", "taken-over")
    depot.set_policy(by=BY, train_automatically=True)
    NewSiteTrainer(depot).train_those_due()
    assert depot.shipments.all() == []

    report(evaluator, clock, 5 * HOUR_S, "a", "taken-over")
    first = eventually(lambda: depot.models.running(site_id))
    depot.set_policy(by=BY, train_automatically=False)
    depot.models.ship(depot.models.add({"taken-over": trained_model()}, by=BY), by=BY)
    trained_days = []
    for days in (12, 2, 15):
        report(evaluator, clock, days * DAY_S, "a", "taken-over")
        depot.set_policy(by=BY, train_automatically=True)
        NewSiteTrainer(depot).train_those_due()
        depot.set_policy(by=BY, train_automatically=False)
        trained_days.append(
            round((depot.models.running(site_id).summary.last_s - first.summary.first_s) / DAY_S)
        )
    assert trained_days == [1, 15, 15]
    assert [(each.by, len(each.deliveries)) for each in depot.shipments.all()] == [
        ("monitor", 1),
        (BY, 1),
        ("monitor", 2),
    ]
    assert {alarm.kind for alarm in depot.alarms.find()} <= {"offline"}  # the clock jumps

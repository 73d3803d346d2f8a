import json
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.host.watching import DAY_S, SCENARIO, START_S, healthy_line, models, shifted, watched
from tests.scoring import KnownLine
from wirewatch.errors import InputError
from wirewatch.model import StackModel, load_models, save_models
from wirewatch.replay import replay
from wirewatch.training import model_error_mm, train
from wirewatch.training.curve import fit_network
from wirewatch.work import Work
from wirewatch_sim.line.scenario import Scenario


def log():
    return healthy_line().healthy["w01"].copy()


def elapsed_days(readings):
    return (readings["time_s"] - SCENARIO.start_s) / DAY_S


def changed(column, change):
    readings = log()
    readings[column] = change(readings[column], elapsed_days(readings))
    return readings


def curve_error_to_truth_mm(model):
    expected_mm = replay({"w01": watched(10)}, None, {"w01": model}).curves["w01"].expected_mm
    return np.sqrt(np.mean((expected_mm - healthy_line().true_mm["w01"]) ** 2))


def test_the_network_learns_the_sun_and_quantising_costs_nothing():
    line = KnownLine.simulate(Scenario(seed=2, devices=1, training_days=7, watch_days=1, faults=()))
    model = train(line.healthy, line.sites).models["w01"]
    assert model.summary.pruned_error_mm < 0.7 * model.summary.line_error_mm
    assert model.summary.quantised_error_mm == pytest.approx(model.summary.pruned_error_mm, abs=0.02)
    assert model.warnings == ()


def test_rules_that_never_fire_are_pruned_at_little_cost():
    random = np.random.default_rng(0)
    inputs = random.uniform(-1, 1, (2000, 1)) * (1, 1, 1) + random.normal(0, 0.05, (2000, 3))
    target_mm = 30 * np.cos(3 * inputs[:, 0])
    unpruned, pruned = fit_network(inputs, target_mm, np.ones(2000), np.arange(2000) % 4)
    assert pruned.enabled.sum() < unpruned.enabled.sum()
    assert np.std(pruned.output_mm(inputs) - target_mm) < 1


@pytest.mark.parametrize(
    ("readings", "has_site", "error_mm"),
    [
        pytest.param(log, True, 3, id="whole"),
        pytest.param(log, False, 3, id="no site"),
        pytest.param(lambda: log()[:2880], True, 6, id="one day"),
        pytest.param(lambda: log()[::30], True, 5, id="every 15 min"),
        pytest.param(lambda: log()[:2880:30], False, 12, id="one day, every 15 min, no site"),
        pytest.param(lambda: log()[elapsed_days(log()) % 1.3 < 0.8], True, 3, id="gaps"),
        pytest.param(lambda: changed("vibration_mm", lambda *_: np.nan), True, 8, id="no vibration"),
    ],
)
def test_any_reasonable_log_gives_a_good_curve_and_no_false_alarm(readings, has_site, error_mm):
    model = train({"w01": readings()}, healthy_line().sites if has_site else None).models["w01"]
    assert curve_error_to_truth_mm(model) < error_mm
    assert replay({"w01": watched(10)}, None, {"w01": model}).alarms == []


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda mm, days: mm + 60 * (days > 4.3), "jumped \\+[56][0-9] mm"),
        (lambda mm, days: mm + 6 * days, "crept \\+[34][0-9] mm"),
        (lambda mm, days: np.where((days > 3.2) & (days < 3.45), 3900, mm), "jumped"),
        (lambda mm, days: np.where((days > 3) & (days < 4), mm[days > 3][0], mm), "Look for a jam"),
    ],
    ids=["step", "creep", "break", "jam"],
)
def test_a_fault_in_the_log_is_reported_and_not_learned(change, warning):
    model = train({"w01": changed("displacement_mm", change)}, healthy_line().sites).models["w01"]
    assert any(np.char.startswith(model.warnings, "Not healthy"))
    assert re.search(warning, " ".join(model.warnings))
    assert curve_error_to_truth_mm(model) < 6
    assert model.summary.smallest_step_mm < 1.5 * models()["w01"].summary.smallest_step_mm


@pytest.mark.parametrize(
    ("readings", "cause"),
    [
        (lambda: log()[:1000], "needs a whole day"),
        (lambda: log()[:0], "needs a whole day"),
        (lambda: changed("temperature_c", lambda *_: 12.0), "frozen"),
        (lambda: changed("displacement_mm", lambda mm, _: 4000 - mm), "backwards"),
        (lambda: changed("displacement_mm", lambda *_: 1000.0), "jammed"),
        (lambda: changed("displacement_mm", lambda mm, _: 1000 * mm), "another unit"),
    ],
)
def test_a_hopeless_log_names_its_cause_and_spares_the_other_devices(readings, cause):
    training = train({"w01": readings(), "w02": healthy_line().healthy["w02"]}, healthy_line().sites)
    assert list(training.models) == ["w02"]
    assert cause in training.failures["w01"]


def test_retraining_on_crept_readings_keeps_the_commissioning_baseline():
    sites, crept = healthy_line().sites, shifted(watched(10), 40, 0)
    retrained = train({"w01": crept[: 7 * 2880]}, sites, models()).models
    again = train({"w01": crept[: 7 * 2880]}, sites, retrained).models
    assert again["w01"].baseline == models()["w01"].baseline
    assert re.search(r"The level is \+(3[6-9]|4[0-4]) mm from the baseline", again["w01"].warnings[-1])
    assert model_error_mm(again["w01"], crept)[0] == pytest.approx(40, abs=4)
    assert [alarm.kind for alarm in replay({"w01": crept[7 * 2880 :]}, sites, again).alarms] == ["aging"]


def test_another_sites_model_of_the_same_name_hands_on_no_baseline():
    sites = {
        "w01": replace(
            healthy_line().sites["w01"], anchor_distance_m=healthy_line().sites["w01"].anchor_distance_m + 10
        )
    }
    model = train({"w01": shifted(watched(7), 300, 0)}, sites, models()).models["w01"]
    assert model.baseline.length_mm > models()["w01"].baseline.length_mm + 100
    assert "another site" in model.warnings[-1]


def test_a_renamed_line_keeps_the_baseline_and_a_re_tensioning_does_not():
    sites, log = (
        {"w01": replace(healthy_line().sites["w01"], line="renamed")},
        {"w01": shifted(watched(4), -300, 0)},
    )
    assert train(log, sites, models()).models["w01"].baseline == models()["w01"].baseline
    work = {"w01": [Work(START_S - 7200, START_S - 1, retensioning=True)]}
    assert train(log, sites, models(), work=work).models["w01"].baseline.since_s == START_S


def test_a_long_log_is_trained_on_its_first_healthy_stretch():
    line = KnownLine.simulate(replace(SCENARIO, devices=1, training_days=60, watch_days=1, period_s=120))
    readings = line.healthy["w01"]
    readings["displacement_mm"] += 80 * (np.abs(elapsed_days(readings) - 11) < 2)
    model = train({"w01": readings}, line.sites).models["w01"]
    days = (np.array([model.summary.first_s, model.summary.last_s]) - SCENARIO.start_s) / DAY_S
    assert (days.round().tolist(), model.warnings) == ([14, 28], ())


def test_planned_work_is_left_out():
    readings = changed("displacement_mm", lambda mm, days: mm - 200 * (np.abs(days - 3) < 0.2))
    work = {"w01": [Work(int(SCENARIO.start_s + 2.7 * DAY_S), int(SCENARIO.start_s + 3.3 * DAY_S))]}
    assert train({"w01": readings}, healthy_line().sites, work=work).models["w01"].warnings == ()


def test_models_survive_their_files(tmp_path):
    save_models(models(), tmp_path)
    assert {name: model.to_json() for name, model in load_models(tmp_path).items()} == {
        name: model.to_json() for name, model in models().items()
    }


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 3}, "has format 3"),
        ({"block": "V1AB"}, "bytes, not 3"),
        ({"block": "?"}, "block"),
        ({"slope_error": -1}, "slope_error"),
        ({"format_version": 1}, "format 1 is damaged"),
        ({"device": "../w01"}, "cannot name a device"),
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        StackModel.from_json(json.dumps(json.loads(models()["w01"].to_json()) | changes))

from dataclasses import replace

import numpy as np
import pytest

from tests.host.watching import (
    DAY_S,
    START_S,
    alarms_of,
    during,
    healthy_line,
    hours,
    models,
    shifted,
    watched,
)
from tests.scoring import KnownLine, score_replay
from wirewatch.replay import replay
from wirewatch.training import train
from wirewatch_sim.line.scenario import Scenario


def jammed(readings, first_h, last_h):
    true_mm = healthy_line().true_mm["w01"][: len(readings)]
    stuck = during(readings, first_h, last_h)
    readings["displacement_mm"][stuck] += true_mm[stuck][0] - true_mm[stuck]
    return readings


def grounded(readings, first_h, last_h=np.inf):
    readings["displacement_mm"][during(readings, first_h, last_h)] = healthy_line().sites["w01"].max_length_mm
    return readings


@pytest.mark.parametrize("sheltered", [True, False])
def test_a_line_of_mixed_faults_is_caught_named_and_held_with_no_false_alarm(sheltered):
    line = KnownLine.simulate(Scenario(seed=21, devices=6, sheltered=sheltered, training_days=10))
    score = score_replay(line, replay(line.watch, line.sites, train(line.healthy, line.sites).models))
    assert score.faults >= 12
    assert (score.missed, score.false_alarms) == ([], [])
    assert (score.named_right, score.held) == (score.faults, score.faults)
    assert score.alarms_per_fault <= 1.2
    assert score.rmse_mm < (2.5 if sheltered else 3.8)


def test_a_step_is_reported_with_its_size_and_time_and_clears_only_after_repair():
    (alarm,) = alarms_of(shifted(watched(8), 60, 26, 150))
    assert alarm.kind == "aging"
    assert 26 + 10 / 60 <= hours(alarm.raised_s) <= 26.5
    assert 150 < hours(alarm.cleared_s) < 154
    assert float(alarm.evidence.split(" mm")[0].split()[-1]) == pytest.approx(60, abs=6)
    assert "2024-05-09 02:0" in alarm.evidence


@pytest.mark.parametrize(("size_mm", "minutes"), [(12, 600), (150, 4)])
def test_nothing_under_twenty_millimetres_or_ten_minutes_alarms(size_mm, minutes):
    assert alarms_of(shifted(watched(), size_mm, 26, 26 + minutes / 60)) == []


def test_creep_is_caught_before_thirty_millimetres_and_its_evidence_grows():
    readings = watched(10)
    readings["displacement_mm"] += 7 * (readings["time_s"] - START_S) / DAY_S
    (alarm,) = alarms_of(readings)
    assert (alarm.kind, alarm.cleared_s) == ("aging", None)
    assert 7 * hours(alarm.raised_s) / 24 < 30
    assert int(alarm.evidence.split()[3]) > 45


def test_a_jam_makes_one_alarm_that_stands_while_the_curve_crosses_the_stuck_weights():
    (alarm,) = alarms_of(jammed(watched(6), 20, 92))
    assert alarm.kind == "jam"
    assert 92 < hours(alarm.cleared_s) < 110


def test_a_break_alarms_on_the_reading_that_shows_it():
    (alarm,) = alarms_of(grounded(watched(), 30, 36))
    assert (alarm.kind, alarm.urgent) == ("break", True)
    assert hours(alarm.raised_s) - 30 <= 30 / 3600
    assert 36 < hours(alarm.cleared_s) < 37


def test_a_fall_that_stops_short_of_the_ground_needs_a_second_reading():
    assert alarms_of(shifted(watched(), 900, 30, 30 + 30 / 3600)) == []
    (alarm,) = alarms_of(shifted(watched(), 900, 30))
    assert (alarm.kind, alarm.cleared_s) == ("break", None)
    assert hours(alarm.raised_s) - 30 <= 60 / 3600


def test_new_faults_during_a_standing_alarm_raise_their_own():
    readings = grounded(shifted(shifted(jammed(watched(7), 70, 110), 50, 10), 50, 40), 150)
    alarms = alarms_of(readings)
    assert [alarm.kind for alarm in alarms] == ["aging", "aging", "jam", "break"]
    assert [alarm.cleared_s is None for alarm in alarms] == [True, True, False, True]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("temperature_c", 130),
        ("temperature_c", np.nan),
        ("temperature_c", 0),
        ("temperature_c", 60),
        ("displacement_mm", np.nan),
        ("displacement_mm", 0),
        ("displacement_mm", 9999),
    ],
)
def test_a_failed_sensor_makes_one_sensor_alarm(column, value):
    readings = watched()
    readings[column][during(readings, 20, 50)] = value
    (alarm,) = alarms_of(readings)
    assert alarm.kind == "sensor"
    assert hours(alarm.raised_s) < 21
    assert 50 < hours(alarm.cleared_s) < 52


def test_a_dead_encoder_is_told_from_a_jam():
    readings = watched()
    dead = during(readings, 20)
    readings["displacement_mm"][dead], readings["vibration_mm"][dead] = (
        readings["displacement_mm"][dead][0],
        0,
    )
    assert [alarm.kind for alarm in alarms_of(readings)] == ["sensor"]


def test_a_reversed_rope_sharpens_to_a_sensor_alarm():
    readings = watched(4)
    reversed_ = during(readings, 20)
    true_mm = healthy_line().true_mm["w01"][: len(readings)][reversed_]
    readings["displacement_mm"][reversed_] -= 2 * (true_mm - true_mm[0])
    (alarm,) = alarms_of(readings)
    assert (alarm.kind, alarm.cleared_s) == ("sensor", None)
    assert "backwards" in alarm.evidence


@pytest.mark.parametrize(("end", "word"), [("max_length_mm", "ground"), ("min_length_mm", "top")])
def test_weights_near_an_end_of_their_travel_make_one_alarm_over_several_days(end, word):
    readings, true_mm = watched(3), healthy_line().true_mm["w01"][: 3 * 2880]
    limit_mm = true_mm.max() + 30 if word == "ground" else true_mm.min() - 20
    sites = {"w01": replace(healthy_line().sites["w01"], **{end: limit_mm})}
    (alarm,) = replay({"w01": readings}, sites, models()).alarms
    assert (alarm.kind, alarm.urgent) == ("travel", False)
    assert word in alarm.evidence


def test_silence_is_offline_and_wakes_someone_only_after_a_sudden_movement():
    gap = watched()
    (alarm,) = alarms_of(gap[~during(gap, 10, 12)])
    assert (alarm.kind, alarm.urgent) == ("offline", False)
    assert (hours(alarm.raised_s), hours(alarm.cleared_s)) == pytest.approx((10 + 1 / 3, 12), abs=0.01)

    torn_off = shifted(watched(), 700, 10 - 30 / 3600)
    readings = {"w01": torn_off[during(torn_off, 0, 10)], "w02": watched(device="w02")}
    (alarm,) = replay(readings, healthy_line().sites, models()).alarms
    assert (alarm.kind, alarm.urgent, alarm.cleared_s) == ("offline", True, None)


def test_a_slow_logger_is_not_offline_between_its_readings():
    assert alarms_of(watched()[::30]) == []


def test_faulty_and_silent_neighbours_do_no_harm():
    readings = {device: watched(device=device) for device in healthy_line().sites}
    shifted(readings["w02"], 80, 20)
    shifted(readings["w03"], 80, 20)
    readings["w04"] = readings["w04"][:1000]
    alarms = replay(readings, healthy_line().sites, models()).alarms
    expected = {("w02", "aging"), ("w03", "aging"), ("w04", "offline")}
    assert {(alarm.device, alarm.kind) for alarm in alarms} == expected


def test_creep_of_a_whole_line_is_not_excused_for_ever():
    readings = {device: watched(10, device) for device in healthy_line().sites}
    for own in readings.values():
        own["displacement_mm"] += 10 * (own["time_s"] - START_S) / DAY_S
    alarms = replay(readings, healthy_line().sites, models()).alarms
    assert sorted((alarm.device, alarm.kind, alarm.cleared_s) for alarm in alarms) == [
        (device, "aging", None) for device in readings
    ]


@pytest.mark.parametrize("has_site", [True, False])
def test_an_untrained_device_is_learning_but_watched(has_site):
    readings = {"w01": grounded(shifted(watched(), 400, 20, 40), 60)}
    result = replay(readings, healthy_line().sites if has_site else None)
    assert result.statuses["w01"].learning
    assert [alarm.kind for alarm in result.alarms] == ["aging", "break"]
    assert 40 < hours(result.alarms[0].cleared_s) < 44


def test_forecasts_follow_from_the_creep_and_the_slope():
    readings, site = watched(10), healthy_line().sites["w01"]
    readings["displacement_mm"] += 3 * (readings["time_s"] - START_S) / DAY_S
    status = replay({"w01": readings}, {"w01": site}, models()).statuses["w01"]
    assert status.creep_mm_per_month == pytest.approx(90, rel=0.1)
    assert status.total_creep_mm == pytest.approx(28.5, abs=4)
    clearance_mm = site.max_length_mm - readings["displacement_mm"][-2880:].max()
    assert status.days_to_travel_limit == pytest.approx(clearance_mm / 3, rel=0.15)
    now_c, now_mm = readings["temperature_c"][-120:].mean(), readings["displacement_mm"][-120:].mean()
    slope = models()["w01"].summary.slope_mm_per_k
    assert status.grounding_temperature_c == pytest.approx(
        now_c + (site.max_length_mm - now_mm) / slope, abs=2
    )
    assert status.topping_temperature_c == pytest.approx(now_c + (site.min_length_mm - now_mm) / slope, abs=2)


def test_a_healthy_or_repaired_device_is_forecast_no_creep():
    for readings in (watched(10), shifted(watched(10), 80, 170, 200)):
        status = replay({"w01": readings}, healthy_line().sites, models()).statuses["w01"]
        assert (status.creep_mm_per_month, status.days_to_travel_limit) == (0, None)


def test_creep_that_has_just_begun_is_forecast_at_its_own_rate():
    readings = watched(10)
    readings["displacement_mm"] += 25 * np.maximum(hours(readings["time_s"]) / 24 - 4, 0)
    status = replay({"w01": readings}, healthy_line().sites, models()).statuses["w01"]
    assert status.creep_mm_per_month == pytest.approx(750, rel=0.15)

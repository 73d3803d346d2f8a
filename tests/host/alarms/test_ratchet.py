import numpy as np
import pytest

from tests.host.alarms.open_line import (
    START_S,
    alarms_of,
    change,
    fault,
    healthy_line,
    hours,
    models,
    watched,
)
from tests.host.watching import whats
from wirewatch.durations import HOUR_S
from wirewatch.replay import replay
from wirewatch.work import Work

STACK = "t2a-c"


@pytest.mark.parametrize("size_mm", [130, 200])
@pytest.mark.parametrize("first_h", [26, 36, 63.3])
def test_a_caught_break_is_urgent_within_ten_minutes_and_stays_a_break(size_mm, first_h):
    (alarm,) = alarms_of(watched(fault(STACK, "break", first_h, first_h + 30, size_mm)))
    assert (alarm.device, alarm.kind, alarm.urgent) == (STACK, "break", True)
    assert 0 < hours(alarm.raised_s) - first_h <= 1 / 6
    assert hours(alarm.cleared_s) > first_h + 30
    assert (alarm.evidence[0].what, alarm.evidence[0].size_mm) == ("caught", pytest.approx(size_mm, abs=20))


def test_where_the_tensioner_is_not_known_stillness_proves_the_break():
    alarm, *_ = alarms_of(watched(fault(STACK, "break", 26, 100, 160)), tensioner=None)
    assert (alarm.kind, alarm.urgent) == ("break", True)
    assert whats(alarm)[0] == "step"
    assert "caught" in whats(alarm)


def test_a_large_step_is_renamed_once_the_weights_move_on():
    (alarm,) = alarms_of(watched(fault(STACK, "step", 41, 100, 160)))
    assert (alarm.kind, alarm.urgent) == ("aging", False)
    assert {"caught", "released"} <= set(whats(alarm))


def test_a_break_on_a_night_that_cools_the_wire_far_below_the_air_is_caught():
    readings = watched(fault(STACK, "break", 46, 52, 140))
    for own in readings.values():
        own["displacement_mm"] -= np.interp(hours(own["time_s"]), [40, 44, 53, 55], [0, 110, 110, 0])
    (alarm,) = [alarm for alarm in alarms_of(readings) if alarm.urgent]
    assert (alarm.kind, hours(alarm.raised_s) - 46 <= 1 / 6) == ("break", True)


@pytest.mark.parametrize("last_h", [80, 86])
def test_jammed_weights_that_come_free_are_no_break(last_h):
    assert [alarm.kind for alarm in alarms_of(watched(fault(STACK, "jam", 26, last_h)))] == ["jam"]


def test_the_shadow_of_a_cloud_does_not_excuse_a_later_drop():
    readings = watched(fault(STACK, "break", 42, 48, 150))
    for own in readings.values():
        own["displacement_mm"] += np.interp(hours(own["time_s"]), [33, 35, 36, 36.14], [0, 380, 380, 0])
    (alarm,) = [alarm for alarm in alarms_of(readings) if alarm.kind == "break"]
    assert 0 < hours(alarm.raised_s) - 42 <= 1 / 6


def test_the_repair_of_a_step_does_not_excuse_a_drop_days_later():
    readings = watched(fault(STACK, "step", 10, 58, 110), fault(STACK, "break", 122, 128, 140))
    (alarm,) = [alarm for alarm in alarms_of(readings) if alarm.kind == "break"]
    assert 0 < hours(alarm.raised_s) - 122 <= 1 / 6


@pytest.mark.parametrize("retensioning", [False, True])
@pytest.mark.parametrize("last_h", [28, 130])
@pytest.mark.parametrize("kind", ["break", "step"])
def test_a_work_window_hides_an_adjustment_but_not_a_break(kind, last_h, retensioning):
    work = {STACK: [Work(START_S + 25 * HOUR_S, START_S + last_h * HOUR_S, retensioning)]}
    readings = watched(fault(STACK, kind, 26, 200, 160))
    alarms = replay(readings, healthy_line().sites, models(), work=work).alarms
    urgent = [(alarm.kind, alarm.cleared_s, hours(alarm.raised_s) < 40) for alarm in alarms if alarm.urgent]
    assert urgent == [("break", None, True)] * (kind == "break")


def test_a_load_coming_off_is_no_break():
    assert [alarm.kind for alarm in alarms_of(watched(fault(STACK, "load", 26, 50, 200)))] == ["load"]


def test_a_pull_on_the_rope_that_fades_is_no_break():
    readings = watched()
    age_h = hours(readings[STACK]["time_s"]) - 26
    readings[STACK]["displacement_mm"] += 220 * np.exp(-age_h.clip(0) * 6) * (age_h >= 0)
    assert alarms_of(readings) == []


@pytest.mark.parametrize(("others_mm", "is_urgent"), [(30, True), (70, False)])
def test_a_drop_needs_proof_only_if_the_whole_tension_length_shares_much_of_it(others_mm, is_urgent):
    readings = watched(fault(STACK, "break", 26, 32, 140))
    for device in ("t2a-m", "t2b-c", "t2b-m"):
        change(readings[device], others_mm, 26)
    early = {device: own[hours(own["time_s"]) < 26.2] for device, own in readings.items()}
    assert any(alarm.urgent for alarm in alarms_of(early)) == is_urgent


def test_a_break_under_ice_is_caught():
    readings = watched(fault(STACK, "break", 52, 58, 150))
    for own in readings.values():
        own["displacement_mm"] -= 250 * np.clip((hours(own["time_s"]) - 44) / 6, 0, 1)
        own["humidity_pct"] = 98
    frost_k = readings[STACK]["temperature_c"][abs(hours(readings[STACK]["time_s"]) - 50) < 8].max() + 2
    for device, own in readings.items():
        own["temperature_c"] -= frost_k
        change(own, -frost_k * models()[device].summary.slope_mm_per_k, 0)
    alarms = alarms_of(
        {device: own[hours(own["time_s"]) < 57] for device, own in readings.items()}, min_length_mm=0
    )
    assert {alarm.kind for alarm in alarms} == {"ice", "break"}
    (alarm,) = [alarm for alarm in alarms if alarm.urgent]
    assert (alarm.device, hours(alarm.raised_s) <= 52 + 1 / 6) == (STACK, True)

"""Steps, loads and slips."""

import numpy as np
import pytest

from tests.host import watching
from tests.host.alarms.open_line import alarms_of, change, fault, healthy_line, hours, models, watched
from tests.host.watching import shifted, whats
from wirewatch.alarms import describe


def test_a_step_is_reported_with_its_size_and_time_and_clears_only_after_repair():
    (alarm,) = watching.alarms_of(shifted(watching.watched(8), 60, 26, 150))
    assert (alarm.kind, alarm.urgent) == ("aging", False)
    assert 26 + 1 / 6 <= watching.hours(alarm.raised_s) <= 26.5
    assert 150 < watching.hours(alarm.cleared_s) < 151
    assert alarm.evidence[0].size_mm == pytest.approx(60, abs=8)
    assert "mm at 2024-05-09 02:0" in describe(alarm.evidence)


@pytest.mark.parametrize(("size_mm", "minutes"), [(12, 600), (150, 4)])
def test_nothing_under_twenty_millimetres_or_ten_minutes_alarms(size_mm, minutes):
    assert watching.alarms_of(shifted(watching.watched(), size_mm, 26, 26 + minutes / 60)) == []


def test_a_further_step_raises_its_own_alarm():
    alarms = watching.alarms_of(shifted(shifted(watching.watched(), 50, 10), 50, 40))
    assert [(alarm.kind, alarm.cleared_s) for alarm in alarms] == [("aging", None)] * 2


@pytest.mark.parametrize("size_mm", [125, 300, -300])
@pytest.mark.parametrize("first_h", [26, 31, 37, 43])
def test_a_lasting_shift_of_a_lone_stack_in_the_sun_is_one_alarm_that_stands(size_mm, first_h):
    readings = {"t1a-c": healthy_line().watch["t1a-c"].copy()}
    change(readings["t1a-c"], size_mm, first_h)
    (alarm,) = alarms_of(readings)
    assert (alarm.kind, alarm.cleared_s) == ("aging" if size_mm > 0 else "load", None)


def test_a_load_is_urgent_and_its_removal_is_no_step():
    (alarm,) = alarms_of(watched(fault("t1b-m", "load", 35, 59, 120)))
    assert (alarm.device, alarm.kind, alarm.urgent) == ("t1b-m", "load", True)
    assert (hours(alarm.raised_s), hours(alarm.cleared_s)) == pytest.approx((35.5, 59.5), abs=0.5)


@pytest.mark.parametrize("gap_h", [0.4, 1, 2.5])
def test_a_load_that_lands_during_a_gap_in_the_readings_is_urgent(gap_h):
    readings = watched(fault("t1b-m", "load", 47, 71, 220))
    hour = hours(readings["t1b-m"]["time_s"])
    readings["t1b-m"] = readings["t1b-m"][(hour < 47.1 - gap_h) | (hour > 47.1)]
    (alarm,) = [alarm for alarm in alarms_of(readings) if alarm.kind != "offline"]
    assert (alarm.kind, alarm.urgent, hours(alarm.raised_s) < 48) == ("load", True, True)


def test_gaps_in_the_readings_cause_no_fault():
    readings, random = watched(), np.random.default_rng(3)
    for device, own in readings.items():
        since_gap_h = hours(own["time_s"])[:, None] - random.uniform(0, 144, 12)
        readings[device] = own[~((since_gap_h > 0) & (since_gap_h < random.uniform(0.2, 3, 12))).any(axis=1)]
    assert {alarm.kind for alarm in alarms_of(readings)} == {"offline"}


@pytest.mark.parametrize("device", ["t1a-c", "t2b-m"])
def test_a_slip_is_one_alarm_that_names_the_tension_length_and_wakes_nobody(device):
    (alarm,) = alarms_of(watched(fault(device, "slip", 27, 75, 170)))
    assert (alarm.device, alarm.kind, alarm.urgent) == (device, "slip", False)
    assert (hours(alarm.raised_s), hours(alarm.cleared_s)) == pytest.approx((27.5, 75.5), abs=0.5)
    assert f"tension length {healthy_line().sites[device].tension_length}" in describe(alarm.evidence)


def test_a_step_of_both_wires_is_not_explained_away_and_names_the_tension_length():
    alarms = alarms_of(watched(fault("t1a-c", "step", 27, 200, 90), fault("t1a-m", "step", 27, 200, 90)))
    assert [(alarm.device, alarm.kind) for alarm in alarms] == [("t1a-c", "aging"), ("t1a-m", "aging")]
    assert all("tension_length" in whats(alarm) for alarm in alarms)


def test_sunrise_that_moves_every_stack_is_no_fault():
    readings = watched()
    for device, own in readings.items():
        sun_k = 4 * np.interp(hours(own["time_s"]), [30, 30.1, 36, 42], [0, 1, 1, 0])
        own["displacement_mm"] += sun_k * models()[device].summary.slope_mm_per_k
    assert alarms_of(readings) == []


def test_the_step_that_training_promises_is_caught_nine_times_in_ten():
    delays_h = []
    for first_h in np.arange(10, 130, 24.4):
        readings = watched()
        for number, (device, own) in enumerate(readings.items()):
            change(own, models()[device].summary.smallest_step_mm, first_h + 3 * number)
        raised_h = {alarm.device: hours(alarm.raised_s) for alarm in reversed(alarms_of(readings))}
        delays_h += [raised_h.get(device, np.inf) - first_h - 3 * n for n, device in enumerate(readings)]
    assert min(delays_h) > 0
    assert np.mean(np.array(delays_h) <= 3) >= 0.9


@pytest.mark.parametrize("minutes", [10, 30, 60])
def test_readings_far_apart_show_a_step_and_are_never_offline(minutes):
    log, watch = watching.healthy_line().healthy["w01"][:: 2 * minutes], watching.watched(6)[:: 2 * minutes]
    trained = watching.train({"w01": log}, watching.healthy_line().sites).models
    assert watching.replay({"w01": watch}, None, trained).alarms == []
    size_mm = trained["w01"].summary.smallest_step_mm
    (alarm,) = watching.replay({"w01": shifted(watch, size_mm, 50)}, None, trained).alarms
    assert (alarm.kind, alarm.evidence[0].onset_s, size_mm < 200) == ("aging", watching.seconds(50), True)

import numpy as np
import pytest

from tests.host.alarms.open_line import alarms_of, change, healthy_line, hours, models, watched
from wirewatch.replay import replay


def iced(humidity_pct=97, frost=True, first_h=42):
    """The weights rise for 6 hours from `first_h`, and drop back 28 hours after it."""
    readings = watched()
    colder_k = frost * (max(own["temperature_c"].max() for own in readings.values()) - 4)
    for number, (device, own) in enumerate(readings.items()):
        own["temperature_c"] -= colder_k
        own["humidity_pct"] = humidity_pct
        ice_mm = np.interp(
            hours(own["time_s"]) - first_h + 42, [42, 48, 70 + number / 10, 70.5 + number / 10], [0, 1, 1, 0]
        )
        own["displacement_mm"] -= (
            colder_k * models()[device].summary.slope_mm_per_k + (150 + 20 * number) * ice_mm
        )
    return readings


@pytest.mark.parametrize("humidity_pct", [97, np.nan])
def test_ice_and_its_shedding_raise_only_ice(humidity_pct):
    alarms = alarms_of(iced(humidity_pct), min_length_mm=0)
    assert sorted((alarm.device, alarm.kind, alarm.urgent) for alarm in alarms) == [
        (device, "ice", False) for device in models()
    ]
    assert all(42 < hours(alarm.raised_s) < 46 and 70 < hours(alarm.cleared_s) < 85 for alarm in alarms)


def test_once_ice_has_begun_to_fall_in_frost_a_ratchet_that_drops_wakes_nobody():
    readings = watched()
    colder_k = max(own["temperature_c"].max() for own in readings.values()) + 3
    for number, (device, own) in enumerate(readings.items()):
        own["temperature_c"] -= colder_k
        own["humidity_pct"] = 97
        ice = np.interp(hours(own["time_s"]), [42, 48], [0, 1]) * (hours(own["time_s"]) < 50 + number / 10)
        own["displacement_mm"] -= colder_k * models()[device].summary.slope_mm_per_k + 170 * ice
    assert {alarm.kind for alarm in alarms_of(readings, min_length_mm=0)} == {"ice"}


def test_ice_on_one_stack_of_a_line_is_reported_as_a_slow_rise():
    healthy, readings = watched(), iced()
    for device in readings.keys() - {"t1b-m"}:
        colder_k = healthy[device]["temperature_c"] - readings[device]["temperature_c"]
        slope = models()[device].summary.slope_mm_per_k
        readings[device]["displacement_mm"] = healthy[device]["displacement_mm"] - colder_k * slope
    alarm, *_ = alarms_of(readings, min_length_mm=0)
    assert (alarm.device, alarm.kind, alarm.urgent) == ("t1b-m", "load", False)


def test_ice_is_not_forecast_as_creep():
    readings = {device: own[hours(own["time_s"]) < 140] for device, own in iced(first_h=115).items()}
    statuses = replay(readings, healthy_line().sites, models()).statuses
    assert {status.creep_mm_per_month or 0 for status in statuses.values()} == {0}


def test_a_lone_stack_reports_ice():
    assert [alarm.kind for alarm in alarms_of({"t1b-m": iced()["t1b-m"]}, min_length_mm=0)] == ["ice"]


@pytest.mark.parametrize("weather", [{"humidity_pct": 50}, {"frost": False}])
def test_there_is_no_ice_in_dry_or_warm_air(weather):
    assert "ice" not in {alarm.kind for alarm in alarms_of(iced(**weather), min_length_mm=0)}


@pytest.mark.parametrize(("size_mm", "kind"), [(1200, "break"), (-180, "load")])
def test_ice_hides_nothing_urgent(size_mm, kind):
    readings = iced()
    change(readings["t1a-m"], size_mm, 50)
    (alarm,) = [alarm for alarm in alarms_of(readings, min_length_mm=0) if alarm.urgent]
    assert (alarm.device, alarm.kind, hours(alarm.raised_s) < 51) == ("t1a-m", kind, True)

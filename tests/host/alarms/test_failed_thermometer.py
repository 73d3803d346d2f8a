"""A failed thermometer raises `sensor`, and the other faults are still found."""

import numpy as np
import pytest

from tests.host.alarms.open_line import alarms_of, fault, hours, watched


def without_temperature(readings, device, first_h=20, last_h=np.inf):
    hour = hours(readings[device]["time_s"])
    readings[device]["temperature_c"][(hour >= first_h) & (hour < last_h)] = np.nan
    return readings


@pytest.mark.parametrize("is_alone", [False, True])
@pytest.mark.parametrize("last_h", [21, 60, 83, np.inf])
def test_healthy_weights_raise_only_the_sensor_alarm(last_h, is_alone):
    readings = without_temperature(watched(), "t1a-c", 20, last_h)
    alarms = alarms_of({"t1a-c": readings["t1a-c"]} if is_alone else readings)
    assert [(alarm.device, alarm.kind) for alarm in alarms] == [("t1a-c", "sensor")]


@pytest.mark.parametrize(
    ("injected", "kind", "by_h"),
    [
        (fault("t1a-c", "load", 50, 200, 150), "load", 51),
        (fault("t1a-c", "step", 50, 200, 100), "aging", 53),
        (fault("t1a-c", "creep", 50, 120, 200), "aging", 120),
        (fault("t1a-c", "jam", 50, 200), "jam", 66),
    ],
)
def test_the_neighbours_temperature_shows_each_fault(injected, kind, by_h):
    sensor, alarm = alarms_of(without_temperature(watched(injected), "t1a-c"))
    assert (sensor.kind, alarm.device, alarm.kind) == ("sensor", "t1a-c", kind)
    assert 50 < hours(alarm.raised_s) < by_h


def test_a_lone_stack_still_shows_a_load():
    readings = without_temperature(watched(fault("t1a-c", "load", 50, 200, 200)), "t1a-c")
    _, alarm = alarms_of({"t1a-c": readings["t1a-c"]})
    assert (alarm.kind, alarm.urgent, hours(alarm.raised_s) < 51) == ("load", True, True)


def test_a_short_drop_on_a_ratchet_is_proved_by_half_a_day_of_stillness():
    readings = without_temperature(watched(fault("t2a-c", "break", 50, 200, 108)), "t2a-c")
    alarms = alarms_of({"t2a-c": readings["t2a-c"][hours(readings["t2a-c"]["time_s"]) < 62.5]})
    assert [alarm.kind for alarm in alarms if alarm.urgent] == ["break"]

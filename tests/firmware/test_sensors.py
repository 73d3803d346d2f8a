"""The SHT30 and the encoders, through the whole firmware."""

import pytest

from tests.firmware.rig import START_S
from wirewatch_core import layout
from wirewatch_core.reading import DISPLACEMENT, FLAGS, TEMPERATURE, TIME
from wirewatch_core.units import COUNT_RESUMED, MISSING, ZERO_SET


def temperature_errors_cc(rig):
    return [
        None
        if reading[TEMPERATURE] == MISSING
        else abs(reading[TEMPERATURE] - (reading[TIME] - START_S) // 10)
        for reading in rig.monitor.readings
    ]


def test_the_sht30_driver_agrees_with_the_datasheet(board):
    program = """
from wirewatch_device.sensors import sht30
print([sht30._crc(word) for word in (b"\\xbe\\xef", b"\\0\\0", b"\\xff\\xff")], sht30.Sht30(0x44).measure(0))
"""
    assert board.execute(program).strip() == f"{[0x92, 0x81, 0xAC]} (2500, 40)"


@pytest.mark.parametrize("disturb", ["one bad CRC", "stuck bus"])
@pytest.mark.parametrize("after_s", [0, 100])
def test_a_passing_upset_costs_no_temperature(rig, disturb, after_s):
    rig.run(after_s)
    rig.board.disturb_sht30(disturb)
    rig.run(400)
    assert set(temperature_errors_cc(rig)) == {0}


@pytest.mark.parametrize(("after_s", "missing"), [(0, 0), (100, 1)])
def test_a_heater_left_on_never_shows_as_warm_air(rig, after_s, missing):
    rig.run(after_s)
    rig.board.disturb_sht30("heater on")
    rig.run(400)
    errors_cc = temperature_errors_cc(rig)
    assert errors_cc.count(None) == missing
    assert max(error_cc or 0 for error_cc in errors_cc) <= 2


@pytest.mark.parametrize(("sensor", "field"), [("sht30", TEMPERATURE), ("encoder", DISPLACEMENT)])
@pytest.mark.parametrize(("fault", "status"), [("absent", "no answer"), ("bad CRC", "bad CRC")])
def test_a_failed_sensor_gives_missing_values_and_is_reported(make_rig, sensor, field, fault, status):
    rig = make_rig(encoder="modbus")
    rig.run(61)
    setattr(rig.board.conditions, sensor, fault)
    rig.run(1200)
    assert rig.health[sensor] == status
    assert {reading[field] for reading in rig.monitor.readings[3:]} == {MISSING}
    other = TEMPERATURE + DISPLACEMENT - field
    assert MISSING not in [reading[other] for reading in rig.monitor.readings]
    setattr(rig.board.conditions, sensor, None)
    rig.run(400)
    assert rig.monitor.readings[-1][field] != MISSING
    rig.assert_all_delivered()


@pytest.mark.parametrize(
    ("encoder", "resumed_cmm", "flags"), [("incremental", 125_000, COUNT_RESUMED), ("modbus", 129_000, 0)]
)
def test_movement_while_off_is_measured_or_declared_lost(make_rig, encoder, resumed_cmm, flags):
    rig = make_rig(encoder=encoder)
    rig.run(40)
    rig.displacement_mm = 1250
    rig.run(60)
    rig.board.cut_power(off_s=100)
    rig.displacement_mm = 1290
    rig.run(500)
    readings = rig.monitor.readings
    assert [reading[FLAGS] for reading in readings[:5]] == [ZERO_SET, 0, 0, flags, 0]
    assert readings[3][DISPLACEMENT] == pytest.approx(resumed_cmm, abs=5)


def test_a_cut_before_the_first_reading_casts_doubt_on_the_tape_measure(rig):
    rig.run(20)
    rig.board.cut_power()
    rig.run(200)
    assert rig.monitor.readings[0][FLAGS] == ZERO_SET | COUNT_RESUMED


def test_the_encoder_can_be_mounted_the_other_way_round(make_rig):
    rig = make_rig(encoder_reversed=1, drum_um=100_000, counts_per_turn=2400)
    rig.run(40)
    rig.displacement_mm += 50
    rig.run(400)
    assert rig.monitor.readings[-1][DISPLACEMENT] == 115_000


def test_without_a_zero_no_length_is_made_up(rig):
    rig.board.execute(f"import os; os.remove('{layout.ZERO}')")
    rig.run(1300)
    assert {reading[DISPLACEMENT] for reading in rig.monitor.readings} == {MISSING}
    assert rig.health["encoder"] == "zero not set"

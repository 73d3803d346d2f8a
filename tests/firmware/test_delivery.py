"""Readings reach the monitor whole, once, and soon enough."""

import importlib.metadata
from itertools import pairwise

import pytest

from tests.firmware.rig import START_S
from wirewatch_core import parameters, replies, topics
from wirewatch_core.batch import Batch
from wirewatch_core.filter import Filter
from wirewatch_core.reading import DISPLACEMENT, FILTERED, FLAGS, HUMIDITY, TEMPERATURE, TIME, VIBRATION
from wirewatch_core.units import ZERO_SET
from wirewatch_sim.fpga import Fpga, FpgaFault, blank_bitstream


def test_readings_match_the_wire_and_go_in_batches(rig):
    rig.vibration_mm = 4
    rig.run(1000)
    rig.assert_all_delivered()
    assert [len(batch.readings) for batch in rig.monitor.batches] == [1, 10, 10, 10]
    for number, reading in enumerate(rig.monitor.readings, 1):
        assert reading[TIME] == START_S + 30 * number
        assert reading[TEMPERATURE] == 3 * number
        assert reading[HUMIDITY] == 55
        assert reading[DISPLACEMENT] == pytest.approx(120_000, abs=50)
        assert reading[VIBRATION] == pytest.approx(400, abs=10)
        assert reading[FLAGS] == (ZERO_SET if number == 1 else 0)


def test_the_filtered_value_is_the_same_from_the_fpga_and_without_it(make_rig):
    fpga = Fpga()
    rig = make_rig(fpga=fpga, bitstream=blank_bitstream())
    rig.vibration_mm = 2
    rig.run(400)
    assert rig.health["fpga"] == "ok"
    assert fpga.update_count >= 13
    fpga.fault = FpgaFault.WRONG
    rig.displacement_mm += 20
    rig.run(1000)
    assert rig.health["fpga"] == "wrong answer"
    reference = Filter(parameters.default())
    for reading in rig.monitor.readings:
        fields = (reading[field] for field in (TIME, TEMPERATURE, DISPLACEMENT, VIBRATION))
        assert reading[FILTERED] == reference.update(*fields)


@pytest.mark.parametrize("period_s", [1, 7, 600])
def test_other_periods_keep_time_and_sync_at_most_every_30_s(make_rig, period_s):
    rig = make_rig(period_s=period_s)
    rig.run(100)
    rig.board.erases.clear()
    rig.run(1800)
    rig.assert_all_delivered(period_s)
    assert {later[TIME] - earlier[TIME] for earlier, later in pairwise(rig.monitor.readings)} == {period_s}
    assert rig.board.erases.total() <= 1.6 * 1800 / 30


@pytest.mark.parametrize("period_s", [1, 30])
def test_a_power_cut_costs_at_most_the_last_30_s(make_rig, period_s):
    rig = make_rig(period_s=period_s)
    rig.run(179.9)
    rig.board.cut_power(off_s=1000)
    rig.run(1500)
    before_s = [reading[TIME] for reading in rig.monitor.readings if reading[TIME] < START_S + 1000]
    assert before_s[-1] >= START_S + 150


def test_a_puback_is_not_enough(rig):
    rig.set_monitor_answers(False)
    rig.run(3000)
    assert not rig.monitor.stored
    assert len(rig.board.modem.start_times_ms) == 1
    rig.set_monitor_answers(True)
    rig.run(400)
    rig.assert_all_delivered()


def test_replies_for_other_queues_or_readings_not_yet_taken_delete_nothing(rig):
    rig.run(100)
    stream = rig.monitor.batches[0].stream
    for wrong in (Batch(stream ^ 1, 3, {}, []), Batch(stream, 1000, {}, []), Batch(stream, 0, {}, [])):
        rig.monitor.send(topics.REPLIES, replies.encode_confirmation(wrong))
    rig.monitor.send(topics.REPLIES, b"\xff\x00 nonsense")
    rig.run(600)
    rig.assert_all_delivered()


@pytest.mark.parametrize("period_s", [30, 600])
def test_a_sudden_movement_is_sent_within_seconds(make_rig, period_s):
    rig = make_rig(period_s=period_s)
    rig.run(700)
    rig.displacement_mm += 2500
    rig.run(6)
    assert rig.monitor.readings[-1][DISPLACEMENT] == pytest.approx(370_000, abs=10)
    assert rig.monitor.readings[-1][VIBRATION] == 0
    count = len(rig.monitor.readings)
    rig.run(42)
    assert len(rig.monitor.readings) == count + 4


def test_violent_swinging_is_not_a_sudden_movement(rig):
    rig.vibration_mm = 200
    rig.run(700)
    assert len(rig.monitor.batches) == 3


def test_a_sudden_movement_goes_ahead_of_the_backlog(rig):
    rig.run(100)
    rig.faults.no_coverage = True
    rig.run(4 * 3600)
    rig.faults.no_coverage = False
    rig.displacement_mm += 2500
    rig.monitor.batches.clear()
    moved_s = rig.simulation.clock()
    rig.run(700)
    first = rig.monitor.batches[0]
    assert first.urgent
    assert first.readings[0][DISPLACEMENT] == pytest.approx(370_000, abs=10)
    assert first.arrived_s - moved_s < 60
    rig.assert_all_delivered()


def test_health_tells_of_a_low_supply_and_of_the_reset(rig):
    rig.run(100)
    expected = {"reset_cause": "power", "signal_dbm": -77, "supply_low": False, "fpga": "no bitstream"}
    expected["firmware"] = importlib.metadata.version("wirewatch")
    assert expected.items() <= rig.health.items()
    rig.board.conditions.supply_mv = 11_000
    rig.run(1300)
    assert rig.health["supply_low"]
    assert rig.health["supply_mv"] == pytest.approx(11_000, abs=50)


def test_the_modem_sleeps_between_uploads(rig):
    rig.run(3600)
    assert rig.board.modem.asleep_ms > 0.98 * 3_600_000


def test_an_erased_board_starts_a_new_stream(make_rig):
    first = make_rig()
    first.run(60)
    first.close()
    second = make_rig()
    second.run(60)
    assert first.monitor.batches[0].stream != second.monitor.batches[0].stream

"""`wirewatch flash` against real MicroPython, littlefs, Mosquitto and the monitor."""

import json

import numpy as np
import pytest

from tests.host.flash.bench import older_firmware, present_code_digests, verdicts
from tests.manual import shown_commands
from wirewatch.flash import cable
from wirewatch.training import train
from wirewatch_core import layout
from wirewatch_core.units import ZERO_SET
from wirewatch_sim.fpga import FpgaFault
from wirewatch_sim.line.line import simulate
from wirewatch_sim.line.scenario import Scenario


def test_the_manual_takes_a_blank_board_to_readings_in_the_database(bench, monkeypatch, tmp_path, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cable, "find_port", lambda: str(bench.board.port))
    flash, commission = (line.removeprefix("wirewatch ") for line in shown_commands("docs/installing.md")[:2])

    said = bench.wirewatch(flash, typed="\n")
    assert "No modem can reach a broker at 127.0.0.1" in caplog.text
    assert "not set, so no displacement is sent" in said
    assert verdicts(said) == {
        "encoder": "pass 100 mm out and back",
        "SHT30": "pass 18.4 C, 55 % humidity",
        "FPGA": "pass configured, and its answers are right",
        "modem": "pass Quectel EG800Q-EU",
        "SIM": "pass ready",
        "network": "pass signal -77 dBm",
        "broker": f"pass verified {bench.monitor.broker_address}, and logged in",
        "wiring": "pass pull-downs fitted",
    }
    bench.run(60)
    assert np.isnan(bench.readings()["displacement_mm"][0])

    said = bench.wirewatch(commission, typed="1.2\n1203\n")
    assert "'1.2' is not a valid length in whole millimetres" in said
    assert verdicts(said)["zero"] == "pass set at 1203 mm"
    bench.run(120)
    bench.rope_mm += 25
    bench.run(600)
    readings = bench.readings()
    [first] = readings[readings["flags"] & ZERO_SET > 0]
    assert first["displacement_mm"] == pytest.approx(1203, abs=0.1)
    assert readings[-1]["displacement_mm"] == pytest.approx(1228, abs=0.1)
    assert [bench.health()[part] for part in ("fpga", "sht30", "encoder")] == ["ok"] * 3
    assert {boot.ending for boot in bench.board.boots} == {"reset", None}
    assert bench.board.modem.unsafe_cuts == 0


def test_reflashing_a_working_board_keeps_its_unsent_readings_settings_and_zero(bench):
    bench.flash("--length-mm 1203 --apn iot.example --set period_s=10")
    bench.board.modem.faults.no_coverage = True
    bench.run(1000)
    bench.board.write_files(older_firmware() | {"/boot.py": b"pass", "/lib/wirewatch_core/retired.mpy": b"M"})
    bench.run(20)
    assert len(bench.readings()) == 0

    assert verdicts(bench.flash(status=1))["network"] == "FAIL no network"
    bench.board.modem.faults.no_coverage = False
    bench.run(400)
    readings = bench.readings()
    assert set(np.diff(readings["time_s"][:95])) == {10}
    assert readings["flags"][0] & ZERO_SET
    assert readings["displacement_mm"] == pytest.approx(1203, abs=0.1)
    assert "watchdog" not in [boot.ending for boot in bench.board.boots]
    assert bench.health()["period_s"] == 10
    assert json.loads(bench.evaluate(f"read({layout.SETTINGS!r}, -1)"))["apn"] == "iot.example"
    assert bench.code_digests() == present_code_digests()


@pytest.mark.parametrize("command", ["flash", "commission"])
def test_the_cable_keeps_settings_that_came_over_the_air_and_ends_a_trial(bench, command):
    bench.flash("--length-mm 1203")
    bench.run(60)
    bench.depot.updates.send_settings({"period_s": "20"}, by="test")
    bench.monitor.catch_up()
    bench.run(180)
    number = bench.depot.updates.send_settings({"period_s": "200"}, by="test")
    bench.monitor.catch_up()
    bench.run(60)
    assert (bench.health()["period_s"], bench.health()["install_stage"]) == (200, "trial")
    getattr(bench, command)("--set upload_s=60")
    bench.run(60)
    assert (bench.health()["period_s"], bench.health()["upload_s"]) == (20, 60)
    assert bench.depot.shipments.get(number).deliveries[0].state != "confirmed"


def test_each_broken_part_fails_its_own_check(bench):
    def failures(said):
        return {name: verdict[5:] for name, verdict in verdicts(said).items() if verdict.startswith("FAIL")}

    board = bench.board
    board.conditions.sht30 = "absent"
    board.modem.faults.no_sim = True
    bench.fpga.fault = FpgaFault.MISSING
    bench.pull_mm = 0
    said = bench.flash("--length-mm 1203", status=1)
    assert failures(said) == {
        "encoder": "it moved only 0 mm in 60 s",
        "SHT30": "no answer",
        "FPGA": "not configured",
        "SIM": "SIM is not ready: missing",
        "network": "not tried, since SIM failed",
        "broker": "not tried, since SIM failed",
    }
    assert "not set" in said

    board.conditions.sht30 = bench.fpga.fault = None
    board.modem.faults.no_sim = False
    board.modem.faults.activation_s = 140
    bench.pull_mm, bench.sticks = 100, True
    bench.depot.boards.revoke("w01", by="test")
    assert failures(bench.commission(status=1)) == {
        "encoder": "it ended 100 mm from where it began: the rope sticks, or counts are lost",
        "broker": "broker refuses this device",
    }

    bench.depot.boards.reinstate("w01", by="test")
    board.modem.faults.activation_s = 2
    board.conditions.encoder = "absent"
    assert failures(bench.commission("--encoder modbus", status=1)) == {"encoder": "no answer"}
    assert "watchdog" not in [boot.ending for boot in board.boots]


def test_a_backward_encoder_is_caught_and_turning_it_round_voids_the_zero(bench):
    bench.flash("--length-mm 1203")
    bench.pull_mm = -100
    said = bench.commission(status=1)
    assert verdicts(said)["encoder"].endswith("use --set encoder_reversed=1")
    assert "not changed" in said
    assert "not set" in bench.commission("--set encoder_reversed=1")


def test_a_board_becomes_another_device_only_when_erased(bench):
    bench.flash("--length-mm 1203 --set period_s=10")
    bench.board.modem.faults.no_coverage = True
    bench.run(200)
    assert "this board is w01, not w02" in bench.flash(device="w02", status=1)
    erased_s = bench.simulation.clock()

    bench.board.modem.faults.no_coverage = False
    bench.flash("--erase --length-mm 900", device="w02")
    bench.run(400)
    readings = bench.readings("w02")
    assert readings["time_s"].min() > erased_s
    assert set(np.diff(readings["time_s"])) == {30}
    assert readings["displacement_mm"] == pytest.approx(900, abs=0.1)


def test_a_replacement_board_starts_with_its_sites_parameters(bench):
    line = simulate(Scenario(seed=3, devices=1, sheltered=True, training_days=2, watch_days=1, faults=()))
    [model] = train(line.healthy(), line.sites).models.values()
    bench.depot.models.ship(bench.depot.models.add({"w01": model}, by="test"), by="test")
    bench.flash("--length-mm 1203")
    bench.board.modem.faults.no_coverage = True
    bench.run(100)
    bench.board.modem.faults.no_coverage = False
    bench.run(400)
    assert set(bench.readings()["parameter_version"]) == {model.version}

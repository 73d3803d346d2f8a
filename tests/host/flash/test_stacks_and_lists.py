"""`flash` and `commission` for a board with two stacks, and for a list of boards."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tests.host.flash.bench import verdicts
from tests.manual import shown_commands
from wirewatch.errors import InputError
from wirewatch.flash import cable, flasher
from wirewatch.flash.board_list import FlashResults, read_board_list
from wirewatch.sites import Site
from wirewatch_core import layout
from wirewatch_core.units import ZERO_SET


def lengths_mm(bench, *devices):
    return [bench.readings(device)["displacement_mm"][-1] for device in devices]


def add_second_stack(bench):
    messenger = replace(Site("w01-m", 2, 900, 300, -20), board="w01", channel=2)
    bench.depot.sites.import_({"w01-m": messenger}, by="test")
    bench.add_second_encoder()


def test_a_board_gains_a_second_stack_and_keeps_the_first_zero(bench):
    bench.flash("--encoder modbus --length-mm 1203")
    bench.run(60)
    add_second_stack(bench)
    assert "does not read this channel" in bench.depot.sites.of_device("w01-m").health["encoder"]
    assert "w01-m is read by the board w01" in bench.flash(device="w01-m", status=1)
    assert "Name the stack, as in --length-mm w01=1200" in bench.flash("--length-mm 900", status=1)

    bench.pulled_units = [1, 2]
    said = bench.flash(typed="\n950\n")
    assert "channel 2: w01-m, Modbus unit 2" in said
    assert "pull the rope of w01-m 10 cm" in said
    assert "w01: not changed" in said
    assert verdicts(said)["zero"] == "pass w01-m: set at 950 mm"
    bench.rope_mm += 25
    bench.second_rope_mm -= 40
    bench.run(400)
    assert lengths_mm(bench, "w01", "w01-m") == pytest.approx([1228, 910], abs=0.1)
    assert bench.depot.sites.of_device("w01-m").health["encoder"] == "ok"

    bench.pulled_units = [2]
    said = bench.commission("--set drum_um_2=100000", device="w01-m")
    assert "w01:" not in said
    bench.run(400)
    assert lengths_mm(bench, "w01", "w01-m") == pytest.approx([1228, np.nan], abs=0.1, nan_ok=True)
    assert np.count_nonzero(bench.readings("w01")["flags"] & ZERO_SET) == 1


def test_the_manual_flashes_and_commissions_a_mast(bench, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    stacks = {
        device: replace(Site(device, 2, 900, 300, -20), board="m12", channel=channel)
        for channel, device in enumerate(("m12-contact", "m12-messenger"), 1)
    }
    bench.depot.sites.import_(stacks, by="test")
    bench.add_second_encoder()
    flash, commission = (line.removeprefix("wirewatch ") for line in shown_commands("docs/several-stacks.md"))
    for line in (f"{flash} --bitstream {bench.bitstream}", commission):
        bench.pulled_units = [1, 2]
        bench.wirewatch(f"{line} --serial {bench.board.port}")
    bench.run(60)
    assert lengths_mm(bench, *stacks) == pytest.approx([1203, 950], abs=0.1)


def test_swapped_encoders_are_found_and_get_no_zero(bench):
    add_second_stack(bench)
    bench.pulled_units = [2, 1]
    said = bench.flash("--length-mm w01=1203 --length-mm 2=950", status=1)
    assert "failed: encoder of w01, encoder of w01-m" in said
    assert layout.ZERO not in bench.digests()
    remedy = verdicts(said)["encoder"].partition(", use ")[2]
    assert remedy == "--set modbus_unit_2=1 --set modbus_unit_1=2"

    bench.pulled_units = [2, 1]
    bench.commission(f"{remedy} --length-mm w01=1203 --length-mm 2=950")
    bench.second_rope_mm += 25
    bench.run(60)
    assert lengths_mm(bench, "w01", "w01-m") == pytest.approx([1228, 950], abs=0.1)


def test_the_checks_name_a_wrong_parity_word_order_or_pull_down(bench):
    conditions = bench.board.conditions
    conditions.modbus_parity, conditions.low_word_first = "even", True
    conditions.pull_down_ohms = (100_000, None)
    said = verdicts(bench.flash("--encoder modbus", status=1))
    assert said["encoder"] == "FAIL no answer, but it answers with --set modbus_parity=even"
    assert said["wiring"] == "FAIL GPIO4 and GPIO5 can go high in a reset: fit 4.7 kOhm to ground"
    conditions.pull_down_ohms = (4700, 4700)
    said = verdicts(bench.commission("--set modbus_parity=even", status=1))
    assert said["encoder"].endswith("--set modbus_word_order=low_first")
    bench.commission("--set modbus_word_order=low_first")


def test_a_list_is_flashed_as_each_board_is_plugged_in_and_can_be_resumed(bench, monkeypatch, tmp_path):
    """The one virtual board plays each in turn: it is wiped whenever another serial number appears."""
    board = bench.board
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sites.csv").write_text("Board;APN\nw01;first.example\nw02;\n")
    results = tmp_path / "flash-results.csv"
    [line] = (line.removeprefix("wirewatch ") for line in shown_commands("docs/flashing-many.md"))
    monkeypatch.setattr(flasher, "_POLL_S", 0.01)

    def run(serials, status, on_plugging=lambda serial: None):
        """Each board stays plugged in for a while after its result."""
        state = SimpleNamespace(serial=None, rows=-1, polls=0)

        def comports():
            rows = pl.read_csv(results).height
            state.polls += rows != state.rows
            if state.polls > 3 and board.boots[-1].ending is None:
                state.serial, state.rows, state.polls = serials.pop(0), rows, 0
                on_plugging(state.serial)
            port = SimpleNamespace(device=str(board.port), vid=0x2E8A, pid=5, serial_number=state.serial)
            return [port] if state.serial and board.port.exists() else []

        monkeypatch.setattr(cable, "comports", comports)
        return bench.wirewatch(f"{line} --bitstream {bench.bitstream}", status, stops_at_reset=False)

    def plug(serial):
        if serial == "e6-b":
            assert board.modem.apn == "first.example"
            board.conditions.sht30 = "absent"
            with cable.connected(str(board.port)) as plugged:
                plugged.call(
                    "switch", [path for path in plugged.call("list_files") if "shared" not in path], []
                )

    said = run(["0061", "e6-stranger", "e6-b"], 1, plug)
    assert "checks failed on w02" in said
    board.conditions.sht30 = None
    said = run(["e6-b"], 0)
    assert "1 of 2 boards have already passed" in said
    assert board.modem.apn == "iot.example"
    recorded = pl.read_csv(results, infer_schema=False)
    assert recorded.select("board", "usb_serial", "result").rows() == [
        ("w01", "0061", "pass"),
        (None, "e6-stranger", "not flashed"),
        ("w02", "e6-b", "failed"),
        ("w02", "e6-b", "pass"),
    ]
    assert recorded["detail"][1].startswith("this board is w01, not w02")
    assert recorded["detail"][2] == "SHT30: no answer"


def test_a_sites_table_is_a_list_of_boards(tmp_path):
    path = tmp_path / "sites.csv"
    path.write_text("device,board,channel,km,Period s\nm1-c,m1,1,2.5,10.0\nm1-m,m1,2,2.5,\nw07,,,3,\n")
    assert read_board_list(path) == {"m1": {"period_s": 10}, "w07": {}}
    path.write_text("board,apn\nm1,a\nm1,b\n")
    with pytest.raises(InputError, match="the board m1 give different values of apn"):
        read_board_list(path)
    with pytest.raises(InputError, match="time"):
        FlashResults(path)
    assert path.read_text() == "board,apn\nm1,a\nm1,b\n"

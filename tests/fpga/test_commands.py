"""The commands of docs/fpga.md, as written. They are also the main run of the benches."""

import json
import re

import pytest
from click.testing import CliRunner

from tests.manual import ROOT, run_as_user, shown_commands
from wirewatch.cli import main
from wirewatch_core import spi_frames as frames
from wirewatch_fpga.simulator import Simulator
from wirewatch_fpga.stimulus import random_runs
from wirewatch_fpga.verification import PINS_BENCH

BUILD, *VERIFY_MODELS, WAVES = shown_commands("docs/fpga.md")


@pytest.mark.timeout(1200)
def test_build_meets_its_targets(iverilog, tmp_path):
    run_as_user(BUILD, tmp_path)
    report = json.loads((tmp_path / "build" / "report.json").read_text())
    assert report["cycles_per_update"] == report["cycles_proved"] <= 100
    assert report["logic_cells"] <= 4600
    assert 0 < report["dsps"] <= 8
    assert report["clock_mhz"] == 24
    assert report["fmax_mhz"] >= 24 * 1.15
    assert (tmp_path / "build" / "wirewatch.bin").stat().st_size == 104_090
    # This would not compile if the Verilog held any of the iCE40's own cells.
    verilog = Simulator(iverilog, tmp_path / "plain", (tmp_path / "build" / "wirewatch.v").read_text())
    assert verilog.run(PINS_BENCH, list(random_runs(1, 0)))["updates"] == 1


@pytest.mark.timeout(1200)
def test_gateware_is_bit_exact_on_a_trained_model_and_in_every_special_case(tmp_path):
    for command in VERIFY_MODELS:
        run_as_user(command, tmp_path)
    summary = json.loads((tmp_path / "build" / "verify" / "verification.json").read_text())
    assert len(summary["models"]) == 1
    assert summary["updates"] == {"datapath": 10_500, "pins": 205, "netlist": 9}
    assert len(summary["reached"]) > 50
    assert [case for case, count in summary["reached"].items() if not count] == []


def test_waveforms_are_written_on_request(tmp_path):
    run_as_user(WAVES, tmp_path)
    assert (tmp_path / "waves" / "datapath" / "run1" / "waves.fst").stat().st_size > 5000


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([__file__], "give READINGS and --models together"),
        (["--updates=0", "--pin-updates=0", "--netlist-updates=0"], "nothing to verify"),
        (["--waves", "--verilator"], "--waves works only without"),
    ],
)
def test_verify_refuses_what_it_cannot_do(arguments, complaint):
    result = CliRunner().invoke(main, ["fpga", "verify", *arguments])
    assert result.exit_code == 2
    assert complaint in result.output


def test_manual_gives_the_real_frame_sizes():
    rows = re.findall(
        r"^\| (\d) [a-z].*\| (\d+) \|$", (ROOT / "docs/spi-protocol.md").read_text(), re.MULTILINE
    )
    assert {int(command): int(size) for command, size in rows} == {
        command: frames.request_size(command) + frames.TURNAROUND_BYTES + frames.reply_size(command)
        for command in frames.PAYLOADS
    }

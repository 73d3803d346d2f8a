"""What is refused, and that a refusal harms nothing."""

import json
import os
import subprocess
import tty
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tests.host.flash.bench import digests_of
from wirewatch.board_settings import parse_choices
from wirewatch.cli import main
from wirewatch.errors import InputError, SetupError
from wirewatch.flash import cable
from wirewatch.flash.install import read_bitstream
from wirewatch.tools import find_tool
from wirewatch_core import layout

HOW_TO_INSTALL = "micropython.org/download/RPI_PICO"
FOREIGN_PROGRAM = b"""
import machine, time
watchdog = machine.WDT(timeout=1000)
while True:
    watchdog.feed()
    time.sleep_ms(100)
"""


@pytest.fixture
def terminal():
    ends = os.openpty()
    tty.setraw(ends[1])
    yield ends
    for end in ends:
        os.close(end)


def test_only_a_lone_stock_board_is_chosen(monkeypatch):
    ports = [SimpleNamespace(device="modem", vid=0x2C7C, pid=0x0901)]
    monkeypatch.setattr(cable, "comports", lambda: ports)
    with pytest.raises(SetupError, match=HOW_TO_INSTALL):
        cable.find_port()
    ports.append(SimpleNamespace(device="first", vid=0x2E8A, pid=0x0005, serial_number="e6"))
    assert cable.find_port() == "first"
    ports.append(SimpleNamespace(device="second", vid=0x2E8A, pid=0x0005, serial_number="e6"))
    with pytest.raises(SetupError, match=r"first and second\. Choose one with --serial"):
        cable.find_port()


def test_a_missing_port_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"cannot open .*nowhere"), cable.connected(f"{tmp_path}/nowhere"):
        pass


def test_a_silent_port_gets_the_instructions(terminal, monkeypatch):
    monkeypatch.setattr(cable, "_ANSWER_S", 0.1)
    with pytest.raises(SetupError, match=HOW_TO_INSTALL), cable.connected(os.ttyname(terminal[1])):
        pass


def test_another_kind_of_micropython_gets_the_instructions(terminal, tmp_path):
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal[0])
    with subprocess.Popen([find_tool("micropython")], cwd=tmp_path, env={}, **ends) as process:
        try:
            with (
                pytest.raises(SetupError, match=f"(?s)not stock MicroPython.*{HOW_TO_INSTALL}"),
                cable.connected(os.ttyname(terminal[1])),
            ):
                pass
        finally:
            process.kill()


def test_somebody_elses_program_is_kept_unless_erased(bench):
    assert "this board is blank" in bench.commission(status=1)
    newer = {layout.SETTINGS: json.dumps({"version": 2}).encode()}
    bench.board.write_files({layout.MAIN: FOREIGN_PROGRAM})
    assert "no Wirewatch device, and holds /main.py" in bench.flash(status=1)
    bench.board.write_files(newer)
    assert "format version 2" in bench.flash(status=1)
    assert bench.digests() == digests_of({layout.MAIN: FOREIGN_PROGRAM} | newer)
    assert "Installed w01" in bench.flash("--erase")


def test_an_unknown_device_leaves_the_board_alone(bench):
    assert "no site has the device w03" in bench.flash(device="w03", status=1)
    assert [boot.ending for boot in bench.board.boots] == [None]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "period_s"], "give NAME=VALUE"),
        (["--set", "period_s=0"], "from 1 to 600"),
        (["--set", "period_s=1.5"], "whole number"),
        (["--set", "perod_s=10"], "unknown setting perod_s"),
        (["--set", "device=w02"], "comes from the depot"),
        (["--apn", 'iot"example'], "printable ASCII"),
        (["--length-mm", "1"], "not in the range"),
        (["--length-mm", "1.203"], "whole millimetres"),
    ],
)
def test_bad_options_are_refused_before_the_port_is_opened(options, cause, tmp_path):
    result = CliRunner().invoke(main, ["commission", "w01", "--serial", f"{tmp_path}/nowhere", *options])
    assert result.exit_code
    assert cause in result.output


def test_a_password_of_digits_stays_text():
    assert parse_choices({"apn_password": "007", "period_s": "10"}) == {"apn_password": "007", "period_s": 10}


@pytest.mark.parametrize("contents", [b"", b"module top;", b"\x7e\xaa\x99\x7e" * 30_000], ids=len)
def test_a_file_that_is_no_bitstream_is_refused(contents, tmp_path):
    (tmp_path / "file").write_bytes(contents)
    with pytest.raises(InputError, match="not an iCE40UP5K bitstream"):
        read_bitstream(tmp_path / "file")

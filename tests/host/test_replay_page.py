"""Runs the commands and the program that docs/replay.md shows."""

import polars as pl
import pytest
from click.testing import CliRunner

from tests.manual import code_blocks, run_as_user, shown_commands
from wirewatch.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alarms")
    for command in shown_commands("docs/replay.md"):
        run_as_user(command, folder)
    return folder


def test_replay_writes_a_row_for_every_reading_and_an_alarm_for_every_fault(folder):
    filtered = pl.read_csv(folder / "out/filtered.csv")
    assert filtered.columns == ["time", "device", "filtered_mm", "expected_mm"]
    assert filtered.drop_nulls().height == pl.read_csv(folder / "line/watch.csv.gz").height
    alarms = pl.read_csv(folder / "out/alarms.csv").filter(pl.col("kind") != "offline")
    assert alarms.columns == ["device", "kind", "raised", "cleared", "evidence"]
    assert (
        alarms["device"].sort().to_list()
        == pl.read_csv(folder / "line/faults.csv")["device"].sort().to_list()
    )
    assert pl.read_csv(folder / "out/forecasts.csv")["grounding_temperature_c"].null_count() == 0
    assert all((folder / name / "w01.png").read_bytes().startswith(b"\x89PNG") for name in ("out", "models"))


def test_the_python_example_finds_the_same_alarms(folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {}
    exec("".join(code_blocks("docs/replay.md", "python")), names)
    assert names["result"].alarms_table()["evidence"].equals(pl.read_csv("out/alarms.csv")["evidence"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("replay line/watch.csv.gz --models line -o failed", "holds no models"),
        ("replay line/watch.csv.gz --models models --method paper -o failed", "train --method paper"),
        ("train line/sites.csv -o failed", "time"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(folder, monkeypatch, arguments, cause):
    monkeypatch.chdir(folder)
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code == 1
    assert cause in result.output
    assert not (folder / "failed").exists()

import re

import polars as pl
from click.testing import CliRunner

from tests.manual import code_blocks, run_as_user, shown_commands
from wirewatch.cli import main

PAGE = "docs/weather.md"
PAGES = (PAGE, "docs/weather-statistics.md", "docs/weather-method.md")


def test_the_manual_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    printed = "".join(run_as_user(command, tmp_path) for page in PAGES for command in shown_commands(page))
    assert "The model is better than the baseline" in printed
    risk = pl.read_csv(tmp_path / "risk.csv")
    assert risk.columns == ["date", "probability", "warning", "reason"]
    assert risk["warning"].to_list() == [0, 0, 0, 1, 1, 0, 0]
    assert re.fullmatch("likely cause: (tree|lightning);.*rainstorm.*", risk["reason"][3])
    assert pl.read_csv(tmp_path / "data/outlook/weather.csv").equals(risk)
    for picture in (
        "stats/by-month.png",
        "stats/by-weather.png",
        "model-validation.png",
        "paper-accuracy.png",
    ):
        assert (tmp_path / picture).read_bytes().startswith(b"\x89PNG")

    monkeypatch.chdir(tmp_path)
    names = {}
    for block in code_blocks(PAGE, "python"):
        exec(block, names)
    assert names["outlook"]["probability"].equals(risk["probability"])


def test_stats_without_lengths_and_with_any_line_name(write, tmp_path):
    weather = write("date,rain_mm\n2020-01-01,0\n2020-01-02,0\n")
    faults = write("时间,线路\n2020-01-01,京沪$_$<b>\n2020-01-02,=1+1\n", "faults.csv")
    result = CliRunner().invoke(main, ["weather", "stats", str(weather), str(faults), "-o", str(tmp_path)])
    assert "--lines" in result.output
    assert "京沪$_$&lt;b&gt;" in (tmp_path / "by-line.svg").read_text()
    assert "'=1+1" in (tmp_path / "by-line.csv").read_text()


def test_the_example_spares_a_users_files(write, tmp_path):
    own = write("mine", "faults.csv")
    result = CliRunner().invoke(main, ["weather", "example", "-o", str(tmp_path)])
    assert "faults.csv exists" in result.output
    assert own.read_text() == "mine"

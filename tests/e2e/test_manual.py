import polars as pl

from tests.manual import run_as_user, shown_commands
from wirewatch.monitor.depot import Depot
from wirewatch.sites import Site


def test_the_files_page(tmp_path):
    for command in shown_commands("docs/files.md"):
        run_as_user(command, tmp_path)
    with Depot(tmp_path / "depot") as depot:
        assert [record.site for record in depot.sites.all()] == [Site("M 12", 3, 612.5, 300, -25)]


def test_the_simulator_page(tmp_path):
    for command in shown_commands("docs/simulator.md"):
        run_as_user(command, tmp_path)
    assert (
        pl.read_csv(tmp_path / "out/filtered.csv").height
        == pl.read_csv(tmp_path / "line/truth.csv.gz").height
    )
    assert "w01" in pl.read_csv(tmp_path / "out/alarms.csv")["device"]

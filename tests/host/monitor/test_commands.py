import json
import shlex
import sqlite3
import zipfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from click.testing import CliRunner

from tests.host.monitor.rig import BY, DAY_S, NOON_S, add_sites, broken, calm, stored_times
from tests.host.monitor.test_survival import admitted
from tests.manual import code_blocks, shown_commands
from wirewatch.backup import back_up, restore
from wirewatch.cli import main
from wirewatch.errors import InputError, SetupError
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store import schema
from wirewatch.readings import read_readings
from wirewatch.web.accounts import Accounts


def wirewatch(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, f"{arguments}\n{result.output}"
    return result.output


def test_the_manual_works_beside_a_running_monitor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = ""
    with ExitStack() as stack:
        pages = ("docs/monitor.md", "docs/broker.md", "docs/storage.md", "docs/work.md", "docs/replacing.md")
        for line in [line for page in pages for line in shown_commands(page)]:
            # test_survival starts the command itself. Here it needs a free port and something to watch.
            if line == "wirewatch monitor --data depot":
                depot = stack.enter_context(Depot(Path("depot")))
                monitor = stack.enter_context(Monitor(depot, BrokerOptions(port=0)))
                readings = read_readings("line/healthy.csv.gz")
                for rows in readings.values():
                    rows["time_s"] += (depot.now_s() - rows["time_s"][-1]) // DAY_S * DAY_S
                readings["w02"]["displacement_mm"][-10:] += 1500
                monitor.preload(readings)
                continue
            said += wirewatch(*shlex.split(line)[1:])
        monitor.catch_up()
        assert monitor.health().problems == []
        with admitted(depot.boards.enrol("w01", by=BY, role="logger")) as logger:
            logger.publish(code_blocks("docs/loggers.md", "json")[0])
        monitor.catch_up()
        assert (monitor.health().readings, monitor.health().bad_messages) == (1, 0)
    assert "w01     " in said
    assert json.loads(Path("credentials/w01.json").read_text())["username"] == "w01"
    exported = read_readings("readings.csv.gz")
    for name in ("time_s", "temperature_c", "displacement_mm"):
        np.testing.assert_allclose(exported["w02"][name], readings["w02"][name], rtol=0, atol=1e-6)


def test_backup_and_restore_while_running(tmp_path, either_database, clock):
    backup = tmp_path / "backup.zip"
    with (
        Depot(tmp_path / "data", either_database, clock, create=True) as depot,
        Monitor(depot, None) as monitor,
    ):
        site_id, _ = add_sites(depot, "a", "stolen")
        accounts = Accounts(depot.data_dir)
        accounts.add_user("removed", "viewer")
        monitor.preload({"a": calm(NOON_S - DAY_S, NOON_S - 600)})
        back_up(depot, backup)
        monitor.preload({"a": broken(NOON_S - 600, NOON_S)})
        enrolment = depot.boards.enrol("a", by=BY)
        depot.boards.revoke("stolen", by=BY)
        accounts.remove_user("removed")

        former = restore(depot, backup, by=BY).former
        monitor.preload({"a": calm(NOON_S - 600, NOON_S)})
        assert (depot.alarms.find(), monitor.view(site_id).state) == ([], "learning")
        assert len(stored_times(depot, site_id)) == 2880
        assert depot.boards.enrol("a", by=BY).password == enrolment.password
        assert depot.sites.of_device("stolen").board.revoked
        assert [user.name for user in accounts.users()] == []
        assert add_sites(depot, "new") == [3]
    assert backup.stat().st_mode & 0o77 == 0
    with Depot(tmp_path / "elsewhere", create=True) as other:
        assert restore(other, former, by=BY).former is None
        assert [alarm.kind for alarm in other.alarms.find()] == ["break"]
        assert other.boards.enrol("a", by=BY).password == enrolment.password


def test_a_damaged_or_newer_backup_changes_nothing(depot, tmp_path):
    add_sites(depot, "a")
    back_up(depot, backup := tmp_path / "backup.zip")
    backup.write_bytes(backup.read_bytes()[:-200])
    with pytest.raises(InputError, match="not a whole Wirewatch backup"):
        restore(depot, backup, by=BY)
    with zipfile.ZipFile(backup, "w") as archive:
        archive.writestr("manifest.json", '{"version": 2}')
    with pytest.raises(InputError, match="newer Wirewatch"):
        restore(depot, backup, by=BY)
    assert len(depot.sites.all()) == 1


def test_naming_an_empty_database_moves_the_data_there(depot, postgres):
    add_sites(depot, "a")
    wirewatch("sites", "list", "--data", depot.data_dir, "--database", postgres.empty_database())
    with Depot(depot.data_dir) as moved:
        assert moved.database.shown_url.startswith("postgresql")
        assert add_sites(moved, "a", "b") == [1, 2]


def test_the_migrations_make_the_schema(tmp_path, either_database):
    with Depot(tmp_path, either_database, create=True) as depot, depot.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_of_version_1_still_opens(tmp_path, clock):
    with closing(sqlite3.connect(tmp_path / "wirewatch.db")) as sample:
        sample.executescript(Path(__file__).with_name("version-1.sql").read_text())
    with Depot(tmp_path, clock=clock) as depot, Monitor(depot, None) as monitor:
        (view,) = monitor.overview()
        assert (view.state, view.latest.time_s, view.alarms[0].kind) == ("alarm", NOON_S - 30, "break")
        expected = np.concatenate([calm(NOON_S - 4500, NOON_S - 300), broken(NOON_S - 300, NOON_S)])
        assert (
            depot.history.readings(view.record.id)["displacement_mm"].tolist()
            == expected["displacement_mm"].tolist()
        )


def test_a_newer_database_is_refused(depot):
    with depot.database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(SetupError, match="Upgrade Wirewatch"):
        Depot(depot.data_dir)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sites", "list", "--database", "mysql://me:secret@127.0.0.1/x"], "must be postgresql://"),
        (["sites", "retire", "nobody"], "no site has the device nobody"),
        (["sites", "start-work", "a", "--hours", "1000"], "within 7 days"),
        (["sites", "replace", "a", "x/#"], "cannot name a device"),
        (["ship"], "no model to ship"),
        (["retrain"], "no readings"),
        (["settings", "retention_days=soon"], "retention_days"),
    ],
)
def test_mistakes_are_named(depot, arguments, cause):
    add_sites(depot, "a")
    output = wirewatch(*arguments, "--data", depot.data_dir, status=1)
    assert cause in output
    assert "secret" not in output


def test_a_mistyped_folder_is_not_created(tmp_path):
    assert "holds no Wirewatch data" in wirewatch(
        "export", "--data", tmp_path / "typo", "-o", tmp_path / "x.csv", status=1
    )
    assert list(tmp_path.iterdir()) == []

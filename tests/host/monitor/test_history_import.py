"""`wirewatch import`, and `train` and `replay` on the same files."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.host.monitor.rig import BY, DAY_S, HOUR_S, NOON_S, add_sites, broken, calm, stored_times
from tests.host.monitor.test_commands import wirewatch
from tests.manual import shown_commands
from wirewatch.model import load_models
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.history_import import import_history
from wirewatch.monitor.store import schema
from wirewatch.monitor.store.audit import utc_text
from wirewatch.readings import log, open_readings, readings_frame
from wirewatch.tables import write_table
from wirewatch.work import Work

END_S = NOON_S - 30 * DAY_S
FALL_S = END_S - 2 * DAY_S
HEALTHY = calm(END_S - 36 * DAY_S, END_S)[::20]
REPAIRED = np.concatenate(
    [HEALTHY[HEALTHY["time_s"] < FALL_S], broken(FALL_S, FALL_S + HOUR_S), calm(FALL_S + HOUR_S, END_S)[::20]]
)


@pytest.fixture
def database_url(either_database):
    return either_database


def save(path, readings):
    write_table(readings_frame({"": readings}).select("time", "temperature_c", "displacement_mm"), path)
    return path


def run_import(depot, *paths, **arguments):
    with open_readings(paths) as found:
        return import_history(depot, found, by=BY, **arguments)


def test_an_import_tells_nobody_and_can_be_interrupted_and_repeated(
    depot, evaluator, tmp_path, monkeypatch, webhook
):
    monkeypatch.setattr(log, "STRETCH_READINGS", 4000)
    a, b = add_sites(depot, "a", "b")
    depot.channels.add("crew", webhook.url, by=BY)
    files = save(tmp_path / "a.csv", REPAIRED), save(tmp_path / "b.csv", HEALTHY)
    for last_step in ("Storing", "Finding alarms"):

        def interrupt(step, share, last_step=last_step):
            if step == last_step:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            run_import(depot, *files, progress=interrupt)
        evaluator.catch_up()
    for _ in range(2):
        results = run_import(depot, *files)
        evaluator.catch_up()
        assert [(each.stored, dict(each.alarms), each.model) for each in results] == [
            (0, {"break": 1}, "kept"),
            (0, {}, "kept"),
        ]
    assert (stored_times(depot, a), stored_times(depot, b)) == (
        REPAIRED["time_s"].tolist(),
        HEALTHY["time_s"].tolist(),
    )
    assert depot.models.running(a).summary.last_s < FALL_S
    (alarm,) = (alarm for alarm in depot.alarms.find() if alarm.kind != "offline")
    assert (alarm.imported, alarm.closed_s is not None) == (True, True)
    assert webhook.tries == 0
    with depot.database.reading() as connection:
        for outbox in (schema.mqtt_outbox, schema.notification_outbox):
            assert connection.execute(outbox.select()).all() == []


def test_work_explains_an_adjustment_and_impossible_times_are_left_out(depot, tmp_path, caplog):
    (site_id,) = add_sites(depot, "a")
    readings = np.concatenate([HEALTHY, calm(NOON_S + DAY_S, NOON_S + DAY_S + 60)])
    readings["displacement_mm"][readings["time_s"] >= FALL_S - 3 * DAY_S] -= 200
    work = {
        "a": [
            Work(FALL_S - 3 * DAY_S - HOUR_S, FALL_S - 3 * DAY_S + HOUR_S, True),
            Work(NOON_S, NOON_S + DAY_S),
        ]
    }
    files = save(tmp_path / "a.csv", readings), save(tmp_path / "unknown.csv", HEALTHY[:9])
    for stored in (len(HEALTHY), 0):
        known, unknown = run_import(depot, *files, work=work)
        assert (known.stored, dict(known.alarms), unknown.left_out) == (stored, {}, "it has no site")
    assert len(depot.work.of_site(site_id)) == 1
    assert "left out 2 reading(s)" in caplog.text


def test_an_import_that_is_older_than_the_retention_period_finds_its_alarms_and_says_so(
    depot, evaluator, tmp_path, clock, caplog
):
    add_sites(depot, "a")
    depot.set_policy(by=BY, retention_days=7)

    def let_the_monitor_delete(step, share):
        clock.now_s += HOUR_S
        evaluator.catch_up()

    (result,) = run_import(depot, save(tmp_path / "a.csv", REPAIRED), progress=let_the_monitor_delete)
    assert result.alarms == {"break": 1}
    assert "retention_days is 7, so the monitor will delete the readings before 2024-05-25" in caplog.text


def test_files_trained_in_turn_keep_their_own_models_and_a_period_is_obeyed(tmp_path):
    deeper = HEALTHY.copy()
    deeper["displacement_mm"] += 400
    start_s = FALL_S - 9 * DAY_S
    period = "--from", utc_text(start_s), "--to", utc_text(start_s + 2 * DAY_S), "--no-plots"
    for name, readings in {"mast 7": HEALTHY, "mast 8": deeper}.items():
        wirewatch("train", save(tmp_path / f"{name}.csv", readings), "-o", tmp_path / "models", *period)
    first, second = load_models(tmp_path / "models").values()
    assert (first.summary.first_s, first.summary.last_s) == (start_s, start_s + 2 * DAY_S - 600)
    assert second.baseline.length_mm - first.baseline.length_mm == pytest.approx(400, abs=1)


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in shown_commands("docs/history.md"):
        if command.startswith("wirewatch"):
            wirewatch(*shlex.split(command)[1:])
        else:
            Path("logs").mkdir()
            for name in command.split()[4:-1]:
                shutil.copy(name, "logs")
    replayed = pl.read_csv("out/alarms.csv").filter(pl.col("kind") != "offline")
    faults = pl.read_csv("line/faults.csv").height
    assert replayed["kind"].to_list() == ["break"] * faults != []
    with Depot(Path("depot")) as depot:
        imported = [
            (each.device, utc_text(each.raised_s)) for each in depot.alarms.find() if each.kind != "offline"
        ]
    assert sorted(imported) == sorted(replayed.select("device", "raised").rows())
    page = Path("out/report.html").read_text()
    assert (page.count("data:image/png"), page.count('title="Wire down')) == (2, faults)

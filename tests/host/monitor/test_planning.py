"""What the depot's records give to `wirewatch weather` and `wirewatch life`."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from tests.host.monitor.rig import BY, DAY_S, HOUR_S, NOON_S, calm, site
from wirewatch.alarms.forecast import SUNNY_DAY_K
from wirewatch.cli import main
from wirewatch.errors import InputError
from wirewatch.monitor.planning.faults import real_faults
from wirewatch.monitor.planning.inspections import with_monitoring
from wirewatch.monitor.planning.wear import wear_history
from wirewatch.monitor.store import history, packing, schema
from wirewatch.monitor.store.work import add_work
from wirewatch.weather import WeatherModel

TODAY = date(2024, 6, 1)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def add(depot, device, readings, **changes):
    depot.sites.import_({device: replace(site(device), **changes)}, by=BY)
    site_id = depot.sites.of_device(device).id
    stored = np.zeros(len(readings), packing.STORED)
    stored["expected_mm"] = stored["band_mm"] = np.nan
    for name in readings.dtype.names:
        stored[name] = readings[name]
    if len(stored):
        with depot.database.writing() as connection:
            history.write_hours(connection, site_id, stored)
    return site_id


def days_until_now(days):
    return calm(NOON_S - days * DAY_S, NOON_S)[::40].copy()


def alarm(depot, site_id, kind, days_ago, verdict, cause=None):
    raised_s = NOON_S - days_ago * DAY_S
    row = {"site_id": site_id, "device": depot.sites.get(site_id).site.device, "kind": kind, "urgent": False}
    row |= {"evidence": (), "raised_s": raised_s, "recorded_s": raised_s, "cleared_s": raised_s + HOUR_S}
    row |= {"during_work": False, "open": False, "closed_s": NOON_S, "verdict": verdict, "cause": cause}
    with depot.database.writing() as connection:
        connection.execute(schema.alarms.insert(), row)


def test_a_forecast_lists_the_stacks_that_it_grounds_or_tops_out(depot, tmp_path):
    readings, line = calm(NOON_S - 2 * DAY_S, NOON_S), site("any").length_mm
    add(depot, "roomy", readings)
    add(depot, "low", readings, max_length_mm=line(33.0 + SUNNY_DAY_K))
    add(depot, "nearly", readings, max_length_mm=line(38.0 + SUNNY_DAY_K))
    add(
        depot,
        "hill",
        readings,
        max_length_mm=line(33.0 + SUNNY_DAY_K),
        line="Hill",
        min_length_mm=line(-4.0),
        min_temperature_c=-4,
    )
    add(depot, "unheard", readings[:0])
    days = {"05-20": (15, 45), "06-02": (12, 31), "06-03": (14, 34), "06-04": (20, 36)}
    rows = [
        f"2024-{day},coast,{low},{high}\n2024-{day},hill,{low - 18},20\n" for day, (low, high) in days.items()
    ]
    (tmp_path / "forecast.csv").write_text("date,station,temp_min_c,temp_max_c\n" + "".join(rows))
    (tmp_path / "lines.csv").write_text("line,station\nCoast,coast\nHill,hill\n")
    options = ["--data", depot.data_dir, "--lines", tmp_path / "lines.csv", "-o", tmp_path / "limits.csv"]
    result = run("weather", "limits", tmp_path / "forecast.csv", *options)
    assert "max_length_mm: unheard." in result.output
    found = pl.read_csv(tmp_path / "limits.csv")
    assert found["date", "device", "limit"].rows() == [
        ("2024-06-02", "hill", "top"),
        ("2024-06-03", "low", "ground"),
        ("2024-06-04", "nearly", "ground"),
    ]
    assert found["limit_c"].to_list() == pytest.approx([-4, 33, 38], abs=0.7)


def test_only_real_alarms_of_the_line_are_faults_and_one_event_counts_once(depot):
    first, second = (add(depot, device, days_until_now(40)) for device in "ab")
    alarm(depot, first, "ice", 30, "real", "melted by noon")
    alarm(depot, second, "ice", 30, "real", "melted by noon")
    alarm(depot, first, "load", 9, "real", "Tree on the wire")
    for kind, verdict in (("aging", "false"), ("aging", "unknown"), ("offline", "real")):
        alarm(depot, second, kind, 20, verdict)
    table, periods = real_faults(depot)
    ice, tree = TODAY - timedelta(30), TODAY - timedelta(9)
    assert table.sort("date").rows() == [(ice, "Coast", "ice"), (tree, "Coast", "Tree on the wire")]
    assert periods == [(ice, TODAY)]


def test_weather_learns_from_alarms_alone_or_beside_a_log(depot, tmp_path):
    site_id, stormy = add(depot, "a", days_until_now(60)), range(3, 60, 7)
    rows = [f"{TODAY - timedelta(ago)},{24 if ago in stormy else 8 + ago % 4}\n" for ago in range(120)]
    (tmp_path / "weather.csv").write_text("date,gust_max_ms\n" + "".join(rows))
    (tmp_path / "log.csv").write_text(f"time\n{TODAY - timedelta(100)}\n{TODAY - timedelta(70)}\n")
    train = [
        "weather",
        "train",
        tmp_path / "weather.csv",
        "--data",
        depot.data_dir,
        "-o",
        tmp_path / "m.json",
    ]
    assert "No alarm has been closed as real" in run(*train).output
    for days_ago in stormy:
        alarm(depot, site_id, "load", days_ago, "real", "tree")
    assert "on 60 days from 2024-04-03 to 2024-06-01, 9 of them with a fault" in run(*train).output
    assert list(WeatherModel.load(tmp_path / "m.json").causes) == ["tree"]
    assert "on 91 days from 2024-02-22 to 2024-06-01, 11 of them" in run(*train, tmp_path / "log.csv").output


def test_weeks_show_creep_friction_and_alarms_and_work_counts_as_repair(depot):
    readings = days_until_now(28)
    week = (readings["time_s"] - readings["time_s"][0]) // (7 * DAY_S)
    readings["displacement_mm"] += 20 * week
    stiff = week == 3
    readings["displacement_mm"][stiff] = (readings["displacement_mm"][stiff] / 80).round() * 80
    site_id = add(depot, "a", readings)
    alarm(depot, site_id, "aging", 10, "real")
    alarm(depot, site_id, "aging", 17, "false")
    alarm(depot, site_id, "ice", 24, "real")
    with depot.database.operation() as connection:
        add_work(connection, site_id, NOON_S - 20 * DAY_S, NOON_S - 20 * DAY_S + HOUR_S, True)
        add_work(connection, site_id, NOON_S - 5 * DAY_S, NOON_S - 5 * DAY_S, True)  # an accepted level
        add_work(connection, site_id, NOON_S - 3 * DAY_S, NOON_S - 3 * DAY_S + HOUR_S, False)
    weeks, repairs = wear_history(depot)
    assert weeks["creep_mm"][:3].to_list() == pytest.approx([0, 20, 40], abs=1)
    assert weeks["friction_mm"][3] > 5 * weeks["friction_mm"][:3].max()
    assert weeks["alarms"].to_list() == [0, 0, 1, 0]
    assert sorted(repairs["time"].dt.date()) == [TODAY - timedelta(20), TODAY - timedelta(10)]


def test_a_stacks_weeks_join_the_inspections_of_its_mast(depot):
    readings = days_until_now(28)
    for device, track in (("up-7", "up"), ("down-7", "down")):
        add(depot, device, readings, mast="7", other={"Track": track})
        readings["displacement_mm"] += 50
    day = [datetime(2024, 5, n, tzinfo=UTC) for n in (6, 20)]
    inspections = pl.DataFrame({"asset": "7", "track": ["up", "down"], "time": day[0], "wear": [1.0, 2.0]})
    repairs = pl.DataFrame({"asset": "7", "track": ["up"], "time": day[1]})
    table, fixed = with_monitoring(depot, inspections, repairs)
    assert fixed["asset"].to_list() == ["up 7"]
    up, down = (table.filter(asset=f"{track} 7") for track in ("up", "down"))
    assert up["wear"].to_list() == [1, 1, 1, None]  # the week of the repair is left out
    assert down["stack_creep_mm"].to_list() == pytest.approx([None, 50, 50, 50, 50], abs=1)
    with pytest.raises(InputError, match="no week of readings of any asset"):
        with_monitoring(depot, inspections.with_columns(asset=pl.lit("8")), None)


def test_life_learns_from_a_depot_alone(depot, tmp_path):
    random, first_s = np.random.default_rng(0), NOON_S - 200 * DAY_S
    hourly = calm(first_s, NOON_S)[::120]
    truth = {}
    for number in range(12):
        readings, life_s = hourly.copy(), int(random.uniform(60, 110) * DAY_S)
        readings["displacement_mm"] += 120 * ((readings["time_s"] - first_s) % life_s) / life_s
        site_id = add(depot, f"s{number}", readings)
        truth[f"s{number}"] = (life_s - 200 * DAY_S % life_s) / DAY_S
        with depot.database.operation() as connection:
            for start_s in range(first_s + life_s, NOON_S, life_s):
                add_work(connection, site_id, start_s, start_s + HOUR_S, True)
    model, data, output = tmp_path / "model", ["--data", depot.data_dir], ["-o", tmp_path / "life.csv"]
    assert run("life", "train", *data, "-o", model, "--trials", 0, "--jobs", 1).exit_code == 0
    assert "needs --data" in run("life", "predict", model, *output).output
    assert "stack_creep_mm" in run("life", "predict", model, *data, *output, "--today", TODAY).output
    ranked = pl.read_csv(tmp_path / "life.csv")
    assert np.corrcoef(ranked["left"], [truth[asset] for asset in ranked["asset"]])[0, 1] > 0.8

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from wirewatch import weather
from wirewatch.errors import InputError
from wirewatch.weather.fitting import fit
from wirewatch_sim.weather_example import fault_log, measurements, simulate

HEADER = "date,station,temp_min_c,temp_max_c,wind_mean_ms,gust_max_ms,rain_mm,thunderstorm\n"
CALM, GALE, THUNDER, ICE = "8,16,3,6,0,0", "8,16,10,20,0,0", "22,30,3,8,15,1", "-4,2,3,6,6,0"
LINES = weather.Lines([("North", 100, "n"), ("South", 100, "s")])


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Two lines under unrelated skies."""
    folder = tmp_path_factory.mktemp("network")
    skies = {line: simulate(2200, seed=seed) for seed, line in enumerate(LINES)}
    days = (measurements(sky).with_columns(station=pl.lit(LINES.stations[n])) for n, sky in skies.items())
    pl.concat(days).write_csv(folder / "weather.csv")
    logs = (fault_log(sky).with_columns(line=pl.lit(line)) for line, sky in skies.items())
    pl.concat(logs).write_csv(folder / "faults.csv")
    days, faults = weather.read_weather(folder / "weather.csv"), weather.read_faults(folder / "faults.csv")
    return days, skies, weather.train(days, faults, lines=LINES, test_from=skies["North"]["date"][1500])


def test_each_line_gets_the_risk_of_its_own_station(network):
    days, skies, training = network
    by_line, whole = weather.predict(training.model, days, lines=LINES), weather.predict(training.model, days)
    assert whole.columns == by_line.columns[:4] == ["date", "probability", "warning", "reason"]
    assert (whole.height, by_line.height) == (2200, 4400)
    spared = 1
    for line, sky in skies.items():
        risk = by_line.filter(line=line)["probability"].to_numpy()
        assert np.corrcoef(risk, sky["probability"])[0, 1] > 0.85
        assert risk.mean() == pytest.approx(sky["probability"].mean(), rel=0.2)
        spared *= 1 - risk
    assert whole["probability"].to_numpy() == pytest.approx(1 - spared, abs=1e-5)


@pytest.mark.parametrize(("day", "cause"), [(GALE, "tree"), (THUNDER, "lightning"), (ICE, "ice")])
def test_a_warning_names_the_cause_and_the_place(network, write, day, cause):
    month = {GALE: 4, THUNDER: 7, ICE: 1}[day]
    forecast = weather.read_weather(write(f"{HEADER}2026-0{month}-09,n,{CALM}\n2026-0{month}-09,s,{day}\n"))
    north, south = weather.predict(network[2].model, forecast, 6, LINES).to_dicts()
    assert (north["warning"], south["warning"]) == (0, 1)
    assert south["reason"].startswith(f"likely cause: {cause};")
    assert "worst at station s" in weather.predict(network[2].model, forecast, 12)["reason"][0]


def test_the_skill_is_reported_by_cause(network):
    skill = network[2].validation.by_cause.filter(pl.col("cause").is_in(["tree", "lightning", "ice"]))
    assert skill.height == 3
    assert (skill["auc"] > 0.85).all()
    assert (skill["named"] > 0.5).all()


def test_a_station_that_is_silent_or_absent_is_not_calm(network, write):
    forecast = weather.read_weather(write(f"{HEADER}2026-04-09,n,{CALM}\n2026-04-10,s,{CALM}\n"))
    north, south = weather.predict(network[2].model, forecast, lines=LINES).head(2).to_dicts()
    assert south["reason"] == "unknown: rain, wind, temperature"
    assert south["probability"] > 2 * north["probability"]
    with pytest.raises(InputError, match="no station 'w'"):
        weather.predict(network[2].model, forecast, lines=weather.Lines([("West", 1, "w")]))


def test_causes_that_need_one_crew_are_one(write):
    causes = ["Frost on wires", "ice formation", "ice formation", "Tree", "tree", "tree", "service cut"]
    log = weather.read_faults(write("time,cause\n" + "".join(f"2020-01-01,{cause}\n" for cause in causes)))
    assert log.causes.tolist() == ["ice formation"] * 3 + ["tree"] * 3 + ["service cut"]


@pytest.mark.parametrize("method", ["wirewatch", "paper"])
@pytest.mark.parametrize(
    "forecast",
    [
        "日期,天气状况,气温,风力风向\n2027-04-06,多云,16℃/8℃,西北风7-8级\n2027-04-09,多云,16℃/8℃,微风\n",
        "date,rain_mm,temp_mean_c,wind_mean_ms,gust_max_ms\n2027-04-06,0,12,17,\n2027-04-09,0,12,3,6\n",
    ],
)
def test_a_model_of_gusts_warns_of_a_gale_given_otherwise(history, write, method, forecast):
    days, faults = history
    gusts = replace(days, values={name: own for name, own in days.values.items() if name != "wind_mean_ms"})
    model = fit(gusts, np.arange(1800), faults, weather.Settings(method))
    gale, calm = weather.predict(model, weather.read_weather(write(forecast)), 2).to_dicts()
    assert gale["warning"] == 1
    assert gale["probability"] > 2 * calm["probability"]


def test_a_gale_beyond_training_is_warned_of_though_wind_never_did_harm(write):
    days = "".join(f"2023-01-{day:02},{8 + day % 7},{20 * (day % 5 == 1)}\n" for day in range(1, 32))
    log = weather.read_faults(
        write("time\n" + "".join(f"2023-01-{d:02}\n" for d in range(1, 32, 5)), "f.csv")
    )
    model = fit(
        weather.read_weather(write("date,gust_max_ms,rain_mm\n" + days)),
        np.arange(31),
        log,
        weather.Settings(),
    )
    gale = weather.predict(model, weather.read_weather(write("date,gust_max_ms,rain_mm\n2024-01-01,30,0\n")))
    assert gale.row(0)[2:] == (1, "gusts 30 m/s; beyond any training day: wind; unproven model")


@pytest.mark.parametrize(("days_between_alarms", "days_used"), [(5, 730), (120, 365), (1000, 365)])
def test_days_that_only_a_monitor_covers_count_unless_it_sees_fewer_faults(days_between_alarms, days_used):
    def faults(year, every):
        days = pl.date_range(date(year, 1, 2), date(year, 12, 31), f"{every}d", eager=True)
        table = pl.DataFrame({"date": days, "line": "North", "cause": "tree"})
        return table, [(date(year, 1, 1), date(year, 12, 31))]

    both = weather.FaultLog.of(*faults(2021, 4)).with_alarms(*faults(2022, days_between_alarms))
    assert len(both.covered_days()) == days_used


def test_a_real_alarm_within_the_period_of_the_log_is_added_to_it():
    table = pl.DataFrame({"date": [date(2021, 3, 1), date(2021, 4, 1)], "line": "North", "cause": "tree"})
    period = [(date(2021, 1, 1), date(2021, 12, 31))]
    both = weather.FaultLog.of(table[:1], period).with_alarms(table[1:], period)
    assert both.counts(both.covered_days()).sum() == 2

import base64
import gzip
import io
import json
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.host.life.fleets import LINE, OTHER_LINE, trained
from wirewatch import life
from wirewatch.errors import InputError
from wirewatch.life.page import write_page

SAMPLE = Path(__file__).with_name("version-1.model")


@pytest.fixture(scope="module")
def model():
    return trained().model


def with_truth(estimates, line=OTHER_LINE):
    return estimates.with_columns(time=pl.col("inspected").dt.date()).join(line.truth, on=["asset", "time"])


def rmse(found):
    return ((found["rul"] - found["days_left"]) ** 2).mean() ** 0.5


def test_estimates_and_intervals_hold_on_another_line(model):
    found = with_truth(life.backtest(model, OTHER_LINE.inspections, OTHER_LINE.repairs))
    assert rmse(found) < 0.65 * found["days_left"].std()
    assert abs((found["rul"] - found["days_left"]).mean()) < 10
    assert 0.85 < found["days_left"].is_between(found["rul_low"], found["rul_high"]).mean() < 0.95
    assert (found["rul"].is_between(found["rul_low"], found["rul_high"]) & (found["rul_low"] >= 0)).all()


def test_the_list_is_ranked_and_names_what_is_wearing(model):
    ranked = life.predict(model, OTHER_LINE.inspections, OTHER_LINE.repairs)
    assert ranked.height == 80
    assert ranked["left"].is_sorted()
    assert ranked["unusual"].count() <= 8
    signs = {"loose arm": "stagger", "slack dropper": "height", "kink": ("hard_point", "contact_force")}
    for drivers, wearing in with_truth(ranked.head(12)).select("drivers", "wearing").rows():
        assert drivers.startswith(signs[wearing])


@pytest.mark.parametrize("repairs", [OTHER_LINE.repairs, None])
def test_later_inspections_never_change_an_estimate(model, repairs):
    past = OTHER_LINE.inspections.filter(pl.col("time") < date(2023, 9, 1))
    then = life.predict(model, past, repairs)[:, :5].sort("asset")
    now = life.backtest(model, OTHER_LINE.inspections, repairs).join(
        then, on=["asset", "inspected"], how="semi"
    )
    assert_frame_equal(then, now.sort("asset"), abs_tol=0.11)


def test_without_repairs_those_of_training_are_remembered_and_others_inferred(model):
    assert_frame_equal(
        life.backtest(model, LINE.inspections), life.backtest(model, LINE.inspections, LINE.repairs)
    )
    told, untold = (
        life.backtest(model, OTHER_LINE.inspections, repairs) for repairs in (OTHER_LINE.repairs, None)
    )
    assert rmse(with_truth(untold)) < 1.05 * rmse(with_truth(told))
    assert life.predict(model, OTHER_LINE.inspections)["unusual"].str.contains("inferred").sum() > 60


def test_a_worn_mast_with_no_history_is_not_taken_for_new(model):
    due = OTHER_LINE.truth.filter(pl.col("days_left").is_between(20, 50)).unique("asset", keep="first")
    ranked = life.predict(model, OTHER_LINE.inspections.join(due, on=["asset", "time"], how="semi"))
    assert ranked["rul"].median() < 70
    assert ranked["unusual"].str.contains("already worn").sum() > 0.6 * ranked.height


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"voltage_kv": pl.col("voltage_kv") * 1000}, "outside the training range: voltage_kv"),
        ({"hard_point_mm": None}, "not measured lately: hard_point_mm"),
        (
            {"hard_point_mm": 6, "contact_force_n": 90, "height_mm": 5940, "height_difference_mm": 3},
            "combination",
        ),
    ],
)
def test_unusual_inputs_are_flagged(model, change, warning):
    ranked = life.predict(model, LINE.inspections.with_columns(**change), LINE.repairs)
    assert ranked["unusual"].fill_null("").str.contains(warning).mean() > 0.9
    assert ranked["rul"].is_finite().all()


def test_missing_and_later_repairs_are_flagged(model):
    ranked = life.predict(
        model, LINE.inspections, pl.DataFrame({"asset": ["M001"], "time": [date(2030, 1, 1)]})
    )
    assert ranked["unusual"].str.contains("longer without a repair").all()
    assert ranked.filter(pl.col("unusual").str.contains("repaired since"))["asset"].to_list() == ["M001"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LINE.inspections.drop("height_mm"), "lack height_mm"),
        (LINE.inspections.with_columns(height_mm=pl.lit("low")), "height_mm holds text"),
        (LINE.inspections.with_columns(pl.col("time").to_physical()), "trained on times that are dates"),
    ],
)
def test_inspections_that_do_not_fit_the_model_are_refused(model, table, message):
    with pytest.raises(InputError, match=message):
        life.predict(model, table)


def test_a_saved_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = life.Model.load(tmp_path / "model")
    assert_frame_equal(life.predict(loaded, LINE.inspections), life.predict(model, LINE.inspections))


def test_a_model_of_version_1_still_predicts_the_same():
    table = pl.DataFrame(
        {"asset": "u", "time": [0, 1, 2, 3], "a": [5.0, 5.05, 5.2, 5.4], "b": [9.0, 9, 8.8, 8.6]}
    )
    estimates = life.backtest(life.Model.load(SAMPLE), table.with_columns(noise=0.0))
    assert estimates.row(-1)[1:4] == pytest.approx((3.67, 0.0, 6.1), abs=0.02)


def test_newer_damaged_and_pickled_models_are_refused(tmp_path):
    stored = json.loads(gzip.decompress(SAMPLE.read_bytes()))
    objects = io.BytesIO()
    np.save(objects, np.array([{"needs": "pickle"}]))
    pickled = stored | {
        "familiar": stored["familiar"] | {"centre": base64.b64encode(objects.getvalue()).decode()}
    }
    for content, message in [
        (gzip.compress(json.dumps(stored | {"version": 3}).encode()), "newer Wirewatch"),
        (gzip.compress(json.dumps(pickled).encode()), "not a model"),
        (SAMPLE.read_bytes()[:-100], "damaged"),
        (b"asset,time\n", "not a model"),
    ]:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(InputError, match=message):
            life.Model.load(tmp_path / "model")


def test_the_report_scores_every_learner_and_keeps_names_as_text(tmp_path):
    report = trained().report
    errors = report.after["Stack"] - report.held_out.left
    assert report.scores["learner"].to_list() == ["XGBoost", "GBDT", "RF", "DNN", "SVM", "KNN", "Stack"]
    assert report.scores.row(-1)[4:] == pytest.approx(
        (
            np.sqrt(np.mean(errors**2)),
            np.abs(errors).mean(),
            1 - np.mean(errors**2) / report.held_out.left.var(),
        )
    )
    write_page(replace(report, conditions=["<b>速度</b>"]), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 6
    assert "&lt;b&gt;速度" in page


def test_the_list_counts_from_today_and_from_the_latest_repair(model):
    today, last = date(2024, 4, 2), pl.col("time") == pl.col("time").max().over("asset")
    plain = life.predict(model, OTHER_LINE.inspections, OTHER_LINE.repairs, today)
    worst, middling = plain.row(0, named=True), plain.row(40, named=True)
    # One is repaired on the day of its last inspection, and the other was last inspected long ago.
    repair = OTHER_LINE.inspections.filter(last, asset=worst["asset"]).select("asset", "time")
    old = (pl.col("asset") != middling["asset"]) | (pl.col("time") < date(2023, 2, 1))
    ranked = life.predict(
        model, OTHER_LINE.inspections.filter(old), pl.concat([OTHER_LINE.repairs, repair]), today
    )
    places = {asset: place for place, asset in enumerate(ranked["asset"])}
    assert places[worst["asset"]] > 50
    assert ranked.row(places[worst["asset"]], named=True)["rul"] == worst["rul"]
    assert ((ranked["due"] - today).dt.total_days() == ranked["left"]).all()
    assert ranked["unit"].unique().to_list() == ["days"]

    forgotten = OTHER_LINE.repairs.filter(pl.col("asset") != middling["asset"])
    first = life.predict(model, OTHER_LINE.inspections.filter(old), forgotten, today).row(0, named=True)
    assert first["asset"] == middling["asset"]
    assert first["left"] == round(first["rul"]) - (today - first["since"]).days < -100


def test_the_day_of_an_inspection_is_the_local_one(model):
    local = pl.col("time").cast(pl.Datetime).dt.replace_time_zone("Asia/Shanghai")
    ranked = life.predict(model, LINE.inspections.with_columns(local), LINE.repairs.with_columns(local))
    assert ranked["since"].max() == LINE.inspections["time"].max()


def test_the_interval_holds_when_each_mast_is_judged_once_late_in_its_life(model):
    found = with_truth(life.backtest(model, OTHER_LINE.inspections, OTHER_LINE.repairs))
    late = found.filter(pl.col("days_left") < 85)
    covered = late.group_by("asset").agg(pl.col("days_left").is_between("rul_low", "rul_high").mean())
    assert 0.86 < covered["days_left"].mean() < 0.97

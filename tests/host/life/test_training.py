from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from tests.host.life.fleets import quick, run_to_failure
from wirewatch import life
from wirewatch.errors import InputError
from wirewatch.life import learners
from wirewatch.life.folds import Folds

FLEET = run_to_failure(12, inspections=8)


@pytest.fixture(scope="module")
def small():
    return life.train(FLEET, None, quick(trials=2))


def test_interruption_and_the_order_of_rows_and_columns_leave_the_file_the_same(small, tmp_path, monkeypatch):
    shuffled = FLEET.sample(fraction=1, shuffle=True, seed=1).select(reversed(FLEET.columns))
    settings = quick(trials=2, journal=tmp_path / "journal")
    rounds, errors = [], Folds.errors

    def interrupted_once(folds, plan, count):
        rounds.extend([plan] if plan else [])
        if len(rounds) == 2:
            raise KeyboardInterrupt
        return errors(folds, plan, count)

    with monkeypatch.context() as patch:
        patch.setattr(Folds, "errors", interrupted_once)
        with pytest.raises(KeyboardInterrupt):
            life.train(shuffled, None, settings)
        rounds.append("resumed")
        life.train(shuffled, None, settings).model.save(tmp_path / "resumed")
    small.model.save(tmp_path / "whole")
    assert rounds[3] == rounds[1]
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_neither_fitting_nor_search_sees_the_held_out_assets(small):
    held = small.report.held_out
    is_held = pl.col("asset").is_in(held.assets[held.asset].tolist())
    relabelled = FLEET.with_columns(rul=pl.when(is_held).then(3 * pl.col("rul")).otherwise("rul"))
    report = life.train(relabelled, None, quick(trials=2)).report
    assert report.trials == small.report.trials
    for name, predicted in report.after.items():
        np.testing.assert_array_equal(predicted, small.report.after[name])


def test_the_papers_method_stacks_its_four_on_the_latest_inspection_alone():
    training = life.train(FLEET, None, quick(method="paper", trials=1))
    assert training.report.bases == ["XGBoost", "DNN", "SVM", "KNN"]
    assert list(training.report.trials) == ["XGBoost", "DNN", "SVM", "Meta-learner"]
    assert training.report.contributions["RF"][2] < 0.1  # the noise
    others = run_to_failure(5, seed=1, inspections=8).filter(pl.col("time") < 7)
    whole, latest = (life.predict(training.model, table) for table in (others, others.filter(time=6)))
    assert whole["rul"].to_list() == latest["rul"].to_list()


def test_a_stack_that_is_no_better_gives_way_and_a_spent_budget_ends_the_search(monkeypatch):
    def constant(features, targets, seed, **setting):
        return learners.NearestNeighbours(points=features, targets=targets, count=len(targets))

    broken = replace(learners.DEFAULT, meta=replace(learners.DEFAULT.meta, fit=constant))
    monkeypatch.setitem(learners.METHODS, "wirewatch", broken)
    one_each = run_to_failure(60).sample(fraction=1, shuffle=True, seed=0).unique("asset", keep="first")
    training = life.train(one_each, None, quick(trials=50, time_budget_s=1e-6))
    report, stack = training.report, training.model.estimator.stack
    assert (list(stack.bases), stack.meta) == ([report.used], None)
    assert report.validated_rmse[report.used] == min(report.validated_rmse.values())
    assert report.trials == {}
    assert f"The stack is no better than {report.used}" in report.findings()[1]
    assert report.findings()[-1] == "The time budget cut the search short."


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (run_to_failure(9), "too few assets: 9 of 9 have a rul; training needs 10"),
        (FLEET.drop("rul"), "give --repairs, or a rul column"),
        (FLEET.with_columns(rul=5), "every remaining life is the same"),
        (FLEET.with_columns(pl.col("rul") - 1), "rul is negative for asset u000"),
        (FLEET.select("asset", "time", "rul", note=pl.lit("ok")), "no numeric column"),
        (FLEET.with_columns(a=1, b=2, noise=3), "no measurement varies"),
    ],
)
def test_data_that_cannot_be_learned_from_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        life.train(table, None, quick())


def test_a_rul_in_weeks_becomes_days_left():
    dated = FLEET.with_columns(time=date(2024, 1, 1) + pl.duration(weeks="time"))
    model = life.train(dated, None, quick()).model
    ranked = life.predict(model, dated.filter(pl.col("time") <= date(2024, 1, 29)), today=date(2024, 1, 29))
    assert ranked["left"].to_list() == pytest.approx(7 * ranked["rul"], abs=0.5)

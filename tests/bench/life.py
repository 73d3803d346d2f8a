"""Remaining life: speed by default, and the longer parts on request.

python -m tests.bench.life [--data FOLDER] [speed] [validate] [paper] [peer] [scale]
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import StackingRegressor
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from xgboost import XGBRegressor

from wirewatch import life
from wirewatch.life.histories import arrange, split_where_rul_restarts
from wirewatch.life.report import score
from wirewatch_sim.life_example import simulate_masts


def labelled_inspections(folder):
    if folder:
        return life.read_inspections(folder / "life" / "fd001.csv.gz")
    line = simulate_masts(100)
    return line.inspections.with_columns(rul=line.truth["days_left"])


def folds_by_asset(table):
    for train, test in GroupKFold(5, shuffle=True, random_state=0).split(table, groups=table["asset"]):
        yield table[train], table[test].sort("asset", "time")


def timed(function, *arguments):
    """Return the result, and the time as text. CPU time counts this process only: see --jobs."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    return result, f"{time.perf_counter() - wall:6.1f} s ({time.process_time() - cpu:.1f} s CPU)"


def train(table, jobs, **settings):
    return life.train(table, None, life.Settings(jobs=jobs, progress=False, **settings))


def with_repairs(model, table):
    """Backtest, with the repairs that the labels imply wherever an asset has several lives."""
    histories = split_where_rul_restarts(arrange(table, model.measurements))
    before = np.flatnonzero(histories.starts & ~histories.new_asset) - 1
    repairs = pl.DataFrame(
        {"asset": table["asset"].gather(before), "time": histories.as_given(histories.time[before])}
    )
    return life.backtest(model, table, repairs), histories


def speed(table, options):
    training, taken = timed(train, table, options.jobs)
    print(f"train, {table.height:,} rows    {taken}")
    print(f"predict               {timed(life.predict, training.model, table)[1]}")


def validate(table, options, method="wirewatch"):
    results = []
    for known, held in folds_by_asset(table):
        training = train(known, options.jobs, method=method)
        model = training.model
        estimates, histories = with_repairs(model, held)
        features = model.estimator.features.of(model.summariser.summarise(histories), histories.age)
        singles = {
            name: stack.predict(features) * model.estimator.longest
            for name, stack in training.finalists.items()
        }
        results.append(estimates.with_columns(actual=held["rul"], **singles))
        print(f"fold {len(results)} uses {training.report.used}", flush=True)
    found = pl.concat(results)
    print(f"{method}, 5 folds by asset      RMSE     MAE      R2")
    for name, column in [*((name, name) for name in training.finalists), ("the model", "rul")]:
        rmse, mae, r2 = score(found[column].to_numpy(), found["actual"].to_numpy())
        print(f"{name:28}{rmse:8.2f}{mae:8.2f}{r2:8.3f}")
    print("each asset counts the same           RMSE  interval covers  width")
    cycles_left = pl.col("inspected").max().over("asset") - pl.col("inspected")
    share = pl.int_range(1, pl.len() + 1).over("asset") / pl.len().over("asset")
    choices = {
        "any inspection": pl.lit(True),
        "second half of its record": share > 0.5,
        "below the cap": pl.col("actual") < pl.col("actual").max(),
        "at the cap": pl.col("actual") == pl.col("actual").max(),
        "last 30": pl.col("actual") < 30,
    }
    if options.data:  # the engines of FD001's test set are cut off with 7 to 145 cycles left
        choices["one cut-off, as in the test set"] = cycles_left.is_between(7, 145)
    for name, chosen in choices.items():
        # The mean over every choice of one inspection an asset, so that no lucky draw enters.
        by_asset = (
            found.filter(chosen)
            .group_by("asset")
            .agg(
                square=((pl.col("rul") - pl.col("actual")) ** 2).mean(),
                covered=pl.col("actual").is_between("rul_low", "rul_high").mean(),
                width=(pl.col("rul_high") - pl.col("rul_low")).mean(),
            )
        )
        square, covered, width = by_asset.drop("asset").mean().row(0)
        print(f"{name:33}{square**0.5:8.2f}{covered:17.1%}{width:7.1f}")


def paper(table, options):
    validate(table, options, "paper")


def peer(table, options):
    """Both learn from four folds and are scored on the fifth. The peer is handed our features for free."""
    from skopt import BayesSearchCV

    known, held = next(folds_by_asset(table))
    training, taken = timed(train, known, options.jobs)
    model, actual = training.model, held["rul"].to_numpy()
    estimates, held_histories = with_repairs(model, held)
    print(f"Wirewatch   RMSE {score(estimates['rul'].to_numpy(), actual).rmse:.2f}  {taken}", flush=True)

    def features(histories):
        return model.estimator.features.of(model.summariser.summarise(histories), histories.age)

    histories = split_where_rul_restarts(arrange(known, model.measurements))
    learners = [
        ("xgb", XGBRegressor(n_jobs=1)),
        ("dnn", MLPRegressor(random_state=0)),
        ("svm", SVR()),
        ("knn", KNeighborsRegressor()),
    ]
    space = {
        "xgb__max_depth": (3, 9),
        "xgb__learning_rate": (0.01, 0.3, "log-uniform"),
        "dnn__alpha": (1e-5, 1.0, "log-uniform"),
        "svm__C": (0.3, 5.0, "log-uniform"),
        "svm__epsilon": (0.02, 0.1),
        "knn__n_neighbors": (3, 30),
        "final_estimator__alpha": (1e-4, 0.1, "log-uniform"),
    }
    stack = StackingRegressor(learners, MLPRegressor(hidden_layer_sizes=(15,), random_state=0))
    search = BayesSearchCV(
        stack, space, n_iter=options.peer_trials, cv=GroupKFold(3), n_jobs=options.jobs or -1, random_state=0
    )
    longest = model.estimator.longest
    with warnings.catch_warnings(action="ignore"):
        _, taken = timed(
            lambda: search.fit(features(histories), histories.left / longest, groups=histories.asset)
        )
    predicted = search.predict(features(held_histories)).clip(0, 1) * longest
    print(f"peer        RMSE {score(predicted, actual).rmse:.2f}  {taken}, {options.peer_trials} trials")


def scale(table, options):
    random = np.random.default_rng(0)
    measurements = table.drop("asset", "time", "rul").columns
    for copies in (1, 10):
        larger = pl.concat(
            table.with_columns(
                pl.col("asset") + f"-{copy}",
                *(
                    pl.col(name) + pl.col(name).std() * random.normal(0, 0.05, table.height)
                    for name in measurements
                ),
            )
            for copy in range(copies)
        )
        training, taken = timed(train, larger, options.jobs)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{larger.height:8,} rows: train {taken}, peak {peak_mb:.0f} MB", end="")
        print(f"; predict {timed(life.predict, training.model, larger)[1]}", flush=True)


def main():
    parts = {part.__name__: part for part in (speed, validate, paper, peer, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    parser.add_argument(
        "--data", type=Path, help="folder holding life/fd001.csv.gz; default: simulated masts"
    )
    parser.add_argument("--jobs", type=int, help="processes; with 1, the CPU times are complete")
    parser.add_argument("--peer-trials", type=int, default=10)
    options = parser.parse_args()
    table = labelled_inspections(options.data)
    for name in options.parts or ["speed"]:
        parts[name](table, options)


if __name__ == "__main__":
    main()

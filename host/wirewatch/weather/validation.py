"""Scoring a method on later days than it learned from, beside the simpler things one could do instead."""

import warnings
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from wirewatch.errors import InputError
from wirewatch.weather.faults import FaultLog, Lines
from wirewatch.weather.features import sample_matrix
from wirewatch.weather.fitting import ConstantWeatherError, fit, informative
from wirewatch.weather.grades import Days, Flags, Floats, Rows
from wirewatch.weather.intervals import Z_95, auc_interval, wilson_interval
from wirewatch.weather.model import Settings, threshold_for
from wirewatch.weather.outlook import Risks
from wirewatch.weather.records import Weather

MODEL, TREE, NETWORK, BASELINE = "boosted stumps", "decision tree", "BP network", "always no fault"
MEASURES = ("auc", "average_precision", "recall", "precision", "accuracy", "brier")

_FIRST_SHARE = 0.4
_BLOCKS = 5
_FAULT_DAYS_TO_JUDGE = 5


@dataclass(frozen=True)
class Validation:
    """`scores` has a row for each model, and each of the MEASURES with its 95% `_low` and `_high`."""

    scores: pl.DataFrame
    days: pl.DataFrame  # date, fault, probability, warning and likely cause of each day scored
    by_cause: pl.DataFrame  # cause, fault_days, auc with its interval, and the shares warned and named
    accuracy_by_stumps: Floats  # of the sign of the first n stumps' score
    beats_baseline: bool
    verdict: str


def validate(
    weather: Weather,
    log: FaultLog,
    lines: Lines | None,
    settings: Settings,
    rows: Rows,
    test_from: date | None,
) -> Validation | None:
    """Predict each block of days from those before it. None if no block has a fault before it."""
    faults = log.counts(weather.days) > 0
    blocks = _blocks(weather.days[rows], faults[rows], test_from)
    scored, staged = [], []
    for start, end in tqdm(blocks, "Validating", disable=None, leave=False, delay=1):
        past, future = rows[:start], rows[start:end]
        try:
            model = fit(weather, past, log, settings, lines)
        except ConstantWeatherError:
            continue
        risks, weights = Risks(model, weather), model.station_weights(weather)
        probabilities, warned, places = risks.days(weights, model.threshold)
        block: dict[str, Any] = {"date": weather.days[future], "fault": faults[future]}
        block |= {MODEL: probabilities[future], f"{MODEL} warns": warned[future]}
        block |= {f"by {cause}": weights @ own[:, future] for cause, own in risks.cause_probabilities.items()}
        block["cause"] = pl.Series([risks.likely_cause(places[day]) for day in future], dtype=pl.String)
        # The peers get the mean of the stations.
        same = {name: risks.features[name] for name in informative(risks.features, np.s_[:, past], start)}
        samples = np.ma.masked_invalid(sample_matrix(same)).mean(axis=0).filled(np.nan)
        budget = settings.warnings_per_month or model.faults_per_month
        for name, (usual, predicted) in _peers(samples[past], faults[past], samples[future]).items():
            block |= {name: predicted, f"{name} warns": predicted > threshold_for(usual, budget)}
        scored.append(pl.DataFrame(block | {BASELINE: faults[past].mean(), f"{BASELINE} warns": False}))
        staged.append(model.staged_votes(risks.features)[:, future] == faults[future])
    if not scored:
        return None

    days = pl.concat(scored, how="diagonal_relaxed")
    own = {column.name: column.to_numpy() for column in days}
    names, happened = (MODEL, TREE, NETWORK, BASELINE), own["fault"]
    table = {n: measure(happened, own[n], own[f"{n} warns"], ranks=n != BASELINE) for n in names}
    longest = max(len(right) for right in staged)
    right = np.hstack([np.pad(right, ((0, longest - len(right)), (0, 0)), "edge") for right in staged])
    return Validation(
        pl.DataFrame([{"model": name} | row for name, row in table.items()]).fill_nan(None),
        days.select("date", "fault", probability=MODEL, warning=f"{MODEL} warns", cause="cause"),
        pl.DataFrame([_cause_skill(cause, days, log) for cause in log.common_causes()]).fill_nan(None),
        right.mean(axis=1),
        *_judge(table[MODEL], table[BASELINE], happened),
    )


def _cause_skill(cause: str, days: pl.DataFrame, log: FaultLog) -> dict[str, Any]:
    """A block that had too few such faults to learn from is judged by its risk of any fault."""
    faults = log.only(log.causes == cause).counts(days["date"].to_numpy()) > 0
    ranking = days.get_column(f"by {cause}", default=days[MODEL]).fill_null(days[MODEL])
    found = measure(faults, ranking.to_numpy(), days[f"{MODEL} warns"].to_numpy())
    named = (faults & (days["cause"].to_numpy() == cause)).sum() / (faults.sum() or np.nan)
    row = {"cause": cause, "fault_days": int(faults.sum())} | {n: found[n] for n in found if "auc" in n}
    return row | {"warned": found["recall"], "named": named}


def measure(faults: Flags, probabilities: Floats, warned: Flags, *, ranks: bool = True) -> dict[str, float]:
    """The MEASURES with their intervals. `ranks` is off for a baseline that tells no two days apart."""
    days, fault_days, caught = len(faults), int(faults.sum()), int((faults & warned).sum())
    auc = precision = (np.nan,) * 3
    if 0 < fault_days < days:
        ranking = probabilities if ranks else np.zeros(days)
        auc = auc_interval(roc_auc_score(faults, ranking), fault_days, days - fault_days)
        precision = wilson_interval(average_precision_score(faults, ranking) * fault_days, fault_days)
    squares = (probabilities - faults) ** 2
    margin = Z_95 * squares.std() / np.sqrt(days)
    intervals = (
        auc,
        precision,
        wilson_interval(caught, fault_days),
        wilson_interval(caught, int(warned.sum())),
        wilson_interval(int((faults == warned).sum()), days),
        (squares.mean(), max(squares.mean() - margin, 0), min(squares.mean() + margin, 1)),
    )
    names = [name + suffix for name in MEASURES for suffix in ("", "_low", "_high")]
    return dict(zip(names, np.ravel(intervals).tolist(), strict=True))


def _blocks(days: Days, faults: Flags, test_from: date | None) -> list[tuple[int, int]]:
    # A learner needs a day of each kind behind it.
    earliest = max(int(faults.argmax()), int((~faults).argmax())) + 1
    if test_from is None:
        first = max(round(_FIRST_SHARE * len(days)), earliest)
        edges = np.linspace(first, len(days), _BLOCKS + 1).round().astype(int)
        return list(pairwise(np.unique(edges).tolist()))
    start = int(np.searchsorted(days, np.datetime64(test_from)))
    if not earliest <= start < len(days):
        raise InputError(
            f"--test-from {test_from} needs days with and without faults before it, and days after it; "
            f"the samples run from {days[0]} to {days[-1]}"
        )
    return [(start, len(days))]


def _peers(past: Floats, faults: Flags, future: Floats) -> dict[str, tuple[Floats, Floats]]:
    """The paper's two other methods on the same features, regularised so that they do not overfit."""
    tree = DecisionTreeClassifier(max_depth=4, min_samples_leaf=max(2, len(past) // 100), random_state=0)
    network = MLPClassifier((8,), "logistic", solver="lbfgs", alpha=1, max_iter=100, random_state=0)
    predicted = {}
    for name, learner in ((TREE, tree), (NETWORK, network)):
        # On matrices this small, more threads only spin.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
            pipeline = make_pipeline(SimpleImputer(), StandardScaler(), learner).fit(past, faults)
        predicted[name] = (pipeline.predict_proba(past)[:, 1], pipeline.predict_proba(future)[:, 1])
    return predicted


def _judge(model: dict[str, float], baseline: dict[str, float], faults: Flags) -> tuple[bool, str]:
    fault_days = int(faults.sum())
    if min(fault_days, len(faults) - fault_days) < _FAULT_DAYS_TO_JUDGE:
        reason = f"{fault_days} of the {len(faults)} days scored had a fault, which is too little to tell"
    elif model["auc_low"] <= 0.5:
        reason = "its AUC could be the 0.5 of chance"
    elif model["brier"] >= baseline["brier"]:
        reason = "its probabilities are further from the truth than the base rate is"
    else:
        return True, (
            "The model is better than the baseline: it ranks days better than chance, and its Brier score is "
            f"{1 - model['brier'] / baseline['brier']:.0%} below the base rate's."
        )
    return False, f"The model is no better than the baseline: {reason}. Do not plan crews by it."

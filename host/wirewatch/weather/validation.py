"""Scoring a method on later days than it learned from, beside the simpler things one could do instead."""

import warnings
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray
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
from wirewatch.weather.features import sample_matrix
from wirewatch.weather.fitting import ConstantWeatherError, Settings, fit, informative
from wirewatch.weather.grades import Flags, Floats
from wirewatch.weather.intervals import Z_95, auc_interval, wilson_interval
from wirewatch.weather.model import DAYS_PER_MONTH, threshold_for, weighted_votes
from wirewatch.weather.outlook import cautious_probabilities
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
    days: pl.DataFrame  # date, fault, probability and warning of each day scored
    accuracy_by_stumps: Floats  # of the sign of the first n stumps' score
    beats_baseline: bool
    verdict: str


def validate(
    weather: Weather,
    rows: NDArray[np.intp],
    counts: NDArray[np.int64],
    settings: Settings,
    test_from: date | None,
) -> Validation | None:
    """Predict each block of days from those before it. None if no block has a fault before it."""
    faults = counts > 0
    blocks = _blocks(weather.days[rows], faults, test_from)
    predictions: dict[str, list[tuple[Floats, Flags]]] = {MODEL: [], TREE: [], NETWORK: [], BASELINE: []}
    scored, staged = [], []
    for start, end in tqdm(blocks, "Validating", disable=None, leave=False, delay=1):
        past, future = rows[:start], rows[start:end]
        try:
            model = fit(weather, past, counts[:start], settings)
        except ConstantWeatherError:
            continue
        features = model.features(weather)
        votes = weighted_votes(model.stumps, features)
        probabilities = cautious_probabilities(model, weather, votes)[future]
        predictions[MODEL].append((probabilities, probabilities > model.threshold))
        samples = sample_matrix({name: features[name] for name in informative(features, past)})
        budget = settings.warnings_per_month or model.base_rate * DAYS_PER_MONTH
        for name, (usual, predicted) in _peers(samples[past], faults[:start], samples[future]).items():
            predictions[name].append((predicted, predicted > threshold_for(usual, budget)))
        predictions[BASELINE].append(
            (np.full(len(future), faults[:start].mean()), np.zeros(len(future), bool))
        )
        scored.append(np.arange(start, end))
        staged.append((votes[:, future].cumsum(axis=0) > 0) == faults[start:end])
    if not scored:
        return None

    tested = np.concatenate(scored)
    joined = {
        name: [np.concatenate(part) for part in zip(*own, strict=True)] for name, own in predictions.items()
    }
    table = {
        name: measure(faults[tested], probabilities, warned, ranks=name != BASELINE)
        for name, (probabilities, warned) in joined.items()
    }
    longest = max(len(right) for right in staged)
    right = np.hstack([np.pad(right, ((0, longest - len(right)), (0, 0)), "edge") for right in staged])
    probabilities, warned = joined[MODEL]
    return Validation(
        pl.DataFrame([{"model": name} | row for name, row in table.items()]).fill_nan(None),
        pl.DataFrame(
            {
                "date": weather.days[rows[tested]],
                "fault": faults[tested],
                "probability": probabilities,
                "warning": warned,
            }
        ),
        right.mean(axis=1),
        *_judge(table[MODEL], table[BASELINE], faults[tested]),
    )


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
    return {
        name + suffix: float(value)
        for name, interval in zip(MEASURES, intervals, strict=True)
        for suffix, value in zip(("", "_low", "_high"), interval, strict=True)
    }


def _blocks(days: NDArray[np.datetime64], faults: Flags, test_from: date | None) -> list[tuple[int, int]]:
    # A learner needs a day of each kind behind it.
    earliest = max(int(faults.argmax()), int((~faults).argmax())) + 1
    if test_from is None:
        first = max(round(_FIRST_SHARE * len(days)), earliest)
        return list(
            pairwise(np.unique(np.linspace(first, len(days), _BLOCKS + 1).round().astype(int)).tolist())
        )
    start = int(np.searchsorted(days, np.datetime64(test_from)))
    if not earliest <= start < len(days):
        raise InputError(
            f"--test-from {test_from} needs days with and without faults before it, and days after it; "
            f"the samples run from {days[0]} to {days[-1]}"
        )
    return [(start, len(days))]


def _peers(past: Floats, faults: Flags, future: Floats) -> dict[str, tuple[Floats, Floats]]:
    """The paper's two rivals on the same features, restrained so that they do not just memorise."""
    learners = {
        TREE: DecisionTreeClassifier(max_depth=4, min_samples_leaf=max(2, len(past) // 100), random_state=0),
        NETWORK: MLPClassifier(
            (8,), activation="logistic", solver="lbfgs", alpha=1.0, max_iter=100, random_state=0
        ),
    }
    predicted = {}
    for name, learner in learners.items():
        # On matrices this small, more threads only spin.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
            pipeline = make_pipeline(SimpleImputer(), StandardScaler(), learner).fit(past, faults)
        predicted[name] = (pipeline.predict_proba(past)[:, 1], pipeline.predict_proba(future)[:, 1])
    return predicted


def _judge(model: dict[str, float], baseline: dict[str, float], faults: Flags) -> tuple[bool, str]:
    fault_days = int(faults.sum())
    if min(fault_days, len(faults) - fault_days) < _FAULT_DAYS_TO_JUDGE:
        doubt = f"{fault_days} of the {len(faults)} days scored had a fault, which is too little to tell"
    elif model["auc_low"] <= 0.5:
        doubt = "its AUC could be the 0.5 of chance"
    elif model["brier"] >= baseline["brier"]:
        doubt = "its probabilities are further from the truth than the base rate is"
    else:
        return True, (
            "The model is better than the baseline: it ranks days better than chance, and its Brier score is "
            f"{1 - model['brier'] / baseline['brier']:.0%} below the base rate's."
        )
    return False, f"The model is no better than the baseline: {doubt}. Do not plan crews by it."

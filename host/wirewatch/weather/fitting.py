"""Fitting one calibrated model to chosen days, by either method."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from wirewatch.errors import InputError
from wirewatch.weather import adaboost, grades
from wirewatch.weather.boosting import Candidates, logistic, rounds_for
from wirewatch.weather.climate import Climate
from wirewatch.weather.features import Feature, sample_matrix
from wirewatch.weather.grades import Flags, Floats
from wirewatch.weather.model import (
    DAYS_PER_MONTH,
    FEATURES_OF,
    Method,
    Stump,
    WeatherModel,
    threshold_for,
)
from wirewatch.weather.records import Weather

_FOLDS = 5
_PAPER_FOLDS = 3  # these serve only to calibrate
_DAYS_FOR_SEASONS = 365  # with fewer, a season cannot be told from one spell of weather
_RATE_HALF_LIFE_DAYS = 730  # lines, traffic and habits of reporting all change
_SLOPE_PRIOR_PRECISION = 4.0
_LEAST_SLOPE = 0.05  # keeps the order of the days when the scores have shown no worth
_USUAL_DAYS_KEPT = 1000


@dataclass(frozen=True)
class Settings:
    """How to train. `stumps` is 64 for the paper, and otherwise grows with the number of faults."""

    method: Method = "wirewatch"
    stumps: int | None = None
    warnings_per_month: float | None = None
    threshold_steps: int = adaboost.THRESHOLD_STEPS
    temperature_grades: int = grades.TEMPERATURE_GRADES


@dataclass(frozen=True)
class _Learned:
    stumps: list[Stump]
    scores: Floats
    held_out_scores: Floats  # of each day by a learner that did not see it, about that learner's mean


class ConstantWeatherError(InputError):
    """No stump can split these days."""


def fit(
    weather: Weather, rows: NDArray[np.intp], counts: NDArray[np.int64], settings: Settings
) -> WeatherModel:
    """Learn from these rows of the weather, which had `counts` faults."""
    climate = Climate.of(weather, rows, settings.temperature_grades)
    features = informative(FEATURES_OF[settings.method](weather, climate), rows)
    learn = _learn_paper if settings.method == "paper" else _learn_default
    learned = learn(features, counts, settings)

    faults, days = counts > 0, weather.days[rows]
    slope = _calibration_slope(learned.held_out_scores, faults)
    recency = 0.5 ** ((days[-1] - days).astype(float) / _RATE_HALF_LIFE_DAYS)
    base_rate = (recency @ faults + 0.5) / (recency.sum() + 1)
    intercept = _intercept_for(slope * learned.scores, recency, base_rate)
    ranks = np.linspace(0, len(rows) - 1, min(len(rows), _USUAL_DAYS_KEPT)).round().astype(int)
    usual = logistic(intercept + slope * np.sort(learned.scores)[ranks]).round(7)
    if settings.method == "paper":
        threshold = float(logistic(np.array(intercept)))  # Eq. 6: the score is above zero
    else:
        threshold = threshold_for(usual, base_rate * DAYS_PER_MONTH)
    model = WeatherModel(
        method=settings.method,
        first_day=days[0].item(),
        last_day=days[-1].item(),
        base_rate=base_rate,
        threshold=threshold,
        slope=slope,
        intercept=intercept,
        climate=climate,
        stumps=learned.stumps,
        usual_probabilities=usual.tolist(),
    )
    return model.model_copy(update={"threshold": model.threshold_at(settings.warnings_per_month)})


def informative(features: dict[str, Feature], rows: NDArray[np.intp]) -> dict[str, Feature]:
    """These rows of the features that vary over them."""
    kept = {}
    for name, feature in features.items():
        values = feature.values[rows].round(6)
        too_short = feature.topics == ("season",) and len(rows) < _DAYS_FOR_SEASONS
        if np.fmax.reduce(values) > np.fmin.reduce(values) and not too_short:
            kept[name] = replace(feature, values=values)
    if not kept:
        raise ConstantWeatherError("the weather is the same on every day, so there is nothing to learn from")
    return kept


def _learn_paper(features: dict[str, Feature], counts: NDArray[np.int64], settings: Settings) -> _Learned:
    samples = sample_matrix(features)
    # The paper has no unknowns. The mean grade is the value that says least, and is neither dry nor calm.
    means = np.nanmean(samples, axis=0)
    samples = np.where(np.isnan(samples), means, samples)

    def learn(used: Flags) -> tuple[list[adaboost.WeakClassifier], Floats, Floats]:
        count = settings.stumps or adaboost.STUMPS
        found = adaboost.adaboost(samples[used], counts[used] > 0, count, settings.threshold_steps)
        votes = np.where(samples[:, [c.feature for c in found]] > [c.threshold for c in found], 1.0, -1.0)
        return found, votes, votes @ [c.above * c.weight for c in found]

    folds, held_out = _folds(len(counts), _PAPER_FOLDS), np.zeros(len(counts))
    for fold in np.unique(folds):
        _, _, scores = learn(folds != fold)
        held_out[folds == fold] = (scores - scores.mean())[folds == fold]
    classifiers, votes, scores = learn(np.ones(len(counts), bool))
    names = list(features)
    stumps = [
        Stump(
            feature=names[found.feature],
            threshold=found.threshold,
            weight=found.above * found.weight,
            unknown_vote=1 if means[found.feature] > found.threshold else -1,
            usual_vote=usual,
        )
        for found, usual in zip(classifiers, votes.mean(axis=0), strict=True)
    ]
    return _Learned(stumps, scores, held_out)


def _learn_default(features: dict[str, Feature], counts: NDArray[np.int64], settings: Settings) -> _Learned:
    """The mean of one learner for each fold left out, which also yields the held-out scores for nothing."""
    candidates = Candidates(
        sample_matrix(features),
        harmful_only=np.array([feature.harmful_only for feature in features.values()]),
        indirect=np.array([feature.indirect for feature in features.values()]),
    )
    rounds = settings.stumps or rounds_for(int(np.count_nonzero(counts)))
    folds = _folds(len(counts), _FOLDS)
    added = candidates.boost(counts, folds != np.arange(_FOLDS)[:, None], rounds)
    fold_scores = (added.astype(np.float32) @ candidates.risky).astype(float)
    held_out = (fold_scores - fold_scores.mean(axis=1, keepdims=True))[folds, np.arange(len(folds))]

    # A vote runs from -1 to +1, so it carries half of what the risky side adds.
    halves = added.mean(axis=0) / 2
    usual_votes = candidates.signs * (2 * candidates.risky.mean(axis=1, dtype=float) - 1)
    names = list(features)
    stumps = [
        Stump(
            feature=names[candidates.features[index]],
            threshold=candidates.thresholds[index],
            weight=candidates.signs[index] * halves[index],
            unknown_vote=usual_votes[index],
            usual_vote=usual_votes[index],
        )
        for index in (np.flatnonzero(halves) if halves.any() else [0])
    ]
    return _Learned(stumps, fold_scores.mean(axis=0) - halves.sum(), held_out)


def _folds(days: int, count: int) -> NDArray[np.int64]:
    """Deal out whole weeks where there are enough, so that one storm is not on both sides."""
    return np.arange(days) // np.clip(days // 50, 1, 7) % count


def _calibration_slope(scores: Floats, faults: Flags) -> float:
    """Platt scaling, drawn towards 1 where a few faults say little."""
    weights = np.ones(len(faults))
    rate = (faults.sum() + 0.5) / (len(faults) + 1)
    # The likelihood is concave in the slope, so halving the interval finds its top.
    low, high = _LEAST_SLOPE, 3.0
    for _ in range(12):
        slope = (low + high) / 2
        probabilities = logistic(_intercept_for(slope * scores, weights, rate) + slope * scores)
        rising = (faults - probabilities) @ scores > _SLOPE_PRIOR_PRECISION * (slope - 1)
        low, high = (slope, high) if rising else (low, slope)
    return slope


def _intercept_for(log_odds: Floats, weights: Floats, rate: float) -> float:
    """The shift that makes the weighted mean probability equal `rate`."""
    intercept = float(np.log(rate / (1 - rate)) - log_odds.mean())
    for _ in range(100):
        probabilities = logistic(intercept + log_odds)
        step = weights @ (rate - probabilities) / (weights @ (probabilities * (1 - probabilities)) + 1e-9)
        intercept += float(np.clip(step, -1, 1))
        if abs(step) < 1e-6:
            break
    return intercept

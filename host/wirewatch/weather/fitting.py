"""Fitting one calibrated model to chosen days, by either method."""

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize_scalar

from wirewatch.errors import InputError
from wirewatch.weather import adaboost
from wirewatch.weather.climate import TrainingClimate, filled
from wirewatch.weather.faults import FaultLog, Lines
from wirewatch.weather.features import FEATURES_OF, Feature, sample_matrix
from wirewatch.weather.grades import Days, Flags, Floats, Rows
from wirewatch.weather.model import Classifier, Settings, Stump, WeatherModel, logistic, network_risk
from wirewatch.weather.records import Weather

_FOLDS = 3  # these serve only to calibrate
_DAYS_FOR_SEASONS = 365  # with fewer, a season cannot be told from one spell of weather
_RATE_HALF_LIFE_DAYS = 730  # lines, traffic and habits of reporting all change
_SLOPE_PRIOR_PRECISION = 4.0
_SLOPES = (0.05, 3.0)  # above zero, which keeps the order of the days when the scores have shown no worth
_USUAL_DAYS_KEPT = 1000
_LINE_PRIOR_FAULTS = 5  # with fewer, a line's length says more than its record
# AdaBoost's exponential loss overfits the few fault days that no weather explains. These steps are small,
# on the logistic loss, and each chooses among a few features drawn at random.
_BOOSTING = {"objective": "binary:logistic", "max_depth": 1, "eta": 0.1, "lambda": 2, "colsample_bytree": 0.1}

Counts = NDArray[np.int64]
_Split = tuple[int, float, float]  # feature, threshold and weight


class ConstantWeatherError(InputError):
    """No stump can split these days."""


def fit(
    weather: Weather, rows: Rows, faults: FaultLog, settings: Settings, lines: Lines | None = None
) -> WeatherModel:
    """Learn from these days. Each station's weather on each is a sample, with the faults of its lines."""
    days = weather.days[rows]
    faults = faults.only(np.isin(faults.days, days))
    faults.check_listed(lines or faults.lines.tolist())
    served = np.array([weather.stations_for(own) for own in (lines.stations.values() if lines else [None])])
    known = weather.knows() & served.max(axis=0)[:, None]
    used = known & np.isin(weather.days, days)
    # Where most faults name no line, every fault is the whole network's.
    located = dict(zip(lines, served, strict=True)) if lines and np.mean(faults.lines != "") > 0.5 else {}

    def counted(wanted: Flags) -> Counts:
        counts = np.zeros(weather.shape, int)
        for line in set(faults.lines[wanted].tolist()):
            own = faults.only(wanted & (faults.lines == line))
            counts[located.get(line, ...)] += own.counts(weather.days)
        return counts[used]

    climate = TrainingClimate.of(weather, rows, settings.temperature_grades)
    features = FEATURES_OF[settings.method](weather, climate)
    learner = _ClassifierFitter(
        informative(features, used, len(rows)), weather.days[used.nonzero()[1]], settings
    )
    counts = counted(np.ones(len(faults.days), bool))
    found = learner.classifier(counts, learner.slope(counts))
    probabilities = found.probabilities(features)
    weights = served / served.sum(axis=1, keepdims=True)
    shares = _line_shares(lines, weights @ (probabilities * used).sum(axis=1), faults) if lines else {}
    by_station = np.array(list(shares.values()) or [1]) @ weights
    parts = max(1, len({own.argmax() for own in located.values() if own.sum() == 1}))

    risks = network_risk(probabilities, by_station[:, None] * known, parts)[rows]
    usual = np.quantile(risks, np.linspace(0, 1, min(len(rows), _USUAL_DAYS_KEPT)), method="nearest").round(7)
    model = WeatherModel(
        **dict(found),
        method=settings.method,
        first_day=days[0].item(),
        last_day=days[-1].item(),
        base_rate=learner.recent_rate(counts),
        threshold=1 - float(logistic(-found.intercept)) ** parts,  # Eq. 6: the score is above zero
        climate=climate,
        usual_probabilities=usual.tolist(),
        causes={name: learner.classifier(counted(faults.causes == name)) for name in faults.common_causes()},
        parts=parts,
        station_shares=dict(zip(weather.stations, by_station.round(9), strict=True)) if lines else {},
        line_shares=shares,
    )
    budget = settings.warnings_per_month or (None if settings.method == "paper" else model.faults_per_month)
    return model.model_copy(update={"threshold": model.threshold_at(budget)})


def informative(features: dict[str, Feature], used: Any, day_count: int) -> dict[str, Feature]:
    """The `used` values of the features that vary over them."""
    kept = {}
    for name, feature in features.items():
        values = feature.values[used].round(6).ravel()
        too_short = feature.topics == ("season",) and day_count < _DAYS_FOR_SEASONS
        if values.size and np.fmax.reduce(values) > np.fmin.reduce(values) and not too_short:
            kept[name] = replace(feature, values=values)
    if not kept:
        raise ConstantWeatherError("the weather is the same on every day, so there is nothing to learn from")
    return kept


def _line_shares(lines: Lines, exposure: Floats, faults: FaultLog) -> dict[str, float]:
    """Each line's part of the length, corrected by how many more faults it had than its weather explains."""
    lengths = np.array(list(lines.shares().values()))
    counts = np.array([(faults.lines == line).sum() for line in lines])
    expected = lengths * (exposure + 1e-9)
    expected *= counts.sum() / expected.sum()
    shares = lengths * (counts + _LINE_PRIOR_FAULTS) / (expected + _LINE_PRIOR_FAULTS)
    return dict(zip(lines, (shares / shares.sum()).tolist(), strict=True))


class _ClassifierFitter:
    """Fits classifiers to one set of samples."""

    def __init__(self, features: dict[str, Feature], days: Days, settings: Settings) -> None:
        self._features, self._settings = features, settings
        samples = sample_matrix(features)
        # The mean is the value that says least, and is neither dry nor calm.
        self._means = np.nanmean(samples, axis=0)
        self._samples = filled(samples, self._means)
        self._recency = 0.5 ** ((days.max() - days).astype(float) / _RATE_HALF_LIFE_DAYS)
        distinct, self._day = np.unique(days, return_inverse=True)
        self._samples_per_day = len(days) / len(distinct)

    def recent_rate(self, counts: Counts) -> float:
        return (self._recency @ (counts > 0) + 0.5) / (self._recency.sum() + 1)

    def classifier(self, counts: Counts, slope: float = 1) -> Classifier:
        splits, votes, scores = self._boost(counts, np.ones(len(counts), bool))
        names, paper = list(self._features), self._settings.method == "paper"
        stumps = []
        for (index, at, weight), usual in zip(splits, votes, strict=True):
            votes_of = {
                "usual_vote": usual,
                "unknown_vote": 2 * (self._means[index] > at) - 1 if paper else usual,
            }
            stumps.append(Stump(feature=names[index], threshold=at, weight=weight, **votes_of))
        intercept = _intercept_for(slope * scores, self._recency, self.recent_rate(counts))
        return Classifier(slope=slope, intercept=intercept, stumps=stumps)

    def slope(self, counts: Counts) -> float:
        """Platt scaling of held-out scores, drawn towards 1 where a few faults say little."""
        # Whole weeks go to one fold where there are enough, so that one storm is not on both sides.
        folds = self._day // np.clip((self._day.max() + 1) // 50, 1, 7) % _FOLDS
        held_out, faults = np.zeros(len(counts)), counts > 0
        for fold in np.unique(folds):
            scores = self._boost(counts, folds != fold)[2]
            held_out[folds == fold] = (scores - scores.mean())[folds == fold]
        rate = (faults.sum() + 0.5) / (len(faults) + 1)

        def loss(slope: float) -> float:
            log_odds = slope * held_out + _intercept_for(slope * held_out, None, rate)
            surprise = (np.logaddexp(0, log_odds) - faults * log_odds).sum() / self._samples_per_day
            return surprise + _SLOPE_PRIOR_PRECISION / 2 * (slope - 1) ** 2

        return minimize_scalar(loss, bounds=_SLOPES, options={"xatol": 0.005}).x

    def _boost(self, counts: Counts, used: Flags) -> tuple[list[_Split], list[float], Floats]:
        """Return the stumps, the mean vote of each, and every sample's score."""
        if self._settings.method == "paper":
            count, steps = self._settings.stumps or adaboost.STUMPS, self._settings.threshold_steps
            found = adaboost.adaboost(self._samples[used], counts[used] > 0, count, steps)
            splits = [(c.feature, c.threshold, c.above * c.weight) for c in found]
        else:
            splits = self._gradient_boost(counts, used)
        scores, usual_votes = np.zeros(len(counts)), []
        for feature, threshold, weight in splits:
            votes = 2.0 * (self._samples[:, feature] > threshold) - 1
            scores += weight * votes
            usual_votes.append(votes.mean())
        return splits, usual_votes, scores

    def _gradient_boost(self, counts: Counts, used: Flags) -> list[_Split]:
        features, samples = self._features.values(), self._samples[used].astype(np.float32)
        # More faults allow more rounds. A search for their number would overfit a few faults.
        rounds = self._settings.stumps or min(round(15 * np.sqrt(len(np.unique(self._day[counts > 0])))), 250)
        # A day with many faults is probably due to the weather; a single one may be chance.
        weights = (1 + np.log(counts[used].clip(1))) / np.sqrt(self._samples_per_day)
        faults = counts[used] > 0
        chances = [0.5 if feature.indirect else 1 for feature in features]
        table = xgboost.QuantileDMatrix(samples, faults, weight=weights, feature_weights=chances, nthread=1)
        options = _BOOSTING | {
            "monotone_constraints": tuple(int(feature.harmful_only) for feature in features),
            "base_score": (weights @ faults + 0.5) / (weights.sum() + 1),
            "min_child_weight": min(1, faults.sum() / 50),
            "nthread": 1,
        }
        merged: dict[tuple[int, float], float] = defaultdict(float)
        for tree in map(json.loads, xgboost.train(options, table, rounds).get_dump(dump_format="json")):
            if "children" in tree:
                below, above = tree["children"]
                merged[int(tree["split"][1:]), tree["split_condition"]] += (above["leaf"] - below["leaf"]) / 2
        splits = []
        for (feature, start), weight in merged.items():
            # XGBoost splits at the first value above. Halfway down to the next is safe from rounding.
            lower = samples[samples[:, feature] < np.float32(start), feature].max(initial=-1e9)
            splits.append((feature, (start + float(lower)) / 2, weight))
        return splits or [(0, 0.0, 0.0)]


def _intercept_for(log_odds: Floats, weights: Floats | None, rate: float) -> float:
    """The shift that makes the weighted mean probability equal `rate`."""
    reach = np.abs(log_odds).max() + 30
    return brentq(lambda shift: np.average(logistic(shift + log_odds), weights=weights) - rate, -reach, reach)

"""The path from an asset's summary to its remaining life and interval."""

import numpy as np

from wirewatch.life.features import Features
from wirewatch.life.folds import Folds
from wirewatch.life.learners import Learner, fit_trees
from wirewatch.life.predictors import FoldAverage, StackedLearners
from wirewatch.life.stored import Stored

COVERAGE = 0.9
# The saved model averages its folds, so it errs less than each did alone and covers two or three points more.
_OUT_OF_FOLD_COVERAGE = 0.88
_KEPT_AT_CAP = 0.3  # the share of those rows that the bounds are learned from
_NARROWEST = 0.004
# Many lives equal 0 or the cap exactly, so a bound this near to either goes all the way.
_SNAP = 0.015


class Intervals(Stored):
    """Quantiles of the errors on unseen assets, stretched until they cover enough of those."""

    below: FoldAverage
    above: FoldAverage
    stretch: float

    @classmethod
    def fit(
        cls, folds: Folds, lives: np.ndarray, predicted: np.ndarray, position: np.ndarray, asset: np.ndarray
    ) -> "Intervals":
        """`predicted` must not have seen the rows' assets.

        A planner judges each asset once, and asks about those that are wearing. So every asset counts the
        same, however often it was inspected, and lives at the cap, which are easy to cover, do not count.
        """
        kept = (lives < 1) | (np.random.default_rng(folds.seed).random(len(asset)) < _KEPT_AT_CAP)
        predicted, position, asset, lives = (own[kept] for own in (predicted, position, asset, lives))
        weights = (lives < 1) / np.bincount(asset, lives < 1)[asset].clip(1)
        leaf_rows = max(80, min(len(predicted) / 80, 200))
        setting = {"objective": "reg:quantileerror", "quantile_alpha": (1 + COVERAGE) / 2, "trees": 30}
        setting |= {"learning_rate": 0.15, "max_depth": 3, "min_child_weight": leaf_rows}
        plan = {"reach": (Learner(fit_trees, setting, rows=16_000), setting)}
        features, errors = _interval_features(predicted, position), lives - predicted
        sides = (Folds(features, side, folds.fold[kept], folds.seed) for side in (-errors, errors))
        below, above = (side.fit(plan)["reach"] for side in sides)
        for stretch in np.geomspace(0.5, 4, 200):
            low, high = _bounds(predicted, below.unseen, above.unseen, stretch)
            # The extra margin matters only when there are few assets.
            if weights @ ((low <= lives) & (lives <= high)) >= _OUT_OF_FOLD_COVERAGE * weights.sum() + 0.3:
                break
        return cls(below=below.bag, above=above.bag, stretch=stretch)

    def around(self, predicted: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features = _interval_features(predicted, position)
        return _bounds(predicted, self.below.predict(features), self.above.predict(features), self.stretch)


class Estimator(Stored):
    features: Features
    stack: StackedLearners
    intervals: Intervals
    longest: float  # no estimate or bound exceeds this

    def share(self, summary: np.ndarray, age: np.ndarray) -> np.ndarray:
        """Remaining life as a share of the longest."""
        return self.stack.predict(self.features.of(summary, age))

    def estimate(self, summary: np.ndarray, age: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Return the life, its lower bound and its upper bound as columns."""
        share = self.share(summary, age)
        return np.column_stack([share, *self.intervals.around(share, position)]).astype(float) * self.longest


def _interval_features(predicted: np.ndarray, position: np.ndarray) -> np.ndarray:
    return np.column_stack([predicted, position]).astype(np.float32)


def _bounds(
    predicted: np.ndarray, below: np.ndarray, above: np.ndarray, stretch: float
) -> tuple[np.ndarray, np.ndarray]:
    low = predicted - stretch * np.maximum(below, _NARROWEST)
    high = predicted + stretch * np.maximum(above, _NARROWEST)
    return np.where(low < _SNAP, 0, low), np.where(high > 1 - _SNAP, 1, high)

"""The 90% interval: quantiles of the errors on unseen assets, stretched until they cover enough of those."""

from dataclasses import replace

import numpy as np

from wirewatch.life.folds import Folds
from wirewatch.life.learners import Learner, fit_trees
from wirewatch.life.predictors import Bag
from wirewatch.life.stored import Stored

COVERAGE = 0.9
# The saved model averages its folds, so it errs less than each did alone and covers a point or two more.
_OUT_OF_FOLD_COVERAGE = 0.89
_NARROWEST = 0.004
# Many lives equal 0 or the cap exactly, so a bound this near to either goes all the way.
_SNAP = 0.015


class Intervals(Stored):
    below: Bag
    above: Bag
    stretch: float

    @classmethod
    def fit(cls, folds: Folds, predicted: np.ndarray, position: np.ndarray) -> "Intervals":
        """`predicted` must not have seen the rows' assets."""
        setting = {
            "objective": "reg:quantileerror",
            "quantile_alpha": (1 + COVERAGE) / 2,
            "trees": 30,
            "learning_rate": 0.15,
            "max_depth": 3,
            "min_child_weight": max(80, min(len(predicted) / 80, 200)),
        }
        plan = {"reach": (Learner(fit_trees, setting, rows=16_000), setting)}
        clues, errors = _clues(predicted, position), folds.targets - predicted
        below, above = (
            replace(folds, features=clues, targets=side).fit(plan)["reach"] for side in (-errors, errors)
        )
        for stretch in np.geomspace(0.5, 4, 200):
            low, high = _bounds(predicted, below.unseen, above.unseen, stretch)
            if np.mean((low <= folds.targets) & (folds.targets <= high)) >= _OUT_OF_FOLD_COVERAGE:
                break
        return cls(below=below.bag, above=above.bag, stretch=stretch)

    def around(self, predicted: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        clues = _clues(predicted, position)
        return _bounds(predicted, self.below.predict(clues), self.above.predict(clues), self.stretch)


def _clues(predicted: np.ndarray, position: np.ndarray) -> np.ndarray:
    return np.column_stack([predicted, position]).astype(np.float32)


def _bounds(
    predicted: np.ndarray, below: np.ndarray, above: np.ndarray, stretch: float
) -> tuple[np.ndarray, np.ndarray]:
    low = predicted - stretch * np.maximum(below, _NARROWEST)
    high = predicted + stretch * np.maximum(above, _NARROWEST)
    return np.where(low < _SNAP, 0, low), np.where(high > 1 - _SNAP, 1, high)

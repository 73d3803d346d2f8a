"""Learns from assets that have not been repaired yet.

Leaving them out would keep only the short lives. Instead each gets the life that similar assets went on
to have after lasting as long (the method of Buckley and James).
"""

from dataclasses import replace

import numpy as np
from scipy.stats import CensoredData, ecdf

from wirewatch.life.folds import Folds
from wirewatch.life.learners import Learner, fit_trees

_PRELIMINARY = Learner(
    fit_trees,
    {"trees": 50, "max_depth": 3, "learning_rate": 0.12, "min_child_weight": 10, "colsample_bynode": 0.5},
)
_PASSES = 4
_ROWS_PER_GROUP = 150
_MAX_GROUPS = 12


def complete_lives(folds: Folds, censored: np.ndarray) -> Folds:
    """Replace each lower bound among the targets by the life to be expected beyond it."""
    if not censored.any():
        return folds
    bounds = folds.targets
    predicted = np.zeros_like(bounds)
    for _ in range(_PASSES):
        folds = replace(folds, targets=lives_beyond(bounds, censored, predicted))
        predicted = folds.fit({"preliminary": (_PRELIMINARY, _PRELIMINARY.initial)})["preliminary"].unseen
    return replace(folds, targets=lives_beyond(bounds, censored, predicted))


def lives_beyond(
    lives: np.ndarray, censored: np.ndarray, predicted: np.ndarray, random: np.random.Generator | None = None
) -> np.ndarray:
    """Lengthen the censored lives, up to 1: by the mean, or by a draw if `random` is given.

    Rows of similar prediction share a Kaplan-Meier estimate of how far lives exceed it.
    """
    lives = lives.copy()
    cuts = np.linspace(0, 1, np.clip(len(lives) // _ROWS_PER_GROUP, 1, _MAX_GROUPS) + 1)[1:-1]
    group = np.searchsorted(np.quantile(predicted, cuts), predicted)
    for number in np.unique(group[censored]):
        rows = np.flatnonzero(group == number)
        excess, open_ended = lives[rows] - predicted[rows], censored[rows]
        survival = ecdf(CensoredData.right_censored(excess, open_ended)).sf
        # No record shows how far the rest outlive the longest watched; one standard deviation is assumed.
        ends = np.r_[survival.quantiles, excess.max() + excess.std()]
        surviving = np.r_[1, survival.probabilities, 0]
        beyond = np.searchsorted(survival.quantiles, excess[open_ended], "right")
        if random is None:
            tails = np.cumsum((-np.diff(surviving) * ends)[::-1])[::-1]
            longer = tails[beyond] / surviving[beyond]
        else:
            levels = surviving[beyond] * random.random(len(beyond))
            longer = ends[np.searchsorted(-surviving[1:], -levels)]
        lives[rows[open_ended]] = np.minimum(predicted[rows[open_ended]] + longer, 1)
    return lives

"""The default learner: stumps boosted on the logistic loss, held back in ways that suit rare faults.

AdaBoost's exponential loss chases the few fault days that no weather explains. Here each step is small,
picks the best of a few stumps drawn at random, and may not claim that worse weather is safer.
"""

import numpy as np
from numpy.typing import NDArray

from wirewatch.weather.grades import Flags, Floats

# Thresholds crowd into the tail, where the faults are.
_QUANTILES = np.r_[np.arange(1, 19) / 20, 0.92, 0.94, 0.96, 0.97, 0.98, 0.99, 0.995]
_STEP = 0.1
_RIDGE = 2.0
_LEAST_CURVATURE = 0.1  # steadies a learner whose days hold no fault
_DRAWN_PER_ROUND = 8
_INDIRECT_CHANCE = 0.5


def rounds_for(fault_days: int) -> int:
    """More faults bear more detail. A rule does better than a search, which few faults would mislead."""
    return min(round(45 * np.sqrt(fault_days)), 700)


def logistic(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


class Candidates:
    """Every stump worth trying on these samples (days x features, NaN for unknown)."""

    def __init__(self, samples: Floats, harmful_only: Flags, indirect: Flags) -> None:
        stumps = []
        for feature, column in enumerate(samples.T):
            for sign in (1,) if harmful_only[feature] else (1, -1):
                thresholds = sign * _thresholds(sign * column[~np.isnan(column)])
                chance = _INDIRECT_CHANCE if indirect[feature] else 1.0
                stumps += [(feature, threshold, sign, chance / len(thresholds)) for threshold in thresholds]
        features, self.thresholds, self.signs, chances = np.array(stumps).T
        self.features = features.astype(int)
        self._chances = chances / chances.sum()
        # 1 on a stump's risky side. An unknown value counts as the average day.
        self.risky = np.empty((len(stumps), len(samples)), np.float32)
        for feature, column in enumerate(np.ascontiguousarray(samples.T)):
            own, unknown = self.features == feature, np.isnan(column)
            sides = ((column > self.thresholds[own, None]) == (self.signs[own, None] > 0)).astype(np.float32)
            if unknown.any():
                sides[:, unknown] = sides[:, ~unknown].mean(axis=1, keepdims=True)
            self.risky[own] = sides

    def boost(self, fault_counts: NDArray[np.int64], used: Flags, rounds: int) -> Floats:
        """Run one learner for each row of `used` (learners x days), side by side.

        Return what each stump's risky side adds to the log odds (learners x stumps).
        """
        faults = (fault_counts > 0).astype(np.float32)
        # A day with many faults was surely the weather's doing; a single one may be chance.
        weights = (used * (1 + np.log(fault_counts.clip(1)))).astype(np.float32)
        rates = (weights @ faults + 0.5) / (weights.sum(axis=1) + 1)
        log_odds = np.log(rates / (1 - rates))[:, None] + np.zeros_like(weights)
        learners = np.arange(len(used))
        added = np.zeros((len(used), len(self.risky)))
        shape = (rounds, len(used), _DRAWN_PER_ROUND)
        for drawn in np.random.default_rng(0).choice(len(self.risky), shape, p=self._chances):
            probabilities = 1 / (1 + np.exp(-log_odds))
            gradient = ((faults - probabilities) * weights)[:, :, None]
            curvature = (probabilities * (1 - probabilities) * weights)[:, :, None]
            total_gradient, total_curvature = gradient.sum(axis=1), curvature.sum(axis=1) + _LEAST_CURVATURE
            # A Newton step on the stump and the intercept together.
            sides = self.risky[drawn]
            shares = (sides @ curvature)[:, :, 0] / total_curvature
            pulls = (sides @ gradient)[:, :, 0] - shares * total_gradient
            steps = np.maximum(pulls / (total_curvature * shares * (1 - shares) + _RIDGE), 0)
            best = learners, (steps * pulls).argmax(axis=1)
            step = _STEP * steps[best][:, None]
            added[learners, drawn[best]] += step[:, 0]
            log_odds += step * (sides[best] - shares[best][:, None]) + total_gradient / total_curvature
        return added


def _thresholds(values: Floats) -> Floats:
    """Halfway between the values at the quantiles and the next ones up."""
    ordered = np.sort(values)
    distinct = np.unique(ordered)
    below = np.unique(np.searchsorted(distinct, ordered[(_QUANTILES * len(ordered)).astype(int)]))
    below = np.unique(below.clip(max=len(distinct) - 2))
    return (distinct[below] + distinct[below + 1]) / 2

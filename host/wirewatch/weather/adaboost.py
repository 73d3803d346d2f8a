"""AdaBoost on decision stumps, as Lin et al. publish it (Eqs. 3-9)."""

from dataclasses import dataclass

import numpy as np

from wirewatch.weather.grades import Flags, Floats

STUMPS = 64  # where the paper's accuracy has settled
THRESHOLD_STEPS = 10
_SMALLEST_ERROR = 1e-10  # a perfect stump would have infinite weight


@dataclass(frozen=True)
class WeakClassifier:
    """Votes `above` (+1 fault, -1 none) where the feature exceeds the threshold, else the opposite."""

    feature: int
    threshold: float
    above: int
    error: float
    weight: float


def threshold_grid(values: Floats, steps: int) -> Floats:
    """Eq. 7. The first threshold lies below every value, so a stump can also vote one way for all."""
    step = (values.max() - values.min()) / steps
    # Rounded, so that a grade which lies on a threshold is not above it by a last bit.
    return (values.min() + (np.arange(steps + 1) - 1) * step).round(9)


def adaboost(
    samples: Floats, faults: Flags, stumps: int = STUMPS, steps: int = THRESHOLD_STEPS
) -> list[WeakClassifier]:
    """Fit up to `stumps` weak classifiers to samples (days x features) that hold no NaN."""
    thresholds = np.array([threshold_grid(column, steps) for column in samples.T])
    over = np.ascontiguousarray(samples.T)[:, None, :] > thresholds[:, :, None]
    # Grades are coarser than the grid. Of thresholds that split the days alike, the first is enough.
    features, ks = np.nonzero(np.diff(np.count_nonzero(over, axis=2), axis=1, prepend=-1))
    agreement = 2.0 * (over[features, ks] == faults) - 1
    weights = np.full(len(faults), 1 / len(faults))
    classifiers = []
    for _ in range(stumps):
        # Eqs. 3 and 8: a stump's error is (1 - edge) / 2, and that of its mirror image (1 + edge) / 2.
        edges = agreement @ weights
        best = int(np.abs(edges).round(12).argmax())
        above = 1 if edges[best] > 0 else -1
        error = max((1 - abs(float(edges[best]))) / 2, _SMALLEST_ERROR)
        weight = 0.5 * float(np.log((1 - error) / error))  # Eq. 4
        feature, k = int(features[best]), ks[best]
        classifiers.append(WeakClassifier(feature, float(thresholds[feature, k]), above, error, weight))
        if error == _SMALLEST_ERROR:
            break
        weights *= np.exp(-weight * above * agreement[best])  # Eq. 5
        weights /= weights.sum()
    return classifiers

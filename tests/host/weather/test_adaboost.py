from fractions import Fraction
from math import log

import numpy as np
import pytest

from wirewatch.weather.adaboost import adaboost, threshold_grid


def test_case_worked_by_hand():
    # Ten days graded 0 to 9. Each round's mistakes get half of all weight afterwards:
    # 1. fault up to 2.7 misses days 6-8: 3/10. They then weigh 1/6 each, the others 1/14.
    # 2. fault up to 8.1 is wrong on days 3-5: 3/14. Days 0-2 and 9 then weigh 1/22 each.
    # 3. fault above 5.4 is wrong on those four: 2/11.
    faults = np.array([1, 1, 1, 0, 0, 0, 1, 1, 1, 0], bool)
    found = adaboost(np.arange(10.0)[:, None], faults, stumps=3)
    assert [(c.threshold, c.above) for c in found] == [(2.7, -1), (8.1, -1), (5.4, 1)]
    assert [c.error for c in found] == pytest.approx([3 / 10, 3 / 14, 2 / 11])
    assert [c.weight for c in found] == pytest.approx([log(7 / 3) / 2, log(11 / 3) / 2, log(9 / 2) / 2])


def test_grid_of_seven_rain_grades_ends_on_the_papers_threshold():
    assert threshold_grid(np.arange(7.0), 10).tolist() == [-0.6, 0, 0.6, 1.2, 1.8, 2.4, 3, 3.6, 4.2, 4.8, 5.4]


def exact_adaboost(samples, labels, rounds):
    """The paper's steps in exact fractions, one day at a time."""
    weights = [Fraction(1, len(labels))] * len(labels)
    for _ in range(rounds):
        tried = []
        for feature, column in enumerate(zip(*samples, strict=True)):
            for k in range(11):
                threshold = min(column) + (k - 1) * Fraction(max(column) - min(column), 10)
                for above in (-1, 1):
                    wrong = [
                        (above if x > threshold else -above) != y for x, y in zip(column, labels, strict=True)
                    ]
                    error = sum(weight for weight, miss in zip(weights, wrong, strict=True) if miss)
                    tried.append((error, feature, threshold, above, wrong))
        error, feature, threshold, above, wrong = min(tried)
        yield feature, float(threshold), above, float(error)
        weights = [w / (2 * (error if miss else 1 - error)) for w, miss in zip(weights, wrong, strict=True)]


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_exact_arithmetic_on_43_days(seed):
    random = np.random.default_rng(seed)
    samples = random.integers(0, [7, 7, 5, 13], (43, 4))
    faults = samples[:, 0] + samples[:, 3] + random.integers(0, 9, 43) > 16
    found = adaboost(samples.astype(float), faults, stumps=8)
    expected = exact_adaboost(samples.tolist(), np.where(faults, 1, -1).tolist(), 8)
    np.testing.assert_allclose([(c.feature, c.threshold, c.above, c.error) for c in found], list(expected))


def test_a_perfect_stump_ends_the_training_with_a_finite_weight():
    (only,) = adaboost(np.arange(10.0)[:, None], np.arange(10) > 6)
    assert (only.threshold, only.above) == (6.3, 1)
    assert 0 < only.weight < 20

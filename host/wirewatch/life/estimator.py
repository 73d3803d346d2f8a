"""The path from an asset's summary to its remaining life and interval."""

import numpy as np

from wirewatch.life.features import Features
from wirewatch.life.intervals import Intervals
from wirewatch.life.predictors import Stack
from wirewatch.life.stored import Stored


class Estimator(Stored):
    features: Features
    stack: Stack
    intervals: Intervals
    longest: float  # no estimate or bound exceeds this

    def share(self, summary: np.ndarray, age: np.ndarray) -> np.ndarray:
        """Remaining life as a share of the longest."""
        return self.stack.predict(self.features.of(summary, age))

    def estimate(self, summary: np.ndarray, age: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Return the life, its lower bound and its upper bound as columns."""
        share = self.share(summary, age)
        return np.column_stack([share, *self.intervals.around(share, position)]).astype(float) * self.longest

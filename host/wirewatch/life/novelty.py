"""Says when an asset is unlike those a model was trained on, so that its interval is not to be trusted."""

import numpy as np

from wirewatch.life.histories import Histories
from wirewatch.life.stored import Array, Stored

_RANGE_MARGIN = 0.1
_DISTANCE_MARGIN = 1.3
_AGE_MARGIN = 1.1
_NAMES_SHOWN = 3


class TrainingRange(Stored):
    lowest: Array
    highest: Array
    centre: Array
    whitening: Array
    farthest: float  # Mahalanobis distance
    oldest: float

    @classmethod
    def fit(cls, histories: Histories, levels: np.ndarray) -> "TrainingRange":
        # Quantiles, so that one wrong value in training does not widen the range.
        lowest, highest = np.nanquantile(histories.values, [0.0005, 0.9995], axis=0, method="nearest")
        centre = levels.mean(axis=0)
        covariance = np.atleast_2d(np.cov(levels.T)) + 0.01 * np.eye(levels.shape[1])
        whitening = np.linalg.cholesky(np.linalg.inv(covariance))
        distances = np.linalg.norm((levels - centre) @ whitening, axis=1)
        return cls(
            lowest=lowest,
            highest=highest,
            centre=centre,
            whitening=whitening,
            farthest=np.quantile(distances, 0.999) * _DISTANCE_MARGIN,
            oldest=histories.age.max() * _AGE_MARGIN,
        )

    def warnings(self, histories: Histories, rows: np.ndarray, levels: np.ndarray) -> list[list[str]]:
        """For each of `rows`, whose smoothed measurements are `levels`, what is unusual about it."""
        values, names = histories.values[rows], np.array(histories.names)
        margin = _RANGE_MARGIN * (self.highest - self.lowest)
        outside = (values < self.lowest - margin) | (values > self.highest + margin)
        unmeasured = histories.running_sum(~np.isnan(histories.values), 0.5)[rows] < 0.25
        distances = np.linalg.norm((levels - self.centre) @ self.whitening, axis=1)
        warnings: list[list[str]] = [[] for _ in rows]
        for number, found in enumerate(warnings):
            if outside[number].any():
                found.append(f"outside the training range: {_listed(names[outside[number]])}")
            elif distances[number] > self.farthest:
                found.append("a combination of values not seen in training")
            if unmeasured[number].any():
                found.append(f"not measured lately: {_listed(names[unmeasured[number]])}")
            if histories.age[rows[number]] > self.oldest > 0:
                found.append("longer without a repair than any asset in training")
        return warnings


def _listed(names: np.ndarray) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")

"""Fitted learners as plain numbers, so that a model file needs no pickle and outlives library versions."""

import functools
from typing import Annotated, Literal

import numpy as np
import xgboost
from pydantic import Field

from wirewatch.life.stored import Array, Stored

_ROWS_AT_ONCE = 512


class Trees(Stored):
    kind: Literal["trees"] = "trees"
    ubjson: Array  # XGBoost's own portable format

    def predict(self, features: np.ndarray) -> np.ndarray:
        return _booster(self.ubjson.tobytes()).inplace_predict(features)

    def contributions(self) -> np.ndarray:
        """Each feature's share of the loss that the splits removed."""
        booster = _booster(self.ubjson.tobytes())
        scores = booster.get_score(importance_type="total_gain")
        gains = np.array([scores.get(f"f{number}", 0.0) for number in range(booster.num_features())])
        return gains / (gains.sum() or 1)


class DenseNetwork(Stored):
    """Layers with ReLU between them, plus an optional straight path from the inputs to the output."""

    kind: Literal["network"] = "network"
    weights: list[Array]
    biases: list[Array]
    shortcut: Array | None = None

    def predict(self, features: np.ndarray) -> np.ndarray:
        signal = features @ self.weights[0] + self.biases[0]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            signal = np.maximum(signal, 0) @ weights + biases
        return signal[:, 0] + (0 if self.shortcut is None else features @ self.shortcut)


class SupportVectors(Stored):
    kind: Literal["support vectors"] = "support vectors"
    vectors: Array
    weights: Array
    intercept: float
    kernel: Literal["rbf", "poly", "linear"]
    gamma: float
    coef0: float
    degree: int

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.hstack([self._kernel(rows) @ self.weights for rows in _blocks(features)]) + self.intercept

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        if self.kernel == "rbf":
            return np.exp(-self.gamma * _squared_distances(rows, self.vectors))
        products = rows.astype(float) @ self.vectors.T
        return products if self.kernel == "linear" else (self.gamma * products + self.coef0) ** self.degree


class NearestNeighbours(Stored):
    kind: Literal["neighbours"] = "neighbours"
    points: Array
    targets: Array
    count: int

    def predict(self, features: np.ndarray) -> np.ndarray:
        nearest = [
            np.argpartition(_squared_distances(rows, self.points), self.count - 1)[:, : self.count].copy()
            for rows in _blocks(features)
        ]
        return self.targets[np.concatenate(nearest)].mean(axis=1)


Predictor = Annotated[Trees | DenseNetwork | SupportVectors | NearestNeighbours, Field(discriminator="kind")]


class FoldAverage(Stored):
    """The mean of one learner's fits to each fold. Predictions are shares of the longest life."""

    members: list[Predictor]

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.mean([member.predict(features) for member in self.members], axis=0).clip(0, 1)


class StackedLearners(Stored):
    """Base learners under a meta-learner, or one learner alone."""

    bases: dict[str, FoldAverage]
    meta: FoldAverage | None

    def predict(self, features: np.ndarray) -> np.ndarray:
        estimates = np.column_stack([bag.predict(features) for bag in self.bases.values()])
        return estimates[:, 0] if self.meta is None else self.meta.predict(estimates)


@functools.lru_cache(maxsize=32)
def _booster(ubjson: bytes) -> xgboost.Booster:
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(ubjson))


def _blocks(features: np.ndarray) -> list[np.ndarray]:
    return np.array_split(features, len(features) // _ROWS_AT_ONCE + 1)


def _squared_distances(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    distances = (-2 * rows) @ points.T
    distances += (points**2).sum(axis=1)
    distances += (rows**2).sum(axis=1)[:, None]
    return distances

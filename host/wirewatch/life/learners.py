"""How the six candidate learners and the meta-learner are fitted. Their settings are in methods.toml."""

import tomllib
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any

import numpy as np
import xgboost
from scipy.linalg import block_diag
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from wirewatch.life.predictors import DenseNetwork, NearestNeighbours, Predictor, SupportVectors, Trees

Setting = dict[str, Any]
TREE_LEARNERS = ("XGBoost", "GBDT", "RF")
_PASSES = 15


@dataclass(frozen=True)
class Learner:
    fit: Callable[..., Predictor]  # (features, targets, seed, **setting)
    initial: Setting
    space: dict[str, Sequence[Any]] = field(default_factory=dict)  # numbers ascend
    # Successive inspections are nearly duplicates, so a sample of them teaches as much as all.
    rows: int = 6000
    scales_linearly: bool = True  # if so, the final fit takes a larger sample from a larger table
    final: Setting = field(default_factory=dict)  # added to the setting in the final fit


@dataclass(frozen=True)
class Method:
    learners: dict[str, Learner]
    meta: Learner
    uses_history: bool
    objective: str
    search_folds: int
    bases: Sequence[str] = ()  # by default, the most diverse four


def fit_trees(features: np.ndarray, targets: np.ndarray, seed: int, *, trees: int, **options: Any) -> Trees:
    options = {"max_bin": 64, "nthread": 1, "seed": seed} | options
    table = xgboost.QuantileDMatrix(features, targets, max_bin=options["max_bin"], nthread=1)
    return Trees(ubjson=np.frombuffer(xgboost.train(options, table, trees).save_raw("ubj"), np.uint8))


def _fit_gbdt(
    features: np.ndarray, targets: np.ndarray, seed: int, *, leaf_rows: int, **options: Any
) -> Trees:
    # With squared error and no penalties, XGBoost's trees are those of classic gradient boosting.
    return fit_trees(features, targets, seed, reg_lambda=0, min_child_weight=leaf_rows, **options)


def _fit_forest(features: np.ndarray, targets: np.ndarray, seed: int, *, trees: int, **options: Any) -> Trees:
    forest: Setting = {"num_parallel_tree": trees, "learning_rate": 1, "subsample": 0.632}
    return _fit_gbdt(features, targets, seed, trees=1, **forest, **options)


def _perceptron(
    seed: int, batch: int, *, layers: int, units: int, l2: float, learning_rate: float
) -> MLPRegressor:
    return MLPRegressor(
        hidden_layer_sizes=(units,) * layers,
        alpha=l2,
        learning_rate_init=learning_rate,
        batch_size=batch,
        tol=1e-6,
        # A generator, because partial_fit would start a seed over and shuffle every epoch alike.
        random_state=np.random.RandomState(seed),
    )


def _fit_network(
    features: np.ndarray, targets: np.ndarray, seed: int, *, batch: int, epochs: int, **options: Any
) -> DenseNetwork:
    network = _perceptron(seed, min(batch, len(targets)), **options).set_params(max_iter=epochs)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(features, targets)
    return DenseNetwork(weights=network.coefs_, biases=network.intercepts_)


def _fit_averaged(
    features: np.ndarray, targets: np.ndarray, seed: int, *, updates: int, **options: Any
) -> DenseNetwork:
    """Average the weights of the last epochs, which cancels the jitter of a high learning rate."""
    network = _perceptron(seed, min(128, len(targets)), **options)
    # Each call has a fixed cost, so a small table is repeated within calls rather than by more of them.
    repeats = int(np.clip(round(updates * 128 / len(targets) / _PASSES), 1, 4))
    features, targets = np.tile(features, (repeats, 1)), np.tile(targets, repeats)
    recent: deque[list[np.ndarray]] = deque(maxlen=_PASSES // 3)
    for _ in range(_PASSES):
        network.partial_fit(features, targets)
        recent.append([array.copy() for array in network.coefs_ + network.intercepts_])
    arrays = [np.mean(copies, axis=0) for copies in zip(*recent, strict=True)]
    return DenseNetwork(weights=arrays[: len(network.coefs_)], biases=arrays[len(network.coefs_) :])


def _fit_ensemble(
    features: np.ndarray, targets: np.ndarray, seed: int, *, copies: int = 1, **options: Any
) -> DenseNetwork:
    """The mean of networks from different random starts, laid side by side as one."""
    networks = [_fit_averaged(features, targets, seed + 1000 * copy, **options) for copy in range(copies)]
    first, *middle, last = zip(*(network.weights for network in networks), strict=True)
    *hidden, output = zip(*(network.biases for network in networks), strict=True)
    return DenseNetwork(
        weights=[np.hstack(first), *(block_diag(*layer) for layer in middle), np.vstack(last) / copies],
        biases=[*map(np.concatenate, hidden), np.mean(output, axis=0)],
    )


def _fit_blend(estimates: np.ndarray, targets: np.ndarray, seed: int, **options: Any) -> DenseNetwork:
    """An MLP that corrects a weighted mean of the learners, and so starts from a good answer."""
    count = estimates.shape[1]
    errors = (estimates - targets[:, None]).astype(float)
    # Learners err alike, so unrestrained weights would follow chance. They are drawn towards equal ones.
    size = np.sqrt((errors**2).sum(axis=0).min()) + 1e-9
    system = np.vstack([errors / size, 0.08 * np.eye(count), np.full(count, 100)])
    shortcut = nnls(system, np.r_[np.zeros(len(errors) + count), 100])[0].astype(np.float32)
    # The remainder is small; the MLP's random start would swamp it unless it is magnified.
    gain = 10
    remainder = targets - estimates @ shortcut
    remainder = gain * (remainder - remainder.mean())
    network = _fit_averaged(estimates, remainder, seed, layers=1, updates=300, **options)
    return DenseNetwork(
        weights=[network.weights[0], network.weights[1] / gain],
        biases=[network.biases[0], network.biases[1] / gain],
        shortcut=shortcut,
    )


def _fit_svm(features: np.ndarray, targets: np.ndarray, seed: int, **options: Any) -> SupportVectors:
    # A steep polynomial kernel may never converge.
    machine = SVR(max_iter=100 * len(targets), **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        machine.fit(features, targets)
    return SupportVectors(
        vectors=machine.support_vectors_.astype(np.float32),
        weights=machine.dual_coef_[0],
        intercept=machine.intercept_[0],
        kernel=machine.kernel,
        gamma=machine.gamma,
        coef0=machine.coef0,
        degree=machine.degree,
    )


def _fit_rbf(
    features: np.ndarray, targets: np.ndarray, seed: int, *, sharpness: float, **options: Any
) -> SupportVectors:
    return _fit_svm(features, targets, seed, gamma=sharpness / features.shape[1], **options)


def _fit_neighbours(
    features: np.ndarray, targets: np.ndarray, seed: int, *, neighbours: int
) -> NearestNeighbours:
    return NearestNeighbours(points=features, targets=targets, count=min(neighbours, len(targets)))


def _method(learners: dict[str, Setting], meta: Setting, **others: Any) -> Method:
    fits: list[Callable] = [
        fit_trees,
        _fit_gbdt,
        _fit_forest,
        _fit_network,
        _fit_averaged,
        _fit_ensemble,
    ]
    fits += [_fit_blend, _fit_svm, _fit_rbf, _fit_neighbours]
    named = {fit.__name__.rpartition("_")[2]: fit for fit in fits}
    *bases, top = (replace(Learner(**own), fit=named[own["fit"]]) for own in (*learners.values(), meta))
    return Method(dict(zip(learners, bases, strict=True)), top, **others)


_TABLES = tomllib.loads((files(__package__) / "methods.toml").read_text())
METHODS = {name: _method(**table) for name, table in _TABLES.items()}
DEFAULT, PAPER = METHODS["wirewatch"], METHODS["paper"]

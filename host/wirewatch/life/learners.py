"""The six candidate learners and the meta-learner: how each is fitted, where it starts, what is searched."""

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xgboost
from scipy.linalg import block_diag
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from wirewatch.life.predictors import Neighbours, Network, Predictor, SupportVectors, Trees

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
    bases: tuple[str, ...] | None  # None: the most diverse four
    uses_history: bool
    objective: str
    search_folds: int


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
) -> Network:
    network = _perceptron(seed, min(batch, len(targets)), **options).set_params(max_iter=epochs)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(features, targets)
    return Network(weights=network.coefs_, biases=network.intercepts_)


def _fit_averaged(
    features: np.ndarray, targets: np.ndarray, seed: int, *, updates: int, **options: Any
) -> Network:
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
    return Network(weights=arrays[: len(network.coefs_)], biases=arrays[len(network.coefs_) :])


def _fit_committee(
    features: np.ndarray, targets: np.ndarray, seed: int, *, copies: int = 1, **options: Any
) -> Network:
    """The mean of networks from different random starts, laid side by side as one."""
    networks = [_fit_averaged(features, targets, seed + 1000 * copy, **options) for copy in range(copies)]
    first, *middle, last = zip(*(network.weights for network in networks), strict=True)
    *hidden, output = zip(*(network.biases for network in networks), strict=True)
    return Network(
        weights=[np.hstack(first), *(block_diag(*layer) for layer in middle), np.vstack(last) / copies],
        biases=[*map(np.concatenate, hidden), np.mean(output, axis=0)],
    )


def _fit_blend(opinions: np.ndarray, targets: np.ndarray, seed: int, **options: Any) -> Network:
    """An MLP that corrects a weighted mean of the learners, and so starts from a good answer."""
    count = opinions.shape[1]
    errors = (opinions - targets[:, None]).astype(float)
    # Learners err alike, so unrestrained weights would follow chance. They are drawn towards equal ones.
    size = np.sqrt((errors**2).sum(axis=0).min()) + 1e-9
    system = np.vstack([errors / size, 0.08 * np.eye(count), np.full(count, 100)])
    shortcut = nnls(system, np.r_[np.zeros(len(errors) + count), 100])[0].astype(np.float32)
    # The remainder is small; the MLP's random start would swamp it unless it is magnified.
    gain = 10
    remainder = targets - opinions @ shortcut
    remainder = gain * (remainder - remainder.mean())
    network = _fit_averaged(opinions, remainder, seed, layers=1, updates=300, **options)
    return Network(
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


def _fit_neighbours(features: np.ndarray, targets: np.ndarray, seed: int, *, neighbours: int) -> Neighbours:
    return Neighbours(points=features, targets=targets, count=min(neighbours, len(targets)))


# Initial settings are the paper's Table 2, and ranges its Tables 3 to 5.
PAPER = Method(
    learners={
        "XGBoost": Learner(
            fit_trees,
            {"max_depth": 8, "learning_rate": 0.05, "trees": 350, "min_child_weight": 5, "gamma": 0.05},
            {
                "gamma": (0.05, 0.1, 0.15, 0.2),
                "learning_rate": (1e-4, 1e-3, 1e-2, 1e-1),
                "max_depth": range(3, 10),
                "min_child_weight": range(1, 6),
                "trees": range(100, 501, 100),
            },
        ),
        "GBDT": Learner(_fit_gbdt, {"max_depth": 6, "learning_rate": 0.01, "trees": 150, "leaf_rows": 10}),
        "RF": Learner(_fit_forest, {"max_depth": 6, "trees": 200, "leaf_rows": 5}),
        "DNN": Learner(
            _fit_network,
            {"layers": 6, "units": 30, "learning_rate": 1e-4, "l2": 1e-4, "batch": 50, "epochs": 100},
            {
                "batch": range(10, 51, 10),
                "epochs": range(100, 201, 25),
                "layers": range(1, 10),
                "l2": (1e-5, 1e-4, 1e-3, 1e-2),
                "learning_rate": (1e-6, 1e-5, 1e-4, 1e-3, 1e-2),
                "units": range(10, 91, 10),
            },
            rows=1500,
        ),
        "SVM": Learner(
            _fit_svm,
            {"kernel": "poly", "C": 2, "gamma": 1, "coef0": 0.01, "degree": 2},
            {
                "C": (1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5),
                "coef0": (0.005, 0.05, 0.1, 0.5, 1),
                "degree": (1, 2, 3),
                "gamma": (0.5, 1, 1.5, 2, 2.5),
                "kernel": ("poly", "rbf", "linear"),
            },
            rows=3000,
            scales_linearly=False,
        ),
        "KNN": Learner(_fit_neighbours, {"neighbours": 3}, scales_linearly=False),
    },
    meta=Learner(
        _fit_averaged,
        {"layers": 1, "units": 30, "learning_rate": 3e-3, "l2": 1e-4, "updates": 1000},
        {"learning_rate": (1e-3, 3e-3, 1e-2, 3e-2), "l2": (1e-4, 1e-3, 1e-2, 1e-1), "units": range(5, 51, 5)},
    ),
    bases=("XGBoost", "DNN", "SVM", "KNN"),
    uses_history=False,
    objective="MAE",
    search_folds=2,
)

_LEAF_ROWS = (3, 5, 10, 20, 40, 80)
_FEATURE_SHARES = (0.15, 0.3, 0.5)
_BOOSTING: dict[str, Sequence[Any]] = {
    "max_depth": range(2, 7),
    "learning_rate": (0.025, 0.04, 0.06, 0.1),
    "trees": (100, 150, 200, 300),
    "colsample_bynode": _FEATURE_SHARES,
}
_SAMPLING = {"subsample": 0.6, "colsample_bynode": 0.3}

DEFAULT = Method(
    learners={
        "XGBoost": Learner(
            fit_trees,
            {"max_depth": 4, "learning_rate": 0.04, "trees": 200, "min_child_weight": 10} | _SAMPLING,
            _BOOSTING | {"min_child_weight": _LEAF_ROWS},
        ),
        "GBDT": Learner(
            _fit_gbdt,
            {"max_depth": 3, "learning_rate": 0.1, "trees": 100, "leaf_rows": 10, "colsample_bynode": 0.3},
            _BOOSTING | {"leaf_rows": _LEAF_ROWS},
        ),
        "RF": Learner(
            _fit_forest,
            {"max_depth": 8, "trees": 40, "leaf_rows": 5, "colsample_bynode": 0.3},
            {"max_depth": range(4, 11), "leaf_rows": _LEAF_ROWS, "colsample_bynode": _FEATURE_SHARES},
        ),
        "DNN": Learner(
            _fit_committee,
            {"layers": 3, "units": 48, "learning_rate": 8e-3, "l2": 0.1, "updates": 1400},
            {
                "layers": (2, 3, 4),
                "units": (32, 48, 64),
                "learning_rate": (2e-3, 4e-3, 8e-3, 16e-3),
                "l2": (0.02, 0.05, 0.1, 0.2, 0.5, 1),
                "updates": (700, 1400, 2100),
            },
            # Otherwise its out-of-fold errors hold a noise that the saved model lacks, and it is underrated.
            final={"copies": 3},
        ),
        "SVM": Learner(
            _fit_rbf,
            {"C": 1, "sharpness": 0.6, "epsilon": 0.04},
            {
                "C": (0.1, 0.3, 1, 2),
                "sharpness": (0.1, 0.2, 0.3, 0.6, 1, 1.5),
                "epsilon": (0.025, 0.04, 0.07),
            },
            rows=2500,
            scales_linearly=False,
        ),
        "KNN": Learner(
            _fit_neighbours,
            {"neighbours": 12},
            {"neighbours": (5, 8, 12, 20, 35)},
            rows=4000,
            scales_linearly=False,
        ),
    },
    meta=Learner(
        _fit_blend,
        {"units": 16, "learning_rate": 1e-2, "l2": 0.1},
        {"learning_rate": (3e-3, 1e-2, 3e-2), "l2": (1e-3, 1e-2, 0.1, 1, 10), "units": (8, 16, 32)},
    ),
    bases=None,
    uses_history=True,
    objective="RMSE",
    search_folds=4,
)

METHODS = {"wirewatch": DEFAULT, "paper": PAPER}

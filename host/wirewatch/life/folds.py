"""Cross-validation by asset, on this machine's cores or on a Dask cluster."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from wirewatch.errors import SetupError
from wirewatch.life.learners import Learner, Setting
from wirewatch.life.predictors import FoldAverage, Predictor

_SEARCH_ROWS = 4000
_CLUSTER_WAIT_S = 15

Plan = dict[str, tuple[Learner, Setting]]


@dataclass(frozen=True)
class Fit:
    bag: FoldAverage
    unseen: np.ndarray  # each row as predicted by the member that did not see its asset


@dataclass(frozen=True)
class Folds:
    features: np.ndarray
    targets: np.ndarray
    fold: np.ndarray
    seed: int

    def fit(self, plan: Plan, *, final: bool = False) -> dict[str, Fit]:
        held = [np.flatnonzero(self.fold == number) for number in range(self.fold.max() + 1)]
        if final:
            plan = {name: (learner, setting | learner.final) for name, (learner, setting) in plan.items()}
        fits = {}
        for name, results in self._run(plan, held, len(self.fold) // 3 if final else 0).items():
            unseen = np.empty(len(self.fold), np.float32)
            unseen[np.concatenate(held)] = np.concatenate([predicted for _, predicted in results])
            fits[name] = Fit(FoldAverage(members=[member for member, _ in results]), unseen)
        return fits

    def errors(self, plan: Plan, folds: int) -> dict[str, np.ndarray]:
        """Errors on the first `folds` folds. The same rows are used every time."""
        held = [self._sample(self.fold == number, _SEARCH_ROWS, number) for number in range(folds)]
        targets = self.targets[np.concatenate(held)]
        return {
            name: np.concatenate([predicted for _, predicted in results]).clip(0, 1) - targets
            for name, results in self._run(plan, held, 0).items()
        }

    def _run(
        self, plan: Plan, held: list[np.ndarray], more_rows: int
    ) -> dict[str, list[tuple[Predictor, np.ndarray]]]:
        def tasks(learner: Learner, setting: Setting) -> Iterator[tuple]:
            limit = max(learner.rows, more_rows * learner.scales_linearly)
            for number, rows in enumerate(held):
                used = self._sample(self.fold != number, limit, number)
                fit = functools.partial(learner.fit, self.features[used], self.targets[used], **setting)
                yield joblib.delayed(_fit_and_predict)(fit, self.seed + number, self.features[rows])

        parallel = joblib.Parallel(batch_size=1)
        results = iter(parallel(task for entry in plan.values() for task in tasks(*entry)))
        return {name: [next(results) for _ in held] for name in plan}

    def _sample(self, eligible: np.ndarray, limit: int, number: int) -> np.ndarray:
        return np.random.default_rng([self.seed, number]).permutation(np.flatnonzero(eligible))[:limit]


def assign_folds(asset: np.ndarray, known: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Give each row its asset's fold. Assets with `known` rows come first, so every fold gets some."""
    order = np.random.default_rng(seed).permutation(np.unique(asset))
    order = order[np.argsort(~np.isin(order, asset[known]), kind="stable")]
    fold_of_asset = np.zeros(asset.max() + 1, int)
    fold_of_asset[order] = np.arange(len(order)) % folds
    return fold_of_asset[asset]


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[None]:
    """Send the fits inside this block to `jobs` processes (default: one a core), or to a cluster."""
    with ExitStack() as stack:
        stack.enter_context(_threads().limit(limits=1))
        if scheduler is None:
            stack.enter_context(joblib.parallel_config("loky", n_jobs=jobs or -1, max_nbytes=None))
        else:
            from distributed import Client

            try:
                client = stack.enter_context(Client(scheduler, timeout=_CLUSTER_WAIT_S))
                client.wait_for_workers(1, timeout=_CLUSTER_WAIT_S)
            except (OSError, ValueError) as error:
                raise SetupError(f"no working Dask cluster at {scheduler}: {error}") from error
            stack.enter_context(joblib.parallel_config("dask", n_jobs=-1))
        yield


@functools.cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()


def _fit_and_predict(fit: Callable, seed: int, held: np.ndarray) -> tuple[Predictor, np.ndarray]:
    # One thread a fit is fastest at these sizes, and gives the same sums on any number of cores.
    with _threads().limit(limits=1):
        member = fit(seed)
        return member, member.predict(held)

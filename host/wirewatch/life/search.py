"""Gaussian-process search with probability of improvement, which survives an interruption."""

import logging
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from wirewatch.errors import InputError
from wirewatch.files import replacing
from wirewatch.life.folds import Plan
from wirewatch.life.learners import Learner, Setting

_log = logging.getLogger(__name__)

_JOURNAL_VERSION = 1
_RANDOM_TRIALS = 3
_CANDIDATES = 400
_MARGIN = 0.003  # Eq. 10's epsilon, as a share of the best error


class Trial(BaseModel):
    setting: Setting
    error: float


class _Journal(BaseModel):
    version: int
    fingerprint: str = ""
    trials: dict[str, list[Trial]] = {}


class Search:
    """Each proposal depends only on the seed and the trials before it, so a resumed search ends the same."""

    def __init__(self, seed: int, fingerprint: str, journal: Path | None) -> None:
        self._seed = seed
        self._fingerprint = fingerprint
        self._journal = journal
        self.trials = self._resume()

    def run(
        self,
        learners: dict[str, Learner],
        evaluate: Callable[[Plan], dict[str, float]],
        *,
        rounds: int,
        deadline: float,
        on_round: Callable[[], object],
    ) -> Plan:
        """Try one setting of each learner a round, and return the best. `deadline` is on `time.monotonic`."""
        longest_round_s = 0.0
        for number in range(rounds):
            began = time.monotonic()
            if began + longest_round_s > deadline:
                break
            plan = {
                name: (learner, setting)
                for name, learner in learners.items()
                if len(trials := self.trials.get(name, [])) == number
                and (setting := propose(learner, trials, self._seed))
            }
            for name, error in evaluate(plan).items():
                self.trials.setdefault(name, []).append(Trial(setting=plan[name][1], error=error))
            self._save()
            longest_round_s = max(longest_round_s, time.monotonic() - began)
            on_round()
        return {
            name: (learner, self._best(name, rounds) or learner.initial) for name, learner in learners.items()
        }

    def _best(self, name: str, rounds: int) -> Setting | None:
        trials = self.trials.get(name, [])[:rounds]
        return min(trials, key=lambda trial: trial.error).setting if trials else None

    def _resume(self) -> dict[str, list[Trial]]:
        if self._journal is None or not self._journal.exists():
            return {}
        try:
            journal = _Journal.model_validate_json(self._journal.read_bytes())
        except ValidationError:
            raise InputError(f"{self._journal} is not the record of a search; move or delete it") from None
        if journal.version > _JOURNAL_VERSION:
            raise InputError(f"{self._journal} was written by a newer Wirewatch; upgrade, or delete it")
        if journal.fingerprint != self._fingerprint:
            _log.warning("the interrupted search had other data or settings, so this one starts afresh")
            return {}
        _log.warning("resuming after %d trials", sum(map(len, journal.trials.values())))
        return journal.trials

    def _save(self) -> None:
        if self._journal is not None:
            journal = _Journal(version=_JOURNAL_VERSION, fingerprint=self._fingerprint, trials=self.trials)
            with replacing(self._journal) as scratch:
                scratch.write_text(journal.model_dump_json())


def propose(learner: Learner, trials: list[Trial], seed: int) -> Setting | None:
    """The next setting to try, or None once all have been tried."""
    if not trials:
        return learner.initial
    random = np.random.default_rng([seed, len(trials)])
    tried = [trial.setting for trial in trials]
    best = min(trials, key=lambda trial: trial.error)
    draws = {name: random.integers(len(values), size=_CANDIDATES) for name, values in learner.space.items()}
    # Half of the candidates lie near the best so far, where random ones would seldom fall.
    kept = {name: (random.random(_CANDIDATES) < 0.6) & (np.arange(_CANDIDATES) % 2 == 1) for name in draws}
    candidates = [
        learner.initial
        | {
            name: best.setting[name]
            if kept[name][row] and best.setting[name] in values
            else values[draws[name][row]]
            for name, values in learner.space.items()
        }
        for row in range(_CANDIDATES)
    ]
    candidates = [setting for setting in candidates if setting not in tried]
    if not candidates or len(trials) <= _RANDOM_TRIALS:
        return next(iter(candidates), None)

    kernel = Matern(1.0, (0.3, 5), nu=2.5) + WhiteKernel(0.01, (1e-4, 0.3))
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    # Logarithms keep one hopeless trial from flattening the differences between good ones.
    errors = np.log([trial.error + 1e-9 for trial in trials])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        process.fit(_coordinates(learner, tried), errors)
    mean, deviation = process.predict(_coordinates(learner, candidates), return_std=True)
    # Eq. 10. The normal distribution function only rises, so its argument ranks the candidates.
    return candidates[np.argmax((errors.min() - _MARGIN - mean) / deviation)]


def _coordinates(learner: Learner, settings: list[Setting]) -> np.ndarray:
    """Place numbers by their rank in the range, from 0 to 1, and give each word an axis of its own."""
    axes = []
    for name, values in learner.space.items():
        chosen = np.array([setting[name] for setting in settings])
        if isinstance(values[0], str):
            axes += [chosen == value for value in values]
        else:
            axes.append(np.interp(chosen, values, np.linspace(0, 1, len(values))))
    return np.column_stack(axes)

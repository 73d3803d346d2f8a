"""Gaussian-process search with probability of improvement, which survives an interruption."""

import logging
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from bayes_opt import TargetSpace
from bayes_opt.acquisition import ProbabilityOfImprovement
from pydantic import BaseModel, ValidationError
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from wirewatch.errors import InputError
from wirewatch.files import replacing
from wirewatch.life.folds import Plan
from wirewatch.life.learners import Learner, Setting

_log = logging.getLogger(__name__)

_JOURNAL_VERSION = 1
_RANDOM_TRIALS = 3
_CANDIDATES = 400
_MARGIN = 0.03  # Eq. 10's epsilon, as a share of the best error

_Evaluate = Callable[[Plan], dict[str, float]]


class SearchTrial(BaseModel):
    setting: Setting
    error: float


class _Journal(BaseModel):
    version: int
    fingerprint: str = ""
    trials: dict[str, list[SearchTrial]] = {}


class BayesianSearch:
    """Each proposal depends only on the seed and the trials before it, so a resumed search ends the same."""

    def __init__(self, seed: int, fingerprint: str, journal: Path | None) -> None:
        self._seed = seed
        self._fingerprint = fingerprint
        self._journal = journal
        self.trials = self._resume()

    def run(self, learners: dict[str, Learner], evaluate: _Evaluate, *, rounds: int, deadline: float) -> Plan:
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
                self.trials.setdefault(name, []).append(SearchTrial(setting=plan[name][1], error=error))
            self._save()
            longest_round_s = max(longest_round_s, time.monotonic() - began)
        tried = {name: self.trials.get(name, [])[:rounds] for name in learners}
        best = {name: min(own, key=lambda trial: trial.error).setting for name, own in tried.items() if own}
        return {name: (learner, best.get(name, learner.initial)) for name, learner in learners.items()}

    def _resume(self) -> dict[str, list[SearchTrial]]:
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


def propose(learner: Learner, trials: list[SearchTrial], seed: int) -> Setting | None:
    """The next setting to try, or None once all have been tried."""
    if not trials:
        return learner.initial
    random = np.random.RandomState([seed, len(trials)])
    # Each setting is placed by its rank in its range, from 0 to 1.
    space = TargetSpace(None, dict.fromkeys(learner.space, (0, 1)), allow_duplicate_points=True)
    points = list(random.random((_CANDIDATES, space.dim)))
    if len(trials) > _RANDOM_TRIALS:
        for trial in trials:
            place = [_place(trial.setting[name], values) for name, values in learner.space.items()]
            # Logarithms keep one hopeless trial from flattening the differences between good ones.
            space.register(np.array(place), -np.log(trial.error + 1e-9))
        process = GaussianProcessRegressor(Matern(1.0, (0.3, 5), nu=2.5), alpha=0.01, normalize_y=True)
        acquisition = ProbabilityOfImprovement(_MARGIN)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            best = acquisition.suggest(process, space, _CANDIDATES, n_smart=0, random_state=random)
        # If that setting was tried already, the nearest that was not is next.
        points = sorted([best, *points], key=lambda point: np.abs(point - best).sum())
    for point in points:
        ranges = zip(learner.space.items(), point, strict=True)
        setting = learner.initial | {name: own[round(at * (len(own) - 1))] for (name, own), at in ranges}
        if all(setting != trial.setting for trial in trials):
            return setting
    return None


def _place(value: Any, values: Sequence[Any]) -> float:
    places = np.linspace(0, 1, len(values))
    return places[values.index(value)] if value in values else np.interp(value, values, places)

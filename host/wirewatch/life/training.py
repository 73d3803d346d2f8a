"""The whole of training: compare candidates, search, judge on held-out assets, then learn from all."""

import hashlib
import logging
import math
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from tqdm import tqdm

from wirewatch.errors import InputError
from wirewatch.life.assets import measurement_names, naming_columns
from wirewatch.life.features import Summariser
from wirewatch.life.folds import Fit, Folds, Plan, assign_folds, workers
from wirewatch.life.histories import Histories, arrange, split_at_repairs, split_where_rul_restarts
from wirewatch.life.learners import METHODS, Learner
from wirewatch.life.model import Model
from wirewatch.life.predictors import StackedLearners
from wirewatch.life.report import META, STACK, LifeReport, score
from wirewatch.life.search import BayesianSearch
from wirewatch.life.training_set import TrainingSet

_log = logging.getLogger(__name__)

MIN_ASSETS = 10
_FOLDS = 5
_BASE_COUNT = 4

_Candidate = tuple[StackedLearners, np.ndarray]  # and its predictions for assets that it had not seen


@dataclass(frozen=True)
class Settings:
    method: str = "wirewatch"  # or "paper"
    seed: int = 0
    trials: int = 10  # for each learner
    time_budget_s: float | None = None  # cuts the search short
    jobs: int | None = None  # processes; None for one on each core
    scheduler: str | None = None  # address of a Dask scheduler
    journal: Path | None = None  # where the search is recorded, and resumed from
    progress: bool = True


@dataclass(frozen=True)
class LifeTraining:
    model: Model
    report: LifeReport
    finalists: dict[str, StackedLearners]  # the stack and each single learner, fitted as the model was


def train(
    inspections: pl.DataFrame, repairs: pl.DataFrame | None = None, settings: Settings | None = None
) -> LifeTraining:
    """Learn remaining life from `repairs` or, without them, from the inspections' `rul` column."""
    settings = settings or Settings()
    if settings.method not in METHODS:
        raise InputError(f"unknown method {settings.method!r}; choose {' or '.join(METHODS)}")
    trainer = _Trainer(_labelled(inspections, repairs), settings)
    with workers(settings.jobs, settings.scheduler), trainer.bar:
        return trainer.run()


def most_diverse(correlations: np.ndarray, errors: list[float], count: int) -> list[int]:
    """Drop the worse of the two learners whose errors are most alike, until `count` are left."""
    kept = list(range(len(errors)))
    while len(kept) > count:
        pairs = [(one, other) for one in kept for other in kept if one < other]
        kept.remove(max(max(pairs, key=lambda pair: correlations[pair]), key=lambda member: errors[member]))
    return kept


def _labelled(inspections: pl.DataFrame, repairs: pl.DataFrame | None) -> Histories:
    has_rul = "rul" in inspections.columns
    if repairs is None and not has_rul:
        raise InputError("nothing says how long assets last: give --repairs, or a rul column")
    if repairs is not None and has_rul:
        _log.warning("lives are taken from the repairs, and the rul column is not used")
    naming = naming_columns(inspections, repairs, [])
    whole = arrange(inspections, measurement_names(inspections.drop(naming)), naming)
    histories = split_where_rul_restarts(whole) if repairs is None else split_at_repairs(whole, repairs)
    if (count := len(np.unique(histories.asset[histories.known]))) < MIN_ASSETS:
        source = "a rul" if repairs is None else "a repair after an inspection"
        raise InputError(
            f"too few assets: {count} of {len(histories.assets)} have {source}; training needs {MIN_ASSETS}"
        )
    left = histories.left[histories.known]
    if len(np.unique(histories.asset[histories.known][left != np.median(left)])) < MIN_ASSETS // 2:
        raise InputError("nearly every remaining life is the same, so there is nothing to learn from")
    return histories


class _Trainer:
    def __init__(self, histories: Histories, settings: Settings) -> None:
        self.bar = tqdm(total=2 * settings.trials + 2, leave=False, disable=not settings.progress)
        self._histories, self._settings, self._method = histories, settings, METHODS[settings.method]
        self._deadline = time.monotonic() + (settings.time_budget_s or math.inf)
        self._fold = assign_folds(histories.asset, histories.known, _FOLDS, settings.seed)
        self._search = BayesianSearch(settings.seed, _fingerprint(histories, settings), settings.journal)
        self._cut_short = False

    def run(self) -> LifeTraining:
        """Design without the held-out assets, learn from all, and judge the design on the held-out ones."""
        design = self._prepare(self._histories.take(self._fold != 0), _FOLDS - 1)
        began = time.monotonic()
        candidates = design.folds.fit(_initial(self._method.learners))
        errors = np.array([fit.unseen.clip(0, 1) - design.folds.targets for fit in candidates.values()])
        with np.errstate(invalid="ignore"):
            correlations = np.nan_to_num(np.corrcoef(errors))  # Eq. 2
        kept = most_diverse(correlations, [self._loss(row) for row in errors], _BASE_COUNT)
        diverse = [list(candidates)[number] for number in kept]
        bases = list(self._method.bases or diverse)
        before = _alone_and_stacked(design, candidates, bases, _initial({META: self._method.meta}))
        # What follows the search repeats that work about four times, on settings that may be slower.
        plan, meta, after = self._tune_stack(design, candidates, bases, 5 * (time.monotonic() - began))

        whole = self._prepare(self._histories, _FOLDS)
        finalists = _alone_and_stacked(whole, whole.folds.fit(plan, final=True), bases, meta)
        validated = {n: score(own[1].clip(0, 1), whole.folds.targets).rmse for n, own in finalists.items()}
        used = min(validated, key=validated.__getitem__)  # a tie goes to the single learner, listed first
        estimator = whole.estimator(*finalists[used])
        model = Model.around(estimator, whole.summariser, self._histories, self._fold, self._settings.seed)

        held = self._histories.take(self._fold == 0)
        summary, age = design.summariser.summarise(held, held.known), held.age[held.known]
        features = design.features.of(summary, age)
        report = LifeReport(
            method=self._settings.method,
            objective=self._method.objective,
            seed=self._settings.seed,
            histories=self._histories,
            held_out=held.take(held.known),
            before={name: stack.predict(features) * design.longest for name, (stack, _) in before.items()},
            after={name: stack.predict(features) * design.longest for name, (stack, _) in after.items()},
            interval=design.estimator(*after[used]).estimate(summary, age, held.position[held.known]),
            validated_rmse={name: rmse * whole.longest for name, rmse in validated.items()},
            used=used,
            bases=bases,
            diverse=diverse,
            correlations=correlations,
            contributions=design.contributions,
            conditions=model.summariser.conditions.describe(model.measurements),
            trials={name: trials[: self._settings.trials] for name, trials in self._search.trials.items()},
            best_settings={name: setting for name, (_, setting) in (plan | meta).items()},
            longest=design.longest,
            unit=model.unit if model.time_per_rul == 1 else "units of rul",
            cut_short=self._cut_short,
        )
        return LifeTraining(model, report, {name: stack for name, (stack, _) in finalists.items()})

    def _prepare(self, histories: Histories, fold_count: int) -> TrainingSet:
        self.bar.update()
        summariser = Summariser.fit(histories, uses_history=self._method.uses_history)
        return TrainingSet.prepare(histories, summariser, self._method, fold_count, self._settings.seed)

    def _loss(self, errors: np.ndarray) -> float:
        return getattr(score(errors, np.zeros_like(errors)), self._method.objective.lower())

    def _tune_stack(
        self, design: TrainingSet, candidates: dict[str, Fit], bases: list[str], reserve_s: float
    ) -> tuple[Plan, Plan, dict[str, _Candidate]]:
        method, initial = self._method, _initial(self._method.learners)
        searched = {name: method.learners[name] for name in bases if method.learners[name].space}
        plan = initial | self._tune(searched, design.folds, method.search_folds, reserve_s)
        fits = candidates | design.folds.fit({n: plan[n] for n in plan if plan[n] != initial[n]})
        meta = self._tune(
            {META: method.meta}, _meta_samples(design, fits, bases), _FOLDS - 1, reserve_s * 0.6
        )
        return plan, meta, _alone_and_stacked(design, fits, bases, meta)

    def _tune(self, learners: dict[str, Learner], folds: Folds, fold_count: int, reserve_s: float) -> Plan:
        def evaluate(plan: Plan) -> dict[str, float]:
            if plan and META not in plan:
                # Any that were resumed had other base learners beneath them.
                self._search.trials.pop(META, None)
            self.bar.update()
            return {name: self._loss(errors) for name, errors in folds.errors(plan, fold_count).items()}

        rounds = self._settings.trials
        best = self._search.run(learners, evaluate, rounds=rounds, deadline=self._deadline - reserve_s)
        self._cut_short |= max(len(self._search.trials.get(name, [])) for name in learners) < rounds
        return best


def _fingerprint(histories: Histories, settings: Settings) -> str:
    """Changes with anything that would make a recorded trial's error wrong."""
    spaces = [(learner.initial, learner.space) for learner in METHODS[settings.method].learners.values()]
    digest = hashlib.sha256(repr((settings.method, settings.seed, spaces)).encode())
    for array in (histories.asset, histories.time, histories.values, histories.left, histories.censored):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _initial(learners: dict[str, Learner]) -> Plan:
    return {name: (learner, learner.initial) for name, learner in learners.items()}


def _alone_and_stacked(
    samples: TrainingSet, fits: dict[str, Fit], bases: list[str], meta: Plan
) -> dict[str, _Candidate]:
    """Each learner alone, and then the stack of `bases`."""
    top = _meta_samples(samples, fits, bases).fit(meta, final=True)[META]
    alone = {
        name: (StackedLearners(bases={name: fit.bag}, meta=None), fit.unseen) for name, fit in fits.items()
    }
    return alone | {
        STACK: (StackedLearners(bases={name: fits[name].bag for name in bases}, meta=top.bag), top.unseen)
    }


def _meta_samples(samples: TrainingSet, fits: dict[str, Fit], bases: list[str]) -> Folds:
    """The meta-learner's samples: each base learner's estimates for assets that it had not seen."""
    return replace(samples.folds, features=np.column_stack([fits[name].unseen.clip(0, 1) for name in bases]))

"""The whole of training: compare candidates, search, judge on held-out assets, then learn from all."""

import hashlib
import logging
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from tqdm import tqdm

from wirewatch.errors import InputError
from wirewatch.life.estimator import Estimator
from wirewatch.life.features import Summariser
from wirewatch.life.folds import Fit, Folds, Plan, deal_assets, workers
from wirewatch.life.histories import (
    Histories,
    arrange,
    measurement_names,
    split_at_repairs,
    split_where_rul_restarts,
)
from wirewatch.life.late_starts import LateStarts
from wirewatch.life.learners import METHODS, Learner
from wirewatch.life.lessons import Lessons
from wirewatch.life.model import Model
from wirewatch.life.novelty import Familiar
from wirewatch.life.predictors import Stack
from wirewatch.life.repairs import Repairs
from wirewatch.life.report import META, STACK, Report, score
from wirewatch.life.search import Search

_log = logging.getLogger(__name__)

MIN_ASSETS = 10
_FOLDS = 5
_BASE_COUNT = 4

_Contender = tuple[Stack, np.ndarray]  # and its predictions for assets that it had not seen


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
class Training:
    model: Model
    report: Report
    finalists: dict[str, Stack]  # the stack and each single learner, fitted as the model was


def train(
    inspections: pl.DataFrame, repairs: pl.DataFrame | None = None, settings: Settings | None = None
) -> Training:
    """Learn remaining life from `repairs` or, without them, from the inspections' `rul` column."""
    settings = settings or Settings()
    if settings.method not in METHODS:
        raise InputError(f"unknown method {settings.method!r}; choose {' or '.join(METHODS)}")
    deadline = time.monotonic() + (settings.time_budget_s or math.inf)
    histories = _labelled(inspections, repairs)
    search = Search(settings.seed, _fingerprint(histories, settings), settings.journal)
    with (
        workers(settings.jobs, settings.scheduler),
        tqdm(total=2 * settings.trials + 4, unit="step", leave=False, disable=not settings.progress) as bar,
    ):
        return _Trainer(histories, settings, search, deadline, bar).run()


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
    histories = arrange(inspections, measurement_names(inspections))
    histories = (
        split_where_rul_restarts(histories) if repairs is None else split_at_repairs(histories, repairs)
    )
    if (count := len(np.unique(histories.asset[histories.known]))) < MIN_ASSETS:
        source = "a rul" if repairs is None else "a repair after an inspection"
        raise InputError(
            f"too few assets: {count} of {len(histories.assets)} have {source}; training needs {MIN_ASSETS}"
        )
    lives = histories.left[histories.known]
    if len(np.unique(histories.asset[histories.known][lives != np.median(lives)])) < MIN_ASSETS // 2:
        raise InputError("nearly every remaining life is the same, so there is nothing to learn from")
    return histories


@dataclass(frozen=True)
class _Design:
    """What was chosen and fitted without the held-out assets."""

    summariser: Summariser
    lessons: Lessons
    correlations: np.ndarray
    diverse: list[str]
    bases: list[str]
    plan: Plan
    meta: Plan
    before: dict[str, _Contender]
    after: dict[str, _Contender]


class _Trainer:
    def __init__(
        self, histories: Histories, settings: Settings, search: Search, deadline: float, bar: tqdm
    ) -> None:
        self._histories = histories
        self._settings = settings
        self._method = METHODS[settings.method]
        self._deadline = deadline
        self._bar = bar
        self._fold = deal_assets(histories.asset, histories.known, _FOLDS, settings.seed)
        self._search = search
        self._cut_short = False

    def run(self) -> Training:
        design = self._design(self._histories.take(self._fold != 0))
        self._step("Learning from all assets")
        summariser, lessons = self._prepare(self._histories, _FOLDS)
        fits = lessons.folds.fit(design.plan, final=True)
        finalists = _alone(fits) | {STACK: _stack(lessons, fits, design.bases, design.meta)}
        validated = {
            name: score(unseen.clip(0, 1), lessons.folds.targets).rmse * lessons.longest
            for name, (_, unseen) in finalists.items()
        }
        used = min(validated, key=validated.__getitem__)  # a tie goes to the single learner, listed first
        model = self._model(summariser, lessons.estimator(*finalists[used]))
        self._step("Judging on held-out assets")
        report = self._report(design, model, validated, used)
        return Training(model, report, {name: stack for name, (stack, _) in finalists.items()})

    def _prepare(self, histories: Histories, fold_count: int) -> tuple[Summariser, Lessons]:
        summariser = Summariser.fit(histories, uses_history=self._method.uses_history)
        return summariser, Lessons.prepare(
            histories, summariser, self._method, fold_count, self._settings.seed
        )

    def _design(self, histories: Histories) -> _Design:
        method = self._method
        self._bar.set_description("Features")
        summariser, lessons = self._prepare(histories, _FOLDS - 1)

        self._step("Six candidates")
        began = time.monotonic()
        initial: Plan = {name: (learner, learner.initial) for name, learner in method.learners.items()}
        candidates = lessons.folds.fit(initial)
        errors = np.array([fit.unseen.clip(0, 1) - lessons.folds.targets for fit in candidates.values()])
        with np.errstate(invalid="ignore"):
            correlations = np.nan_to_num(np.corrcoef(errors))  # Eq. 2
        kept = most_diverse(correlations, [self._loss(row) for row in errors], _BASE_COUNT)
        diverse = [list(candidates)[number] for number in kept]
        bases = list(method.bases or diverse)
        untuned = _stack(lessons, candidates, bases, {META: (method.meta, method.meta.initial)})
        # What follows the search repeats that work about four times, on settings that may be slower.
        reserve_s = 5 * (time.monotonic() - began)

        self._step("Searching the learners")
        searched = {name: method.learners[name] for name in bases if method.learners[name].space}
        plan = initial | self._tune(searched, lessons.folds, method.search_folds, reserve_s)
        self._bar.set_description("Searching the meta-learner")
        changed = {name: plan[name] for name in plan if plan[name] != initial[name]}
        tuned = candidates | lessons.folds.fit(changed)
        meta = self._tune({META: method.meta}, _opinions(lessons, tuned, bases), _FOLDS - 1, reserve_s * 0.6)
        before = _alone(candidates) | {STACK: untuned}
        after = _alone(tuned) | {STACK: _stack(lessons, tuned, bases, meta)}
        return _Design(summariser, lessons, correlations, diverse, bases, plan, meta, before, after)

    def _report(self, design: _Design, model: Model, validated: dict[str, float], used: str) -> Report:
        held, lessons = self._histories.take(self._fold == 0), design.lessons
        summary = design.summariser.summarise(held, held.known)
        age, position = held.age[held.known], held.position[held.known]
        features = lessons.features.of(summary, age)
        before, after = (
            {name: stack.predict(features) * lessons.longest for name, (stack, _) in stage.items()}
            for stage in (design.before, design.after)
        )
        return Report(
            method=self._settings.method,
            objective=self._method.objective,
            seed=self._settings.seed,
            histories=self._histories,
            held_out=held.take(held.known),
            before=before,
            after=after,
            interval=lessons.estimator(*design.after[used]).estimate(summary, age, position),
            validated_rmse=validated,
            used=used,
            bases=design.bases,
            diverse=design.diverse,
            correlations=design.correlations,
            contributions=lessons.contributions,
            conditions=model.summariser.conditions.describe(model.measurements),
            trials={name: trials[: self._settings.trials] for name, trials in self._search.trials.items()},
            best_settings={name: setting for name, (_, setting) in (design.plan | design.meta).items()},
            longest=lessons.longest,
            cut_short=self._cut_short,
        )

    def _step(self, description: str) -> None:
        self._bar.update()
        self._bar.set_description(description)

    def _loss(self, errors: np.ndarray) -> float:
        found = score(errors, np.zeros_like(errors))
        return found.mae if self._method.objective == "MAE" else found.rmse

    def _tune(self, learners: dict[str, Learner], folds: Folds, fold_count: int, reserve_s: float) -> Plan:
        def evaluate(plan: Plan) -> dict[str, float]:
            if plan and META not in plan:
                # Any that were resumed had other base learners beneath them.
                self._search.trials.pop(META, None)
            return {name: self._loss(errors) for name, errors in folds.errors(plan, fold_count).items()}

        rounds = self._settings.trials
        best = self._search.run(
            learners, evaluate, rounds=rounds, deadline=self._deadline - reserve_s, on_round=self._bar.update
        )
        self._cut_short |= max(len(self._search.trials.get(name, [])) for name in learners) < rounds
        return best

    def _model(self, summariser: Summariser, estimator: Estimator) -> Model:
        histories, seed = self._histories, self._settings.seed
        summary = summariser.summarise(histories)
        wear = summariser.conditions.wear(histories.values)
        return Model(
            measurements=histories.names,
            dated=histories.dated,
            summariser=summariser,
            estimator=estimator,
            late_starts=LateStarts.fit(histories, summariser, summary, _FOLDS, seed)
            if summariser.uses_history
            else None,
            familiar=Familiar.fit(histories, summary[:, 0]),
            repairs=Repairs.fit(histories, wear, self._fold, seed),
        )


def _fingerprint(histories: Histories, settings: Settings) -> str:
    """Changes with anything that would make a recorded trial's error wrong."""
    spaces = [(learner.initial, learner.space) for learner in METHODS[settings.method].learners.values()]
    digest = hashlib.sha256(repr((settings.method, settings.seed, spaces)).encode())
    for array in (histories.asset, histories.time, histories.values, histories.left, histories.censored):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _stack(lessons: Lessons, fits: dict[str, Fit], bases: list[str], meta: Plan) -> _Contender:
    top = _opinions(lessons, fits, bases).fit(meta, final=True)[META]
    return Stack(bases={name: fits[name].bag for name in bases}, meta=top.bag), top.unseen


def _alone(fits: dict[str, Fit]) -> dict[str, _Contender]:
    return {name: (Stack(bases={name: fit.bag}, meta=None), fit.unseen) for name, fit in fits.items()}


def _opinions(lessons: Lessons, fits: dict[str, Fit], bases: Iterable[str]) -> Folds:
    """The meta-learner's lessons: what each base learner said of assets that it had not seen."""
    return replace(lessons.folds, features=np.column_stack([fits[name].unseen.clip(0, 1) for name in bases]))

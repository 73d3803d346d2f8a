"""Turns labelled histories into what the learners are given: features, targets and folds."""

from dataclasses import dataclass, replace

import joblib
import numpy as np

from wirewatch.errors import InputError
from wirewatch.life.censoring import complete_lives, lives_beyond
from wirewatch.life.estimator import Estimator, Intervals
from wirewatch.life.features import (
    Features,
    Summariser,
    candidate_features,
    contributions_by_measurement,
    wear_directions,
)
from wirewatch.life.folds import Folds, assign_folds
from wirewatch.life.histories import Histories
from wirewatch.life.learners import TREE_LEARNERS, Method
from wirewatch.life.predictors import StackedLearners

_HEADROOM = 1.5  # censored lives may outlast the whole record


@dataclass(frozen=True)
class TrainingSet:
    summariser: Summariser
    features: Features
    longest: float
    folds: Folds
    contributions: dict[str, np.ndarray]  # by tree learner, for each measurement
    rows: Histories
    position: np.ndarray

    @classmethod
    def prepare(
        cls, histories: Histories, summariser: Summariser, method: Method, fold_count: int, seed: int
    ) -> "TrainingSet":
        labelled = np.flatnonzero(~np.isnan(histories.left))
        summary, rows = summariser.summarise(histories, labelled), histories.take(labelled)
        if not np.ptp(summary[:, 0], axis=0).any():
            raise InputError("no measurement varies, so there is nothing to learn from")
        longest = rows.left.max() * (_HEADROOM if rows.censored.any() else 1)
        targets = (rows.left / longest).astype(np.float32)

        directions = wear_directions(summary[rows.known], targets[rows.known])
        candidates = candidate_features(summary, histories.age[labelled], directions)
        fold = assign_folds(rows.asset, rows.known, fold_count, seed)
        folds = complete_lives(Folds(candidates, targets, fold, seed), rows.censored)
        contributions = _contributions(folds, method)
        shares = np.mean(list(contributions.values()), axis=0)
        features = Features.fit(directions, candidates, shares, weighted=method.uses_history)
        return cls(
            summariser=summariser,
            features=features,
            longest=longest,
            folds=replace(folds, features=features.of(summary, histories.age[labelled])),
            contributions={
                name: contributions_by_measurement(own, directions) for name, own in contributions.items()
            },
            rows=rows,
            position=histories.position[labelled],
        )

    def estimator(self, stack: StackedLearners, unseen: np.ndarray) -> Estimator:
        """Give `stack` its intervals, from its predictions for assets that it had not seen."""
        predicted = unseen.clip(0, 1)
        # An expected life has none of the scatter of a real one, so censored lives are drawn instead.
        bounds = (self.rows.left / self.longest).astype(np.float32)
        lives = lives_beyond(bounds, self.rows.censored, predicted, np.random.default_rng(self.folds.seed))
        intervals = Intervals.fit(self.folds, lives, predicted, self.position, self.rows.asset)
        return Estimator(features=self.features, stack=stack, intervals=intervals, longest=self.longest)


def _contributions(folds: Folds, method: Method) -> dict[str, np.ndarray]:
    learners = [method.learners[name] for name in TREE_LEARNERS]
    rows = np.random.default_rng(folds.seed).permutation(len(folds.targets))[: learners[0].rows]
    fitted = joblib.Parallel()(
        joblib.delayed(learner.fit)(folds.features[rows], folds.targets[rows], folds.seed, **learner.initial)
        for learner in learners
    )
    return {name: trees.contributions() for name, trees in zip(TREE_LEARNERS, fitted, strict=True)}

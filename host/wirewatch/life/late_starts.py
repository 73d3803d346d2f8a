"""Estimates for assets whose record begins when they are already worn.

Such an asset shows no change since its first inspection, so the stack would take it for new. A second
estimator learns from the training lives with their beginnings cut off.
"""

from dataclasses import replace

import numpy as np

from wirewatch.life.estimator import Estimator
from wirewatch.life.features import Summariser, at_start
from wirewatch.life.histories import Histories
from wirewatch.life.learners import DEFAULT
from wirewatch.life.predictors import StackedLearners
from wirewatch.life.stored import Stored
from wirewatch.life.training_set import TrainingSet

_LEARNER = "SVM"
_CUTS = 1000
_MAX_CUTS_PER_LIFE = 6
_WORN = 0.7  # a life that begins with less than this share of the usual estimate began worn


class LateStarts(Stored):
    estimator: Estimator
    threshold: float

    @classmethod
    def fit(
        cls, histories: Histories, summariser: Summariser, summary: np.ndarray, fold_count: int, seed: int
    ) -> "LateStarts":
        samples = TrainingSet.prepare(_cut(histories, seed), summariser, DEFAULT, fold_count, seed)
        learner = DEFAULT.learners[_LEARNER]
        fit = samples.folds.fit({_LEARNER: (learner, learner.initial)})[_LEARNER]
        estimator = samples.estimator(StackedLearners(bases={_LEARNER: fit.bag}, meta=None), fit.unseen)
        sample = np.random.default_rng(seed).permutation(len(summary))[:3000]
        usual = np.median(_share_at_start(estimator, summary[sample]))
        return cls(estimator=estimator, threshold=_WORN * usual)

    def recognise(self, summary: np.ndarray) -> np.ndarray:
        return _share_at_start(self.estimator, summary) < self.threshold


def _share_at_start(estimator: Estimator, summary: np.ndarray) -> np.ndarray:
    return estimator.share(at_start(summary), np.zeros(len(summary)))


def _cut(histories: Histories, seed: int) -> Histories:
    """Copies of each life from random inspections on. Mostly their first rows keep their labels."""
    firsts = np.flatnonzero(histories.starts)
    ends = np.r_[firsts[1:], len(histories)]
    copies = np.clip(_CUTS // len(firsts), 1, _MAX_CUTS_PER_LIFE)
    firsts, ends = firsts.repeat(copies), ends.repeat(copies)
    random = np.random.default_rng(seed)
    stretches = [np.arange(*span) for span in zip(random.integers(firsts, ends), ends, strict=True)]
    position = np.concatenate([np.arange(len(stretch)) for stretch in stretches])
    cut = histories.take(np.concatenate(stretches))
    labelled = random.random(len(cut)) < 3 / (position + 1)
    return replace(cut, starts=position == 0, left=np.where(labelled, cut.left, np.nan))

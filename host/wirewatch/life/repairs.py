"""Finds where lives start when a prediction is asked for without the record of repairs."""

import hashlib
from dataclasses import replace

import numpy as np

from wirewatch.life.folds import Folds
from wirewatch.life.histories import Histories
from wirewatch.life.learners import Learner, fit_trees
from wirewatch.life.predictors import FoldAverage
from wirewatch.life.stored import Array, Stored

_DETECTOR = Learner(fit_trees, {"trees": 60, "max_depth": 4, "learning_rate": 0.15}, rows=40_000)
_MIN_PRECISION = 0.8


class Repairs(Stored):
    """The repairs seen in training, and what a repair does to the measurements."""

    before_or_between: Array  # digests of the training inspections that did not begin a life
    after: Array  # and of those that followed a repair
    detector: FoldAverage | None  # None if repairs do not show reliably

    @classmethod
    def fit(cls, histories: Histories, wear: np.ndarray, fold: np.ndarray, seed: int) -> "Repairs | None":
        later = ~histories.new_asset
        repaired = histories.starts & later
        if not repaired.any():
            return None
        detector = None
        if len(np.unique(fold[repaired])) > fold.max():
            folds = Folds(_jumps(histories, wear)[later], repaired[later].astype("f4"), fold[later], seed)
            fit = folds.fit({"detector": (_DETECTOR, _DETECTOR.initial)})["detector"]
            found = repaired[later][fit.unseen > 0.5]
            if found.any() and found.mean() >= _MIN_PRECISION:
                detector = fit.bag
        digests = _digests(histories)
        return cls(before_or_between=digests[~histories.starts], after=digests[repaired], detector=detector)

    def split(self, histories: Histories, wear: np.ndarray) -> tuple[Histories, np.ndarray]:
        """Return the histories with their lives, and which starts are inferred rather than remembered."""
        digests = _digests(histories)
        starts = histories.new_asset | np.isin(digests, self.after)
        inferred = np.zeros(len(histories), bool)
        if self.detector is not None:
            inferred = self.detector.predict(_jumps(histories, wear)) > 0.5
            inferred &= ~starts & ~np.isin(digests, self.before_or_between)
        return replace(histories, starts=starts | inferred), inferred


def _digests(histories: Histories) -> np.ndarray:
    # Values count too: another fleet may use the same names and times.
    rows = np.nan_to_num(np.column_stack([histories.time, histories.values]), nan=np.pi) + 0.0
    names = histories.assets[histories.asset]
    digests = (
        hashlib.blake2b(name.encode() + row.tobytes(), digest_size=8).digest()
        for name, row in zip(names, rows.astype("<f8"), strict=True)
    )
    return np.frombuffer(b"".join(digests), "<u8")


def _jumps(histories: Histories, wear: np.ndarray) -> np.ndarray:
    whole = replace(histories, starts=histories.new_asset)
    seen = ~np.isnan(wear)
    level = whole.running_sum(np.nan_to_num(wear), 0.2) / np.maximum(whole.running_sum(seen, 0.2), 1e-300)
    before = np.roll(level, 1, axis=0)
    now = np.where(seen, wear, before)
    recovery = np.abs(before) - np.abs(now)
    sizes = [np.linalg.norm(part, axis=1) for part in (now, before, now - before)]
    return np.c_[now - before, before, *sizes, recovery.sum(axis=1), recovery.max(axis=1)].astype(np.float32)

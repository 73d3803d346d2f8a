"""Describes an asset at an inspection by that inspection and earlier ones of the same life.

First each measurement is summarised: its starting level, and its change and trend over several spans.
Features are a choice of those summaries and of their weighted sums, which are far less noisy.
"""

import numpy as np
import polars as pl

from wirewatch.life.conditions import Conditions
from wirewatch.life.histories import Histories
from wirewatch.life.stored import Array, Stored

# Half-lives of the smoothing, and the stretch taken for the starting level, as shares of a usual life.
_SPANS = {"latest": 1 / 64, "short": 1 / 24, "medium": 1 / 10, "long": 1 / 4}
_START_SHARE = 1 / 8
_STATISTICS = ["latest level", "short level", "starting level"] + [
    f"{span} {kind}" for span in _SPANS for kind in ("change", "trend")
]
_PER_MEASUREMENT = [_STATISTICS.index(name) for name in ("short level", "short change", "medium trend")]
_WEAR_PATTERNS = 3


class Summariser(Stored):
    conditions: Conditions
    uses_history: bool
    inspections_per_life: float
    usual_gap: float

    @classmethod
    def fit(cls, histories: Histories, *, uses_history: bool) -> "Summariser":
        gaps = np.diff(histories.time)[~histories.starts[1:]]
        lengths = np.diff(np.r_[np.flatnonzero(histories.starts), len(histories)])
        return cls(
            conditions=Conditions.fit(histories, correct=uses_history),
            uses_history=uses_history and len(gaps) > 0,
            inspections_per_life=np.median(np.repeat(lengths, lengths)),
            usual_gap=np.median(gaps) if len(gaps) else 1,
        )

    def summarise(self, histories: Histories, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return [row, statistic, measurement]. Statistic 0 is the level now; all 0 means as new."""
        wear = self.conditions.wear(histories.values)
        if not self.uses_history:
            latest = pl.DataFrame(wear, nan_to_null=True, orient="row").select(
                pl.all().forward_fill().over(pl.Series(histories.first_row)).fill_null(0)
            )
            return latest.to_numpy()[rows, None, :].astype(np.float32)

        seen, wear = ~np.isnan(wear), np.nan_to_num(wear)
        if seen.all():
            seen = seen[:, :1]
        early = seen & (histories.running_sum(seen) <= max(2, self.inspections_per_life * _START_SHARE))
        start = histories.running_sum(wear * early)[rows] / np.maximum(histories.running_sum(early)[rows], 1)
        summary = np.empty((len(start), len(_STATISTICS), wear.shape[1]), np.float32)
        summary[:, 2] = start
        steps = histories.age[:, None] / self.usual_gap
        for number, share in enumerate(_SPANS.values()):
            half_life = max(self.inspections_per_life * share, 0.3)
            weight, steps_sum, squares, total, products = (
                histories.running_sum(terms, 0.5 ** (1 / half_life))[rows]
                for terms in (seen, seen * steps, seen * steps**2, wear, wear * steps)
            )
            weight = np.maximum(weight, 1e-300)
            level = total / weight
            # A weighted least-squares slope, drawn towards 0 while there are few inspections.
            trend = (products - steps_sum * level) / (
                np.maximum(squares - steps_sum**2 / weight, 0) + half_life**3 / 10
            )
            summary[:, 3 + 2 * number], summary[:, 4 + 2 * number] = level - start, trend
            if number < 2:
                summary[:, number] = level
        return summary


class Features(Stored):
    directions: Array  # [measurement, index]: the health index, then the main patterns of wear
    chosen: Array
    offsets: Array
    scales: Array
    bounds: Array  # [2, feature]

    def of(self, summary: np.ndarray, age: np.ndarray) -> np.ndarray:
        columns = candidate_features(summary, age, self.directions)[:, self.chosen]
        return ((np.clip(columns, *self.bounds) - self.offsets) * self.scales).astype(np.float32)

    @classmethod
    def fit(
        cls, directions: np.ndarray, candidates: np.ndarray, contributions: np.ndarray, *, weighted: bool
    ) -> "Features":
        """Keep the candidates that contribute, scaled to 0..1 or, if `weighted`, by what they contribute."""
        order = np.argsort(-contributions, kind="stable")
        order = order[np.ptp(candidates, axis=0)[order] > 0]
        enough = np.searchsorted(np.cumsum(contributions[order]), 0.98) + 1
        chosen = order[: np.clip(enough, 24, 48)]
        columns = candidates[:, chosen].astype(float)
        low, span = columns.min(axis=0), np.ptp(columns, axis=0)
        offsets, scales = low, 1 / span  # Eq. 1
        if weighted:
            weights = (contributions[chosen] + 1e-4) ** 0.25
            offsets, scales = columns.mean(axis=0), weights / np.mean(weights**2) ** 0.5 / columns.std(axis=0)
        bounds = np.array([low - span / 10, low + span * 1.1])
        return cls(directions=directions, chosen=chosen, offsets=offsets, scales=scales, bounds=bounds)


def at_start(summary: np.ndarray) -> np.ndarray:
    """The summary of a first inspection that found each asset at its starting level."""
    first = np.zeros_like(summary)
    first[:, :3] = summary[:, 2:3]
    return first


def wear_directions(summary: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Weights of the health index, which best predicts `left`, and of the ways measurements move together."""
    if summary.shape[1] == 1:
        return np.zeros((summary.shape[2], 0))
    recent, change = (
        summary[:, _STATISTICS.index(f"{span} change")].astype(float) for span in ("latest", "short")
    )
    recent -= recent.mean(axis=0)
    left = left - left.mean()
    ridge = 0.02 * len(left) * np.eye(recent.shape[1])
    health = np.linalg.solve(recent.T @ recent + ridge, recent.T @ left)
    size = np.abs(change)
    relevance = np.abs(left @ size) / (size.std(axis=0) + 1e-3)
    relevance /= relevance.max() + 1e-30
    weighted = change * relevance
    patterns = np.linalg.eigh(weighted.T @ weighted)[1][:, ::-1][:, :_WEAR_PATTERNS]
    return np.column_stack([health, patterns * relevance[:, None]]).astype(np.float32)


def candidate_features(summary: np.ndarray, age: np.ndarray, directions: np.ndarray) -> np.ndarray:
    if summary.shape[1] == 1:
        return summary[:, 0]
    parts = [age[:, None], summary[:, _PER_MEASUREMENT], summary @ directions]
    return np.hstack([part.reshape(len(age), -1) for part in parts], dtype=np.float32)


def contributions_by_measurement(contributions: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Share out the candidates' contributions among the measurements. That of age is left out."""
    count, indices = directions.shape
    if indices == 0:
        return contributions
    direct, combined = np.split(contributions[1:], [len(_PER_MEASUREMENT) * count])
    parts = np.abs(directions) / (np.abs(directions).sum(axis=0) + 1e-30)
    return direct.reshape(-1, count).sum(axis=0) + parts @ combined.reshape(-1, indices).sum(axis=0)

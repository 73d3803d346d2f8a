"""Takes operating conditions out of the measurements, so that what is left is wear.

A condition, such as the car's speed or the air temperature, is a column that explains the jumps of other
columns from one inspection to the next. Wear is slow, so it explains none.
"""

import numpy as np

from wirewatch.life.histories import Histories
from wirewatch.life.stored import Array, Stored

_MAX_REGIMES = 24
_MIN_ROWS_PER_REGIME = 10
_MAX_CONDITIONS = 4
_MIN_JUMPS = 50
_JUMPS_SAMPLED = 8000
_WORTHWHILE = 0.8  # a correction must leave at most this share of some column's jumps
_MAX_WEAR_CORRELATION = 0.2


class Regimes(Stored):
    """Distinct ways of operating, each with its own normal values. There may be just one."""

    centres: Array  # [regime, measurement]
    spreads: Array
    keys: list[int]  # the columns that tell regimes apart

    @classmethod
    def fit(cls, values: np.ndarray, follows: np.ndarray) -> "Regimes":
        """`follows` lists the rows whose previous row is of the same life."""
        regime = np.zeros(len(values), int)
        keys: list[int] = []
        levels = {column: found for column, cells in enumerate(values.T) if (found := _levels(cells)).any()}
        while levels and len(follows) >= _MIN_JUMPS:
            jumps = _jump_sizes(values - _by_regime(values, regime)[0][regime], follows)
            best_gain, best = 0.0, None
            for column, level in levels.items():
                _, finer, counts = np.unique(
                    regime * (_MAX_REGIMES + 1) + level, return_inverse=True, return_counts=True
                )
                if len(counts) > _MAX_REGIMES or counts.min() < _MIN_ROWS_PER_REGIME:
                    continue
                rows = follows[~np.isnan(values[follows, column] + values[follows - 1, column])]
                shares = _jump_sizes(values - _by_regime(values, finer)[0][finer], rows) / jumps
                shares[column] = 1
                if shares.min() < _WORTHWHILE and (gain := -np.log(shares).sum()) > best_gain:
                    best_gain, best = gain, (column, finer)
            if best is None:
                break
            key, regime = best
            keys.append(key)
            del levels[key]
        told = ~np.isnan(values[:, keys]).any(axis=1)
        centres, spreads = _by_regime(values[told], np.unique(regime[told], return_inverse=True)[1])
        return cls(centres=centres, spreads=spreads, keys=keys)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        # Every column counts, so that a row that lacks a key still finds its regime.
        scale = self.spreads.mean(axis=0)
        scale[self.keys] /= 100
        distances = [np.nansum(((values - centre) / scale) ** 2, axis=1) for centre in self.centres]
        regime = np.argmin(distances, axis=0)
        return (values - self.centres[regime]) / self.spreads[regime]


class Conditions(Stored):
    lowest: Array
    highest: Array
    regimes: Regimes
    influences: Array  # [condition, measurement]: linear effects that remain within a regime
    as_new: Array
    spreads: Array

    @classmethod
    def fit(cls, histories: Histories, *, correct: bool) -> "Conditions":
        """Without `correct`, the measurements are only put on a common scale."""
        lowest, highest = _limits(histories.values)
        values = _without_outliers(histories.values, lowest, highest)
        follows = np.flatnonzero(~histories.starts & correct)
        regimes = Regimes.fit(values, follows)
        values = regimes.standardise(values)
        influences = _influences(values, histories, follows)
        values = _without(values, influences)
        spreads = np.sqrt(_mean(values**2))
        return cls(
            lowest=lowest,
            highest=highest,
            regimes=regimes,
            influences=influences,
            as_new=_mean(values[histories.starts]),
            spreads=np.where(spreads > 1e-3, spreads, 1),
        )

    def describe(self, names: list[str]) -> list[str]:
        """What is corrected for."""
        count = len(self.regimes.centres)
        linear = [names[column] for column in np.flatnonzero(self.influences.any(axis=1))]
        return [f"{count} distinct regimes"] * (count > 1) + linear

    def wear(self, values: np.ndarray) -> np.ndarray:
        """Measurements in standard deviations from those of an asset as new. NaN stays NaN."""
        standard = self.regimes.standardise(_without_outliers(values, self.lowest, self.highest))
        return (_without(standard, self.influences) - self.as_new) / self.spreads


def _mean(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _limits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds that wear stays well within."""
    measured = np.where(np.isnan(values).all(axis=0), 0, values)
    least, low, high, most = np.nanquantile(measured, [0, 0.02, 0.98, 1], axis=0)
    margin = 2 * np.where(high > low, high - low, most - least)
    return low - margin, high + margin


def _without_outliers(values: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """Hold values within the limits. Those far outside are glitches, and count as missing."""
    held = np.clip(values, lowest, highest)
    return np.where(np.abs(values - held) > 4 * (highest - lowest), np.nan, held)


def _levels(cells: np.ndarray) -> np.ndarray:
    """Number a column's few distinct settings from 1, with 0 for missing. All 0 if it has no such."""
    measured = ~np.isnan(cells)
    none = np.zeros(len(cells), int)
    if not measured.any():
        return none
    marks = np.quantile(cells[measured], np.linspace(0.01, 0.99, 99), method="nearest")
    cuts = ((marks[1:] + marks[:-1]) / 2)[np.diff(marks) > 0.03 * np.ptp(marks)]
    if not 0 < len(cuts) < _MAX_REGIMES:
        return none
    level = np.where(measured, np.searchsorted(cuts, cells) + 1, 0)
    centres = _by_regime(cells[:, None], level)[0][level, 0]
    return level if np.nanstd(cells - centres) < 0.05 * np.nanstd(cells) else none


def _by_regime(values: np.ndarray, regime: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    groups = [values[regime == number] for number in range(regime.max() + 1)]
    centres = np.array([_mean(group) for group in groups])
    variances = [_mean((group - centre) ** 2) for group, centre in zip(groups, centres, strict=True)]
    # The floor keeps the rounding errors of a constant column from being blown up.
    floor = 1e-4 * np.sqrt(_mean((values - _mean(values)) ** 2)) + 1e-6 * np.abs(_mean(values)) + 1e-30
    return centres, np.maximum(np.sqrt(variances), floor)


def _jump_sizes(values: np.ndarray, follows: np.ndarray) -> np.ndarray:
    return _mean((values[follows] - values[follows - 1]) ** 2) + 1e-18


def _influences(values: np.ndarray, histories: Histories, follows: np.ndarray) -> np.ndarray:
    count = values.shape[1]
    influences = np.zeros((count, count))
    if len(follows) < _MIN_JUMPS:
        return influences
    follows = follows[:: len(follows) // _JUMPS_SAMPLED + 1]
    jumps = values[follows] - values[follows - 1]
    change = np.nan_to_num(values - values[histories.first_row])[follows]
    progress = (histories.position / np.bincount(histories.first_row)[histories.first_row])[follows]
    signs = [np.nan_to_num(values[follows]), change, np.abs(change)]
    wears = np.max([_strength(sign, progress) for sign in signs], axis=0)
    candidates = np.flatnonzero((wears < _MAX_WEAR_CORRELATION) & (_mean(jumps**2) > 1e-6)).tolist()
    conditions: list[int] = []
    left = np.ones(count)
    while candidates and len(conditions) < _MAX_CONDITIONS:
        trials = {column: _explain(jumps, [*conditions, column]) for column in candidates}
        gains = {column: np.log(left / shares).sum() for column, (_, shares) in trials.items()}
        # A measurement that a condition swamps explains almost as much as the condition, but it wears.
        leaders = [column for column in gains if gains[column] >= 0.8 * max(gains.values())]
        best = min(leaders or candidates, key=lambda column: wears[column])
        slopes, shares = trials[best]
        if (shares / left).min() > _WORTHWHILE:
            break
        candidates.remove(best)
        conditions, left = [*conditions, best], shares
        influences[conditions] = slopes * (shares < 0.95)
    return influences


def _explain(jumps: np.ndarray, conditions: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Regress each column's jumps on those of `conditions`. Return the slopes and the share left over."""
    jumps = jumps[~np.isnan(jumps[:, conditions]).any(axis=1)]
    causes, seen, effects = jumps[:, conditions], ~np.isnan(jumps), np.nan_to_num(jumps)
    squares = np.tensordot(seen.T.astype(float), causes[:, :, None] * causes[:, None, :], 1)
    products = effects.T @ causes
    slopes = np.linalg.solve(squares + 1e-6 * np.eye(len(conditions)), products[:, :, None])[:, :, 0]
    shares = 1 - (slopes * products).sum(axis=1) / ((effects**2).sum(axis=0) + 1e-6)
    shares[conditions] = shares[seen.sum(axis=0) < _MIN_JUMPS] = 1
    return slopes.T, np.maximum(shares, 1e-3)


def _strength(values: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each column's absolute correlation with `other`; 0 for a constant one."""
    covariance = (other - other.mean()) @ values / len(other)
    return np.abs(covariance) / (values.std(axis=0) * other.std() + 1e-9)


def _without(values: np.ndarray, influences: np.ndarray) -> np.ndarray:
    conditions = influences.any(axis=1)
    causes, effects = values[:, conditions], influences[conditions]
    uncorrectable = np.isnan(causes) @ (effects != 0)
    return np.where(uncorrectable, np.nan, values - np.nan_to_num(causes) @ effects)

"""What training found, judged on assets that neither fitting nor search saw."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from wirewatch.life.histories import Histories
from wirewatch.life.learners import Setting
from wirewatch.life.search import SearchTrial

STACK = "Stack"
META = "Meta-learner"


class Score(NamedTuple):
    rmse: float
    mae: float
    r2: float


def score(predicted: np.ndarray, actual: np.ndarray) -> Score:
    """The paper's Eqs. 3 to 5. R² is NaN if `actual` does not vary."""
    errors = predicted.astype(float) - actual
    square = np.mean(errors**2)
    return Score(np.sqrt(square), np.abs(errors).mean(), 1 - square / (actual.var() or np.nan))


@dataclass(frozen=True)
class LifeReport:
    method: str
    objective: str
    seed: int
    histories: Histories
    held_out: Histories  # the inspections with a known life, of the held-out assets
    before: dict[str, np.ndarray]  # predictions for those, before the search
    after: dict[str, np.ndarray]
    interval: np.ndarray  # columns rul, rul_low and rul_high for those, by the learner that is used
    validated_rmse: dict[str, float]  # cross-validated over all assets; this decides what is used
    used: str
    bases: list[str]
    diverse: list[str]
    correlations: np.ndarray
    contributions: dict[str, np.ndarray]  # by tree learner, for each measurement
    conditions: list[str]
    trials: dict[str, list[SearchTrial]]
    best_settings: dict[str, Setting]
    longest: float
    unit: str
    cut_short: bool

    @property
    def scores(self) -> pl.DataFrame:
        """Held-out RMSE, MAE and R² of each learner and the stack, before and after the search."""
        names = [f"{measure}_{stage}" for stage in ("before", "after") for measure in Score._fields]
        actual = self.held_out.left
        rows = [(n, *score(self.before[n], actual), *score(self.after[n], actual)) for n in self.after]
        return pl.DataFrame(rows, ["learner", *names], orient="row")

    @property
    def cut_off(self) -> tuple[float, float]:
        """RMSE and coverage when each held-out asset is judged once, anywhere in the second half of a life.

        Each is the mean over all such choices, so no lucky draw enters.
        """
        held = self.held_out
        late = held.position >= (np.bincount(held.first_row)[held.first_row] - 1) / 2
        weights = late / np.bincount(held.asset, late)[held.asset]
        squares = (self.interval[:, 0] - held.left) ** 2
        return np.average(squares, weights=weights) ** 0.5, np.average(self.covered, weights=weights)

    @property
    def covered(self) -> np.ndarray:
        """Which held-out lives lie in their 90% interval."""
        return (self.interval[:, 1] <= self.held_out.left) & (self.held_out.left <= self.interval[:, 2])

    def findings(self) -> list[str]:
        """The conclusions, in sentences."""
        held = {name: score(predicted, self.held_out.left) for name, predicted in self.after.items()}
        assets, censored = len(np.unique(self.held_out.asset)), self.histories.censored
        found = [
            f"Over all {len(self.held_out):,} inspections of {assets} held-out assets the error is "
            f"{held[self.used].rmse:.3g} {self.unit} (RMSE), and the 90% interval covers "
            f"{self.covered.mean():.0%}. With each asset judged once, in the second half of its life, the "
            f"error is {self.cut_off[0]:.3g} and the interval covers {self.cut_off[1]:.0%}.",
            self._verdict(),
        ]
        if (leader := min(held, key=lambda name: held[name].rmse)) != self.used:
            found.append(
                f"On the held-out assets alone {'the stack' if leader == STACK else leader} is best, with "
                f"{held[leader].rmse:.3g}; they are only a fifth of the assets."
            )
        if not held[self.used].r2 > 0.1:
            found.append("The measurements say little about remaining life: do not plan by this model.")
        if censored.any():
            found.append(
                f"{censored.mean():.0%} of the inspections have no later repair. They count as lower "
                "bounds and cannot be scored, so the held-out figures mostly describe short lives."
            )
        if self.conditions:
            found.append(f"Corrected for as operating conditions: {', '.join(self.conditions)}.")
        if self.cut_short:
            found.append("The time budget cut the search short.")
        return found

    def _verdict(self) -> str:
        rmse = self.validated_rmse
        single = min((name for name in rmse if name != STACK), key=rmse.__getitem__)
        figures = f"RMSE {rmse[STACK]:.3g} against {rmse[single]:.3g}, cross-validated over all assets"
        if self.used == STACK:
            return f"The stack of {', '.join(self.bases)} beats {single}, the best alone ({figures})."
        return f"The stack is no better than {single} ({figures}), so the model uses {single} alone."

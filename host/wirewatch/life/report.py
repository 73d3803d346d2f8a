"""What training found, judged on assets that neither fitting nor search saw."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from wirewatch.life.histories import Histories
from wirewatch.life.learners import Setting
from wirewatch.life.search import Trial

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
    return Score(
        float(np.sqrt(square)), float(np.abs(errors).mean()), float(1 - square / (actual.var() or np.nan))
    )


@dataclass(frozen=True)
class Report:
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
    trials: dict[str, list[Trial]]
    best_settings: dict[str, Setting]
    longest: float
    cut_short: bool

    @property
    def scores(self) -> pl.DataFrame:
        """Held-out RMSE, MAE and R² of each learner and the stack, before and after the search."""
        return pl.DataFrame(
            {"learner": name}
            | {
                f"{measure}_{stage}": value
                for stage, predictions in (("before", self.before), ("after", self.after))
                for measure, value in score(predictions[name], self.held_out.left)._asdict().items()
            }
            for name in self.after
        )

    @property
    def coverage(self) -> float:
        """The share of held-out lives that lie in their 90% interval."""
        actual = self.held_out.left
        return float(np.mean((self.interval[:, 1] <= actual) & (actual <= self.interval[:, 2])))

    @property
    def unit(self) -> str:
        return "days" if self.histories.dated else "units of time"

    def findings(self) -> list[str]:
        """The conclusions, in sentences."""
        held = {name: score(predicted, self.held_out.left) for name, predicted in self.after.items()}
        assets, censored = len(np.unique(self.held_out.asset)), self.histories.censored
        found = [
            f"On {assets} held-out assets the error is {held[self.used].rmse:.3g} {self.unit} (RMSE), "
            f"and the 90% interval covers {self.coverage:.0%} of {len(self.held_out):,} inspections.",
            self._verdict(),
        ]
        if (leader := min(held, key=lambda name: held[name].rmse)) != self.used:
            found.append(
                f"On the held-out assets alone {'the stack' if leader == STACK else leader} leads with "
                f"{held[leader].rmse:.3g}; they are only a fifth of the evidence."
            )
        if not held[self.used].r2 > 0.1:
            found.append("The measurements say little about remaining life: do not plan by this model.")
        if censored.any():
            found.append(
                f"{censored.mean():.0%} of the inspections have no later repair. They count as lower "
                "bounds and cannot be scored, so the held-out figures lean towards short lives."
            )
        if self.conditions:
            found.append(f"Corrected for as operating conditions: {', '.join(self.conditions)}.")
        if self.cut_short:
            found.append("The time budget cut the search short.")
        return found

    def table(self) -> str:
        """The scores as text."""
        lines = [
            f"{'':10}{'before search':^27}{'after search':^27}".rstrip(),
            f"{'':10}" + "".join(f"{name:>9}" for name in ("RMSE", "MAE", "R2") * 2),
        ]
        lines += [
            f"{name:10}" + "".join(f"{value:9.3f}" for value in row) for name, *row in self.scores.rows()
        ]
        return "\n".join(lines)

    def write(self, path: Path | str) -> None:
        """Write one HTML page with the plots inside it."""
        from wirewatch.life.page import write_page

        write_page(self, Path(path))

    def _verdict(self) -> str:
        rmse = self.validated_rmse
        single = min((name for name in rmse if name != STACK), key=rmse.__getitem__)
        figures = f"RMSE {rmse[STACK]:.3g} against {rmse[single]:.3g}, cross-validated over all assets"
        if self.used == STACK:
            return (
                f"The stack of {', '.join(self.bases)} beats {single}, the best single learner ({figures})."
            )
        return f"The stack is no better than {single} ({figures}), so the model uses {single} alone."

"""The published rule: more than 20 mm from the straight line, for more than 10 minutes."""

from dataclasses import dataclass

import numpy as np

from wirewatch.alarms.ledger import Ledger, when
from wirewatch.alarms.view import FLOOR_MM, FLOOR_S

CAUSE = "fixed rule"


@dataclass
class FixedRule:
    """It clears once the deviation has been back within the limit for as long."""

    limit_mm: float = FLOOR_MM
    is_beyond: bool = False
    since_s: int = 0

    def judge(self, time_s: np.ndarray, deviation_mm: np.ndarray, ledger: Ledger) -> None:
        known = np.isfinite(deviation_mm)
        time_s, deviation_mm = time_s[known], deviation_mm[known]
        is_beyond = np.abs(deviation_mm) > self.limit_mm
        starts = np.flatnonzero(np.diff(is_beyond, prepend=~is_beyond[:1])).tolist()
        for start, end in zip(starts, [*starts[1:], len(time_s)], strict=False):
            if is_beyond[start] != self.is_beyond:
                self.is_beyond, self.since_s = bool(is_beyond[start]), int(time_s[start])
            if time_s[end - 1] - self.since_s < FLOOR_S or self.is_beyond == (CAUSE in ledger):
                continue
            due = start + np.searchsorted(time_s[start:end], self.since_s + FLOOR_S)
            if self.is_beyond:
                evidence = (
                    f"The weights are {abs(deviation_mm[due]):.0f} mm from the straight line, "
                    f"and have been over {self.limit_mm:.0f} mm from it since {when(self.since_s)}."
                )
                ledger.report(CAUSE, "aging", int(time_s[due]), evidence)
            else:
                ledger.clear(CAUSE, int(time_s[due]))

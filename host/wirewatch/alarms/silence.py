"""A device that has stopped reporting."""

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from wirewatch.alarms.ledger import Ledger, when

CAUSE = "silence"
LEAST_SILENCE_S = 1200
MISSED_INTERVALS = 3
KEPT_TIMES = 6
STRAIGHT_AFTER_S = 120


def silence_limit_s(times_s: list[int]) -> float:
    """For a device whose last readings came at these times."""
    intervals_s = [later - earlier for earlier, later in pairwise(times_s[-KEPT_TIMES:])]
    return max(LEAST_SILENCE_S, MISSED_INTERVALS * median(intervals_s or [0]))


@dataclass
class Silence:
    heard_s: float | None = None
    times_s: list[int] = field(default_factory=list)
    limit_s: float = LEAST_SILENCE_S

    def hear(self, heard_s: float, times_s: list[int], ledger: Ledger) -> None:
        self.heard_s = heard_s
        self.times_s = sorted({*self.times_s, *times_s})[-KEPT_TIMES:]
        self.limit_s = silence_limit_s(self.times_s)
        ledger.clear(CAUSE, int(heard_s))

    def is_overdue(self, now_s: float) -> bool:
        return self.heard_s is not None and now_s - self.heard_s > self.limit_s

    def judge(self, now_s: float, last_sudden_movement_s: float, ledger: Ledger) -> None:
        if self.heard_s is None or not self.is_overdue(now_s) or CAUSE in ledger:
            return
        follows_movement = (
            bool(self.times_s) and self.times_s[-1] - float(last_sudden_movement_s) <= STRAIGHT_AFTER_S
        )
        evidence = f"Nothing has been heard since {when(self.heard_s)}"
        evidence += ", straight after a sudden movement of the weights." if follows_movement else "."
        ledger.report(CAUSE, "offline", int(self.heard_s + self.limit_s), evidence, urgent=follows_movement)

"""What the monitor holds in memory about one stack."""

from dataclasses import dataclass

import numpy as np

from wirewatch.durations import HOUR_S
from wirewatch.monitor.evaluation.clocks import SenderClock
from wirewatch.monitor.evaluation.stack_facts import StackFacts
from wirewatch.monitor.store.records import LatestReading, SiteRecord

# A site's journal is merged when it reaches any of these.
JOURNAL_READINGS = 480
_JOURNAL_ENTRIES = 120
_JOURNAL_AGE_S = HOUR_S


@dataclass(slots=True)
class LiveStack:
    facts: StackFacts
    clock: SenderClock
    newest: np.ndarray  # the newest STORED reading, or none
    newest_s: int
    heard_s: int | None
    saved: tuple[int | None, int | None, int | None]  # as last written: heard, parameter version, clock error
    first_live_s: int | None = None  # of the readings that have arrived since the monitor started
    log_until_s: int = 0  # the end of the old logs that have come through the broker since then
    journal_entries: int = 0
    journal_readings: int = 0
    journal_since_s: int = 0

    @property
    def record(self) -> SiteRecord:
        return self.facts.record

    @property
    def latest(self) -> LatestReading | None:
        for time_s, temperature_c, _, displacement_mm, *_ in self.newest.tolist():
            return LatestReading(time_s, _known(temperature_c), _known(displacement_mm))
        return None

    def note_entries(self, entries: int, readings: int, now_s: int) -> None:
        if not self.journal_entries:
            self.journal_since_s = now_s
        self.journal_entries += entries
        self.journal_readings += readings

    def journal_is_full(self, now_s: int) -> bool:
        return self.journal_entries > 0 and (
            self.journal_readings >= JOURNAL_READINGS
            or self.journal_entries >= _JOURNAL_ENTRIES
            or now_s - self.journal_since_s >= _JOURNAL_AGE_S
        )


def _known(value: float) -> float | None:
    return value if value == value else None

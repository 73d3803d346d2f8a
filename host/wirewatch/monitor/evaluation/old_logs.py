"""Recognises an old log that is being sent through the broker, so that its past alarms wake nobody.

A sender whose clock is far behind also gives old times, but those advance only as fast as real time.
"""

from dataclasses import dataclass

from wirewatch.durations import DAY_S, MINUTE_S

OLD_S = 31 * DAY_S  # older than any board's queue

_LEAST_GAIN_S = 10 * MINUTE_S
_PAUSE_S = 3
_GAIN_STEP_S = 10


@dataclass(slots=True)
class OldReadings:
    """Messages of one stack that follow each other closely, of which the first was older than OLD_S."""

    first_s: int
    last_s: int
    started_s: int  # when the first arrived
    newest_before_s: int  # the stack's newest reading until then
    _gain_s: int = 0
    _gained_s: int = 0

    def add(self, first_s: int, last_s: int, now_s: int) -> None:
        self.first_s, self.last_s = min(self.first_s, first_s), min(max(self.last_s, last_s), now_s)
        gain_s = self.span_s - (now_s - self.started_s)
        if gain_s >= self._gain_s + _GAIN_STEP_S:
            self._gain_s, self._gained_s = gain_s, now_s

    @property
    def span_s(self) -> int:
        return self.last_s - self.first_s

    @property
    def is_log(self) -> bool:
        """Whether their times have advanced much further than real time."""
        return self._gain_s > _LEAST_GAIN_S

    def has_ended(self, now_s: int) -> bool:
        return not 0 <= now_s - max(self.started_s, self._gained_s) <= _PAUSE_S

"""Senders whose clocks are wrong. The engine only moves forwards, so one time ahead hides all before it."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from wirewatch.monitor.history import DAY_S

# A logger that writes local time as UTC is up to 14 h ahead.
MAX_AHEAD_S = DAY_S

_SLACK_S = 600


@dataclass(slots=True)
class Clock:
    """One sender's. Its methods take a delivery's sorted times, and the newest time evaluated before."""

    doubted_s: int | None = None

    def count_believed(self, times_s: list[int], latest_s: int, now_s: int) -> int:
        """A leap into the future is believed once a second reading agrees with it."""
        count = bisect_right(times_s, now_s + MAX_AHEAD_S)
        if not count:
            return 0
        newest_s, before_s = times_s[count - 1], max(latest_s, times_s[count - 2] if count > 1 else 0)
        leaps = 0 < before_s <= now_s + _SLACK_S and newest_s > max(now_s, before_s) + _SLACK_S
        self.doubted_s = newest_s if leaps and self.doubted_s in (None, newest_s) else None
        return count - (self.doubted_s is not None)


def first_corrected(times_s: list[int], latest_s: int, now_s: int) -> int | None:
    """If a clock that was ahead now tells the right time, return the index of the first such reading."""
    if latest_s > now_s + _SLACK_S and abs(times_s[-1] - now_s) <= _SLACK_S:
        return bisect_left(times_s, now_s - _SLACK_S)
    return None

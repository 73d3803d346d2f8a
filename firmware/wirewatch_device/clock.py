"""Uptime and the time of day, on a board with no battery-backed clock.

The monitor is the source of time: its answer comes over TLS and has no time zone to get wrong. The mobile
network's time, which is often unset or absurd, only ever serves as a second opinion.
"""

import time

from wirewatch_core.durations import DAY_S

_JITTER_S = 2
_TOLERANCE_S = 120
_LONGEST_POWER_CUT_S = 2 * 366 * DAY_S
_PERSISTENCE_S = 3000  # a little under the time between two health reports


class Clock:
    """Until it is `known`, it counts on from `earliest_s`, so it is behind the truth but never ahead."""

    def __init__(self, earliest_s: int) -> None:
        self.known = False
        self.uptime_s = 0
        self._boot_s = earliest_s
        self._second_ticks = time.ticks_ms()
        self._last_stamp_s = earliest_s
        self._unconfirmed_boot_s = 0
        self._unconfirmed_since_s = 0

    def tick(self) -> None:
        """Call every second or so. Only differences of ticks are used, because they wrap in 12.4 days."""
        seconds = time.ticks_diff(time.ticks_ms(), self._second_ticks) // 1000
        self._second_ticks = time.ticks_add(self._second_ticks, seconds * 1000)
        self.uptime_s += seconds

    def now_s(self) -> int:
        return self._boot_s + self.uptime_s

    def stamp(self) -> "int | None":
        """A time for a new reading, or None while a step back would make it repeat an earlier one."""
        if self.now_s() <= self._last_stamp_s:
            return None
        self._last_stamp_s = self.now_s()
        return self._last_stamp_s

    def is_plausible(self, time_s: int) -> bool:
        ahead_s = _TOLERANCE_S if self.known else _LONGEST_POWER_CUT_S
        return -_TOLERANCE_S <= time_s - self.now_s() <= ahead_s

    def offer(self, time_s: int, network_time_s: "int | None") -> "int | None":
        """Take the monitor's time if it is plausible, the network agrees, or the monitor keeps to it.

        Return the seconds to add to the stamps given so far, if that makes the clock known.
        """
        step_s = time_s - self.now_s()
        network_agrees = network_time_s is not None and abs(network_time_s - time_s) <= _TOLERANCE_S
        if not (self.is_plausible(time_s) or network_agrees or self._has_persisted(time_s)):
            return None
        self._unconfirmed_boot_s = 0
        was_known, self.known = self.known, True
        if abs(step_s) > _JITTER_S:
            self._boot_s += step_s
        else:
            step_s = 0
        # Stamps follow a small step back by pausing; after a large one the old stamps were simply wrong.
        shift_s = 0 if -_TOLERANCE_S <= step_s < 0 else step_s
        self._last_stamp_s += shift_s
        return None if was_known else shift_s

    def _has_persisted(self, time_s: int) -> bool:
        boot_s = time_s - self.uptime_s
        if abs(boot_s - self._unconfirmed_boot_s) > _TOLERANCE_S:
            self._unconfirmed_boot_s = boot_s
            self._unconfirmed_since_s = self.uptime_s
        return self.uptime_s - self._unconfirmed_since_s >= _PERSISTENCE_S

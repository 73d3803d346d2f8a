"""Judges a new version in its first minutes."""

import gc

from wirewatch_device.board_health import BoardHealth
from wirewatch_device.clock import Clock
from wirewatch_device.queue import ReadingQueue

_READINGS = 3
_CONTACT_S = 420  # time for six attempts to connect
_URGENT_TIMEOUT_S = 40  # a modem starts and connects in about 25 s
_CLOSING_S = 120
_LEAST_FREE_BYTES = 24_000  # to send a backlog, and to fetch the next update


def longest_trial_s(period_s: int) -> int:
    """For the boot program, which steps in only if the firmware has not ended the trial itself."""
    return _deadline_s(period_s) + _CLOSING_S


def _deadline_s(period_s: int) -> int:
    return _CONTACT_S + (_READINGS - 1) * period_s


class Trial:
    """It passes once the monitor has stored its readings, and it has shown that it can be updated again.

    `working_parts` worked before the update. `can_update` means that a signed offer and a piece have come.
    """

    def __init__(
        self,
        clock: Clock,
        queue: ReadingQueue,
        board_health: BoardHealth,
        period_s: int,
        working_parts: list[str],
    ) -> None:
        self._clock = clock
        self._queue = queue
        self._board_health = board_health
        self._deadline_s = _deadline_s(period_s)
        self._working_parts = working_parts
        self._end_sequence = queue.next_sequence + _READINGS
        self._urgent_since_s: int | None = None
        self.can_update = False

    @property
    def has_readings_to_send(self) -> bool:
        return self._queue.oldest < self._end_sequence <= self._queue.synced

    def has_passed(self) -> bool:
        return self._lack() is None

    def failure(self, has_unsent_urgent: bool) -> "str | None":
        """Why to go back now, if at all. News of a sudden movement does not wait for the trial's end."""
        now_s = self._clock.uptime_s
        if not has_unsent_urgent:
            self._urgent_since_s = None
        elif self._urgent_since_s is None:
            self._urgent_since_s = now_s
        elif now_s > self._urgent_since_s + _URGENT_TIMEOUT_S:
            return f"it could not send an urgent reading: {self._board_health.last_error or 'no answer'}"
        if self._queue.synced >= self._end_sequence:
            for part in self._working_parts:
                if part.startswith("encoder") and (failure := self._failure_of(part)):
                    return failure  # at once, since without it a fall is not seen
        return self._lack() if now_s > (self._deadline_s if self.can_update else _CONTACT_S) else None

    def _failure_of(self, part: str) -> "str | None":
        status = self._board_health.parts().get(part, "ok")
        return None if status == "ok" else f"the {part} stopped working: {status}"

    def _lack(self) -> "str | None":
        if not self.can_update:
            return f"it did not hear from the monitor: {self._board_health.last_error or 'no answer'}"
        if self._queue.oldest < self._end_sequence:
            return f"the monitor did not store {_READINGS} of its readings"
        for name in self._working_parts:
            if failure := self._failure_of(name):
                return failure
        gc.collect()
        if gc.mem_free() < _LEAST_FREE_BYTES:
            return f"it leaves only {gc.mem_free()} bytes of heap free"
        return None

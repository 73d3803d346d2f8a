"""Decides when the modem may be switched on, remembering across resets.

Each family allows a number of cycles a day. A start is one, and setting the APN after it may take a second.
Starting also draws 2 A, which on a weak battery resets the MCU; without a pause that outlives the reset, no
reading would ever be taken.
"""

from wirewatch_core import formats, layout
from wirewatch_core.durations import DAY_S, HOUR_S, MINUTE_S, backoff_s
from wirewatch_device import storage
from wirewatch_device.clock import Clock
from wirewatch_device.modems.families import FEWEST_CYCLES_A_DAY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.queue import ReadingQueue

# Four starts in a row and a fifth for a sudden movement. The day's other cycles come back evenly.
_BURST_STARTS = 4
_CYCLES_A_START = 2
_BURST_CYCLES = (_BURST_STARTS + 1) * _CYCLES_A_START
_FIRST_PAUSE_S = MINUTE_S
_LONGEST_PAUSE_S = 2 * HOUR_S


class StartAllowance:
    """Time here is running time. Across a reset it is told from the readings taken, not from any clock."""

    def __init__(self, clock: Clock, queue: "ReadingQueue", period_s: int) -> None:
        self._clock = clock
        self._queue = queue
        saved = storage.load(layout.MODEM_STARTS, formats.MODEM_STARTS)
        self.starts: int = saved.get("starts", 0)
        self._failed_starts: int = saved.get("failed_starts", 0)
        readings_since = max(0, queue.next_sequence - saved.get("sequence", 0) - 1)
        self._last_cycle_s = -readings_since * period_s
        self._recovery_s: int = saved.get("debt_s", 0)  # until every cycle is available again
        self._cycle_s: int = saved.get("cycle_s", _cycle_s(FEWEST_CYCLES_A_DAY))
        self._sequence: int = saved.get("sequence", 0)
        self._has_second_cycle = False

    def set_limit(self, cycles_a_day: int) -> None:
        """Call once the modem's family is known."""
        cycle_s = _cycle_s(cycles_a_day)
        if cycle_s != self._cycle_s:
            self._recovery_s, self._cycle_s = self._recovery_s * cycle_s // self._cycle_s, cycle_s
            self._save()

    def allows_starts(self, count: int) -> bool:
        """Whether this many could come in a row, and still leave the one for a sudden movement."""
        recovery_s = self._recovery_s - (self._clock.uptime_s - self._last_cycle_s)
        return recovery_s <= (_BURST_STARTS - count) * _CYCLES_A_START * self._cycle_s

    def allows_start(self, is_urgent: bool) -> bool:
        if not self.allows_starts(1 - is_urgent):
            return False
        if is_urgent or not self._failed_starts:
            return True
        pause_s = backoff_s(_FIRST_PAUSE_S, _LONGEST_PAUSE_S, self._failed_starts - 1)
        return self._clock.uptime_s - self._last_cycle_s >= pause_s

    def note_start(self) -> None:
        """Call before switching on. The start counts as failed until `note_success`."""
        self._failed_starts += 1
        self.starts += 1
        self._has_second_cycle = True
        self._note_cycle()

    def take_radio_cycle(self, is_urgent: bool) -> bool:
        """Return whether the radio may be switched off and on now. Once after each start, it always may."""
        if not (self._has_second_cycle or self.allows_starts(1 - is_urgent)):
            return False
        self._has_second_cycle = False
        self._note_cycle()
        return True

    def note_success(self) -> None:
        if self._failed_starts:
            self._failed_starts = 0
            self._save()

    def _note_cycle(self) -> None:
        since_s = self._clock.uptime_s - self._last_cycle_s
        self._recovery_s = max(0, self._recovery_s - since_s) + self._cycle_s
        self._last_cycle_s = self._clock.uptime_s
        self._sequence = self._queue.next_sequence
        self._save()

    def _save(self) -> None:
        storage.save(
            layout.MODEM_STARTS,
            formats.MODEM_STARTS,
            starts=self.starts,
            failed_starts=self._failed_starts,
            debt_s=self._recovery_s,
            cycle_s=self._cycle_s,
            sequence=self._sequence,
        )


def _cycle_s(cycles_a_day: int) -> int:
    """How long one cycle takes to come back."""
    return DAY_S // (cycles_a_day - _BURST_CYCLES)

"""The task that turns sensor samples into queued readings. It never waits for the network."""

import time

from wirewatch_core import reading
from wirewatch_core.settings import BoardSettings
from wirewatch_core.units import HUMIDITY_SATURATED, MISSING, TIME_UNCERTAIN
from wirewatch_device.clock import Clock
from wirewatch_device.errors import SensorError
from wirewatch_device.filtering import Filtering
from wirewatch_device.queue import ReadingQueue
from wirewatch_device.sensors.rope import OK, Rope, open_encoders
from wirewatch_device.sensors.sht30 import Sht30

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.scheduler import Task

_SAMPLES_PER_S = 8
_SAMPLE_MS = 1000 // _SAMPLES_PER_S
_LONGEST_LAG_MS = 500  # beyond it samples are left out, so that a slow bus cannot delay the readings
_SYNC_S = 30
# After a sudden movement a few more readings follow quickly, so that the monitor can be sure of it.
_FOLLOW_UP_READINGS = 4
_FOLLOW_UP_PERIOD_S = 10
_SHORTEST_PERIOD_S = 5  # long enough to average the swing of the weights
_LONGEST_STALL_S = 10
_LONGEST_PAUSE_S = 180  # between readings, beyond the period: the clock may have stepped back


class Sampler:
    """The readings from `urgent_first` up to `urgent_end` show the sudden movement at `moved_at_s`."""

    def __init__(
        self, settings: BoardSettings, clock: Clock, queue: ReadingQueue, filtering: Filtering
    ) -> None:
        self._period_s = settings.period_s
        self._clock = clock
        self._queue = queue
        self._filtering = filtering
        self._sht30 = Sht30(settings.sht30_address)
        encoders = open_encoders(settings)
        self.ropes = [Rope(settings, stack, encoders[stack.channel], queue) for stack in settings.stacks]
        self._follow_ups = 0
        self._moved_channels: list[int] = []  # since the follow-ups began
        self.sht30_status = OK
        self.is_humidity_saturated = False
        self.urgent_first = self.urgent_end = 0
        self.moved_at_s: int | None = None
        self.is_on_trial = False  # then each reading is synced, and one that is late ends the trial
        self.deadline_s = _LONGEST_STALL_S
        self._read_at_s = 0
        self._must_read_soon = False

    def read_soon(self) -> None:
        """Cut this period short and sync its reading, so that a restart leaves no gap."""
        self._must_read_soon = True

    def run(self) -> "Task":
        self._read_air()  # a heater that was left on is switched off now, and cools before the first reading
        due_ticks = time.ticks_ms()
        period_s = unsynced_s = 0
        while True:
            for turn in range(_SAMPLES_PER_S):
                if not turn or time.ticks_diff(time.ticks_ms(), due_ticks) < _LONGEST_LAG_MS:
                    for rope in self.ropes:
                        # Waiting for a dead encoder takes the bus from the others, so ask it once a second.
                        if rope.is_answering or not turn:
                            rope.sample()
                due_ticks = time.ticks_add(due_ticks, _SAMPLE_MS)
                yield time.ticks_diff(due_ticks, time.ticks_ms())
            self._clock.tick()
            now_s = self._clock.uptime_s
            pause_s = _LONGEST_STALL_S if self.is_on_trial else _LONGEST_PAUSE_S
            self.deadline_s = min(now_s + _LONGEST_STALL_S, self._read_at_s + self._period_s + pause_s)
            period_s += 1
            unsynced_s += 1

            if self._has_new_movement():
                period_s = self._period_s
            is_urgent = self._follow_ups > 0
            is_due = period_s >= self._period_s or (is_urgent and period_s >= _FOLLOW_UP_PERIOD_S)
            is_due = is_due or (self._must_read_soon and period_s >= _SHORTEST_PERIOD_S)
            if is_due and (time_s := self._clock.stamp()) is not None:
                self._take_reading(time_s)
                period_s = 0
                if is_urgent:
                    self._follow_ups -= 1
                    self.urgent_end = self._queue.next_sequence
                if is_urgent or self._must_read_soon or self.is_on_trial:
                    unsynced_s, self._must_read_soon = _SYNC_S, False
            if unsynced_s >= _SYNC_S and self._queue.synced < self._queue.next_sequence:
                self._queue.sync()
                unsynced_s = 0

    def _has_new_movement(self) -> bool:
        """Each stack that moves gets all its follow-ups, even while those of another are under way."""
        if not self._follow_ups:
            self._moved_channels.clear()
        is_new = False
        for rope in self.ropes:
            if rope.end_second() and rope.channel not in self._moved_channels:
                self._moved_channels.append(rope.channel)
                is_new = True
        if is_new:
            if not self._follow_ups:
                self.urgent_first = self.urgent_end = self._queue.next_sequence
            self._follow_ups = 1 + _FOLLOW_UP_READINGS
            self.moved_at_s = self._clock.uptime_s
        return is_new

    def _take_reading(self, time_s: int) -> None:
        temperature_cc, humidity_pct = self._read_air()
        self.is_humidity_saturated = humidity_pct != MISSING and self._sht30.is_saturated(
            self._clock.uptime_s
        )
        board_flags = (
            0 if self._clock.known else TIME_UNCERTAIN
        ) | HUMIDITY_SATURATED * self.is_humidity_saturated
        values = [MISSING] * len(reading.fields(len(self.ropes)))
        values[reading.TIME] = time_s
        values[reading.TEMPERATURE] = temperature_cc
        values[reading.HUMIDITY] = humidity_pct
        for place, rope in enumerate(self.ropes):
            displacement_cmm, vibration_cmm, flags = rope.end_period()
            stack_filter = self._filtering.stacks[rope.channel].filter
            filtered_cmm = stack_filter.update(time_s, temperature_cc, displacement_cmm, vibration_cmm)
            shift = reading.stack_shift(place)
            values[shift + reading.DISPLACEMENT] = displacement_cmm
            values[shift + reading.VIBRATION] = vibration_cmm
            values[shift + reading.FILTERED] = filtered_cmm
            values[shift + reading.FLAGS] = flags | board_flags
        self._queue.append(values, self._filtering.versions())
        self._read_at_s = self._clock.uptime_s

    def _read_air(self) -> tuple[int, int]:
        try:
            air = self._sht30.measure(self._clock.uptime_s)
        except SensorError as error:
            self.sht30_status = str(error)
            return MISSING, MISSING
        self.sht30_status = OK
        return air

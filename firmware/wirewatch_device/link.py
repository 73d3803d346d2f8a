"""Brings the connection up, trying stronger remedies after longer pauses while it keeps failing."""

from wirewatch_core.durations import MINUTE_S, backoff_s
from wirewatch_core.settings import BoardSettings
from wirewatch_device.clock import Clock
from wirewatch_device.errors import ModemError
from wirewatch_device.modems.allowance import StartAllowance
from wirewatch_device.modems.families import find_transport, open_hardware
from wirewatch_device.modems.transport import Transport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.scheduler import Task

_FAILURES_TO_SET_UP_AGAIN = 2
_FAILURES_TO_POWER_CYCLE = 4
_FIRST_PAUSE_S = 5
_LONGEST_PAUSE_S = 10 * MINUTE_S


class Link:
    """`connect` replaces `transport` whenever the modem has booted."""

    def __init__(
        self, settings: BoardSettings, ca_path: str, clock: Clock, allowance: StartAllowance
    ) -> None:
        self._hardware = open_hardware()
        self.transport = Transport(self._hardware, settings)
        self.allowance = allowance
        self.may_power_cycle = True
        self._settings = settings
        self._ca_path = ca_path
        self._clock = clock
        self._is_set_up = False  # or a second attempt could connect through the APN of an earlier boot
        self._failures = 0
        self._failures_since_start = 0
        self._retry_at_s = 0

    def may_connect(self, is_urgent: bool) -> bool:
        if not self._hardware.is_on:
            return self.allowance.allows_start(is_urgent)
        return is_urgent or self._clock.uptime_s >= self._retry_at_s

    def connect(self, is_urgent: bool) -> "Task":
        hardware, allowance = self._hardware, self.allowance
        is_stuck = self.may_power_cycle and self._failures_since_start >= _FAILURES_TO_POWER_CYCLE
        if is_stuck and allowance.allows_start(is_urgent):
            yield from self.switch_off()
        if not hardware.is_on:
            allowance.note_start()
            self._failures_since_start = 0
            yield from hardware.switch_on()

        if self.transport.is_prepared:
            yield from self.transport.disconnect()
        else:
            self.transport = yield from find_transport(hardware, self._settings)
            allowance.set_limit(self.transport.CYCLES_A_DAY)
        transport = self.transport
        if not (transport.is_prepared and self._is_set_up) or self._failures >= _FAILURES_TO_SET_UP_AGAIN:
            self._is_set_up = False
            yield from transport.prepare(self._ca_path)
            yield from transport.set_apn(lambda: allowance.take_radio_cycle(is_urgent))
            yield from transport.unlock_sim()
            yield from transport.register()
            yield from transport.open_data()
            self._is_set_up = True
        yield from transport.connect()

    def switch_off(self) -> "Task":
        if self._hardware.is_on and not self.transport.is_prepared:
            try:  # it may still be booting, and each family has its own command to shut down
                self.transport = yield from find_transport(self._hardware, self._settings)
            except ModemError:
                self.transport = Transport(self._hardware, self._settings)
        yield from self.transport.switch_off()

    def note_success(self) -> None:
        self._failures = self._failures_since_start = 0
        self.allowance.note_success()

    def note_failure(self) -> None:
        self.transport.is_linked = False
        self._retry_at_s = self._clock.uptime_s + backoff_s(_FIRST_PAUSE_S, _LONGEST_PAUSE_S, self._failures)
        self._failures += 1
        self._failures_since_start += 1

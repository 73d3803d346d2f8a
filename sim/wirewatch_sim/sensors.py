"""The board's sensors, after their datasheets.

The virtual board runs this file in MicroPython, and the emulated chip runs it in CPython.
"""

import errno
import math
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol

    # From ms to [temperature_c, humidity_pct], then displacement and vibration in 1/1024 counts for each
    # Modbus unit from 1 on. They are None for a unit that is not there.
    StateAt = Callable[[int], list]

    class SensorClock(Protocol):
        @property
        def now_ms(self) -> int: ...

        def sleep_ms(self, duration_ms: int) -> None: ...


# A swing of 0.9 Hz with an RMS of 1024. Floats at every sample would keep the collector busy.
_SWING = [round(1024 * math.sqrt(2) * math.sin(2 * math.pi * step / 101)) for step in range(101)]
_SWING_STEP_MS = 11
_HEATER_RISE_K = 6
_HEATER_COOLING_MS = 5000
_STATUS_AND_HEATER_MS = 10  # as long as Sensirion's driver waits
_LONG_AGO_MS = -(1 << 60)
_SUPPLY_FULL_SCALE_MV = 11 * 3300
_FPGA_PULL_UP_OHMS = 26_000  # the strongest: 128 uA at 3.3 V
_RP2040_PULL_OHMS = 65_000
_HIGHEST_LOW_V = 0.8


def supply_level(conditions: dict) -> int:
    """The battery's voltage behind its divider, as the 12-bit ADC reads it."""
    return min(conditions["supply_mv"] * 65535 // _SUPPLY_FULL_SCALE_MV, 65535) >> 4


def _remainder(data: bytes, value: int, polynomial: int, width: int) -> int:
    """A CRC by long division, most significant bit first."""
    for byte in data:
        for bit in range(7, -1, -1):
            top = (value >> (width - 1) ^ byte >> bit) & 1
            value = (value << 1 & ((1 << width) - 1)) ^ (polynomial if top else 0)
    return value


class SimulatedSht30:
    ADDRESS = 0x44

    def __init__(self, clock: "SensorClock", state_at: "StateAt", conditions: dict) -> None:
        self._clock = clock
        self._state_at = state_at
        self._conditions = conditions
        self.pulses_to_free_bus = 0
        self._is_heating = self._freezes = False
        self._heated_ms = _LONG_AGO_MS
        self._result: tuple = ()
        self._ready_ms = 0
        self._bad_replies = 0

    def disturb(self, kind: str) -> None:
        if kind == "heater on":
            self._is_heating = True
        elif kind == "stuck bus":
            self.pulses_to_free_bus = 9
        elif kind == "frozen driver":
            self._freezes = True
        else:
            self._bad_replies = 1

    def write(self, address: int, command: bytes) -> None:
        self.acknowledge(address)
        self._result, self._ready_ms = (), self._clock.now_ms + 1
        if command == b"\x24\x00":
            temperature_c, humidity_pct = self._state_at(self._clock.now_ms)[:2]
            since_ms = 0 if self._is_heating else self._clock.now_ms - self._heated_ms
            temperature_c += _HEATER_RISE_K * math.exp(-min(since_ms / _HEATER_COOLING_MS, 50))
            self._result = ((temperature_c + 45) / 175 * 65535, humidity_pct / 100 * 65535)
            self._ready_ms = self._clock.now_ms + 15
        elif command == b"\xf3\x2d":
            self._result = (self._is_heating << 13,)
            self._ready_ms = self._clock.now_ms + _STATUS_AND_HEATER_MS
        elif command in (b"\x30\x66", b"\x30\xa2"):
            self._ready_ms = self._clock.now_ms + (_STATUS_AND_HEATER_MS if command[1] == 0x66 else 2)
            if self._is_heating:
                self._is_heating, self._heated_ms = False, self._clock.now_ms
        else:
            raise OSError(errno.EIO)

    def read(self, address: int, count: int) -> bytes:
        self.acknowledge(address)
        if not self._result:
            raise OSError(errno.EIO)
        reply = bytearray()
        for value in self._result:
            word = struct.pack(">H", max(0, min(round(value), 0xFFFF)))
            reply += word + bytes((_remainder(word, 0xFF, 0x31, 8),))
        self._result = ()
        if self._bad_replies or self._conditions["sht30"] == "bad CRC":
            self._bad_replies = 0
            reply[0] ^= 0x10
        return bytes(reply[:count])

    def acknowledge(self, address: int) -> None:
        while self._freezes:
            self._clock.sleep_ms(1000)
        if self.pulses_to_free_bus:
            self._clock.sleep_ms(50)
            raise OSError(errno.ETIMEDOUT)
        if (
            address != self.ADDRESS
            or self._conditions["sht30"] == "absent"
            or self._clock.now_ms < self._ready_ms
        ):
            raise OSError(errno.EIO)


class SimulatedEncoder:
    def __init__(self, clock: "SensorClock", state_at: "StateAt", conditions: dict, unit: int = 1) -> None:
        self._clock = clock
        self._state_at = state_at
        self._conditions = conditions
        self._unit = unit

    def count(self) -> int:
        now_ms = self._clock.now_ms
        state, at = self._state_at(now_ms), 2 * self._unit
        return (state[at] + (state[at + 1] * _SWING[now_ms // _SWING_STEP_MS % 101] >> 10) + 512) >> 10

    def modbus_reply(self, request: bytes) -> bytes:
        """As an absolute encoder with its position in holding registers 0 and 1."""
        unit, conditions = self._unit, self._conditions
        if request[0] != unit or request != _modbus_frame(request[:-2]):
            return b""
        fault = conditions["encoder"] if unit in conditions["failing_units"] else None
        state = self._state_at(self._clock.now_ms)
        if fault == "absent" or len(state) <= 2 * unit or state[2 * unit] is None:
            return b""
        if request[1:6] != b"\x03\x00\x00\x00\x02":
            return _modbus_frame(bytes((unit, request[1] | 0x80, 2)))
        position = struct.pack(">i", self.count() + 5000 * unit)
        if conditions["low_word_first"]:
            position = position[2:] + position[:2]
        reply = _modbus_frame(bytes((unit, 3, 4)) + position)
        return reply[:4] + bytes((reply[4] ^ 1,)) + reply[5:] if fault == "bad CRC" else reply


def floating_level(conditions: dict, gpio: int, is_pulled_up: bool) -> int:
    """The level of GPIO4 or 5 while the RP2040 does not drive it. Each also leads to a pin of the FPGA."""
    outside_ohms = conditions["pull_down_ohms"][gpio - 4]
    up = 1 / _FPGA_PULL_UP_OHMS + is_pulled_up / _RP2040_PULL_OHMS
    down = (1 / outside_ohms if outside_ohms else 0) + (not is_pulled_up) / _RP2040_PULL_OHMS
    return int(3.3 * up / (up + down) > _HIGHEST_LOW_V)


def _modbus_frame(content: bytes) -> bytes:
    crc = 0xFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0xA001 * (crc & 1))
    return content + struct.pack("<H", crc)

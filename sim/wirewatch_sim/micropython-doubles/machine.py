"""The RP2040's `machine` module, wired as the reference board is."""

import struct

import sensors
import virtual
import wire
from serial_line import SerialLine, from_modem

PWRON_RESET, WDT_RESET = 1, 3

_WIRING = virtual.setup["wiring"]
_MAX_WATCHDOG_MS = 8388
_levels = bytearray(30)
_modes = bytearray(30)


def reset_cause() -> int:
    return WDT_RESET if virtual.setup["after_watchdog"] else PWRON_RESET


def reset() -> None:
    virtual.ask("reset", "reset", virtual.writes_to_cut)


def idle() -> None:
    virtual.sleep_ms(1)


def _expire() -> None:
    virtual.ask("reset", "watchdog", virtual.writes_to_cut)


class WDT:
    def __init__(self, id: int = 0, timeout: int = 5000) -> None:
        if timeout > _MAX_WATCHDOG_MS:
            raise ValueError(f"timeout exceeds {_MAX_WATCHDOG_MS}")
        self._timeout_ms = timeout
        self.feed()

    def feed(self) -> None:
        virtual.set_alarm(_expire, virtual.now_ms + self._timeout_ms)


class Timer:
    ONE_SHOT, PERIODIC = 0, 1

    def __init__(self, id: int = -1, *, mode: int = PERIODIC, period: int, callback: object) -> None:
        def fire() -> None:
            if from_modem.is_stalled:  # interrupts are off during a flash write
                virtual.set_alarm(fire, virtual.now_ms + 1)
                return
            if mode == Timer.PERIODIC:
                virtual.set_alarm(fire, virtual.now_ms + period)
            callback(self)

        self._fire = fire
        virtual.set_alarm(fire, virtual.now_ms + period)

    def deinit(self) -> None:
        virtual.alarms.pop(self._fire, None)


class Pin:
    IN, OUT, OPEN_DRAIN = 0, 1, 2
    PULL_UP, PULL_DOWN = 1, 2

    def __init__(
        self, gpio: int, mode: "int | None" = None, pull: int = 0, *, value: "int | None" = None
    ) -> None:
        self.gpio = gpio
        if mode is not None:  # without one, the pin stays as it is
            _modes[gpio] = mode
        self._is_input = _modes[gpio] == Pin.IN
        self._is_pulled_up = pull == Pin.PULL_UP
        if value is not None:
            self.value(value)

    def value(self, level: "int | None" = None) -> "int | None":
        gpio = self.gpio
        if level is None:
            if self._is_input and gpio in _WIRING["pulled_down"]:
                return sensors.floating_level(wire.conditions, gpio, self._is_pulled_up)
            return virtual.ask("get", gpio) if self._is_input and gpio in _WIRING["fpga"] else _levels[gpio]
        before, _levels[gpio] = _levels[gpio], 1 if level else 0
        if gpio in _WIRING["fpga"]:
            virtual.tell("pin", gpio, _levels[gpio])
        elif before != _levels[gpio]:
            if gpio in _WIRING["modem"]:
                virtual.ask("pin", gpio, _levels[gpio])
            elif gpio == _WIRING["sht30_clock"] and level and wire.sht30.pulses_to_free_bus:
                wire.sht30.pulses_to_free_bus -= 1
        return None


class ADC:
    def __init__(self, pin: Pin) -> None:
        pass

    def read_u16(self) -> int:
        return sensors.supply_level(wire.conditions) << 4


class I2C:
    def __init__(self, id: int, *, sda: Pin, scl: Pin, freq: int = 400_000) -> None:
        self.writeto = wire.sht30.write
        self.readfrom = wire.sht30.read


class SPI:
    def __init__(self, id: int, baudrate: int, *, sck: Pin, mosi: Pin, miso: Pin) -> None:
        self._clock = sck.gpio

    def write_readinto(self, data: bytes, buffer: bytearray) -> None:
        reply = bytes.fromhex(virtual.ask("transfer", self._clock, bytes(data).hex()))
        struct.pack_into(f"{len(reply)}s", buffer, 0, reply)  # the buffer may be an array of words


class UART:
    """UART 0 leads to the modem, and UART 1 through an RS-485 transceiver to the encoders."""

    def __init__(
        self,
        id: int,
        baudrate: int,
        *,
        tx: Pin,
        rx: Pin,
        parity: "int | None" = None,
        stop: int = 1,
        rxbuf: int = 256,
        txbuf: int = 256,
        timeout: int = 0,
        timeout_char: int = 0,
    ) -> None:
        self._line = SerialLine() if id else from_modem
        self._line.buffer_bytes = rxbuf
        self._line.bytes_per_ms = baudrate / (9 + (parity is not None) + stop) / 1000
        self._parity = {None: "none", 0: "even", 1: "odd"}[parity]
        self._silent_ms = 0  # from when an encoder takes a byte for the start of a frame
        self._transmit_bytes = txbuf
        self._timeout_ms = timeout
        self._request = b""

    def write(self, data: bytes) -> int:
        data = bytes(data[: self._transmit_bytes])
        if self._line is from_modem:
            virtual.ask("uart", data.hex())
        elif _levels[_WIRING["rs485_drive"]]:
            is_heard = self._parity == wire.conditions["modbus_parity"] and virtual.now_ms >= self._silent_ms
            self._request = data if is_heard else bytes(len(data))
        return len(data)

    def flush(self) -> None:
        virtual.sleep_ms(int(len(self._request) / self._line.bytes_per_ms))

    def any(self) -> int:
        self._line.catch_up()
        return len(self._line.received)

    def read(self, count: int) -> "bytes | None":
        line = self._line
        waited_ms = 0
        if self._request and not _levels[_WIRING["rs485_drive"]]:
            reply, self._request = wire.modbus_reply(self._request), b""
            if reply:
                waited_ms = wire.conditions["answer_ms"]
                virtual.sleep_ms(waited_ms)
                line.send(reply)
                virtual.sleep_ms(int(len(reply) / line.bytes_per_ms) + 1)
                self._silent_ms = virtual.now_ms + int(3.5 / line.bytes_per_ms) + 1
        while self.any() < count and waited_ms < self._timeout_ms:
            virtual.sleep_ms(10)
            waited_ms += 10
        data, line.received = line.received[:count], line.received[count:]
        return data or None

"""Joins the simulator's parts to the emulated chip's buses and pins, as the reference board does."""

from collections.abc import Callable
from functools import partial

from rp2040py.gpio_pin import GPIOPinState
from rp2040py.peripherals.i2c import I2CMode
from rp2040py.peripherals.pio_registers import FSTAT

from wirewatch_device import pins
from wirewatch_sim import fpga as ice
from wirewatch_sim.chip.mcu import NS_PER_MS, Mcu
from wirewatch_sim.fpga import Fpga
from wirewatch_sim.modems.modem import Modem
from wirewatch_sim.sensors import SimulatedEncoder, SimulatedSht30

_MACHINES_PER_PIO = 4
_LOADER_PIO = 1
_LOADER_REST_NS = 100_000
_COUNTER_LOOK_STEPS = 12  # the longest that the counter's program may take to notice an edge
_SPI_CLOCKS_PER_BYTE = 9.5  # in mode 0, the controller pauses between bytes
_MODBUS_SILENCE_CHARACTERS = 3.5
_SHT30_COMMAND_BYTES, _SHT30_REPLY_BYTES = 2, 6


def on_level(mcu: Mcu, gpio: int, take: Callable[[int], None]) -> None:
    """A pin that is not driven is low, as if it had a pull-down."""
    pin = mcu.rp2040.gpio[gpio]

    def change(state: GPIOPinState, _before: GPIOPinState) -> None:
        pin.set_input_value(state is GPIOPinState.HIGH)  # an output reads back, but not in the emulator
        take(int(state is GPIOPinState.HIGH))

    pin.add_listener(change)


class ModemWiring:
    PINS = (pins.MODEM_SUPPLY, pins.MODEM_POWER_KEY, pins.MODEM_DTR)

    def __init__(self, mcu: Mcu, modem: Modem, now_ms: Callable[[], int]) -> None:
        self.uart = mcu.rp2040.uart[pins.MODEM_UART]
        self._modem = modem
        self._now_ms = now_ms
        self._next_event = mcu.clock.create_alarm(self.catch_up)
        self.uart.on_sent = lambda byte: self.catch_up(partial(modem.write, bytes((byte,))))
        for gpio in self.PINS:
            on_level(mcu, gpio, partial(self.set_pin, gpio))

    def set_pin(self, gpio: int, level: int) -> None:
        self.catch_up(partial(self._modem.set_pin, gpio, level))

    def catch_up(self, then: Callable[[], None] = lambda: None) -> None:
        modem, now_ms = self._modem, self._now_ms()
        if now_ms > modem.now_ms:
            modem.advance(now_ms)
        then()
        self.uart.receive(modem.take_output())
        if modem.next_event_ms is not None:
            self._next_event.schedule(max(modem.next_event_ms - now_ms, 1) * NS_PER_MS)


class Sht30Wiring:
    """Bytes take no time on the bus."""

    def __init__(self, mcu: Mcu, sht30: SimulatedSht30) -> None:
        self._bus = mcu.rp2040.i2c[pins.SHT30_I2C]
        self._sht30 = sht30
        self._address = 0
        self._command = self._reply = b""
        self._bus.on_connect = self._connect
        self._bus.on_write_byte = self._write
        self._bus.on_read_byte = self._read

    def _connect(self, address: int, mode: I2CMode) -> None:
        self._address, self._command = address, b""
        try:
            if mode == I2CMode.READ:
                self._reply = self._sht30.read(address, _SHT30_REPLY_BYTES)
            else:
                self._sht30.acknowledge(address)
        except OSError:
            self._bus.complete_connect(False)
        else:
            self._bus.complete_connect(True)

    def _write(self, byte: int) -> None:
        self._command += bytes((byte,))
        try:
            if len(self._command) == _SHT30_COMMAND_BYTES:
                self._sht30.write(self._address, self._command)
        except OSError:
            self._bus.complete_write(False)
        else:
            self._bus.complete_write(True)

    def _read(self, _wants_more: bool) -> None:
        byte, self._reply = self._reply[:1] or b"\xff", self._reply[1:]
        self._bus.complete_read(byte[0])


class QuadratureWiring:
    """Turns the encoder's count into edges on A and B.

    The counter's program never waits, so running it all the time would leave no idle time to skip. It runs
    when the firmware asks for a count, and then meets every edge since the last time at its highest rate.
    """

    def __init__(self, mcu: Mcu, encoder: SimulatedEncoder) -> None:
        self.edges = 0  # that the program has met
        block, number = divmod(pins.ENCODER_STATE_MACHINE, _MACHINES_PER_PIO)
        self._pio = mcu.rp2040.pio[block]
        self._machine = self._pio.machines[number]
        self._pins = [mcu.rp2040.gpio[gpio] for gpio in (pins.ENCODER_A, pins.ENCODER_B)]
        self._encoder = encoder
        self._count = 0
        mcu.tap(self._pio, self._after_write, self._before_read)

    @property
    def is_counting(self) -> bool:
        return self._machine.enabled

    def _after_write(self, _offset: int) -> None:
        self._pio.stopped = True
        if not self.is_counting:
            self._show(self._encoder.count())

    def _before_read(self, offset: int) -> None:
        if offset != FSTAT or not self.is_counting:
            return
        self._run(self._machine.rx_fifo.size - self._machine.rx_fifo.item_count)  # with stale counts
        target = self._encoder.count()
        while self._count != target:
            self._show(self._count + (1 if target > self._count else -1))
            self._run(1)
            self.edges += 1

    def _show(self, count: int) -> None:
        self._count = count
        for pin, lead in zip(self._pins, (1, 0), strict=True):
            pin.set_input_value(bool((count + lead) & 2))

    def _run(self, looks: int) -> None:
        step = self._machine.step
        for _ in range(looks * _COUNTER_LOOK_STEPS):
            step()


class ModbusWiring:
    """An RS-485 transceiver: the encoders hear only bytes that were driven to their end."""

    def __init__(self, mcu: Mcu, encoders: list[SimulatedEncoder]) -> None:
        self.request_count = 0
        self._uart = mcu.rp2040.uart[pins.RS485_UART]
        self._is_driven = False
        self._encoders = encoders
        self._request = b""
        self._silence = mcu.clock.create_alarm(self._answer)
        self._uart.on_sent = self._hear
        on_level(mcu, pins.RS485_DRIVE, partial(setattr, self, "_is_driven"))

    def _hear(self, byte: int) -> None:
        if self._is_driven:
            self._request += bytes((byte,))
            self._silence.schedule(_MODBUS_SILENCE_CHARACTERS * self._uart.character_ns)

    def _answer(self) -> None:
        request, self._request = self._request, b""
        self.request_count += 1
        if not self._is_driven:
            self._uart.receive(b"".join(encoder.modbus_reply(request) for encoder in self._encoders))


class FpgaWiring:
    """The loader's pins are sampled edge by edge. `loaded` is what came in while it was selected."""

    def __init__(self, mcu: Mcu, fpga: Fpga) -> None:
        self.loaded = bytearray()
        chip = mcu.rp2040
        self._fpga = fpga
        self._done = chip.gpio[ice.CDONE]
        self._data = chip.gpio[ice.CONFIGURATION_DATA]
        self._bits = 1  # the leading one shows how many have come
        for gpio in (ice.SELECT, ice.CONFIGURATION_SELECT, ice.CRESET):
            on_level(mcu, gpio, partial(self._set_pin, gpio))
        chip.gpio[ice.CONFIGURATION_CLOCK].add_listener(self._clock_in)

        self._spi = chip.spi[0]
        self._spi.on_transmit = self._start_byte
        self._reply = 0
        self._byte_end = mcu.clock.create_alarm(lambda: self._spi.complete_transmit(self._reply))

        # A PIO block slows the emulator by half even while it only waits for data.
        self._pio = chip.pio[_LOADER_PIO]
        self._rest = mcu.clock.create_alarm(self._rest_loader)
        mcu.tap(self._pio, self._wake_loader)

    def reset(self) -> None:
        self._byte_end.cancel()
        self._fpga.reset()
        self._show_done()

    def _set_pin(self, gpio: int, level: int) -> None:
        if gpio == ice.CRESET:
            self.loaded, self._bits = bytearray(), 1
        self._fpga.set_pin(gpio, level)
        self._show_done()

    def _clock_in(self, state: GPIOPinState, _before: GPIOPinState) -> None:
        if state is GPIOPinState.HIGH:
            self._bits = self._bits << 1 | self._data.output_value
            if self._bits > 0xFF:
                byte, self._bits = self._bits & 0xFF, 1
                self._fpga.transfer(ice.CONFIGURATION_CLOCK, bytes((byte,)))
                if self._fpga.get_pin(ice.CONFIGURATION_SELECT):
                    self._show_done()
                else:
                    self.loaded.append(byte)

    def _show_done(self) -> None:
        self._done.set_input_value(bool(self._fpga.get_pin(ice.CDONE)))

    def _start_byte(self, byte: int) -> None:
        (self._reply,) = self._fpga.transfer(ice.CLOCK, bytes((byte,)))
        self._byte_end.schedule(_SPI_CLOCKS_PER_BYTE * 1e9 / self._spi.clock_frequency)

    def _wake_loader(self, _offset: int) -> None:
        self._pio.stopped = False
        self._rest.schedule(_LOADER_REST_NS)

    def _rest_loader(self) -> None:
        if all(machine.waiting or not machine.enabled for machine in self._pio.machines):
            self._pio.stopped = True
        else:
            self._rest.schedule(_LOADER_REST_NS)

"""rp2040py's RP2040, run on the caller's thread, with the delays that the emulator leaves out."""

from collections.abc import Callable
from typing import Any, cast

from rp2040py.device.bootrom import BOOTROM_B1
from rp2040py.execute_batch import execute_batch
from rp2040py.peripherals import clocks, ssi, timer, watchdog
from rp2040py.rp2040 import RP2040
from rp2040py.utils.logging import ConsoleLogger, LogLevel

from wirewatch_sim.board import BoardError
from wirewatch_sim.chip.heap import HeapGauge
from wirewatch_sim.chip.uart import TimedUart

NS_PER_MS = 1_000_000

_CLOCK_SOURCE_MASK, _CLOCK_SOURCE_USB = 7 << 5, 2 << 5
_USB_HZ = 48_000_000

# MicroPython waits for a UART, or for microseconds, in a loop that reads the timer. No other code reads it
# this often in a row.
_POLL_INTERVAL_NS = 4000
_POLLS_OF_A_WAIT = 12
_LONGEST_SKIP_NS = 250_000

# Typical of a W25Q32. Interrupts are off meanwhile.
_FLASH_BUSY_MS = {ssi.CMD_PAGE_PROGRAM: 0.4, ssi.CMD_SECTOR_ERASE: 45, ssi.CMD_BLOCK_ERASE: 150}


class _RegisterTap:
    def __init__(
        self, peripheral: Any, after_write: Callable[[int], None], before_read: Callable[[int], None] | None
    ) -> None:
        def read_uint32(offset: int) -> int:
            assert before_read
            before_read(offset)
            return peripheral.read_uint32(offset)

        def write_uint32_atomic(offset: int, value: int, atomic_type: int) -> None:
            peripheral.write_uint32_atomic(offset, value, atomic_type)
            after_write(offset)

        self.read_uint32 = read_uint32 if before_read else peripheral.read_uint32
        self.write_uint32_atomic = write_uint32_atomic


class Mcu:
    """Time that the core spends waiting for an interrupt, or in a loop on the timer, is skipped.

    `ending` is None while it runs, and then "reset" or "watchdog" until `restart`.
    `longest_watchdog_gap_ms` leaves out a gap that ends in a reset by the watchdog.
    """

    def __init__(self, flash: bytes) -> None:
        chip: Any = RP2040()
        self.rp2040 = chip
        self.clock = self.rp2040.clock
        self.stopped = False  # execute_batch reads this, `rp2040` and `clock`
        self.ending: str | None = None
        self.heap = HeapGauge(self.rp2040.sram)
        self.longest_watchdog_gap_ms = 0.0
        self._fed_ns: float | None = None
        self._polls = 0
        self._first_poll_ns = self._last_poll_ns = 0.0
        self._deadline = self.clock.create_alarm(lambda: setattr(self, "stopped", True))

        chip.simulator = self
        chip.logger = ConsoleLogger(LogLevel.ERROR)
        chip.load_bootrom(BOOTROM_B1)
        chip.flash[: len(flash)] = flash
        chip.on_break = self._crash
        for number, stock in enumerate(chip.uart):
            chip.uart[number] = TimedUart(stock)
            self._replace(stock, chip.uart[number])
        self.tap(chip.clocks, self._follow_clocks)
        self.tap(chip.timer, lambda _: None, self._skip_polling)
        self.tap(chip.watchdog, self._note_feed)
        chip.watchdog.on_watchdog_trigger = self._end
        self._apply_flash_command = chip.ssi._apply_command
        chip.ssi._apply_command = self._wait_for_flash
        chip.leave_reset()

    @property
    def is_waiting(self) -> bool:
        return self.rp2040.core.waiting

    def tap(
        self,
        peripheral: Any,
        after_write: Callable[[int], None],
        before_read: Callable[[int], None] | None = None,
    ) -> None:
        """Report each access to the peripheral's registers, by its offset."""
        self._replace(peripheral, _RegisterTap(peripheral, after_write, before_read))

    def run(self, duration_ms: float) -> None:
        """Returns sooner if the chip resets."""
        self.stopped = False
        self._deadline.schedule(duration_ms * NS_PER_MS)
        while not self.stopped:
            execute_batch(cast(Any, self), 1)
            self.heap.sample(self.clock.nanos / NS_PER_MS)

    def restart(self) -> None:
        chip = self.rp2040
        if self.ending == "reset":
            self._note_feed(watchdog.LOAD)
        self.ending = self._fed_ns = None
        chip.watchdog.write_uint32(watchdog.CTRL, 0)  # the emulator would leave it running
        chip.enter_reset(from_watchdog=True)
        chip.leave_reset()

    def _replace(self, peripheral: Any, replacement: Any) -> None:
        bus = self.rp2040.peripherals
        bus[next(address for address in bus if bus[address] is peripheral)] = replacement

    def _follow_clocks(self, offset: int) -> None:
        """MicroPython runs the UARTs and SPI from the USB clock, which the emulator would not notice."""
        if offset == clocks.CLK_PERI_CTRL:
            chip = self.rp2040
            is_from_usb = chip.clocks.peri_ctrl & _CLOCK_SOURCE_MASK == _CLOCK_SOURCE_USB
            chip.clk_peri = _USB_HZ if is_from_usb else chip.clk_sys

    def _skip_polling(self, offset: int) -> None:
        """No skip passes a peripheral's next event, or is longer than the wait has been so far."""
        if offset != timer.TIMERAWL:
            return
        clock = self.clock
        if clock.nanos - self._last_poll_ns > _POLL_INTERVAL_NS:
            self._polls, self._first_poll_ns = 0, clock.nanos
        self._polls += 1
        if self._polls > _POLLS_OF_A_WAIT:
            clock.tick(min(clock.nanos - self._first_poll_ns, _LONGEST_SKIP_NS, clock.nanos_to_next_alarm))
        self._last_poll_ns = clock.nanos

    def _note_feed(self, offset: int) -> None:
        if offset == watchdog.LOAD:
            if self._fed_ns is not None:
                gap_ms = (self.clock.nanos - self._fed_ns) / NS_PER_MS
                self.longest_watchdog_gap_ms = max(self.longest_watchdog_gap_ms, gap_ms)
            self._fed_ns = self.clock.nanos

    def _end(self) -> None:
        has_expired = self.rp2040.watchdog.read_uint32(watchdog.REASON) == watchdog.TIMER
        self.ending = "watchdog" if has_expired else "reset"
        self.stopped = True

    def _wait_for_flash(self) -> None:
        command = self.rp2040.ssi._tx_buffer[:1]
        self._apply_flash_command()
        if command and command[0] in _FLASH_BUSY_MS:
            self.clock.tick(_FLASH_BUSY_MS[command[0]] * NS_PER_MS)

    def _crash(self, _code: int) -> None:
        raise BoardError(f"MicroPython has crashed at {self.rp2040.core.pc:#x}")

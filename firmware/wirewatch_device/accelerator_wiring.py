"""How the pico-ice's RP2040 reaches its iCE40."""

import time

import rp2
from machine import SPI, Pin

from wirewatch_core.spi_frames import SPI_HZ
from wirewatch_device.accelerator import Accelerator

_MISO, _SELECT, _CLOCK, _MOSI = 0, 1, 2, 3
_CONFIGURATION_DATA, _CONFIGURATION_SELECT, _CONFIGURATION_CLOCK = 8, 9, 10
_CDONE, _CRESET = 26, 27

_CONFIGURATION_HZ = 8_000_000
_STATE_MACHINE = 4  # the first of PIO1; the encoder's program fills PIO0


@rp2.asm_pio(out_init=rp2.PIO.OUT_LOW, sideset_init=rp2.PIO.OUT_LOW, autopull=True, pull_thresh=8)
def _shift_out() -> None:
    out(pins, 1).side(0)  # type: ignore[name-defined]  # noqa: F821
    nop().side(1)  # type: ignore[name-defined]  # noqa: F821


class _ConfigurationBus:
    """Sends by PIO, since the board wires the bitstream's data to a pin that hardware SPI can only read."""

    def __init__(self) -> None:
        self._machine = rp2.StateMachine(
            _STATE_MACHINE,
            _shift_out,
            freq=2 * _CONFIGURATION_HZ,
            out_base=Pin(_CONFIGURATION_DATA),
            sideset_base=Pin(_CONFIGURATION_CLOCK),
        )
        self._machine.active(1)

    def write(self, data: "bytes | memoryview") -> None:
        self._machine.put(data, 24)
        time.sleep_us(10)  # for the five bytes that may still be queued


def open_accelerator(bitstream_path: str) -> Accelerator:
    return Accelerator(
        spi=SPI(0, baudrate=SPI_HZ, sck=Pin(_CLOCK), mosi=Pin(_MOSI), miso=Pin(_MISO)),
        select=Pin(_SELECT, Pin.OUT, value=1),
        configuration_bus=_ConfigurationBus(),
        configuration_select=Pin(_CONFIGURATION_SELECT, Pin.OUT, value=1),
        reset=Pin(_CRESET, Pin.OUT, value=0),
        done=Pin(_CDONE, Pin.IN),
        bitstream_path=bitstream_path,
    )

"""Connects the modem's pins, and chooses the driver for whichever modem answers on them."""

from machine import UART, Pin

from wirewatch_core.settings import BoardSettings
from wirewatch_device import pins
from wirewatch_device.errors import ModemError
from wirewatch_device.modems.at import BAUD, BUFFER_BYTES
from wirewatch_device.modems.hardware import ModemHardware
from wirewatch_device.modems.quectel import Quectel
from wirewatch_device.modems.simcom import Simcom
from wirewatch_device.modems.transport import Transport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.scheduler import Waiting

_DRIVERS = (Quectel, Simcom)
FEWEST_CYCLES_A_DAY = min(driver.CYCLES_A_DAY for driver in _DRIVERS)  # for a modem that is not yet known


def open_hardware() -> ModemHardware:
    """This switches the modem's supply off."""
    uart = UART(
        pins.MODEM_UART,
        baudrate=BAUD,
        tx=Pin(pins.MODEM_TX),
        rx=Pin(pins.MODEM_RX),
        rxbuf=2 * BUFFER_BYTES,
        txbuf=BUFFER_BYTES,
    )
    return ModemHardware(
        uart,
        supply=Pin(pins.MODEM_SUPPLY, Pin.OUT, value=0),
        power_key=Pin(pins.MODEM_POWER_KEY, Pin.OUT, value=0),
        dtr=Pin(pins.MODEM_DTR, Pin.OUT, value=0),
    )


def find_transport(hardware: ModemHardware, settings: BoardSettings) -> "Waiting[Transport]":
    """Asking at every start means that a modem can be exchanged without a change of settings."""
    identity = yield from hardware.identity()
    for driver in _DRIVERS:
        if model := driver.recognise(identity):
            return driver(hardware, settings, model)
    raise ModemError(f"modem is of an unknown family: {' '.join(identity)[:60]}")

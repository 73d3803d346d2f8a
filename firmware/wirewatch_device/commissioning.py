"""The checks that an installer runs over the cable. They use the same drivers as the firmware."""

import time

from machine import Pin

from wirewatch_core import layout
from wirewatch_core.settings import MODBUS
from wirewatch_core.units import CMM_PER_MM
from wirewatch_device import pins, storage
from wirewatch_device.accelerator import RUNNING
from wirewatch_device.accelerator_wiring import open_accelerator
from wirewatch_device.errors import ModemError, SensorError
from wirewatch_device.modems.families import find_transport, open_hardware
from wirewatch_device.modems.hardware import DISCHARGE_MS
from wirewatch_device.modems.transport import Transport
from wirewatch_device.sensors import rope
from wirewatch_device.sensors.pull_test import pull_test
from wirewatch_device.sensors.sht30 import Sht30

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from wirewatch_device.scheduler import Waiting


class CommissioningChecks:
    """Each check returns what it found, or raises the cause of its failure."""

    def __init__(self, files: dict) -> None:
        """`files` are those that the boot program would start."""
        self._settings = storage.load_settings(files["settings"])
        self._ca_path = files["ca"]
        self._modem = open_hardware()
        self._transport = Transport(self._modem, self._settings)

    def run(self, name: str, *arguments: int) -> tuple[bool, str]:
        try:
            return True, getattr(self, name)(*arguments)
        except (SensorError, ModemError) as error:
            return False, str(error)

    def sht30(self) -> str:
        temperature_cc, humidity_pct = Sht30(self._settings.sht30_address).measure(0)
        return f"{temperature_cc / 100:.1f} C, {humidity_pct} % humidity"

    def encoder(self, channel: int) -> str:
        return pull_test(self._settings, channel)

    def wiring(self) -> str:
        """Against the RP2040's own pull-up, only a strong pull-down reads low. The modem must be off."""
        gpios = [pins.MODEM_SUPPLY] + [pins.RS485_DRIVE] * (self._settings.encoder == MODBUS)
        floating = []
        for gpio in gpios:
            pin = Pin(gpio, Pin.IN, Pin.PULL_UP)
            time.sleep_ms(1)
            if pin.value():
                floating.append(f"GPIO{gpio}")
            Pin(gpio, Pin.OUT, value=0)
        if floating:
            raise SensorError(f"{' and '.join(floating)} can go high in a reset: fit 4.7 kOhm to ground")
        return "pull-downs fitted"

    def fpga(self) -> str:
        status = open_accelerator(layout.BITSTREAM).status
        if status != RUNNING:
            raise SensorError(status)
        return "configured, and its answers are right"

    def modem(self) -> str:
        time.sleep_ms(DISCHARGE_MS)  # it may have been on until now
        _complete(self._modem.switch_on())
        self._transport = _complete(find_transport(self._modem, self._settings))
        _complete(self._transport.prepare(self._ca_path))
        return self._transport.model

    def sim(self) -> str:
        _complete(self._transport.set_apn(lambda: True))
        _complete(self._transport.unlock_sim())
        return "ready"

    def network(self) -> str:
        _complete(self._transport.register())
        signal_dbm = _complete(self._transport.signal_dbm())
        _complete(self._transport.open_data())
        return "signal unknown" if signal_dbm is None else f"signal {signal_dbm} dBm"

    def broker(self) -> str:
        _complete(self._transport.connect())
        return f"verified {self._settings.broker_host}:{self._settings.broker_port}, and logged in"

    def switch_modem_off(self) -> None:
        _complete(self._transport.switch_off())

    def zero(self, channel: int, length_mm: int) -> str:
        rope.set_zero(self._settings, channel, length_mm * CMM_PER_MM)
        return f"set at {length_mm} mm"


def _complete(task: "Waiting[Any]") -> "Any":
    while True:
        try:
            time.sleep_ms(next(task))
        except StopIteration as stop:
            return stop.value

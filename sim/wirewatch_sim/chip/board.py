"""A board whose MCU is the emulated chip."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from wirewatch_device import pins
from wirewatch_sim import sensors
from wirewatch_sim.board import Boot, MastConditions, Wire
from wirewatch_sim.chip import wiring
from wirewatch_sim.chip.mcu import NS_PER_MS, Mcu
from wirewatch_sim.chip.usb import UsbPort
from wirewatch_sim.fpga import Fpga
from wirewatch_sim.modems.quectel import Eg800q

_FIRST_ADC_GPIO = 26
_SLICE_MS = 100
_TYPING_SLICE_MS = 1
# Skipping all idle time would run out the board's timeouts while a program on the cable thinks.
_IDLE_SPEED_ON_CABLE = 10


class ChipBoard:
    """A Simulation runs it. Set `is_cable_in_use` while a program uses `usb.path`.

    `wires` are those of Modbus units 1 and up. The first also gives the air, and the incremental encoder.
    """

    def __init__(
        self,
        folder: Path,
        flash: bytes,
        now_ms: int,
        wires: Sequence[Wire],
        *,
        counts_per_mm: float = 4096 / 200,
    ) -> None:
        self.is_cable_in_use = False
        self.boots = [Boot(now_ms, now_ms)]
        self.mcu = Mcu(flash)
        self.usb = UsbPort(self.mcu.rp2040.usb_ctrl, folder / "port")
        self.fpga = Fpga()
        self.modem = Eg800q(lambda: True, lambda: None)
        self._start_ms = now_ms

        def state_at(time_ms: int) -> list[float]:
            first, *others = (wire(time_ms / 1000).as_sensed(counts_per_mm) for wire in wires)
            return first + [length for other in others for length in other[2:]]

        conditions = asdict(MastConditions())
        encoders = [sensors.SimulatedEncoder(self, state_at, conditions, n + 1) for n in range(len(wires))]
        self.modem_wiring = wiring.ModemWiring(self.mcu, self.modem, lambda: self.now_ms)
        self.fpga_wiring = wiring.FpgaWiring(self.mcu, self.fpga)
        self.quadrature_wiring = wiring.QuadratureWiring(self.mcu, encoders[0])
        self.modbus_wiring = wiring.ModbusWiring(self.mcu, encoders)
        wiring.Sht30Wiring(self.mcu, sensors.SimulatedSht30(self, state_at, conditions))
        self.mcu.rp2040.adc.channel_values[pins.SUPPLY_SENSE - _FIRST_ADC_GPIO] = sensors.supply_level(
            conditions
        )

    @property
    def now_ms(self) -> int:
        return self._start_ms + int(self.mcu.clock.nanos) // NS_PER_MS

    def sleep_ms(self, duration_ms: int) -> None:
        """A sensor holds the MCU up."""
        self.mcu.clock.tick(duration_ms * NS_PER_MS)

    def next_ms(self) -> int:
        return self.now_ms

    def serve(self, end_ms: int) -> None:
        duration_ms = min(_SLICE_MS, end_ms - self.now_ms)
        if self.is_cable_in_use:
            is_idle = self.mcu.is_waiting
            if self.usb.pass_keys(is_idle * duration_ms / 1000 / _IDLE_SPEED_ON_CABLE) or not is_idle:
                duration_ms = _TYPING_SLICE_MS
        self.mcu.run(duration_ms)
        self.modem_wiring.catch_up()
        self.boots[-1].end_ms = self.now_ms
        if self.mcu.ending:
            self._restart()

    def pause(self, now_ms: int) -> None:
        pass

    def close(self) -> None:
        self.modem.mqtt.drop()
        self.usb.close()

    def _restart(self) -> None:
        self.boots[-1].ending = self.mcu.ending
        self.boots.append(Boot(self.now_ms, self.now_ms))
        self.mcu.restart()
        self.usb.hang_up()
        self.fpga_wiring.reset()
        for gpio in self.modem_wiring.PINS:
            self.modem_wiring.set_pin(gpio, 0)

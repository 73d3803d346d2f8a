"""Gathers what a health report says about the device."""

import gc

import machine

from wirewatch_core import formats
from wirewatch_core.health import stack_fields
from wirewatch_core.settings import BoardSettings
from wirewatch_device import VERSION, pins
from wirewatch_device.accelerator import Accelerator
from wirewatch_device.filtering import Filtering
from wirewatch_device.modems.at import printable
from wirewatch_device.sampler import Sampler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.boot import BootProgram

_ADC_FULL_SCALE_MV = 3300
_ADC_SAMPLES = 16


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {printable(str(error).encode(), 100)}"


class BoardHealth:
    def __init__(
        self,
        boot: "BootProgram",
        settings: BoardSettings,
        sampler: Sampler,
        filtering: Filtering,
        accelerator: Accelerator,
    ) -> None:
        self._settings = settings
        self._sampler = sampler
        self._filtering = filtering
        self._accelerator = accelerator
        self._supply = machine.ADC(machine.Pin(pins.SUPPLY_SENSE))
        self.last_error: str | None = boot.state["error"]
        self._reset_cause = "error" if self.last_error else boot.reset_cause
        boot.save(error=None)

    def parts(self) -> dict:
        """Each part's status: "ok", or what is wrong."""
        parts = {"fpga": self._accelerator.status, "sht30": self._sampler.sht30_status}
        ropes = self._sampler.ropes
        for rope in ropes:
            parts[f"encoder on channel {rope.channel}" if len(ropes) > 1 else "encoder"] = rope.status
        return parts

    def conditions(self) -> dict:
        """The fields whose change is worth a report of its own."""
        filters = self._filtering.stacks
        stacks = [
            [rope.channel, rope.status, filters[rope.channel].version, filters[rope.channel].counter]
            for rope in self._sampler.ropes
        ]
        return dict(
            stack_fields(stacks),
            fpga=self._accelerator.status,
            sht30=self._sampler.sht30_status,
            humidity_saturated=self._sampler.is_humidity_saturated or None,
            supply_low=self._supply_mv() < self._settings.supply_low_mv,
        )

    def details(self) -> dict:
        gc.collect()
        return {
            "firmware": VERSION,
            "formats": {name: formats.newest(name) for name in formats.VERSIONS},
            "reset_cause": self._reset_cause,
            "last_error": self.last_error,
            "supply_mv": self._supply_mv(),
            "period_s": self._settings.period_s,
            "upload_s": max(self._settings.upload_s, self._settings.period_s),
            "refusal": self._filtering.refusal,
            "refused_channel": self._filtering.refused_channel if self._filtering.refusal else None,
            "free_heap": gc.mem_free(),
        }

    def _supply_mv(self) -> int:
        level = sum(self._supply.read_u16() for _ in range(_ADC_SAMPLES)) // _ADC_SAMPLES
        return level * _ADC_FULL_SCALE_MV // 0xFFFF * self._settings.supply_divider

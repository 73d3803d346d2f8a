"""Gathers what a health report says about the device."""

import gc

import machine

from wirewatch_core import layout
from wirewatch_core.settings import Settings
from wirewatch_device import VERSION, pins, storage
from wirewatch_device.accelerator import Accelerator
from wirewatch_device.at import printable
from wirewatch_device.filtering import Filtering
from wirewatch_device.sampler import Sampler

_ADC_FULL_SCALE_MV = 3300
_ADC_SAMPLES = 16


def record_crash(error: Exception) -> None:
    """Leave a note for the report after the reset."""
    storage.save(layout.LAST_ERROR, error=describe(error))


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {printable(str(error).encode(), 100)}"


class Vitals:
    def __init__(
        self, settings: Settings, sampler: Sampler, filtering: Filtering, accelerator: Accelerator
    ) -> None:
        self._settings = settings
        self._sampler = sampler
        self._filtering = filtering
        self._accelerator = accelerator
        self._supply = machine.ADC(machine.Pin(pins.SUPPLY_SENSE))
        self.last_error: str | None = storage.load(layout.LAST_ERROR).get("error")
        if self.last_error:
            self._reset_cause = "error"
            storage.save(layout.LAST_ERROR)
        else:
            self._reset_cause = "watchdog" if machine.reset_cause() == machine.WDT_RESET else "power"

    def conditions(self) -> dict:
        """The fields whose change is worth a report of its own."""
        return {
            "supply_low": self._supply_mv() < self._settings.supply_low_mv,
            "fpga": self._accelerator.status,
            "sht30": self._sampler.sht30_status,
            "encoder": self._sampler.encoder_status,
        }

    def details(self) -> dict:
        gc.collect()
        return {
            "firmware": VERSION,
            "reset_cause": self._reset_cause,
            "last_error": self.last_error,
            "supply_mv": self._supply_mv(),
            "period_s": self._settings.period_s,
            "upload_s": max(self._settings.upload_s, self._settings.period_s),
            "parameter_version": self._filtering.version,
            "update_counter": self._filtering.counter,
            "refusal": self._filtering.refusal,
            "free_heap": gc.mem_free(),
        }

    def _supply_mv(self) -> int:
        level = sum(self._supply.read_u16() for _ in range(_ADC_SAMPLES)) // _ADC_SAMPLES
        return level * _ADC_FULL_SCALE_MV // 0xFFFF * self._settings.supply_divider

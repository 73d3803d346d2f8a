"""Puts the firmware together. The board's /main.py calls `main`."""

import gc
import sys

import machine

from wirewatch_core import layout
from wirewatch_core.batch import TIME
from wirewatch_core.errors import FormatError
from wirewatch_core.settings import Settings
from wirewatch_device import scheduler, storage
from wirewatch_device.accelerator_wiring import open_accelerator
from wirewatch_device.allowance import StartAllowance
from wirewatch_device.clock import Clock
from wirewatch_device.filtering import Filtering
from wirewatch_device.link import Link
from wirewatch_device.queue import ReadingQueue
from wirewatch_device.sampler import Sampler
from wirewatch_device.uplink import Uplink
from wirewatch_device.vitals import Vitals, record_crash

# The collector never moves an object. Collecting often keeps survivors together, and the rest unbroken.
_COLLECT_EVERY_BYTES = 16_384


def load_settings() -> Settings:
    fields = storage.load(layout.SETTINGS)
    if not fields:
        raise FormatError(f"{layout.SETTINGS} is missing or damaged: run `wirewatch flash`")
    return Settings(fields)


def main() -> "machine.Timer":
    """Run until Ctrl-C, then return the timer that keeps the watchdog quiet at the REPL."""
    storage.make_folder(layout.QUEUE)
    settings = load_settings()  # before the watchdog, since no reset can mend the settings
    watchdog = scheduler.start_watchdog()
    try:
        try:
            _run(settings, watchdog)
        except Exception as error:
            sys.print_exception(error)
            record_crash(error)
        while True:  # waiting for the watchdog slows a crash loop, and leaves time for Ctrl-C
            machine.idle()
    except KeyboardInterrupt:
        return scheduler.hold_watchdog()


def _run(settings: Settings, watchdog: "machine.WDT") -> None:
    gc.threshold(_COLLECT_EVERY_BYTES)
    queue = ReadingQueue()
    newest = queue.newest()
    clock = Clock(max(settings.installed_s, newest[TIME] if newest else 0))
    accelerator = open_accelerator(layout.BITSTREAM)
    filtering = Filtering(settings, accelerator)
    sampler = Sampler(settings, clock, queue, filtering)
    vitals = Vitals(settings, sampler, filtering, accelerator)
    link = Link(settings, clock, StartAllowance(clock, queue, settings.period_s))
    uplink = Uplink(settings, clock, queue, sampler, filtering, vitals, link)
    scheduler.run_forever(watchdog, clock, sampler, uplink)

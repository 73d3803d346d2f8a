"""The updates of a soak: good ones, which must stay, and broken ones, which the board must undo."""

import random
from dataclasses import dataclass
from typing import NamedTuple

from wirewatch.firmware_image import FirmwareImage
from wirewatch_sim.fpga import blank_bitstream
from wirewatch_sim.patched_firmware import CRASHES, GOES_OFFLINE_LATER, HANGS, LEAKS, STAYS_OFFLINE, patched

BITSTREAM = blank_bitstream().ljust(104_090, b"\0")


class SoakUpdate(NamedTuple):
    name: str
    code: str = ""
    failure: str | None = None  # how the board's reason for going back must begin
    has_new_bitstream: bool = False
    passes_trial: bool = False  # although it is broken

    def image(self, chance: random.Random) -> FirmwareImage:
        bitstream = BITSTREAM
        if self.has_new_bitstream:
            bitstream = (blank_bitstream() + chance.randbytes(len(BITSTREAM)))[: len(BITSTREAM)]
        return patched(f"\nBUILD = {chance.getrandbits(30)}{self.code}", bitstream)


UPDATES = (
    SoakUpdate("one module"),
    SoakUpdate("one that hangs", HANGS, "it hung"),
    SoakUpdate("a new bitstream", has_new_bitstream=True),
    SoakUpdate("one that crashes", CRASHES, "it crashed: ValueError"),
    SoakUpdate("one that runs out of heap", LEAKS, "it crashed: MemoryError"),
    SoakUpdate("one that cannot connect", STAYS_OFFLINE, "it did not hear from the monitor"),
    SoakUpdate("one that loses contact later", GOES_OFFLINE_LATER, "it had no contact", passes_trial=True),
)


@dataclass(frozen=True)
class UpdateOutcome:
    update: SoakUpdate
    image_id: str
    state: str
    detail: str
    watchdog_resets: int
    crashes: int

    @property
    def is_right(self) -> bool:
        if self.update.failure is None:
            return self.state == "confirmed" and not self.watchdog_resets and not self.crashes
        return self.state == "rolled back" and self.detail.startswith(self.update.failure)

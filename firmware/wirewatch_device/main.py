"""Puts the firmware together. The boot program calls `main`."""

from wirewatch_core import layout
from wirewatch_core.reading import TIME
from wirewatch_device import scheduler, storage
from wirewatch_device.accelerator_wiring import open_accelerator
from wirewatch_device.board_health import BoardHealth
from wirewatch_device.clock import Clock
from wirewatch_device.filtering import Filtering
from wirewatch_device.link import Link
from wirewatch_device.modems.allowance import StartAllowance
from wirewatch_device.queue import ReadingQueue
from wirewatch_device.sampler import Sampler
from wirewatch_device.updates.updater import Updater
from wirewatch_device.uplink import Uplink

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.boot import BootProgram


def main(boot: "BootProgram") -> None:
    boot.feed_watchdog()
    files = boot.state["files"]
    settings = storage.load_settings(files["settings"])
    queue = ReadingQueue()
    newest = queue.newest()
    clock = Clock(max(settings.installed_s, newest[TIME] if newest else 0))
    accelerator = open_accelerator(layout.BITSTREAM)
    filtering = Filtering(settings, accelerator)
    sampler = Sampler(settings, clock, queue, filtering)
    board_health = BoardHealth(boot, settings, sampler, filtering, accelerator)
    link = Link(settings, files["ca"], clock, StartAllowance(clock, queue, settings.period_s))
    updater = Updater(boot, settings, clock, queue, sampler, board_health, link)
    uplink = Uplink(settings, clock, queue, sampler, filtering, board_health, link, updater)
    scheduler.run_forever(boot.feed_watchdog, clock, sampler, uplink)

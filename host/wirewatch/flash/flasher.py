"""Flashing from a depot: one board, or a list of them as each is plugged in."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from wirewatch.board_settings import Fields, checked
from wirewatch.errors import WirewatchError
from wirewatch.firmware_image import FirmwareImage
from wirewatch.flash.board_list import FAILED, NOT_FLASHED, PASSED, FlashResults
from wirewatch.flash.cable import Cable, connected, stock_boards
from wirewatch.flash.commissioning import commission
from wirewatch.flash.install import check_owner, install, new_settings, read_settings
from wirewatch.monitor.depot import Depot
from wirewatch_core.settings import BoardSettings

_THIS_COMPUTER = ("localhost", "127.0.0.1", "::1")
_POLL_S = 0.5
_UNPLUGGED_POLLS = 10  # a board that resets is away for less


@dataclass(frozen=True)
class Flasher:
    depot: Depot
    image: FirmwareImage
    erase: bool
    by: str
    say: Callable[[str], None]

    def identify(self, cable: Cable, boards: Collection[str]) -> tuple[str, Fields]:
        """Return which of these boards this is, and its settings. A blank one becomes the first."""
        old = {} if self.erase else read_settings(cable)
        check_owner(old, boards)
        return old.get("device") or next(iter(boards)), old

    def flash(
        self,
        cable: Cable,
        board: str,
        old: Fields,
        choices: Fields,
        check: Callable[[BoardSettings], object] = lambda _: None,
    ) -> BoardSettings:
        """`check` may refuse the new settings before anything is written."""
        enrolment = self.depot.boards.enrol(board, by=self.by)
        new = new_settings(enrolment, old, choices, self.depot.now_s())
        check(settings := checked(new))
        if enrolment.host in _THIS_COMPUTER:
            logging.warning(
                "No modem can reach a broker at %s. Start the monitor with --broker-address, then reflash.",
                enrolment.host,
            )
        self.depot.updates.add_image(self.image, by=self.by)
        count = install(cable, enrolment, self.image, old, new)
        self.say(f"Installed {board}: {count} files, each verified by SHA-256")
        if len(settings.stacks) > 1:
            for stack in settings.stacks:
                self.say(f"  channel {stack.channel}: {stack.device}, Modbus unit {stack.modbus_unit}")
        return settings

    def flash_each(self, boards: Mapping[str, Fields], results: FlashResults, port: str | None) -> list[str]:
        """Return the boards that failed a check. Those that have passed with this image are left out."""
        passed = results.passed(self.image.id)
        waiting = {board: choices for board, choices in boards.items() if board not in passed}
        if len(waiting) < len(boards):
            self.say(f"{len(boards) - len(waiting)} of {len(boards)} boards have already passed.")
        arrivals = _UsbArrivals(port, finished=set(passed.values()))
        failed = []
        while waiting:
            self.say(f"\nPlug in the board for {next(iter(waiting))} ({len(waiting)} left; Ctrl-C stops).")
            usb_serial, its_port = arrivals.wait()
            board = None
            try:
                with connected(its_port) as cable:
                    board, old = self.identify(cable, waiting)
                    settings = self.flash(cable, board, old, waiting[board])
                    failures = commission(cable, settings, settings.stacks, lambda _: None, self.say)
            except WirewatchError as error:
                results.add(board, usb_serial, self.image.id, NOT_FLASHED, str(error))
                self.say(
                    f"Not flashed: {error}\nUnplug this board, and wait 5 s before you plug it in again."
                )
                continue
            detail = "; ".join(f"{name}: {found}" for name, found in failures.items())
            results.add(board, usb_serial, self.image.id, FAILED if failures else PASSED, detail)
            self.say(f"{board} {'FAILED' if failures else 'passed'}. Label it {board}, and unplug it.")
            failed += [board] * bool(failures)
            arrivals.finished.add(usb_serial)
            del waiting[board]
        return failed


class _UsbArrivals:
    """Boards are told apart by their USB serial numbers, since each leaves its port as it resets."""

    def __init__(self, port: str | None, finished: set[str]) -> None:
        self.finished = finished  # never offered again
        self._port = port
        self._absent_polls: dict[str, int] = {}  # of those that were offered, until they are unplugged

    def wait(self) -> tuple[str, str]:
        """Return the serial number and port of the next board."""
        has_warned = False
        while True:
            present = stock_boards()
            for serial, polls in list(self._absent_polls.items()):
                self._absent_polls[serial] = 0 if serial in present.values() else polls + 1
                if self._absent_polls[serial] >= _UNPLUGGED_POLLS:
                    del self._absent_polls[serial]
            known = {*self.finished, *self._absent_polls}
            new = [
                port for port, serial in present.items() if serial not in known and self._port in (None, port)
            ]
            if len(new) == 1:
                self._absent_polls[present[new[0]]] = 0
                time.sleep(_POLL_S)  # for the system to grant access to the new port
                return present[new[0]], new[0]
            if new and not has_warned:
                logging.warning("There are new boards on %s. Leave only one plugged in.", " and ".join(new))
                has_warned = True
            time.sleep(_POLL_S)

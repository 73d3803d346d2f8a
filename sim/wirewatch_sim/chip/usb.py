"""The chip's USB serial port, as a pty."""

import os
import select
import tty
from pathlib import Path
from typing import Any

from rp2040py.usb.cdc import USBCDC

_KEPT_BYTES = 4000


class UsbPort:
    """As with USB, `path` hangs up at each reset and then comes back. `printed` keeps the latest output."""

    def __init__(self, controller: Any, path: Path) -> None:
        self.path = path
        self.printed = bytearray()
        self._controller = controller
        self._wanted: tuple[int, int] | None = None  # the endpoint and size of a read
        self._board_end = self._terminal = -1
        self._cdc = USBCDC(controller)
        self._cdc.on_serial_data = self._print
        self._control_read = controller.on_endpoint_read
        controller.on_endpoint_read = self._note_read
        self._open()

    def pass_keys(self, timeout_s: float) -> bool:
        """Give the chip a packet of what was typed, if it has asked for one. Return whether it got one."""
        if not select.select([self._board_end] if self._wanted else [], [], [], timeout_s)[0]:
            return False
        assert self._wanted
        (endpoint, size), self._wanted = self._wanted, None
        self._controller.endpoint_read_done(endpoint, os.read(self._board_end, size))
        return True

    def has_keys(self, timeout_s: float) -> bool:
        return bool(select.select([self._board_end], [], [], timeout_s)[0])

    def hang_up(self) -> None:
        self.close()
        self._open()

    def close(self) -> None:
        self.path.unlink()
        os.close(self._board_end)
        os.close(self._terminal)

    def _open(self) -> None:
        self._wanted = None
        self._board_end, self._terminal = os.openpty()
        tty.setraw(self._terminal)
        os.set_blocking(self._board_end, False)
        self.path.symlink_to(os.ttyname(self._terminal))

    def _note_read(self, endpoint: int, size: int) -> None:
        """The emulator's own host answers every read at once, even with nothing, so the chip never rests."""
        if endpoint:
            self._wanted = (endpoint, size)
            self.pass_keys(0)
        else:
            self._control_read(endpoint, size)

    def _print(self, data: bytes | bytearray) -> None:
        self.printed += data
        del self.printed[:-_KEPT_BYTES]
        if select.select([], [self._board_end], [], 0)[1]:  # with nobody reading, output is lost
            os.write(self._board_end, data)

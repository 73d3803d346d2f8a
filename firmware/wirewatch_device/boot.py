"""The boot program, which is the board's /main.py. No update replaces it, and it imports nothing of ours.

It starts the firmware that /boot.json names, and goes back to the last good version if that one fails.
Every later firmware relies on the public names here.
"""

import errno
import gc
import json
import os
import struct
import sys
import time

import deflate
import machine
import vfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STATE = "/boot.json"
_VERSIONS = "/versions"
_LIBRARY = "/lib"

_WATCHDOG_MS = 8000
_SERVICE_S = 1800
_MAX_TRIAL_STARTS = 5
_MAX_CRASHES = 3
_HOUR_MS = 3_600_000
# Without contact, the new and the former firmware take turns, since a board cannot tell whose fault it is.
_SILENT_HOURS_OF_A_TURN = {"accepted": 12, "rolled back": 1}
_GRACE_HOURS = 3  # for the firmware to end its turn in good order, when the modem may be started again
_DIRECTORY, _FILE = 0x4000, 0x8000
_RESERVE_BYTES = 4096  # with which to record that the heap has run out
# The collector never moves an object. Collecting often keeps survivors together, and the rest unbroken.
_COLLECT_EVERY_BYTES = 16_384


class MountedImage:
    """A firmware image as a read-only file system."""

    def __init__(self, path: str) -> None:
        self._path = path
        offsets = [offset for offset, _, _ in self.read_table(path)]
        with self._member(offsets[0]) as member:
            self.catalogue = json.load(member)
        self._offsets = dict(zip(self.catalogue.pop("paths"), offsets[1:]))

    @staticmethod
    def read_table(path: str) -> "list[tuple[int, int, int]]":
        """Return each member's offset, size and CRC-32, or nothing if the table is incomplete."""
        with open(path, "rb") as file:
            head = file.read(6)
            count = int.from_bytes(head[4:], "big")
            table = file.read(8 * count)
        if len(head) < 6 or head[:4] != b"WWF1" or len(table) < 8 * count:
            return []
        members = []
        offset = len(head) + len(table)
        for at in range(0, len(table), 8):
            size, checksum = struct.unpack_from(">II", table, at)
            members.append((offset, size, checksum))
            offset += size
        return members

    def mount(self, is_read_only: bool, must_format: bool) -> None:
        pass

    def umount(self) -> None:
        pass

    def ilistdir(self, path: str) -> "Any":
        return iter(())

    def stat(self, path: str) -> tuple:
        kind = _DIRECTORY if path == "/" or path + "/__init__.mpy" in self._offsets else _FILE
        if kind == _FILE and path not in self._offsets:
            raise OSError(errno.ENOENT)
        return (kind,) + (0,) * 9

    def open(self, path: str, mode: str) -> "Any":
        if path not in self._offsets:
            raise OSError(errno.ENOENT)
        return self._member(self._offsets[path])

    def _member(self, offset: int) -> "Any":
        file = open(self._path, "rb")  # noqa: SIM115
        file.seek(offset)
        return deflate.DeflateIO(file, deflate.ZLIB, 0, True)


class BootProgram:
    """`state` is replaced whole, so a power cut leaves one version or the other. Its fields:

    files, fallback  the paths of the "firmware", "settings" and "ca" in use, and of those to go back to
    counter, stage   the last update tried: "trial", "accepted" or "rolled back"; by cable, "flashed"
    failure          why it was rolled back
    trial_s          how long a trial may last
    starts           of this trial; after it, watchdog resets in a row
    silent_hours     how long this firmware has run without contact, while there is another to go back to
    is_restarting    the coming reset is meant
    error            the last crash, until the firmware has read it
    """

    MountedImage = MountedImage

    def __init__(self) -> None:
        try:  # until its next write, littlefs can hide a file after a cut in mid-rename
            os.mkdir(_VERSIONS)
        except OSError:
            pass
        with open(_STATE) as file:
            self.state = json.load(file)
        self.reset_cause = "watchdog" if machine.reset_cause() == machine.WDT_RESET else "power"
        self._hour_ticks = self._start_ticks = time.ticks_ms()

    @property
    def is_swap_due(self) -> bool:
        """The firmware should then close down and call `swap_versions`."""
        return self._has_been_silent(0)

    def save(self, **changes: "Any") -> None:
        state = dict(self.state)
        state.update(changes)
        if state != self.state:
            with open(_STATE + ".new", "w") as file:
                file.write(json.dumps(state))
            os.rename(_STATE + ".new", _STATE)
            self.state = state

    def restart(self, **changes: "Any") -> None:
        self.save(is_restarting=True, starts=0, silent_hours=0, **changes)
        machine.reset()

    def go_back(self, failure: str) -> None:
        """The last good version runs from the next reset."""
        files = self.state["fallback"]
        self.save(files=files, fallback=None, stage="rolled back", failure=failure, starts=0)

    def swap_versions(self) -> None:
        """Restart with the other firmware, and keep this one until that has made contact."""
        state = self.state
        stage, failure = "accepted", None
        if state["stage"] == stage:
            hours = _SILENT_HOURS_OF_A_TURN[stage]
            stage, failure = "rolled back", f"it had no contact with the monitor for {hours} hours"
        self.restart(files=state["fallback"], fallback=state["files"], stage=stage, failure=failure)

    def note_contact(self) -> None:
        """Call this at every reply from the monitor."""
        self._hour_ticks = time.ticks_ms()
        state = self.state
        self.save(silent_hours=0, fallback=None if state["stage"] == "rolled back" else state["fallback"])

    def feed_watchdog(self) -> None:
        """The firmware must call this, so the limits that it is not trusted to keep are kept here."""
        self._watchdog.feed()
        now, state = time.ticks_ms(), self.state
        if state["stage"] == "trial":
            if time.ticks_diff(now, self._start_ticks) > 1000 * state["trial_s"]:
                self.go_back("it did not finish its trial in time")
                self.restart()
        elif state["fallback"] and time.ticks_diff(now, self._hour_ticks) >= _HOUR_MS:
            self._hour_ticks = now
            self.save(silent_hours=state["silent_hours"] + 1)
            if self._has_been_silent(_GRACE_HOURS):
                self.swap_versions()

    def mount(self) -> None:
        gc.threshold(_COLLECT_EVERY_BYTES)
        image: Any = MountedImage(self.state["files"]["firmware"])
        vfs.mount(image, _LIBRARY)

    def run(self) -> "machine.Timer":
        """Run until Ctrl-C, then return the timer that keeps the watchdog quiet at the REPL."""
        self._watchdog = machine.WDT(timeout=_WATCHDOG_MS)
        try:
            self._count_start()
            self._note_crash(self._run_firmware())
            while True:  # waiting for the watchdog slows a crash loop, and leaves time for Ctrl-C
                machine.idle()
        except KeyboardInterrupt:
            return self._hold_watchdog()

    def _has_been_silent(self, extra_hours: int) -> bool:
        state = self.state
        hours = _SILENT_HOURS_OF_A_TURN.get(state["stage"])
        return bool(hours and state["fallback"] and state["silent_hours"] >= hours + extra_hours)

    def _count_start(self) -> None:
        state = self.state
        if state["is_restarting"]:
            self.reset_cause = "update"
        has_failed = self.reset_cause == "watchdog"
        starts = state["starts"] + 1
        if state["stage"] == "trial":
            if has_failed:
                self.go_back("it hung, and the watchdog reset the board")
            elif starts > _MAX_TRIAL_STARTS:
                self.go_back(f"the power failed {_MAX_TRIAL_STARTS} times during its trial")
        elif not (has_failed and state["fallback"]):
            starts = 0
        elif starts >= _MAX_CRASHES and state["stage"] == "rolled back":
            self.swap_versions()
        elif starts >= _MAX_CRASHES:
            self.go_back(f"it failed {starts} times in a row after its trial: {state['error'] or 'it hung'}")
        self.save(starts=starts if self.state["fallback"] else 0, is_restarting=False)

    def _run_firmware(self) -> str:
        """Return why it stopped."""
        reserve = [bytearray(_RESERVE_BYTES)]
        try:
            self.mount()
            __import__("wirewatch_device.main", None, None, ["main"]).main(self)
        except (Exception, SystemExit) as error:
            reserve.clear()
            sys.modules.clear()
            gc.collect()
            sys.print_exception(error)
            return f"{type(error).__name__}: {str(error)[:100]}"
        return "it ended"

    def _note_crash(self, error: str) -> None:
        error = bytes(byte if 32 <= byte < 127 else 63 for byte in error.encode()).decode()
        if self.state["stage"] == "trial":
            self.go_back("it crashed: " + error)
            self.restart()
        self.save(error=error)

    def _hold_watchdog(self) -> "machine.Timer":
        """Nothing can stop the watchdog, so feed it. After half an hour the board goes back to work."""
        feeds_left = [_SERVICE_S]

        def feed(_timer: "machine.Timer") -> None:
            if feeds_left[0]:
                feeds_left[0] -= 1
                self._watchdog.feed()

        return machine.Timer(-1, mode=machine.Timer.PERIODIC, period=1000, callback=feed)


if __name__ == "__main__":
    watchdog_timer = BootProgram().run()  # the name keeps the timer from being collected

"""The board's half of `wirewatch flash`, which sends this source over the cable.

It imports nothing of Wirewatch, since it runs on blank boards and while the firmware is being replaced.
"""

import binascii
import errno
import gc
import hashlib
import os
import sys

import machine
import rp2
import vfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable  # noqa: UP035

_DIRECTORY = 0x4000
_WATCHDOG_MS = 8000
_SERVICE_S = 1800
_COLLECT_EVERY_BYTES = 8192  # or what survives among the garbage of copying fragments the heap


def keep_awake() -> "machine.Timer":
    """Feed the watchdog, whoever started it. A board that is left for half an hour goes back to work."""
    watchdog = machine.WDT(timeout=_WATCHDOG_MS)
    left_s = _SERVICE_S

    def feed(_timer: "machine.Timer") -> None:
        nonlocal left_s
        left_s -= 1
        if left_s > 0:
            watchdog.feed()

    return machine.Timer(-1, mode=machine.Timer.PERIODIC, period=1000, callback=feed)


def unload_firmware() -> None:
    """Do what a soft reset would, but without stopping the timer that feeds the watchdog."""
    globals().pop("main", None)  # through which /main.py of release 0.1.0 holds all of its firmware
    if released_timer := globals().pop("watchdog_timer", None):
        released_timer.deinit()
    for name in list(sys.modules):
        if name.startswith("wirewatch"):
            sys.modules.pop(name).__dict__.clear()  # or one stray reference would keep every module
    for _, folder in vfs.mount():
        if folder == "/lib":
            vfs.umount(folder)
    for block in (0, 1):
        rp2.PIO(block).remove_program()
    gc.collect()
    gc.threshold(_COLLECT_EVERY_BYTES)


def list_files(folder: str = "") -> list[str]:
    paths = []
    for name, kind, *_ in os.ilistdir(folder or "/"):
        path = folder + "/" + name
        paths += list_files(path) if kind == _DIRECTORY else [path]
    return paths


def digest(path: str) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1024):
            hasher.update(chunk)
    return binascii.hexlify(hasher.digest()).decode()


def read(path: str, limit: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(limit)


def append(path: str, base64: bytes) -> None:
    _make_folders(path)
    with open(path, "ab") as file:
        file.write(binascii.a2b_base64(base64))


def switch(removals: list[str], moves: list[tuple[str, str]]) -> None:
    """Remove files and move others into place. After an interruption, call it again with the same lists."""
    for path in removals:
        _unless_done(errno.ENOENT, os.remove, path)
    for source, target in moves:
        _make_folders(target)
        _unless_done(errno.ENOENT, os.rename, source, target)


def remove_empty_folders(folder: str = "") -> None:
    for name, kind, *_ in list(os.ilistdir(folder or "/")):
        if kind == _DIRECTORY:
            path = folder + "/" + name
            remove_empty_folders(path)
            if not os.listdir(path):
                os.rmdir(path)


def _make_folders(path: str) -> None:
    if folder := path.rsplit("/", 1)[0]:
        _make_folders(folder)
        _unless_done(errno.EEXIST, os.mkdir, folder)


def _unless_done(code: int, change: "Callable[..., None]", *paths: str) -> None:
    """Never look first: after a cut in mid-rename, littlefs can hide a file until its next write."""
    try:
        change(*paths)
    except OSError as error:
        if error.errno != code:
            raise

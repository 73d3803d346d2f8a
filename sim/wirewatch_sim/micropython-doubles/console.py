"""Ctrl-C on the USB port. As on the RP2040, it discards the keys before it and keeps those after."""

import select
import sys

import virtual

_keys = select.poll()
_keys.register(sys.stdin, select.POLLIN)
_sleep_ms = virtual.sleep_ms


def has_keys() -> bool:
    return bool(_keys.poll(0))


def _interruptible_sleep_ms(duration_ms: int) -> None:
    _sleep_ms(duration_ms)
    while has_keys():
        if sys.stdin.buffer.read(1) == b"\x03":
            raise KeyboardInterrupt


virtual.sleep_ms = _interruptible_sleep_ms

"""The virtual board's clock, and its line to the simulator. This folder runs in MicroPython.

Time passes only when the firmware waits. It runs freely up to a time that the simulator sets, where
the board hands over what it has done and stays still until the simulator answers.
"""

import json
import os
import sys

NEVER = 1 << 60
_MAX_EVENTS = 32

setup = json.loads(os.getenv("WIREWATCH_BOARD"))
now_ms: int = setup["now_ms"]
ticks_origin_ms: int = now_ms - setup["ticks_ms"]
handlers: dict = {}  # what to do with each field of the simulator's answer
writes_to_cut = 0  # counts down to a power cut in a flash write
alarms: dict = {}  # callback: when it is due

_incoming = open(setup["incoming"], "rb")  # noqa: SIM115
_outgoing = open(setup["outgoing"], "wb")  # noqa: SIM115
_events: list = []
_next_exchange_ms = _limit_ms = now_ms
_is_interrupted = False


def tell(*event: object) -> None:
    """Note something for the next exchange."""
    if len(_events) < _MAX_EVENTS:
        _events.append(event)
    else:
        ask(*event)


def ask(*event: object) -> object:
    """Exchange changes with the simulator now, and return its answer to this event."""
    global _next_exchange_ms, _is_interrupted
    _events.append(event)
    request = json.dumps((now_ms, _events)).encode()
    _events.clear()
    _outgoing.write(len(request).to_bytes(4, "big") + request)
    size = _incoming.read(4)
    if not size:
        sys.exit()
    changes = json.loads(_incoming.read(int.from_bytes(size, "big")))
    _next_exchange_ms = changes.pop("next_exchange_ms")
    _is_interrupted |= changes.pop("interrupt", False)
    answer = changes.pop("answer", None)
    for name, value in changes.items():
        handlers[name](value)
    _set_limit()
    return answer


def set_alarm(callback: object, due_ms: int) -> None:
    alarms[callback] = due_ms
    _set_limit()


def sleep_ms(duration_ms: int) -> None:
    global now_ms, _is_interrupted
    end_ms = now_ms + duration_ms
    if end_ms < _limit_ms:
        now_ms = end_ms
        return
    run_to(end_ms)
    if _is_interrupted:
        _is_interrupted = False
        _set_limit()
        raise KeyboardInterrupt


def run_to(end_ms: int) -> None:
    global now_ms
    while (next_ms := min(_next_exchange_ms, NEVER, *alarms.values())) <= end_ms:
        now_ms = max(now_ms, next_ms)
        for callback in [callback for callback, due_ms in alarms.items() if due_ms <= now_ms]:
            alarms.pop(callback, None)
            callback()
        if _next_exchange_ms <= now_ms:
            ask("wait")
    now_ms = max(now_ms, end_ms)
    _set_limit()


def ticks_ms() -> int:
    return (now_ms - ticks_origin_ms) & 0x3FFFFFFF


def _set_limit() -> None:
    global _limit_ms
    _limit_ms = 0 if _is_interrupted else min(_next_exchange_ms, NEVER, *alarms.values())

"""Runs the sampler and the uplink in turn, and feeds the watchdog only while both get work done.

A task is a generator that yields the milliseconds it wants to wait. Its owner moves `deadline_s`, an
uptime, on whenever it finishes a piece of work, so a task that merely keeps yielding is caught too.
"""

import time

from wirewatch_device.clock import Clock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Generator, Protocol, TypeVar  # noqa: UP035

    Result = TypeVar("Result")
    Waiting = Generator[int, None, Result]
    Task = Generator[int, None, None]

    class Worker(Protocol):
        deadline_s: int

        def run(self) -> Task: ...


_FEED_MS = 1000


class FrozenError(Exception):
    """A task has stopped getting work done."""


def run_forever(
    feed_watchdog: "Callable[[], None]", clock: Clock, sampler: "Worker", uplink: "Worker"
) -> None:
    ticks_ms, ticks_add, ticks_diff = time.ticks_ms, time.ticks_add, time.ticks_diff
    sampling, uploading = sampler.run(), uplink.run()
    now = sampling_due = uploading_due = feeding_due = ticks_ms()
    while True:
        if ticks_diff(sampling_due, now) <= 0:
            wait_ms = next(sampling)
            now = ticks_ms()
            sampling_due = ticks_add(now, wait_ms)
        if ticks_diff(uploading_due, now) <= 0:
            wait_ms = next(uploading)
            now = ticks_ms()
            uploading_due = ticks_add(now, wait_ms)
        if ticks_diff(feeding_due, now) <= 0:
            clock.tick()
            for worker in (sampler, uplink):
                if clock.uptime_s > worker.deadline_s:
                    raise FrozenError(type(worker).__name__)
            feed_watchdog()
            feeding_due = ticks_add(now, _FEED_MS)
        time.sleep_ms(max(0, min(ticks_diff(sampling_due, now), ticks_diff(uploading_due, now))))
        now = ticks_ms()

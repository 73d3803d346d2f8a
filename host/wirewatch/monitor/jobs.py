"""Jobs that are repeated. Each has a thread of its own, so that readings never wait for it."""

import ctypes
import logging
import threading
import time
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError

from wirewatch.monitor.depot import Depot
from wirewatch.monitor.new_sites import NewSiteTrainer
from wirewatch.monitor.store.database import reason

_log = logging.getLogger("wirewatch.monitor")

_LEAST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 120.0


class RepeatedJob:
    """After each run it pauses `pause_factor` times as long, which bounds its share of the processor."""

    def __init__(self, name: str, job: Callable[[Callable[[], bool]], None], pause_factor: float) -> None:
        self.problem: str | None = None
        self._stopping = threading.Event()
        self._name, self._job, self._pause_factor = name, job, pause_factor

    def run(self) -> None:
        pause_s = _LEAST_PAUSE_S
        while not self._stopping.wait(pause_s):
            started_at = time.thread_time()
            try:
                self._job(self._stopping.is_set)
                self.problem = None
            except DBAPIError:  # the worker reports a database that is down
                pass
            except Exception as error:
                if self.problem is None:
                    _log.exception("%s has failed", self._name)
                self.problem = f"{self._name} has failed: {reason(error)}"
            pause_s = self._pause_factor * (time.thread_time() - started_at)
            pause_s = min(max(pause_s, _LEAST_PAUSE_S), _LONGEST_PAUSE_S)

    def stop(self) -> None:
        self._stopping.set()


def _release_free_memory(_is_stopping: Callable[[], bool]) -> None:
    """glibc keeps what replays and training have freed, unless it is asked to return it."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


def repeated_jobs(depot: Depot) -> list[RepeatedJob]:
    return [
        RepeatedJob("Judging shipments", depot.shipments.advance, pause_factor=2),
        RepeatedJob("Training new sites", NewSiteTrainer(depot).train_those_due, pause_factor=200),
        RepeatedJob("Releasing memory", _release_free_memory, pause_factor=500),
    ]

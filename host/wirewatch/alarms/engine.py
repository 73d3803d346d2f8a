"""The alarm engine. It only looks backwards, and takes each device's readings in order."""

import heapq
from collections.abc import Callable, Mapping

import numpy as np

from wirewatch.alarms.alarm import Alarm, Assessment, Status
from wirewatch.alarms.neighbours import Neighbours
from wirewatch.alarms.watch import Watch
from wirewatch.model import Model
from wirewatch.sites import Site


class Engine:
    """Watches any number of devices, each under a key. Not for use from several threads at once."""

    def __init__(self) -> None:
        self._watches: dict[str, Watch] = {}
        self._neighbours = Neighbours()

    def configure(
        self, key: str, site: Site | None, model: Model | None, since_s: float | None = None
    ) -> None:
        """Add a device, or change its site or model. One never heard counts as silent from `since_s`."""
        watch = Watch(key, site, model, self._neighbours)
        if key in self._watches:
            watch.restore(self._watches[key].snapshot())
        if watch.silence.heard_s is None:
            watch.silence.heard_s = since_s
        self._watches[key] = watch
        self._neighbours.place(key, site)

    def remove(self, key: str) -> None:
        del self._watches[key]
        self._neighbours.remove(key)

    def feed(self, key: str, readings: np.ndarray, heard_s: float | None = None) -> Assessment:
        """Take a READING array. A reading no newer than the last gets NaNs and changes nothing.

        Silence runs from `heard_s`, when the readings arrived. Without it, their gaps count as silence.
        """
        return self.feed_together({key: readings}, heard_s)[key]

    def feed_together(
        self,
        readings: Mapping[str, np.ndarray],
        heard_s: float | None = None,
        reached: Callable[[int], object] | None = None,
    ) -> dict[str, Assessment]:
        """Feed several devices' logs in step, as if each reading had arrived when it was taken.

        `reached` is told each time that the logs have got to.
        """
        results = {}
        decisions = []
        for key, own in readings.items():
            filtered_mm, expected_mm, band_mm = np.full((3, len(own)), np.nan)
            results[key] = Assessment(filtered_mm, expected_mm, band_mm, [])
            decisions.append(self._watches[key].feed(own, heard_s, results[key]))
        for time_s in heapq.merge(*decisions):
            if reached:
                reached(time_s)
        return results

    def feed_urgent(self, key: str, readings: np.ndarray) -> list[Alarm]:
        """Look for a break in readings sent ahead of a backlog. Feed them again in their turn."""
        watch = self._watches[key]
        watch.feed_urgent(np.ascontiguousarray(readings))
        return watch.ledger.take_changes()

    def check_silence(self, now_s: float) -> list[Alarm]:
        alarms = []
        for watch in self._watches.values():
            watch.judge_silence(now_s)
            alarms += watch.ledger.take_changes()
        return alarms

    def rebaseline(self, key: str, time_s: int) -> list[Alarm]:
        """The level of the readings that follow becomes normal. Alarms clear, and total creep is kept."""
        self._watches[key].rebaseline(time_s)
        return self._watches[key].ledger.take_changes()

    def alarms(self, key: str) -> list[Alarm]:
        """The standing ones."""
        return list(self._watches[key].ledger.standing.values())

    def status(self, key: str) -> Status:
        return self._watches[key].status()

    def snapshot(self, key: str) -> bytes:
        return self._watches[key].snapshot()

    def restore(self, key: str, snapshot: bytes) -> None:
        self._watches[key].restore(snapshot)

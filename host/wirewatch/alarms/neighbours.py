"""What a device's neighbours share: sun, wind and trains move a whole stretch of line together."""

from bisect import bisect_left
from statistics import median
from typing import NamedTuple

from wirewatch.sites import Site

NEAREST = 8
FARTHEST_KM = 15.0
FEWEST = 3  # the median of three still stands if one is faulty
KEPT_SLOTS = 36
STALE_SLOTS = 2  # a neighbour that reads less often than every slot is represented by its last one


class Shared(NamedTuple):
    deviation_k: float
    spread_k: float


class Neighbours:
    """Deviations are kept in kelvin, so that tension lengths of any size compare."""

    def __init__(self, kept_slots: int | None = KEPT_SLOTS) -> None:
        self._kept_slots = kept_slots
        self._places: dict[str, tuple[str, float]] = {}
        self._deviations_k: dict[str, dict[int, float | None]] = {}
        self._nearest: dict[str, list[dict[int, float | None]]] | None = None

    def place(self, key: str, site: Site | None) -> None:
        """Devices with no named line have no neighbours."""
        self._deviations_k.setdefault(key, {})
        self._places.pop(key, None)
        if site and site.line:
            self._places[key] = (site.line, site.km or 0.0)
        self._nearest = None

    def remove(self, key: str) -> None:
        self.place(key, None)
        del self._deviations_k[key]

    def share(self, key: str, slot_number: int, deviation_k: float | None) -> None:
        """None says that this device is not to be trusted in that slot."""
        recent = self._deviations_k[key]
        recent[slot_number] = deviation_k
        if self._kept_slots and len(recent) > self._kept_slots:
            del recent[next(iter(recent))]

    def around(self, key: str, slot_number: int) -> Shared | None:
        if self._nearest is None:
            self._nearest = self._find_nearest()
        deviations_k = []
        for recent in self._nearest.get(key, ()):
            for number in range(slot_number, slot_number - STALE_SLOTS - 1, -1):
                if number in recent:
                    if (deviation_k := recent[number]) is not None:
                        deviations_k.append(deviation_k)
                    break
        if len(deviations_k) < FEWEST:
            return None
        middle_k = median(deviations_k)
        return Shared(middle_k, median([abs(deviation_k - middle_k) for deviation_k in deviations_k]))

    def _find_nearest(self) -> dict[str, list[dict[int, float | None]]]:
        ordered = sorted((place, key) for key, place in self._places.items())
        nearest = {}
        for key, (line, km) in self._places.items():
            index = bisect_left(ordered, ((line, km), key))
            candidates = sorted(
                (abs(other_km - km), other)
                for (other_line, other_km), other in ordered[max(0, index - NEAREST) : index + NEAREST + 1]
                if other_line == line and other != key and abs(other_km - km) <= FARTHEST_KM
            )
            nearest[key] = [self._deviations_k[other] for _, other in candidates[:NEAREST]]
        return nearest

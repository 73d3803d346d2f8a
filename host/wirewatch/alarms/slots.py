"""Sums readings up in five-minute slots, on which all but the sudden faults are judged."""

from typing import Any, NamedTuple

import numba
import numpy as np

from wirewatch_core.filter import COLDEST_CC, HOTTEST_CC
from wirewatch_core.units import CC_PER_C

SLOT_S = 300
HOUR_S = 3600
DAY_S = 86400

_COLDEST_C, _HOTTEST_C = COLDEST_CC / CC_PER_C, HOTTEST_CC / CC_PER_C


class Slot(NamedTuple):
    closed_at: float  # index of the first reading after the slot
    first_s: float
    last_s: float
    readings: float
    lengths: float  # how many readings had a displacement; the next six are their means
    filtered_mm: float
    curve_mm: float
    line_mm: float
    wind_mm: float
    raw_mm: float
    is_moving: float  # share of readings with any vibration or change
    temperatures: float  # how many readings had a possible temperature
    temperature_c: float  # the last of those
    steady_since_s: float  # when the temperature last changed

    @property
    def number(self) -> int:
        return int(self.first_s // SLOT_S)


# The open slot's sums lie in Slot's order, and are followed by the last displacement.
(_CLOSED_AT, _FIRST_S, _LAST_S, _READINGS, _LENGTHS, _FILTERED, _CURVE, _LINE, _WIND, _RAW, _MOVING) = range(
    11
)
_TEMPERATURES, _TEMPERATURE, _STEADY_SINCE_S, _LAST_RAW = range(11, 15)
SLOT_FIELDS = len(Slot._fields)
OPEN_SLOT_SIZE = SLOT_FIELDS + 1


@numba.njit(cache=True, nogil=True, error_model="numpy")
def close_slots(sums: Any, readings: Any, trace: Any, closed: Any) -> int:
    """Add readings to the open slot. Write each slot that they close as a row, and return how many."""
    count = 0
    for index in range(len(readings)):
        reading, row = readings[index], trace[index]
        if sums[_READINGS] and reading.time_s // SLOT_S != sums[_FIRST_S] // SLOT_S:
            sums[_CLOSED_AT] = index
            for field in range(SLOT_FIELDS):
                is_mean = _FILTERED <= field <= _MOVING
                closed[count, field] = sums[field] / (max(sums[_LENGTHS], 1.0) if is_mean else 1.0)
            for field in range(_TEMPERATURE):
                sums[field] = 0
            count += 1
        if not sums[_READINGS]:
            sums[_FIRST_S] = reading.time_s
        sums[_LAST_S] = reading.time_s
        sums[_READINGS] += 1
        if np.isfinite(row.filtered_mm):
            sums[_LENGTHS] += 1
            sums[_FILTERED] += row.filtered_mm
            sums[_CURVE] += row.curve_mm
            sums[_LINE] += row.line_mm
            sums[_WIND] += row.wind_mm
            sums[_RAW] += reading.displacement_mm
            sums[_MOVING] += reading.vibration_mm != 0 or reading.displacement_mm != sums[_LAST_RAW]
            sums[_LAST_RAW] = reading.displacement_mm
        if _COLDEST_C <= reading.temperature_c <= _HOTTEST_C:
            sums[_TEMPERATURES] += 1
            if reading.temperature_c != sums[_TEMPERATURE] or not sums[_STEADY_SINCE_S]:
                sums[_STEADY_SINCE_S] = reading.time_s
            sums[_TEMPERATURE] = reading.temperature_c
    return count

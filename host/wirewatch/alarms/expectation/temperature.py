"""Stands in for a failed thermometer with the temperature that the neighbours measure."""

from typing import Any

import numpy as np

from wirewatch.alarms.expectation import level
from wirewatch.compiled import jitable, record
from wirewatch.durations import DAY_S, MINUTE_S

MEASURED, FROM_NEIGHBOURS, UNKNOWN = range(3)
WAIT_S = 30 * MINUTE_S  # a thermometer that misses fewer readings than this is simply waited for
ERROR_K = 0.7  # by which the air at one mast departs from its usual difference to the next
MEMORY_S = 14 * DAY_S  # far longer than a frozen thermometer takes to be noticed

TEMPERATURE_SOURCE = record(
    "measured_s"
    " wire_c"  # the air's temperature as the wire follows it, or NaN if this slot did not measure it
    " offset_k offset_s",  # how much warmer this place usually is than the neighbours', and over what time
    source="i8",
)


@jitable
def note(state: Any, own_level: Any, slot: Any) -> bool:
    """Return whether the slot can be judged now."""
    state.wire_c = np.nan
    if np.isnan(slot.temperature_c):
        return slot.time_s - state.measured_s > max(WAIT_S, 2 * slot.interval_s)
    state.measured_s = slot.time_s
    if own_level.slope_mm_per_k:
        state.wire_c = level.temperature_of_line_c(own_level, slot.line_mm)
    return True


@jitable
def complete(state: Any, own_level: Any, slot: Any, neighbours_c: float) -> int:
    """Give the slot a temperature and a line if it has none and the neighbours do. Return their source."""
    if np.isfinite(slot.temperature_c):
        if np.isfinite(state.wire_c - neighbours_c):
            state.offset_s = min(state.offset_s + slot.interval_s, MEMORY_S)
            error_k = state.wire_c - neighbours_c - state.offset_k
            state.offset_k += error_k * slot.interval_s / state.offset_s
        return MEASURED
    # A new baseline is measured only with the stack's own thermometer.
    is_level_usable = slot.baseline_s == own_level.baseline_s and not own_level.measuring_s
    if np.isnan(neighbours_c) or not state.offset_s or not is_level_usable:
        return UNKNOWN
    slot.temperature_c = neighbours_c + state.offset_k
    slot.line_mm = level.line_mm(own_level, slot.temperature_c)
    return FROM_NEIGHBOURS

"""Finds falls and flights of the weights in the raw readings, within a reading or two."""

from typing import Any, NamedTuple

import numba
import numpy as np

from wirewatch_core.units import ZERO_SET

JUMP_MM = 500.0  # beyond any gale, glitch or broken strand
SHORT_JUMP_MM = 150.0  # enough if it ends on the ground, or at the end of the sensor's rope
AT_END_MM = 60.0
SETTLE_S = 90.0  # a fall may be caught part way, so it is measured from the level this long before
SUN_K_PER_S = 10 / 3600  # how fast sun can warm the wire unseen, up to SUN_K
SUN_K = 10.0
TYPICAL_SLOPE_MM_PER_K = 30.0


class Jump(NamedTuple):
    at: float  # index of the reading that confirmed it
    onset_s: float
    from_mm: float
    to_mm: float


JUMP_FIELDS = len(Jump._fields)
JUMP_STATE = np.dtype(
    [
        (name, "f8")
        for name in (
            *("time_s", "length_mm", "temperature_c", "pending_s", "pending_mm"),
            "sudden_s",  # the last large movement, confirmed or not
        )
    ]
)


@numba.njit(cache=True, nogil=True)
def find_jumps(
    states: Any, readings: Any, slope_mm_per_k: float, ground_mm: float, jumps: Any, sudden_s: Any
) -> int:
    """Write each jump as a row, and return how many. `ground_mm` is NaN if unknown.

    `sudden_s` gets the time of the last large movement before each reading.
    """
    state = states[0]
    count = 0
    for index in range(len(readings)):
        reading, sudden_s[index] = readings[index], state.sudden_s
        length_mm, time_s = reading.displacement_mm, reading.time_s
        if not np.isfinite(length_mm) or time_s <= state.time_s:
            continue
        moved_mm = length_mm - state.length_mm
        interval_s = time_s - state.time_s
        # Over a gap the wire may simply have warmed, by as much as the air did and the sun on top.
        warming_k = reading.temperature_c - state.temperature_c
        warming_k = min(abs(warming_k), interval_s * SUN_K_PER_S) if np.isfinite(warming_k) else 0.0
        thermal_mm = (warming_k + min(interval_s * SUN_K_PER_S, SUN_K)) * slope_mm_per_k
        is_landing = moved_mm > 0 and abs(length_mm - ground_mm) < AT_END_MM
        is_at_end = is_landing or (moved_mm < 0 and length_mm < AT_END_MM)
        excess_mm = abs(moved_mm) - thermal_mm
        is_first = state.time_s == 0 or reading["flags"] & ZERO_SET
        if not is_first and excess_mm > SHORT_JUMP_MM:
            state.sudden_s = time_s
        if not is_first and excess_mm > (SHORT_JUMP_MM if is_at_end else JUMP_MM):
            # One wild reading may be a glitch, unless it lands just where fallen weights would.
            if not (state.pending_s and moved_mm * state.pending_mm > 0):
                state.pending_s, state.pending_mm = time_s, moved_mm
                if not (is_landing and excess_mm > JUMP_MM):
                    continue
            jumps[count, 0], jumps[count, 1] = index, state.pending_s
            jumps[count, 2], jumps[count, 3] = state.length_mm, length_mm
            count += 1
        elif not is_first and interval_s < SETTLE_S:
            continue
        state.time_s, state.length_mm, state.temperature_c = time_s, length_mm, reading.temperature_c
        state.pending_s = 0
    return count

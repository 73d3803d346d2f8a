"""Weights that hang away from their baseline, however slowly they got there."""

from typing import Any

import numpy as np

from wirewatch.alarms.findings import LINE, TEMPERATURE, code, end, report
from wirewatch.alarms.safeguard import SUN_MM
from wirewatch.compiled import clip, jitable, record
from wirewatch.durations import DAY_S, HOUR_S

CREEP, HIGH = code("creep"), code("high")
HIGH_LIMITS = 2.0  # wire does not shrink, so a rise needs stronger evidence
LINE_LIMITS = 1.5  # so does creep that the neighbours share
QUICK_S = 2 * HOUR_S  # beyond the band for this long, there is no need to wait for the night
WANDERING_MM = 40.0
NOISE_SHARE = 1 / 6  # of the limit; the other end's level is unsure by about this much
REMAINING_SHARE = 0.35  # of the limit
BACK_S = DAY_S / 2
FRESH_S, FRESH_SHARE = 26 * HOUR_S, 0.75
GROWTH = 1.5  # the alarm gets new evidence each time that the fault has grown by this factor

MEMORY = record(directions=(record("beyond_s least_mm last_s away_s"), 2))


@jitable
def _night_level(level: Any, sign: float, factor: float) -> tuple[float, float, int]:
    """Return the size, limit and comparison that stand out most. A whole line may creep together."""
    size_mm, limit_mm = sign * level.alone_mm, factor * level.alone_limit_mm
    if not level.is_compared:
        return size_mm, limit_mm, TEMPERATURE
    if sign * level.level_mm / level.limit_mm > size_mm / (LINE_LIMITS * level.alone_limit_mm):
        return sign * level.level_mm, factor * level.limit_mm, LINE
    return size_mm, LINE_LIMITS * limit_mm, TEMPERATURE


@jitable
def _wandered_mm(own: Any, sign: float) -> float:
    """How much of the fault is only the mid-point's wandering, which lifts one end as it lowers the other."""
    if np.isnan(own.other_end_mm):
        return 0.0
    other_mm, noise_mm = (
        clip(sign * own.other_end_mm, -WANDERING_MM, WANDERING_MM),
        NOISE_SHARE * own.level.limit_mm,
    )
    return clip(other_mm, -noise_mm, noise_mm) - other_mm


@jitable
def _follow_band(own: Any, memory: Any, sign: float, factor: float) -> float:
    """Note for how long the weights have been far beyond the band. Return how far that is."""
    level = own.level
    sun_mm = abs(level.sun_mm) if np.isfinite(level.sun_mm) else SUN_MM * (sign > 0)
    band_mm = 2 * factor * level.band_mm + sun_mm
    if sign * level.deviation_mm < band_mm or own.time_s - memory.last_s > QUICK_S:
        memory.beyond_s, memory.least_mm = own.time_s, np.inf
    else:
        memory.least_mm = min(memory.least_mm, sign * level.deviation_mm)
    memory.last_s = own.time_s
    return band_mm


@jitable
def detect(own: Any, memories: Any, findings: Any) -> None:
    level, time_s = own.level, own.time_s
    if level.measuring_s or not level.slope_mm_per_k:
        return
    for index, which in enumerate((CREEP, HIGH)):
        memory = memories.directions[index]
        sign, factor = (1.0, 1.0) if which == CREEP else (-1.0, HIGH_LIMITS)
        reported_mm = GROWTH * abs(findings.size_mm[which]) if findings.is_standing[which] else 0.0
        band_mm = _follow_band(own, memory, sign, factor)
        if time_s - memory.beyond_s >= QUICK_S:
            memory.away_s = time_s
            if memory.least_mm > reported_mm:
                comparison = LINE if np.isfinite(level.sun_mm) else TEMPERATURE
                report(findings, which, memory.beyond_s, sign * memory.least_mm, band_mm, comparison)
        if not level.is_known or time_s - memory.beyond_s >= QUICK_S:
            continue
        size_mm, limit_mm, comparison = _night_level(level, sign, factor)
        wandered_mm = _wandered_mm(own, sign)
        raised_mm = limit_mm + own.unsure_mm + max(wandered_mm, 0.0)
        # After a sudden shift or a fresh start the level stands on its own, with no regard for what it was.
        is_fresh = time_s - max(own.shifts.found.onset_s, level.forgotten_s) < FRESH_S
        if size_mm - min(wandered_mm, 0.0) >= (FRESH_SHARE if is_fresh else REMAINING_SHARE) * limit_mm:
            memory.away_s = time_s
            if size_mm > max(raised_mm, reported_mm):
                report(findings, which, time_s - DAY_S, sign * size_mm, raised_mm, comparison)
        elif is_fresh or (
            time_s - memory.away_s > BACK_S and reported_mm / GROWTH > own.friction.may_explain_mm
        ):
            end(findings, which)

"""Weights that rise over hours in damp frost, together with their neighbours."""

from typing import Any

import numpy as np

from wirewatch.alarms.findings import LINE, TEMPERATURE, code, end, report
from wirewatch.compiled import jitable, record
from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S

ICE = code("ice")
FROST_C = 1.0  # the wire can be this much colder than the air
DAMP_PCT = 85.0
DAMP_FOR_S = 6 * HOUR_S
RISE_K = 2.5  # a clear night sky cools the wire by less than this
ALONE_RISE_K, ALONE_RISE_MM = 3.25, 78.0  # one stack's friction and slope error do not average out
LASTING_S, ALONE_LASTING_S = 10 * MINUTE_S, 30 * MINUTE_S
SHED_K = 1.0
SHED_S = 3 * HOUR_S

MEMORY = record("damp_s onset_s beyond_s back_s before_k")


@jitable
def detect(own: Any, slot: Any, memory: Any, findings: Any) -> None:
    slope, time_s = own.level.slope_mm_per_k, own.time_s
    if own.level.measuring_s or not slope:
        return
    is_compared = np.isfinite(own.line_excess_k)
    excess_k = own.line_excess_k if is_compared else own.excess_k
    if slot.temperature_c <= FROST_C and not slot.humidity_pct < DAMP_PCT:
        memory.damp_s = time_s
    # The rise counts from the baseline, or from where the weights hung if that was higher.
    rise_k = memory.before_k - excess_k
    if findings.is_standing[ICE]:
        # Sun lowers iced weights too, so in frost only a whole night shows that the ice has gone.
        is_back = rise_k < SHED_K and memory.before_k - own.excess_k < RISE_K
        memory.back_s = memory.back_s if is_back else time_s
        if time_s - memory.back_s >= (SHED_S if slot.temperature_c > FROST_C else 4 * SHED_S):
            end(findings, ICE)
        return
    # While ice may be growing, the level from before it is kept.
    if rise_k < SHED_K / 2 or time_s - memory.damp_s > DAMP_FOR_S or time_s - memory.onset_s > DAY_S:
        memory.before_k += (
            (min(excess_k, 0.0) - memory.before_k) * slot.interval_s / (slot.interval_s + DAY_S)
        )
    limit_k = RISE_K if is_compared else max(ALONE_RISE_K, ALONE_RISE_MM / slope)
    if rise_k < SHED_K / 2:
        memory.onset_s = time_s
    is_sudden = (
        not is_compared and own.shifts.found.size_mm < 0 and own.shifts.found.onset_s >= memory.onset_s
    )
    if rise_k < limit_k or time_s - memory.damp_s > DAMP_FOR_S or is_sudden:
        memory.beyond_s = time_s
    elif time_s - memory.beyond_s >= (LASTING_S if is_compared else ALONE_LASTING_S):
        memory.back_s = time_s
        comparison = LINE if is_compared else TEMPERATURE
        report(findings, ICE, memory.onset_s, -rise_k * slope, limit_k * slope, comparison)

"""Takes a line's slots in order of time: first every stack's expectation, then its detectors."""

from typing import Any

from wirewatch.alarms.detectors import binding, creep, ice, jam, sensors, sudden, travel
from wirewatch.alarms.expectation import stack as expectation
from wirewatch.alarms.expectation.temperature import UNKNOWN
from wirewatch.alarms.findings import FINDINGS, NAMES, end
from wirewatch.compiled import compiled, jitable, record

DETECTION = record(
    "is_paper",
    findings=FINDINGS,
    sudden=sudden.MEMORY,
    creep=creep.MEMORY,
    jam=jam.MEMORY,
    ice=ice.MEMORY,
    travel=travel.MEMORY,
    sensors=sensors.MEMORY,
)
# For each slot: the expected length less the model's curve, and the band about it.
OUTCOME = record("correction_mm band_mm")
NEW_BASELINE, MEASURED_BASELINE = -1, -2  # events that are no findings

_FINDING_COUNT = len(NAMES)
_STUCK = (jam.JAM, binding.BINDING, sensors.REVERSED, sensors.DEAD)
_DISPLACED = (sudden.STEP, sudden.LOAD, sudden.SLIP, sudden.SLIP_RISING, creep.CREEP, creep.HIGH)
_ENDED_BY_BASELINE = (*_DISPLACED, travel.NEAR_GROUND, travel.NEAR_TOP, travel.AT_LIMIT, sensors.COUNT)


@jitable
def _detect(own: Any, slot: Any, detection: Any) -> None:
    findings = detection.findings
    if own.is_new_baseline:
        for which in _ENDED_BY_BASELINE:
            end(findings, which)
    travel.detect(slot, detection.travel, findings)
    sensors.detect(own, slot, detection.sensors, findings)
    if not own.is_comparable or detection.is_paper:
        return
    sudden.detect(own, detection.sudden, findings)
    if own.temperature.source != UNKNOWN:
        creep.detect(own, detection.creep, findings)
        jam.detect(own, detection.jam, findings)
        binding.detect(own, findings)
        ice.detect(own, slot, detection.ice, findings)

    is_stuck = is_displaced = False
    for which in _STUCK:
        is_stuck |= findings.is_standing[which] > 0
    for which in _DISPLACED:
        is_displaced |= findings.is_standing[which] > 0
    expectation.finish(own, is_stuck or findings.is_standing[ice.ICE], is_displaced, is_stuck)


@compiled
def judge(
    expectations: Any, detections: Any, slots: Any, order: Any, outcomes: Any
) -> list[tuple[int, int, bool, float, float, float, float, float, int]]:
    """Return events as (stack, finding, is standing, time, onset, size, limit, length, comparison)."""
    events = [(0, 0, False, 0.0, 0.0, 0.0, 0.0, 0.0, 0)][:0]
    first = 0
    while first < len(order):
        last = first
        while last < len(order) and slots[order[last]].number == slots[order[first]].number:
            slot = slots[order[last]]
            expectation.publish(expectations[slot.stack], slot)
            last += 1
        for index in range(first, last):
            slot = slots[order[index]]
            if expectations[slot.stack].is_comparable and not detections[slot.stack].is_paper:
                expectation.update(expectations[slot.stack], slot, expectations)
        for index in range(first, last):
            expectation.compare_ends(expectations[slots[order[index]].stack], expectations)
        for index in range(first, last):
            slot, outcome = slots[order[index]], outcomes[order[index]]
            own, findings = expectations[slot.stack], detections[slot.stack].findings
            _detect(own, slot, detections[slot.stack])
            level = own.level
            outcome.correction_mm, outcome.band_mm = level.correction_mm, level.band_mm
            if own.is_new_baseline:
                events.append((slot.stack, NEW_BASELINE, False, slot.time_s, 0.0, 0.0, 0.0, 0.0, 0))
            if level.is_measured:
                level.is_measured = 0
                baseline = (
                    level.baseline_c,
                    level.baseline_mm,
                    level.earlier_creep_mm,
                    level.baseline_error_mm,
                )
                events.append(
                    (slot.stack, MEASURED_BASELINE, False, slot.time_s, *baseline, int(level.baseline_s))
                )
            for which in range(_FINDING_COUNT):
                if findings.is_changed[which]:
                    findings.is_changed[which] = False
                    events.append(
                        (
                            slot.stack,
                            which,
                            findings.is_standing[which] > 0,
                            slot.time_s,
                            findings.onset_s[which],
                            findings.size_mm[which],
                            findings.limit_mm[which],
                            slot.position_mm,
                            findings.comparison[which],
                        )
                    )
        first = last
    return events

"""Works out the state of a site, such as healthy or silent."""

from dataclasses import replace

from wirewatch.alarms import StackStatus
from wirewatch.alarms.line import PATIENCE_S
from wirewatch.alarms.slots import SLOT_S
from wirewatch.monitor.evaluation.clocks import SLACK_S
from wirewatch.monitor.store.records import (
    AlarmRecord,
    LatestReading,
    SiteRecord,
    SiteView,
    State,
)

# The engine takes up a re-tensioning with the first whole slot after it, which may wait for a neighbour.
_BASELINE_DELAY_S = 2 * SLOT_S + PATIENCE_S
# Sun takes healthy weights a little outside their band at times.
_DEVIATING_BANDS = 2


def view_of(
    record: SiteRecord,
    latest: LatestReading | None,
    status: StackStatus | None,
    alarms: list[AlarmRecord],
    now_s: int,
) -> SiteView:
    standing = [alarm for alarm in alarms if alarm.cleared_s is None]
    is_urgent = any(alarm.urgent for alarm in standing)
    faults = [alarm for alarm in standing if alarm.kind != "offline"]
    is_deviating = _is_deviating(status)
    retensioned_s, has_old_baseline = record.retensioned_s or 0, False
    if record.awaits_baseline and status and (status.last_time_s or 0) < retensioned_s + _BASELINE_DELAY_S:
        # The deviation, and the alarms that the crew came for, may still rest on the old baseline.
        has_old_baseline, is_deviating = is_deviating or bool(faults), False
        status = replace(status, deviation_mm=None) if has_old_baseline else status
        faults = [alarm for alarm in faults if alarm.raised_s > retensioned_s]

    is_silent = _is_silent(record, latest, status, now_s)
    state: State = "healthy"
    if is_urgent:
        state = "alarm"
    elif record.work_until_s is not None:
        state = "work"
    elif faults:
        state = "alarm"
    elif any(alarm.kind == "offline" for alarm in standing) or is_silent:
        state = "silent"
    elif is_deviating:
        state = "deviating"
    elif has_old_baseline or (status and status.learning):
        state = "learning"
    return SiteView(record, state, latest, status, alarms, is_silent)


def _is_silent(
    record: SiteRecord, latest: LatestReading | None, status: StackStatus | None, now_s: int
) -> bool:
    """A board that sends only old readings is heard, but tells nothing about the weights now."""
    if status is None or latest is None or record.heard_s is None:
        return True
    return now_s - min(record.heard_s, latest.time_s + SLACK_S) > status.silent_after_s


def _is_deviating(status: StackStatus | None) -> bool:
    return bool(
        status and status.band_mm and abs(status.deviation_mm or 0) > _DEVIATING_BANDS * status.band_mm
    )

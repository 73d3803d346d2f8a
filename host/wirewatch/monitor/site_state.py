"""The one word that says how a site stands."""

from dataclasses import replace

from wirewatch.alarms import StackStatus
from wirewatch.alarms.line import PATIENCE_S
from wirewatch.alarms.slots import SLOT_S
from wirewatch.monitor.store.records import (
    AlarmRecord,
    LatestReading,
    SiteRecord,
    SiteView,
    State,
    is_overdue,
)

# The engine takes up a re-tensioning with the first whole slot after it, which may wait for a neighbour.
_TAKING_UP_S = 2 * SLOT_S + PATIENCE_S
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
    retensioned_s, is_starting_anew = record.retensioned_s or 0, False
    if record.awaits_baseline and status and (status.last_time_s or 0) < retensioned_s + _TAKING_UP_S:
        # The deviation, and the alarms that the crew came for, may still rest on the old baseline.
        is_starting_anew, is_deviating = is_deviating or bool(faults), False
        status = replace(status, deviation_mm=None) if is_starting_anew else status
        faults = [alarm for alarm in faults if alarm.raised_s > retensioned_s]

    state: State = "healthy"
    if is_urgent:
        state = "alarm"
    elif record.work_until_s is not None:
        state = "work"
    elif faults:
        state = "alarm"
    elif any(alarm.kind == "offline" for alarm in standing) or is_overdue(record, status, now_s):
        state = "silent"
    elif is_deviating:
        state = "deviating"
    elif is_starting_anew or (status and status.learning):
        state = "learning"
    return SiteView(record, state, latest, status, alarms)


def _is_deviating(status: StackStatus | None) -> bool:
    return bool(
        status and status.band_mm and abs(status.deviation_mm or 0) > _DEVIATING_BANDS * status.band_mm
    )

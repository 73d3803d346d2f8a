"""Writes what the alarm engine finds into the stored alarms.

A stored alarm carries the number that the running engine knows it by. When another engine takes over, the
numbers are forgotten, and alarms are matched again by kind and time. They keep what people did about them.
"""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from wirewatch.alarms import Alarm, describe
from wirewatch.durations import MINUTE_S
from wirewatch.monitor.evaluation.old_logs import OLD_S
from wirewatch.monitor.store.alarms import amend, closing, find_alarms
from wirewatch.monitor.store.audit import MONITOR
from wirewatch.monitor.store.database import add, change
from wirewatch.monitor.store.packing import END_OF_TIME_S
from wirewatch.monitor.store.records import AlarmRecord, SiteRecord
from wirewatch.monitor.store.schema import alarms, work

_log = logging.getLogger("wirewatch.monitor")

# An alarm from a backlog waits this long for the neighbours' backlogs, which may explain it.
_BACKLOG_S = 30 * MINUTE_S
_HOLD_S = 10 * MINUTE_S

_IS_STANDING = sa.and_(alarms.c.open == sa.true(), alarms.c.cleared_s.is_(None))
_OUTLASTING = sa.select(alarms.c.id, alarms.c.urgent).where(
    _IS_STANDING,
    alarms.c.during_work,
    ~alarms.c.imported,
    ~sa.exists().where(work.c.site_id == alarms.c.site_id, work.c.end_s > sa.bindparam("now")),
)
_EXPLAINED = "other readings explain it"
_IMPORTED = "imported history"
_UNTOLD = dict.fromkeys(("notified_s", "escalated_s", "acknowledged_s", "acknowledged_by", "shelved_until_s"))
_REOPENED = {
    **_UNTOLD,
    **dict.fromkeys(("closed_s", "closed_by", "cause", "cleared_s", "held_until_s")),
    "open": True,
    "imported": False,
}


@dataclass(frozen=True)
class ReplayedReadings:
    """The readings of one site that a replay has judged."""

    start_s: int
    changed_s: int  # alarms that ended before this time are left as they are
    end_s: int


def save(
    connection: sa.Connection, record: SiteRecord, alarm: Alarm, now_s: int, lagging_s: int = END_OF_TIME_S
) -> None:
    """Store an alarm's present state. Saving the same state again changes nothing.

    `lagging_s` is the time that the readings of all the site's neighbours have reached.
    """
    unclaimed = sa.and_(_IS_STANDING, alarms.c.number.is_(None), alarms.c.kind == alarm.kind)
    known = find_alarms(
        connection, alarms.c.site_id == record.id, sa.or_(alarms.c.number == alarm.number, unclaimed)
    )
    stored = min(known, key=lambda each: each.number is None, default=None)
    if stored or not _is_disproved(alarm):
        stored = stored or _raise(connection, record, alarm, lagging_s, now_s)
        _update(connection, record, stored, alarm, now_s)


def reconcile(
    connection: sa.Connection,
    record: SiteRecord,
    found: Iterable[Alarm],
    period: ReplayedReadings,
    lagging_s: int,
    now_s: int,
) -> None:
    """Store the outcome of a replay. Silence is left out: it depends on when readings arrived."""
    found = [each for each in found if each.kind != "offline" and _end_s(each) >= period.changed_s]
    from_s = min([period.changed_s, *(alarm.raised_s for alarm in found)])
    recent = sa.func.coalesce(alarms.c.cleared_s, END_OF_TIME_S) >= from_s
    unmatched = find_alarms(connection, alarms.c.site_id == record.id, alarms.c.kind != "offline", recent)
    pairs = [(each, alarm) for alarm in found for each in unmatched if _may_be_same(each, alarm)]
    matched: dict[int, AlarmRecord] = {}
    for stored, alarm in sorted(pairs, key=lambda pair: _difference(*pair)):
        if alarm.number not in matched and stored in unmatched:
            unmatched.remove(stored)
            matched[alarm.number] = stored
    for alarm in sorted(found, key=lambda alarm: alarm.raised_s):
        if alarm.number in matched:
            stored = _redate(connection, matched[alarm.number], alarm, period)
        elif _is_disproved(alarm):
            continue
        else:
            stored = _raise(connection, record, alarm, lagging_s, now_s)
        _update(connection, record, stored, alarm, now_s)
    for stored in unmatched:
        if period.start_s < stored.raised_s <= period.end_s and _end_s(stored) >= period.changed_s:
            _withdraw(connection, stored, period, now_s)


def forget_numbers(connection: sa.Connection, site_ids: Collection[int]) -> None:
    numbered = alarms.update().where(alarms.c.site_id.in_(site_ids), alarms.c.number.is_not(None))
    connection.execute(numbered.values(number=None))


def sites_with_alarms(connection: sa.Connection, site_ids: Collection[int], from_s: int) -> set[int]:
    raised = sa.select(alarms.c.site_id).where(alarms.c.site_id.in_(site_ids), alarms.c.raised_s >= from_s)
    return set(connection.scalars(raised))


def unclaimed_or_imported(connection: sa.Connection) -> list[AlarmRecord]:
    """The standing alarms that the running engine does not know, or that nobody has been told of as news."""
    return find_alarms(connection, _IS_STANDING, sa.or_(alarms.c.number.is_(None), alarms.c.imported))


def release_from_work(connection: sa.Connection, now_s: int) -> int:
    """Alarms that outlast their work window are not the crew's doing after all. Return how many there are."""
    outlasting = connection.execute(_OUTLASTING, {"now": now_s}).all()
    for alarm_id, is_urgent in outlasting:
        again = _REOPENED if is_urgent else {}  # whoever answered it may have counted on the crew
        amend(connection, alarm_id, now_s, MONITOR, "outlasted the work", "", during_work=False, **again)
    return len(outlasting)


def reopen_imported(connection: sa.Connection, stored: AlarmRecord, now_s: int) -> None:
    _log.warning("ALARM %s on %s: %s", stored.kind, stored.device, stored.evidence_text())
    detail = f"new readings still show it. {stored.kind}: {stored.evidence_text()}"
    amend(connection, stored.id, now_s, MONITOR, "raised", detail, **_REOPENED, recorded_s=now_s)


def abandon(connection: sa.Connection, site_id: int, now_s: int, cause: str) -> None:
    """End the alarms of a site that is no longer watched. Only a person closes an urgent one."""
    forget_numbers(connection, [site_id])
    for stored in find_alarms(connection, alarms.c.site_id == site_id, alarms.c.open):
        if stored.cleared_s is None:
            clear(connection, stored, max(now_s, stored.raised_s), now_s, cause)
        if stored.closed_s is None and not stored.urgent and stored.kind != "offline":
            amend(connection, stored.id, now_s, MONITOR, "closed", cause, **closing(now_s, MONITOR, cause))


def clear(connection: sa.Connection, stored: AlarmRecord, cleared_s: int, now_s: int, why: str = "") -> None:
    values: dict[str, Any] = {"open": stored.closed_s is None}
    if stored.closed_s is None and stored.kind == "offline" and not (stored.urgent and _is_unseen(stored)):
        values = closing(now_s, MONITOR, why or "reporting again")
    _log.log(_level(stored, logging.INFO), "The %s alarm on %s has cleared", stored.kind, stored.device)
    amend(connection, stored.id, now_s, MONITOR, "cleared", why, cleared_s=cleared_s, **values)


def _raise(
    connection: sa.Connection, record: SiteRecord, alarm: Alarm, lagging_s: int, now_s: int
) -> AlarmRecord:
    names = ("number", "kind", "urgent", "evidence", "raised_s", "during_work")
    values: dict[str, Any] = {name: getattr(alarm, name) for name in names}
    if _is_history(record, alarm, now_s):
        values |= closing(now_s, MONITOR, _IMPORTED) | {"imported": True}
    elif lagging_s < alarm.raised_s < now_s - _BACKLOG_S:
        values["held_until_s"] = now_s + _HOLD_S
    values |= {"site_id": record.id, "device": record.site.device, "recorded_s": now_s, "open": True}
    (stored,) = find_alarms(connection, alarms.c.id == add(connection, alarms, **values))
    text, mark = stored.evidence_text(), " (during work)" * alarm.during_work
    _log.log(_level(stored, logging.WARNING), "ALARM %s on %s%s: %s", alarm.kind, stored.device, mark, text)
    amend(connection, stored.id, now_s, MONITOR, "raised", f"{alarm.kind}: {text}")
    return stored


def _update(
    connection: sa.Connection, record: SiteRecord, stored: AlarmRecord, alarm: Alarm, now_s: int
) -> None:
    # An engine that has not seen the start of the fault cannot give its first evidence again.
    earlier = [
        each
        for each in stored.evidence
        if each.what == "note" or (stored.raised_s < alarm.raised_s and each.time_s < alarm.raised_s)
    ]
    evidence = tuple(dict.fromkeys([*earlier, *alarm.evidence]))
    found: dict[str, Any] = {
        "number": alarm.number,
        "kind": alarm.kind,
        "urgent": alarm.urgent,
        "evidence": evidence,
    }
    text = describe(evidence)
    has_returned = stored.cleared_s is not None and alarm.cleared_s is None
    is_set_aside = stored.closed_s is not None or (stored.shelved_until_s or 0) > now_s
    is_news = alarm.kind != stored.kind and alarm.cleared_s is None and is_set_aside
    is_worse = alarm.urgent and (not stored.urgent or alarm.kind != stored.kind)
    if stored.imported and _is_history(record, alarm, now_s):
        change(
            connection, alarms, stored.id, **found, cleared_s=alarm.cleared_s, open=alarm.cleared_s is None
        )
        return
    if has_returned or is_news or is_worse:
        # Whoever dealt with it was dealing with something else.
        _log.warning("ALARM %s on %s: %s", alarm.kind, stored.device, text)
        amend(
            connection, stored.id, now_s, MONITOR, "worsened", f"{alarm.kind}: {text}", **found, **_REOPENED
        )
        (stored,) = find_alarms(connection, alarms.c.id == stored.id)
    elif alarm.kind != stored.kind:
        _log.warning("The %s alarm on %s is now %s: %s", stored.kind, stored.device, alarm.kind, text)
        amend(connection, stored.id, now_s, MONITOR, "renamed", f"{alarm.kind}: {text}", **found)
    elif any(getattr(stored, name) != value for name, value in found.items()):
        change(connection, alarms, stored.id, **found)
    if alarm.cleared_s is not None and stored.cleared_s is None:
        clear(connection, stored, alarm.cleared_s, now_s)


def _redate(
    connection: sa.Connection, stored: AlarmRecord, alarm: Alarm, period: ReplayedReadings
) -> AlarmRecord:
    is_settled = stored.raised_s < min(period.changed_s, alarm.raised_s)
    cleared_s = stored.cleared_s and (alarm.cleared_s or stored.cleared_s)
    change(
        connection,
        alarms,
        stored.id,
        raised_s=(stored if is_settled else alarm).raised_s,
        cleared_s=cleared_s,
    )
    return find_alarms(connection, alarms.c.id == stored.id)[0]


def _withdraw(connection: sa.Connection, stored: AlarmRecord, period: ReplayedReadings, now_s: int) -> None:
    """An alarm that nobody has heard of leaves the lists. The audit trail keeps it."""
    if (stored.imported or _is_unseen(stored)) and (stored.imported or not stored.urgent):
        values = closing(now_s, MONITOR, _EXPLAINED) | {"cleared_s": stored.cleared_s or period.end_s}
        amend(connection, stored.id, now_s, MONITOR, "closed", _EXPLAINED, withdrawn=True, **values)
    elif stored.cleared_s is None:
        clear(connection, stored, period.end_s, now_s, _EXPLAINED)


def _is_unseen(stored: AlarmRecord) -> bool:
    return stored.notified_s is None and stored.acknowledged_s is None and stored.closed_s is None


def _is_disproved(alarm: Alarm) -> bool:
    return [each.what for each in alarm.evidence[1:]] == ["disproved"]


def _is_history(record: SiteRecord, alarm: Alarm, now_s: int) -> bool:
    last_s = max([alarm.raised_s, *(each.time_s for each in alarm.evidence)])
    is_past = last_s <= (record.imported_until_s or 0) or _end_s(alarm) < now_s - OLD_S
    return alarm.kind != "offline" and is_past


def _may_be_same(stored: AlarmRecord, alarm: Alarm) -> bool:
    overlap = max(stored.raised_s, alarm.raised_s) <= min(_end_s(stored), _end_s(alarm))
    return overlap and (stored.kind != "break" or alarm.kind == "break")


def _difference(stored: AlarmRecord, alarm: Alarm) -> tuple[bool, bool, int]:
    is_one_standing = (stored.cleared_s is None) != (alarm.cleared_s is None)
    return stored.kind != alarm.kind, is_one_standing, abs(stored.raised_s - alarm.raised_s)


def _end_s(alarm: Alarm | AlarmRecord) -> int:
    return END_OF_TIME_S if alarm.cleared_s is None else alarm.cleared_s


def _level(stored: AlarmRecord, level: int) -> int:
    return logging.DEBUG if stored.imported else level

"""Alarms as the pages list them: what waits for a person, in what order, and an event as one row."""

from collections.abc import Iterable, Mapping

from wirewatch.monitor.store.alarm_events import group_events
from wirewatch.monitor.store.records import AlarmRecord
from wirewatch.sites import Site


def is_shelved(alarm: AlarmRecord, now_s: float) -> bool:
    return alarm.closed_s is None and (alarm.shelved_until_s or 0) > now_s


def is_waiting(alarm: AlarmRecord, now_s: float) -> bool:
    """Whether the alarm still waits for somebody to acknowledge it."""
    handled = alarm.acknowledged_s is not None or alarm.closed_s is not None
    return not (handled or (alarm.during_work and not alarm.urgent) or is_shelved(alarm, now_s))


def by_priority(alarms: Iterable[AlarmRecord], now_s: float) -> list[AlarmRecord]:
    """Standing before cleared, urgent before routine, faults before silence, unseen first, newest first."""
    return sorted(
        alarms,
        key=lambda alarm: (
            alarm.during_work and not alarm.urgent,
            alarm.cleared_s is not None and not (alarm.urgent and is_waiting(alarm, now_s)),
            not alarm.urgent,
            alarm.kind == "offline",
            not is_waiting(alarm, now_s),
            -alarm.raised_s,
            -alarm.id,
        ),
    )


def one_row_an_event(
    found: list[AlarmRecord], unfiltered: list[AlarmRecord], sites: Mapping[int, Site]
) -> tuple[list[AlarmRecord], dict[int, list[AlarmRecord]]]:
    """Keep only the first alarm of each routine event. Also return the event's members, by that alarm's id.

    The members include alarms that a search hides, because the row's buttons act on those too.
    """
    places = {alarm.id: place for place, alarm in enumerate(found)}
    members = {}
    for event in group_events([alarm for alarm in unfiltered if not alarm.urgent], sites):
        if shown_ids := [alarm.id for alarm in event if alarm.id in places]:
            members[min(shown_ids, key=places.__getitem__)] = event
    return [alarm for alarm in found if alarm.urgent or alarm.id in members], members

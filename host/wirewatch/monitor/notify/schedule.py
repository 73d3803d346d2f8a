"""Decides which alarms people are told of, and when.

An alarm's `notified_s` and `escalated_s` say when its messages were queued. Escalation counts from then, so
that a channel which is down cannot delay it.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import sqlalchemy as sa

from wirewatch.durations import HOUR_S, MINUTE_S
from wirewatch.monitor.notify import outbox, wording
from wirewatch.monitor.notify.routing import Channel, read_channels, recipients
from wirewatch.monitor.store.alarm_events import group_events
from wirewatch.monitor.store.alarms import amend, find_alarms, sites_of
from wirewatch.monitor.store.audit import MONITOR
from wirewatch.monitor.store.database import mark_changed
from wirewatch.monitor.store.policy import read_policy
from wirewatch.monitor.store.records import AlarmRecord
from wirewatch.monitor.store.schema import alarms, depot, sites

# The first urgent alarm of a line goes out at once; those that closely follow it share a message.
_URGENT_GAP_S = 30
_GATHER_S = 60
_MORNING_LIST = "Morning list"
_DISPROVED = "SENSOR ERROR"
# Devices upload in turn over five minutes, so an outage shows itself over as long.
_OUTAGE_PAUSE_S = 360
_LONGEST_OUTAGE_WAIT_S = 900
# An urgent alarm is sent even if it was acknowledged or closed first, since a script may have done that.
# The limit spares a depot's first channel the alarms of the past.
_SENT_THOUGH_HANDLED_S = HOUR_S


def queue_urgent(connection: sa.Connection, now_s: int) -> None:
    """Day or night. Nothing holds back an urgent alarm's first message."""
    just_closed = alarms.c.closed_s > now_s - _SENT_THOUGH_HANDLED_S
    found = find_alarms(
        connection, sa.or_(alarms.c.open == sa.true(), just_closed), alarms.c.urgent, ~alarms.c.imported
    )
    if not found or not (messages := _AlarmMessages(connection, now_s, found)).channels:
        return
    # A crew may be on its way. This message takes the place of the escalation.
    messages.withdraw(
        [
            alarm
            for alarm in found
            if alarm.is_disproved
            and alarm.notified_s
            and alarm.closed_s is None
            and (alarm.escalated_s or 0) < (alarm.cleared_s or 0)
        ]
    )
    found = [alarm for alarm in found if not alarm.is_disproved]
    just_told = {
        messages.sites[alarm.site_id].line
        for alarm in found
        if alarm.notified_s is not None and 0 <= now_s - alarm.notified_s < _URGENT_GAP_S
    }
    due = [alarm for alarm in found if _is_untold_urgent(alarm, now_s) or _has_shelving_ended(alarm, now_s)]
    messages.notify("URGENT", [alarm for alarm in due if messages.sites[alarm.site_id].line not in just_told])
    # Again and again while it stands, and once if it has cleared.
    period_s = MINUTE_S * messages.policy.escalate_urgent_min
    messages.escalate(
        [
            alarm
            for alarm in found
            if _is_unanswered(alarm, now_s)
            and (alarm.escalated_s is None or alarm.cleared_s is None)
            and abs(now_s - (alarm.escalated_s or alarm.notified_s or now_s)) >= period_s
        ]
    )


def queue_routine(connection: sa.Connection, now_s: int) -> None:
    """By day only. What comes at night waits for the morning list."""
    found = find_alarms(connection, alarms.c.open == sa.true(), ~alarms.c.imported)
    found.sort(key=lambda alarm: (not alarm.urgent, alarm.kind == "offline", alarm.raised_s))
    messages = _AlarmMessages(connection, now_s, found)
    events = [event for event in group_events(found, messages.sites) if len(event) > 1]
    acknowledged = _share_acknowledgements(connection, events, now_s)
    if not messages.channels or not messages.policy.is_day(now_s):
        return
    found = [alarm for alarm in found if alarm.id not in acknowledged]
    routine = [alarm for alarm in found if not alarm.urgent and not _is_held(alarm, now_s)]
    untold = [
        alarm
        for alarm in routine
        if _has_shelving_ended(alarm, now_s) or (alarm.notified_s is None and not _is_handled(alarm))
    ]
    # The members of an event that came late were not news, and are not overdue on their own.
    event_of = {alarm.id: event for event in events for alarm in event}
    escalate_s = HOUR_S * messages.policy.escalate_other_h
    overdue = [
        alarm
        for alarm in routine
        if _is_unanswered(alarm, now_s)
        and alarm.escalated_s is None
        and now_s >= escalate_s + min(each.notified_s or now_s for each in event_of.get(alarm.id, [alarm]))
    ]
    messages.escalate(overdue)
    if connection.execute(sa.select(depot.c.morning_list_s)).scalar_one() < messages.policy.morning_s(now_s):
        connection.execute(depot.update().values(morning_list_s=now_s))
        untold_ids = {alarm.id for alarm in untold}
        listed = [
            alarm
            for alarm in found
            if alarm.id in untold_ids
            or (_is_unanswered(alarm, now_s) and (alarm.notified_s or 0) < now_s - _GATHER_S)
        ]
        messages.notify(_MORNING_LIST, listed, untold_ids)
        return

    def knows_its_event(channel: Channel, alarm: AlarmRecord) -> bool:
        told = (each for each in event_of.get(alarm.id, []) if each.notified_s is not None)
        return alarm.notified_s is None and any(channel in messages.recipients(each) for each in told)

    faults = [alarm for alarm in untold if alarm.kind != "offline"]
    if faults and now_s >= min(alarm.recorded_s for alarm in faults) + _GATHER_S:
        messages.notify("Alarm", faults, spare=knows_its_event)
    silent = [alarm for alarm in untold if alarm.kind == "offline"]
    times_s = [alarm.recorded_s for alarm in silent]
    if silent and now_s >= min(max(times_s) + _OUTAGE_PAUSE_S, min(times_s) + _LONGEST_OUTAGE_WAIT_S):
        messages.notify("Alarm", silent)


class _AlarmMessages:
    """Queues messages about alarms, each for the channels that it concerns."""

    def __init__(self, connection: sa.Connection, now_s: int, found: Sequence[AlarmRecord]) -> None:
        self._connection, self._now_s = connection, now_s
        self.channels = read_channels(connection)
        self.policy = read_policy(connection)
        self.sites = sites_of(connection, found)

    def recipients(self, alarm: AlarmRecord, *, escalating: bool = False) -> Sequence[Channel]:
        return recipients(
            self.channels, self.sites[alarm.site_id], urgent=alarm.urgent, escalating=escalating
        )

    def notify(
        self,
        prefix: str,
        due: Sequence[AlarmRecord],
        untold_ids: set[int] | None = None,
        spare: Callable[[Channel, AlarmRecord], bool] = lambda _channel, _alarm: False,
    ) -> None:
        """Any alarm that is not in `untold_ids` is only a reminder."""
        untold_ids = {alarm.id for alarm in due} if untold_ids is None else untold_ids
        pairs = [(channel, alarm) for alarm in due for channel in self.recipients(alarm)]
        self._queue(prefix, "notified", [pair for pair in pairs if not spare(*pair)], untold_ids)
        self._stamp(untold_ids, notified_s=self._now_s, escalated_s=None)

    def escalate(self, due: Sequence[AlarmRecord]) -> None:
        pairs = [(channel, alarm) for alarm in due for channel in self.recipients(alarm, escalating=True)]
        self._queue("NOT ACKNOWLEDGED", "escalated", pairs, {alarm.id for alarm in due})
        self._stamp({alarm.id for alarm in due}, escalated_s=self._now_s)

    def withdraw(self, due: Sequence[AlarmRecord]) -> None:
        """Tell all who heard of these alarms that the sensor was wrong."""
        pairs = [
            (channel, alarm)
            for alarm in due
            for channel in self.channels
            if channel in self.recipients(alarm)
            or (alarm.escalated_s and channel in self.recipients(alarm, escalating=True))
        ]
        self._queue(_DISPROVED, "notified", pairs, set())
        for alarm in due:
            self._stamp({alarm.id}, escalated_s=max(self._now_s, alarm.cleared_s or 0))

    def _queue(
        self,
        prefix: str,
        action: outbox.Action,
        pairs: list[tuple[Channel, AlarmRecord]],
        audited_ids: set[int],
    ) -> None:
        if not pairs:
            return
        retired_ids = set(self._connection.scalars(sa.select(sites.c.id).where(sites.c.retired)))
        urgent = all(alarm.urgent for _, alarm in pairs) and prefix not in (_MORNING_LIST, _DISPROVED)
        for channel_ids, group in _by_alarm(pairs) if urgent else _by_channel(pairs):
            notification = outbox.Notification(
                wording.title(prefix, group),
                wording.body(group, self.sites, self.policy, retired_ids),
                urgent,
                action,
                [alarm.id for alarm in group if alarm.id in audited_ids],
                wording.details(group, self.sites),
            )
            outbox.queue(self._connection, self._now_s, notification, channel_ids)

    def _stamp(self, alarm_ids: set[int], **times_s: int | None) -> None:
        if alarm_ids:
            self._connection.execute(alarms.update().where(alarms.c.id.in_(alarm_ids)).values(times_s))


def _by_channel(pairs: list[tuple[Channel, AlarmRecord]]) -> list[tuple[Sequence[int], list[AlarmRecord]]]:
    """One message for each channel."""
    groups = defaultdict(list)
    for channel, alarm in pairs:
        groups[channel.id].append(alarm)
    return [([channel_id], group) for channel_id, group in groups.items()]


def _by_alarm(pairs: list[tuple[Channel, AlarmRecord]]) -> list[tuple[Sequence[int], list[AlarmRecord]]]:
    """One message for each alarm, shared by its channels, so that it is known whether any has taken it."""
    channel_ids = defaultdict(list)
    for channel, alarm in pairs:
        channel_ids[alarm.id].append(channel.id)
    groups = defaultdict(list)
    for alarm in {alarm.id: alarm for _, alarm in pairs}.values():
        groups[tuple(channel_ids[alarm.id])].append(alarm)
    return list(groups.items())


def _share_acknowledgements(
    connection: sa.Connection, events: list[list[AlarmRecord]], now_s: int
) -> set[int]:
    """A routine alarm that joins an acknowledged event needs no answer of its own. Return those that did."""
    shared = set()
    for event in events:
        first = next((alarm for alarm in event if alarm.acknowledged_s is not None), None)
        for alarm in event:
            if first and not alarm.urgent and not _is_handled(alarm):
                answer = {"acknowledged_s": now_s, "acknowledged_by": first.acknowledged_by}
                amend(
                    connection, alarm.id, now_s, MONITOR, "acknowledged", f"with alarm {first.id}", **answer
                )
                shared.add(alarm.id)
    if shared:
        mark_changed(connection)
    return shared


def _is_handled(alarm: AlarmRecord) -> bool:
    return alarm.acknowledged_s is not None or alarm.closed_s is not None


def _is_untold_urgent(alarm: AlarmRecord, now_s: int) -> bool:
    handled_s = alarm.acknowledged_s or alarm.closed_s or now_s
    return alarm.notified_s is None and handled_s > now_s - _SENT_THOUGH_HANDLED_S


def _has_shelving_ended(alarm: AlarmRecord, now_s: int) -> bool:
    """It is told again, even if it had been acknowledged."""
    return (alarm.notified_s or 0) < (alarm.shelved_until_s or 0) <= now_s


def _is_held(alarm: AlarmRecord, now_s: int) -> bool:
    """A routine alarm that outlasts the work loses its mark, and is told then."""
    until_s = max(alarm.shelved_until_s or 0, alarm.held_until_s or 0)
    return not alarm.urgent and (alarm.during_work or now_s < until_s)


def _is_unanswered(alarm: AlarmRecord, now_s: int) -> bool:
    is_waiting = not _is_held(alarm, now_s) and not _has_shelving_ended(alarm, now_s)
    return alarm.notified_s is not None and not _is_handled(alarm) and is_waiting

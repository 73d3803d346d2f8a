"""The thread that queues notifications as they fall due, and retries each until its channel takes it."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError

from wirewatch.durations import MINUTE_S
from wirewatch.monitor.notify import outbox
from wirewatch.monitor.notify.outages import OutageMessages
from wirewatch.monitor.notify.outbox import Notification
from wirewatch.monitor.notify.routing import Channel, read_channels
from wirewatch.monitor.notify.schedule import queue_routine, queue_urgent
from wirewatch.monitor.notify.sender import ChannelSender
from wirewatch.monitor.store.database import Database, reason
from wirewatch.monitor.store.policy import read_policy

_log = logging.getLogger("wirewatch.monitor")

_PASS_S = 0.5
_ROUTINE_PASS_S = 5
_STOP_TIMEOUT_S = 15
_QUEUEING = "Urgent alarms cannot be notified"
_READING = "Waiting notifications cannot be read"
_ROUTINE = "Routine alarms cannot be notified"


class Notifier:
    """Each step of a pass stands alone, so that one which fails cannot stop the others."""

    def __init__(self, database: Database, outages: Callable[[], list[str]]) -> None:
        self.waiting = 0
        self.problems: list[str] = []
        self._database, self._outages = database, outages
        self._escalate_s = 0
        self._senders: dict[int, ChannelSender] = {}
        self._stored: dict[int, list[Notification]] = {}  # by channel, as last read
        self._unrecorded: dict[tuple[int, int], tuple[Channel, Notification, str | None]] = {}
        self._outage_messages = OutageMessages()
        self._failures: dict[str, str] = {}  # by step
        self._routine_at = (0.0, 0)  # by the machine's clock, and by the depot's
        self._wake = threading.Event()
        self._stopping = False

    def run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            self._pass()
            self._wake.wait(_PASS_S)
        # So that the next start does not send again what has just gone.
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        while any(sender.is_sending for sender in self._senders.values()) and time.monotonic() < deadline:
            time.sleep(0.02)
            self._collect()
        self._record()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def _pass(self) -> None:
        now_s = self._database.now_s()
        self._collect()
        self._record()
        with self._step(_QUEUEING), self._database.writing() as connection:
            queue_urgent(connection, now_s)
            outbox.find_other_channels(connection, now_s)
        self._read()
        with self._step("The monitor's own outages cannot be notified"):
            outages = self._outages() + [
                self._failures[step] for step in (_QUEUEING, _READING) if step in self._failures
            ]
            channels = [sender.channel for sender in self._senders.values()]
            self._outage_messages.note(outages, channels, now_s, self._escalate_s)
        with self._step("Notifications cannot be sent"):
            self._send()
        if max(time.monotonic() - self._routine_at[0], abs(now_s - self._routine_at[1])) >= _ROUTINE_PASS_S:
            with self._step(_ROUTINE), self._database.writing() as connection:
                queue_routine(connection, now_s)
            if _ROUTINE not in self._failures:
                self._routine_at = (time.monotonic(), now_s)

    def _collect(self) -> None:
        for channel_id, sender in self._senders.items():
            if outcome := sender.outcome():
                notification, failure = outcome
                if notification.id is not None:
                    self._unrecorded[channel_id, notification.id] = (sender.channel, notification, failure)
                elif not failure:
                    self._outage_messages.delivered(channel_id, notification)

    def _record(self) -> None:
        if not self._unrecorded:
            return
        with self._step("Deliveries cannot be recorded"):
            with self._database.writing() as connection:
                for attempt in self._unrecorded.values():
                    outbox.record_attempt(connection, self._database.now_s(), *attempt)
            self._unrecorded, self._stored = {}, {}

    def _read(self) -> None:
        """While the database is down, what was last read is still sent."""
        with self._step(_READING), self._database.snapshot() as connection:
            known, senders, stored = self._senders, {}, defaultdict(list)
            for channel in read_channels(connection):
                sender = known.get(channel.id)
                if sender is None or sender.channel.url != channel.url:
                    sender = ChannelSender(channel, self._wake.set)
                sender.channel, senders[channel.id] = channel, sender
            self._senders = senders
            for channel_id, notification in outbox.waiting(connection):
                stored[channel_id].append(notification)
            self._stored, self.waiting = stored, sum(map(len, stored.values()))
            self._escalate_s = MINUTE_S * read_policy(connection).escalate_urgent_min

    def _send(self) -> None:
        problems = []
        taken = {key for key, (_, _, failure) in self._unrecorded.items() if not failure}
        for channel_id, sender in self._senders.items():
            stored = [each for each in self._stored.get(channel_id, []) if (channel_id, each.id) not in taken]
            if due := stored + self._outage_messages.waiting(channel_id):
                sender.offer(due)
                if sender.failure:
                    problems.append(
                        f"Notifications to {sender.channel.name} are not getting through: {sender.failure}"
                    )
        self.problems = [*list(self._failures.values())[:1], *problems]

    @contextmanager
    def _step(self, what_fails: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if what_fails not in self._failures and not isinstance(error, DBAPIError):
                _log.exception(what_fails)
            self._failures[what_fails] = f"{what_fails}: {reason(error)}"
        else:
            self._failures.pop(what_fails, None)

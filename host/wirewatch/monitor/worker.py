"""The thread that takes messages in. It acknowledges nothing until it is committed."""

import logging
import math
import queue
import select
import signal
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

import numpy as np
import sqlalchemy as sa
from paho.mqtt.client import MQTTMessageInfo
from sqlalchemy.exc import OperationalError

from wirewatch.durations import HOUR_S, backoff_s
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.evaluation.alarm_service import AlarmService
from wirewatch.monitor.mqtt.broker import Broker, Login
from wirewatch.monitor.mqtt.connection import Arrival, BrokerConnection
from wirewatch.monitor.mqtt.deferred import DeferredMessages
from wirewatch.monitor.mqtt.intake import Intake, MessageBugError
from wirewatch.monitor.rollout.parameter_sender import ParameterSender
from wirewatch.monitor.store import history
from wirewatch.monitor.store.credentials import Keys
from wirewatch.monitor.store.database import reason
from wirewatch.monitor.store.schema import depot, logins, mqtt_outbox, sites
from wirewatch.monitor.updates.sender import UpdateSender

_log = logging.getLogger("wirewatch.monitor")

_TICK_S = 0.25
_JOBS_BUDGET_S = 0.15
# While messages keep coming, they get this many times as long as the last tick took.
_MESSAGES_SHARE = 4
_START_BUDGET_S = 2.0  # most depots are then ready before their first page is asked for
_IDLE_S = 0.002
_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 5.0
_UNPUBLISHED = mqtt_outbox.select().order_by(mqtt_outbox.c.id).limit(100)
_LOGINS = (
    sa.select(logins.c.name, logins.c.role, logins.c.nonce).where(~logins.c.revoked).order_by(logins.c.name)
)


class Worker:
    """Other threads may read its public attributes, and use `call` and `stop`."""

    def __init__(self, store: Depot, connection: BrokerConnection | None, broker: Broker | None) -> None:
        self.counts: Counter[str] = Counter()
        self.revision = 0
        self.problem: str | None = None
        self.broker_problem: str | None = None
        self.longest_deferred: tuple[str, int] | None = None  # the sender, and the time of arrival
        self.alive_at = time.monotonic()
        self._depot, self._mqtt, self._broker = store, connection, broker
        self._calls: queue.SimpleQueue[tuple[Callable[[], object], Future]] = queue.SimpleQueue()
        self._waker, self._wake_end = socket.socketpair()
        self._stopping = False
        # Of the database as it was last seen. None after a failure.
        self._stamp: tuple[int, str] | None = None
        self._access: tuple[list[Login], list[str]] = ([], [])
        self._published: dict[int, MQTTMessageInfo] = {}
        self._tick_at = self._retry_at = 0.0
        self._has_jobs = False  # the last tick left some undone
        self._failures = 0
        self._retention_hour = 0
        self._sites_to_prune: list[int] = []
        self.alarm_service: AlarmService
        with self._transaction() as intake:
            self.alarm_service.do_jobs(intake.connection, intake.now_s, _START_BUDGET_S, hurry=False)

    def run(self) -> None:
        # The broker inherits this mask, so Ctrl-C leaves it to be stopped in its turn.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        while not self._stopping:
            self.alive_at = time.monotonic()
            try:
                is_busy = self._wait()
                self._supervise_broker()
                if time.monotonic() >= self._retry_at:
                    self._work(is_busy)
            except Exception as error:  # the monitor must outlive anything, and say what it was
                self._back_off(error)

    def call(self, function: Callable[[], object]) -> Future:
        """Have this thread run a function, once it has dealt with the messages that it holds."""
        future: Future = Future()
        self._calls.put((function, future))
        self._wake_end.send(b".")
        return future

    def stop(self) -> None:
        self._stopping = True
        self._wake_end.send(b".")

    def close(self) -> None:
        self._waker.close()
        self._wake_end.close()

    def settle(self) -> None:
        """Do now all that would be done in a while."""
        stamp = None
        while stamp != self._stamp or stamp is None or self._has_jobs:
            stamp = self._stamp
            self._tick(hurry=True)
            with self._transaction():  # takes notice of what the tick itself has changed
                pass
        self._supervise_broker()

    def preload(self, site_ids: list[int], counts: list[int], readings: np.ndarray) -> None:
        with self._transaction() as intake:
            self.alarm_service.take(intake.connection, site_ids, counts, readings, intake.now_s)

    def _wait(self) -> bool:
        """Return whether messages are coming in."""
        wait_s = min(_TICK_S, max(0.0, max(self._tick_at, self._retry_at) - time.monotonic()))
        if self._has_jobs and not self.problem:
            wait_s = _IDLE_S
        is_busy = False
        if self._mqtt:
            is_busy = self._mqtt.exchange(wait_s, self._waker)
        else:
            select.select([self._waker], [], [], wait_s)
        with suppress(BlockingIOError):
            self._waker.recv(4096, socket.MSG_DONTWAIT)
        return is_busy

    def _back_off(self, error: Exception) -> None:
        problem = f"Readings cannot be stored in {self._depot.database.shown_url}: {reason(error)}"
        if problem != self.problem and not isinstance(error, OperationalError | OSError):
            _log.error("The monitor has met an unexpected error", exc_info=error)
        self.problem = problem
        self._retry_at = time.monotonic() + backoff_s(_FIRST_RETRY_S, _LONGEST_RETRY_S, self._failures)
        self._failures += 1

    def _work(self, is_busy: bool) -> None:
        if self._mqtt and self._mqtt.inbox:
            self._take(self._mqtt.inbox[:])
        if self.problem or time.monotonic() >= self._tick_at or (self._has_jobs and not is_busy):
            self._tick(hurry=False)
        self.problem, self._failures = None, 0
        while not self._calls.empty():
            function, future = self._calls.get()
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

    def _take(self, arrivals: list[Arrival]) -> None:
        """A message that causes an unexpected error is found by halving, and rejected."""
        try:
            with self._transaction() as intake:
                intake.take(arrivals)
        except MessageBugError as error:
            if half := len(arrivals) // 2:
                self._take(arrivals[:half])
                self._take(arrivals[half:])
                return
            _log.exception("A message on %s could not be dealt with", arrivals[0].topic)
            with self._transaction() as intake:
                intake.reject_message(arrivals[0], f"it caused an unexpected error: {error}")
        if self._mqtt and arrivals[0].deferred_id is None:
            self._mqtt.acknowledge(len(arrivals))

    def _tick(self, *, hurry: bool) -> None:
        started, budget_s = time.monotonic(), math.inf if hurry else _JOBS_BUDGET_S
        with self._transaction() as intake:
            connection, now_s = intake.connection, intake.now_s
            more = self.alarm_service.do_jobs(connection, now_s, budget_s, hurry=hurry)
            self.alarm_service.pass_time(connection, now_s, hurry=hurry)
            self._apply_retention(connection, now_s, budget_s)
            messages = self._unpublished(connection)
            deferred = self._deferred.next_turn(connection)
        for row in messages:
            if self._mqtt:
                self._published[row.id] = self._mqtt.publish(row.topic, row.payload.encode(), qos=1)
        if deferred:
            self._take(deferred)
        self.longest_deferred = self._deferred.longest_waiting()
        self._has_jobs = more or bool(deferred)
        pause_s = max(0 if messages else _TICK_S, _MESSAGES_SHARE * min(time.monotonic() - started, _TICK_S))
        self._tick_at = time.monotonic() + pause_s

    @contextmanager
    def _transaction(self) -> Iterator[Intake]:
        seen, self._stamp = self._stamp, None
        with self._depot.database.writing() as connection:
            now_s, stamp = self._depot.now_s(), connection.info["stamp"]
            if seen is None or seen[1] != stamp[1]:
                self._parameter_sender = ParameterSender(Keys(self._depot.data_dir))
                self._update_sender = UpdateSender(Keys(self._depot.data_dir))
                self.alarm_service = AlarmService(connection, now_s)
                self._deferred = DeferredMessages(connection)
                self._published = {}
            elif seen != stamp:
                self.alarm_service.refresh(connection, now_s)
            intake = Intake(
                connection,
                self.alarm_service,
                self._parameter_sender,
                self._update_sender,
                self._deferred,
                now_s,
            )
            if seen != stamp:
                intake.outgoing += self._parameter_sender.refresh(connection)
                intake.outgoing += self._update_sender.refresh(connection, now_s)
                names = connection.execute(sa.select(depot.c.broker)).scalar_one().get("names", [])
                self._access = (
                    [(name, role, nonce) for name, role, nonce in connection.execute(_LOGINS)],
                    names,
                )
            yield intake
        self._stamp = stamp
        self.counts += intake.counts
        self.revision += self.alarm_service.changes
        self.alarm_service.changes = 0
        for to, payload in intake.outgoing:
            if self._mqtt:
                self._mqtt.publish(to, payload)

    def _unpublished(self, connection: sa.Connection) -> list[sa.Row]:
        if self._mqtt is None or self._mqtt.problem:
            self._published = {}
            return []
        if accepted := [
            number for number, info in self._published.items() if info.rc == 0 and info.is_published()
        ]:
            connection.execute(mqtt_outbox.delete().where(mqtt_outbox.c.id.in_(accepted)))
        self._published = {
            number: info
            for number, info in self._published.items()
            if number not in accepted and info.rc == 0
        }
        return [row for row in connection.execute(_UNPUBLISHED) if row.id not in self._published]

    def _apply_retention(self, connection: sa.Connection, now_s: int, budget_s: float) -> None:
        """A few sites at a time, since years of readings take minutes to delete."""
        keep_from_s = self.alarm_service.policy.keep_from_s(now_s)
        if keep_from_s // HOUR_S != self._retention_hour and not self._sites_to_prune:
            self._retention_hour = keep_from_s // HOUR_S
            self._sites_to_prune = list(connection.scalars(sa.select(sites.c.id))) if keep_from_s else []
        deadline = time.monotonic() + budget_s
        while self._sites_to_prune and time.monotonic() < deadline:
            history.delete_before(connection, self._sites_to_prune.pop(), keep_from_s)

    def _supervise_broker(self) -> None:
        if self._broker is None or self._mqtt is None:
            return
        try:
            self._broker.keep_running()
            if self._mqtt.problem is None:
                self._broker.admit(*self._access)
            self.broker_problem = None
        except OSError as error:
            self.broker_problem = f"The broker's files cannot be written: {error}"

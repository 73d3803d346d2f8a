"""The running monitor."""

import hashlib
import logging
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from wirewatch.durations import backoff_s
from wirewatch.errors import SetupError
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.evaluation.alarm_service import warm_up
from wirewatch.monitor.jobs import RepeatedJob, repeated_jobs
from wirewatch.monitor.mqtt.broker import Broker
from wirewatch.monitor.mqtt.broker_log import FailedHandshakes
from wirewatch.monitor.mqtt.connection import BrokerConnection
from wirewatch.monitor.mqtt.options import BrokerOptions, external_endpoint
from wirewatch.monitor.notify.notifier import Notifier
from wirewatch.monitor.site_state import view_of
from wirewatch.monitor.store.boards import remember_broker
from wirewatch.monitor.store.credentials import Keys
from wirewatch.monitor.store.packing import UNFILTERED
from wirewatch.monitor.store.records import AlarmRecord, MonitorHealth, SiteRecord, SiteView
from wirewatch.monitor.store.rejects import BAD, UNKNOWN
from wirewatch.monitor.worker import Worker

_log = logging.getLogger("wirewatch.monitor")

_CONNECT_TIMEOUT_S = 120  # it may have a long queue to load
_EXTERNAL_TIMEOUT_S = 3
_FIRST_ECHO_WAIT_S = 1.0
_STALLED_S = 60
_BEHIND_S = 30
_LOW_DISK_BYTES = 200_000_000
_BUILT_IN = BrokerOptions()


class Monitor:
    """A context manager, which starts the broker and the threads. With no broker it only evaluates."""

    def __init__(self, depot: Depot, broker: BrokerOptions | None = _BUILT_IN) -> None:
        self.depot = depot
        self.broker: Broker | None = None
        self._options = broker
        self._mqtt: BrokerConnection | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.depot.only_monitor())
            if self._options is not None:
                self._mqtt = self._make_connection(self._options, stack)
            self._worker = Worker(self.depot, self._mqtt, self.broker)
            stack.callback(self._worker.close)
            self._notifier = Notifier(self.depot.database, self._outages)
            self._jobs = repeated_jobs(self.depot)
            parts: list[Worker | Notifier | RepeatedJob] = [self._worker, self._notifier, *self._jobs]
            for part in parts:
                thread = threading.Thread(target=part.run, name=type(part).__name__, daemon=True)
                thread.start()
                stack.callback(thread.join)
                stack.callback(part.stop)
            if self._mqtt:
                self._await_connection(self._mqtt)
            self._worker.call(warm_up)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def revision(self) -> int:
        """Grows when alarms or sites change."""
        return self._worker.revision

    @property
    def broker_address(self) -> str | None:
        return self._mqtt.address if self._mqtt else None

    def health(self) -> MonitorHealth:
        """Needs no database."""
        problems = (
            self._outages() + self._notifier.problems + [job.problem for job in self._jobs if job.problem]
        )
        if (free := shutil.disk_usage(self.depot.data_dir).free) < _LOW_DISK_BYTES:
            problems.append(f"The disk of {self.depot.data_dir} is nearly full: {free / 1e6:.0f} MB left")
        if (deferred := self._worker.longest_deferred) and self.depot.now_s() - deferred[1] > _BEHIND_S:
            problems.append(
                f"The monitor is behind with {deferred[0]}: it sends too much, and its messages "
                f"have waited for {self.depot.now_s() - deferred[1]} s"
            )
        counts = self._worker.counts
        return MonitorHealth(
            problems,
            counts["messages"],
            counts["readings"],
            counts[BAD],
            counts[UNKNOWN],
            self._notifier.waiting,
        )

    def failed_handshakes(self) -> list[FailedHandshakes]:
        """With the built-in broker, since the monitor started. The latest comes first."""
        ahead_s = self.depot.now_s() - int(time.time())  # a simulated depot has a clock of its own
        causes = self.broker.log.failed_handshakes.values() if self.broker else ()
        failures = [replace(each, last_s=each.last_s + ahead_s) for each in causes]
        return sorted(failures, key=lambda each: -each.last_s)

    def overview(self) -> list[SiteView]:
        alarms = defaultdict(list)
        for alarm in self.depot.alarms.find(open_only=True):
            alarms[alarm.site_id].append(alarm)
        now_s = self.depot.now_s()
        return [self._view(record, alarms[record.id], now_s) for record in self.depot.sites.all()]

    def view(self, site_id: int) -> SiteView:
        record = self.depot.sites.get(site_id)
        return self._view(record, self.depot.alarms.find(site_id, open_only=True), self.depot.now_s())

    def preload(self, readings: Mapping[str, np.ndarray]) -> None:
        """Store and evaluate each device's READING values as if they had just arrived."""
        if readings := {device: rows for device, rows in readings.items() if len(rows)}:
            site_ids = [self.depot.sites.of_device(device).id for device in readings]
            rows, counts = np.concatenate(list(readings.values())), list(map(len, readings.values()))
            rows["parameter_version"][np.isnan(rows["filtered_mm"])] = UNFILTERED
            self._call(partial(self._worker.preload, site_ids, counts, rows), time.monotonic() + 600)
        self.catch_up()

    def catch_up(self, timeout_s: float = 300) -> None:
        """Wait until every message, operation and moment so far is dealt with, and the replies are sent."""
        deadline = time.monotonic() + timeout_s
        self._await_echo(deadline)
        self._call(self._worker.settle, deadline)
        self.depot.shipments.advance()
        self._call(self._worker.settle, deadline)
        self._await_echo(deadline)

    def _view(self, record: SiteRecord, alarms: list[AlarmRecord], now_s: int) -> SiteView:
        latest, status, heard_s = self._worker.alarm_service.look(record.id)
        if record.heard_s is not None and heard_s is not None and heard_s > record.heard_s:
            record = replace(record, heard_s=heard_s)
        return view_of(record, latest, status, alarms, now_s)

    def _outages(self) -> list[str]:
        """Whatever keeps readings from being watched."""
        outages = [self._worker.problem, self._worker.broker_problem, *self._worker.alarm_service.problems()]
        if self._mqtt and (problem := self._mqtt.problem):
            outages.append(f"The broker at {self._mqtt.address} is out of reach: {problem}")
        if (stalled_s := time.monotonic() - self._worker.alive_at) > _STALLED_S:
            outages.append(f"No reading has been looked at for {stalled_s:.0f} s")
        elif self._mqtt and (since := self._mqtt.full_since) and time.monotonic() - since > _BEHIND_S:
            outages.append(
                "The monitor is behind: messages have been waiting at the broker "
                f"for {time.monotonic() - since:.0f} s"
            )
        return [outage for outage in outages if outage]

    def _make_connection(self, options: BrokerOptions, stack: ExitStack) -> BrokerConnection:
        if options.url is None:
            self.broker = Broker(self.depot.data_dir, options)
            stack.callback(self.broker.stop)
        endpoint = self.broker.endpoint if self.broker else external_endpoint(options)
        # The broker keeps messages under this name, which is the same for a restored depot.
        client_id = (
            "wirewatch-" + hashlib.sha256(Keys(self.depot.data_dir).first_ca_pem.encode()).hexdigest()[:12]
        )
        client = BrokerConnection(endpoint, client_id)
        stack.callback(client.close)
        facts = {"host": endpoint.host, "port": endpoint.port, "external": self.broker is None}
        with self.depot.database.operation() as connection:
            remember_broker(
                connection, options.address, ca_pem=None if self.broker else endpoint.ca_pem, **facts
            )
        return client

    def _await_connection(self, client: BrokerConnection) -> None:
        """An external broker that is merely out of reach may yet come up, so that is no error."""
        broker = self.broker
        deadline = time.monotonic() + (_CONNECT_TIMEOUT_S if broker else _EXTERNAL_TIMEOUT_S)
        while not (broker.is_admitting if broker else client.problem is None):
            late = time.monotonic() > deadline
            if client.refused or (broker and (late or broker.deaths or self._worker.broker_problem)):
                detail = f" ({self._worker.broker_problem or broker.log.last_error()})" if broker else ""
                raise SetupError(f"cannot use the broker at {client.address}: {client.problem}{detail}")
            if late:
                return
            time.sleep(0.01)

    def _call(self, function: Callable[[], object], deadline: float) -> None:
        try:
            self._worker.call(function).result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            raise SetupError(
                f"the monitor has not caught up: {'; '.join(self._outages()) or 'it is busy'}"
            ) from None

    def _await_echo(self, deadline: float) -> None:
        failures = 0
        while self._mqtt:
            self._call(self._mqtt.send_echo, deadline)
            if self._mqtt.echo.wait(backoff_s(_FIRST_ECHO_WAIT_S, deadline - time.monotonic(), failures)):
                return
            failures += 1

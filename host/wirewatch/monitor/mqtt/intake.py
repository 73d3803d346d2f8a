"""Deals with a run of messages inside one transaction."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from wirewatch.errors import InputError
from wirewatch.monitor.evaluation.alarm_service import AlarmService
from wirewatch.monitor.evaluation.stack_state import LiveStack
from wirewatch.monitor.mqtt.connection import Arrival
from wirewatch.monitor.mqtt.deferred import DeferredMessages
from wirewatch.monitor.mqtt.loggers import json_rows
from wirewatch.monitor.mqtt.messages import Row, batch_rows
from wirewatch.monitor.rollout.parameter_sender import Outgoing, ParameterSender
from wirewatch.monitor.store import audit, boards, rejects
from wirewatch.monitor.store.database import reason
from wirewatch.monitor.store.rejects import BAD, UNKNOWN
from wirewatch.monitor.updates.sender import UpdateSender
from wirewatch.readings import READING
from wirewatch_core import batch, health, replies, transfer
from wirewatch_core.errors import FormatError
from wirewatch_core.topics import HEALTH, READINGS, REPLIES, topic

_LONGEST_LEAD_S = 300


class MessageBugError(Exception):
    """Something other than the database failed, so trying the same messages again would not help."""


@dataclass
class Intake:
    """`outgoing` may be published, and `counts` believed, only once the transaction is committed."""

    connection: sa.Connection
    alarm_service: AlarmService
    parameter_sender: ParameterSender
    update_sender: UpdateSender
    deferred: DeferredMessages
    now_s: int
    outgoing: list[Outgoing] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    _rows: list[Row] = field(default_factory=list)
    _site_ids: list[int] = field(default_factory=list)
    _counts: list[int] = field(default_factory=list)
    _newest_s: dict[int, int] = field(default_factory=dict)
    _rejected: dict[tuple[str, str], tuple[int, str]] = field(default_factory=dict)

    def take(self, arrivals: list[Arrival]) -> None:
        try:
            self._take(arrivals)
        except (SQLAlchemyError, OSError, MemoryError):
            raise
        except Exception as error:
            raise MessageBugError(reason(error)) from error

    def reject_message(self, arrival: Arrival, why: str) -> None:
        self._reject(BAD, arrival.sender, why)
        self.deferred.remove(self.connection, [arrival])
        rejects.count(self.connection, self._rejected, self.now_s)

    def _take(self, arrivals: list[Arrival]) -> None:
        for arrival in arrivals:
            _, board, subject = arrival.topic.split("/")
            if subject not in (READINGS, HEALTH):
                continue
            is_new = arrival.deferred_id is None
            self.counts["messages"] += is_new
            stacks = self.alarm_service.by_board.get(board)
            if stacks is None or next(iter(stacks.values())).record.board.revoked:
                self._reject(
                    UNKNOWN, board, "it is revoked" if stacks else "no site in service has this device"
                )
                continue
            try:
                if not (is_new and self.deferred.defer(self.connection, board, arrival, self.now_s)):
                    self._read(stacks, board, subject, arrival.payload)
            except (InputError, FormatError) as error:
                self._reject(BAD, board, str(error))
        self._store()
        self.deferred.remove(self.connection, arrivals)
        rejects.count(self.connection, self._rejected, self.now_s)

    def _reject(self, kind: str, device: str, why: str) -> None:
        key = (kind, audit.storable(device[:64]))
        self._rejected[key] = (self._rejected.get(key, (0, ""))[0] + 1, why)
        self.counts[kind] += 1

    def _read(self, stacks: dict[int, LiveStack], board: str, subject: str, payload: bytes) -> None:
        """`stacks` are the board's, by channel."""
        if subject == HEALTH and transfer.is_request(payload):
            self.outgoing += self.update_sender.answer(self.connection, board, payload, self.now_s)
        elif subject == HEALTH:
            record, report = stacks[min(stacks)].record, health.decode_health(payload)
            boards.save_health(self.connection, record, report, self.now_s)
            for channel, stack in stacks.items():
                own = health.of_channel(report, channel)
                self.outgoing += self.parameter_sender.hear(self.connection, stack.record.id, own, self.now_s)
            self.outgoing += self.update_sender.hear_health(self.connection, board, report, self.now_s)
            self.outgoing.append((topic(board, REPLIES), replies.encode_time(report["token"], self.now_s)))
        elif batch.is_batch(payload):
            decoded = batch.decode_batch(payload)
            self._add_batch(stacks, board, decoded)
            self.outgoing += self.update_sender.hear_readings(board, self.now_s)
            self.outgoing.append((topic(board, REPLIES), replies.encode_confirmation(decoded)))
        elif len(stacks) == 1:
            self._read_json(stacks[min(stacks)], payload)
        else:
            self._read_shared_json(stacks, payload)

    def _add_batch(self, stacks: dict[int, LiveStack], board: str, decoded: batch.Batch) -> None:
        """A channel whose site was retired must not hold back the readings of the others."""
        rows = batch_rows(decoded)
        if unknown := sorted(rows.keys() - stacks.keys()):
            why = f"no site in service is on its channel {' or '.join(map(str, unknown))}"
            if len(unknown) == len(rows):
                raise InputError(why)
            self._reject(BAD, board, why)
        for channel in rows.keys() & stacks.keys():
            self._add(stacks[channel], rows[channel])

    def _read_json(self, stack: LiveStack, payload: bytes) -> None:
        rows, fault = json_rows(stack.record.site, payload, self._arrival_s(stack))
        self._add(stack, rows)
        if fault:
            raise InputError(fault)

    def _read_shared_json(self, stacks: dict[int, LiveStack], payload: bytes) -> None:
        """A site takes the readings that name it or have its own fields. The first takes the rest too."""
        count, faults = len(self._rows), []
        for channel, stack in stacks.items():
            site = stack.record.site
            if channel == min(stacks) or site.fields or f'"{site.device}"'.encode() in payload:
                try:
                    self._read_json(stack, payload)
                except InputError as error:
                    faults.append(error)
        if faults and len(self._rows) == count:
            raise faults[0]

    def _arrival_s(self, stack: LiveStack) -> int:
        """Undated readings that arrive together, as after an outage, must not pass for repeats."""
        newest_s = max(self._newest_s.get(stack.record.id, 0), stack.newest_s)
        return min(max(self.now_s, newest_s + 1), self.now_s + _LONGEST_LEAD_S)

    def _add(self, stack: LiveStack, rows: list[Row]) -> None:
        if rows:
            self._rows += rows
            self._site_ids.append(stack.record.id)
            self._counts.append(len(rows))
            self._newest_s[stack.record.id] = rows[-1][0]

    def _store(self) -> None:
        if self._rows:
            readings = np.array(self._rows, READING)
            self.alarm_service.take(self.connection, self._site_ids, self._counts, readings, self.now_s)
            self.counts["readings"] += len(readings)

"""The task that talks to the monitor: health and time first, then urgent readings, the backlog, updates.

One message is in flight at a time, and each gets one reply.
"""

from wirewatch_core import replies, topics, transfer
from wirewatch_core.batch import Batch, encode_batch
from wirewatch_core.durations import HOUR_S, MINUTE_S, backoff_s
from wirewatch_core.envelope import MAX_MESSAGE_BYTES
from wirewatch_core.errors import FormatError
from wirewatch_core.health import encode_health
from wirewatch_core.settings import BoardSettings
from wirewatch_device import storage
from wirewatch_device.board_health import BoardHealth, describe
from wirewatch_device.clock import Clock
from wirewatch_device.errors import ModemError
from wirewatch_device.filtering import Filtering
from wirewatch_device.link import Link
from wirewatch_device.queue import ReadingQueue
from wirewatch_device.sampler import Sampler
from wirewatch_device.updates.updater import Updater

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.scheduler import Task, Waiting

_BATCH_READINGS = 80
_HEALTH_S = HOUR_S
_CHANGED_HEALTH_S = 15 * MINUTE_S  # a flapping sensor must not use up the data allowance
_SLACK_S = 2
_REPLY_WAIT_S = 30
_REPLY_POLL_MS = 100
_IDLE_POLL_MS = 500
_FIRST_RETRY_S = 15
_LONGEST_RETRY_S = 5 * MINUTE_S
_SILENCES_TO_RECONNECT = 12  # about an hour: the subscription may be what is lost
_LONGEST_STEP_S = 25 * MINUTE_S  # more than all the timeouts of one connection attempt together


class Uplink:
    def __init__(
        self,
        settings: BoardSettings,
        clock: Clock,
        queue: ReadingQueue,
        sampler: Sampler,
        filtering: Filtering,
        board_health: BoardHealth,
        link: Link,
        updater: Updater,
    ) -> None:
        self._upload_s = settings.upload_s
        self._parameters_topic = topics.topic(settings.device, topics.PARAMETERS).encode()
        self._clock = clock
        self._queue = queue
        self._sampler = sampler
        self._filtering = filtering
        self._board_health = board_health
        self._link = link
        self._updater = updater
        self.deadline_s = _LONGEST_STEP_S

        self._boot_sequence = self._synced = queue.next_sequence
        self._upload_at_s = self._health_at_s = self._retry_at_s = 0
        self._upload_end = 0  # the upload under way goes on until it reaches this sequence number
        self._urgent_seen = 0  # the monitor has the urgent readings before this one
        self._urgent_tried = 0  # each urgent reading cuts one pause short
        self._silences = 0
        self._reported_conditions: dict = {}
        self._reported_at_s = 0
        self._piece: tuple[str, int, bytes] | None = None

    def run(self) -> "Task":
        while True:
            self.deadline_s = self._clock.uptime_s + _LONGEST_STEP_S
            try:
                for wait_ms in self._step():
                    yield wait_ms
                    # Here and not between steps, since one attempt to connect can take minutes.
                    if failure := self._updater.trial_failure(self._first_unsent_urgent() is not None):
                        yield from self._updater.go_back(failure)
                    if self._updater.should_swap_versions():
                        yield from self._updater.swap_versions()
                continue
            except ModemError as error:
                self._board_health.last_error = str(error)
            except Exception as error:  # whatever goes wrong here, sampling must go on
                if self._updater.is_on_trial:
                    raise  # to the boot program, which has a version without this fault
                self._board_health.last_error = describe(error)
            self._link.note_failure()
            yield _IDLE_POLL_MS

    def _step(self) -> "Task":
        """Do the most pressing thing, or let the modem sleep."""
        link, queue, now_s = self._link, self._queue, self._clock.uptime_s
        self._read_inbox()
        has_just_synced, self._synced = queue.synced != self._synced, queue.synced
        is_urgent = self._urgent_tried < self._sampler.urgent_end
        if not link.transport.is_linked:
            if link.may_connect(is_urgent):
                self._urgent_tried = self._sampler.urgent_end
                yield from link.connect(is_urgent)
                self._health_at_s = self._retry_at_s = self._upload_at_s = 0
                return
        elif now_s >= self._retry_at_s or is_urgent:
            self._urgent_tried = self._sampler.urgent_end
            # Starting just after a flash write leaves the longest time before the next one costs bytes.
            if now_s >= self._upload_at_s and len(queue) and (has_just_synced or not self._upload_at_s):
                self._begin_upload()
            if self._updater.wants_health_report:
                self._updater.wants_health_report, self._health_at_s = False, 0
            if now_s >= self._health_at_s:
                yield from self._report_health()
                return
            if batch := self._next_batch():
                yield from self._send_batch(batch)
                return
            if (yield from self._updater.work(self._fetch)):
                yield 0
                return
        link.transport.sleep()
        yield _IDLE_POLL_MS

    def _begin_upload(self) -> None:
        now_s = self._clock.uptime_s
        self._upload_at_s = now_s + self._upload_s - _SLACK_S
        self._upload_end = self._queue.synced
        if self._board_health.conditions() != self._reported_conditions:
            self._health_at_s = min(self._health_at_s, self._reported_at_s + _CHANGED_HEALTH_S)

    def _first_unsent_urgent(self) -> "int | None":
        first = max(self._sampler.urgent_first, self._urgent_seen, self._queue.oldest)
        return first if first < self._sampler.urgent_end else None

    def _next_batch(self) -> "Batch | None":
        queue = self._queue
        if self._updater.needs_empty_queue:
            self._upload_end = queue.synced
        if (urgent_first := self._first_unsent_urgent()) is not None:
            in_turn = queue.read(queue.oldest, _BATCH_READINGS)
            if in_turn.next_sequence > urgent_first:
                return in_turn
            return queue.read(urgent_first, self._sampler.urgent_end - urgent_first, urgent=True)
        return queue.read(queue.oldest, _BATCH_READINGS) if queue.oldest < self._upload_end else None

    def _send_batch(self, batch: Batch) -> "Task":
        limit_bytes = min(MAX_MESSAGE_BYTES, self._link.transport.MAX_PAYLOAD_BYTES)
        while len(message := encode_batch(batch)) > limit_bytes:
            del batch.readings[len(batch.readings) * 3 // 4 :]
        kind = replies.URGENT_SEEN if batch.urgent else replies.STORED
        sequence = yield from self._exchange(
            topics.READINGS, message, kind, batch.stream, batch.next_sequence
        )
        if batch.urgent and sequence is not None:
            self._urgent_seen = sequence

    def _report_health(self) -> "Task":
        clock, queue = self._clock, self._queue
        signal_dbm = yield from self._link.transport.signal_dbm()
        conditions = self._board_health.conditions()
        health = self._board_health.details()
        health.update(conditions)
        health.update(self._updater.health())
        health.update(
            token=storage.random_number(),
            uptime_s=clock.uptime_s,
            signal_dbm=signal_dbm,
            queued=len(queue),
            dropped=queue.dropped,
            modem_starts=self._link.allowance.starts,
        )
        # Set first, so that an update which arrives meanwhile can call for another report.
        self._health_at_s = clock.uptime_s + _HEALTH_S
        time_s = None
        try:
            time_s = yield from self._exchange(
                topics.HEALTH, encode_health(health), replies.TIME, health["token"]
            )
        finally:
            if time_s is None:
                self._health_at_s = 0
        if time_s is None:
            return
        self._reported_conditions, self._reported_at_s = conditions, clock.uptime_s
        if self._health_at_s:
            self._filtering.refusal = None
        self._board_health.last_error = None
        yield from self._set_clock(time_s)

    def _set_clock(self, time_s: int) -> "Task":
        clock = self._clock
        answered_at_s = clock.uptime_s
        network_time_s = None
        if not clock.is_plausible(time_s):
            network_time_s = yield from self._link.transport.network_time_s()
        shift_s = clock.offer(time_s + clock.uptime_s - answered_at_s, network_time_s)
        if shift_s is not None:
            self._queue.retime(self._boot_sequence, shift_s)

    def _exchange(
        self, channel: str, message: bytes, kind: bytes, subject: int, at_least: int = 0
    ) -> "Waiting[int | None]":
        """Publish, and return the value of the monitor's reply of this kind about this subject."""
        link = self._link
        give_up_at_s = self._clock.uptime_s + _REPLY_WAIT_S
        yield from link.transport.publish(channel, message)
        value = None
        while value is None and self._clock.uptime_s <= give_up_at_s:
            yield _REPLY_POLL_MS
            for reply in self._read_inbox():
                if reply[:2] == (kind, subject) and reply[2] >= at_least:
                    value = reply[2]
        link.note_success()
        if value is not None:
            self._silences = self._retry_at_s = 0
            self._updater.note_contact()
            return value
        self._retry_at_s = self._clock.uptime_s + backoff_s(_FIRST_RETRY_S, _LONGEST_RETRY_S, self._silences)
        self._silences += 1
        if self._silences % _SILENCES_TO_RECONNECT == 0:
            raise ModemError("monitor does not answer")
        return None

    def _fetch(self, file_id: str, offset: int, size: int) -> "Waiting[bytes | None]":
        """Ask for a piece of an update. An urgent reading ends the wait, and silence delays no reading."""
        self._piece = None
        give_up_at_s = self._clock.uptime_s + _REPLY_WAIT_S
        # The piece is acknowledgement enough.
        yield from self._link.transport.publish(
            topics.HEALTH, transfer.encode_request(file_id, offset, size), qos=0
        )
        while self._clock.uptime_s <= give_up_at_s and self._first_unsent_urgent() is None:
            yield _REPLY_POLL_MS
            self._read_inbox()
            piece, self._piece = self._piece, None
            if piece and piece[:2] == (file_id, offset):
                return piece[2]
        return None

    def _read_inbox(self) -> list[tuple[bytes, int, int]]:
        """Act on updates and confirmations, however late they come, and return the replies."""
        transport = self._link.transport
        if transport.poll():
            return []  # acting means writing to flash, which would lose what is still arriving
        found = []
        while transport.inbox:
            topic, message = transport.inbox.pop(0)
            if transfer.is_offer(message):
                self._updater.take_offer(message)
                continue
            if topic == self._parameters_topic:
                self._filtering.take(message)
                self._health_at_s = 0
                continue
            try:
                if transfer.is_piece(message):
                    self._piece = transfer.decode_piece(message)
                    continue
                reply = replies.decode_reply(message)
            except FormatError:
                continue
            if reply[0] == replies.STORED:
                self._queue.confirm(reply[1], reply[2])
            found.append(reply)
        return found

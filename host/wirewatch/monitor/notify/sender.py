"""Sending to one channel. Each has a thread for every attempt, so that a dead one holds up no other."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from wirewatch.durations import MINUTE_S, backoff_s
from wirewatch.monitor.notify.delivery import deliver, warm_up
from wirewatch.monitor.notify.outbox import Notification
from wirewatch.monitor.notify.routing import Channel

_log = logging.getLogger("wirewatch.monitor")

_FIRST_RETRY_S = 1.0
_LONGEST_RETRY_S = MINUTE_S
# A server that sends its answer very slowly never reaches the connection's timeout.
_LONGEST_ATTEMPT_S = 120.0


class ChannelSender:
    def __init__(self, channel: Channel, on_done: Callable[[], None]) -> None:
        self.channel = channel
        self.failure: str | None = None
        self._on_done = on_done
        self._attempt: tuple[Notification, Future, float] | None = None
        self._failed: Notification | None = None
        self._tried: dict[Notification, set[str]] = {}  # of those that wait, with the recipients reached
        self._retry_at = 0.0
        self._failures = 0
        threading.Thread(target=warm_up, name="notifying", daemon=True).start()

    @property
    def is_sending(self) -> bool:
        return self._attempt is not None

    def offer(self, waiting: Sequence[Notification]) -> None:
        """Start an attempt, unless one is running or has just failed. A new urgent message does not wait."""
        # The message that has just failed gives way once, in case the channel refuses only that one.
        notification = min(waiting, key=lambda each: (each == self._failed, not each.urgent, each.tries))
        is_new = notification.urgent and notification not in self._tried
        if self._attempt or (time.monotonic() < self._retry_at and not is_new):
            return
        self._tried = {each: self._tried[each] for each in waiting if each in self._tried}
        future: Future = Future()
        self._attempt = (notification, future, time.monotonic())
        arguments = (self.channel.url, notification, self._tried.setdefault(notification, set()), future)
        threading.Thread(target=self._send, args=arguments, name="notifying", daemon=True).start()

    def outcome(self) -> tuple[Notification, str | None] | None:
        """The message of an attempt that has ended, and what went wrong with it. Each is returned once."""
        if self._attempt is None:
            return None
        notification, future, started_at = self._attempt
        if not future.done() and time.monotonic() < started_at + _LONGEST_ATTEMPT_S:
            return None
        failure = future.result() if future.done() else f"it did not finish in {_LONGEST_ATTEMPT_S:.0f} s"
        if failure and not self.failure:
            name = self.channel.name
            _log.error("Notifications to %s are not getting through, and will be retried: %s", name, failure)
        self._attempt, self.failure, self._failed = None, failure, notification if failure else None
        if failure:
            self._retry_at = time.monotonic() + backoff_s(_FIRST_RETRY_S, _LONGEST_RETRY_S, self._failures)
            self._failures += 1
        else:
            del self._tried[notification]
            self._retry_at, self._failures = 0.0, 0
        return notification, failure

    def _send(self, url: str, notification: Notification, reached: set[str], future: Future) -> None:
        try:
            future.set_result(deliver(url, notification, reached))
        except Exception as error:  # only its name, since its text may quote the URL
            future.set_result(type(error).__name__)
        self._on_done()

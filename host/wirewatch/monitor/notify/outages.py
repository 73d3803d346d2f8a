"""Messages that the monitor cannot watch the line. They stay in memory, as the database may be down."""

from collections.abc import Sequence

from wirewatch.monitor.notify.outbox import WIDEN_AFTER_S, Notification
from wirewatch.monitor.notify.routing import Channel, first_told

_REPORT_AFTER_S = 60
_RECOVERED = Notification("Wirewatch is watching again", "Readings are being stored and evaluated.")


class OutageMessages:
    def __init__(self) -> None:
        self._since_s: int | None = None
        self._waiting: dict[int, list[Notification]] = {}  # by channel
        self._told: set[int] = set()
        self._is_taken = False

    def note(self, outages: list[str], channels: Sequence[Channel], now_s: int, escalate_s: int) -> None:
        """The first channels hear after a minute. All hear if none of those takes it, or if it lasts."""
        if not outages:
            for channel_id in self._told:
                self._waiting.setdefault(channel_id, []).append(_RECOVERED)
            self._since_s, self._told, self._is_taken = None, set(), False
            return
        self._since_s = min(self._since_s or now_s, now_s)
        lasted_s = now_s - self._since_s - _REPORT_AFTER_S
        if lasted_s < 0:
            return
        is_for_all = lasted_s >= (escalate_s if self._is_taken else WIDEN_AFTER_S)
        for channel in channels if is_for_all else first_told(channels):
            if channel.id not in self._told:
                self._told.add(channel.id)
                message = Notification("Wirewatch is NOT watching the line", "\n".join(outages), urgent=True)
                self._waiting[channel.id] = [message]

    def waiting(self, channel_id: int) -> list[Notification]:
        return self._waiting.get(channel_id, [])[:1]

    def delivered(self, channel_id: int, notification: Notification) -> None:
        self._is_taken |= notification.urgent and bool(self._told)
        self._waiting[channel_id] = [each for each in self._waiting[channel_id] if each != notification]

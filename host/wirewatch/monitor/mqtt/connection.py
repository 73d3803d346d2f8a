"""The monitor's connection to the broker. Used by one thread, except for `echo`."""

import logging
import select
import socket
import ssl
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from wirewatch.durations import backoff_s
from wirewatch.errors import InputError
from wirewatch.monitor.mqtt.options import Endpoint
from wirewatch_core.topics import HEALTH, READINGS, topic

_log = logging.getLogger("wirewatch.monitor")

_KEEPALIVE_S = 30
_FIRST_RETRY_S = 0.02
# Short, since a broker that has lost the session drops readings until the monitor is back.
_LONGEST_RETRY_S = 0.25

# Beyond these, messages wait at the broker. Each pass costs a fixed time for each stack, so
# large passes work off a queue faster.
_INBOX_MESSAGES = 8000
_INBOX_BYTES = 1_000_000


class Arrival(NamedTuple):
    topic: str
    payload: bytes
    mid: int = 0
    qos: int = 0
    session: int = 0  # a message's id means nothing on a later connection
    deferred_id: int | None = None  # if it comes from the database, and not from the broker

    @property
    def sender(self) -> str:
        return self.topic.split("/")[1]


class BrokerConnection:
    """`problem` is None while subscribed. `refused` says that trying again will not help."""

    def __init__(self, endpoint: Endpoint, client_id: str) -> None:
        self.inbox: list[Arrival] = []
        self.problem: str | None = "not yet connected"
        self.refused = False
        self.full_since: float | None = None  # since then, messages have come faster than they were taken
        self.echo = threading.Event()
        self.address = f"{endpoint.host}:{endpoint.port}"
        self._echo_topic = topic(f"_{client_id}", "echo")
        self._echo_number = 0
        self._had_session = False
        self._inbox_bytes = self._session = 0
        self._retry_at, self._attempts = 0.0, 0
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, manual_ack=True
        )
        if endpoint.tls:
            try:
                client.tls_set_context(ssl.create_default_context(cadata=endpoint.ca_pem))
            except (ssl.SSLError, TypeError, ValueError):
                raise InputError("the broker's CA file holds no certificate in PEM form") from None
        if endpoint.username:
            client.username_pw_set(endpoint.username, endpoint.password)
        client.max_inflight_messages = 100
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = 0xFFFFFFFF
        # Messages stay unacknowledged until committed, and a broker's default allows only 20 of those.
        properties.ReceiveMaximum = 65_000
        client.connect_async(
            endpoint.host, endpoint.port, _KEEPALIVE_S, clean_start=False, properties=properties
        )

    def exchange(self, wait_s: float, waker: socket.socket) -> bool:
        """Wait for a message or for `waker`, and move what has come to the inbox. Return whether any has."""
        client = self._client
        if client.socket() is None and time.monotonic() >= self._retry_at:
            self._connect()
        connection: Any = client.socket()
        poller = select.poll()
        poller.register(waker, select.POLLIN)
        if connection is None:
            poller.poll(1000 * min(wait_s, max(0.0, self._retry_at - time.monotonic())))
            return False
        poller.register(connection, select.POLLIN * self._has_room() | select.POLLOUT * client.want_write())
        is_busy = self._has_room() and isinstance(connection, ssl.SSLSocket) and connection.pending() > 0
        if not is_busy:
            is_busy = any(source == connection.fileno() for source, _ in poller.poll(1000 * wait_s))
        while self._has_room():
            count = len(self.inbox)
            if client.loop_read() or len(self.inbox) == count:
                break
        client.loop_write()
        client.loop_misc()
        self.full_since = None if self._has_room() else self.full_since or time.monotonic()
        return is_busy or bool(self.inbox)

    def acknowledge(self, count: int) -> None:
        """Tell the broker that the first messages of the inbox are dealt with."""
        for arrival in self.inbox[:count]:
            self._inbox_bytes -= len(arrival.payload)
            if arrival.session == self._session:
                self._client.ack(arrival.mid, arrival.qos)
        del self.inbox[:count]

    def publish(self, to: str, payload: bytes, qos: int = 0) -> MQTTMessageInfo:
        return self._client.publish(to, payload, qos)

    def send_echo(self) -> None:
        """`echo` is set once all that the broker had before this is in the inbox."""
        self._echo_number += 1
        self.echo.clear()
        self.publish(self._echo_topic, b"%d" % self._echo_number, qos=1)

    def close(self) -> None:
        self._client.disconnect()

    def _has_room(self) -> bool:
        full = len(self.inbox) >= _INBOX_MESSAGES or self._inbox_bytes >= _INBOX_BYTES
        return not full or not self._client.is_connected()

    def _connect(self) -> None:
        self._session += 1
        try:
            self._client.reconnect()
            connection: Any = self._client.socket()
            with suppress(AttributeError):  # it may have been closed again already
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        except (OSError, UnicodeError) as error:
            self.refused = isinstance(error, ssl.SSLCertVerificationError)
            self.problem = str(
                getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error
            )
        self._retry_at = time.monotonic() + backoff_s(_FIRST_RETRY_S, _LONGEST_RETRY_S, self._attempts)
        self._attempts += 1

    def _on_connect(self, client: Client, _data: Any, flags: Any, code: ReasonCode, _properties: Any) -> None:
        self.refused = code.is_failure
        if code.is_failure:
            self.problem = f"it refused the monitor: {code}"
            return
        if flags.session_present:
            self.problem = None  # the answer to the subscription may come behind a long backlog
        elif self._had_session:
            _log.warning("The broker lost its queue. Devices will send again, but JSON loggers will not.")
        self._had_session = True
        client.subscribe([(topic("+", READINGS), 1), (topic("+", HEALTH), 1), (self._echo_topic, 1)])

    def _on_subscribe(
        self, _client: Client, _data: Any, _mid: int, codes: list[ReasonCode], _properties: Any
    ) -> None:
        self.refused = codes[0].is_failure
        self.problem = f"it refused the subscription: {codes[0]}" if self.refused else None
        self._attempts = 0

    def _on_disconnect(
        self, _client: Client, _data: Any, _flags: Any, code: ReasonCode, _properties: Any
    ) -> None:
        if not self.refused:
            self.problem = f"the connection was lost: {code}"

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        to, payload = message.topic, bytes(message.payload)
        self.inbox.append(Arrival(to, payload, message.mid, message.qos, self._session))
        self._inbox_bytes += len(payload)
        if to == self._echo_topic and payload == b"%d" % self._echo_number:
            self.echo.set()

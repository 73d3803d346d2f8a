"""The modem's side of a real MQTT connection. Every call returns once the broker has answered."""

import socket
import ssl
import time
from collections.abc import Callable
from typing import cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from wirewatch_core import topics

_TIMEOUT_S = 30.0
_SERVER_UNAVAILABLE = 3
# paho turns MQTT 3.1.1's return codes into those of MQTT 5.
_RETURN_CODES = {0: 0, 132: 1, 133: 2, 136: 3, 134: 4, 135: 5}


def tls_context(ca_pem: str | None, offers_ecdsa: bool) -> ssl.SSLContext:
    """Without a CA, any certificate is accepted. Names are not checked, as no manual promises it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.check_hostname = False
    if not offers_ecdsa:
        context.set_ciphers("ECDHE-RSA-AES128-SHA256:AES128-SHA")
    if ca_pem is None:
        context.verify_mode = ssl.CERT_NONE
    else:
        context.load_verify_locations(cadata=ca_pem)
    return context


class Bridge:
    """Raises OSError if the broker cannot be reached or fails verification."""

    def __init__(self, host: str, port: int, context: ssl.SSLContext | None) -> None:
        self._address = (host, port)
        self._context = context
        self._client: Client | None = None
        self._answers: list[int] = []
        self._messages: list[MQTTMessage] = []
        with socket.create_connection(self._address, _TIMEOUT_S) as connection:
            if context:
                context.wrap_socket(connection).close()

    def log_in(self, client_id: str, username: str | None, password: str | None) -> int:
        """Return the CONNACK code."""
        client = self._client = Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        client.username_pw_set(username, password)
        if self._context:
            client.tls_set_context(self._context)
        client.on_connect = lambda _, __, ___, reason, ____: self._answers.append(_RETURN_CODES[reason.value])
        client.on_subscribe = lambda _, __, ___, reasons, ____: self._answers.append(reasons[0].value)
        client.on_publish = lambda *_: self._answers.append(0)
        client.on_message = lambda _, __, message: self._messages.append(message)
        try:
            client.connect(*self._address, keepalive=0xFFFF)
        except OSError:
            return _SERVER_UNAVAILABLE
        cast(socket.socket, client.socket()).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        code = self._answer()
        return _SERVER_UNAVAILABLE if code is None else code

    def subscribe(self, topic: str, qos: int) -> int | None:
        """Return the granted QoS, or None if the link has failed."""
        assert self._client
        self._client.subscribe(topic, qos)
        return self._answer()

    def publish(self, topic: str, payload: bytes, qos: int, await_reply: bool) -> bool:
        assert self._client
        self._client.publish(topic, payload, qos)
        is_acknowledged = self._answer() is not None
        if is_acknowledged and await_reply:
            self._wait(lambda: any(message.topic.endswith(topics.REPLIES) for message in self._messages))
        return is_acknowledged

    def receive(self) -> list[MQTTMessage] | None:
        """Return what has arrived, or None if the link has failed."""
        if self._client and self._client.loop(0) != MQTTErrorCode.MQTT_ERR_SUCCESS and not self._messages:
            return None
        messages, self._messages = self._messages, []
        return messages

    def close(self) -> None:
        if self._client and (connection := self._client.socket()):
            connection.close()

    def _answer(self) -> int | None:
        self._wait(lambda: bool(self._answers))
        return self._answers.pop() if self._answers else None

    def _wait(self, is_done: Callable[[], bool]) -> None:
        assert self._client
        deadline = time.monotonic() + _TIMEOUT_S
        while not is_done() and time.monotonic() < deadline:
            if self._client.loop(0.1) != MQTTErrorCode.MQTT_ERR_SUCCESS:
                return

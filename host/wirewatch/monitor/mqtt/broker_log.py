"""Follows Mosquitto's log, which is the only place that tells of a failed TLS handshake."""

import logging
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_log = logging.getLogger("wirewatch.monitor")

_MAX_BYTES = 1_000_000
_TLS_ERROR = re.compile(r"error:\w+:SSL routines:\w*:([\w /-]+)")
_ROUTINE = re.compile(r"\d+: (New |Client |OpenSSL |Saving |Reloading )")
_DROPPED_LINK = "unexpected eof"
_ADVICE = {
    "no shared cipher": "The modem offers no cipher suite for this depot's kind of key.",
    "unknown ca": "The sender trusts another depot's CA. Flash the board from this depot.",
    "certificate": "The sender refused the broker's certificate. Check its CA, and --broker-address.",
    "wrong version number": "The sender does not use TLS.",
    "unsupported protocol": "The sender's TLS is older than version 1.2.",
}


@dataclass(frozen=True)
class FailedHandshakes:
    """A sender has no name until it logs in, and mobile networks share addresses, so these go by cause."""

    cause: str  # in OpenSSL's words
    count: int
    last_s: int

    @property
    def advice(self) -> str:
        return next((advice for words, advice in _ADVICE.items() if words in self.cause), "")


class BrokerLog:
    """One thread calls `follow`. Any may read `failed_handshakes`."""

    def __init__(self, path: Path) -> None:
        self.failed_handshakes: dict[str, FailedHandshakes] = {}
        self._path = path
        self._offset = 0
        self._cause: str | None = None  # of the line before

    def start(self) -> BinaryIO:
        """An empty log for a new broker. It appends, so that `follow` can empty the file again."""
        self._path.write_bytes(b"")
        self._offset = 0
        return self._path.open("ab")

    def follow(self) -> None:
        with suppress(OSError):
            if self._path.stat().st_size > self._offset:
                with self._path.open("r+b") as file:
                    file.seek(self._offset)
                    text = file.read(_MAX_BYTES)
                    whole = text[: text.rfind(b"\n") + 1]
                    self._offset += len(whole)
                    if self._offset > _MAX_BYTES and len(text) < _MAX_BYTES:
                        self._offset = file.truncate(0)
                for line in whole.decode(errors="replace").splitlines():
                    self._take(line)

    def last_error(self) -> str:
        with suppress(OSError):
            for line in reversed(self._path.read_text(errors="replace").splitlines()):
                if not _ROUTINE.match(line):
                    return line.partition(": ")[2]
        return "it gave no reason"

    def _take(self, line: str) -> None:
        """An error is on the line about its client, or on the line before it."""
        match, message = _TLS_ERROR.search(line), line.partition(": ")[2]
        earlier, self._cause = self._cause, None
        if match and message.startswith("OpenSSL Error"):
            self._cause = earlier or match[1]
        elif match and message.startswith("Client connection from"):
            self._count(match[1])
        elif earlier and message.startswith("Client <unknown>"):
            self._count(earlier)

    def _count(self, cause: str) -> None:
        if cause.startswith(_DROPPED_LINK):
            return
        before = self.failed_handshakes.get(cause)
        failed = FailedHandshakes(cause, before.count + 1 if before else 1, int(time.time()))
        self.failed_handshakes = self.failed_handshakes | {cause: failed}
        if not before:
            _log.warning("A TLS handshake with the broker failed: %s. %s", cause, failed.advice)

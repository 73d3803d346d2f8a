"""Which broker the monitor uses."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from wirewatch.errors import InputError
from wirewatch.monitor.store.broker_address import TLS_PORT

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": TLS_PORT}


@dataclass(frozen=True)
class BrokerOptions:
    """With no `url`, the monitor runs its own broker on `listen` and `port` (0 for any free one).

    `address` is the name or address by which devices reach the broker. It is remembered.
    """

    url: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    listen: str = "127.0.0.1"
    port: int = TLS_PORT
    address: str | None = None


@dataclass(frozen=True)
class Endpoint:
    """How the monitor itself connects."""

    host: str
    port: int
    tls: bool
    ca_pem: str | None  # None trusts the system's authorities
    username: str | None
    password: str | None = field(repr=False)


def external_endpoint(options: BrokerOptions) -> Endpoint:
    try:
        parts = urlsplit(options.url or "")
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
        if not parts.hostname:
            raise ValueError
    except (ValueError, KeyError):
        raise InputError("the broker must be mqtt://HOST:PORT or mqtts://HOST:PORT") from None
    ca_pem = options.ca_file.read_text(errors="replace") if options.ca_file else None
    username = options.username or (unquote(parts.username) if parts.username else None)
    password = options.password or (unquote(parts.password) if parts.password else None)
    return Endpoint(parts.hostname, port, parts.scheme == "mqtts" or bool(ca_pem), ca_pem, username, password)

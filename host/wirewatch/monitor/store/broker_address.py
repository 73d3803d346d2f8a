"""The address at which boards reach the broker."""

import re

from wirewatch.errors import InputError

TLS_PORT = 8883


def check_host(host: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9.:_-]{1,253}", host) or host.count(":") == 1:
        raise InputError(f"{host[:80]!r} is not a host name or address")
    return host

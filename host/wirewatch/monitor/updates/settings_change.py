"""Checks a change of settings before any board is offered it."""

import json
from collections.abc import Mapping

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from wirewatch.board_settings import parse_changes
from wirewatch.errors import InputError
from wirewatch.monitor.store.broker_address import check_host

_MAX_CA_BYTES = 4000  # with every other setting, within what a board accepts
_SECRET = ("apn_password", "sim_pin")


def encode_change(texts: Mapping[str, str], ca_pem: str | None) -> tuple[bytes, str]:
    """Return the file that boards fetch, and a label for it that shows no password or PIN."""
    changes = parse_changes(texts)
    if not changes and ca_pem is None:
        raise InputError("there is no setting to change")
    if "broker_host" in changes:
        check_host(str(changes["broker_host"]))
    certificates = None if ca_pem is None else _certificates_only(ca_pem)
    content = json.dumps({"settings": changes, "ca_pem": certificates}, sort_keys=True).encode()
    shown = [name if name in _SECRET else f"{name}={value}" for name, value in changes.items()]
    return content, ", ".join(shown + ["a new CA"] * bool(certificates))


def _certificates_only(text: str) -> str:
    """A PEM file may also hold a private key, which must not leave the server."""
    try:
        certificates = x509.load_pem_x509_certificates(text.encode(errors="replace"))
    except ValueError:
        raise InputError(
            "the CA holds no certificate in PEM form, which begins -----BEGIN CERTIFICATE-----"
        ) from None
    pem = b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)
    if len(pem) > _MAX_CA_BYTES:
        raise InputError(
            f"the CA has {len(pem)} bytes; the limit is {_MAX_CA_BYTES}. Give only the broker's root."
        )
    return pem.decode()

"""The depot's certificate authority, and the secrets derived from its one master key."""

import functools
import hmac
import ipaddress
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from wirewatch.errors import SetupError
from wirewatch.files import replacing

KEYS_FILE = "keys.pem"

_PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

# A depot may keep its CA for good, and a modem's clock may be unset.
_VALID_FROM = datetime(1970, 1, 2, tzinfo=UTC)
_VALID_UNTIL = datetime(2099, 12, 31, tzinfo=UTC)

# In the file, these lines come before the later CAs.
_IN_USE, _NEXT = b"# CA in use\n", b"# next CA\n"
_STEP = re.compile(rb"# renewal step (\d+)\n")  # the last line, once there has been one


class Keys:
    """One file holds the key and certificate of the first CA, and of any that replaces it.

    Every password is derived from the first key. Losing it means reflashing every device.

    The key is RSA, since some modems offer no ECDSA cipher suite. Release 0.1.0 made ECDSA keys, which stay.
    """

    def __init__(self, data_dir: Path) -> None:
        path = data_dir / KEYS_FILE
        try:
            parts, self.renewal_step = _read_parts(path)
            key = _load_key(parts[b""])
            in_use = parts.get(_IN_USE, parts[b""])
            self._key = cast(_PrivateKey, _load_key(in_use))
            self._certificate = x509.load_pem_x509_certificate(in_use)
            self.first_ca_pem = _certificate_pem(parts[b""])  # it tells this depot from others
            self.next_ca_pem = _certificate_pem(parts[_NEXT]) if _NEXT in parts else ""
            self.ca_pem = _certificate_pem(in_use) + self.next_ca_pem  # all that a client must trust
        except (FileNotFoundError, ValueError):
            raise SetupError(f"{path} is missing or damaged. Restore it from a backup.") from None
        if isinstance(key, rsa.RSAPrivateKey):
            self._master = key.private_numbers().d.to_bytes(key.key_size // 8)
        elif isinstance(key, ec.EllipticCurvePrivateKey):
            self._master = key.private_numbers().private_value.to_bytes(32)
        else:
            raise SetupError(f"{path} holds a kind of key that Wirewatch does not make")

    def password(self, name: str, nonce: str) -> str:
        return self._derive("password", name, nonce)[:16].hex()

    def update_key(self, name: str, nonce: str) -> bytes:
        return self._derive("update", name, nonce)

    def server_pem(self, hosts: list[str]) -> bytes:
        """A key of the CA's kind, and a certificate for a broker with these names and addresses."""
        key = _server_key(isinstance(self._key, rsa.RSAPrivateKey))
        # Some modems match only DNS names, even when they were given an address.
        names: list[x509.GeneralName] = [x509.DNSName(host) for host in hosts]
        names += [x509.IPAddress(address) for host in hosts if (address := ip_address(host))]
        certificate = (
            _builder(_name("Wirewatch broker"), self._certificate.subject, key)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
            .sign(self._key, hashes.SHA256())
        )
        return _pem(key, certificate)

    def _derive(self, purpose: str, name: str, nonce: str) -> bytes:
        return hmac.digest(self._master, f"{purpose}/{name}/{nonce}".encode(), "sha256")


def create_keys(data_dir: Path) -> None:
    _write_parts(data_dir, {b"": _new_ca()}, 0)


def add_next_ca(data_dir: Path) -> None:
    parts, step = _read_parts(data_dir / KEYS_FILE)
    _write_parts(data_dir, parts | {_NEXT: _new_ca()}, step + 1)


def use_next_ca(data_dir: Path) -> None:
    parts, step = _read_parts(data_dir / KEYS_FILE)
    _write_parts(data_dir, {b"": parts[b""], _IN_USE: parts[_NEXT]}, step + 1)


def _read_parts(path: Path) -> tuple[dict[bytes, bytes], int]:
    """Each CA's key and certificate, by the line before them, and how often the file has been changed."""
    text = path.read_bytes()
    first, *later = re.split(b"(%s|%s)" % (_IN_USE, _NEXT), _STEP.sub(b"", text))
    parts = {b"": first} | dict(zip(later[::2], later[1::2], strict=True))
    return parts, max(map(int, _STEP.findall(text)), default=0)


def _write_parts(data_dir: Path, parts: dict[bytes, bytes], step: int) -> None:
    ending = b"# renewal step %d\n" % step if step else b""
    with replacing(data_dir / KEYS_FILE, secret=True) as scratch:
        scratch.write_bytes(b"".join(line + part for line, part in parts.items()) + ending)


def _certificate_pem(part: bytes) -> str:
    return x509.load_pem_x509_certificate(part).public_bytes(serialization.Encoding.PEM).decode()


def _new_ca() -> bytes:
    key = _new_rsa_key()
    name = _name(f"Wirewatch CA {secrets.token_hex(4)}")
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        _builder(name, name, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .sign(key, hashes.SHA256())
    )
    return _pem(key, certificate)


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


@functools.lru_cache(maxsize=4)
def _load_key(pem: bytes) -> PrivateKeyTypes:
    """Checking an RSA key takes as long as making one."""
    return serialization.load_pem_private_key(pem, None)


def _new_rsa_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65_537, 2048)


@functools.cache
def _server_key(is_rsa: bool) -> _PrivateKey:
    """One for each run of the program, since an RSA key is slow to make."""
    return _new_rsa_key() if is_rsa else ec.generate_private_key(ec.SECP256R1())


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _builder(subject: x509.Name, issuer: x509.Name, key: _PrivateKey) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, _VALID_FROM, _VALID_UNTIL)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _pem(key: _PrivateKey, certificate: x509.Certificate) -> bytes:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)

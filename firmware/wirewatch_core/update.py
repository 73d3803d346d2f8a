"""Parameter updates, signed for one device with its own key (HMAC-SHA-256).

The counter must exceed that of every update the device has taken, so an old one cannot be replayed.
To roll back, send the old block under a new counter. An empty block selects the built-in parameters.
"""

import hashlib
import struct

from wirewatch_core.envelope import unwrap, wrap
from wirewatch_core.errors import FormatError

KEY_BYTES = 32

_KIND = b"P"
_COUNTER_BYTES = 4
_SIGNATURE_BYTES = 32
_HASH_BLOCK_BYTES = 64


def encode_update(device: str, key: bytes, counter: int, block: bytes) -> bytes:
    content = struct.pack(">I", counter) + block
    return wrap(_KIND, content + _sign(device, key, content))


def decode_update(device: str, key: bytes, message: bytes) -> tuple[int, bytes]:
    """Return the counter and the parameter block, if the message was signed for this device."""
    body = unwrap(message, _KIND, "parameter update", _COUNTER_BYTES + _SIGNATURE_BYTES)
    content, signature = body[:-_SIGNATURE_BYTES], body[-_SIGNATURE_BYTES:]
    # Comparing digests keeps the time taken from revealing how much of a guess was right.
    if hashlib.sha256(signature).digest() != hashlib.sha256(_sign(device, key, content)).digest():
        raise FormatError("parameter update is not signed for this device")
    return struct.unpack_from(">I", content)[0], content[_COUNTER_BYTES:]


def _sign(device: str, key: bytes, content: bytes) -> bytes:
    """RFC 2104, which MicroPython does not ship."""
    if len(key) != KEY_BYTES:
        raise FormatError(f"update key must be {KEY_BYTES} bytes, not {len(key)}")
    padded = key + bytes(_HASH_BLOCK_BYTES - KEY_BYTES)
    inner = hashlib.sha256(bytes(byte ^ 0x36 for byte in padded) + device.encode() + b"\0" + content)
    return hashlib.sha256(bytes(byte ^ 0x5C for byte in padded) + inner.digest()).digest()

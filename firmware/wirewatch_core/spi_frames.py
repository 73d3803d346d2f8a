"""The frames that the MCU and the gateware exchange over SPI, mode 0.

    MOSI  command, payload, CRC-32 | zeros      | zeros
    MISO  zeros                    | turnaround | status, payload, CRC-32

Numbers are little-endian. A command takes effect when chip select rises after the frame's last bit.
"""

import struct
from binascii import crc32

from wirewatch_core.errors import FormatError
from wirewatch_core.step import NETWORK_SIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_core.step import Words

IDENTITY = b"WW"
VERSION = 1  # of the frames and of the step's arithmetic

# The port needs six core clocks a bit. This leaves room for the FPGA's 24 MHz oscillator to run slow.
SPI_HZ = 3_000_000
TURNAROUND_BYTES = 2
CRC_BYTES = 4
_CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any message followed by its own

IDENTIFY = 1
LOAD_NETWORK = 2
READ_STATE = 3
RESTORE_STATE = 4
UPDATE = 5
SELF_TEST = 6  # an update from the zero state, which is then forgotten
CHANGING_COMMANDS = (LOAD_NETWORK, RESTORE_STATE, UPDATE)

# Bits of the status byte. Its high half counts the changing commands that have taken effect.
ACCEPTED = 1
NETWORK_LOADED = 2
CHANGES_SHIFT = 4
CHANGES_MASK = 15

# The `struct` codes of each payload.
INPUT_CODES = "hhhiiiihiBB"
STATE_CODES = "iiiii"
OUTPUT_CODES = "iiiB"
# Each command's request and reply payloads.
PAYLOADS = {
    IDENTIFY: ("<", "<2sB"),
    LOAD_NETWORK: (f"<{NETWORK_SIZE}h", "<"),
    READ_STATE: ("<", "<" + STATE_CODES),
    RESTORE_STATE: ("<" + STATE_CODES, "<"),
    UPDATE: ("<" + INPUT_CODES, "<" + STATE_CODES + OUTPUT_CODES),
    SELF_TEST: ("<" + INPUT_CODES, "<" + STATE_CODES + OUTPUT_CODES),
}


def request_size(command: int) -> int:
    return 1 + struct.calcsize(PAYLOADS[command][0]) + CRC_BYTES


def reply_size(command: int) -> int:
    return 1 + struct.calcsize(PAYLOADS[command][1]) + CRC_BYTES


def seal(first_byte: int, layout: str, values: "Words") -> bytes:
    """A request or a reply: the command or status, the packed values and the checksum of both."""
    body = bytes((first_byte,)) + struct.pack(layout, *values)
    return body + struct.pack("<I", crc32(body))


def is_intact(sealed: "bytes | bytearray") -> bool:
    return crc32(sealed) == _CRC_RESIDUE


def encode_request(command: int, values: "Words" = ()) -> bytes:
    """All that goes out on MOSI during the frame."""
    return seal(command, PAYLOADS[command][0], values) + bytes(TURNAROUND_BYTES + reply_size(command))


def decode_reply(command: int, received: "bytes | bytearray") -> "tuple[int, Words]":
    """The status and the values in all that came in on MISO during the frame."""
    reply = received[-reply_size(command) :]
    if not is_intact(reply):
        raise FormatError("the reply is missing or damaged")
    return reply[0], struct.unpack_from(PAYLOADS[command][1], reply, 1)

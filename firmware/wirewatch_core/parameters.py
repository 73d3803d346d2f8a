"""The parameter block: all that training teaches one device's filter.

Little-endian: b"WP", the format version, the settings as int32, the network as int16, and the CRC-32 of
what comes before. That CRC doubles as the block's version, so equal parameters have equal versions.
"""

import struct
from binascii import crc32

from wirewatch_core import step
from wirewatch_core.durations import DAY_S
from wirewatch_core.errors import FormatError

FORMAT_VERSION = 1

RATIO_ONE = 1 << 16  # slopes, gains and scales
LAG_COUNT = 4
DRIFT_COUNT = 12

PAPER_METHOD = 0
REFERENCE_CC = 1
REFERENCE_LENGTH = 2
DAY_START_S = 3
X1_SCALE = 4
X2_SCALE = 5
VIBRATION_GAIN = 6
WIND_DEFLECTION = 7
TRAIN_DEFLECTION = 8
TRAIN_HEAT = 9
FRICTION = 10
LAG_SLOPES = 11
DRIFTS = LAG_SLOPES + LAG_COUNT
SETTING_COUNT = DRIFTS + DRIFT_COUNT

# The name, lowest and highest value and count of each setting. Within them no product passes 63 bits.
SETTING_FIELDS = (
    ("paper_method", 0, 1, 1),
    ("reference_cc", -4500, 9000, 1),  # the straight line passes through this temperature ...
    ("reference_length", -step.LENGTH_MAX, step.LENGTH_MAX, 1),  # ... and this length
    ("day_start_s", 0, DAY_S - 1, 1),  # where the time-of-day input wraps, in seconds after midnight UTC
    ("x1_scale", 0, 16 * RATIO_ONE, 1),  # network input per K
    ("x2_scale", 0, 16 * RATIO_ONE, 1),  # network input per K; in the paper's method, per 256 mm
    ("vibration_gain", 0, 64 * RATIO_ONE, 1),  # turns vibration into the scatter of a reading
    ("wind_deflection", 0, 64 * RATIO_ONE, 1),  # how far the rope over-reads for steady vibration ...
    ("train_deflection", 0, 256 * RATIO_ONE, 1),  # ... and after a sudden rise in it
    ("train_heat", 0, 256 * RATIO_ONE, 1),  # how far traction current lengthens the wire after such a rise
    ("friction", 0, 500 * step.LENGTH_PER_MM, 1),  # half the pulleys' dead band
    ("lag_slope", -1000 * RATIO_ONE, 1000 * RATIO_ONE, LAG_COUNT),  # mm per K of each smoothed temperature
    ("drift", 0, step.VARIANCE_MAX, DRIFT_COUNT),  # Q per 30 s, for each two hours from day_start_s
)

_MAGIC = b"WP"
_LAYOUT = f"<{SETTING_COUNT}i{step.NETWORK_SIZE}h"
_HEADER_BYTES = 3
BLOCK_BYTES = _HEADER_BYTES + 4 * SETTING_COUNT + 2 * step.NETWORK_SIZE + 4


class Parameters:
    """Checked settings and network words. Version 0 is the built-in default."""

    def __init__(self, settings: "list[int]", network: "list[int]", version: int) -> None:
        self.settings = settings
        self.network = network
        self.version = version


def _check(settings: "list[int]", network: "list[int]") -> None:
    if len(settings) != SETTING_COUNT:
        raise FormatError(f"a parameter block has {SETTING_COUNT} settings, not {len(settings)}")
    step.check_fields(settings, SETTING_FIELDS)
    step.check_network(network)


def encode(settings: "list[int]", network: "list[int]") -> bytes:
    _check(settings, network)
    body = _MAGIC + bytes((FORMAT_VERSION,)) + struct.pack(_LAYOUT, *(settings + network))
    return body + struct.pack("<I", crc32(body))


def decode(block: bytes) -> Parameters:
    """Raise FormatError unless `block` is whole, undamaged and safe to run."""
    if len(block) < _HEADER_BYTES or block[:2] != _MAGIC:
        raise FormatError("not a parameter block")
    if block[2] != FORMAT_VERSION:
        raise FormatError(f"parameter block has format {block[2]}; this release reads {FORMAT_VERSION}")
    if len(block) != BLOCK_BYTES:
        raise FormatError(f"a parameter block has {BLOCK_BYTES} bytes, not {len(block)}")
    checksum = struct.unpack("<I", block[-4:])[0]
    if checksum != crc32(block[:-4]):
        raise FormatError("parameter block fails its checksum")
    words = list(struct.unpack(_LAYOUT, block[_HEADER_BYTES:-4]))
    settings, network = words[:SETTING_COUNT], words[SETTING_COUNT:]
    _check(settings, network)
    return Parameters(settings, network, checksum)


def default() -> Parameters:
    """For an untrained device: no curve, and enough drift to follow the weights without one."""
    settings = [0] * DRIFTS + [2 * step.VARIANCE_PER_MM2] * DRIFT_COUNT
    settings[VIBRATION_GAIN] = RATIO_ONE
    widths = [[step.INVERSE_WIDTH_ONE] * 3] * 3
    no_rules = [0] * step.RULE_COUNT
    network = step.pack_network([[0] * 3] * 3, widths, [[0] * 4] * step.RULE_COUNT, no_rules, 0, 1)
    return Parameters(settings, network, 0)

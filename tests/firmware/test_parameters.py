import struct
from binascii import crc32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wirewatch.settings import FilterSettings
from wirewatch_core import parameters
from wirewatch_core.errors import FormatError

SETTINGS = FilterSettings(
    reference_c=12.5,
    reference_mm=1234.5,
    lag_slopes_mm_per_k=(1.5, 20.25, -3.0, 0.5),
    drifts_mm2=tuple(index / 4 for index in range(12)),
    day_start_s=7200,
    x1_scale=0.125,
    x2_scale=0.5,
    vibration_gain=1.25,
    wind_deflection=2.5,
    train_deflection=4.0,
    train_heat=16.0,
    friction_mm=9.0,
)
BLOCK = SETTINGS.block()


def test_every_setting_comes_back_from_its_block():
    assert FilterSettings.of_parameters(parameters.decode(BLOCK)) == SETTINGS


def test_a_change_to_any_byte_is_refused():
    for index in range(len(BLOCK)):
        with pytest.raises(FormatError):
            parameters.decode(BLOCK[:index] + bytes([BLOCK[index] ^ 0x10]) + BLOCK[index + 1 :])


@pytest.mark.parametrize(
    ("block", "cause"),
    [(b"", "not a parameter block"), (BLOCK[:-1], "bytes, not"), (b"WP\x02" + BLOCK[3:], "has format 2")],
)
def test_the_error_names_the_cause(block, cause):
    with pytest.raises(FormatError, match=cause):
        parameters.decode(block)


@settings(derandomize=True, deadline=None)
@given(st.integers(3, len(BLOCK) - 8), st.binary(min_size=4, max_size=4))
def test_a_block_with_a_good_checksum_is_in_range_or_refused(index, patch):
    body = BLOCK[:index] + patch + BLOCK[index + 4 : -4]
    block = body + struct.pack("<I", crc32(body))
    try:
        decoded = parameters.decode(block)
    except FormatError as error:
        assert "must be from" in str(error)  # noqa: PT017
    else:
        assert parameters.encode(decoded.settings, decoded.network) == block

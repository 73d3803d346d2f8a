import base64
import hmac
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wirewatch.firmware import board_files
from wirewatch.firmware_image import FirmwareImage
from wirewatch_core import formats, replies, transfer
from wirewatch_core.batch import Batch, decode_batch, encode_batch, is_batch
from wirewatch_core.envelope import unwrap, wrap
from wirewatch_core.errors import FormatError
from wirewatch_core.health import FIELDS, decode_health, encode_health
from wirewatch_core.reading import CHANNELS
from wirewatch_core.settings import BoardSettings
from wirewatch_core.units import MISSING
from wirewatch_core.update import decode_update, encode_update

KEY = bytes(range(32))
SETTINGS = {
    "version": 1,
    "device": "mast-12",
    "installed_s": 1_800_000_000,
    "update_key": KEY.hex(),
    "broker_host": "depot.example",
    "username": "mast-12",
    "password": "secret",
}
READINGS = [
    (1_800_000_030, 2134, 55, 120_000, 300, 119_934, 4),
    (1_800_000_060, MISSING, MISSING, 119_000, 0, 7, 0),
]

# Written by release 0.1.0. Every later release must read them.
BATCH_1 = b"B1AAAABQAAAAngxQgG+pCd6RqsIW6A0w7YBPzRDgh4q6GAgATtgICABM8P1wTt0Q5oA+uX"
STORED_1 = b"S1AAAABQABEXKsE1fr"
UPDATE_1 = b"P1AAAAA2Jsb2NrbryC0F9iRb9+Xko16xWwIdt1KfAJ+MCyWIw/vk7Q/gQgrzWH"
HEALTH_1 = b'{"token":7,"signal_dbm":-77,"supply_low":false,"fpga":"ok","version":1}'
# Written by release 0.2.0.
BATCH_2 = b"B2AAAABQoAAAAJAAAACuDFCAb6kJ3pGqwhboDTDtgE/NEODhASCAJ6q6GAgATtgICABM8P1wTt0Q4AAAAAAhlpX2U"
UPDATE_2 = b"P2BAAAAANibG9ja81F+oZAg6U5F5zQ9NnAIUH1wkG3Hsa2XQ5tLoHHZd7mQkkyUA"
OFFER_1 = (
    b"O1AAAAAwEAABOIAAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh9waWNvLWljZS9tcHk2iSeYS6OlzOfJvuVOi5AR2iMw7It"
    b"JgN7L6ku5pO88ivGQ2uPS"
)
REQUEST_1 = b"G1AAECAwQFBgcAAAQAAgAfzzkR"
PIECE_1 = b"D1AAECAwQFBgcAAAQAZGF0YYE9n74"
IMAGE_1 = bytes.fromhex(
    "5757463100020000005406c0f5c300000013d77e09f028cfab562a4b2d2acecccf53b25232d43350d251ca482c4a294f2c4a050a"
    "146426e7eb6626a7eae716549a01a5d2f28b72134b8a95acaa6b75940a124b3280cc6825fde2c4dc829c54bd824aa5d85a001caf"
    "1a7c28cf73f40b0e770d52b0553031020011e202b4"
)

DECODERS = {
    OFFER_1: lambda message: transfer.decode_offer("mast-12", KEY, message),
    REQUEST_1: transfer.decode_request,
    BATCH_1: decode_batch,
    BATCH_2: decode_batch,
    STORED_1: replies.decode_reply,
    UPDATE_1: lambda message: decode_update("mast-12", KEY, message),
}

values = st.integers(MISSING, -MISSING)
readings = st.tuples(st.integers(0, 2**32 - 1), values, values, values, values, values, st.integers(0, 255))


def test_version_1_messages_still_open():
    assert vars(decode_batch(BATCH_1)) == vars(Batch(5, 70_000, {1: 9}, READINGS, dropped=3))
    assert replies.decode_reply(STORED_1) == (replies.STORED, 5, 70_002)
    assert decode_update("mast-12", KEY, UPDATE_1) == (1, 3, b"block")
    health = {"token": 7, "signal_dbm": -77, "supply_low": False, "fpga": "ok"}
    health["formats"] = dict.fromkeys(formats.FIRST_RELEASE, 1)
    assert decode_health(HEALTH_1) == dict.fromkeys(FIELDS) | health


def test_version_1_updates_still_open(board):
    offer = transfer.decode_offer("mast-12", KEY, OFFER_1)[1]
    assert vars(offer) == vars(transfer.UpdateOffer(3, transfer.FIRMWARE, 5000, KEY, "pico-ice/mpy6"))
    assert transfer.decode_offer("mast-13", KEY, OFFER_1) == (3, None)
    assert transfer.decode_request(REQUEST_1) == ("0001020304050607", 1024, 512)
    assert transfer.decode_piece(PIECE_1) == ("0001020304050607", 1024, b"data")
    image = FirmwareImage.parse(IMAGE_1, "the sample")
    board.write_files(board_files(image, SETTINGS, "", None))
    assert board.execute("print(open('/lib/sample.py').read())").strip() == "b'ANSWER = 42'"


def test_version_2_messages_still_open():
    readings = [(*reading, 7, 8, 9, 1) for reading in READINGS]
    assert vars(decode_batch(BATCH_2)) == vars(Batch(5, 70_000, {2: 9, 4: 10}, readings, dropped=3))
    assert decode_update("mast-12", KEY, UPDATE_2) == (4, 3, b"block")


def test_channel_1_alone_keeps_to_version_1():
    assert encode_batch(decode_batch(BATCH_1)) == BATCH_1
    assert encode_update("mast-12", KEY, 3, b"block") == UPDATE_1


def test_an_update_cannot_be_turned_into_one_for_another_channel():
    body = unwrap(UPDATE_2, b"P", formats.PARAMETER_UPDATE, 0)
    for changed, version in ((b"\2" + body[1:], 2), (body[1:], 1), (body, 1)):
        with pytest.raises(FormatError, match="not signed"):
            decode_update("mast-12", KEY, wrap(b"P", formats.PARAMETER_UPDATE, changed, version))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(readings, min_size=1, max_size=9), st.sets(st.sampled_from(CHANNELS), min_size=1), st.data())
def test_any_readings_survive_the_round_trip(readings, channels, data):
    sequence, urgent = data.draw(st.integers(0, 2**31)), data.draw(st.booleans())
    wide = [
        reading + sum((data.draw(st.sampled_from(readings))[3:] for _ in range(len(channels) - 1)), ())
        for reading in readings
    ]
    versions = {channel: 2**32 - channel for channel in channels}
    batch = Batch(2**32 - 1, sequence, versions, wide, sequence // 2, urgent)
    message = encode_batch(batch)
    assert vars(decode_batch(message)) == vars(batch)
    assert message.isascii()
    assert is_batch(message)


def test_an_upload_in_a_gale_takes_at_most_16_bytes_a_reading():
    draw = random.Random(1).randrange
    readings = [
        (1_800_000_000 + 30 * n, 900 + draw(20), 80, 500_000 + draw(8000), draw(8000), 500_000 + draw(900), 0)
        for n in range(10)
    ]
    assert len(encode_batch(Batch(2**32 - 1, 10_000_000, {1: 2**32 - 1}, readings))) <= 160


@pytest.mark.parametrize("message", DECODERS)
def test_every_cut_and_changed_character_is_refused(message):
    for at in range(len(message)):
        changed = message[:at] + (b"A" if message[at] > 90 else b"z") + message[at + 1 :]
        for damaged in (message[:at], changed):
            with pytest.raises(FormatError):
                DECODERS[message](damaged)


@pytest.mark.parametrize("message", DECODERS)
def test_a_newer_format_is_named(message):
    with pytest.raises(FormatError, match=r"format version 3, but this release reads versions? 1"):
        DECODERS[message](message[:1] + b"3" + message[2:])


@pytest.mark.parametrize(
    ("numbers", "cause"),
    [
        (b"\0\0", "no reading"),
        (b"\0\0\0\0", "middle of a reading"),
        (b"\0\0\x80", "middle of a number"),
        (b"\x80" * 9, "overlong"),
        (b"\0\x02" + bytes(6), "dropped count"),
        (b"\0\0\x03" + bytes(5), "time or flags"),
        (b"\0\0\0\xff\xff\xff\xff\x7f" + bytes(4), "value out of range"),
        (bytes(2000), "over the limit"),
    ],
)
def test_a_malformed_batch_with_a_good_checksum_is_refused(numbers, cause):
    with pytest.raises(FormatError, match=cause):
        decode_batch(wrap(b"B", formats.BATCH, bytes(8) + numbers, 1))


def test_the_signature_is_the_standard_hmac():
    body = base64.b64decode(encode_update("mast-12", KEY, 3, b"block")[2:] + b"==")
    assert body[-36:-4] == hmac.digest(KEY, b"mast-12\0\0\0\0\3block", "sha256")


@pytest.mark.parametrize(("device", "key"), [("mast-13", KEY), ("mast-12", KEY[::-1])])
def test_an_update_is_good_for_one_device_only(device, key):
    with pytest.raises(FormatError, match="not signed for this device"):
        decode_update(device, key, UPDATE_1)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"\xff", "not JSON"),
        (b"[" * 1400, "not JSON"),
        (b"[]", "not a JSON object"),
        (b'{"version":2}', "format version 2"),
        (b'{"version":1}', "no token"),
        (encode_health({"token": 1, "stacks": [[9, "ok", 0, 0]]}), "must each list a channel"),
        (encode_health({"token": 1, "stacks": [[2, "ok", "x", 0]]}), "parameter_version must be of type"),
        (encode_health({"token": 1, "queued": "many"}), "queued must be of type int"),
        (encode_health({"token": 1, "queued": 10**30}), "queued is out of range"),
    ],
)
def test_a_malformed_health_report_is_refused(message, cause):
    with pytest.raises(FormatError, match=cause):
        decode_health(message)


def test_version_1_settings_open_with_their_defaults():
    opened = BoardSettings(json.loads(json.dumps(SETTINGS)))
    assert (opened.period_s, opened.upload_s, opened.broker_port, opened.update_key) == (30, 300, 8883, KEY)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "format version 2"),
        ({"period_s": 0}, "period_s must be a whole number from 1 to 600"),
        ({"period_s": 601}, "period_s"),
        ({"perod_s": 30}, "unknown setting perod_s"),
        ({"apn": 'net"\rAT+QFDEL="*'}, "apn must be printable ASCII"),
        ({"password": "pässword"}, "password must be printable ASCII"),
        ({"device": "a/#"}, "must not contain"),
        ({"broker_host": ""}, "broker_host is missing"),
        ({"update_key": "0g" * 32}, "64 hexadecimal digits"),
        ({"encoder": "laser"}, "incremental or modbus"),
        ({"stacks": {"5": "a"}}, "one or more of channels 1, 2, 3, 4"),
        ({"stacks": {"1": "a", "2": "b"}, "encoder": "incremental"}, "must be modbus on a board with 2"),
        ({"stacks": {"1": "a", "2": "b"}, "modbus_unit_2": 1}, "two encoders have modbus_unit 1"),
        ({"drum_um_2": 1}, "drum_um_2 must be a whole number"),
        ({"drum_um_5": 100_000}, "unknown setting drum_um_5"),
        ({"modbus_parity": "mark"}, "none or even or odd"),
    ],
)
def test_wrong_settings_are_refused_by_name(change, cause):
    with pytest.raises(FormatError, match=cause):
        BoardSettings(SETTINGS | change)

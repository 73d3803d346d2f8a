"""Firmware and settings over the air, on the virtual board."""

import json
import random
from itertools import pairwise

import pytest

from tests.firmware.rig import KEY, START_S
from wirewatch.firmware import INSTALLED_SOURCE, build_image, compile_module, compiled_firmware
from wirewatch.firmware_image import FirmwareImage
from wirewatch.monitor.store.credentials import Keys, create_keys
from wirewatch_core import formats, layout, transfer
from wirewatch_core.reading import DISPLACEMENT, TIME
from wirewatch_sim.fpga import Fpga, blank_bitstream
from wirewatch_sim.patched_firmware import (
    CRASHES_LATER,
    GOES_OFFLINE_LATER,
    HANGS,
    LEAKS,
    STALLS,
    STAYS_OFFLINE,
    patched,
)

FIX = "\nFIXED = True\n"
HOLDS_THE_HEAP = """
import gc
def details(self, details=BoardHealth.details, hoard=[]):
    while (gc.collect(), gc.mem_free())[1] > 22_000:
        hoard.append(bytes(500))
    return details(self)
BoardHealth.details = details
"""


@pytest.fixture
def rig(make_rig):
    rig = make_rig(fpga=Fpga(), bitstream=blank_bitstream())
    rig.run(70)
    rig.first_image = rig.health["image"]
    return rig


def fix(code=FIX):
    return patched(code, blank_bitstream())


def whole_new_firmware():
    """No member is the present one, and the bitstream is of the full size and cannot be compressed."""
    changes = {path: code + b"new" for path, code in compiled_firmware().items()}
    return build_image((blank_bitstream() + random.Random(1).randbytes(104_090))[:104_090], changes=changes)


def offer_settings(rig, ca_pem=None, **changes):
    rig.offer(json.dumps({"settings": changes, "ca_pem": ca_pem}).encode(), transfer.SETTINGS)


def longest_gap_s(rig):
    """Between readings, once all have arrived. Their temperatures show when they were really taken."""
    rig.run(400)
    sequences = sorted(sequence for _, sequence in rig.monitor.stored)
    assert sequences == list(range(len(sequences)))
    assert not rig.monitor.conflicts
    assert rig.monitor.readings[-1][TIME] > rig.simulation.clock() - 340
    return max(later[TIME] - earlier[TIME] for earlier, later in pairwise(rig.monitor.readings))


def test_a_one_module_fix_costs_under_20_kb_and_leaves_no_gap(rig):
    source = (INSTALLED_SOURCE / "wirewatch_device/uplink.py").read_text() + FIX
    changes = {"/lib/wirewatch_device/uplink.mpy": compile_module("uplink.py", source)}
    image = build_image(blank_bitstream(), changes=changes)
    before = rig.board.modem.mqtt.air_bytes
    rig.offer(image.content)
    report = rig.outcome()
    assert (report["install_stage"], report["image"], report["reset_cause"]) == (
        "accepted",
        image.id,
        "update",
    )
    assert rig.board.modem.mqtt.air_bytes - before <= 20_000
    assert longest_gap_s(rig) <= 30
    assert {reading[DISPLACEMENT] for reading in rig.monitor.readings} == {120_000}
    rig.board.cut_power()
    rig.run(60)
    assert (rig.health["reset_cause"], rig.health["image"]) == ("power", image.id)


def test_a_full_update_costs_under_400_kb_resumes_and_lets_an_urgent_reading_go_first(rig):
    image, mqtt = whole_new_firmware(), rig.board.modem.mqtt
    before = mqtt.air_bytes
    rig.offer(image.content)
    rig.run(10)
    rig.displacement_mm += 500
    rig.run(16)
    assert rig.monitor.readings[-1][DISPLACEMENT] == pytest.approx(170_000, abs=10)
    mqtt.drop(reason=1)
    rig.run(20)
    assert 0 < rig.monitor.requests[-1][0] < len(image.content) - 10_000
    rig.board.cut_power()
    assert rig.outcome()["image"] == image.id
    fetched = sum(
        size for _, size in rig.monitor.requests if size > 1
    )  # one byte asks if it is still offered
    assert fetched <= len(image.content) + 4 * transfer.PIECE_BYTES
    assert mqtt.air_bytes - before <= 400_000


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("\nraise ValueError('früh')", "it crashed: ValueError: fr??h"),
        ("\nimport sys; sys.exit()", "it crashed: SystemExit"),
        (HANGS, "it hung"),
        (STALLS, "it crashed: FrozenError: Sampler"),
        (LEAKS, "it crashed: MemoryError"),
        (STAYS_OFFLINE, "it did not hear from the monitor"),
        ("\nUpdater.take_offer = lambda *_: None", "it did not hear from the monitor"),
        (
            "\nUpdater.work = lambda *_: iter(())\nUpdater.trial_failure = lambda *_: None",
            "it did not finish",
        ),
        ("\nUplink._send_batch = None", "it crashed: TypeError"),
        ("\nClock.stamp = lambda _: None", "it crashed: FrozenError: Sampler"),
        (HOLDS_THE_HEAP, "it leaves only"),
        ("\nlayout.BITSTREAM = '/none'", "the fpga stopped working: no bitstream"),
    ],
    ids=[
        "raises",
        "exits",
        "hangs",
        "stalls",
        "leaks",
        "mute",
        "deaf",
        "endless",
        "cannot send",
        "no readings",
        "greedy",
        "no fpga",
    ],
)
def test_a_broken_firmware_is_rolled_back_and_the_cause_reported(rig, code, cause):
    rig.offer(fix(code).content)
    report = rig.outcome()
    assert (report["install_stage"], report["image"]) == ("rolled back", rig.first_image)
    assert report["install_failure"].startswith(cause)
    assert longest_gap_s(rig) <= 30 + 20  # the period that was cut short, and the pause


def test_a_firmware_that_cannot_read_the_encoder_goes_back_after_three_readings(rig):
    rig.offer(
        fix("\nfrom wirewatch_device.sensors.rope import Rope\nRope.sample = lambda rope: None").content
    )
    assert rig.outcome(150)["install_failure"] == "the encoder stopped working: no answer"


def test_a_firmware_that_keeps_crashing_after_its_trial_is_rolled_back_too(rig):
    rig.offer(fix(CRASHES_LATER).content)
    assert rig.outcome()["install_stage"] == "accepted"
    rig.run(2 * 3600)
    assert (rig.health["install_stage"], rig.health["image"]) == ("rolled back", rig.first_image)
    assert "3 times in a row after its trial: OSError" in rig.health["install_failure"]


@pytest.mark.parametrize(
    ("code", "hours"),
    [("", 12), ("Updater.should_swap_versions = lambda _: False", 15)],
    ids=["in order", "forced"],
)
def test_a_firmware_that_loses_contact_after_its_trial_is_rolled_back(rig, code, hours):
    rig.offer(fix(GOES_OFFLINE_LATER + code).content)
    assert rig.outcome()["install_stage"] == "accepted"
    rig.run(hours * 3600 + 300)
    assert len(rig.board.boots) == 2
    rig.run(1200)
    assert (rig.health["install_stage"], rig.health["image"]) == ("rolled back", rig.first_image)
    assert rig.health["install_failure"] == "it had no contact with the monitor for 12 hours"
    assert longest_gap_s(rig) <= (60 if code else 30)
    state = rig.board.execute(f"print(open({layout.BOOT_STATE!r}).read())")
    assert json.loads(state)["fallback"] is None  # so the broken one never gets another turn


def test_a_good_firmware_comes_back_when_the_former_one_has_no_contact_either(rig):
    rig.offer(fix().content)
    assert rig.outcome()["install_stage"] == "accepted"
    rig.faults.no_coverage = True
    rig.run(6 * 3600 + 60)
    rig.board.cut_power()  # the hours so far still count
    rig.run(12 * 3600)
    rig.faults.no_coverage = False
    rig.run(1800)
    assert [boot.ending for boot in rig.board.boots] == ["reset", "power", "reset", "reset", None]
    report = rig.health
    assert (report["install_stage"], report["install_failure"], report["image"]) == (
        "accepted",
        None,
        fix().id,
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [("broker_host", "name not found"), ("ca_pem", "certificate is wrong")],
)
def test_a_wrong_address_or_ca_is_undone(rig, tmp_path, change, cause):
    rig.run(70)
    create_keys(tmp_path)
    offer_settings(rig, **{change: Keys(tmp_path).ca_pem if change == "ca_pem" else "wrong.invalid"})
    report = rig.outcome()
    assert report["install_stage"] == "rolled back"
    assert cause in report["install_failure"]
    assert longest_gap_s(rig) <= 30
    assert len(rig.board.modem.start_times_ms) == 3


def test_a_wrong_apn_on_trial_delays_news_of_a_fall_by_under_two_minutes(rig):
    rig.board.modem.known_apns = {"internet"}
    offer_settings(rig, apn="wrong")
    rig.run(40)
    assert len(rig.board.boots) == 2
    rig.displacement_mm += 500
    rig.run(110)
    assert rig.monitor.readings[-1][DISPLACEMENT] == pytest.approx(170_000, abs=10)
    assert "could not send an urgent reading" in rig.health["install_failure"]


def test_new_settings_and_a_new_ca_stay_through_a_later_firmware_update(rig, broker, tmp_path):
    create_keys(tmp_path)
    both = Keys(tmp_path).ca_pem + broker.ca_pem
    offer_settings(rig, both, apn="new", period_s=20)
    assert rig.outcome()["install_stage"] == "accepted"
    rig.offer(fix().content)
    report = rig.outcome()
    assert (report["install_stage"], report["period_s"], rig.board.modem.apn) == ("accepted", 20, "new")
    assert list(rig.board.modem.files.values()) == [both.encode()]


def test_what_is_forged_stale_foreign_or_unreadable_is_refused_without_a_restart(rig):
    def refusal():
        return rig.outcome(200)["offer_refusal"]

    content = fix().content
    rig.offer(content, key=KEY[::-1])
    assert refusal() == "it is not signed for this board"
    rig.offer(content, counter=START_S - 1)
    assert "it is stale" in refusal()
    rig.offer(content, hardware="pico2-ice/mpy6")
    assert refusal() == "it is for pico2-ice/mpy6, but this board is pico-ice/mpy6"
    rig.offer(bytes(300_000))
    assert "too large" in refusal()
    assert not rig.monitor.requests

    rig.offer(content)
    rig.monitor.files = dict.fromkeys(rig.monitor.files, fix("\nFIXED = None\n").content + bytes(9))
    assert refusal() == "what arrived is not what was signed"
    later = formats.VERSIONS | {formats.QUEUE: (3, 3)}
    rig.offer(FirmwareImage.pack(compiled_firmware(), "9.0", later).content)
    assert refusal() == "it cannot read this board's queue, of format version 2"
    offer_settings(rig, drum_um=100_000)
    assert "changes only by cable" in refusal()
    rig.offer(b"[]", transfer.SETTINGS)
    assert refusal().startswith("TypeError")
    assert len(rig.board.boots) == 1
    listing = rig.board.execute(f"import os; print(*os.listdir({layout.VERSIONS!r}))")
    assert listing.split() == [rig.first_image]


def test_a_withdrawn_update_stops_and_a_later_one_takes_its_place(rig):
    rig.offer(whole_new_firmware().content)
    rig.run(10)
    rig.monitor.offer, rig.monitor.files = None, {}
    rig.run(5)
    asked = len(rig.monitor.requests)
    rig.run(300)
    assert len(rig.monitor.requests) == asked
    rig.offer(whole_new_firmware().content)
    rig.run(10)
    rig.offer(fix().content)
    assert rig.outcome()["image"] == fix().id


def test_an_update_gets_through_a_port_that_loses_bytes_and_repeats_lines(rig):
    rig.faults.lost_share, rig.faults.twice, rig.faults.chatter = 0.02, True, True
    rig.offer(whole_new_firmware().content)
    assert rig.outcome(3 * 3600)["install_stage"] == "accepted"

"""A board of release 0.1.0. That release wrote the sample file system, in four hours without coverage."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from tests.host.flash.bench import present_code_digests
from wirewatch.flash.enrolment import enrolment_settings
from wirewatch.training import train
from wirewatch_core import layout
from wirewatch_core.units import ZERO_SET
from wirewatch_sim.line.line import simulate
from wirewatch_sim.line.scenario import Scenario

UNSENT = 718
FLASHED_S = 1_790_000_000


@pytest.fixture
def released(bench):
    sample = Path(__file__).with_name("release-0.1.0.littlefs.xz")
    bench.board.image.write_bytes(lzma.decompress(sample.read_bytes()))
    return bench


def test_one_flash_brings_it_to_the_new_layout_with_its_queue_zero_and_settings(released):
    bench = released
    assert "Run `wirewatch flash` once" in bench.commission(status=1)
    assert "not changed" in bench.flash()
    bench.rope_mm += 25
    bench.run(400)
    readings = bench.readings()
    assert readings["time_s"][:UNSENT].tolist() == list(
        range(FLASHED_S + 20, FLASHED_S + 20 * UNSENT + 1, 20)
    )
    assert readings["displacement_mm"][:UNSENT] == pytest.approx(1203, abs=0.1)
    assert np.flatnonzero(readings["flags"] & ZERO_SET).tolist() == [0]
    assert readings["displacement_mm"][-1] == pytest.approx(1228, abs=0.1)
    assert (bench.health()["period_s"], bench.board.modem.apn) == (20, "iot.example")
    assert bench.code_digests() == present_code_digests()
    assert "/wirewatch.bin" not in bench.digests()


def test_without_a_flash_it_keeps_reporting_and_taking_parameters(released):
    bench = released
    enrolment = bench.depot.boards.enrol("w01", by="test")
    settings = json.loads(bench.evaluate(f"read({layout.SETTINGS!r}, -1)")) | enrolment_settings(enrolment)
    files = {layout.SETTINGS: json.dumps(settings).encode(), layout.CA: enrolment.ca_pem.encode()}
    bench.board.write_files(files | {layout.MODEM_STARTS: b""})
    line = simulate(Scenario(seed=3, devices=1, sheltered=True, training_days=2, watch_days=1, faults=()))
    [model] = train(line.healthy(), line.sites).models.values()
    bench.depot.models.ship(bench.depot.models.add({"w01": model}, by="test"), by="test")
    bench.monitor.catch_up()
    bench.run(400)
    assert len(bench.readings()) > UNSENT
    assert bench.readings()["parameter_version"][-1] == model.version
    assert bench.health()["firmware"] == "0.1.0"
    assert bench.health()["formats"]["batch"] == 1
    assert "offer" not in bench.health()["formats"]

import json
import math
import random
import subprocess

import numpy as np
import pytest

from tests.fpga.floating import errors_mm
from tests.manual import ROOT
from wirewatch.tools import find_tool
from wirewatch_core import spi_frames as frames
from wirewatch_core import step as core
from wirewatch_core.errors import FormatError
from wirewatch_fpga.stimulus import UpdateSequence, lifelike_run, random_runs
from wirewatch_sim.fpga import SoftwareLogic

MM, MM2 = core.LENGTH_PER_MM, core.VARIANCE_PER_MM2
SETS = [[-4096, 0, 4096]] * 3
WIDTHS = [[core.INVERSE_WIDTH_ONE * 2] * 3] * 3
FLAT = core.pack_network(SETS, WIDTHS, [[0] * 4] * 27, [1] * 27, 512, 1)


def inputs_of(**values):
    return [values.get(name, 0) for name, _, _ in core.INPUT_FIELDS]


def answers(run):
    state, outputs = [], [0] * core.OUTPUT_SIZE
    for restored, inputs in run.updates:
        state = list(restored or state)
        core.step(run.network, state, inputs, outputs)
        yield state + outputs


def assert_close_to_floating_point(run):
    errors = errors_mm(run)
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.05
    assert np.abs(errors).max() < 0.3


@pytest.mark.parametrize("seed", range(10))
def test_stays_close_to_floating_point(seed):
    assert_close_to_floating_point(lifelike_run(random.Random(seed), 600))


@pytest.mark.parametrize("decay", [0, 30510, 32690])
def test_stays_close_with_the_least_drift_and_most_noise(decay):
    rng = random.Random(decay)
    noises = {"offset_noise": 8, "bias_noise": 40, "bias_decay": decay, "measurement_noise": 2000 * MM2}
    updates = [(None, inputs_of(measured=round(rng.gauss(0, 45 * MM)), **noises)) for _ in range(3000)]
    assert_close_to_floating_point(UpdateSequence(FLAT, updates))


def test_falls_back_smoothly_on_the_base_outside_the_sets():
    network = core.pack_network(
        SETS, WIDTHS, [[150 * core.CONSEQUENT_PER_MM, 0, 0, 0]] * 27, [1] * 27, 512, 1
    )
    sweep = [(None, inputs_of(x1=x1, skip=1)) for x1 in range(4096, 16384, 16)]
    assert_close_to_floating_point(UpdateSequence(network, sweep))
    assert core.network_output(network, 0, 0, 0) > 145 * MM
    assert core.network_output(network, 0, core.WORD_MAX, 0) == 0


def test_membership_is_the_gaussian():
    for x in range(0, 17000, 7):
        weight = core.membership(x, 0, core.INVERSE_WIDTH_ONE) / (1 << core.WEIGHT_BITS)
        assert weight == pytest.approx(math.exp(-((x / 4096) ** 2)), rel=2e-3, abs=3e-6)


def test_a_slow_bias_decays_to_nothing():
    state = [0, 10 * core.STATE_LENGTH_PER_MM, 0, 0, 0]
    updates = [(state, inputs_of(bias_decay=32690, skip=1))] + [
        (None, inputs_of(bias_decay=32690, skip=1))
    ] * 3000
    *_, last = answers(UpdateSequence(FLAT, updates))
    assert last[core.BIAS] < 0.03 * core.STATE_LENGTH_PER_MM


@pytest.mark.parametrize("jump_mm", [3000, -3000])
def test_restarts_from_a_distant_reading(jump_mm):
    steady = {"bias_noise": 40, "bias_decay": 30510, "measurement_noise": MM2}
    settle = [([0] * 5, inputs_of(**steady))] + [(None, inputs_of(offset_noise=40, gate=16, **steady))] * 200
    jump = [
        (None, inputs_of(measured=jump_mm * MM, offset_noise=40, gate=16, **steady)),
        (None, inputs_of(measured=jump_mm * MM, offset_noise=core.VARIANCE_MAX, **steady)),
    ]
    *_, rejected, restarted = answers(UpdateSequence(FLAT, settle + jump))
    assert rejected[core.STATE_SIZE :] == [0, 0, jump_mm * MM, 1]
    assert restarted[core.STATE_SIZE + core.FILTERED] / MM == pytest.approx(jump_mm, abs=0.1)
    assert 1 < restarted[core.OFFSET_VARIANCE] / MM2 < 1.2


def test_results_stay_in_range_and_fit_64_bit_arithmetic():
    for run in random_runs(1500, 7):
        words = UpdateSequence(
            np.array(run.network),
            [(state and list(np.array(state)), np.array(x)) for state, x in run.updates],
        )
        exact = list(answers(run))
        with np.errstate(over="raise"):
            assert list(answers(words)) == exact
        for answer in exact:
            fields = zip(core.STATE_FIELDS + core.OUTPUT_FIELDS, answer, strict=True)
            assert all(low <= value <= high for (_, low, high), value in fields)


def test_micropython_gives_the_same_results():
    runs = list(random_runs(900, 3))
    program = """
import json, sys
from wirewatch_core.step import step
for network, updates in json.load(sys.stdin):
    for restored, inputs in updates:
        state, outputs = restored or state, [0] * 4
        step(network, state, inputs, outputs)
        print(state + outputs)
"""
    printed = subprocess.check_output(
        [find_tool("micropython"), "-c", program],
        input=json.dumps(runs),
        env={"MICROPYPATH": str(ROOT / "firmware")},
        text=True,
    )
    assert printed.splitlines() == [str(answer) for run in runs for answer in answers(run)]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (FLAT[:-1], "155 words, not 154"),
        ([*FLAT[:10], 0, *FLAT[11:]], "inverse_width 1 must be from 256 to 16384, not 0"),
        ([*FLAT[:20], 40000, *FLAT[21:]], "constant 2 must be from -32768 to 32767, not 40000"),
        ([*FLAT[:-1], 2], "carry_offset"),
    ],
)
def test_a_bad_network_is_refused(words, complaint):
    with pytest.raises(FormatError, match=complaint):
        core.check_network(words)


def test_version_2_frames_and_arithmetic_are_unchanged():
    """If this fails, raise spi_frames.VERSION, so that firmware refuses the bitstreams already out there."""
    logic = SoftwareLogic()
    consequents = [[100 * rule, -700, 300, 50 * rule] for rule in range(27)]
    logic.transfer(
        frames.encode_request(
            frames.LOAD_NETWORK, core.pack_network(SETS, WIDTHS, consequents, [1] * 27, 512, 1)
        )
    )
    logic.select(False)
    request = frames.encode_request(
        frames.UPDATE, [1000, -2000, 3000, 256000, 270000, 9000, 800, 30510, 4096, 0, 0]
    )
    sent = (
        "05000000 e8030000 30f8ffff b80b0000 00e80300 b01e0400 28230000 "
        "20030000 2e770000 00100000 00000000 00000000 5daf19e3"
    )
    received = (
        "13000000 f7280000 a4030000 630c0000 fafdffff f2020000 b61c0400 fe1d0400 fa010000 00000000 ab644e76"
    )
    assert request == bytes.fromhex(sent) + bytes(48)
    assert logic.transfer(request) == bytes(56) + bytes.fromhex(received)

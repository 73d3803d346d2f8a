import json
import os
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.firmware.float_filter import filter_in_floats
from tests.manual import ROOT
from wirewatch.filtering import HostFilter, hundredths
from wirewatch.readings import blank_readings
from wirewatch.settings import FilterSettings
from wirewatch.tools import find_tool
from wirewatch.training import train
from wirewatch_core import parameters, step
from wirewatch_core.filter import Filter
from wirewatch_core.units import MISSING
from wirewatch_sim.line.line import simulate
from wirewatch_sim.line.scenario import Fault, Scenario

START_S = 1_700_000_000


@cache
def trained(sheltered, method, period_s=30):
    """A block, and a day's readings that hold a broken strand."""
    scenario = Scenario(
        seed=5,
        devices=1,
        sheltered=sheltered,
        training_days=3,
        watch_days=1,
        period_s=period_s,
        glitches=False,
    )
    start_s = scenario.watch_start_s
    line = simulate(scenario, faults=[Fault("w01", "step", start_s + 3000, start_s + 50_000, 90)])
    return train(line.healthy(), line.sites, method=method).models["w01"].block, line.watch()["w01"][:5000]


def as_integers(readings):
    values = readings[["time_s", "temperature_c", "displacement_mm", "vibration_mm"]].tolist()
    return [[time_s, *map(hundredths, measured)] for time_s, *measured in values]


def wild_readings(random, count):
    readings = blank_readings(count)
    readings["time_s"] = START_S + random.choice([1, 30, 600, 10**6], count).cumsum()
    for name, extremes in [
        ("temperature_c", [-45, -40, 20, 85, 130, np.nan]),
        ("displacement_mm", [0, 1000, 10_000, -1e9, 1e9, np.nan]),
        ("vibration_mm", [0, 1, 5000, -3, np.nan]),
    ]:
        readings[name] = random.choice(extremes, count).repeat(random.integers(1, 5, count))[:count]
    return readings


def extreme_parameters(random):
    def words(fields):
        return [int(random.choice([low, high])) for _, low, high, count in fields for _ in range(count)]

    return parameters.decode(parameters.encode(words(parameters.SETTING_FIELDS), words(step.NETWORK_FIELDS)))


@pytest.mark.parametrize(
    "case", [(True, "wirewatch"), (False, "wirewatch"), (False, "paper"), (False, "wirewatch", 2)], ids=str
)
def test_fixed_point_stays_close_to_floating_point(case):
    block, readings = trained(*case)
    trace = HostFilter(parameters.decode(block)).run(readings)
    floats_mm, disagreed = filter_in_floats(block, readings, trace["is_outlier"])
    error_mm = trace["filtered_mm"] - floats_mm
    assert np.sqrt(np.mean(error_mm**2)) < 0.1
    assert np.abs(error_mm).max() < 0.5
    assert disagreed.sum() <= 2


def test_micropython_gives_the_hosts_values_bit_for_bit(tmp_path):
    block, readings = trained(False, "wirewatch")
    wild = wild_readings(np.random.default_rng(1), 200)
    wild["time_s"] += readings["time_s"][-1] - START_S
    readings = np.r_[readings[:600], wild]
    (tmp_path / "block").write_bytes(block)
    (tmp_path / "readings").write_text(json.dumps(as_integers(readings)))
    program = (
        "import json; from wirewatch_core import filter, parameters\n"
        "device = filter.Filter(parameters.decode(open('block', 'rb').read()))\n"
        "print([device.update(*reading) for reading in json.load(open('readings'))])"
    )
    environment = {**os.environ, "MICROPYPATH": str(ROOT / "firmware")}
    printed = subprocess.check_output(
        [find_tool("micropython"), "-c", program], cwd=tmp_path, env=environment
    )
    on_host = HostFilter(parameters.decode(block)).run(readings)["filtered_mm"]
    assert json.loads(printed) == [hundredths(value) for value in on_host]


@pytest.mark.parametrize("seed", range(12))
def test_nothing_wraps_for_any_block_that_decodes(seed):
    """Python's integers cannot wrap and numba's can, so agreement shows that none did."""
    random = np.random.default_rng(seed)
    block, readings = extreme_parameters(random), wild_readings(random, 300)

    def checked_step(network, state, inputs, outputs):
        for value, (name, lowest, highest) in zip(inputs, step.INPUT_FIELDS, strict=True):
            assert lowest <= value <= highest, name
        step.step(network, state, inputs, outputs)

    device = Filter(block, checked_step)
    unbounded = [device.update(*reading) for reading in as_integers(readings)]
    assert unbounded == [hundredths(value) for value in HostFilter(block).run(readings)["filtered_mm"]]


@pytest.mark.parametrize("temperature_cc", [-4000, 8500])
@pytest.mark.parametrize("length_cmm", [0, 1_000_000])
def test_it_finds_the_weights_at_every_corner_of_the_range(temperature_cc, length_cmm):
    device = Filter(parameters.decode(trained(False, "wirewatch")[0]))
    filtered = [device.update(START_S + 30 * index, temperature_cc, length_cmm, 0) for index in range(20)]
    assert filtered[-1] == pytest.approx(length_cmm, abs=50)


def test_a_lone_glitch_is_skipped_and_a_lasting_jump_is_followed():
    device = Filter(parameters.decode(FilterSettings.of_line(10, 1000, 20).block()))
    lengths_mm = [1000] * 20 + [1300] + [1000] * 5 + [1200] * 3
    filtered = [device.update(START_S + 30 * i, 1000, 100 * mm, 50) / 100 for i, mm in enumerate(lengths_mm)]
    assert filtered[20] == pytest.approx(1000, abs=0.5)
    assert filtered[-1] == pytest.approx(1200, abs=0.5)


@pytest.mark.parametrize("gap_s", [600, 10**6])
def test_wind_at_a_start_or_after_a_gap_is_not_taken_for_a_train(gap_s):
    settings = replace(FilterSettings.of_line(10, 1000, 20), wind_deflection=2, train_deflection=15)
    device = Filter(parameters.decode(settings.block()))
    device.update(START_S, 1000, 100_000, 0)
    filtered = [device.update(START_S + gap_s + 30 * index, 1000, 101_000, 500) for index in range(20)]
    assert filtered == pytest.approx([100_000] * 20, abs=600)


def test_readings_far_apart_follow_a_fall_at_once():
    device = Filter(parameters.default())
    filtered = [device.update(START_S + 900 * i, 1000, cmm, 50) for i, cmm in enumerate([100_000, 390_000])]
    assert filtered == pytest.approx([100_000, 390_000], abs=50)


def test_a_missing_length_has_no_filtered_value_and_a_failed_thermometer_moves_nothing():
    device = Filter(parameters.decode(FilterSettings.of_line(10, 1000, 20).block()))
    readings = [(1000, 100_000), (1000, MISSING), (MISSING, 100_000), (13_000, 100_000), (-4500, 100_000)]
    filtered = [device.update(START_S + 30 * index, *reading, 50) for index, reading in enumerate(readings)]
    assert filtered == [100_000, MISSING, 100_000, 100_000, 100_000]

"""The device's own integer filter, compiled by numba and run over whole arrays of readings."""

import inspect
from typing import Any

import numpy as np

from wirewatch.compiled import compiled, jitable
from wirewatch_core import filter as device
from wirewatch_core import parameters, step, units

# What the filter made of each reading.
TRACE = np.dtype(
    [
        ("filtered_mm", "f8"),
        ("curve_mm", "f8"),
        ("line_mm", "f8"),
        ("corrected_mm", "f8"),  # the reading, less the rope's deflection
        ("is_outlier", "f8"),
        ("shake_mm", "f8"),
        ("wind_mm", "f8"),
        ("train_bias_mm", "f8"),
        ("train_warmth_mm", "f8"),
        ("lags_k", "f8", parameters.LAG_COUNT),
        ("network_inputs", "f8", step.INPUT_COUNT),
    ]
)

_MM = 1 / step.LENGTH_PER_MM
_SMOOTH_MM = _MM / device.SMOOTH_ONE

for _module in (step, device):
    for _function in vars(_module).values():
        if inspect.isfunction(_function) and _function.__module__ == _module.__name__:
            jitable(_function)


@jitable
def hundredths(value: float) -> int:
    """A measurement as the device counts it."""
    return int(np.rint(min(max(value, -1e6), 1e6) * 100)) if np.isfinite(value) else units.MISSING


@compiled
def _run(settings: Any, network: Any, words: Any, readings: Any, trace: Any) -> None:
    memory, state = words[: device.MEMORY_SIZE], words[device.MEMORY_SIZE :]
    inputs = np.empty(step.INPUT_SIZE, np.int64)
    outputs = np.empty(step.OUTPUT_SIZE, np.int64)
    for index in range(len(readings)):
        reading, row = readings[index], trace[index]
        temperature_cc = hundredths(reading.temperature_c)
        displacement_cmm = hundredths(reading.displacement_mm)
        vibration_cmm = hundredths(reading.vibration_mm)
        device.prepare(
            settings, memory, reading.time_s, temperature_cc, displacement_cmm, vibration_cmm, inputs
        )
        step.step(network, state, inputs, outputs)
        filtered_cmm = device.conclude(memory, inputs, outputs)
        is_measured = filtered_cmm != units.MISSING
        row.filtered_mm = filtered_cmm / units.CMM_PER_MM if is_measured else np.nan
        row.corrected_mm = inputs[step.MEASURED] * _MM if is_measured else np.nan
        row.curve_mm = outputs[step.CURVE] * _MM
        row.line_mm = memory[device.LINE] * _MM
        row.is_outlier = outputs[step.OUTLIER]
        row.shake_mm = memory[device.SHAKE] * _MM
        row.wind_mm = (memory[device.GUST] + memory[device.WIND]) * _SMOOTH_MM / 2
        row.train_bias_mm = memory[device.TRAIN_BIAS] * _SMOOTH_MM
        row.train_warmth_mm = memory[device.TRAIN_WARMTH] * _SMOOTH_MM
        for lag in range(parameters.LAG_COUNT):
            row.lags_k[lag] = memory[device.LAGS + lag] / (device.SMOOTH_ONE * units.CC_PER_C)
        for term in range(step.INPUT_COUNT):
            row.network_inputs[term] = inputs[step.X0 + term] / step.INPUT_ONE


@compiled
def hold_back(free_mm: Any, friction_mm: float, shake_mm: Any) -> Any:
    """Where weights would be that follow `free_mm` through the pulleys' dead band."""
    held_mm = np.empty(len(free_mm))
    held = int(free_mm[0] / _MM)
    for index in range(len(free_mm)):
        free, shake = int(free_mm[index] / _MM), int(shake_mm[index] / _MM)
        held = device.through_friction(held, free, int(friction_mm / _MM), shake)
        held_mm[index] = held * _MM
    return held_mm


@compiled
def bend_mm(network: Any, inputs: Any) -> Any:
    """The integer network's output for each row of integer inputs."""
    outputs_mm = np.empty(len(inputs))
    for row in range(len(inputs)):
        outputs_mm[row] = step.network_output(network, inputs[row, 0], inputs[row, 1], inputs[row, 2]) * _MM
    return outputs_mm


class HostFilter:
    """Gives the same filtered values as a device that runs these parameters, bit for bit."""

    def __init__(self, block: parameters.Parameters) -> None:
        self._settings = np.array(block.settings, np.int64)
        self._network = np.array(block.network, np.int64)
        self.words = np.zeros(device.MEMORY_SIZE + step.STATE_SIZE, np.int64)

    def run(self, readings: np.ndarray) -> np.ndarray:
        """Take the next READING array, and return a TRACE array as long."""
        trace = np.empty(len(readings), TRACE)
        _run(self._settings, self._network, self.words, np.ascontiguousarray(readings), trace)
        return trace

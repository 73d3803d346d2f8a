"""The published training (Li et al., 2024): gradient descent on the whole network, with pruning."""

from dataclasses import replace

import numpy as np

from wirewatch.filtering import HostFilter
from wirewatch.settings import Settings
from wirewatch.training.curve import CurveFit
from wirewatch.training.line import usable_readings
from wirewatch.training.network import Network
from wirewatch_core import parameters

EPOCHS = 40
BATCH = 64
MOST_SAMPLES = 4000
CONSEQUENT_RATE = 1.0
PREMISE_RATE = 0.01
PRUNE_AFTER_EPOCHS = 5
SMOOTHING_READINGS = 5


def descend(
    inputs: np.ndarray, target_mm: np.ndarray, *, prune: bool = True, epochs: int = EPOCHS
) -> Network:
    """Eqs. 26-29, in small batches. Without pruning it is plain back-propagation."""
    network, random = Network(), np.random.default_rng(0)
    variance_mm2 = max(float(target_mm.var()), 1.0)
    for epoch in range(epochs):
        if prune and epoch == PRUNE_AFTER_EPOCHS:
            network = network.pruned(inputs)
        for rows in np.array_split(random.permutation(len(inputs)), -(-len(inputs) // BATCH)):
            regressors = network.regressors(inputs[rows])
            error_mm = (target_mm[rows] - regressors @ network.consequents.ravel()) / len(rows)
            premise_change = PREMISE_RATE / variance_mm2 * error_mm @ network.premise_jacobian(inputs[rows])
            consequent_change = (CONSEQUENT_RATE * error_mm @ regressors).reshape(network.consequents.shape)
            network = replace(
                network.moved(premise_change), consequents=network.consequents + consequent_change
            )
    return network


def paper_samples(readings: np.ndarray) -> tuple[Settings, np.ndarray, np.ndarray]:
    """Eq. 1 refitted to the log, the three inputs, and each target's distance from that line.

    The paper trains on earlier filtered values. A new device has none, so a running median stands in.
    """
    readings = readings[usable_readings(readings)]
    temperature_c = readings["temperature_c"]
    padded_mm = np.pad(readings["displacement_mm"], SMOOTHING_READINGS // 2, "edge")
    length_mm = np.median(np.lib.stride_tricks.sliding_window_view(padded_mm, SMOOTHING_READINGS), axis=1)
    reference_c = round(float(temperature_c.mean()), 2)
    slope, reference_mm = np.polyfit(temperature_c - reference_c, length_mm, 1)
    half_range_mm = max(np.abs(length_mm - reference_mm).max(), 20)
    settings = Settings(
        reference_c,
        reference_mm,
        (slope, 0, 0, 0),
        paper_method=True,
        x1_scale=1 / max(np.abs(temperature_c - reference_c).max(), 1),
        x2_scale=256 / half_range_mm,
    )
    trace = HostFilter(parameters.decode(settings.block())).run(readings)
    inputs = np.c_[trace["network_inputs"][1:, :2], (length_mm[:-1] - reference_mm) / half_range_mm]
    stride = -(-len(inputs) // MOST_SAMPLES)
    return settings, inputs[::stride], (length_mm - trace["line_mm"])[1::stride]


def fit_paper(readings: np.ndarray) -> CurveFit:
    settings, inputs, target_mm = paper_samples(readings)
    network = descend(inputs, target_mm)
    process_noise_mm2 = float(np.mean((network.output_mm(inputs) - target_mm) ** 2))  # Eq. 15
    settings = replace(settings, drifts_mm2=(process_noise_mm2,) * parameters.DRIFT_COUNT)
    return CurveFit(
        settings, network, inputs, target_mm, descend(inputs, target_mm, prune=False).output_mm(inputs)
    )

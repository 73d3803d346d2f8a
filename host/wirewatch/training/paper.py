"""The published training (Li et al., 2024): gradient descent on the whole network, with pruning."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from wirewatch.filtering import HostFilter
from wirewatch.settings import FilterSettings
from wirewatch.training.curve import CurveFit
from wirewatch.training.line import usable_readings
from wirewatch.training.network import Network
from wirewatch_core import parameters, step

EPOCHS = 30
BATCH = 64
MOST_SAMPLES = 4000
CONSEQUENT_RATE = 2.0
PREMISE_RATE = 0.01
PRUNE_AFTER_EPOCHS = 5
# The paper drops rules of "minimal influence" and gives no figure. This is half of an even share.
VAGUE_RULE_SHARE = 0.5 / step.RULE_COUNT
SMOOTHING_READINGS = 5
LEAST_HALF_RANGE_MM = 20


@dataclass(frozen=True)
class Samples:
    """The paper's three inputs, and what the network must add to the core's base value."""

    settings: FilterSettings
    inputs: np.ndarray
    target_mm: np.ndarray

    def squared_error_mm2(self, network: Network) -> float:
        return float(np.mean((network.output_mm(self.inputs) - self.target_mm) ** 2))

    def settings_for(self, network: Network) -> FilterSettings:
        """Eq. 15: Q is the mean squared training error."""
        return replace(self.settings, drifts_mm2=(self.squared_error_mm2(network),) * parameters.DRIFT_COUNT)


def paper_samples(readings: np.ndarray) -> Samples:
    """The paper trains on earlier filtered values. A new device has none, so a running median stands in."""
    smoothed = readings[usable_readings(readings)]
    padded_mm = np.pad(smoothed["displacement_mm"], SMOOTHING_READINGS // 2, "edge")
    length_mm = np.median(np.lib.stride_tricks.sliding_window_view(padded_mm, SMOOTHING_READINGS), axis=1)
    # With no vibration R is zero, so the core takes each median as its filtered value.
    smoothed["displacement_mm"], smoothed["vibration_mm"] = length_mm, 0

    reference_c = round(float(smoothed["temperature_c"].mean()), 2)
    warmth_k = smoothed["temperature_c"] - reference_c
    slope, reference_mm = np.polyfit(warmth_k, length_mm, 1)  # Eq. 1, refitted
    settings = FilterSettings(
        reference_c,
        reference_mm,
        (slope, 0, 0, 0),
        paper_method=True,
        x1_scale=1 / max(np.abs(warmth_k).max(), 1),
        x2_scale=256 / max(np.abs(length_mm - reference_mm).max(), LEAST_HALF_RANGE_MM),
    )
    trace = HostFilter(parameters.decode(settings.block())).run(smoothed)
    rows = slice(1, None, -(-len(trace) // MOST_SAMPLES))
    return Samples(settings, trace["network_inputs"][rows], (length_mm - trace["curve_mm"])[rows])


def gradients(network: Network, inputs: np.ndarray, target_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of half the mean squared error (Eq. 18), by the sets (Eqs. 24-25) and by the consequents (Eq. 28)."""
    regressors = network.regressors(inputs)
    excess_mm = (regressors @ network.consequents.ravel() - target_mm) / len(inputs)
    by_consequent = (excess_mm @ regressors).reshape(network.consequents.shape)
    return excess_mm @ network.premise_jacobian(inputs), by_consequent


def descend(samples: Samples, *, prune: bool = True) -> Iterator[Network]:
    """Eqs. 26-29 in small batches, yielding each epoch's network. Unpruned, it is plain back-propagation.

    Temperature and displacement move together, and descent alone would take thousands of epochs to tell
    them apart. So every rule starts as the plane that best fits all samples.
    """
    inputs, target_mm = samples.inputs, samples.target_mm
    plane = np.linalg.lstsq(np.c_[np.ones(len(inputs)), inputs], target_mm)[0]
    network = Network(consequents=np.tile(plane, (step.RULE_COUNT, 1)))
    premise_rate = PREMISE_RATE / max(float(target_mm.var()), 1.0)
    random = np.random.default_rng(0)
    for epoch in range(EPOCHS):
        if prune and epoch == PRUNE_AFTER_EPOCHS:
            network = replace(network, enabled=network.strengths(inputs).mean(axis=0) >= VAGUE_RULE_SHARE)
        pace = 1 - epoch / EPOCHS
        for rows in np.array_split(random.permutation(len(inputs)), -(-len(inputs) // BATCH)):
            by_premise, by_consequent = gradients(network, inputs[rows], target_mm[rows])
            network = replace(
                network.moved(-pace * premise_rate * by_premise),
                consequents=network.consequents - pace * CONSEQUENT_RATE * by_consequent,
            )
        yield network


def fit_paper(readings: np.ndarray) -> CurveFit:
    samples = paper_samples(readings)
    *_, network = descend(samples)
    *_, unpruned = descend(samples, prune=False)
    return CurveFit(
        samples.settings_for(network),
        network,
        samples.inputs,
        samples.target_mm,
        unpruned.output_mm(samples.inputs),
    )

"""Teaches the fuzzy network what the line leaves over, chiefly the sun, and the filter its drift."""

from dataclasses import dataclass, replace

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.filtering import HostFilter
from wirewatch.settings import FilterSettings
from wirewatch.training.blocks import Blocks, by_time_of_day
from wirewatch.training.line import LineFit
from wirewatch.training.network import Network
from wirewatch_core import parameters
from wirewatch_core.filter import DRIFT_INTERVAL_S

FOLDS = 4
CONSEQUENT_SPREADS_MM = (0.03, 0.1, 0.3, 1, 3, 10)
PREMISE_STEPS = 4
PREMISE_SPREAD = 0.02  # how far one step may move a set on thin evidence
SEAM_S = 2 * HOUR_S
DRIFT_SPAN_S = 1800
LEAST_DRIFT_MM2 = 0.005


@dataclass(frozen=True)
class CurveFit:
    settings: FilterSettings
    network: Network
    # Over the blocks that it was fitted to:
    inputs: np.ndarray
    bend_mm: np.ndarray
    unpruned_bend_mm: np.ndarray  # the network's output before pruning


def _ridge(gram: np.ndarray, pull: np.ndarray, spread: float) -> np.ndarray:
    return np.linalg.solve(gram + np.eye(len(gram)) / spread**2, pull)


def _best_spread(regressors: np.ndarray, target: np.ndarray, fold: np.ndarray) -> float:
    """The size of consequents that best predicts stretches of days left out."""
    parts = [(regressors[fold == index], target[fold == index]) for index in range(FOLDS)]
    moments = [(rows.T @ rows, rows.T @ wanted) for rows, wanted in parts]
    gram, pull = (np.sum(moment, axis=0) for moment in zip(*moments, strict=True))

    def error(spread: float) -> float:
        return sum(
            np.abs(wanted - rows @ _ridge(gram - own_gram, pull - own_pull, spread)).sum()
            for (rows, wanted), (own_gram, own_pull) in zip(parts, moments, strict=True)
        )

    return min(CONSEQUENT_SPREADS_MM, key=error)


def fit_network(
    inputs: np.ndarray, target_mm: np.ndarray, weights: np.ndarray, fold: np.ndarray
) -> tuple[Network, Network]:
    """Return the network before and after pruning.

    Consequents are linear, so least squares gives them at once; Gauss-Newton steps move the sets.
    """
    network = Network()
    target = target_mm * weights
    spread = _best_spread(network.regressors(inputs) * weights[:, None], target, fold)

    def solved(network: Network) -> tuple[Network, np.ndarray]:
        regressors = network.regressors(inputs) * weights[:, None]
        consequents = _ridge(regressors.T @ regressors, regressors.T @ target, spread)
        fitted = replace(network, consequents=consequents.reshape(network.consequents.shape))
        return fitted, target - regressors @ consequents

    network, error = solved(network)
    for _ in range(PREMISE_STEPS):
        jacobian = network.premise_jacobian(inputs) * weights[:, None]
        moved, moved_error = solved(
            network.moved(_ridge(jacobian.T @ jacobian, jacobian.T @ error, PREMISE_SPREAD))
        )
        if moved_error @ moved_error >= error @ error:
            break
        network, error = moved, moved_error
    return network, solved(network.pruned(inputs))[0]


def _drifts_mm2(time_s: np.ndarray, residual_mm: np.ndarray, day_start_s: int) -> tuple[float, ...]:
    """Q for each part of the day, from how far the residual moves in half an hour."""
    halves = Blocks(time_s, np.ones(len(time_s), bool), DRIFT_SPAN_S)
    steps = np.diff(halves.time_s) / DRIFT_INTERVAL_S
    rates = np.diff(halves.mean(residual_mm)) ** 2 / steps
    drifts = by_time_of_day(halves.time_s[1:] - day_start_s, rates, parameters.DRIFT_COUNT, 0.55)
    return tuple(np.maximum(drifts, LEAST_DRIFT_MM2))


def fit_curve(readings: np.ndarray, line: LineFit) -> CurveFit:
    time_s = line.blocks.time_s
    # The day wraps where the sun does least, so that the curve hardly jumps there.
    day_start_s = int(by_time_of_day(time_s, line.bend_mm, 24, 0.5).argmin()) * HOUR_S
    half_range_k = max(
        np.ptp(np.nanquantile(line.blocks.mean(readings["temperature_c"]), (0.01, 0.99))) / 2, 5
    )
    settings = replace(line.settings, day_start_s=day_start_s, x1_scale=1 / half_range_k, x2_scale=1 / 2)
    trace = HostFilter(parameters.decode(settings.block())).run(readings)
    inputs = line.blocks.mean(trace["network_inputs"])

    # Samples near the wrap are shown on its other side too, so that both ends learn the same level.
    near_seam = np.abs(inputs[:, 0]) > 1 - 2 * SEAM_S / DAY_S
    mirrored = inputs[near_seam] - np.outer(2 * np.sign(inputs[near_seam, 0]), (1, 0, 0))
    shown = np.r_[np.arange(len(inputs)), np.flatnonzero(near_seam)]
    fold = shown * FOLDS // len(inputs)
    unpruned, network = fit_network(np.r_[inputs, mirrored], line.bend_mm[shown], line.weights[shown], fold)

    drifts_mm2 = _drifts_mm2(time_s, line.bend_mm - network.output_mm(inputs), day_start_s)
    settings = replace(settings, drifts_mm2=drifts_mm2)
    return CurveFit(settings, network, inputs, line.bend_mm, unpruned.output_mm(inputs))

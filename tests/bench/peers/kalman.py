"""filterpy's Kalman filter and UKF, with temperature as their input, tuned on the truth that scores them.

The state is the weights' offset from Eq. 1, which walks at random. That is the textbook filter whose
control input is the change of temperature.
"""

from dataclasses import dataclass

import numba
import numpy as np
from filterpy.kalman import KalmanFilter, MerweScaledSigmaPoints, UnscentedKalmanFilter
from scipy.optimize import minimize

from tests.bench.peers.common import apart, column, combined, side_by_side, straight_lines_mm
from tests.scoring import score

STARTING_VARIANCE = 1e6


@dataclass(frozen=True)
class Tuning:
    """Only ratios of variances matter, so the reading's own noise is the unit."""

    lag_s: float
    drift_per_s: float
    vibration_weight: float = 0.0

    def problem(self, line):
        """For each device: Eq. 1, the readings' offsets from it, Q and R."""
        lines_mm = straight_lines_mm(line, self.lag_s)
        return (
            lines_mm,
            combined(np.subtract, column(line, "displacement_mm"), lines_mm),
            combined(lambda at_s: self.drift_per_s * np.diff(at_s, prepend=at_s[0]), column(line, "time_s")),
            combined(lambda mm: 1 + self.vibration_weight * mm**2, column(line, "vibration_mm")),
        )


@numba.njit
def _quick_filter(line_mm, offsets_mm, process_noise, measurement_noise):
    """The same filter compiled, because a search through filterpy would take an hour."""
    filtered_mm, offset_mm, variance = line_mm.copy(), 0.0, STARTING_VARIANCE
    for row in range(len(line_mm)):
        variance += process_noise[row]
        gain = variance / (variance + measurement_noise[row])
        offset_mm += gain * (offsets_mm[row] - offset_mm)
        variance *= 1 - gain
        filtered_mm[row] += offset_mm
    return filtered_mm


def tune(line, *, use_vibration):
    def error_mm(logarithms):
        return score(line, [], combined(_quick_filter, *Tuning(*np.exp(logarithms)).problem(line))).rmse_mm

    start = np.log([300, 0.01, 1] if use_vibration else [300, 0.01])
    simplex = start + np.r_[np.zeros((1, len(start))), 1.5 * np.eye(len(start))]
    options = {"initial_simplex": simplex, "xatol": 0.3, "fatol": 0.005, "maxfev": 100}
    return Tuning(*np.exp(minimize(error_mm, start, method="Nelder-Mead", options=options).x))


def plain_filter(states):
    peer = KalmanFilter(states, states)
    peer.x, peer.H = np.zeros(states), np.eye(states)
    return peer


def unscented_filter(states):
    points = MerweScaledSigmaPoints(states, alpha=1, beta=2, kappa=0)
    return UnscentedKalmanFilter(states, states, dt=1, hx=lambda x: x, fx=lambda x, dt: x, points=points)


def run(make_filter, line, tuning):
    """Each device is an independent state of one filter, which gives the same values several times sooner."""
    lines_mm, *series = map(side_by_side, tuning.problem(line))
    peer = make_filter(len(line.watch))
    peer.P *= STARTING_VARIANCE
    for row, (offsets_mm, process_noise, measurement_noise) in enumerate(zip(*series, strict=True)):
        peer.Q = np.diag(process_noise)
        peer.predict()
        peer.update(offsets_mm, R=np.diag(measurement_noise))
        lines_mm[row] += peer.x
    return apart(line, lines_mm)

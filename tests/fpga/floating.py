"""The step in floating point and textbook matrices, in millimetres."""

import numpy as np

from wirewatch_core import step as core


def network_output_mm(network, x):
    words = np.array(network, float)
    centres = words[core.CENTRES :][:9].reshape(3, 3) / core.INPUT_ONE
    sigmas = core.INVERSE_WIDTH_ONE / words[core.INVERSE_WIDTHS :][:9].reshape(3, 3)
    consequents = words[core.CONSEQUENTS : core.ENABLED].reshape(4, 27) / core.CONSEQUENT_PER_MM
    mu = np.exp(-(((x[:, None] - centres) / sigmas) ** 2))
    weights = np.minimum.outer(np.minimum.outer(mu[0], mu[1]), mu[2]).ravel() * words[core.ENABLED :][:27]
    return (
        weights
        @ (np.r_[1, x] @ consequents)
        / (weights.sum() + words[core.FLOOR_WEIGHT] / core.FLOOR_WEIGHT_ONE)
    )


class FloatingFilter:
    def __init__(self, network):
        self._network = network
        self._x = np.zeros(2)
        self._p = np.zeros((2, 2))

    def step(self, inputs, is_outlier):
        """The curve and the filtered length. The gate's verdict is given, so both filters agree on it."""
        x = np.array(inputs[:3]) / core.INPUT_ONE
        curve_mm = inputs[core.BASE] / core.LENGTH_PER_MM + network_output_mm(self._network, x)
        f = np.diag([1, inputs[core.BIAS_DECAY] / core.DECAY_ONE])
        q = np.diag([inputs[core.OFFSET_NOISE], inputs[core.BIAS_NOISE]]) / core.VARIANCE_PER_MM2
        self._x = f @ self._x * [self._network[core.CARRY_OFFSET], 1]
        self._p = f @ self._p @ f.T + q
        if not (inputs[core.SKIP] or is_outlier):
            h = np.ones(2)
            gain = self._p @ h / (h @ self._p @ h + inputs[core.MEASUREMENT_NOISE] / core.VARIANCE_PER_MM2)
            self._x += gain * (inputs[core.MEASURED] / core.LENGTH_PER_MM - curve_mm - h @ self._x)
            self._p -= np.outer(gain, h @ self._p)
        return curve_mm, curve_mm + self._x[0]


def errors_mm(run):
    """A row for each update: the integer step's curve and filtered length, less the floating ones."""
    floating = FloatingFilter(run.network)
    state, outputs = [0] * core.STATE_SIZE, [0] * core.OUTPUT_SIZE
    errors = []
    for _, inputs in run.updates:
        core.step(run.network, state, inputs, outputs)
        fixed_mm = np.array([outputs[core.CURVE], outputs[core.FILTERED]]) / core.LENGTH_PER_MM
        errors.append(fixed_mm - floating.step(inputs, outputs[core.OUTLIER]))
    return np.array(errors)

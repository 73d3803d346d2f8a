"""The Takagi-Sugeno network in floating point: its output, gradients, pruning and quantisation."""

from dataclasses import dataclass, field, replace

import numpy as np

from wirewatch_core import step

FLOOR_WEIGHT = 1 / 64
NARROWEST, WIDEST = 0.2, 4.0
WEAK_RULE_SHARE = 0.01

# For each input, which of its sets each rule uses.
_SET_OF_RULE = np.indices((step.SETS_PER_INPUT,) * step.INPUT_COUNT).reshape(step.INPUT_COUNT, -1)


def _with_constant(inputs: np.ndarray) -> np.ndarray:
    return np.c_[np.ones(len(inputs)), inputs]


@dataclass(frozen=True)
class Network:
    """Inputs are scaled to about -1 to 1, one row a sample. The output is millimetres from the line."""

    centres: np.ndarray = field(default_factory=lambda: np.tile([-0.8, 0.0, 0.8], (step.INPUT_COUNT, 1)))
    widths: np.ndarray = field(default_factory=lambda: np.full((step.INPUT_COUNT, step.SETS_PER_INPUT), 0.6))
    consequents: np.ndarray = field(default_factory=lambda: np.zeros((step.RULE_COUNT, step.TERM_COUNT)))
    enabled: np.ndarray = field(default_factory=lambda: np.ones(step.RULE_COUNT, bool))

    def _distances(self, inputs: np.ndarray) -> np.ndarray:
        """(x - c) / sigma, by sample, input and set."""
        return (inputs[:, :, None] - self.centres) / self.widths

    def strengths(self, inputs: np.ndarray) -> np.ndarray:
        """Each rule's least membership, normalised. The floor lets them all fade far from the sets."""
        first, second, third = np.exp(-(self._distances(inputs) ** 2)).transpose(1, 0, 2)
        least = np.minimum(np.minimum(first[:, :, None], second[:, None, :])[..., None], third[:, None, None])
        weights = least.reshape(len(inputs), -1) * self.enabled
        return weights / (weights.sum(axis=1, keepdims=True) + FLOOR_WEIGHT)

    def regressors(self, inputs: np.ndarray) -> np.ndarray:
        """The output is these times the flattened consequents."""
        return (self.strengths(inputs)[:, :, None] * _with_constant(inputs)[:, None]).reshape(len(inputs), -1)

    def output_mm(self, inputs: np.ndarray) -> np.ndarray:
        return (self.strengths(inputs) * (_with_constant(inputs) @ self.consequents.T)).sum(axis=1)

    def premise_jacobian(self, inputs: np.ndarray) -> np.ndarray:
        """How the output changes with the nine centres, then the nine widths.

        A rule's weight is its least membership, so each rule pulls on that one set alone.
        """
        strengths = self.strengths(inputs)
        rule_outputs = _with_constant(inputs) @ self.consequents.T
        output = (strengths * rule_outputs).sum(axis=1, keepdims=True)
        by_log_weight = strengths * (rule_outputs - output)
        distances = self._distances(inputs)
        weakest = np.abs(distances[:, np.arange(step.INPUT_COUNT)[:, None], _SET_OF_RULE]).argmax(axis=1)
        members = np.eye(step.SETS_PER_INPUT)[_SET_OF_RULE]
        by_log_membership = np.stack(
            [(by_log_weight * (weakest == index)) @ members[index] for index in range(step.INPUT_COUNT)],
            axis=1,
        )
        by_centre = by_log_membership * 2 * distances / self.widths
        return np.c_[by_centre.reshape(len(inputs), -1), (by_centre * distances).reshape(len(inputs), -1)]

    def moved(self, premise_change: np.ndarray) -> "Network":
        centre_change, width_change = premise_change.reshape(2, *self.centres.shape)
        centres = np.clip(self.centres + centre_change, -2, 2)
        return replace(self, centres=centres, widths=np.clip(self.widths + width_change, NARROWEST, WIDEST))

    def pruned(self, inputs: np.ndarray) -> "Network":
        """Without the rules that hardly ever fire."""
        enabled = self.strengths(inputs).mean(axis=0) >= WEAK_RULE_SHARE
        return replace(self, enabled=enabled, consequents=self.consequents * enabled[:, None])

    def words(self, *, carry_offset: bool) -> list[int]:
        return step.pack_network(
            np.round(self.centres * step.INPUT_ONE).tolist(),
            np.round(step.INVERSE_WIDTH_ONE / self.widths).tolist(),
            np.round(self.consequents * step.CONSEQUENT_PER_MM).clip(-step.WORD_MAX, step.WORD_MAX).tolist(),
            self.enabled,
            round(FLOOR_WEIGHT * step.FLOOR_WEIGHT_ONE),
            carry_offset,
        )

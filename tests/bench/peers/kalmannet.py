"""KalmanNet (Revach et al., arXiv 2107.10043), first architecture: a GRU chooses the Kalman gain.

It has the Kalman filter's model. It needs true values to learn from, so it is trained on the watch that
scores it. It is also shown the vibration, which the published features lack.
"""

import numpy as np
import torch
from tqdm import trange

from tests.bench.peers.common import apart, column, combined, side_by_side
from tests.scoring import JUMPING_S

FEATURES = 5
HIDDEN = 20  # 10 (m^2 + n^2), for one state and one observation
BATCH = 128
WINDOW = 80  # back-propagation is truncated to this many readings ...
WARM_UP = 20  # ... of which the first are not scored
LEARNING_RATE = 0.01


class KalmanNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.entry = torch.nn.Sequential(torch.nn.Linear(FEATURES, HIDDEN), torch.nn.ReLU())
        self.memory = torch.nn.GRUCell(HIDDEN, HIDDEN)
        self.gain = torch.nn.Sequential(torch.nn.Linear(HIDDEN, 1), torch.nn.Sigmoid())

    def forward(self, observations, vibrations, state):
        """A row for each reading and a column for each sequence."""
        changes = torch.diff(observations, dim=0, prepend=observations[:1])
        update, hidden, states = torch.zeros_like(state), None, []
        for observation, change, vibration in zip(observations, changes, vibrations, strict=True):
            # The prior is the last state, so the evolution and update differences (F3, F4) are one.
            innovation = observation - state
            # Sizes run from 0.1 mm to 3 m, hence the compression.
            features = torch.stack((change, innovation, update, innovation.abs(), vibration), 1).asinh()
            hidden = self.memory(self.entry(features), hidden)
            update = self.gain(hidden)[:, 0] * innovation
            state = state + update
            states.append(state)
        return torch.stack(states)


def _is_scored(line):
    is_scored = {device: np.ones(len(log)) for device, log in line.watch.items()}
    for fault in line.faults:
        for edge_s in (fault.onset_s, fault.repaired_s):
            since_s = line.watch[fault.device]["time_s"] - edge_s
            is_scored[fault.device][(since_s >= 0) & (since_s <= JUMPING_S)] = 0
    return is_scored


def run(line, lines_mm, steps):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    observations, vibrations, truths, is_scored = (
        torch.tensor(side_by_side(arrays), dtype=torch.float32)
        for arrays in (
            combined(np.subtract, column(line, "displacement_mm"), lines_mm),
            column(line, "vibration_mm"),
            combined(np.subtract, line.true_mm, lines_mm),
            _is_scored(line),
        )
    )
    network = KalmanNet()
    optimiser = torch.optim.Adam(network.parameters(), weight_decay=1e-5)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=steps)
    for _ in trange(steps, desc="KalmanNet", disable=None, leave=False):
        rows = torch.randint(len(truths) - WINDOW, (BATCH,)) + torch.arange(WINDOW)[:, None]
        windows = rows, torch.randint(len(line.watch), (BATCH,))
        states = network(observations[windows], vibrations[windows], observations[windows][0])
        optimiser.zero_grad()
        ((states - truths[windows]) * is_scored[windows])[WARM_UP:].square().mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
    with torch.inference_mode():
        offsets_mm = network(observations, vibrations, observations[0]).numpy()
    return combined(np.add, apart(line, offsets_mm), lines_mm)

"""What the benches feed the gateware: runs of updates, recorded from a filter or made up."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from wirewatch_core import step as core
from wirewatch_core.filter import Filter
from wirewatch_core.parameters import Parameters

Update = tuple[Sequence[int] | None, Sequence[int]]  # a state to restore first, if any, and the inputs

_RUN_LENGTH = 100


class UpdateSequence(NamedTuple):
    """Updates on one network. The first restores a state."""

    network: Sequence[int]
    updates: Sequence[Update]


def recorded_run(parameters: Parameters, readings: Iterable[Sequence[int]]) -> UpdateSequence:
    """The steps that a device takes on these readings, each of which is the arguments of Filter.update."""
    updates: list[Update] = []

    def record(network: list[int], state: list[int], inputs: list[int], outputs: list[int]) -> None:
        updates.append((None if updates else list(state), list(inputs)))
        core.step(network, state, inputs, outputs)

    device_filter = Filter(parameters, step=record)
    for reading in readings:
        device_filter.update(*reading)
    return UpdateSequence(list(parameters.network), updates)


def random_runs(update_count: int, seed: int | str) -> Iterator[UpdateSequence]:
    """Runs that take turns at being like a real line, spread over every magnitude, and at the extremes."""
    rng = random.Random(seed)
    run_length = max(1, min(_RUN_LENGTH, update_count // 3))
    makers = cycle((lifelike_run, _scattered_run, _extreme_run))
    for done in range(0, update_count, run_length):
        yield next(makers)(rng, min(run_length, update_count - done))


def lifelike_run(rng: random.Random, length: int) -> UpdateSequence:
    """Rule outputs of some 100 mm, inputs that wander out of the sets, and a noisy rope with outliers."""
    one = core.INPUT_ONE
    network = core.pack_network(
        [[rng.randint(-one // 4, one // 4) + place * one for place in (-1, 0, 1)] for _ in range(3)],
        [[round(core.INVERSE_WIDTH_ONE / rng.uniform(0.4, 1.5)) for _ in range(3)] for _ in range(3)],
        [
            [round(rng.gauss(0, spread_mm) * core.CONSEQUENT_PER_MM) for spread_mm in (70, 20, 20, 20)]
            for _ in range(core.RULE_COUNT)
        ],
        [rng.random() < 0.8 for _ in range(core.RULE_COUNT)],
        core.FLOOR_WEIGHT_ONE // 64,
        rng.random() < 0.8,
    )
    x = [rng.gauss(0, one) for _ in range(3)]
    base = rng.randint(0, 10_000 * core.LENGTH_PER_MM)
    offset_noise, bias_noise, noise = (
        round(10 ** rng.uniform(*exponents) * core.VARIANCE_PER_MM2)
        for exponents in ((-2.7, 1), (-2, 1), (-1, 3.3))
    )
    decay = rng.choice((0, 7850, 30510, 32690))  # none, and 7 minutes at periods of 600, 30 and 1 s
    updates: list[Update] = []
    for index in range(length):
        x = [0.99 * value + rng.gauss(0, one / 5) for value in x]
        x0, x1, x2 = (max(-core.WORD_MAX, min(round(value), core.WORD_MAX)) for value in x)
        error_mm = rng.gauss(0, (noise / core.VARIANCE_PER_MM2) ** 0.5) + (rng.random() < 0.03) * 300
        measured = base + core.network_output(network, x0, x1, x2) + round(error_mm * core.LENGTH_PER_MM)
        skip = int(rng.random() < 0.03)
        inputs = [x0, x1, x2, base, measured, offset_noise, bias_noise, decay, noise, 16, skip]
        updates.append((None if index else [0] * core.STATE_SIZE, inputs))
    return UpdateSequence(network, updates)


def scattered(rng: random.Random, lowest: int, highest: int) -> int:
    magnitude = rng.getrandbits(rng.randint(1, highest.bit_length()))
    return max(lowest, min(-magnitude if lowest < 0 and rng.random() < 0.5 else magnitude, highest))


def extreme(rng: random.Random, lowest: int, highest: int) -> int:
    choices = (lowest, lowest, lowest + 1, -1, 0, 0, 1, highest - 1, highest, highest)
    value = rng.choice((*choices, rng.randint(lowest, highest), scattered(rng, lowest, highest)))
    return max(lowest, value)


def _scattered_run(rng: random.Random, length: int) -> UpdateSequence:
    return _wild_run(rng, length, scattered)


def _extreme_run(rng: random.Random, length: int) -> UpdateSequence:
    return _wild_run(rng, length, extreme)


def _wild_run(
    rng: random.Random, length: int, pick: Callable[[random.Random, int, int], int]
) -> UpdateSequence:
    network = [
        pick(rng, lowest, highest) for _, lowest, highest, count in core.NETWORK_FIELDS for _ in range(count)
    ]
    network[core.FLOOR_WEIGHT] *= rng.random() < 0.6
    updates: list[Update] = []
    for index in range(length):
        inputs = [pick(rng, lowest, highest) for _, lowest, highest in core.INPUT_FIELDS]
        # Left to chance, most updates would wake no rule and correct nothing.
        for axis in range(core.INPUT_COUNT):
            if rng.random() < 0.7:
                near = network[core.CENTRES + 3 * axis + rng.randrange(3)] + scattered(rng, -4095, 4095)
                inputs[axis] = max(-core.WORD_MAX - 1, min(near, core.WORD_MAX))
        for brake in (core.GATE, core.SKIP):
            inputs[brake] *= rng.random() < 0.4
        state = [pick(rng, lowest, highest) for _, lowest, highest in core.STATE_FIELDS]
        if rng.random() < 0.03:
            for noise in (core.OFFSET_NOISE, core.BIAS_NOISE, core.MEASUREMENT_NOISE):
                inputs[noise] = 0
            state[core.OFFSET_VARIANCE :] = 0, 0, 0
        updates.append((state if index == 0 or rng.random() < 0.6 else None, inputs))
    return UpdateSequence(network, updates)

"""Times the filter on a chip whose firmware is mounted, over its cable."""

from importlib.resources import files

import numpy as np

from wirewatch.flash.cable import Cable
from wirewatch_core import parameters
from wirewatch_core import step as core
from wirewatch_core.filter import Filter
from wirewatch_sim.board import BoardError

_PROGRAM = files(__package__).joinpath("micropython/time_filter.py").read_text(encoding="utf-8")
_TIMEOUT_S = 600


def as_integers(readings: np.ndarray) -> list[list[int]]:
    """The arguments of Filter.update for each reading."""
    measured = np.rint(
        [100 * readings[name] for name in ("temperature_c", "displacement_mm", "vibration_mm")]
    )
    return np.vstack([readings["time_s"], measured]).T.astype(int).tolist()


def time_filter(cable: Cable, block: bytes, readings: np.ndarray) -> dict[str, int]:
    """Mean microseconds over these readings, with every rule of the block's network switched on."""
    trained = parameters.decode(block)
    trained.network[core.ENABLED : core.FLOOR_WEIGHT] = [1] * core.RULE_COUNT
    block = parameters.encode(trained.settings, trained.network)
    rows = as_integers(readings)
    cable.execute(_PROGRAM, _TIMEOUT_S)
    times_us, filtered_cmm = cable.call("measure", block, rows, timeout_s=_TIMEOUT_S)
    on_host = Filter(trained)
    if filtered_cmm != [on_host.update(*row) for row in rows]:
        raise BoardError("the timed filter's results differ from the host's")
    return times_us

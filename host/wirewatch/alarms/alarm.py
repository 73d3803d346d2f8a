"""What the engine hands out."""

from dataclasses import dataclass, field

import numpy as np

from wirewatch.alarms.evidence import Evidence
from wirewatch.alarms.kinds import Kind
from wirewatch.baselines import Baseline


@dataclass(frozen=True)
class Alarm:
    """Known by its device and number. While it stands its kind may sharpen, and its evidence grows."""

    device: str
    number: int
    kind: Kind
    raised_s: int
    cleared_s: int | None
    evidence: tuple[Evidence, ...]
    urgent: bool  # worth waking someone for
    during_work: bool = False


@dataclass(frozen=True)
class Curves:
    """A value for each reading fed."""

    filtered_mm: np.ndarray
    expected_mm: np.ndarray
    band_mm: np.ndarray


@dataclass(frozen=True)
class Changes:
    """The alarms and baselines may be those of any stack, since neighbours wait for each other."""

    curves: dict[str, Curves] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)
    baselines: list[tuple[str, Baseline]] = field(default_factory=list)


@dataclass(frozen=True)
class Assessment(Curves):
    """The curves of one stack's readings, and the alarms that they changed."""

    alarms: list[Alarm]


@dataclass(frozen=True)
class StackStatus:
    """A stack as of its last reading. None stands for unknown."""

    learning: bool
    last_time_s: int | None
    silent_after_s: float
    deviation_mm: float | None
    band_mm: float | None
    total_creep_mm: float | None
    creep_mm_per_month: float | None
    travel_left_mm: float | None
    days_to_travel_limit: float | None
    grounding_temperature_c: float | None
    topping_temperature_c: float | None
    zero_unconfirmed: bool
    smallest_step_mm: float | None = None  # found nine times in ten, in the last week's weather
    smallest_creep_mm: float | None = None
    friction_mm: float | None = None  # half the dead band

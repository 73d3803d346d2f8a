"""What the engine hands out."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["aging", "jam", "break", "travel", "sensor", "offline"]

WHAT_TO_CHECK: dict[str, str] = {
    "aging": "Look for broken strands, a slipping clamp or splice, and a stretched compensation rope.",
    "jam": "Check that the pulleys turn, and that the weights hang clear of their guide, ice and vegetation.",
    "break": "Treat the wire as down. Protect the section before anyone approaches it.",
    "travel": "Measure the clearance to the ground and to the pulley, and re-tension if it is short.",
    "sensor": "Check the temperature sensor and the encoder's rope, and measure the length with a tape.",
    "offline": "Check the battery, panel, antenna and SIM. Nobody is watching these weights meanwhile.",
}


@dataclass(frozen=True)
class Alarm:
    """Known by its device and number. The kind and evidence may change while it stands."""

    device: str
    number: int
    kind: Kind
    raised_s: int
    cleared_s: int | None
    evidence: str
    urgent: bool  # worth waking someone for


@dataclass(frozen=True)
class Assessment:
    """A value for each reading fed, and the alarms that those readings changed."""

    filtered_mm: np.ndarray
    expected_mm: np.ndarray
    band_mm: np.ndarray
    alarms: list[Alarm]


@dataclass(frozen=True)
class Status:
    """A device as of its last reading. None stands for unknown."""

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

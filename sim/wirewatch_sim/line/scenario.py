"""What to simulate. This module is light, so that the command line can list the choices."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

from wirewatch.durations import DAY_S
from wirewatch.errors import InputError
from wirewatch_sim.line.climates import CLIMATES, SPELLS

# What can be injected into a basic line, and the hours until it is repaired.
FAULT_HOURS = {
    "step": 36,
    "creep": 168,
    "jam": 48,
    "break": 6,
    "travel": 96,
    "frozen-temperature": 36,
    "impossible-temperature": 12,
    "snapped-rope": 12,
    "reversed-rope": 48,
    "silence": 8,
}
# The same for a detailed line. Ice lasts until it thaws, and this long at most.
DETAILED_FAULT_HOURS = FAULT_HOURS | {
    "step": 48,
    "creep": 45 * 24,
    "jam": 72,
    "load": 24,
    "slip": 48,
    "binding": 30 * 24,
    "ice": 60,
}
# How many of each kind come in a year of the usual size.
YEAR_FAULTS = {"step": 16, "creep": 8, "break": 6, "jam": 6, "load": 6, "slip": 4, "binding": 4, "ice": 3}
YEAR_DEVICES = 16
YEAR_WATCH_DAYS = 350
WHOLE_LINE = "*"  # the device of ice
MAX_READINGS = 30_000_000


@dataclass(frozen=True)
class Fault:
    device: str
    kind: str  # one of the scenario's `fault_hours`
    onset_s: int
    repaired_s: int
    # Of a step, a load, or a break on a ratchet; of creep when it is repaired; of a slip, by how much
    # this end sinks; of ice, by how much it lifts the stack that it lifts most.
    size_mm: float = 0.0
    friction_factor: float = 4.5  # of binding, from its tenth day

    @property
    def listed_kind(self) -> str:
        """The kind in faults.csv."""
        return "sensor" if self.kind.endswith(("-temperature", "-rope")) else self.kind


@dataclass(frozen=True)
class Scenario:
    seed: int = 0
    devices: int = 8
    sheltered: bool = False  # no sun, traction heating or pulley friction, but a slacker rope
    climate: str = "maritime"
    start: date = date(2024, 5, 1)
    training_days: float = 14
    pause_days: float = 0  # unrecorded, so that the watch can fall in another season
    watch_days: float = 28
    training_weather: str = "usual"
    watch_weather: str = "usual"
    period_s: int = 30
    faults: tuple[str, ...] = ("step", "creep", "step", "jam", "step", "break")  # used in turn
    glitches: bool = True  # lone wild readings, and gaps
    detailed: bool = False  # four stacks to a tension length, and the physics and faults of a whole year
    new_wires: int = 0  # of a detailed line: how many tension lengths have a contact wire that still runs in

    @classmethod
    def year(cls, **choices: Any) -> "Scenario":
        """A year of a detailed line. `choices` set any field."""
        usual: dict[str, Any] = {
            "detailed": True,
            "devices": YEAR_DEVICES,
            "start": date(2024, 1, 1),
            "watch_days": YEAR_WATCH_DAYS,
            "period_s": 120,
            "faults": tuple(YEAR_FAULTS),
            "new_wires": 1,
        }
        return cls(**usual | choices)

    def __post_init__(self) -> None:
        named = [(self.climate, list(CLIMATES))]
        named += [(spell, list(SPELLS)) for spell in (self.training_weather, self.watch_weather)]
        for name, choices in named:
            if name not in choices:
                raise InputError(f"{name!r} is not one of {', '.join(choices)}")
        for kind in self.faults:
            self.check_kind(kind)
        if self.detailed and self.sheltered:
            raise InputError("a year is simulated on an open line; it cannot be sheltered")
        if self.new_wires and not self.detailed:
            raise InputError("new wires need the detailed line of --year or Scenario.year")
        days = self.training_days + self.pause_days + self.watch_days
        if not days * DAY_S / self.step_s * max(self.devices, 4) <= MAX_READINGS:
            raise InputError(
                f"that is more than {MAX_READINGS:,} steps in all; ask for fewer days or devices"
                + (", or for a period that is a multiple of 30 s" if self.step_s < 30 else "")
            )

    def check_kind(self, kind: str) -> None:
        if kind not in DETAILED_FAULT_HOURS:
            raise InputError(f"{kind!r} is not one of {', '.join(self.fault_hours)}")
        if kind not in self.fault_hours:
            raise InputError(f"{kind!r} needs the detailed line of --year or Scenario.year")

    @property
    def fault_hours(self) -> dict[str, int]:
        return DETAILED_FAULT_HOURS if self.detailed else FAULT_HOURS

    @property
    def step_s(self) -> int:
        """Of the physics, whatever the period of the readings."""
        return math.gcd(self.period_s, 30)

    @property
    def start_s(self) -> int:
        return int(datetime.combine(self.start, time(), UTC).timestamp())

    @property
    def training_end_s(self) -> int:
        return self.start_s + round(self.training_days * DAY_S)

    @property
    def watch_start_s(self) -> int:
        return self.training_end_s + round(self.pause_days * DAY_S)

    @property
    def end_s(self) -> int:
        return self.watch_start_s + round(self.watch_days * DAY_S)

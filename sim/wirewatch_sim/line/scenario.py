"""What to simulate. This module is light, so that the command line can list the choices."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from wirewatch.errors import InputError
from wirewatch_sim.line.climates import CLIMATES, SPELLS

# What can be injected, and the hours until it is repaired.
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
MAX_READINGS = 30_000_000


@dataclass(frozen=True)
class Fault:
    device: str
    kind: str  # one of FAULT_HOURS
    onset_s: int
    repaired_s: int
    size_mm: float = 0.0  # of a step, or of creep when it is repaired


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
    faults: tuple[str, ...] = ("step", "creep", "step", "jam", "step", "break")  # dealt out in turn
    glitches: bool = True  # lone wild readings, and gaps

    def __post_init__(self) -> None:
        named = [(self.climate, list(CLIMATES))]
        named += [(spell, list(SPELLS)) for spell in (self.training_weather, self.watch_weather)]
        named += [(kind, list(FAULT_HOURS)) for kind in self.faults]
        for name, choices in named:
            if name not in choices:
                raise InputError(f"{name!r} is not one of {', '.join(choices)}")
        days = self.training_days + self.pause_days + self.watch_days
        if not days * 86400 / min(self.period_s, 30) * max(self.devices, 4) <= MAX_READINGS:
            raise InputError(
                f"that is more than {MAX_READINGS:,} steps in all; ask for fewer days or devices"
            )

    @property
    def start_s(self) -> int:
        return int(datetime.combine(self.start, time(), UTC).timestamp())

    @property
    def training_end_s(self) -> int:
        return self.start_s + round(self.training_days * 86400)

    @property
    def watch_start_s(self) -> int:
        return self.training_end_s + round(self.pause_days * 86400)

    @property
    def end_s(self) -> int:
        return self.watch_start_s + round(self.watch_days * 86400)

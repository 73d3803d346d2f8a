"""Turns readings into named alarms. `replay` and the monitor share this one engine."""

from typing import TYPE_CHECKING, Any

from wirewatch.alarms.alarm import Alarm, Assessment, Changes, Curves, StackStatus
from wirewatch.alarms.evidence import Evidence, describe
from wirewatch.alarms.kinds import KINDS, Kind
from wirewatch.alarms.neighbours import line_of

if TYPE_CHECKING:
    from wirewatch.alarms.engine import Engine

__all__ = [
    "KINDS",
    "Alarm",
    "Assessment",
    "Changes",
    "Curves",
    "Engine",
    "Evidence",
    "Kind",
    "StackStatus",
    "describe",
    "line_of",
]


def __getattr__(name: str) -> Any:
    # The engine loads numba, which commands that only list alarms should not wait for.
    if name != "Engine":
        raise AttributeError(name)
    from wirewatch.alarms.engine import Engine

    return Engine

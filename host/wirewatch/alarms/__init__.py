"""Turns readings into named alarms. `replay` and the monitor share this one engine."""

from typing import TYPE_CHECKING, Any

from wirewatch.alarms.alarm import WHAT_TO_CHECK, Alarm, Assessment, Kind, Status

if TYPE_CHECKING:
    from wirewatch.alarms.engine import Engine

__all__ = ["WHAT_TO_CHECK", "Alarm", "Assessment", "Engine", "Kind", "Status"]


def __getattr__(name: str) -> Any:
    # The engine loads numba, which commands that only list alarms should not wait for.
    if name != "Engine":
        raise AttributeError(name)
    from wirewatch.alarms.engine import Engine

    return Engine

"""One device's standing alarms."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from wirewatch.alarms.alarm import Alarm, Kind


def when(time_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(time_s))


@dataclass
class Ledger:
    """Each standing alarm is filed under its cause, so that one cause can never have two."""

    device: str
    count: int = 0
    standing: dict[str, Alarm] = field(default_factory=dict)
    changed: dict[int, Alarm] = field(default_factory=dict)

    def __contains__(self, cause: str) -> bool:
        return cause in self.standing

    def report(self, cause: str, kind: Kind, time_s: int, evidence: str, *, urgent: bool = False) -> None:
        """Raise an alarm for this cause, or bring its standing one up to date."""
        if cause in self.standing:
            self._amend(cause, kind=kind, evidence=evidence, urgent=urgent)
        else:
            self.count += 1
            alarm = Alarm(self.device, self.count, kind, time_s, None, evidence, urgent)
            self.standing[cause] = self.changed[alarm.number] = alarm

    def refile(self, cause: str, true_cause: str) -> None:
        """New evidence has shown what a standing alarm is really about."""
        self.standing[true_cause] = self.standing.pop(cause)

    def clear(self, cause: str, time_s: int) -> None:
        if cause in self.standing:
            self._amend(cause, cleared_s=max(time_s, self.standing[cause].raised_s))
            del self.standing[cause]

    def take_changes(self) -> list[Alarm]:
        changes = list(self.changed.values())
        self.changed.clear()
        return changes

    def _amend(self, cause: str, **changes: Any) -> None:
        alarm = replace(self.standing[cause], **changes)
        if alarm != self.standing[cause]:
            self.standing[cause] = self.changed[alarm.number] = alarm

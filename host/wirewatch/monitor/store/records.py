"""What queries return. Times are Unix seconds, and None means "not yet" or "unknown"."""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any, Literal

from wirewatch.alarms import Evidence, Kind, StackStatus, describe
from wirewatch.errors import InputError
from wirewatch.sites import Site
from wirewatch_core.health import of_channel

State = Literal["alarm", "silent", "deviating", "work", "learning", "healthy"]
Role = Literal["device", "logger", "reader"]
Verdict = Literal["real", "false", "unknown"]


class NotFoundError(InputError):
    """No site, device, alarm, shipment or channel has that name or number."""


@dataclass(frozen=True)
class BoardRecord:
    """What reads a site's encoder and talks to the broker: one of ours, or another maker's logger."""

    name: str
    role: Role | None  # None until it is enrolled
    revoked: bool
    health: dict[str, Any] | None
    health_s: int | None

    @property
    def firmware(self) -> str | None:
        return (self.health or {}).get("firmware")


@dataclass(frozen=True)
class SiteRecord:
    """A weight stack. Its `id` and history outlive its board."""

    id: int
    site: Site
    board: BoardRecord
    channel: int
    added_s: int
    retired: bool
    work_until_s: int | None  # None unless a work window is open
    retensioning: bool
    baseline_s: int | None  # of the latest baseline after commissioning
    retensioned_s: int | None  # when the last work ended that calls for a new baseline
    model_id: int | None  # None while learning
    model_version: int | None
    heard_s: int | None
    device_version: int | None  # of the parameters that the board last reported
    clock_error_s: int | None  # how far ahead its sender's clock is; None while that is believed
    evaluate_from_s: int | None  # readings from this time came late, and have not been judged
    imported_from_s: int | None  # readings from this time were imported, and have not been judged
    imported_until_s: int | None  # alarms up to this time are history
    imports: int  # how many have been judged

    @property
    def health(self) -> dict[str, Any] | None:
        """Its board's latest report, with the encoder and the parameters of this stack."""
        return self.board.health and of_channel(self.board.health, self.channel)

    @property
    def awaits_baseline(self) -> bool:
        """A new one is due, and is being measured."""
        return (self.retensioned_s or 0) > (self.baseline_s or 0)


@dataclass(frozen=True)
class FormerSite:
    """What a site was until it was edited, retired, reinstated or given another device."""

    until_s: int
    site: Site
    retired: bool


@dataclass(frozen=True)
class AlarmRecord:
    id: int
    site_id: int
    device: str
    kind: Kind
    urgent: bool
    evidence: tuple[Evidence, ...]
    raised_s: int  # by the readings' times
    recorded_s: int  # when the monitor learnt of it, which is later for a backlog
    cleared_s: int | None
    during_work: bool
    acknowledged_s: int | None
    acknowledged_by: str | None
    shelved_until_s: int | None
    closed_s: int | None
    closed_by: str | None
    cause: str | None
    verdict: Verdict
    imported: bool  # found in imported history, so it needs no answer
    held_until_s: int | None  # it came in a backlog, and the neighbours' may yet explain it
    number: int | None  # by which the running engine knows it
    notified_s: int | None  # when its first message was queued. The audit trail says when it was delivered.
    escalated_s: int | None

    @property
    def condition(self) -> str:
        """What a person answers for. An action may name it, and is refused if the alarm has got worse."""
        return f"{'urgent' if self.urgent else 'routine'} {self.kind}"

    @property
    def is_disproved(self) -> bool:
        """Later readings showed that the one which raised it was wrong."""
        return self.cleared_s is not None and [each.what for each in self.evidence[1:]] == ["disproved"]

    def evidence_text(self, zone: tzinfo = UTC, heights: bool = False) -> str:
        return describe(self.evidence, zone, heights)


@dataclass(frozen=True)
class LatestReading:
    time_s: int
    temperature_c: float | None
    displacement_mm: float | None


@dataclass(frozen=True)
class SiteView:
    """A row of the overview."""

    record: SiteRecord
    state: State
    latest: LatestReading | None
    status: StackStatus | None
    alarms: list[AlarmRecord]  # standing or not yet closed
    is_silent: bool  # it has no recent reading, even if an alarm or work gives it another state


@dataclass(frozen=True)
class AuditEntry:
    """An entry of the audit trail. `by` is "monitor" for what no person did."""

    id: int
    time_s: int
    by: str
    action: str
    detail: str
    site_id: int | None
    alarm_id: int | None
    device: str | None


@dataclass(frozen=True)
class MonitorHealth:
    """`problems` is empty while the monitor can do its job. Counts run from its start."""

    problems: list[str]
    messages: int
    readings: int
    bad_messages: int
    unknown_messages: int
    notices_waiting: int

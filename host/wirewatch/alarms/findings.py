"""What detectors can find, and the kind of alarm that each finding calls for."""

from dataclasses import dataclass
from math import isfinite
from typing import Any, NamedTuple, get_args

from wirewatch.alarms.evidence import Comparison, Evidence
from wirewatch.alarms.kinds import KINDS, Kind
from wirewatch.compiled import jitable, record


@dataclass(frozen=True)
class FindingType:
    kind: Kind
    urgent: bool | None = None  # where it differs from its kind
    is_sudden: bool = False  # each one is a fault of its own, even while an earlier one stands
    is_reported: bool = True
    overrides_others: bool = True
    explains_later: bool = True  # findings that begin after it has been found

    @property
    def is_urgent(self) -> bool:
        return KINDS[self.kind].urgent if self.urgent is None else self.urgent


# The names are those of the evidence's sentences.
MEANINGS = {
    "step": FindingType("aging", is_sudden=True),
    "load": FindingType("load", is_sudden=True),
    "slip": FindingType("slip"),
    "slip_rising": FindingType("slip", is_reported=False),  # the other end reports it
    "creep": FindingType("aging"),
    "high": FindingType("load", urgent=False),
    "jam": FindingType("jam"),
    "binding": FindingType("binding"),
    "ice": FindingType("ice"),
    "near_ground": FindingType("travel"),
    "near_top": FindingType("travel"),
    "at_limit": FindingType("travel", urgent=True),
    "no_temperature": FindingType("sensor", explains_later=False),
    "no_length": FindingType("sensor"),
    "dead_encoder": FindingType("sensor"),
    "reversed": FindingType("sensor"),
    "count": FindingType("sensor", overrides_others=False),
    "fall": FindingType("break"),
    "ground": FindingType("break"),
    "caught": FindingType("break"),
    "fixed_rule": FindingType("aging"),
    "silence": FindingType("offline"),
    "silence_after_fall": FindingType("offline", urgent=True),
}
NAMES = list(MEANINGS)
COMPARISONS: tuple[Comparison, ...] = get_args(Comparison)
TEMPERATURE, LINE, NEAREST = range(len(COMPARISONS))
NO_COMPARISON = -1


def code(name: str) -> int:
    """The index of a finding in a stack's FINDINGS."""
    return NAMES.index(name)


FINDINGS = record(
    is_standing=("u1", len(NAMES)),
    is_changed=("u1", len(NAMES)),
    onset_s=("f8", len(NAMES)),
    size_mm=("f8", len(NAMES)),
    limit_mm=("f8", len(NAMES)),
    comparison=("i8", len(NAMES)),
)


@jitable
def report(
    findings: Any, which: int, onset_s: float, size_mm: float, limit_mm: float, comparison: int
) -> None:
    findings.is_standing[which] = findings.is_changed[which] = True
    findings.onset_s[which], findings.size_mm[which] = onset_s, size_mm
    findings.limit_mm[which], findings.comparison[which] = limit_mm, comparison


@jitable
def end(findings: Any, which: int) -> None:
    findings.is_changed[which] |= findings.is_standing[which]
    findings.is_standing[which] = False


class Finding(NamedTuple):
    """A finding that begins or grows, or one that ends."""

    time_s: int
    name: str
    is_standing: bool
    evidence: Evidence | None = None  # of an ending, if the finding turned out wrong
    during_work: bool = False

    @classmethod
    def standing(
        cls,
        name: str,
        time_s: float,
        onset_s: float,
        size_mm: float = float("nan"),
        limit_mm: float = float("nan"),
        length_mm: float = float("nan"),
        comparison: int = NO_COMPARISON,
    ) -> "Finding":
        size, limit, length = (
            round(mm, 1) if isfinite(mm) else None for mm in (size_mm, limit_mm, length_mm)
        )
        compared_with = None if comparison == NO_COMPARISON else COMPARISONS[comparison]
        evidence = Evidence(name, int(time_s), int(onset_s), size, limit, length, compared_with)
        return cls(int(time_s), name, True, evidence)

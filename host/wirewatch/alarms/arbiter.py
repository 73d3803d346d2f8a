"""Turns one stack's findings into alarms, so that one cause makes one alarm.

A finding that another kind explains (see `kinds.py`) is held back, and is reported after all if it outlasts
the explanation by more than a day. An urgent finding is never held back.
"""

from dataclasses import dataclass, field, replace

from wirewatch.alarms.alarm import Alarm
from wirewatch.alarms.evidence import Evidence
from wirewatch.alarms.findings import MEANINGS, Finding
from wirewatch.alarms.kinds import KINDS, Kind
from wirewatch.durations import HOUR_S

# A level rests on the last 24 h, so it shows an explained disturbance for that long afterwards.
AFTERMATH_S = 30 * HOUR_S
ONSET_ERROR_S = HOUR_S
MOST_EVIDENCE = 12


@dataclass
class _Standing:
    evidence: Evidence
    alarms: list[int] = field(default_factory=list)  # none while it is held back
    during_work: bool = False


@dataclass
class Arbiter:
    device: str
    count: int = 0
    alarms: dict[int, Alarm] = field(default_factory=dict)  # the standing ones
    findings: dict[str, _Standing] = field(default_factory=dict)
    ended_s: dict[Kind, int] = field(default_factory=dict)  # when each kind last explained others
    changes: dict[int, Alarm] = field(default_factory=dict)

    def take(self, finding: Finding) -> None:
        self.pass_time(finding.time_s)
        if finding.is_standing and finding.evidence:
            self._begin(finding.name, finding.evidence, finding.during_work)
        elif finding.name in self.findings:
            self._end(finding)
        self._settle(finding.time_s)

    def pass_time(self, time_s: float) -> None:
        for kind, ended_s in sorted(self.ended_s.items(), key=lambda ending: ending[1]):
            if ended_s + AFTERMATH_S <= time_s:
                del self.ended_s[kind]
                self._settle(ended_s + AFTERMATH_S)

    def forget_explanations(self, time_s: int) -> None:
        """At a new baseline, the levels start afresh."""
        self.ended_s.clear()
        self._settle(time_s)

    def add_evidence(self, number: int, evidence: Evidence) -> None:
        earlier = self.alarms[number].evidence
        if any(
            (each.what, each.onset_s) == (evidence.what, evidence.onset_s) and each.what == "caught"
            for each in earlier
        ):
            return
        if len(earlier) >= MOST_EVIDENCE:
            earlier = earlier[:-1]
        self._save(replace(self.alarms[number], evidence=(*earlier, evidence)))

    def take_changes(self) -> list[Alarm]:
        changes, self.changes = self.changes, {}
        return list(changes.values())

    def _begin(self, name: str, evidence: Evidence, during_work: bool) -> None:
        standing = self.findings.setdefault(name, _Standing(evidence))
        standing.evidence, standing.during_work = evidence, during_work
        if standing.alarms and not MEANINGS[name].is_sudden:
            self.add_evidence(standing.alarms[-1], evidence)
        elif not self._place(name, evidence.time_s) and MEANINGS[name].is_sudden:
            for number in self._explaining(MEANINGS[name].kind, evidence.onset_s or evidence.time_s):
                self.add_evidence(number, evidence)

    def _end(self, finding: Finding) -> None:
        meaning, numbers = MEANINGS[finding.name], self.findings.pop(finding.name).alarms
        if not finding.evidence:
            if meaning.overrides_others and KINDS[meaning.kind].overrides:
                self.ended_s[meaning.kind] = finding.time_s
            return
        # It was wrong, so it explains nothing, and its alarm goes to a finding that it held back.
        for number in numbers:
            self.add_evidence(number, finding.evidence)
            for name, held in self.findings.items():
                kind = MEANINGS[name].kind
                if not (held.alarms or self._is_supported(number)) and kind in KINDS[meaning.kind].overrides:
                    held.alarms.append(number)
                    self._save(replace(self.alarms[number], kind=kind, urgent=MEANINGS[name].is_urgent))

    def _place(self, name: str, time_s: int) -> bool:
        """Give the finding an alarm, unless another kind explains it."""
        meaning, standing = MEANINGS[name], self.findings[name]
        evidence, kind = standing.evidence, meaning.kind
        onset_s = evidence.onset_s or evidence.time_s
        same = [
            alarm
            for alarm in self.alarms.values()
            if alarm.kind == kind and (not meaning.is_sudden or alarm.raised_s >= onset_s)
        ]
        if (
            not same
            and not meaning.is_urgent
            and (self._is_explained(kind, onset_s) or not meaning.is_reported)
        ):
            return False
        sharpened = [
            alarm
            for alarm in self.alarms.values()
            if meaning.overrides_others
            and alarm.kind in KINDS[kind].overrides
            and alarm.raised_s >= onset_s
            and not alarm.urgent
        ]
        if same or sharpened:
            alarm = same[-1] if same else sharpened[0]
            for other in self.findings.values():
                other.alarms = [
                    number for number in other.alarms if all(number != each.number for each in sharpened)
                ]
            for each in sharpened:
                if each is not alarm:
                    self._save(replace(each, cleared_s=time_s))
            self._save(replace(alarm, kind=kind, urgent=alarm.urgent or meaning.is_urgent))
            self.add_evidence(alarm.number, evidence)
        else:
            self.count += 1
            alarm = Alarm(
                self.device,
                self.count,
                kind,
                time_s,
                None,
                (evidence,),
                meaning.is_urgent,
                standing.during_work,
            )
            self._save(alarm)
        standing.alarms.append(alarm.number)
        return True

    def _explainers(self, kind: Kind, onset_s: float) -> list[_Standing]:
        return [
            standing
            for name, standing in self.findings.items()
            if MEANINGS[name].overrides_others
            and kind in KINDS[MEANINGS[name].kind].overrides
            and (MEANINGS[name].explains_later or onset_s <= standing.evidence.time_s)
        ]

    def _explaining(self, kind: Kind, onset_s: float) -> set[int]:
        return {number for standing in self._explainers(kind, onset_s) for number in standing.alarms}

    def _is_explained(self, kind: Kind, onset_s: float) -> bool:
        return bool(self._explainers(kind, onset_s)) or any(
            kind in KINDS[other].overrides and onset_s <= ended_s + ONSET_ERROR_S
            for other, ended_s in self.ended_s.items()
        )

    def _is_supported(self, number: int) -> bool:
        return any(number in standing.alarms for standing in self.findings.values())

    def _settle(self, time_s: int) -> None:
        for name, standing in self.findings.items():
            if not standing.alarms:
                self._place(name, time_s)
        for number, alarm in list(self.alarms.items()):
            # While a jam or ice moves the weights, they say nothing of an older fault.
            if not self._is_supported(number) and (
                alarm.urgent or not self._is_explained(alarm.kind, alarm.raised_s)
            ):
                self._save(replace(alarm, cleared_s=max(time_s, alarm.raised_s)))

    def _save(self, alarm: Alarm) -> None:
        self.changes[alarm.number] = self.alarms[alarm.number] = alarm
        if alarm.cleared_s is not None:
            del self.alarms[alarm.number]

"""Scores alarms and filtered values against a line whose truth is known.

`python -m tests.scoring LINE REPLAY` scores the folder that `wirewatch replay` wrote.
docs/scoring.md gives the definitions.
"""

import argparse
from collections import Counter, namedtuple
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S, MONTH_S
from wirewatch.readings import read_readings
from wirewatch.sites import read_sites
from wirewatch_sim.line.line import simulate

SETTLING_S = 6 * HOUR_S  # after a repair, alarms count neither way
JUMPING_S = 10 * MINUTE_S  # after an onset or a repair, filter error does not count
_ALARM_KINDS = {"step": "aging", "creep": "aging"}  # every other fault has an alarm of its own name

# All that scoring needs of an alarm. The kind is its last.
ListedAlarm = namedtuple("ListedAlarm", "device kind raised_s cleared_s")


@dataclass(frozen=True)
class KnownFault:
    device: str
    kind: str
    onset_s: int
    deadline_s: int
    repaired_s: int
    size_mm: float = 0

    def __str__(self):
        return f"{self.device} {self.kind} of {self.size_mm:g} mm at {_spelled(self.onset_s)}"


@dataclass(frozen=True)
class KnownLine:
    sites: dict
    healthy: dict
    watch: dict
    true_mm: dict | None
    faults: list  # a slip is here once for each end

    @classmethod
    def read(cls, folder):
        """A folder laid out as `wirewatch simulate` writes it, with or without truth.csv.gz."""
        folder = Path(folder)
        truth = folder / "truth.csv.gz"
        faults = _read_with_times(folder / "faults.csv", "onset", "deadline", "repaired")
        return cls(
            read_sites(folder / "sites.csv"),
            read_readings(folder / "healthy.csv.gz"),
            read_readings(folder / "watch.csv.gz"),
            _read_by_device(truth, "true_mm") if truth.exists() else None,
            [
                KnownFault(*row)
                for row in faults["device", "kind", "onset", "deadline", "repaired", "size_mm"].iter_rows()
            ],
        )

    @classmethod
    def simulate(cls, scenario, **injected):
        line = simulate(scenario, **injected)
        faults = [
            KnownFault(f.device, f.listed_kind, f.onset_s, outcome.deadline_s, f.repaired_s, outcome.size_mm)
            for outcome in line.outcomes
            if (f := outcome.fault).kind != "silence"
        ]
        return cls(line.sites, line.healthy(), line.watch(), line.truth(), faults)

    @property
    def is_detailed(self):
        return any(site.tension_length for site in self.sites.values())


@dataclass(frozen=True)
class FaultResult:
    fault: KnownFault
    alarms: list  # its own, in the order raised, until it has settled after its repair
    caught: bool
    named: bool
    held: bool

    @property
    def delay_s(self):
        """From the onset to the first alarm, or None if there was none by the repair."""
        first_s = self.alarms[0].raised_s if self.alarms else np.inf
        return first_s - self.fault.onset_s if first_s <= self.fault.repaired_s else None

    def __str__(self):
        alarms = [f"{a.kind} after {(a.raised_s - self.fault.onset_s) / HOUR_S:.2f} h" for a in self.alarms]
        allowed_h = (self.fault.deadline_s - self.fault.onset_s) / HOUR_S
        return f"{self.fault}, due in {allowed_h:.2f} h: {', '.join(alarms) or 'no alarm'}"


@dataclass(frozen=True)
class Score:
    results: list  # a FaultResult for each fault
    false_alarms: list
    false_in_ice: int
    alarms_per_fault: float
    healthy_months: float
    healthy_time_in_alarm_pct: float
    rmse_mm: float  # NaN without the truth or the filtered values

    @property
    def faults(self):
        return len(self.results)

    @property
    def missed(self):
        """The faults with no alarm by their deadline."""
        return [result.fault for result in self.results if not result.caught]

    @property
    def misnamed(self):
        """The faults that raised an alarm, but were not named right."""
        return [result.fault for result in self.results if result.delay_s is not None and not result.named]

    @property
    def caught(self):
        return self.faults - len(self.missed)

    @property
    def caught_by_kind(self):
        """For each kind, how many were caught and how many there were."""
        caught = Counter(result.fault.kind for result in self.results if result.caught)
        counts = Counter(result.fault.kind for result in self.results)
        return {kind: (caught[kind], counts[kind]) for kind in sorted(counts)}

    @property
    def named_right(self):
        return sum(result.named for result in self.results)

    @property
    def held(self):
        return sum(result.held for result in self.results)

    @property
    def false_per_month(self):
        return len(self.false_alarms) / self.healthy_months

    @property
    def false_per_year(self):
        return self.false_per_month * 365 * DAY_S / MONTH_S

    def report(self):
        """The figures, then a line for each missed fault, misnamed fault and false alarm."""
        misnamed = self.misnamed
        lines = [
            f"caught {self.caught} of {self.faults}, named {self.named_right}, held {self.held}, "
            f"{self.alarms_per_fault:.2f} alarms per fault",
            ", ".join(f"{kind} {caught}/{count}" for kind, (caught, count) in self.caught_by_kind.items()),
            f"{len(self.false_alarms)} false ({self.false_in_ice} in ice), {self.false_per_year:.2f} per "
            f"device-year; {self.healthy_time_in_alarm_pct:.3f}% of healthy time in alarm",
            *([] if np.isnan(self.rmse_mm) else [f"filter RMSE {self.rmse_mm:.2f} mm"]),
            *(f"missed: {result}" for result in self.results if not result.caught),
            *(f"misnamed: {result}" for result in self.results if result.fault in misnamed),
            *(f"false: {a.device} {a.kind} at {_spelled(a.raised_s)}" for a in self.false_alarms),
        ]
        return "\n".join(lines)


def score(line, alarms, filtered_mm=None):
    """`alarms` have the fields of ListedAlarm. `filtered_mm` has an array for each device of the watch."""
    alarms = sorted((alarm for alarm in alarms if alarm.kind != "offline"), key=lambda alarm: alarm.raised_s)
    results = [_result(line, fault, alarms) for fault in line.faults if not _is_rising_end(fault)]
    excused = {id(alarm) for result in results for alarm in result.alarms}
    false_alarms = [alarm for alarm in alarms if id(alarm) not in excused]
    ices = [fault for fault in line.faults if fault.kind == "ice"]
    healthy = {device: _is_healthy(line, device) for device in line.watch}
    if line.is_detailed:
        counts = [1 if r.fault.kind == "ice" else len(r.alarms) for r in results]
        alarms_per_fault = sum(counts) / max(1, np.count_nonzero(counts))
        faulty_s = sum(fault.repaired_s - fault.onset_s for fault in line.faults if fault.kind != "ice")
        times_s = [readings["time_s"] for readings in line.watch.values()]
        watch_s = max(time_s[-1] for time_s in times_s) - min(time_s[0] for time_s in times_s)
        healthy_s = len(line.sites) * watch_s - faulty_s
    else:
        alarms_per_fault = len(excused) / max(1, len(results))
        healthy_s = sum(
            healthy[device].sum() * np.median(np.diff(readings["time_s"]))
            for device, readings in line.watch.items()
        )
    alarmed = sum(
        (is_healthy & _is_alarmed(line, device, alarms)).sum() for device, is_healthy in healthy.items()
    )
    return Score(
        results=results,
        false_alarms=false_alarms,
        false_in_ice=sum(any(_is_during(ice, alarm.raised_s) for ice in ices) for alarm in false_alarms),
        alarms_per_fault=alarms_per_fault,
        healthy_months=healthy_s / MONTH_S,
        healthy_time_in_alarm_pct=100 * alarmed / max(1, sum(map(np.sum, healthy.values()))),
        rmse_mm=_rmse_mm(line, filtered_mm) if line.true_mm and filtered_mm else np.nan,
    )


def score_replay(line, result):
    return score(
        line, result.alarms, {device: curves.filtered_mm for device, curves in result.curves.items()}
    )


def score_folder(line, folder):
    """Score the files that `wirewatch replay` wrote."""
    alarms = _read_with_times(Path(folder) / "alarms.csv", "raised", "cleared")
    filtered = Path(folder) / "filtered.csv"
    return score(
        line,
        [ListedAlarm(*row) for row in alarms["device", "kind", "raised", "cleared"].iter_rows()],
        _read_by_device(filtered, "filtered_mm") if line.true_mm and filtered.exists() else None,
    )


def _result(line, fault, alarms):
    own = [alarm for alarm in alarms if _is_during(fault, alarm.raised_s)]
    if fault.kind == "ice":  # any stack may report it, under no other name
        own = [alarm for alarm in own if alarm.kind == "ice"]
    elif fault.kind == "slip":
        ends = {end.device for end in line.faults if (end.kind, end.onset_s) == ("slip", fault.onset_s)}
        own = [alarm for alarm in own if alarm.device in ends]
    else:
        own = [a for a in own if a.device == fault.device and not (line.is_detailed and a.kind == "ice")]
    unrepaired = [alarm for alarm in own if alarm.raised_s <= fault.repaired_s]
    kinds = [alarm.kind for alarm in unrepaired]
    timely = [alarm.kind for alarm in own if alarm.raised_s <= fault.deadline_s]
    right = _ALARM_KINDS.get(fault.kind, fault.kind)
    if line.is_detailed:
        named = set(kinds) == {right}
    else:
        named = right in (timely if right == "break" else kinds[-1:])
    held = any(alarm.cleared_s is None or alarm.cleared_s >= fault.repaired_s for alarm in unrepaired)
    return FaultResult(fault, own, bool(timely), named, held)


def _is_rising_end(fault):
    return fault.kind == "slip" and fault.size_mm < 0


def _is_during(fault, time_s):
    return (fault.onset_s <= time_s) & (time_s <= fault.repaired_s + SETTLING_S)


def _faults_of(line, device):
    return [fault for fault in line.faults if fault.device == device or fault.kind == "ice"]


def _is_healthy(line, device):
    time_s = np.ascontiguousarray(line.watch[device]["time_s"])
    is_healthy = np.ones(len(time_s), bool)
    for fault in _faults_of(line, device):
        is_healthy &= ~_is_during(fault, time_s)
    return is_healthy


def _is_alarmed(line, device, alarms):
    time_s = np.ascontiguousarray(line.watch[device]["time_s"])
    is_alarmed = np.zeros(len(time_s), bool)
    for alarm in (alarm for alarm in alarms if alarm.device == device):
        is_alarmed[slice(*np.searchsorted(time_s, [alarm.raised_s, alarm.cleared_s or time_s[-1]]))] = True
    return is_alarmed


def _rmse_mm(line, filtered_mm):
    errors_mm = []
    for device, readings in line.watch.items():
        time_s = readings["time_s"]
        is_steady = np.ones(len(time_s), bool)
        for fault in _faults_of(line, device):
            for edge_s in (fault.onset_s, fault.repaired_s):
                is_steady &= (time_s < edge_s) | (time_s > edge_s + JUMPING_S)
        errors_mm.append((filtered_mm[device] - line.true_mm[device])[is_steady])
    return float(np.sqrt(np.nanmean(np.concatenate(errors_mm) ** 2)))


def _read_with_times(path, *names):
    table = pl.read_csv(path, schema_overrides=dict.fromkeys(names, pl.String))
    return table.with_columns(pl.col(*names).str.to_datetime("%+", time_zone="UTC").dt.epoch("s"))


def _read_by_device(path, name):
    table = pl.read_csv(path, columns=["device", name])
    return {key[0]: rows[name].to_numpy() for key, rows in table.partition_by("device", as_dict=True).items()}


def _spelled(time_s):
    return f"{datetime.fromtimestamp(time_s, UTC):%F %H:%M}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("line")
    parser.add_argument("replay")
    options = parser.parse_args()
    print(score_folder(KnownLine.read(options.line), options.replay).report())

"""Scores alarms and filtered values against a line whose truth is known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from wirewatch.readings import read_readings
from wirewatch.sites import read_sites
from wirewatch_sim.line.line import simulate

SETTLING_S = 6 * 3600  # after a repair, alarms count neither way
JUMPING_S = 600  # after an onset or a repair, filter error does not count
MONTH_S = 30 * 86400
KIND_OF_FAULT = {"step": "aging", "creep": "aging", "jam": "jam", "break": "break", "travel": "travel"}


@dataclass(frozen=True)
class KnownFault:
    device: str
    kind: str
    onset_s: int
    deadline_s: int
    repaired_s: int


@dataclass(frozen=True)
class KnownLine:
    sites: dict
    healthy: dict
    watch: dict
    true_mm: dict
    faults: list

    @classmethod
    def read(cls, folder):
        """A folder laid out as `wirewatch simulate` writes it."""
        folder = Path(folder)
        truth = pl.read_csv(folder / "truth.csv.gz").partition_by("device", as_dict=True)
        faults = pl.read_csv(folder / "faults.csv", try_parse_dates=True).select(
            "device", "kind", pl.col("onset", "deadline", "repaired").dt.epoch("s")
        )
        return cls(
            read_sites(folder / "sites.csv"),
            read_readings(folder / "healthy.csv.gz"),
            read_readings(folder / "watch.csv.gz"),
            {device: rows["true_mm"].to_numpy() for (device,), rows in truth.items()},
            [KnownFault(*row) for row in faults.iter_rows()],
        )

    @classmethod
    def simulate(cls, scenario, **injected):
        line = simulate(scenario, **injected)
        faults = [
            KnownFault(fault.device, fault.kind, fault.onset_s, outcome.deadline_s, fault.repaired_s)
            for outcome in line.outcomes
            if (fault := outcome.fault).kind != "silence"
        ]
        return cls(line.sites, line.healthy(), line.watch(), line.truth(), faults)


@dataclass(frozen=True)
class Score:
    faults: int
    missed: list  # the faults with no alarm by their deadline
    named_right: int
    held: int
    false_alarms: list
    alarms_per_fault: float
    healthy_months: float
    rmse_mm: float

    @property
    def caught(self):
        return self.faults - len(self.missed)

    @property
    def false_per_month(self):
        return len(self.false_alarms) / self.healthy_months


def score(line, alarms, filtered_mm):
    """`alarms` are in the order raised, and `filtered_mm` has an array for each device of the watch."""
    alarms = [alarm for alarm in alarms if alarm.kind != "offline"]
    excused, missed, named_right, held = set(), [], 0, 0
    for fault in line.faults:
        own = [alarm for alarm in alarms if alarm.device == fault.device and alarm.raised_s >= fault.onset_s]
        excused |= {alarm for alarm in own if alarm.raised_s <= fault.repaired_s + SETTLING_S}
        timely = [alarm.kind for alarm in own if alarm.raised_s <= fault.deadline_s]
        during = [alarm for alarm in own if alarm.raised_s <= fault.repaired_s]
        right = KIND_OF_FAULT.get(fault.kind, "sensor")
        missed += [] if timely else [fault]
        named_right += right in (timely if right == "break" else [alarm.kind for alarm in during[-1:]])
        held += any(alarm.cleared_s is None or alarm.cleared_s >= fault.repaired_s for alarm in during)

    errors_mm, healthy_s = [], 0
    for device, readings in line.watch.items():
        time_s = readings["time_s"]
        is_healthy, is_steady = np.ones((2, len(time_s)), bool)
        for fault in (fault for fault in line.faults if fault.device == device):
            is_healthy &= (time_s < fault.onset_s) | (time_s > fault.repaired_s + SETTLING_S)
            for edge_s in (fault.onset_s, fault.repaired_s):
                is_steady &= (time_s < edge_s) | (time_s > edge_s + JUMPING_S)
        errors_mm.append((filtered_mm[device] - line.true_mm[device])[is_steady])
        healthy_s += is_healthy.sum() * np.median(np.diff(time_s))
    return Score(
        faults=len(line.faults),
        missed=missed,
        named_right=named_right,
        held=held,
        false_alarms=[alarm for alarm in alarms if alarm not in excused],
        alarms_per_fault=len(excused) / max(1, len(line.faults)),
        healthy_months=healthy_s / MONTH_S,
        rmse_mm=float(np.sqrt(np.nanmean(np.concatenate(errors_mm) ** 2))),
    )


def score_replay(line, result):
    return score(
        line, result.alarms, {device: curves.filtered_mm for device, curves in result.curves.items()}
    )

"""How the default settings do on simulated years and months that they were not tuned to."""

import argparse
from collections import Counter
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np

from tests.scoring import KnownLine, score
from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch.replay import replay
from wirewatch.training import train
from wirewatch_sim.line.line import planned_faults
from wirewatch_sim.line.scenario import Scenario

YEARS = {"maritime": 10, "continental": 7, "highland": 4, "southern": 1, "subtropical": 7, "desert": 1}
MONTHS = {
    "same season": Scenario(),
    "another climate": Scenario(climate="highland", start=date(2024, 3, 5)),
    "summer, then a cold snap": Scenario(
        climate="continental", start=date(2024, 7, 15), pause_days=110, watch_weather="cold-snap"
    ),
    "winter, then a heat wave": Scenario(start=date(2024, 1, 10), pause_days=160, watch_weather="heat-wave"),
    "calm, then storms": Scenario(start=date(2024, 10, 1), training_weather="calm", watch_weather="storms"),
}
STEPS_MM = (20, 30, 40, 50, 60, 80, 120)
STEP_DELAYS_S = (30 * MINUTE_S, HOUR_S, 3 * HOUR_S, 48 * HOUR_S)
CREEPS_MM = (30, 40, 50, 60, 80, 100)
HEADER = ["caught in time", "breaks", "named right", "alarms per fault", "false", "per stack-year"]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_scores(name, scores):
    breaks = np.sum([each.caught_by_kind.get("break", (0, 0)) for each in scores], axis=0)
    false_alarms = sum(len(each.false_alarms) for each in scores)
    print_row(
        name,
        f"{sum(each.caught for each in scores)} of {sum(each.faults for each in scores)}",
        "{} of {}".format(*breaks),
        sum(each.named_right for each in scores),
        f"{np.mean([each.alarms_per_fault for each in scores]):.2f}",
        false_alarms,
        f"{12 * false_alarms / sum(each.healthy_months for each in scores):.2f}",
    )


def watch(line, alone=False):
    apart = {device: replace(site, line=None, tension_length=None) for device, site in line.sites.items()}
    sites = apart if alone else line.sites
    models = train(line.healthy, sites).models
    return score(line, replay(line.watch, sites, models).alarms), models


def years(seed, data):
    print_header("year; training month", *HEADER)
    if data:
        line = KnownLine.read(data / "year")
        print_scores("the reference year; January", [watch(line)[0]])
        print_scores("the same, each stack alone", [watch(line, alone=True)[0]])
    scores = []
    for number, (climate, month) in enumerate(YEARS.items()):
        start = date(2025, month, 1)
        scores.append(
            watch(KnownLine.simulate(Scenario.year(seed=seed + number, climate=climate, start=start)))[0]
        )
        print_scores(f"{climate}; {start:%B}", scores[-1:])
    print_scores("all simulated", scores)
    caught, counts = Counter(), Counter()
    for kind, (some, count) in (item for each in scores for item in each.caught_by_kind.items()):
        caught[kind] += some
        counts[kind] += count
    print("\nCaught:", ", ".join(f"{kind} {caught[kind]} of {counts[kind]}" for kind in sorted(counts)))
    print("False:", dict(Counter(alarm.kind for each in scores for alarm in each.false_alarms)))


def months(seed, count):
    print_header("four weeks; training, then watch", *HEADER)
    everything, alone = [], []
    for name, case in MONTHS.items():
        scores = []
        for sheltered in (True, False) * count:
            line = KnownLine.simulate(replace(case, seed=(seed := seed + 1), sheltered=sheltered))
            scores.append(watch(line)[0])
            alone.append(watch(line, alone=True)[0])
        print_scores(name, scores)
        everything += scores
    print_scores("all", everything)
    print_scores("all, each stack alone", alone)


def share(flags):
    return f"{np.mean(flags):.0%}"


def steps(seed):
    """The last size is the one that training states for each stack."""
    scenario = Scenario.year(seed=seed, faults=("step",) * 24)
    healthy = KnownLine.simulate(scenario, faults=[])
    models, planned = train(healthy.healthy, healthy.sites).models, planned_faults(scenario)
    sizes = [*STEPS_MM, "stated"]
    faults = [
        replace(fault, size_mm=models[fault.device].summary.smallest_step_mm if size == "stated" else size)
        for fault, size in zip(planned, sizes * len(planned), strict=False)
    ]
    line = KnownLine.simulate(scenario, faults=faults)
    delays_s = {(r.fault.device, r.fault.onset_s): r.delay_s for r in watch(line)[0].results}
    print_header("step, mm", "count", "in 30 min", "in 1 h", "in 3 h", "in 2 days")
    for number, size in enumerate(sizes):
        own = faults[number :: len(sizes)]
        found_s = np.array([delays_s[fault.device, fault.onset_s] or np.inf for fault in own])
        name = (
            f"as stated (median {np.median([fault.size_mm for fault in own]):.0f})"
            if size == "stated"
            else size
        )
        print_row(name, len(own), *(share(found_s <= delay_s) for delay_s in STEP_DELAYS_S))


def creep(seed):
    scenario = Scenario.year(seed=seed, faults=("creep",) * 5)
    result, models = watch(KnownLine.simulate(scenario))
    found_mm, stated_mm = [], []
    for each in result.results:
        fault = each.fault
        found_mm.append(fault.size_mm * (each.delay_s or np.inf) / (fault.repaired_s - fault.onset_s))
        stated_mm.append(models[fault.device].summary.smallest_creep_mm)
    days = (fault.repaired_s - fault.onset_s) / DAY_S
    stated = f"as stated (median {np.median(stated_mm):.0f})"
    print_header(f"{len(found_mm)} creeps over {days:.0f} days, mm", *CREEPS_MM, stated)
    print_row("found by then", *(share(np.array(found_mm) <= size) for size in (*CREEPS_MM, stated_mm)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that holds the reference year/")
    parser.add_argument("--seed", type=int, default=4000, help="the first line's")
    parser.add_argument("--lines", type=int, default=2, help="sheltered and open months, for each case")
    parser.add_argument("--only", choices=["years", "months", "sizes"])
    options = parser.parse_args()
    if options.only in (None, "years"):
        years(options.seed, options.data)
    if options.only in (None, "months"):
        months(options.seed, options.lines)
    if options.only in (None, "sizes"):
        steps(options.seed)
        creep(options.seed)


if __name__ == "__main__":
    main()

"""A line of tension lengths under one sky and one timetable, and the files that record it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import polars as pl
from tqdm import tqdm

from wirewatch.durations import DAY_S
from wirewatch.errors import InputError
from wirewatch.readings import readings_frame
from wirewatch.sites import Site, sites_frame
from wirewatch.tables import write_table
from wirewatch_sim.line.climates import CLIMATES, SPELLS
from wirewatch_sim.line.detailed_weather import DetailedWeather, add_details
from wirewatch_sim.line.faults import SHIFTING_KINDS, FaultOutcome, fault_limits, inject
from wirewatch_sim.line.ice import Ice
from wirewatch_sim.line.layout import design_basic_site, design_tension_lengths, other_end
from wirewatch_sim.line.planning import plan_basic_faults, plan_detailed_faults
from wirewatch_sim.line.scenario import WHOLE_LINE, Fault, Scenario
from wirewatch_sim.line.sensors import Trace, add_glitches_and_gaps
from wirewatch_sim.line.tension_length import make_traces
from wirewatch_sim.line.trains import make_changing_trains, make_trains
from wirewatch_sim.line.weather import Gale, LineWeather, make_weather
from wirewatch_sim.line.wire import make_trace

_WARM_UP_S = 3 * DAY_S
_DECIMALS = {"temperature_c": 2, "humidity_pct": 0, "displacement_mm": 1, "vibration_mm": 2}


@dataclass(frozen=True)
class SimulatedLine:
    scenario: Scenario
    weather: LineWeather
    sites: dict[str, Site]
    traces: dict[str, Trace]
    outcomes: list[FaultOutcome]

    def healthy(self) -> dict[str, np.ndarray]:
        return self.readings(self.scenario.start_s, self.scenario.training_end_s)

    def watch(self) -> dict[str, np.ndarray]:
        return self.readings(self.scenario.watch_start_s, self.scenario.end_s)

    def readings(self, start_s: float, end_s: float) -> dict[str, np.ndarray]:
        """Each device's READING array, from the start up to but not at the end."""
        return {
            device: trace.readings[self._rows(trace, start_s, end_s)] for device, trace in self.traces.items()
        }

    def truth(self) -> dict[str, np.ndarray]:
        """Where the weights really were, in mm, at each reading of the watch."""
        start_s, end_s = self.scenario.watch_start_s, self.scenario.end_s
        return {
            device: trace.true_mm[self._rows(trace, start_s, end_s)] for device, trace in self.traces.items()
        }

    def _rows(self, trace: Trace, start_s: float, end_s: float) -> np.ndarray:
        time_s = self.weather.time_s
        due = (time_s - self.scenario.start_s) % self.scenario.period_s == 0
        return trace.delivered & due & (start_s <= time_s) & (time_s < end_s)


def simulate(
    scenario: Scenario, faults: Sequence[Fault] | None = None, gales: Sequence[Gale] = ()
) -> SimulatedLine:
    """`faults` replaces those that the scenario would plan. `gales` blow besides those of chance."""
    line = (_simulate_detailed if scenario.detailed else _simulate_basic)(scenario, faults, gales)
    for trace in line.traces.values():
        for name, decimals in _DECIMALS.items():
            trace.readings[name] = trace.readings[name].round(decimals)
    return line


def planned_faults(scenario: Scenario) -> list[Fault]:
    """The faults that the line would get. Change them, then pass them to `simulate`."""
    if not scenario.detailed:
        return [outcome.fault for outcome in simulate(scenario).outcomes]
    sky, _, planner, designer, _ = np.random.default_rng(scenario.seed).spawn(5)
    weather = _detailed_weather(sky, scenario, ())
    return plan_detailed_faults(
        planner, scenario, design_tension_lengths(designer, weather, scenario), weather
    )


def _simulate_basic(
    scenario: Scenario, faults: Sequence[Fault] | None, gales: Sequence[Gale]
) -> SimulatedLine:
    sky, traffic, planner, *places = np.random.default_rng(scenario.seed).spawn(3 + scenario.devices)
    weather = _weather(sky, scenario, gales)
    trains = make_trains(traffic, weather)

    sites, traces = {}, {}
    for number, random in enumerate(tqdm(places, "Simulating", unit="device", delay=2, disable=None)):
        site = design_basic_site(random, number, weather, scenario)
        sites[site.device] = site
        traces[site.device] = make_trace(random, site, weather, trains, sheltered=scenario.sheltered)
        if scenario.glitches:
            add_glitches_and_gaps(random, traces[site.device], scenario.step_s)
    if faults is None:
        faults = plan_basic_faults(planner, scenario, list(sites))
    _check(faults, scenario, sites, weather)
    limits = fault_limits(scenario)
    outcomes = [inject(fault, traces[fault.device], sites[fault.device], limits) for fault in faults]
    return SimulatedLine(scenario, weather, sites, traces, outcomes)


def _simulate_detailed(
    scenario: Scenario, faults: Sequence[Fault] | None, gales: Sequence[Gale]
) -> SimulatedLine:
    sky, traffic, planner, designer, places = np.random.default_rng(scenario.seed).spawn(5)
    weather = _detailed_weather(sky, scenario, gales)
    change_s = scenario.watch_start_s + traffic.uniform(0.2, 0.8) * scenario.watch_days * DAY_S
    trains = make_changing_trains(traffic, weather, change_s)
    sites = design_tension_lengths(designer, weather, scenario)
    if faults is None:
        faults = plan_detailed_faults(planner, scenario, sites, weather)
    _check(faults, scenario, sites, weather)

    limits = fault_limits(scenario)
    ices = [Ice(fault, weather, sites, scenario.seed) for fault in faults if fault.kind == "ice"]
    outcomes = [ice.outcome(limits) for ice in ices]
    rising = [replace(f, device=other_end(f.device), size_mm=-f.size_mm) for f in faults if f.kind == "slip"]
    faults = sorted(
        dict.fromkeys([*faults, *rising]), key=lambda f: (f.kind not in SHIFTING_KINDS, f.onset_s)
    )
    # A year of steps is large, so each trace is cut down to its readings before the next is made.
    due = slice(_WARM_UP_S // scenario.step_s, None, scenario.period_s // scenario.step_s)
    traces = {}
    healthy = make_traces(places, list(sites.values()), weather, trains, glitches=scenario.glitches)
    for site, trace in tqdm(healthy, "Simulating", len(sites), unit="device", delay=2, disable=None):
        for ice in ices:
            ice.lift(trace, site.device)
        outcomes += [inject(fault, trace, site, limits) for fault in faults if fault.device == site.device]
        traces[site.device] = trace.take(due)
    arrays = {f.name: getattr(weather, f.name)[due].copy() for f in fields(weather) if f.name != "step_s"}
    outcomes.sort(key=lambda outcome: outcome.fault.onset_s)
    return SimulatedLine(
        scenario, replace(weather, step_s=scenario.period_s, **arrays), sites, traces, outcomes
    )


def _weather(random: np.random.Generator, scenario: Scenario, gales: Sequence[Gale]) -> LineWeather:
    time_s = np.arange(scenario.start_s - _WARM_UP_S, scenario.end_s + scenario.step_s, scenario.step_s)
    spells = [
        (time_s[0], SPELLS[scenario.training_weather]),
        (scenario.training_end_s, SPELLS[scenario.watch_weather]),
    ]
    return make_weather(random, time_s, CLIMATES[scenario.climate], spells, gales)


def _detailed_weather(
    random: np.random.Generator, scenario: Scenario, gales: Sequence[Gale]
) -> DetailedWeather:
    return add_details(random.spawn(1)[0], _weather(random, scenario, gales), CLIMATES[scenario.climate])


def _check(faults: Sequence[Fault], scenario: Scenario, sites: dict[str, Site], weather: LineWeather) -> None:
    for fault in faults:
        scenario.check_kind(fault.kind)
        devices = [WHOLE_LINE] if fault.kind == "ice" else list(sites)
        if fault.device not in devices:
            raise InputError(f"{fault}: the device must be one of {', '.join(devices[:20])}")
        first, last = np.searchsorted(weather.time_s, [fault.onset_s, fault.repaired_s])
        if first >= last:
            raise InputError(f"{fault}: no simulated time lies between its onset and its repair")


def write_line(line: SimulatedLine, folder: Path) -> None:
    sites = sites_frame(line.sites.values())
    write_table(sites, folder / "sites.csv")
    write_table(_table(line.healthy()), folder / "healthy.csv.gz")
    watch = _table(line.watch())
    write_table(watch, folder / "watch.csv.gz")
    truth = watch.select("time", "device", true_mm=np.concatenate(list(line.truth().values())))
    write_table(truth, folder / "truth.csv.gz", decimals=1)

    times = ["onset", "deadline", "repaired"]
    faults = pl.DataFrame(
        [
            (f.device, f.listed_kind, o.size_mm, f.onset_s, o.deadline_s, f.repaired_s, f.kind)
            for o in line.outcomes
            for f in [o.fault]
        ],
        {"device": pl.String, "kind": pl.String}
        | dict.fromkeys(["size_mm", *times], pl.Int64)
        | {"cause": pl.String},
        orient="row",
    ).with_columns(pl.from_epoch(name).dt.replace_time_zone("UTC") for name in times)
    write_table(faults.filter(pl.col("kind") != "silence"), folder / "faults.csv")
    write_table(faults.filter(kind="silence").select("device", *times), folder / "silences.csv")


def _table(readings: dict[str, np.ndarray]) -> pl.DataFrame:
    return readings_frame({device: rows[["time_s", *_DECIMALS]] for device, rows in readings.items()})

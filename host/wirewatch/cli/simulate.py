"""`wirewatch simulate`"""

from datetime import datetime
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from wirewatch.durations import HOUR_S
from wirewatch_sim.line.climates import CLIMATES, SPELLS
from wirewatch_sim.line.scenario import DETAILED_FAULT_HOURS, FAULT_HOURS, Scenario

_DAYS = click.FloatRange(min=0.1)
_YEAR = Scenario.year()
_SPELL = click.Choice(list(SPELLS))


@click.command()
@click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder."
)
@click.option(
    "--year",
    is_flag=True,
    help="Whole tension lengths, with the physics and faults of all seasons. The defaults become "
    f"--devices {_YEAR.devices} --start {_YEAR.start} --watch-days {_YEAR.watch_days} "
    f"--period-s {_YEAR.period_s} --new-wires {_YEAR.new_wires} --faults {','.join(_YEAR.faults)}.",
)
@click.option("--seed", default=Scenario.seed, type=click.IntRange(min=0), help="Each seed is another line.")
@click.option("--devices", default=Scenario.devices, type=click.IntRange(1, 2000), help="Stacks of weights.")
@click.option("--sheltered", is_flag=True, help="No sun, traction heating or pulley friction.")
@click.option("--climate", default=Scenario.climate, type=click.Choice(list(CLIMATES)))
@click.option(
    "--start", default=str(Scenario.start), type=click.DateTime(["%Y-%m-%d"]), help="Sets the season."
)
@click.option("--training-days", default=Scenario.training_days, type=_DAYS, help="Length of healthy.csv.gz.")
@click.option("--training-weather", default=Scenario.training_weather, type=_SPELL)
@click.option(
    "--pause-days",
    default=Scenario.pause_days,
    type=click.FloatRange(min=0),
    help="Between training and watch.",
)
@click.option("--watch-days", default=Scenario.watch_days, type=_DAYS, help="Length of watch.csv.gz.")
@click.option("--watch-weather", default=Scenario.watch_weather, type=_SPELL)
@click.option(
    "--period-s", default=Scenario.period_s, type=click.IntRange(1, HOUR_S), help="Between readings."
)
@click.option(
    "--faults",
    default=",".join(Scenario.faults),
    help=f"none, all, or a list to use in turn, from: {', '.join(FAULT_HOURS)}. "
    f"With --year also: {', '.join(kind for kind in DETAILED_FAULT_HOURS if kind not in FAULT_HOURS)}.",
)
@click.option(
    "--new-wires",
    default=Scenario.new_wires,
    type=click.IntRange(min=0),
    help="With --year: how many contact wires are new.",
)
@click.pass_context
def command(
    context: click.Context, /, output: Path, year: bool, start: datetime, faults: str, **choices: Any
) -> None:
    """Write the readings of a simulated line, with faults whose truth is known.

    healthy.csv.gz is for training, watch.csv.gz for replay, and sites.csv for both.
    truth.csv.gz, faults.csv and silences.csv say what really happened.
    """
    named = {"none": (), "all": tuple(DETAILED_FAULT_HOURS if year else FAULT_HOURS)}
    choices |= {"start": start.date(), "faults": named.get(faults, tuple(faults.replace(",", " ").split()))}
    given = {
        name: value
        for name, value in choices.items()
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    scenario = Scenario.year(**given) if year else Scenario(**given)

    from wirewatch_sim.line.line import simulate, write_line

    line = simulate(scenario)
    write_line(line, output)
    count = sum(outcome.fault.kind != "slip" or outcome.size_mm >= 0 for outcome in line.outcomes)
    click.echo(f"Wrote {output}: {len(line.sites)} simulated device(s), {count} fault(s).")

"""`wirewatch simulate`"""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from wirewatch_sim.line.climates import CLIMATES, SPELLS
from wirewatch_sim.line.scenario import FAULT_HOURS, Scenario

_DAYS = click.FloatRange(min=0.1)
_SPELL = click.Choice(list(SPELLS))


@click.command()
@click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder."
)
@click.option("--seed", default=Scenario.seed, type=click.IntRange(min=0), help="Each seed is another line.")
@click.option("--devices", default=Scenario.devices, type=click.IntRange(1, 2000), help="Tension lengths.")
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
@click.option("--period-s", default=Scenario.period_s, type=click.IntRange(1, 900), help="Between readings.")
@click.option(
    "--faults",
    default=",".join(Scenario.faults),
    help=f"none, all, or a list to deal out in turn, from: {', '.join(FAULT_HOURS)}.",
)
def command(output: Path, start: datetime, faults: str, **choices: Any) -> None:
    """Write the readings of a simulated line, with faults whose truth is known.

    healthy.csv.gz is for training, watch.csv.gz for replay, and sites.csv for both.
    truth.csv.gz, faults.csv and silences.csv say what really happened.
    """
    kinds = {"none": (), "all": tuple(FAULT_HOURS)}.get(faults, tuple(faults.replace(",", " ").split()))
    scenario = Scenario(start=start.date(), faults=kinds, **choices)

    from wirewatch_sim.line.line import simulate, write_line

    line = simulate(scenario)
    write_line(line, output)
    click.echo(f"Wrote {output}: {len(line.sites)} simulated device(s), {len(line.outcomes)} fault(s).")

"""`wirewatch life`: remaining life from inspections and repairs."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wirewatch.cli._data import show_table
from wirewatch.table_arguments import table_options

if TYPE_CHECKING:
    import polars as pl

    from wirewatch.tables import TableOptions

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_repairs_option = click.option(
    "--repairs", type=_EXISTING, help="Table of asset and time, a row for each repair."
)
_ignore_option = click.option(
    "--ignore", metavar="COLUMN", multiple=True, help="A column that is no measurement, and names no asset."
)
_ROWS_SHOWN = 10


@click.group()
def command() -> None:
    """Predict the remaining life of masts."""


@command.command()
@click.option("-o", "--output", type=_FOLDER, required=True, help="Folder to write to.")
@click.option("--masts", type=click.IntRange(1, 100_000), default=60, help="Number of masts.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Another seed gives another line.")
def example(output: Path, masts: int, seed: int) -> None:
    """Write simulated inspections.csv and repairs.csv."""
    from wirewatch.tables import write_table
    from wirewatch_sim.life_example import simulate_masts

    line = simulate_masts(masts, seed=seed)
    tables = {output / "inspections.csv": line.inspections, output / "repairs.csv": line.repairs}
    for path in tables:
        if path.exists():
            raise click.ClickException(f"{path} exists already; choose another folder")
    for path, table in tables.items():
        write_table(table, path)
        click.echo(f"{path}: {table.height:,} simulated rows")


@command.command()
@click.argument("inspections", type=_EXISTING, required=False)
@_repairs_option
@click.option("--data", type=_FOLDER, help="A monitor's data folder, to learn from its stacks and work too.")
@click.option("-o", "--output", type=_FILE, required=True, help="Model file to write.")
@click.option("--report", type=_FILE, help="Report to write.  [default: OUTPUT.html]")
@_ignore_option
@click.option(
    "--method",
    type=click.Choice(["wirewatch", "paper"]),
    default="wirewatch",
    help="paper uses the latest inspection only, with the published learners and ranges.",
)
@click.option("--trials", type=click.IntRange(0, 1000), default=10, help="Settings to try for each learner.")
@click.option(
    "--time-budget",
    "time_budget_s",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    help="End the search early, so as to finish in about this time.",
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="The same seed gives the same model.")
@click.option("--jobs", type=click.IntRange(1, 1024), help="Processes to use.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Fit on this Dask cluster, such as tcp://host:8786.")
@table_options
def train(
    inspections: Path | None,
    repairs: Path | None,
    data: Path | None,
    output: Path,
    report: Path | None,
    ignore: tuple[str, ...],
    options: "TableOptions",
    **settings: Any,
) -> None:
    """Learn from INSPECTIONS, labelled by --repairs or by a rul column, and from a monitor's records.

    Run it again after an interruption, and the search goes on where it stopped.
    """
    from wirewatch import life
    from wirewatch.life.page import write_page

    report = report or output.with_name(f"{output.name}.html")
    journal = output.with_name(f"{output.name}.search.json")
    _keep_apart([output, report], [inspections, repairs])
    training = life.train(
        *_read(inspections, repairs, data, ignore, options), life.Settings(journal=journal, **settings)
    )
    training.model.save(output)
    write_page(training.report, report)
    journal.unlink(missing_ok=True)
    scores = ([name, *(f"{value:.3f}" for value in row)] for name, *row in training.report.scores.rows())
    show_table(["", "RMSE before search", "MAE", "R2", "RMSE after search", "MAE", "R2"], scores)
    click.echo("\n".join(["", *training.report.findings()]))
    click.echo(f"Wrote {output} and {report}")


@command.command()
@click.argument("model", type=_EXISTING)
@click.argument("inspections", type=_EXISTING, required=False)
@_repairs_option
@click.option("-o", "--output", type=_FILE, required=True, help="Ranked list to write, as CSV or xlsx.")
@click.option("--data", type=_FOLDER, help="A monitor's data folder, whose dashboard then shows the list.")
@click.option(
    "--today", type=click.DateTime(["%Y-%m-%d"]), metavar="DAY", help="Count the life left from this day."
)
@_ignore_option
@table_options
def predict(
    model: Path,
    inspections: Path | None,
    repairs: Path | None,
    output: Path,
    data: Path | None,
    today: datetime | None,
    ignore: tuple[str, ...],
    options: "TableOptions",
) -> None:
    """Rank the assets in INSPECTIONS by the life that they have left today."""
    from wirewatch import life
    from wirewatch.life.assets import MONITORED
    from wirewatch.tables import write_table

    _keep_apart([output], [model, inspections, repairs])
    loaded = life.Model.load(model)
    if not loaded.dated:
        options = replace(options, units={"time": "number", **options.units})
    monitored = f"{MONITORED}alarms" in loaded.measurements
    if monitored and not data:
        raise click.UsageError(f"{model} learned from a monitor's records, so it needs --data")
    tables = _read(inspections, repairs, data if monitored else None, ignore, options)
    ranked = life.predict(loaded, *tables, today.date() if today else None)
    write_table(ranked, output)
    if data:
        write_table(ranked, data / "outlook" / "life.csv")
    show_table(
        ["asset", f"{loaded.unit} left", "90% interval", "due" * loaded.dated, "drivers"],
        (
            [
                row["asset"],
                f"{row['left']:g}",
                f"{row['left_low']:g} to {row['left_high']:g}",
                row["due"],
                row["drivers"],
            ]
            for row in ranked.head(_ROWS_SHOWN).to_dicts()
        ),
    )
    click.echo(f"Wrote {ranked.height:,} assets to {output}; {ranked['unusual'].count():,} marked as unusual")


def _read(
    inspections: Path | None,
    repairs: Path | None,
    data: Path | None,
    ignore: tuple[str, ...],
    options: "TableOptions",
) -> "tuple[pl.DataFrame, pl.DataFrame | None]":
    from wirewatch import life
    from wirewatch.tables.headers import plain_name

    inspected = life.read_inspections(inspections, options) if inspections else None
    repaired = life.read_repairs(repairs, options) if repairs else None
    tables, ignored = (inspected, repaired), {plain_name(name) for name in ignore}
    if unknown := ignored.difference(*(table.columns for table in tables if table is not None)):
        raise click.BadParameter(f"there is no column {min(unknown)!r}", param_hint="--ignore")
    inspected, repaired = (None if table is None else table.drop(ignored, strict=False) for table in tables)
    if data:
        from wirewatch.monitor.depot import Depot
        from wirewatch.monitor.planning.inspections import with_monitoring

        with Depot(data) as depot:
            return with_monitoring(depot, inspected, repaired)
    if inspected is None:
        raise click.UsageError("Missing argument 'INSPECTIONS'.")
    return inspected, repaired


def _keep_apart(outputs: list[Path], inputs: list[Path | None]) -> None:
    paths = [path.resolve() for path in outputs + inputs if path]
    for output in outputs:
        if paths.count(output.resolve()) > 1:
            raise click.UsageError(f"{output} is named twice, and would be overwritten")

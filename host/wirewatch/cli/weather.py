"""`wirewatch weather`: which days need a crew on standby, and why."""

from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wirewatch.cli._data import with_depot
from wirewatch.cli._weather_text import show_frame, show_training
from wirewatch.table_arguments import table_options

if TYPE_CHECKING:
    import polars as pl

    from wirewatch.monitor.depot import Depot
    from wirewatch.tables import TableOptions
    from wirewatch.weather import FaultLog, Lines, Weather

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_DAY = click.DateTime(["%Y-%m-%d"])
_DAYS_SHOWN = 31

Periods = Sequence[tuple[date, date]]


def _as_dates(context: click.Context, parameter: click.Parameter, pairs: Any) -> Periods:
    return [(first.date(), last.date()) for first, last in pairs]


_weather = click.argument("weather_path", metavar="WEATHER", type=_INPUT)
_faults = click.argument("faults_path", metavar="FAULTS", type=_INPUT)
_lines = click.option(
    "--lines",
    "lines_path",
    type=_INPUT,
    help="Table of each line, with its length_km and its weather station.",
)
_covers = click.option(
    "--covers",
    type=(_DAY, _DAY),
    multiple=True,
    callback=_as_dates,
    metavar="FIRST LAST",
    help="A period that the fault log covers; may be repeated.  [default: its first fault to its last]",
)
_warnings_per_month = click.option(
    "--warnings-per-month",
    type=click.FloatRange(0, 31, min_open=True),
    help="Set the threshold so that the training days' weather would give this many.",
)
_temperature_grades = click.option(
    "--temperature-grades", type=click.IntRange(2, 100), default=4, help="The paper's equal-width grades."
)


@click.group()
def command() -> None:
    """Predict faults from the weather."""


@command.command()
@click.option("-o", "--output", type=_FOLDER, default="weather-example", help="Folder to write to.")
def example(output: Path) -> None:
    """Write simulated weather, faults, lines and a forecast to try the other commands on."""
    from wirewatch_sim.weather_example import write_example

    for path in write_example(output):
        click.echo(f"Wrote {path}")


@command.command()
@_weather
@_faults
@_lines
@click.option("-o", "--output", type=_FOLDER, default="weather-stats", help="Folder for tables and plots.")
@_covers
@table_options
def stats(
    weather_path: Path,
    faults_path: Path,
    lines_path: Path | None,
    output: Path,
    covers: Periods,
    options: "TableOptions",
) -> None:
    """Count faults by line, by kind of weather and by month."""
    from wirewatch import weather
    from wirewatch.tables import write_table
    from wirewatch.weather import plots

    found = weather.statistics(
        weather.read_weather(weather_path, options),
        weather.read_faults(faults_path, options, covers=covers),
        weather.read_lines(lines_path, options) if lines_path else None,
    )
    for title, table, plot, picture in (
        ("Faults by line and year", found.by_line, plots.plot_by_line, "by-line.svg"),
        ("Fault rate by kind of weather", found.by_weather, plots.plot_by_weather, "by-weather.png"),
        ("Faults and weather days by month", found.by_month, plots.plot_by_month, "by-month.png"),
    ):
        filled = table.select(column.name for column in table if column.count())
        click.echo(title)
        show_frame(filled)
        click.echo()
        write_table(table, (output / picture).with_suffix(".csv"))
        plot(table, output / picture)
    if lines_path is None:
        click.echo("For figures per km, give the lines' lengths with --lines.")
    click.echo(f"Tables and plots are in {output}")


@command.command()
@_weather
@_faults
@click.option("-o", "--output", type=_FILE, required=True, help="Table to write.")
@_temperature_grades
@_covers
@table_options
def samples(
    weather_path: Path,
    faults_path: Path,
    output: Path,
    temperature_grades: int,
    covers: Periods,
    options: "TableOptions",
) -> None:
    """Write the graded samples that --method paper learns from."""
    from wirewatch import weather
    from wirewatch.tables import write_table

    table = weather.samples(
        weather.read_weather(weather_path, options),
        weather.read_faults(faults_path, options, covers=covers),
        temperature_grades,
    )
    write_table(table, output)
    click.echo(f"Wrote {table.height} samples to {output}")


@command.command()
@_weather
@click.argument("faults_path", metavar="[FAULTS]", type=_INPUT, required=False)
@click.option(
    "--data", type=_FOLDER, metavar="DIR", help="A monitor's folder, whose real alarms are faults too."
)
@click.option("-o", "--output", type=_FILE, required=True, metavar="MODEL", help="Model to write, as JSON.")
@_lines
@click.option("--method", type=click.Choice(["wirewatch", "paper"]), default="wirewatch")
@_warnings_per_month
@click.option(
    "--test-from", type=_DAY, metavar="DAY", help="Score on the days from this one, not in five blocks."
)
@click.option(
    "--stumps", type=click.IntRange(1, 2000), help="Rounds of boosting.  [default: by the faults; paper: 64]"
)
@click.option("--threshold-steps", type=click.IntRange(2, 200), default=10, help="The paper's K.")
@_temperature_grades
@_covers
@table_options
def train(
    weather_path: Path,
    faults_path: Path | None,
    data: Path | None,
    output: Path,
    lines_path: Path | None,
    test_from: datetime | None,
    covers: Periods,
    options: "TableOptions",
    **settings: Any,
) -> None:
    """Learn from a fault log, and score the method on later days than it learned from."""
    from wirewatch import weather
    from wirewatch.tables import write_table
    from wirewatch.weather import plots

    training = weather.train(
        weather.read_weather(weather_path, options),
        _all_faults(faults_path, data, covers, options),
        weather.Settings(**settings),
        lines=weather.read_lines(lines_path, options) if lines_path else None,
        test_from=test_from.date() if test_from else None,
    )
    written = []

    def beside_model(ending: str) -> Path:
        written.append(output.with_name(f"{output.stem}-{ending}"))
        return written[-1]

    training.model.save(output)
    show_training(training)
    if training.validation:
        write_table(training.validation.scores, beside_model("scores.csv"), decimals=6)
        if training.validation.by_cause.height:
            write_table(training.validation.by_cause, beside_model("causes.csv"), decimals=6)
        plots.plot_validation(training.validation.days, beside_model("validation.png"))
    if training.model.method == "paper":
        plots.plot_accuracy(training, beside_model("accuracy.png"))
    click.echo(f"Wrote {', '.join(map(str, [output, *written]))}")


@command.command()
@click.argument("model_path", metavar="MODEL", type=_INPUT)
@_weather
@click.option("-o", "--output", type=_FILE, required=True, metavar="RISK", help="Table to write.")
@_lines
@_warnings_per_month
@click.option(
    "--data", type=_FOLDER, metavar="DIR", help="A monitor's folder, whose dashboard shows the outlook."
)
@table_options
def predict(
    model_path: Path,
    weather_path: Path,
    output: Path,
    lines_path: Path | None,
    warnings_per_month: float | None,
    data: Path | None,
    options: "TableOptions",
) -> None:
    """Give each day's probability of a fault, a warning, and the weather behind it."""
    from wirewatch import weather
    from wirewatch.tables import write_table

    model = weather.WeatherModel.load(model_path)
    forecast = weather.read_weather(weather_path, options)
    lines = weather.read_lines(lines_path, options) if lines_path else None
    outlook = weather.predict(model, forecast, warnings_per_month, lines)
    write_table(outlook, output)
    if data:
        write_table(outlook, data / "outlook" / "weather.csv")
    warned = outlook.filter(warning=1)
    shown = outlook if outlook.height <= _DAYS_SHOWN else warned.tail(_DAYS_SHOWN)
    if shown.height:
        show_frame(shown)
    counted, of = ("days of lines", " for the whole network") if lines else ("days", "")
    click.echo(
        f"Warnings on {warned.height} of {outlook.height} {counted}, above a probability of "
        f"{model.threshold_at(warnings_per_month):.1%}{of}. Wrote {output}"
    )
    if not model.beats_baseline:
        click.echo("This model was no better than the baseline in validation. Do not plan crews by it.")
    if data:
        from wirewatch.monitor.depot import Depot, holds_data

        if holds_data(data):
            with Depot(data) as depot:
                _show_limits(depot, forecast, lines)


@command.command()
@click.argument("weather_path", metavar="FORECAST", type=_INPUT)
@click.option("-o", "--output", type=_FILE, help="Table to write.")
@_lines
@table_options
@with_depot()
def limits(
    depot: "Depot", weather_path: Path, output: Path | None, lines_path: Path | None, options: "TableOptions"
) -> None:
    """List the stacks that a forecast would move to the ground or to the top. This needs no model."""
    from wirewatch import weather
    from wirewatch.tables import write_table
    from wirewatch.weather.records import FAMILIES

    forecast = weather.read_weather(weather_path, options)
    if not forecast.knows(FAMILIES["temperature"]).any():
        raise click.ClickException(f"{weather_path} gives no temperatures")
    found = _show_limits(depot, forecast, weather.read_lines(lines_path, options) if lines_path else None)
    if output:
        write_table(found, output)


def _show_limits(depot: "Depot", forecast: "Weather", lines: "Lines | None") -> "pl.DataFrame":
    """The dashboard gets the temperatures, and judges them again as the weights move."""
    from zoneinfo import ZoneInfo

    from wirewatch.monitor.evaluation.statuses import stored_statuses
    from wirewatch.monitor.planning.limits import MARGIN_K, stacks_at_limit
    from wirewatch.tables import write_table
    from wirewatch.weather.outlook import temperatures

    days, statuses = temperatures(forecast, lines), stored_statuses(depot)
    write_table(days, depot.data_dir / "outlook" / "temperatures.csv", decimals=2)
    stacks = [(record.site, statuses.get(record.id)) for record in depot.sites.all()]
    found, warnings = stacks_at_limit(stacks, days, ZoneInfo(depot.policy().time_zone))
    click.echo(
        f"\nStacks that would reach the end of their travel, or come within {MARGIN_K:g} K: {found.height}"
    )
    if found.height:
        show_frame(found)
    for warning in warnings:
        click.echo(warning)
    return found


def _all_faults(path: Path | None, data: Path | None, covers: Periods, options: "TableOptions") -> "FaultLog":
    from wirewatch import weather

    logged = weather.read_faults(path, options, covers=covers) if path else None
    if data is None:
        if logged is None:
            raise click.UsageError("Give a fault log as FAULTS, a monitor's folder as --data, or both.")
        return logged

    from wirewatch.monitor.depot import Depot
    from wirewatch.monitor.planning.faults import real_faults

    with Depot(data) as depot:
        alarms, periods = real_faults(depot)
    click.echo(f"Faults among the monitor's alarms: {alarms.height}")
    if logged:
        return logged.with_alarms(alarms, periods)
    if alarms.is_empty():
        raise click.ClickException("No alarm has been closed as real yet. Give a fault log as FAULTS.")
    return weather.FaultLog.of(alarms, covers or periods)

"""`wirewatch weather`: which days need a crew on standby, and why."""

from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wirewatch.cli._tables import table_options

if TYPE_CHECKING:
    from wirewatch.tables import TableOptions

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
@click.option("--lines", "lines_path", type=_INPUT, help="Table of line and length_km, for figures per km.")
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
    from wirewatch.weather.summaries import table_text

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
        click.echo(f"{title}\n{table_text(filled)}\n")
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
@_faults
@click.option("-o", "--output", type=_FILE, required=True, metavar="MODEL", help="Model to write, as JSON.")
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
    faults_path: Path,
    output: Path,
    test_from: datetime | None,
    covers: Periods,
    options: "TableOptions",
    **settings: Any,
) -> None:
    """Learn from a fault log, and score the method on later days than it learned from."""
    from wirewatch import weather
    from wirewatch.tables import write_table
    from wirewatch.weather import plots
    from wirewatch.weather.summaries import training_text

    training = weather.train(
        weather.read_weather(weather_path, options),
        weather.read_faults(faults_path, options, covers=covers),
        weather.Settings(**settings),
        test_from=test_from.date() if test_from else None,
    )
    written = []

    def beside_model(ending: str) -> Path:
        written.append(output.with_name(f"{output.stem}-{ending}"))
        return written[-1]

    training.model.save(output)
    click.echo(training_text(training))
    if training.validation:
        write_table(training.validation.scores, beside_model("scores.csv"), decimals=6)
        plots.plot_validation(training.validation, beside_model("validation.png"))
    if training.model.method == "paper":
        plots.plot_accuracy(training, beside_model("accuracy.png"))
    click.echo(f"Wrote {', '.join(map(str, [output, *written]))}")


@command.command()
@click.argument("model_path", metavar="MODEL", type=_INPUT)
@_weather
@click.option("-o", "--output", type=_FILE, required=True, metavar="RISK", help="Table to write.")
@_warnings_per_month
@click.option(
    "--data", type=_FOLDER, metavar="DIR", help="A monitor's folder, whose dashboard shows the outlook."
)
@table_options
def predict(
    model_path: Path,
    weather_path: Path,
    output: Path,
    warnings_per_month: float | None,
    data: Path | None,
    options: "TableOptions",
) -> None:
    """Give each day's probability of a fault, a warning, and the weather behind it."""
    from wirewatch import weather
    from wirewatch.tables import write_table
    from wirewatch.weather.summaries import table_text

    model = weather.WeatherModel.load(model_path)
    outlook = weather.predict(model, weather.read_weather(weather_path, options), warnings_per_month)
    write_table(outlook, output)
    if data:
        write_table(outlook, data / "outlook" / "weather.csv")
    warned = outlook.filter(warning=1)
    shown = outlook if outlook.height <= _DAYS_SHOWN else warned.tail(_DAYS_SHOWN)
    if shown.height:
        click.echo(table_text(shown))
    click.echo(
        f"Warnings on {warned.height} of {outlook.height} days, above a probability of "
        f"{model.threshold_at(warnings_per_month):.1%}. Wrote {output}"
    )
    if not model.beats_baseline:
        click.echo("This model was no better than the baseline in validation. Do not plan crews by it.")

"""What `wirewatch weather` prints."""

from typing import TYPE_CHECKING, Any

import click

from wirewatch.cli._data import show_table

if TYPE_CHECKING:
    import polars as pl

    from wirewatch.weather import WeatherTraining

_TITLES = {
    "auc": "AUC",
    "average_precision": "average precision",
    "recall": "recall",
    "precision": "precision",
    "accuracy": "accuracy",
    "brier": "Brier score",
}


def show_frame(frame: "pl.DataFrame") -> None:
    """With three significant digits."""
    show_table(frame.columns, ([_cell(value) for value in row] for row in frame.rows()))


def show_training(training: "WeatherTraining") -> None:
    from wirewatch.weather.model import DAYS_PER_MONTH

    model = training.model
    varied = [name for name, span in model.climate.spans.items() if span.lowest < span.highest]
    click.echo(
        f"Trained {len(model.stumps)} stumps on {training.days} days from {model.first_day} to "
        f"{model.last_day}, {training.fault_days} of them with a fault.\nWeather used: {', '.join(varied)}."
    )
    if validation := training.validation:
        days, scores = validation.days, validation.scores.to_dicts()
        click.echo(
            f"\nScored forward in time on {days.height} days from {days['date'][0]}, "
            f"{days['fault'].sum()} of them with a fault (95% intervals):\n"
        )
        rows = ([title, *(_interval(row, name) for row in scores)] for name, title in _TITLES.items())
        show_table(["", *(row["model"] for row in scores)], rows)
        click.echo(
            f"\nThat took {days['warning'].to_numpy().mean() * DAYS_PER_MONTH:.1f} warnings a month.\n"
        )
        if validation.by_cause.height:
            click.echo("By cause, with the shares of its fault days that were warned of and named rightly:\n")
            show_frame(validation.by_cause)
            click.echo()
    click.echo(f"The model warns above a probability of {model.threshold:.1%}.\n{training.verdict}")


def _interval(row: dict[str, Any], name: str) -> str:
    if row[name] is None:
        return "-"
    return f"{row[name]:.3f} ({row[name + '_low']:.3f}-{row[name + '_high']:.3f})"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 1000 else f"{value:.3g}"
    return "-" if value is None else str(value)

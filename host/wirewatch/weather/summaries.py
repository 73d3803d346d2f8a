"""What the commands print."""

from typing import Any

import polars as pl

from wirewatch.weather.model import DAYS_PER_MONTH
from wirewatch.weather.training import Training

_TITLES = {
    "auc": "AUC",
    "average_precision": "average precision",
    "recall": "recall",
    "precision": "precision",
    "accuracy": "accuracy",
    "brier": "Brier score",
}


def table_text(frame: pl.DataFrame) -> str:
    """The whole table, aligned, with three significant digits."""
    texts = {name: [_cell(value) for value in frame[name]] for name in frame.columns}
    with pl.Config(
        tbl_formatting="NOTHING",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=1000,
        fmt_str_lengths=200,
    ):
        return "\n".join(line.rstrip() for line in str(pl.DataFrame(texts)).splitlines())


def training_text(training: Training) -> str:
    model = training.model
    varied = [name for name, span in model.climate.spans.items() if span.lowest < span.highest]
    lines = [
        f"Trained {len(model.stumps)} stumps on {training.days} days from {model.first_day} to "
        f"{model.last_day}, {training.fault_days} of them with a fault.",
        f"Weather used: {', '.join(varied)}.",
    ]
    if validation := training.validation:
        days = validation.days
        table = {"": list(_TITLES.values())} | {
            row["model"]: [_interval(row, name) for name in _TITLES]
            for row in validation.scores.iter_rows(named=True)
        }
        lines += [
            f"\nScored forward in time on {days.height} days from {days['date'][0]}, "
            f"{days['fault'].sum()} of them with a fault (95% intervals):\n",
            table_text(pl.DataFrame(table)),
            f"\nThat took {days['warning'].to_numpy().mean() * DAYS_PER_MONTH:.1f} warnings a month.",
        ]
    lines += [f"The model warns above a probability of {model.threshold:.1%}.", training.verdict]
    return "\n".join(lines)


def _interval(row: dict[str, Any], name: str) -> str:
    if row[name] is None:
        return "-"
    return f"{row[name]:.3f} ({row[name + '_low']:.3f}-{row[name + '_high']:.3f})"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 1000 else f"{value:.3g}"
    return "-" if value is None else str(value)

"""Pictures of the statistics and of a training run."""

import calendar
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from wirewatch.files import replacing
from wirewatch.weather.fault_statistics import ALL_LINES, NORMAL
from wirewatch.weather.grades import RAIN_NAMES
from wirewatch.weather.intervals import wilson_interval
from wirewatch.weather.model import DAYS_PER_MONTH
from wirewatch.weather.training import WeatherTraining

_STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
_STYLE |= {"svg.fonttype": "none", "text.parse_math": False}
_MOST_LINES = 40


def plot_by_line(table: pl.DataFrame, path: Path) -> None:
    """Give an SVG path: its viewer draws the names of the lines, in whatever script they are."""
    per_km = not table["length_km"].has_nulls()
    measure = "faults_per_km_year" if per_km else "faults"
    lines = table.group_by("line").agg(pl.col(measure).mean()).sort(measure, "line", descending=[True, False])
    worst = [*lines.filter(pl.col("line") != ALL_LINES)["line"].head(_MOST_LINES), ALL_LINES]
    years = table["year"].unique().sort()
    values = np.array([table.filter(line=line).sort("year")[measure] for line in worst])
    with _figure(path, max(7, 3 + 0.7 * len(years)), 1.3 + 0.45 * len(worst)) as figure:
        axes = figure.subplots()
        top = values.max() or 1
        axes.imshow(values, cmap="Blues", vmin=0, vmax=top, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            text = f"{value:.2g}" if per_km else str(value)
            axes.text(
                column, row, text, ha="center", va="center", color="white" if value > 0.6 * top else "black"
            )
        axes.set_xticks(range(len(years)), years)
        axes.set_yticks(range(len(worst)), [line[:30] for line in worst])
        axes.set_title("Faults per km and year" if per_km else "Faults in the days covered")


def plot_by_weather(table: pl.DataFrame, path: Path) -> None:
    per_km = not table["faults_per_km_day"].has_nulls()
    table = table.sort("faults_per_day", maintain_order=True)
    with _figure(path, 8, 1.3 + 0.4 * table.height) as figure:
        axes = figure.subplots()
        bars = axes.barh(
            table["weather"],
            table["faults_per_km_day"] * 1000 if per_km else table["faults_per_day"],
            color=["grey" if kind == NORMAL else "C0" for kind in table["weather"]],
        )
        axes.bar_label(bars, [f"{n} in {days} d" for n, days in table["faults", "days"].rows()], padding=4)
        axes.margins(x=0.2)
        axes.set(title="Fault rate by kind of weather", xlabel="Faults per day" + " and 1,000 km" * per_km)


def plot_by_month(table: pl.DataFrame, path: Path) -> None:
    # Light rain is so common that it would flatten every other line.
    kinds = [name for name in table.columns[3:] if name.replace("_", " ") not in (NORMAL, RAIN_NAMES[1])]
    table = pl.DataFrame({"month": range(1, 13)}).join(table, "month", how="left").sort("month")
    with _figure(path, 9, 6) as figure:
        above, below = figure.subplots(2, sharex=True)
        above.bar(table["month"], table["faults"].fill_null(0), color="dimgrey")
        above.set(title="Faults and weather days by month, all years together", ylabel="Faults")
        for index, kind in enumerate(kinds):
            below.plot(table["month"], table[kind], "os"[index // 10] + "-", label=kind.replace("_", " "))
        below.set_xticks(range(1, 13), calendar.month_abbr[1:])
        below.set(ylabel="Days")
        if kinds:
            below.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def plot_accuracy(training: WeatherTraining, path: Path) -> None:
    """The paper's Fig. 6, with what it leaves out: unseen days, and always saying no fault."""
    curves = [("training days", training.accuracy_by_stumps, 1 - training.fault_days / training.days)]
    if validation := training.validation:
        never = 1 - validation.days["fault"].to_numpy().mean()
        curves.append(("later days", validation.accuracy_by_stumps, never))
    with _figure(path, 8, 4.5) as figure:
        axes = figure.subplots()
        for index, (name, accuracies, baseline) in enumerate(curves):
            axes.plot(np.arange(len(accuracies)) + 1, accuracies, ".-", color=f"C{index}", label=name)
            axes.axhline(baseline, color=f"C{index}", linestyle=":", label=f"{name}, always no fault")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(title="Accuracy against the number of stumps", xlabel="Stumps", ylabel="Accuracy")
        figure.legend(loc="outside lower center", ncols=2)


def plot_validation(days: pl.DataFrame, path: Path) -> None:
    """How many faults each number of warnings would have caught, and whether 20% means one in five."""
    days = days.sort("probability", descending=True)
    faults, probabilities = days["fault"].to_numpy(), days["probability"].to_numpy()
    with _figure(path, 10, 4.5) as figure:
        caught, calibration = figure.subplots(1, 2)
        warnings_per_month = np.linspace(0, DAYS_PER_MONTH, len(faults) + 1)
        caught.plot(warnings_per_month, np.r_[0, faults.cumsum()] / max(faults.sum(), 1), label="model")
        caught.plot([0, DAYS_PER_MONTH], [0, 1], ":", color="grey", label="chance")
        caught.set(title="Fault days caught", xlabel="Warnings per month")
        caught.legend(loc="lower right")

        # Groups that expect equally many faults.
        count = int(np.clip(faults.sum() // 10, 2, 8))
        groups = (count * (probabilities.cumsum() - probabilities) / probabilities.sum()).astype(int)
        members = [groups == group for group in np.unique(groups)]
        rate, low, high = np.array([wilson_interval(faults[own].sum(), own.sum()) for own in members]).T
        predicted = [probabilities[own].mean() for own in members]
        calibration.errorbar(predicted, rate, np.abs([rate - low, high - rate]), fmt="o", capsize=3)
        calibration.axline((0, 0), slope=1, linestyle=":", color="grey")
        calibration.set(title="Days with a fault, with 95% intervals", xlabel="Predicted probability")
        for axis in (caught.yaxis, calibration.xaxis, calibration.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0))


@contextmanager
def _figure(path: Path, width_in: float, height_in: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), replacing(path) as scratch:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width_in, height_in), dpi=110, layout="constrained")
        yield figure
        figure.savefig(scratch)

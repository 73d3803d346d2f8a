"""The training report as one HTML page."""

import base64
import io
import warnings
from pathlib import Path

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wirewatch.files import replacing
from wirewatch.life.report import META, STACK, Report

_FEATURES_SHOWN = 15
_POINTS_SHOWN = 4000
_COLOURS = {
    "XGBoost": "#0072b2",
    "GBDT": "#56b4e9",
    "RF": "#009e73",
    "DNN": "#d55e00",
    "SVM": "#cc79a7",
    "KNN": "#e69f00",
    STACK: "#000000",
    META: "#000000",
}
# Text stays text, so the browser's fonts draw any script, and a $ in a name is no formula.
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "wirewatch", "font.size": 10}


def write_page(report: Report, path: Path) -> None:
    plots = (_contributions, _correlations, _search, _against_actual, _lives, _taylor)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        images = {plot.__name__.lstrip("_"): _image(plot(report)) for plot in plots}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("wirewatch.life", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    with replacing(path) as scratch:
        page = templates.get_template("report.html").render(report=report, images=images)
        scratch.write_text(page, encoding="utf-8")


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _axes(width: float, height: float, **options: object) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot(**options)


def _contributions(report: Report) -> Figure:
    shown = np.argsort(-np.sum(list(report.contributions.values()), axis=0))[:_FEATURES_SHOWN]
    figure, axes = _axes(8, 1.4 + 0.3 * len(shown), xlabel="Share of the error removed, %")
    for number, (name, shares) in enumerate(report.contributions.items()):
        places = np.arange(len(shown)) + 0.27 * (number - 1)
        axes.barh(places, 100 * shares[shown], 0.27, label=name, color=_COLOURS[name])
    axes.set_yticks(range(len(shown)), [report.feature_names[number][:50] for number in shown])
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    return figure


def _correlations(report: Report) -> Figure:
    names = [name for name in report.before if name != STACK]
    figure, axes = _axes(5, 4.4)
    lowest = report.correlations.min()
    axes.imshow(report.correlations, cmap="Blues", vmin=lowest, vmax=1)
    axes.set_xticks(range(len(names)), names)
    axes.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(report.correlations):
        colour = "white" if value > 0.4 * lowest + 0.6 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    return figure


def _search(report: Report) -> Figure:
    figure = Figure((9, 2.6), layout="constrained")
    figure.supxlabel("Trial", fontsize=10)
    figure.supylabel(f"{report.objective}, {report.unit}", fontsize=10)
    for number, (name, trials) in enumerate(report.trials.items(), 1):
        axes = figure.add_subplot(1, len(report.trials), number, title=name)
        errors = np.array([trial.error for trial in trials]) * report.longest
        numbers = np.arange(1, len(errors) + 1)
        axes.plot(numbers, errors, ".", color=_COLOURS[name])
        axes.step(numbers, np.minimum.accumulate(errors), where="post", color=_COLOURS[name])
        axes.locator_params(axis="x", integer=True, nbins=4)
        axes.ticklabel_format(useOffset=False)
    return figure


def _against_actual(report: Report) -> Figure:
    figure, axes = _axes(5, 4.8, xlabel=f"Actual, {report.unit}", ylabel=f"Predicted, {report.unit}")
    shown = slice(None, None, len(report.held_out) // _POINTS_SHOWN + 1)
    axes.plot(report.held_out.left[shown], report.interval[shown, 0], ".", ms=4, alpha=0.35, rasterized=True)
    axes.axline((0, 0), slope=1, color="black", linewidth=0.8)
    axes.set_aspect("equal")
    return figure


def _lives(report: Report) -> Figure:
    held = report.held_out
    figure = Figure((9, 4.6), layout="constrained")
    figure.supxlabel(f"Time since the first inspection, {report.unit}", fontsize=10)
    figure.supylabel("Remaining life", fontsize=10)
    for number, asset in enumerate(np.unique(held.asset)[:6], 1):
        axes = figure.add_subplot(2, 3, number, title=held.assets[asset][:24])
        rows = np.flatnonzero(held.asset == asset)
        for life in np.split(rows, np.flatnonzero(held.starts[rows][1:]) + 1):
            time, (rul, low, high) = held.time[life] - held.time[rows[0]], report.interval[life].T
            style = ".-" if len(life) < 30 else "-"
            band = axes.fill_between(time, low, high, color="#0072b2", alpha=0.2, linewidth=1)
            lines = axes.plot(time, held.left[life], "k" + style, time, rul, "C0" + style, ms=3, linewidth=1)
    figure.legend(
        [*lines, band], ["Actual", "Predicted", "90% interval"], loc="outside upper center", ncols=3
    )
    return figure


def _taylor(report: Report) -> Figure:
    """Radius is standard deviation and angle is correlation, so distance from the truth is centred RMSE."""
    actual = report.held_out.left
    series = report.after | {"Stack before search": report.before[STACK]}
    places = {}
    for name, predicted in series.items():
        along = np.mean((predicted - predicted.mean()) * (actual - actual.mean())) / (actual.std() or 1)
        places[name] = (np.arctan2(np.sqrt(max(predicted.var() - along**2, 0)), along), predicted.std())
    widest = max(angle for angle, _ in places.values())
    limit = min(max(1.5 * widest, 0.3), np.pi / 2 if widest <= np.pi / 2 else np.pi)
    reach = 1.15 * max(actual.std(), *(radius for _, radius in places.values())) or 1

    figure, axes = _axes(9, 4.2, projection="polar", thetamin=0, thetamax=np.degrees(limit))
    marks = np.array([-0.9, -0.5, 0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995])
    marks = marks[(np.arccos(marks) <= limit) & (np.arccos(marks) > limit / 6)]
    axes.set_xticks(np.arccos(marks), [f"{mark:g}" for mark in marks])
    angles, radii = np.meshgrid(np.linspace(0, limit, 120), np.linspace(0, reach, 120))
    distances = np.abs(radii * np.exp(1j * angles) - actual.std())
    axes.clabel(
        axes.contour(angles, radii, distances, 7, colors="#888888", linewidths=0.7, linestyles="dashed")
    )
    axes.plot(0, actual.std(), "k*", ms=13, label="Actual", clip_on=False)
    for name, place in places.items():
        face = _COLOURS.get(name, "none")
        axes.plot(*place, "D" if STACK in name else "o", mfc=face, mec="black", mew=0.6, ms=6, label=name)
    axes.set_ylim(0, reach)
    figure.legend(loc="outside right center")
    return figure

"""The training report as one HTML page."""

import base64
import io
import warnings
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wirewatch.files import replacing
from wirewatch.life.report import META, STACK, LifeReport

_MEASUREMENTS_SHOWN = 15
_POINTS_SHOWN = 4000
_COLOURS = {"XGBoost": "#0072b2", "GBDT": "#56b4e9", "RF": "#009e73", "DNN": "#d55e00", "SVM": "#cc79a7"}
_COLOURS |= {"KNN": "#e69f00", STACK: "#000000", META: "#000000"}
# Text stays text, so the browser's fonts draw any script, and a $ in a name is no formula.
_STYLE: Any = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "wirewatch", "font.size": 10}


def write_page(report: LifeReport, path: Path | str) -> None:
    """Write one HTML page with the plots inside it."""
    plots = (_contributions, _correlations, _search, _against_actual, _lives, _taylor)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        images = {plot.__name__.lstrip("_"): _image(plot(report)) for plot in plots}
    template = (files(__package__) / "report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined)
    with replacing(Path(path)) as scratch:
        scratch.write_text(page.render(report=report, images=images), encoding="utf-8")


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _axes(width: float, height: float, **options: object) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot(**options)


def _contributions(report: LifeReport) -> Figure:
    shown = np.argsort(-np.sum(list(report.contributions.values()), axis=0))[:_MEASUREMENTS_SHOWN]
    figure, axes = _axes(8, 1.4 + 0.3 * len(shown), xlabel="Share of the error removed, %")
    for number, (name, shares) in enumerate(report.contributions.items()):
        places = np.arange(len(shown)) + 0.27 * (number - 1)
        axes.barh(places, 100 * shares[shown], 0.27, label=name, color=_COLOURS[name])
    axes.set_yticks(range(len(shown)), [report.histories.names[number][:50] for number in shown])
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    return figure


def _correlations(report: LifeReport) -> Figure:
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


def _search(report: LifeReport) -> Figure:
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


def _against_actual(report: LifeReport) -> Figure:
    figure, axes = _axes(5, 4.8, xlabel=f"Actual, {report.unit}", ylabel=f"Predicted, {report.unit}")
    shown = slice(None, None, len(report.held_out) // _POINTS_SHOWN + 1)
    axes.plot(report.held_out.left[shown], report.interval[shown, 0], ".", ms=4, alpha=0.35, rasterized=True)
    axes.axline((0, 0), slope=1, color="black", linewidth=0.8)
    reach = 1.03 * max(report.held_out.left.max(), report.interval[:, 0].max())
    axes.set(xlim=(-0.02 * reach, reach), ylim=(-0.02 * reach, reach))
    return figure


def _lives(report: LifeReport) -> Figure:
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


def _taylor(report: LifeReport) -> Figure:
    """Radius is standard deviation and angle is correlation, so distance from the truth is centred RMSE."""
    actual = report.held_out.left
    truth = actual.std() or 1
    figure, axes = _axes(8, 5, projection="polar")
    places = []
    for name, predicted in (report.after | {"Stack before search": report.before[STACK]}).items():
        correlation = np.cov(predicted, actual, ddof=0)[0, 1] / truth / (predicted.std() or 1)
        places.append((np.arccos(correlation.clip(-1, 1)), predicted.std()))
        style: Any = {"mfc": _COLOURS.get(name, "none"), "mec": "black", "mew": 0.6}
        axes.plot(*places[-1], "D" if STACK in name else "o", label=name, **style)
    axes.plot(0, truth, "k*", ms=13, label="Actual", clip_on=False)
    # Only the part around the learners and the truth is drawn, since good learners lie close together.
    angles, radii = np.array([*places, (0.05, truth)]).T
    widest, inner, outer = 1.2 * angles.max(), 0.85 * radii.min(), 1.1 * radii.max()
    angle, radius = np.meshgrid(np.linspace(0, widest, 80), np.linspace(inner, outer, 80))
    errors = np.abs(radius * np.exp(1j * angle) - truth)
    axes.clabel(axes.contour(angle, radius, errors, 6, colors="grey", linewidths=0.7, linestyles="--"))
    ticks = np.linspace(0, widest, 6)
    axes.set_xticks(ticks, [f"{correlation:.3f}" for correlation in np.cos(ticks)])
    axes.set(xlim=(0, widest), ylim=(inner, outer), rorigin=0)
    axes.set_yticks([inner, outer], [f"{inner:.3g}", f"{outer:.3g}"])
    figure.legend(loc="outside right center")
    return figure

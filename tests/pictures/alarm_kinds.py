"""A plot for each kind of alarm: one simulated fault, and the time at which the engine raised its alarm."""

import io
from dataclasses import dataclass, replace
from datetime import date
from functools import cache

import numpy as np
from matplotlib.figure import Figure

from tests.pictures.saving import save_png
from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch.plots import ALARM, EXPECTED, FILTERED, OFFLINE
from wirewatch.replay import replay
from wirewatch.training import train
from wirewatch_sim.line.ice import icing_spells
from wirewatch_sim.line.layout import other_end
from wirewatch_sim.line.line import simulate
from wirewatch_sim.line.scenario import WHOLE_LINE, Fault, Scenario

SPRING = Scenario.year(
    devices=8, start=date(2024, 4, 1), watch_days=40, faults=(), new_wires=0, glitches=False, period_s=60
)
WINTER = replace(SPRING, start=date(2024, 1, 1))
PULLEY, RATCHET = "t1a-c", "t2a-c"
OTHER_END = "#2e7d32"


@dataclass(frozen=True)
class Picture:
    """Times are in hours. `onset_h` counts from the start of the watch, and `shown_h` from the onset."""

    name: str
    kind: str  # of the alarm that must be raised
    title: str
    fault: str
    onset_h: float
    shown_h: tuple[float, float]
    size_mm: float = 0
    lasts_h: float | None = None  # by default, beyond the end of the plot
    device: str = PULLEY


PICTURES = [
    Picture("break-pulley", "break", "The wire breaks at a pulley block", "break", 130, (-4, 3)),
    Picture("break-ratchet", "break", "The wire breaks at a ratchet wheel", "break", 137, (-4, 4), 160,
            device=RATCHET),
    Picture("load", "load", "A tree falls on the wire", "load", 140, (-8, 8), 180),
    Picture("slip", "slip", "The mid-point anchor slips", "slip", 140, (-8, 8), 130),
    Picture("aging-step", "aging", "Strands break", "step", 140, (-8, 8), 80),
    Picture("aging-creep", "aging", "The wire creeps", "creep", 120, (-96, 720), 100),
    Picture("jam", "jam", "The weights jam", "jam", 124, (-24, 36)),
    Picture("binding", "binding", "A bearing becomes stiff", "binding", 120, (-96, 432)),
    Picture("ice", "ice", "Ice grows on the wires and falls off", "ice", 0, (-10, 68), 250),
    Picture("travel", "travel", "A hot day takes the weights near the ground", "", 0, (-12, 12)),
    Picture("sensor", "sensor", "The encoder's rope breaks", "snapped-rope", 130, (-4, 3)),
    Picture("offline", "offline", "The board loses its link", "silence", 130, (-4, 6), lasts_h=3),
]  # fmt: skip


def make_pictures():
    for picture in PICTURES:
        scenario = WINTER if picture.kind == "ice" else SPRING
        healthy, models = trained_line(scenario)
        line, onset_s = line_with_fault(picture, healthy)
        start_s, end_s = (onset_s + hours * HOUR_S for hours in picture.shown_h)
        alarms = replay(line.readings(scenario.watch_start_s, end_s), line.sites, models).alarms
        own = [alarm for alarm in alarms if alarm.device == picture.device]
        if [(alarm.kind, alarm.raised_s >= start_s) for alarm in own] != [(picture.kind, True)] or (
            picture.fault and own[0].raised_s < onset_s
        ):
            raise SystemExit(f"{picture.name}: expected one {picture.kind} alarm, but got {own or 'none'}")
        save_png(picture.name, plot(picture, line, healthy, onset_s, own[0].raised_s))
        print(f"{picture.name}: raised {(own[0].raised_s - onset_s) / HOUR_S:+.2f} h from the plot's zero")


@cache
def trained_line(scenario):
    line = simulate(scenario)
    return line, train(line.healthy(), line.sites).models


def line_with_fault(picture, healthy):
    """Also return the time from which the plot counts."""
    scenario = healthy.scenario
    if picture.kind == "travel":  # no fault: the weights only hang too low for the first hot day
        readings = healthy.watch()[picture.device]
        true_mm = healthy.truth()[picture.device][: 10 * DAY_S // scenario.period_s]
        site = replace(healthy.sites[picture.device], max_length_mm=round(true_mm.max() + 40))
        hottest_s = readings["time_s"][true_mm.argmax()]
        return replace(healthy, sites=healthy.sites | {site.device: site}), hottest_s
    if picture.kind == "ice":
        device, (onset_s, repaired_s) = WHOLE_LINE, icing_spells(healthy.weather, scenario)[0]
    else:
        device, onset_s = picture.device, int(scenario.watch_start_s + picture.onset_h * HOUR_S)
        repaired_s = int(onset_s + (picture.lasts_h or picture.shown_h[1]) * HOUR_S)
    return simulate(scenario, [Fault(device, picture.fault, onset_s, repaired_s, picture.size_mm)]), onset_s


def plot(picture, line, healthy, onset_s, raised_s):
    """On the left, where the weights hang. On the right, how far that is from where they should hang."""
    unit, unit_s = ("days", DAY_S) if picture.shown_h[1] > 100 else ("hours", HOUR_S)
    time_s = line.weather.time_s
    rows = slice(*np.searchsorted(time_s, [onset_s + hours * HOUR_S for hours in picture.shown_h]))
    times = (time_s[rows] - onset_s) / unit_s

    def lengths_mm(device):
        trace = line.traces[device]
        measured_mm = np.where(trace.delivered, trace.readings["displacement_mm"], np.nan)
        return measured_mm[rows], healthy.traces[device].true_mm[rows]

    figure = Figure(figsize=(9, 2.9), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.12)
    position, difference = figure.subplots(1, 2, sharex=True)
    measured_mm, healthy_mm = lengths_mm(picture.device)
    position.plot(
        times, healthy_mm, color=EXPECTED, linewidth=1.8, label="without the fault" * bool(picture.fault)
    )
    position.plot(times, measured_mm, color=FILTERED, linewidth=1, label="measured")
    position.set_ylabel("Pulley to weights (mm)")
    ground_mm = line.sites[picture.device].max_length_mm
    if np.nanmax(measured_mm) > ground_mm - 100:
        position.axhline(ground_mm, color="black", linewidth=1.5, label="ground", zorder=1)
    if picture.fault:
        difference.axhline(0, color=EXPECTED, linewidth=1.8)
        difference.plot(times, measured_mm - healthy_mm, color=FILTERED, linewidth=1)
        difference.set_ylabel("Difference (mm)")
        low_mm, high_mm = difference.get_ylim()
        difference.set_ylim(max(high_mm, 50), min(low_mm, -50))
    else:
        difference.plot(times, ground_mm - measured_mm, color=FILTERED, linewidth=1)
        difference.set(ylabel="Above the ground (mm)", ylim=(0, None))
    if picture.kind == "slip":
        other_mm = np.subtract(*lengths_mm(other_end(picture.device)))
        difference.plot(times, other_mm, color=OTHER_END, linewidth=1, label="other end")
        difference.set_ylim(top=1.15 * other_mm.min())
    position.invert_yaxis()

    origin = "the fault began" if picture.fault else "the hottest moment"
    raised = f"{picture.kind} alarm" + f" after {duration_text(raised_s - onset_s)}" * bool(picture.fault)
    for axes in (position, difference):
        axes.axvline((raised_s - onset_s) / unit_s, color=ALARM, linestyle="--", linewidth=1.2, zorder=1,
                     label=raised * (axes is difference))  # fmt: skip
        axes.set_xlabel(f"{unit.capitalize()} since {origin}", color=OFFLINE)
        axes.margins(x=0)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{picture.title} (simulated)", x=0.01, ha="left", fontweight="bold", fontsize=11)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, borderpad=0)
    figure.savefig(png := io.BytesIO(), dpi=100)
    return png.getvalue()


def duration_text(duration_s):
    if duration_s < 2 * HOUR_S:
        return f"{max(1, round(duration_s / MINUTE_S))} min"
    return f"{duration_s / HOUR_S:.0f} h" if duration_s < 2 * DAY_S else f"{duration_s / DAY_S:.0f} days"

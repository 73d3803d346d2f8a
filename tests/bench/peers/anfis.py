"""Training beside anfis-toolbox, whose default is also three Gaussian sets an input and 27 linear rules."""

import numpy as np
from anfis_toolbox import ANFISRegressor

from tests.bench.peers.common import print_header, print_row, rms, timed
from wirewatch.filtering import HostFilter
from wirewatch.training import train
from wirewatch.training.blocks import Blocks
from wirewatch.training.curve import FOLDS, fit_curve, fit_network
from wirewatch.training.line import fit_line, usable_readings
from wirewatch_core import parameters

EPOCHS = (1, 10)  # the toolbox's default is 100


def _toolbox(inputs, target_mm, epochs):
    """Standardised, as its learning rate expects. Returns the function that predicts."""
    mean_mm, spread_mm = target_mm.mean(), target_mm.std()
    regressor = ANFISRegressor(epochs=epochs, random_state=0).fit(inputs, (target_mm - mean_mm) / spread_mm)
    return lambda rows: mean_mm + spread_mm * regressor.predict(rows)


def _whole_job(line, device, reading_epochs):
    """From the healthy log to a curve, judged against the truth of the watch.

    The toolbox is given our inputs and our straight line, free. Without the line it cannot extrapolate.
    """
    healthy, true_mm = line.healthy[device], line.true_mm[device]
    training, cpu_s = timed(train, {device: healthy}, line.sites)
    block = parameters.decode(training.models[device].block)
    past, watched = (HostFilter(block).run(log) for log in (healthy, line.watch[device]))
    yield "Wirewatch, all of `train`", cpu_s, rms(watched["curve_mm"] - true_mm)

    usable = usable_readings(healthy)
    inputs, bend_mm = past["network_inputs"], healthy["displacement_mm"] - past["line_mm"]
    blocks = Blocks(healthy["time_s"], usable)
    for shown, samples, tries in (
        ("every reading", (inputs[usable], bend_mm[usable]), reading_epochs),
        ("5-min means", (blocks.mean(inputs), blocks.mean(bend_mm)), EPOCHS),
    ):
        for epochs in tries:
            predict, cpu_s = timed(_toolbox, *samples, epochs)
            error_mm = rms(watched["line_mm"] + predict(watched["network_inputs"]) - true_mm)
            yield f"anfis-toolbox, {shown}, {epochs} epoch(s)", cpu_s, error_mm


def _network_alone(line, device):
    """Both get the same samples of what the straight line leaves. The last quarter is held out."""
    fitted = fit_line(line.healthy[device], line.sites[device])
    inputs, bend_mm = fit_curve(line.healthy[device], fitted).inputs, fitted.bend_mm
    count = len(inputs) * 3 // 4
    folds = np.arange(count) * FOLDS // count
    (_, network), cpu_s = timed(fit_network, inputs[:count], bend_mm[:count], fitted.weights[:count], folds)
    yield "Wirewatch", cpu_s, rms(network.output_mm(inputs[count:]) - bend_mm[count:])
    for epochs in EPOCHS:
        predict, cpu_s = timed(_toolbox, inputs[:count], bend_mm[:count], epochs)
        yield f"anfis-toolbox, {epochs} epoch(s)", cpu_s, rms(predict(inputs[count:]) - bend_mm[count:])


def compare(lines, reading_epochs):
    jobs = {
        "Training a device": lambda line, device: _whole_job(line, device, reading_epochs),
        "Fitting the network alone, to the same samples": _network_alone,
    }
    for title, job in jobs.items():
        print_header(
            f"{title} (a subset: each line's last device with no fault)",
            *("line", "trainer", "CPU s", "times Wirewatch's", "held-out RMSE, mm"),
        )
        for name, line in lines.items():
            device = max(line.watch.keys() - {fault.device for fault in line.faults})
            train({device: line.healthy[device]}, line.sites)  # loads the compiled code
            rows = list(job(line, device))
            for trainer, cpu_s, error_mm in rows:
                print_row(name, trainer, f"{cpu_s:.3f}", f"{cpu_s / rows[0][1]:.1f}", f"{error_mm:.2f}")

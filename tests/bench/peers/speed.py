"""Filter updates a second beside filterpy, and the cost of the whole commands."""

import subprocess
import sys
import tempfile

import numpy as np

from tests.bench.peers import kalman
from tests.bench.peers.common import print_header, print_row, timed
from wirewatch.filtering import HostFilter
from wirewatch.training import train
from wirewatch_core import parameters
from wirewatch_core.filter import Filter

SLOW_READINGS = 10_000

# A child's peak memory starts from its parent's, so a small process stands between it and the benchmark.
_MEASURE = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def _drive_peer(peer, readings):
    for displacement_mm in readings["displacement_mm"].tolist():
        peer.predict()
        peer.update(displacement_mm)


def _drive_core(block, readings):
    names = ("temperature_c", "displacement_mm", "vibration_mm")
    rows = np.column_stack([readings["time_s"], *(100 * readings[name] for name in names)])
    device = Filter(block)
    for row in rows.round().astype(int).tolist():
        device.update(*row)


def compare_updates(line):
    device, readings = next(iter(line.watch.items()))
    block = parameters.decode(train({device: line.healthy[device]}, line.sites).models[device].block)
    few = readings[:SLOW_READINGS]
    jobs = {
        "filterpy KalmanFilter, one state": (few, lambda log: _drive_peer(kalman.plain_filter(1), log)),
        "filterpy UKF, one state": (few, lambda log: _drive_peer(kalman.unscented_filter(1), log)),
        "Wirewatch on the host (compiled)": (readings, lambda log: HostFilter(block).run(log)),
        "Wirewatch's device code in CPython": (few, lambda log: _drive_core(block, log)),
    }
    print_header("Filter speed, best of three", "filter", "readings", "updates per CPU s", "times filterpy's")
    rates = [len(log) / min(timed(job, log)[1] for _ in range(3)) for log, job in jobs.values()]
    for (name, (log, _)), rate in zip(jobs.items(), rates, strict=True):
        print_row(name, f"{len(log):,}", f"{rate:,.0f}", f"{rate / rates[0]:.1f}")


def time_commands(folders):
    print_header("Whole commands, with plots", "line", "command", "wall s", "CPU s", "peak MB")
    for name, folder in folders.items():
        with tempfile.TemporaryDirectory() as output:
            for command in (
                ["train", folder / "healthy.csv.gz", "-o", f"{output}/models"],
                ["replay", folder / "watch.csv.gz", "--models", f"{output}/models", "-o", f"{output}/out"],
            ):
                wirewatch = [sys.executable, "-m", "wirewatch", *command, "--sites", folder / "sites.csv"]
                printed = subprocess.check_output([sys.executable, "-c", _MEASURE, *wirewatch])
                wall_s, cpu_s, peak_mb = map(float, printed.split())
                print_row(name, command[0], f"{wall_s:.1f}", f"{cpu_s:.1f}", f"{peak_mb:.0f}")

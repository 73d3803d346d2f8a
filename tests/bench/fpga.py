"""Time per update in the gateware, and the integer step's error against floating point."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from tests.fpga.floating import errors_mm
from tests.manual import run_as_user
from wirewatch.cli.fpga import record_models
from wirewatch.tables import TableOptions
from wirewatch.tools import find_tool
from wirewatch_fpga.board import CLOCK_MHZ, SCK_MHZ
from wirewatch_fpga.port import AcceleratorCore
from wirewatch_fpga.simulator import Simulator, to_verilog
from wirewatch_fpga.stimulus import random_runs
from wirewatch_fpga.verification import PINS_BENCH, Verifier

# Every reading of a month, for two devices a line: the floating-point filter is slow.
READINGS_PER_MODEL = 100_000
MODELS_PER_LINE = 2


def print_times(folder):
    iverilog = find_tool("iverilog")
    cycles = Verifier(iverilog, folder).check_datapath(300).cycles_per_update
    pins = Simulator(iverilog, folder / "pins", to_verilog(AcceleratorCore()))
    frame_us = pins.run(PINS_BENCH, list(random_runs(1, 0)))["frame_ps"] / 1e6
    print(f"{'one update, simulated':48}{'cycles':>8}{'us':>8}")
    for name, microseconds in (
        (f"gateware at {CLOCK_MHZ} MHz", cycles / CLOCK_MHZ),
        (f"with its SPI frame at {SCK_MHZ} MHz, the fastest", frame_us),
    ):
        print(f"{name:48}{round(microseconds * CLOCK_MHZ):>8}{microseconds:8.1f}")
    print("`make chip` times the step on an emulated RP2040.")


def print_errors(folder, data):
    if data:
        lines = sorted(path.parent for path in data.resolve().glob("lines/*/watch.csv.gz"))
    else:
        run_as_user("wirewatch simulate -o simulated --devices 4 --training-days 7 --watch-days 7", folder)
        lines = [folder / "simulated"]
    print(f"\n{'filtered length, less floating point':48}{'RMS mm':>8}{'worst':>8}")
    for line in lines:
        models = folder / f"{line.name}-models"
        run_as_user(
            f"wirewatch train '{line}/healthy.csv.gz' --sites '{line}/sites.csv' -o '{models}'", folder
        )
        for surplus in sorted(models.glob("*.json"))[MODELS_PER_LINE:]:
            surplus.unlink()
        runs = record_models(line / "watch.csv.gz", models, READINGS_PER_MODEL, TableOptions())
        errors = np.concatenate([errors_mm(run)[:, 1] for run in runs.values()])
        name = f"{line.name} line, {len(errors):,} readings"
        print(f"{name:48}{np.sqrt(np.mean(errors**2)):8.3f}{np.abs(errors).max():8.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="folder holding lines/*/{healthy,watch}.csv.gz and sites.csv"
    )
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        print_times(Path(scratch))
        print_errors(Path(scratch), data)


if __name__ == "__main__":
    main()

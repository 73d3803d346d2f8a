"""Time per update in the gateware and in software, and the integer step's error against floating point."""

import argparse
import json
import random
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.fpga.floating import errors_mm
from tests.manual import ROOT, run_as_user
from wirewatch.cli.fpga import record_models
from wirewatch.firmware import compiled_firmware
from wirewatch.tables import TableOptions
from wirewatch.tools import find_tool
from wirewatch_core import spi_frames as frames
from wirewatch_fpga.board import CLOCK_MHZ
from wirewatch_fpga.port import Accelerator
from wirewatch_fpga.simulator import Simulator, to_verilog
from wirewatch_fpga.spi import CLOCKS_PER_BIT
from wirewatch_fpga.stimulus import lifelike_run, random_runs
from wirewatch_fpga.verification import PINS_BENCH, Verifier
from wirewatch_sim.board import Board, WireState
from wirewatch_sim.fpga import CLOCK, Fpga, blank_bitstream

# Every reading of a month, for two devices a line: the floating-point filter is slow.
READINGS_PER_MODEL = 100_000
MODELS_PER_LINE = 2

RECORD = """
import json
from wirewatch_device.accelerator_wiring import open_accelerator
accelerator = open_accelerator("/shared/wirewatch.bin")
network, updates = json.load(open("/shared/run.json"))
state = [0] * 5
for _, inputs in updates:
    accelerator.step(network, state, inputs, [0] * 4)
"""

# The driver gets recorded replies at no cost, so only its own work is timed.
REPLAY = """
import binascii, json, time
from wirewatch_core.step import step
from wirewatch_device.accelerator import Accelerator

network, updates = json.load(open("run.json"))
replies = [binascii.unhexlify(reply) for reply in json.load(open("replies.json"))]

class Wires:
    def __init__(self):
        self.replies, self.level = iter(replies), 0
    def write(self, data):
        self.level = 1
    def write_readinto(self, request, received):
        received[:] = next(self.replies)
    def value(self, level=None):
        return self.level

def accelerator():
    wires = Wires()
    return Accelerator(spi=wires, select=wires, configuration_bus=wires, configuration_select=wires,
                       reset=wires, done=wires, bitstream_path="wirewatch.bin")

def microseconds(step):
    state, outputs = [0] * 5, [0] * 4
    start = time.ticks_us()
    for _, inputs in updates:
        step(network, state, inputs, outputs)
    return time.ticks_diff(time.ticks_us(), start) / len(updates)

drivers = [accelerator() for _ in range(10)]
times = [(microseconds(step), microseconds(driver.step)) for driver in drivers]
assert all(driver.status == "ok" for driver in drivers)
print(json.dumps([min(column) for column in zip(*times)]))
"""


class RecordingFpga(Fpga):
    def __init__(self):
        super().__init__()
        self.replies = []

    def transfer(self, sck_gpio, data):
        reply = super().transfer(sck_gpio, data)
        if sck_gpio == CLOCK:
            self.replies.append(reply.hex())
        return reply


def micropython_us(folder):
    """For one step in software, and for the driver's share of one step on the FPGA."""
    part = RecordingFpga()
    board = Board(folder, 0, lambda _: WireState(20, 50, 1000, 0), fpga=part)
    board.write_files(compiled_firmware())
    (board.shared / "wirewatch.bin").write_bytes(blank_bitstream())
    (board.shared / "run.json").write_text(json.dumps(lifelike_run(random.Random(0), 256)))
    board.execute(RECORD)
    (board.shared / "replies.json").write_text(json.dumps(part.replies))
    command = [find_tool("micropython"), "-c", REPLAY]
    environment = {"MICROPYPATH": str(ROOT / "firmware")}
    # The step's time differs up to threefold from one process to the next.
    times = [
        json.loads(subprocess.check_output(command, cwd=board.shared, env=environment)) for _ in range(9)
    ]
    return np.min(times, axis=0)


def print_times(folder):
    iverilog = find_tool("iverilog")
    cycles = Verifier(iverilog, folder).check_datapath(300).cycles_per_update
    pins = Simulator(iverilog, folder / "pins", to_verilog(Accelerator()))
    frame_us = pins.run(PINS_BENCH, list(random_runs(1, 0)))["frame_ps"] / 1e6
    fastest_mhz, driver_mhz = CLOCK_MHZ / CLOCKS_PER_BIT, frames.SPI_HZ / 1e6
    software_us, driver_us = micropython_us(folder / "board")
    rows = [
        (f"gateware at {CLOCK_MHZ} MHz", cycles / CLOCK_MHZ, "simulated"),
        (f"with its SPI frame at {fastest_mhz:g} MHz, the fastest", frame_us, "simulated"),
        (
            f"with its SPI frame at {driver_mhz:g} MHz, the firmware's",
            frame_us * fastest_mhz / driver_mhz,
            "scaled",
        ),
        ("the step in MicroPython", software_us, "this PC"),
        ("the driver's own work in MicroPython", driver_us, "this PC"),
    ]
    print(f"{'one update':48}{'cycles':>8}{'us':>8}  where")
    for name, microseconds, where in rows:
        count = "" if where == "this PC" else round(microseconds * CLOCK_MHZ)
        print(f"{name:48}{count:>8}{microseconds:8.1f}  {where}")
    print("None ran on a board. An RP2040 runs MicroPython far slower than this PC does.")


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

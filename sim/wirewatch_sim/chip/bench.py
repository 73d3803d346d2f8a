"""A board on the emulated chip, with its stacks, a broker and the monitor."""

import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from wirewatch.firmware_image import FirmwareImage
from wirewatch.flash.enrolment import enrolment_settings
from wirewatch.monitor.rollout.deliveries import Delivery
from wirewatch_core import parameters
from wirewatch_core.filter import Filter
from wirewatch_sim.board import BoardError, WireState
from wirewatch_sim.chip.board import ChipBoard
from wirewatch_sim.chip.timings import as_integers
from wirewatch_sim.deployment import Deployment
from wirewatch_sim.line.scenario import Scenario
from wirewatch_sim.simulation import Simulation

Result = TypeVar("Result")

# In the future, since `flash` reads the real clock and no board stamps a reading before it was flashed.
SCENARIO = Scenario(start=date(2037, 5, 1), training_days=4, watch_days=0.1, faults=(), glitches=False)
BOARD = "mast"
PERIOD_S = 10
SWING_MM = 0.5

_OPERATOR = "simulator"
_PULL_MM, _PULL_S = 100, 2
_STAGE_TIMEOUT_S = 900
_AFTER_UPLOAD_S = 2  # the board then writes to flash, and would lose an offer until it is repeated
_KEY_TIMEOUT_S = 0.1
_STARTING_S = 0.2  # until MicroPython reacts to Ctrl-C
# The emulated chip works 15 times as slowly as a real one, so a command's timeouts must run as slowly.
_SLOW_CLOCK_WIREWATCH = """
import time
time.monotonic = lambda *_, real=time.monotonic: real() / 15  # pyserial calls it as a method
from wirewatch.cli import main
main()
"""


def expect(is_true: bool, failure: str) -> None:
    if not is_true:
        raise BoardError(failure)


class ChipBench:
    """The board reads every stack of the deployment's line. Each has a trained model."""

    def __init__(self, deployment: Deployment, folder: Path, bitstream: Path) -> None:
        self.bitstream = bitstream
        self.healthy = deployment.line.healthy()
        self.lengths_mm = {
            device: round(float(readings["displacement_mm"][-1])) for device, readings in self.healthy.items()
        }
        self.moved_mm = 0.0
        self._deployment = deployment
        self._depot = deployment.depot
        self._folder = folder
        self._wires = [partial(self._wire, device) for device in self.healthy]
        self._is_encoder_read: Callable[[], bool] = lambda: False
        self._pull_start_s: float | None = None
        self._swing_mm = SWING_MM
        sites = {
            device: replace(site, board=BOARD, channel=channel)
            for channel, (device, site) in enumerate(deployment.line.sites.items(), 1)
        }
        self._depot.sites.import_(sites, by=_OPERATOR)
        self._model_ids = deployment.train()
        self.models = {model.device: model for model in map(self._depot.models.get, self._model_ids)}

    def power_on(self, flash: bytes) -> None:
        self.board = ChipBoard(self._folder, flash, round(self._deployment.now_s() * 1000), self._wires)
        self._deployment.simulation.boards.append(self.board)

    def installed(self, blank_flash: bytes) -> bytes:
        """The flash after `wirewatch flash`. A virtual board writes it, which is much quicker."""
        enrolment = self._depot.boards.enrol(BOARD, by=_OPERATOR)
        with Simulation(self._deployment.now_s()) as simulation:
            virtual = simulation.add_board(
                self._folder / "virtual",
                enrolment_settings(enrolment) | {"period_s": PERIOD_S, "upload_s": PERIOD_S},
                enrolment.ca_pem or "",
                self._wires[0],
                bitstream=self.bitstream.read_bytes(),
                other_wires=dict(enumerate(self._wires, 1)),
            )
        file_system = virtual.image.read_bytes()
        return blank_flash[: -len(file_system)] + file_system

    def run_command(self, is_encoder_read: Callable[[], bool], name: str, *options: str) -> None:
        """The installer pulls the ropes out and lets them back as soon as an encoder is first read."""
        self._is_encoder_read, self._pull_start_s, self._swing_mm = is_encoder_read, None, 0
        command = [sys.executable, "-c", _SLOW_CLOCK_WIREWATCH, name, BOARD, *options]
        command.append(f"--serial={self.board.usb.path}")
        run = partial(subprocess.run, command, cwd=self._folder, input="", capture_output=True, text=True)
        result = self.on_cable(run)
        expect(result.returncode == 0, f"`wirewatch {name}` failed:\n{result.stdout}{result.stderr}")
        self._swing_mm = SWING_MM

    def on_cable(self, work: Callable[[], Result]) -> Result:
        self._deployment.run(_STARTING_S)
        self.board.is_cable_in_use = True
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(work)
            while not (future.done() or self.board.usb.has_keys(_KEY_TIMEOUT_S)):
                pass  # time stands still while the program starts
            while not future.done():
                self._deployment.run(1)
        self.board.is_cable_in_use = False
        return future.result()

    def ship_models(self) -> None:
        shipment_id = self._depot.models.ship(self._model_ids, by=_OPERATOR, trial_s=0)
        for delivery in self._await_answers(shipment_id):
            expect(delivery.state == "confirmed", f"the parameters were {delivery.state}: {delivery.detail}")

    def send_firmware(self, image: FirmwareImage) -> Delivery:
        """Let time pass until the board has said what became of it."""
        self._deployment.run(_AFTER_UPLOAD_S)
        return self._await_answers(self._depot.updates.send_firmware(image, by=_OPERATOR, trial_s=0))[0]

    def await_reading(self, after_s: float = 0) -> None:
        """Until the monitor has a reading that was taken this long after now, or later."""
        due_s = self._deployment.now_s() + after_s
        device = next(iter(self.healthy))
        self._run_until(
            lambda: bool(np.any(self._readings(device)["time_s"] > due_s)), "no reading reached the monitor"
        )

    def expect_lengths(self, tolerance_mm: float) -> None:
        for device, length_mm in self.lengths_mm.items():
            read_mm, true_mm = self._readings(device)["displacement_mm"][-1], length_mm + self.moved_mm
            is_close = abs(read_mm - true_mm) <= tolerance_mm
            expect(is_close, f"the rope of {device} is {true_mm} mm long, but read {read_mm}")

    def expect_working_parts(self) -> None:
        for device in self.healthy:
            parts = {part: self.health(device).get(part) for part in ("fpga", "sht30", "encoder")}
            expect(set(parts.values()) == {"ok"}, f"the board reports {parts} for {device}")
        is_same = self.board.fpga_wiring.loaded == self.bitstream.read_bytes()
        expect(is_same, "the PIO loader's bits differ from the bitstream")

    def compare_filtered(self) -> int:
        """Return how many readings the board has filtered with trained parameters. It must not have reset."""
        count = 0
        for device, model in self.models.items():
            readings = self._readings(device)
            readings = readings[readings["parameter_version"] == model.version]
            expect(len(readings) > 0, f"no reading of {device} was filtered with its parameters")
            on_host = Filter(parameters.decode(model.block))
            expected_cmm = [on_host.update(*row) for row in as_integers(readings)]
            is_same = np.rint(100 * readings["filtered_mm"]).tolist() == expected_cmm
            expect(is_same, f"the filtered readings of {device} differ from the host's")
            count += len(readings)
        expect(self.board.fpga.update_count >= count, "the FPGA did not filter the readings")
        return count

    def health(self, device: str) -> dict:
        return self._depot.sites.of_device(device).health or {}

    def _wire(self, device: str, time_s: float) -> WireState:
        if self._pull_start_s is None and self._is_encoder_read():
            self._pull_start_s = time_s
        pulling_s = time_s - (self._pull_start_s or time_s)
        pulled_mm = _PULL_MM * max(0.0, 1 - abs(2 * pulling_s / _PULL_S - 1))
        temperature_c = self.healthy[device]["temperature_c"][-1] + (time_s - SCENARIO.watch_start_s) / 1000
        return WireState(
            temperature_c, 55, self.lengths_mm[device] + self.moved_mm + pulled_mm, self._swing_mm
        )

    def _readings(self, device: str) -> np.ndarray:
        return self._depot.history.readings(self._depot.sites.of_device(device).id, SCENARIO.watch_start_s)

    def _await_answers(self, shipment_id: int) -> list[Delivery]:
        def deliveries() -> list[Delivery]:
            return self._depot.shipments.get(shipment_id).deliveries

        self._run_until(
            lambda: all(each.state not in ("waiting", "sent") for each in deliveries()),
            "the board did not answer",
        )
        return deliveries()

    def _run_until(self, is_done: Callable[[], bool], failure: str) -> None:
        give_up_s = self._deployment.now_s() + _STAGE_TIMEOUT_S
        while not is_done():
            printed = self.board.usb.printed.decode(errors="replace")
            expect(self._deployment.now_s() < give_up_s, f"{failure}. The board last printed:\n{printed}")
            self._deployment.run(2)

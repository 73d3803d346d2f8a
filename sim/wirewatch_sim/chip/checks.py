"""The life of one board on the emulated chip, from a blank flash on, with a check at each stage."""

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
from wirewatch.flash.cable import connected
from wirewatch.monitor.rollout.deliveries import Delivery
from wirewatch_core import parameters
from wirewatch_core.filter import Filter
from wirewatch_core.reading import CHANNELS
from wirewatch_device.accelerator import AUDIT_EVERY_STEPS
from wirewatch_sim.board import BoardError, WireState
from wirewatch_sim.chip.board import ChipBoard
from wirewatch_sim.chip.timings import as_integers, time_filter
from wirewatch_sim.deployment import Deployment
from wirewatch_sim.line.scenario import Scenario
from wirewatch_sim.patched_firmware import HANGS, patched

Result = TypeVar("Result")

# In the future, since `flash` reads the real clock and no board stamps a reading before it was flashed.
SCENARIO = Scenario(
    devices=len(CHANNELS), start=date(2037, 5, 1), training_days=4, watch_days=0.1, faults=(), glitches=False
)

_BOARD = "w01"  # and its first stack
_PERIOD_S = 10
_SWING_MM = 0.5
_PULL_MM, _PULL_S = 100, 1.5
_PULLS_APART = 1.5
_MOVES_MM = (37.5, -12.25)
_COUNT_TOLERANCE_MM = 0.1
_STAGE_TIMEOUT_S = 900
_KEY_TIMEOUT_S = 0.1
_STARTING_S = 0.2  # until MicroPython heeds Ctrl-C
_COUNT_AGAIN = "from wirewatch_device.sensors.quadrature import QuadratureEncoder\nQuadratureEncoder().read()"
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


class ChipChecks:
    """Each public method raises BoardError, or says what it has shown. They must run in order."""

    def __init__(self, deployment: Deployment, folder: Path, flash: bytes, bitstream: Path) -> None:
        self.figures: dict[str, int] = {}
        self._deployment = deployment
        self._depot = deployment.depot
        self._data = folder / "depot"
        self._bitstream = bitstream
        self._healthy = deployment.line.healthy()
        self._lengths_mm = {
            device: round(float(readings["displacement_mm"][-1]))
            for device, readings in self._healthy.items()
        }
        self._devices = [_BOARD]  # that the board reads
        self._moved_mm = 0.0
        self._is_encoder_read: Callable[[], bool] = lambda: False
        self._pull_start_s: float | None = None
        self._swing_mm = 0.0
        self._model_ids: dict[str, int] = {}
        self._fixed = patched("\nIS_FIXED = True\n", bitstream.read_bytes())
        wires = [partial(self._wire, place, device) for place, device in enumerate(self._healthy)]
        self.board = ChipBoard(folder, flash, round(deployment.now_s() * 1000), wires)
        deployment.simulation.boards.append(self.board)

    def flash(self) -> str:
        self._flash(
            lambda: self.board.quadrature_wiring.is_counting,
            *(f"--set=period_s={_PERIOD_S}", f"--set=upload_s={_PERIOD_S}"),
        )
        return "`wirewatch flash` installed onto a blank board, and its checks passed"

    def boot(self) -> str:
        self._run_until(lambda: len(self._readings()) > 0, "no reading reached the monitor")
        self._expect_working_parts()
        bit_count = 8 * len(self.board.fpga_wiring.loaded)
        return f"the board booted, and the PIO loader's {bit_count:,} bits match the bitstream"

    def filter(self) -> str:
        """The rope also moves, so that the readings are worth comparing."""
        self._model_ids = {self._depot.models.get(each).device: each for each in self._deployment.train()}
        self._deployment.ship([self._model_ids[_BOARD]])
        for self._moved_mm in _MOVES_MM:
            self._await_lengths()
        edges, count = self.board.quadrature_wiring.edges, self._compare_filtered(_BOARD)
        return f"the PIO counter followed {edges:,} edges, and {count} filtered readings equal the host's"

    def timings(self) -> str:
        readings = self._healthy[_BOARD][-AUDIT_EVERY_STEPS:]  # so that one audit is paid for
        block = self._depot.models.get(self._model_ids[_BOARD]).block

        def work() -> dict[str, int]:
            with connected(str(self.board.usb.path)) as cable:
                cable.load_boot_program()
                cable.execute("boot.mount()")
                times_us = time_filter(cable, block, readings)
                cable.execute(_COUNT_AGAIN)
            return times_us

        free_bytes = self.board.mcu.heap.after_collections
        count = len(free_bytes)
        self.figures |= self._on_cable(work)
        del free_bytes[count:]  # the timing program is not the firmware
        return "the running board was stopped by cable, took its PIO programs again, and timed the filter"

    def add_stacks(self) -> str:
        """From here on the board has all that it can hold, which needs the most heap."""
        sites = {
            device: replace(site, board=_BOARD, channel=channel)
            for channel, (device, site) in zip(CHANNELS, self._deployment.line.sites.items(), strict=True)
        }
        self._depot.sites.import_(sites, by="simulator")
        self._devices, self._moved_mm = list(sites), 0
        self._flash(lambda: self.board.modbus_wiring.request_count > len(sites), "--encoder=modbus")
        added = self._devices[1:]
        self._deployment.ship([self._model_ids[device] for device in added])
        self._await_lengths()
        self._expect_working_parts()
        count = sum(map(self._compare_filtered, added))
        return f"the board reads {len(sites)} Modbus encoders, and {count} filtered readings equal the host's"

    def update(self) -> str:
        delivery = self._send_firmware(self._fixed)
        expect(delivery.state == "confirmed", f"the update was {delivery.state}: {delivery.detail}")
        self._expect_at_work(self._fixed)
        return f"a firmware update was taken, with {len(self._devices)} stacks and the FPGA"

    def roll_back(self) -> str:
        first_boot = len(self.board.boots) - 1
        delivery = self._send_firmware(patched(HANGS, self._bitstream.read_bytes()))
        expect(delivery.state == "rolled back", f"an update that hangs was {delivery.state}")
        endings = [boot.ending for boot in self.board.boots[first_boot:]]
        expect(endings == ["reset", "watchdog", None], f"the board's runs ended by {endings}")
        self._expect_at_work(self._fixed)
        self.figures["free_heap_bytes"] = min(self.board.mcu.heap.after_collections)
        self.figures["longest_watchdog_gap_ms"] = round(self.board.mcu.longest_watchdog_gap_ms)
        return f"the watchdog undid an update, and the board reported: {delivery.detail}"

    def _flash(self, is_encoder_read: Callable[[], bool], *options: str) -> None:
        self._is_encoder_read, self._pull_start_s, self._swing_mm = is_encoder_read, None, 0
        command = [sys.executable, "-c", _SLOW_CLOCK_WIREWATCH, "flash", _BOARD, f"--data={self._data}"]
        command += [f"--bitstream={self._bitstream}", f"--serial={self.board.usb.path}", *options]
        command += [f"--length-mm={device}={self._lengths_mm[device]}" for device in self._devices]
        result = self._on_cable(lambda: subprocess.run(command, input="", capture_output=True, text=True))
        expect(result.returncode == 0, f"`wirewatch flash` failed:\n{result.stdout}{result.stderr}")
        self._swing_mm = _SWING_MM

    def _wire(self, place: int, device: str, time_s: float) -> WireState:
        """Once an encoder is read, the installer pulls each rope out in turn, and lets it back."""
        if self._pull_start_s is None and self._is_encoder_read():
            self._pull_start_s = time_s
        pulls = (time_s - (self._pull_start_s or time_s)) / _PULL_S - _PULLS_APART * place
        pulled_mm = _PULL_MM * max(0.0, 1 - abs(2 * pulls - 1))
        temperature_c = self._healthy[_BOARD]["temperature_c"][-1] + (time_s - SCENARIO.watch_start_s) / 1000
        length_mm = self._lengths_mm[device] + self._moved_mm + pulled_mm
        return WireState(temperature_c, 55, length_mm, self._swing_mm)

    def _readings(self, device: str = _BOARD) -> np.ndarray:
        return self._depot.history.readings(self._depot.sites.of_device(device).id, SCENARIO.watch_start_s)

    def _health(self, device: str = _BOARD) -> dict:
        return self._depot.sites.of_device(device).health or {}

    def _compare_filtered(self, device: str) -> int:
        """Return how many readings the board has filtered since it took this stack's parameters."""
        model = self._depot.models.get(self._model_ids[device])
        readings = self._readings(device)
        readings = readings[readings["parameter_version"] == model.version]
        on_host = Filter(parameters.decode(model.block))
        expected_cmm = [on_host.update(*row) for row in as_integers(readings)]
        is_same = np.rint(100 * readings["filtered_mm"]).tolist() == expected_cmm
        expect(is_same, f"the filtered readings of {device} differ from the host's")
        expect(self.board.fpga.update_count >= len(readings) > 0, "the FPGA did not filter the readings")
        return len(readings)

    def _expect_working_parts(self) -> None:
        for device in self._devices:
            parts = {part: self._health(device).get(part) for part in ("fpga", "sht30", "encoder")}
            expect(set(parts.values()) == {"ok"}, f"the board reports {parts} for {device}")
        is_same = self.board.fpga_wiring.loaded == self._bitstream.read_bytes()
        expect(is_same, "the PIO loader's bits differ from the bitstream")

    def _expect_at_work(self, image: FirmwareImage) -> None:
        expect(self._health().get("image") == image.id, "the board runs the wrong firmware")
        self._expect_working_parts()
        self._await_lengths()

    def _send_firmware(self, image: FirmwareImage) -> Delivery:
        """Let time pass until the board has said what became of it."""
        shipment_id = self._depot.updates.send_firmware(image, by="simulator", trial_s=0)

        def delivery() -> Delivery:
            return self._depot.shipments.get(shipment_id).deliveries[0]

        self._run_until(lambda: delivery().state != "sent", "the update did not end")
        return delivery()

    def _await_lengths(self) -> None:
        settled_s = self._deployment.now_s() + _PERIOD_S
        self._run_until(lambda: self._readings()["time_s"][-1] > settled_s, "readings have stopped")
        for device in self._devices:
            read_mm = self._readings(device)["displacement_mm"][-1]
            true_mm = self._lengths_mm[device] + self._moved_mm
            is_close = abs(read_mm - true_mm) <= _COUNT_TOLERANCE_MM
            expect(is_close, f"the rope of {device} is {true_mm} mm long, but read {read_mm}")

    def _run_until(self, is_done: Callable[[], bool], failure: str) -> None:
        give_up_s = self._deployment.now_s() + _STAGE_TIMEOUT_S
        while not is_done():
            printed = self.board.usb.printed.decode(errors="replace")
            expect(self._deployment.now_s() < give_up_s, f"{failure}. The board last printed:\n{printed}")
            self._deployment.run(_PERIOD_S / 2)

    def _on_cable(self, work: Callable[[], Result]) -> Result:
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

"""The checks of two boards on the emulated chip. Each yields what it has shown, or raises BoardError."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click

from wirewatch.flash.cable import connected
from wirewatch_device.accelerator import AUDIT_EVERY_STEPS
from wirewatch_sim.chip.bench import PERIOD_S, SCENARIO, SWING_MM, ChipBench, expect
from wirewatch_sim.chip.timings import time_filter
from wirewatch_sim.deployment import Deployment
from wirewatch_sim.line.line import simulate
from wirewatch_sim.patched_firmware import HANGS_AT_ONCE, patched

Figures = dict[str, int]

_MOVES_MM = (37.5, -12.25)
_COUNT_TOLERANCE_MM = 0.1
_COUNT_AGAIN = "from wirewatch_device.sensors.quadrature import QuadratureEncoder\nQuadratureEncoder().read()"


def check_one_stack(bench: ChipBench, blank_flash: bytes, figures: Figures) -> Iterator[str]:
    """A blank board with an incremental encoder."""
    [(device, length_mm)] = bench.lengths_mm.items()
    bench.power_on(blank_flash)
    board = bench.board
    bench.run_command(
        lambda: board.quadrature_wiring.is_counting,
        *("flash", "--data=depot", f"--bitstream={bench.bitstream}", f"--length-mm={length_mm}"),
        *(f"--set=period_s={PERIOD_S}", f"--set=upload_s={PERIOD_S}"),
    )
    yield "`wirewatch flash` installed onto a blank board, and its checks passed"

    bench.await_reading()
    bench.expect_working_parts()
    bit_count = 8 * len(board.fpga_wiring.loaded)
    yield f"the board booted, and the PIO loader's {bit_count:,} bits match the bitstream"

    bench.ship_models()
    for bench.moved_mm in _MOVES_MM:
        bench.await_reading(PERIOD_S)
        bench.expect_lengths(_COUNT_TOLERANCE_MM)
    edges, count = board.quadrature_wiring.edges, bench.compare_filtered()
    yield f"the PIO counter followed {edges:,} edges, and {count} filtered readings equal the host's"

    good_image = bench.health(device)["image"]
    delivery = bench.send_firmware(patched(HANGS_AT_ONCE, bench.bitstream.read_bytes()))
    expect(delivery.state == "rolled back", f"an update that hangs was {delivery.state}")
    endings = [boot.ending for boot in board.boots]
    expect(endings == ["reset", "reset", "watchdog", None], f"the board's runs ended by {endings}")
    _expect_at_work(bench, good_image, SWING_MM)  # the count was lost at the reset, while the weights swung
    figures |= _margins(bench)  # now, since the timing program is not the firmware
    yield f"the watchdog undid an update, and the board reported: {delivery.detail}"

    def measure() -> Figures:
        readings = bench.healthy[device][-AUDIT_EVERY_STEPS:]  # so that one audit is paid for
        with connected(str(board.usb.path)) as cable:
            cable.load_boot_program()
            cable.execute("boot.mount()")
            times_us = time_filter(cable, bench.models[device].block, readings)
            cable.execute(_COUNT_AGAIN)
        return times_us

    figures |= bench.on_cable(measure)
    yield "the running board was stopped by cable, took its PIO programs again, and timed the filter"


def check_four_stacks(bench: ChipBench, blank_flash: bytes, figures: Figures) -> Iterator[str]:
    """A board with all the Modbus encoders that it can read, which needs the most heap."""
    bench.power_on(bench.installed(blank_flash))
    bench.ship_models()
    bench.await_reading()
    bench.expect_working_parts()
    bench.expect_lengths(_COUNT_TOLERANCE_MM)
    yield f"four Modbus encoders were read, and {bench.compare_filtered()} filtered readings equal the host's"

    image = patched("\nIS_FIXED = True\n", bench.bitstream.read_bytes())
    delivery = bench.send_firmware(image)
    expect(delivery.state == "confirmed", f"the update was {delivery.state}: {delivery.detail}")
    _expect_at_work(bench, image.id, _COUNT_TOLERANCE_MM)
    figures |= _margins(bench)
    yield f"a firmware update was taken, and {figures['free_heap_bytes']:,} bytes of heap stayed free"


CHECKS = {1: check_one_stack, 4: check_four_stacks}  # by the number of stacks


def check_board(stack_count: int, flash: bytes, bitstream: Path) -> Figures:
    figures: Figures = {}
    line = simulate(replace(SCENARIO, devices=stack_count))
    with tempfile.TemporaryDirectory() as folder, Deployment(line, Path(folder)) as deployment:
        bench = ChipBench(deployment, Path(folder), bitstream)
        for shown in CHECKS[stack_count](bench, flash, figures):
            click.echo(f"{time.process_time():4.0f} CPU-s  board {1 + (stack_count > 1)}: {shown}")
    return figures


def _expect_at_work(bench: ChipBench, image_id: str, tolerance_mm: float) -> None:
    expect(bench.health(next(iter(bench.healthy)))["image"] == image_id, "the board runs the wrong firmware")
    bench.expect_working_parts()
    bench.await_reading()
    bench.expect_lengths(tolerance_mm)


def _margins(bench: ChipBench) -> Figures:
    mcu = bench.board.mcu
    return {
        "free_heap_bytes": min(mcu.heap.after_collections),
        "longest_watchdog_gap_ms": round(mcu.longest_watchdog_gap_ms),
    }

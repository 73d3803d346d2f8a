"""`wirewatch fpga`"""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wirewatch.cli._fpga import cached_build, gateware_errors
from wirewatch.errors import InputError
from wirewatch.files import replacing
from wirewatch.table_arguments import table_options

if TYPE_CHECKING:
    from wirewatch.tables import TableOptions
    from wirewatch_fpga.stimulus import UpdateSequence

_FOLDER = click.Path(file_okay=False, path_type=Path)
_COUNT = click.IntRange(0, 100_000_000)
_UPDATES_TO_TIME = 300
_PIN_UPDATES_PER_MODEL = 5


@click.group()
def command() -> None:
    """Build and verify the gateware."""


@command.command()
@click.option("-o", "--output", default="build", type=_FOLDER, help="Folder.")
def build(output: Path) -> None:
    """Write the bitstream, plain Verilog and a report.

    Fails unless timing is met with 15% to spare, every multiplier is registered on both sides, and the
    bound on an update's cycles is proved.
    """
    from wirewatch.tools import find_tool
    from wirewatch_fpga.datapath import CYCLE_BOUND
    from wirewatch_fpga.port import AcceleratorCore
    from wirewatch_fpga.proof import prove_cycle_bound
    from wirewatch_fpga.simulator import to_verilog
    from wirewatch_fpga.verification import Verifier

    output.mkdir(parents=True, exist_ok=True)
    built = cached_build()
    click.echo("Counting cycles and proving their bound...", err=True)
    with gateware_errors(), tempfile.TemporaryDirectory() as scratch:
        findings = Verifier(find_tool("iverilog"), Path(scratch)).check_datapath(_UPDATES_TO_TIME)
        prove_cycle_bound()
    report = {**built.figures, "cycles_per_update": findings.cycles_per_update, "cycles_proved": CYCLE_BOUND}
    _write(output / "wirewatch.bin", built.bitstream.read_bytes())
    _write(output / "wirewatch.v", to_verilog(AcceleratorCore()).encode())
    _write_json(output / "report.json", report)
    click.echo(
        "{logic_cells} logic cells, {dsps} DSPs and {block_rams} block RAMs. {cycles_per_update} cycles an "
        "update at {clock_mhz} MHz; timing is met up to {fmax_mhz} MHz.".format(**report)
    )
    click.echo(f"Wrote wirewatch.bin, wirewatch.v and report.json in {output}")


@command.command()
@click.argument("readings", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--models", type=click.Path(exists=True, path_type=Path), help="Folder from `wirewatch train`.")
@click.option(
    "--readings-per-model", default=500, type=click.IntRange(1, 100_000), help="Spread over READINGS."
)
@click.option("--updates", default=10_000, type=_COUNT, help="Random updates at the datapath's ports.")
@click.option("--pin-updates", default=200, type=_COUNT, help="Random updates through the SPI pins.")
@click.option("--netlist-updates", default=9, type=_COUNT, help="The same on the synthesised netlist.")
@click.option("--seed", default=0, help="Each seed gives other random updates.")
@click.option("--waves", is_flag=True, help="Record waveforms. Keep the counts small.")
@click.option("--verilator", is_flag=True, help="For long runs at the ports. Fetches 1.2 GB if not on PATH.")
@click.option("-o", "--output", default="build/verify", type=_FOLDER, help="Folder for logs and findings.")
@table_options
def verify(
    readings: Path | None,
    models: Path | None,
    readings_per_model: int,
    updates: int,
    pin_updates: int,
    netlist_updates: int,
    seed: int,
    waves: bool,
    verilator: bool,
    output: Path,
    options: "TableOptions",
) -> None:
    """Check in simulation that the gateware gives the software filter's results, bit for bit.

    With READINGS and --models, each trained model is run on its device's readings too.
    """
    if (readings is None) != (models is None):
        raise click.UsageError("give READINGS and --models together")
    if waves and verilator:
        raise click.UsageError("--waves works only without --verilator")
    if not (readings or updates or pin_updates or netlist_updates):
        raise click.UsageError("there is nothing to verify: every count is 0")

    from tqdm import tqdm

    from wirewatch.tools import find_tool
    from wirewatch_fpga.stimulus import UpdateSequence
    from wirewatch_fpga.verification import Verifier

    summary = output / "verification.json"
    summary.unlink(missing_ok=True)
    recorded = record_models(readings, models, readings_per_model, options) if readings and models else {}
    runs = list(recorded.values())
    short_runs = [UpdateSequence(run.network, run.updates[:_PIN_UPDATES_PER_MODEL]) for run in runs]
    netlist = cached_build().netlist if netlist_updates else None
    iverilog = find_tool("iverilog")
    faster_simulator = find_tool("verilator") if verilator else None

    total = updates + pin_updates + netlist_updates + sum(len(run.updates) for run in runs + short_runs)
    with gateware_errors(), tqdm(total=total, unit=" updates", disable=None, leave=False) as progress:
        verifier = Verifier(iverilog, output, seed, waves, progress.update, faster_simulator)
        datapath = verifier.check_datapath(updates, runs)
        counts = {
            "datapath": datapath.updates,
            "pins": verifier.check_pins(pin_updates, short_runs).updates,
            "netlist": verifier.check_netlist(netlist, netlist_updates).updates if netlist else 0,
        }
    _write_json(summary, {"updates": counts, "models": list(recorded), "reached": datapath.reached})
    click.echo(
        "Bit-exact: {datapath:,} updates at the datapath's ports, {pins:,} through the pins and {netlist:,} "
        "on the netlist.".format(**counts)
    )
    if recorded:
        click.echo(f"These include {len(recorded)} trained model(s).")
    if datapath.reached:
        reached = sum(count > 0 for count in datapath.reached.values())
        click.echo(f"Reached {reached} of {len(datapath.reached)} special cases; {summary} counts each.")
    if waves:
        click.echo(f"Waveforms: {output / '*' / 'run*' / 'waves.fst'}")


def record_models(
    readings_path: Path, models_path: Path, count: int, options: "TableOptions"
) -> dict[str, "UpdateSequence"]:
    """The steps that each device's filter takes on `count` of its readings."""
    from wirewatch.filtering import hundredths
    from wirewatch.model import load_models
    from wirewatch.readings import open_readings
    from wirewatch_core import parameters
    from wirewatch_fpga.stimulus import recorded_run

    models = load_models(models_path)
    with open_readings(readings_path, options, names=models, lone_names=models) as log:
        readings = dict(log)
    if missing := [device for device in models if device not in readings]:
        raise InputError(f"{readings_path} has no readings for the model of {', '.join(missing)}")
    runs = {}
    for device, model in models.items():
        chosen = readings[device][:: max(1, len(readings[device]) // count)][:count]
        values = chosen[["time_s", "temperature_c", "displacement_mm", "vibration_mm"]].tolist()
        integers = ((time_s, *map(hundredths, measured)) for time_s, *measured in values)
        runs[device] = recorded_run(parameters.decode(model.block), integers)
    return runs


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _write_json(path: Path, content: object) -> None:
    _write(path, json.dumps(content, indent=2).encode() + b"\n")

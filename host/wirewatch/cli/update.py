"""`wirewatch update`."""

import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wirewatch.cli._board import parse_pairs
from wirewatch.cli._data import Command, show_table, user, with_depot
from wirewatch.cli.shipments import fail_if_incomplete, show_shipment

if TYPE_CHECKING:
    from wirewatch.firmware_image import FirmwareImage
    from wirewatch.monitor.depot import Depot
    from wirewatch.monitor.updates.ca_renewal import CaRenewal
    from wirewatch.monitor.updates.fleet import BoardProgress

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_MAX_CA_FILE_BYTES = 1_000_000


def _build_options(function: Command) -> Command:
    function = click.option(
        "--bitstream",
        type=_FILE,
        help="One from `wirewatch fpga build`. Without it, one is built, which needs the fpga extra.",
    )(function)
    return click.option(
        "--source",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="The folder `firmware` of a Wirewatch checkout, instead of this installation's firmware.",
    )(function)


def _trial_options(function: Command) -> Command:
    function = click.option(
        "--wait", is_flag=True, help="Until every board has answered. Fails unless all of them take it."
    )(function)
    return click.option(
        "--trial-minutes",
        type=click.IntRange(0),
        default=10,
        help="How long each stage of boards runs it before the next.",
    )(function)


def _rollout_options(function: Command) -> Command:
    return click.option(
        "--board", "--device", "boards", multiple=True, help="Only this board. May be repeated."
    )(_trial_options(function))


@click.group()
def command() -> None:
    """Send firmware or settings to boards over the air.

    The monitor does the sending, in stages. A board keeps an update only once it has worked.
    """


@command.command()
@click.argument("image", required=False, type=_FILE)
@_build_options
@_rollout_options
@with_depot()
def firmware(
    depot: "Depot",
    image: Path | None,
    source: Path | None,
    bitstream: Path | None,
    boards: tuple[str, ...],
    trial_minutes: int,
    wait: bool,
) -> None:
    """Send this installation's firmware and bitstream, or IMAGE from `wirewatch update build`."""
    from wirewatch.firmware_image import FirmwareImage

    if image and (source or bitstream):
        raise click.UsageError(
            "IMAGE holds its own modules and bitstream. Leave out --source and --bitstream."
        )
    chosen = FirmwareImage.read(image) if image else _build(source, bitstream)
    _follow(
        depot, depot.updates.send_firmware(chosen, by=user(), boards=boards, trial_s=60 * trial_minutes), wait
    )


@command.command()
@click.option("--apn", help="The SIM's access point name.")
@click.option("--broker-address", help="The name or address by which boards reach the broker.")
@click.option("--broker-port", type=click.IntRange(1, 65535), help="The port at which they reach it.")
@click.option("--ca", "--broker-ca", type=_FILE, help="A PEM file with every CA that boards are to trust.")
@click.option("--set", "pairs", metavar="NAME=VALUE", multiple=True, help="Any other setting.")
@_rollout_options
@with_depot()
def settings(
    depot: "Depot",
    apn: str | None,
    broker_address: str | None,
    broker_port: int | None,
    ca: Path | None,
    pairs: tuple[str, ...],
    boards: tuple[str, ...],
    trial_minutes: int,
    wait: bool,
) -> None:
    """Change the settings that you give. Each board keeps its others."""
    changes = parse_pairs(pairs, apn=apn, broker_host=broker_address, broker_port=broker_port)
    ca_pem = None
    if ca:
        with ca.open(encoding="ascii", errors="replace") as file:
            ca_pem = file.read(_MAX_CA_FILE_BYTES)
    number = depot.updates.send_settings(
        changes, ca_pem, by=user(), boards=boards, trial_s=60 * trial_minutes
    )
    _follow(depot, number, wait)


@command.group()
def ca() -> None:
    """Give the built-in broker a new CA: begin, then switch, then finish."""


@ca.command()
@_trial_options
@with_depot()
def begin(depot: "Depot", trial_minutes: int, wait: bool) -> None:
    """Make a new CA, and send it with the old one to every board that lacks it."""
    if number := _renewal(depot).begin(by=user(), trial_s=60 * trial_minutes):
        _follow(depot, number, wait)
    click.echo("When every board has the new CA, run `wirewatch update ca switch`.")


@ca.command()
@click.option("--others-are-ready", is_flag=True, help="Loggers and readers have been given the new ca.pem.")
@with_depot()
def switch(depot: "Depot", others_are_ready: bool) -> None:
    """Let the broker use the new CA. This is refused until every board trusts it."""
    _renewal(depot).switch(by=user(), others_are_ready=others_are_ready)
    click.echo("Make a backup, and restart the monitor. Then run `wirewatch update ca finish`.")


@ca.command()
@_trial_options
@with_depot()
def finish(depot: "Depot", trial_minutes: int, wait: bool) -> None:
    """Send the new CA alone, so that boards no longer trust the old one."""
    _follow(depot, _renewal(depot).finish(by=user(), trial_s=60 * trial_minutes), wait)


@command.command()
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The image to write.",
)
@_build_options
def build(output: Path, source: Path | None, bitstream: Path | None) -> None:
    """Write a firmware image, to send from the dashboard or from another computer."""
    from wirewatch.files import replacing
    from wirewatch.monitor.updates.files import image_title

    image = _build(source, bitstream)
    with replacing(output) as scratch:
        scratch.write_bytes(image.content)
    click.echo(f"{output}: firmware {image_title(image.version, image.id)}, {len(image.content):,} bytes")


@command.command()
@with_depot()
def status(depot: "Depot") -> None:
    """Show what each board runs, and how far its latest update has come."""
    show_table(
        ("board", "firmware", "shipment", "update", "state", "note"),
        (
            (each.board, each.firmware, each.shipment_id, each.update, _state_text(each), each.detail)
            for each in depot.updates.progress()
        ),
    )


def _build(source: Path | None, bitstream: Path | None) -> "FirmwareImage":
    from wirewatch.cli._fpga import cached_build
    from wirewatch.firmware import INSTALLED_SOURCE, build_image
    from wirewatch.flash.install import read_bitstream

    return build_image(read_bitstream(bitstream or cached_build().bitstream), source or INSTALLED_SOURCE)


def _renewal(depot: "Depot") -> "CaRenewal":
    from wirewatch.monitor.updates.ca_renewal import CaRenewal

    return CaRenewal(depot.database, depot.updates, depot.data_dir)


def _state_text(progress: "BoardProgress") -> str:
    return progress.state + f" {progress.percent}%" * (progress.state == "downloading")


def _follow(depot: "Depot", number: int, wait: bool) -> None:
    shipment, shown = depot.shipments.get(number), ""
    while wait and shipment.state != "halted" and shipment.counts.keys() & {"waiting", "sent"}:
        states = Counter(each.state for each in depot.updates.progress() if each.shipment_id == number)
        if shown != (shown := ", ".join(f"{count} {state}" for state, count in sorted(states.items()))):
            click.echo(shown, err=True)
        time.sleep(1)
        shipment = depot.shipments.get(number)
    show_shipment(depot, number)
    if wait:
        fail_if_incomplete(shipment)
    else:
        click.echo(f"Follow it with `wirewatch update status` or `wirewatch shipments show {number} --wait`.")

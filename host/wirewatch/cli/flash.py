"""`wirewatch flash`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wirewatch.board_settings import Fields
from wirewatch.cli._board import Lengths, board_options, lengths_by_channel, run_checks
from wirewatch.cli._data import user, with_depot
from wirewatch.errors import SetupError

if TYPE_CHECKING:
    from wirewatch.monitor.depot import Depot

_NO_CHOICES: Fields = {}


@click.command()
@click.argument("boards", metavar="BOARD...", nargs=-1)
@click.option(
    "--list",
    "list_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A table of boards, such as SITES, to flash as each is plugged in.",
)
@click.option(
    "--results",
    "results_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="flash-results.csv",
    show_default=True,
    help="Where each result is recorded, with several boards.",
)
@board_options
@click.option(
    "--bitstream",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="One from `wirewatch fpga build`. Without it, one is built, which needs the fpga extra.",
)
@click.option("--erase", is_flag=True, help="Wipe the board's settings, zero and unsent readings.")
@with_depot()
def command(
    depot: "Depot",
    boards: tuple[str, ...],
    list_path: Path | None,
    results_path: Path,
    port: str | None,
    choices: Fields,
    lengths: Lengths,
    bitstream: Path | None,
    erase: bool,
) -> None:
    """Install the firmware on a board, check its parts, and set the zero of each of its stacks.

    Reflashing keeps the board's unsent readings, its zeros, and the settings that you do not give.
    With several boards or --list, each is flashed as it is plugged in, and no zero is set.
    """
    from wirewatch.cli._fpga import cached_build
    from wirewatch.firmware import build_image
    from wirewatch.flash.board_list import FlashResults, read_board_list
    from wirewatch.flash.cable import connected, find_port
    from wirewatch.flash.flasher import Flasher
    from wirewatch.flash.install import read_bitstream

    # Whatever is slow or may fail comes before a working device is stopped.
    listed = dict.fromkeys(boards, _NO_CHOICES) | (read_board_list(list_path) if list_path else {})
    is_one = len(listed) == 1 and not list_path
    if not listed:
        raise click.UsageError("Give a BOARD, or --list.")
    if lengths and not is_one:
        raise click.UsageError("--length-mm is for one board. Set the zeros on the mast, with `commission`.")
    for board in listed:
        depot.boards.check_in_service(board)
    one_port = (port or find_port()) if is_one else None
    image = build_image(read_bitstream(bitstream or cached_build().bitstream))
    flasher = Flasher(depot, image, erase, user(), click.echo)

    if one_port:
        with connected(one_port) as cable:
            board, old = flasher.identify(cable, listed)
            settings = flasher.flash(cable, board, old, choices, partial(lengths_by_channel, lengths=lengths))
            run_checks(cable, settings, settings.stacks, lengths_by_channel(settings, lengths))
        return
    each_choices = {board: {**choices, **own} for board, own in listed.items()}
    if failed := flasher.flash_each(each_choices, FlashResults(results_path), port):
        raise SetupError(
            f"checks failed on {', '.join(failed)}; see {results_path}. Correct them, and run this again."
        )
    click.echo(f"All {len(listed)} boards have passed. The results are in {results_path}")

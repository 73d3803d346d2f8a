"""`wirewatch commission`."""

import click

from wirewatch.cli._board import board_options, run_checks
from wirewatch.errors import SetupError
from wirewatch.flash.settings import Fields


@click.command()
@click.argument("device")
@board_options
def command(device: str, port: str | None, choices: Fields, length_mm: int | None) -> None:
    """Check a flashed board's parts and set its zero. This needs no data folder, so it suits the mast."""
    from wirewatch.flash.cable import connected, find_port
    from wirewatch.flash.install import change_settings, claim_board

    with connected(port or find_port()) as cable:
        old = claim_board(cable, device)
        if not old:
            raise SetupError("this board is blank. Run `wirewatch flash` first.")
        change_settings(cable, old, choices)
        run_checks(cable, length_mm)

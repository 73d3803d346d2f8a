"""`wirewatch commission`."""

import click

from wirewatch.board_settings import Fields, checked
from wirewatch.cli._board import Lengths, board_options, find_stack, lengths_by_channel, run_checks
from wirewatch.errors import SetupError


@click.command()
@click.argument("board")
@board_options
@click.option("--stack", "names", metavar="STACK", multiple=True, help="Only this stack, by name or channel.")
def command(board: str, port: str | None, choices: Fields, lengths: Lengths, names: tuple[str, ...]) -> None:
    """Check a flashed board's parts and set its zeros. This needs no data folder, so it suits the mast."""
    from wirewatch.flash.cable import connected, find_port
    from wirewatch.flash.install import change_settings, check_owner, read_settings

    with connected(port or find_port()) as cable:
        old = read_settings(cable)
        if not old:
            raise SetupError("this board is blank. Run `wirewatch flash` first.")
        if board in (stack.device for stack in checked(old).stacks) and board != old["device"]:
            names = (*names, board)
        else:
            check_owner(old, [board])
        new = {**old, **choices}
        settings = checked(new)
        lengths_mm = lengths_by_channel(settings, lengths)
        channels = {find_stack(settings, name).channel for name in names}
        stacks = [
            stack for stack in settings.stacks if not names or stack.channel in {*channels, *lengths_mm}
        ]
        change_settings(cable, old, new)
        run_checks(cable, settings, stacks, lengths_mm)

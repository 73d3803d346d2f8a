"""`wirewatch practice`"""

import signal
from contextlib import suppress
from pathlib import Path

import click

from wirewatch.errors import InputError

_PROMPT = "mast> "


def _show_above_prompt(text: str) -> None:
    click.echo(f"\n{text}\n{_PROMPT}", nl=False)


@click.command()
@click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="A new folder."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8081,
    help="Port of the crew's phone; 0 takes a free one.",
)
def command(output: Path, port: int) -> None:
    """Practise a pilot on a simulated mast, without hardware.

    This writes old logs, and runs a blank virtual board that `flash` can install. It then waits for you
    to type what happens at the mast, until Ctrl-C.
    """
    if output.exists() and any(output.iterdir()):
        raise InputError(f"{output} is not empty. Remove it, or choose another folder.")
    from wirewatch_sim.practice import ACTIONS, BOARD, LOGGED_DAYS, PracticeMast, crew_phone

    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt, EOFError), crew_phone(port, _show_above_prompt) as address:
        mast = PracticeMast(output)
        mast.write_files()
        with mast.plugged_in() as board_port:
            click.echo(f"Wrote {LOGGED_DAYS} days of logs of {' and '.join(mast.sites)} to {output / 'logs'}")
            click.echo(f"A blank board for {BOARD} is plugged in at {board_port}")
            click.echo(f"The crew's phone is the webhook {address}")
            click.echo("Type one of these words and the name of a stack. Ctrl-C ends the practice.")
            for action, meaning in ACTIONS.items():
                click.echo(f"  {action:<8} {meaning}")
            while True:
                try:
                    click.echo(mast.act(input(_PROMPT)))
                except InputError as error:
                    click.echo(f"Not understood: {error}.")

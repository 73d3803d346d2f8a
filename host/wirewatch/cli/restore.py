"""`wirewatch restore`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from wirewatch.cli._data import user, with_depot
from wirewatch.cli.notify import show_warnings

if TYPE_CHECKING:
    from wirewatch.monitor.depot import Depot


@click.command()
@click.argument("backup", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--with-accounts", is_flag=True, help="Also go back to the backup's users and tokens, even removed ones."
)
@with_depot(create=True)
def command(depot: "Depot", backup: Path, with_accounts: bool) -> None:
    """Go back to a backup, or set up a new data folder from one. A running monitor carries on from it."""
    from wirewatch.backup import restore

    done = restore(depot, backup, by=user(), with_accounts=with_accounts)
    click.echo(
        f"Restored {backup}." + (f" What was there before is in {done.former}." if done.former else "")
    )
    if done.users is None:
        click.echo("Users, passwords and tokens stay as they are now.")
    elif done.users:
        click.echo(
            f"These users come from the backup, with their passwords: {', '.join(done.users)}.\n"
            "Remove any who have left since the backup, with `wirewatch users remove`."
        )
    if done.revoked_tokens:
        tokens = ", ".join(f"{each.label or 'unnamed'} of {each.user}" for each in done.revoked_tokens)
        click.echo(
            f"These API tokens of the backup no longer work: {tokens}.\n"
            "Make new ones with `wirewatch users token`, or restore again with --with-accounts."
        )
    show_warnings(depot)

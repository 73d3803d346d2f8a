"""`wirewatch restore`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from wirewatch.cli._data import user, with_depot

if TYPE_CHECKING:
    from wirewatch.monitor.depot import Depot


@click.command()
@click.argument("backup", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@with_depot(create=True)
def command(depot: "Depot", backup: Path) -> None:
    """Go back to a backup, or set up a new data folder from one. A running monitor carries on from it."""
    from wirewatch.monitor.backup import restore

    former = restore(depot, backup, by=user())
    click.echo(f"Restored {backup}." + (f" What was there before is in {former}." if former else ""))

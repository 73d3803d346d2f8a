"""`wirewatch settings`."""

from typing import TYPE_CHECKING

import click

from wirewatch.cli._data import show_table, user, with_depot

if TYPE_CHECKING:
    from wirewatch.monitor.depot import Depot


@click.command()
@click.argument("changes", metavar="[NAME=VALUE]...", nargs=-1)
@with_depot()
def command(depot: "Depot", changes: tuple[str, ...]) -> None:
    """Show or change a monitor's time zone, night hours, escalation and retention."""
    pairs = [change.partition("=") for change in changes]
    if not all(name in depot.policy().model_dump() and equals for name, equals, _ in pairs):
        raise click.UsageError(f"write NAME=VALUE, with one of {', '.join(depot.policy().model_dump())}")
    if pairs:
        depot.set_policy(by=user(), **{name: value or None for name, _, value in pairs})
    show_table(("setting", "value"), depot.policy().model_dump().items())

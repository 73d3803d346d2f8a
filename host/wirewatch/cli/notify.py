"""`wirewatch notify`."""

from typing import TYPE_CHECKING

import click

from wirewatch.cli._data import show_table, user, with_depot

if TYPE_CHECKING:
    from wirewatch.monitor.depot import Depot


@click.group()
def command() -> None:
    """Choose where notifications go."""


@command.command()
@click.argument("name")
@click.option(
    "--url", prompt="URL", hide_input=True, help="An Apprise URL. Left out, it is asked for unseen."
)
@click.option("--escalation", is_flag=True, help="Only for alarms that nobody acknowledges in time.")
@with_depot()
def add(depot: "Depot", name: str, url: str, escalation: bool) -> None:
    """Add a channel: e-mail, a webhook or a chat service."""
    depot.channels.add(name, url, escalation, by=user())
    click.echo(f"Added {name}. Try it with `wirewatch notify test`.")


@command.command("list")
@with_depot()
def list_(depot: "Depot") -> None:
    """Show the channels."""
    show_table(
        ("name", "address", "told", "waiting", "last error"),
        (
            (
                found.name,
                found.shown_url,
                "on escalation" if found.escalation else "first",
                found.waiting,
                found.last_error,
            )
            for found in depot.channels.all()
        ),
    )


@command.command()
@click.argument("name")
@with_depot()
def test(depot: "Depot", name: str) -> None:
    """Send a test message."""
    depot.channels.test(_channel_id(depot, name))
    click.echo(f"{name} took the message")


@command.command()
@click.argument("name")
@with_depot()
def remove(depot: "Depot", name: str) -> None:
    """Remove a channel, and any notifications still waiting for it."""
    depot.channels.remove(_channel_id(depot, name), by=user())
    click.echo(f"Removed {name}")


def _channel_id(depot: "Depot", name: str) -> int:
    for channel in depot.channels.all():
        if channel.name == name:
            return channel.id
    raise click.ClickException(f"there is no channel called {name}")

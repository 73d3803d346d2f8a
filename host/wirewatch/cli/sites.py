"""`wirewatch sites`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wirewatch.cli._data import Command, comment_option, show_table, user, with_depot
from wirewatch.durations import HOUR_S
from wirewatch.table_arguments import table_options

if TYPE_CHECKING:
    from wirewatch.monitor.depot import Depot
    from wirewatch.monitor.store.records import SiteRecord
    from wirewatch.tables import TableOptions


@click.group()
def command() -> None:
    """Add sites to a monitor, and record work on them. A site goes by its device's name."""


@command.command("import")
@click.argument("table", metavar="SITES", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--preview", is_flag=True, help="Only show what would change.")
@table_options
@with_depot(create=True)
def import_(depot: "Depot", table: Path, preview: bool, options: "TableOptions") -> None:
    """Add the sites of a table, and update those already there. Absent columns change nothing."""
    from wirewatch.monitor.site_import import import_sites

    result = import_sites(depot, table, options, by=user(), preview=preview)
    if preview or result.changes or result.retired:
        click.echo("".join(f"{line}\n" for line in result.lines()), nl=False)
    counts = f"{len(result.added)} sites added, {result.updated} updated, {result.unchanged} unchanged"
    click.echo(f"Nothing was saved. The import would give: {counts}" if preview else counts)


@command.command()
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
@with_depot()
def export(depot: "Depot", output: Path) -> None:
    """Write the sites in service as a SITES table: CSV or xlsx."""
    from wirewatch.sites import sites_frame
    from wirewatch.tables import write_table

    records = depot.sites.all()
    write_table(sites_frame(record.site for record in records), output)
    click.echo(f"Wrote {len(records):,} sites to {output}")


@command.command()
@click.argument("device")
@click.argument("pairs", metavar="[NAME=FIELD]...", nargs=-1)
@click.option("--clear", is_flag=True, help="Forget the names that were set before.")
@with_depot()
def fields(depot: "Depot", device: str, pairs: tuple[str, ...], clear: bool) -> None:
    """Show or set a logger's own names for its values, as in 'displacement_mm=d (cm)' time=stamp."""
    import dataclasses

    from wirewatch.sites import parse_fields

    site = depot.sites.of_device(device).site
    names = parse_fields(";".join(["" if clear else site.fields or "", *pairs]))
    site = dataclasses.replace(site, fields="; ".join(map("=".join, names.items())) or None)
    site.check_texts()
    depot.sites.import_({device: site}, by=user())
    click.echo(site.fields or "The usual names")


@command.command("list")
@with_depot()
def list_(depot: "Depot") -> None:
    """Show the sites in service."""
    from wirewatch.monitor.store.audit import utc_text

    show_table(
        ("device", "line", "km", "mast", "model", "last heard", "note"),
        (
            (
                record.site.device,
                record.site.line,
                record.site.km,
                record.site.mast,
                "learning" if record.model_version is None else f"{record.model_version:08x}",
                utc_text(record.heard_s) if record.heard_s else "never",
                ", ".join(_notes(record)),
            )
            for record in depot.sites.all()
        ),
    )


@command.command()
@click.argument("device")
@click.argument("new_device")
@with_depot()
def replace(depot: "Depot", device: str, new_device: str) -> None:
    """Put another device on a site, keeping the site's history."""
    depot.sites.replace_device(depot.sites.of_device(device).id, new_device, by=user())
    click.echo(f"{device} is revoked, and its site now belongs to {new_device}. Flash or enrol that next.")


@command.command()
@click.argument("device")
@with_depot()
def retire(depot: "Depot", device: str) -> None:
    """Stop watching a site, keeping its history."""
    depot.sites.retire(depot.sites.of_device(device).id, by=user())
    click.echo(f"{device} is no longer watched")


@command.command()
@click.argument("device")
@with_depot()
def reinstate(depot: "Depot", device: str) -> None:
    """Watch a retired site again."""
    depot.sites.reinstate(depot.sites.of_device(device).id, by=user())
    click.echo(f"{device} is watched again")


def _notes(record: "SiteRecord") -> Iterator[str]:
    from wirewatch.monitor.store.audit import utc_text

    if record.board.revoked:
        yield "revoked"
    if record.work_until_s:
        yield f"work until {utc_text(record.work_until_s)}"
    if record.clock_error_s is not None:
        yield f"clock wrong by {record.clock_error_s:+,} s"


def _selection_options(function: Command) -> Command:
    """These are passed on to `Sites.select`."""
    for option in (
        click.option("--to-km", type=float, help="The sites up to this kilometre."),
        click.option("--from-km", type=float, help="The sites from this kilometre on."),
        click.option("--line", help="The sites on this line."),
        click.option("--tension-length", help="The sites of this tension length."),
        click.argument("devices", nargs=-1),
    ):
        function = option(function)
    return function


@command.command()
@_selection_options
@click.option("--hours", type=click.FloatRange(0, 1e6), default=4, help="How long until the window expires.")
@click.option("--retensioning", is_flag=True, help="Take a new baseline after `end-work`.")
@comment_option
@with_depot()
def start_work(depot: "Depot", hours: float, retensioning: bool, comment: str, **selection: Any) -> None:
    """Let a crew move the weights without alarms. A wire that is down is still reported.

    On a site that is already under work, this changes the window's end and kind.
    """
    from wirewatch.monitor.store.audit import utc_text

    records, until_s = depot.sites.select(**selection), depot.now_s() + round(hours * HOUR_S)
    depot.work.start([record.id for record in records], until_s, retensioning, by=user(), comment=comment)
    for record in records:
        click.echo(f"{record.site.device} is under work until {utc_text(until_s)}")


@command.command()
@_selection_options
@click.option("--cancel", is_flag=True, help="The re-tensioning was not done: take no new baseline.")
@comment_option
@with_depot()
def end_work(depot: "Depot", cancel: bool, comment: str, **selection: Any) -> None:
    """End work windows. After a re-tensioning, do this even if the window has expired."""
    records = {record.id: record for record in depot.sites.select(**selection)}
    for site_id in depot.work.end(list(records), by=user(), comment=comment, cancel=cancel):
        click.echo(f"Work on {records[site_id].site.device} has ended")


@command.command()
@click.argument("device")
@comment_option
@with_depot()
def accept_creep(depot: "Depot", device: str, comment: str) -> None:
    """Take a site's present level as normal, keeping its total creep."""
    depot.work.accept_level(depot.sites.of_device(device).id, by=user(), comment=comment)
    click.echo(f"{device} gets a new baseline from its next day of readings")

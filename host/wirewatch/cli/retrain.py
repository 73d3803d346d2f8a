"""`wirewatch retrain`."""

from typing import TYPE_CHECKING

import click

from wirewatch.cli._data import period_options, show_table, user, with_depot

if TYPE_CHECKING:
    from wirewatch.monitor.depot import Depot


@click.command()
@click.argument("devices", nargs=-1)
@period_options
@with_depot()
def command(depot: "Depot", devices: tuple[str, ...], start_s: int | None, end_s: int | None) -> None:
    """Train from a monitor's stored healthy readings, and compare with the running models.

    It takes the last 14 days of every site, unless told otherwise. Nothing changes until `wirewatch ship`.
    """
    from tqdm import tqdm

    site_ids = [depot.sites.of_device(name).id for name in devices] or [
        record.id for record in depot.sites.all()
    ]
    with tqdm(total=len(site_ids), unit="site", disable=None, leave=False) as progress:
        failures = depot.models.train(site_ids, start_s, end_s, by=user(), on_site=progress.update)
    trained = [
        found
        for found in depot.models.candidates()
        if found.site_id in site_ids and found.device not in failures
    ]
    for device, failure in failures.items():
        click.echo(f"{device} was not trained: {failure}", err=True)
    if not trained:
        raise click.ClickException("no site could be trained")
    show_table(
        ("device", "model", "error, mm", "running model's", "warnings"),
        (
            (
                found.device,
                f"{found.version:08x}",
                _mm(found.error_mm),
                _mm(found.running_error_mm),
                " ".join(found.warnings),
            )
            for found in trained
        ),
    )


def _mm(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"

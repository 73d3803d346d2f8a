"""The arguments that `train` and `replay` share."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import numpy as np

    from wirewatch.sites import Site
    from wirewatch.tables import TableOptions

_TABLE = click.Path(exists=True, dir_okay=False, path_type=Path)

readings_argument = click.argument("readings_path", metavar="READINGS", type=_TABLE)
sites_option = click.option("--sites", "sites_path", type=_TABLE, help="Each device's geometry and line.")
output_option = click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder to write."
)
plots_option = click.option("--plots/--no-plots", default=True, help="Write DEVICE.png for each device.")


def load(
    readings_path: Path, sites_path: Path | None, options: "TableOptions"
) -> "tuple[dict[str, np.ndarray], dict[str, Site]]":
    from wirewatch.readings import UNNAMED_DEVICE, read_readings
    from wirewatch.sites import read_sites

    sites = read_sites(sites_path, options) if sites_path else {}
    readings = read_readings(readings_path, options)
    if list(readings) == [UNNAMED_DEVICE] and len(sites) == 1:
        readings = dict.fromkeys(sites, readings[UNNAMED_DEVICE])
    if sites_path and (missing := sorted(readings.keys() - sites.keys())):
        logging.getLogger(__name__).warning("%s has no row for %s", sites_path, ", ".join(missing))
    return readings, sites

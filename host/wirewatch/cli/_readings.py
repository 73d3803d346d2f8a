"""The arguments that `train`, `replay` and `import` share."""

import functools
import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wirewatch.errors import InputError
from wirewatch.table_arguments import table_options

if TYPE_CHECKING:
    from wirewatch.readings import ReadingLog
    from wirewatch.sites import Site
    from wirewatch.tables import TableOptions
    from wirewatch.work import Work

_PROGRESS_LINE_S = 5
_TABLE = click.Path(exists=True, dir_okay=False, path_type=Path)

output_option = click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder to write."
)
plots_option = click.option("--plots/--no-plots", default=True, help="Write DEVICE.png for each device.")


@dataclass(frozen=True)
class Inputs:
    """The files that a command was given, and how to read them."""

    paths: tuple[Path, ...]
    sites_path: Path | None
    work_path: Path | None
    device: str | None
    start_s: int | None
    end_s: int | None
    options: "TableOptions"

    def sites(self) -> "dict[str, Site]":
        from wirewatch.sites import read_sites

        return read_sites(self.sites_path, self.options) if self.sites_path else {}

    def work(self, sites: "Mapping[str, Site]", devices: Collection[str] = ()) -> "dict[str, list[Work]]":
        from wirewatch.work_table import read_work

        return read_work(self.work_path, self.options, sites, devices) if self.work_path else {}

    def readings(
        self,
        sites: "Mapping[str, Site]",
        models: Collection[str] = (),
        *,
        guess_name: bool = True,
        scratch: Path | None = None,
    ) -> "ReadingLog":
        """With `guess_name`, a single file of no known stack belongs to the only site, or the only model."""
        from wirewatch.readings import open_readings

        with showing_progress() as progress:
            log = open_readings(
                self.paths,
                self.options,
                sites=sites,
                names=models,
                lone_names=(sites if len(sites) == 1 else models) if guess_name else (),
                device=self.device,
                start_s=self.start_s,
                end_s=self.end_s,
                scratch=scratch,
                progress=functools.partial(progress, "Reading"),
            )
        if self.sites_path and (missing := sorted(log.keys() - sites.keys())):
            logging.getLogger(__name__).warning("%s has no row for %s", self.sites_path, ", ".join(missing))
        return log


@contextmanager
def showing_progress() -> Iterator[Callable[[str, float], None]]:
    """Yield a function of a step's name and share. A terminal gets a bar, and a log a line now and then."""
    from tqdm import tqdm

    layout, shown_at = "{l_bar}{bar}| [{elapsed}<{remaining}]", time.monotonic()
    with tqdm(total=1, bar_format=layout, disable=None, delay=1, leave=False, miniters=0) as bar:

        def show(step: str, share: float) -> None:
            nonlocal shown_at
            if not bar.disable:
                if step != bar.desc:
                    bar.desc = step
                    bar.reset()
                bar.update(share - bar.n)
            elif time.monotonic() > shown_at + _PROGRESS_LINE_S:
                click.echo(f"{step}: {share:.0%}", err=True)
                shown_at = time.monotonic()

        yield show


def readings_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add READINGS and its options to a command, which receives them as `inputs: Inputs`."""

    @click.argument(
        "paths", metavar="READINGS...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
    )
    @click.option("--sites", "sites_path", type=_TABLE, help="Each device's geometry and line.")
    @click.option("--work", "work_path", type=_TABLE, help="When crews adjusted the weights.")
    @click.option("--from", "start", metavar="TIME", help="Leave out the readings before this time.")
    @click.option("--to", "--until", "end", metavar="TIME", help="Leave out the readings from this time on.")
    @click.option(
        "--device", metavar="NAME", help="The device of files that name none.  [default: their names]"
    )
    @table_options
    @functools.wraps(function)
    def with_inputs(
        paths: tuple[Path, ...],
        sites_path: Path | None,
        work_path: Path | None,
        start: str | None,
        end: str | None,
        device: str | None,
        options: "TableOptions",
        **named: Any,
    ) -> Any:
        from wirewatch.tables.times import parse_time

        start_s, end_s = (None if text is None else parse_time(text, options) for text in (start, end))
        if start_s is not None and end_s is not None and start_s >= end_s:
            raise InputError("--from must be before --to")
        sites_path = sites_path or _beside_readings(paths, "sites")
        work_path = work_path or _beside_readings(paths, "work")
        return function(inputs=Inputs(paths, sites_path, work_path, device, start_s, end_s, options), **named)

    return with_inputs


def _beside_readings(paths: tuple[Path, ...], name: str) -> Path | None:
    """The one table of this name, such as sites.csv, in the folders of READINGS."""
    wanted = (f"{name}.csv", f"{name}.xlsx")
    found = [file for path in paths for file in path.glob("*") if file.name.lower() in wanted]
    if len(found) != 1:
        return None
    click.echo(f"Using {found[0]} as --{name}.", err=True)
    return found[0]

"""`make chip`: run the checks on the emulated chip, and write its figures."""

import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click

from wirewatch.cli._fpga import cached_build
from wirewatch.errors import WirewatchError
from wirewatch_sim.board import BoardError
from wirewatch_sim.chip.checks import CHECKS, Figures, check_board
from wirewatch_sim.chip.image import blank_flash

_LEAST_FREE_HEAP_BYTES = 60 * 1024
_LONGEST_WATCHDOG_GAP_MS = 4000


def run_checks() -> Figures:
    """Each board has a process of its own. The figures are the worse of the two."""
    check = partial(check_board, flash=blank_flash(), bitstream=cached_build().bitstream)
    with ProcessPoolExecutor(len(CHECKS), get_context("spawn")) as pool:
        one, four = pool.map(check, CHECKS)
    return one | {
        "free_heap_bytes": min(one["free_heap_bytes"], four["free_heap_bytes"]),
        "longest_watchdog_gap_ms": max(one["longest_watchdog_gap_ms"], four["longest_watchdog_gap_ms"]),
    }


@click.command(help=__doc__)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default="build/chip.json")
def main(output: Path) -> None:
    click.echo("This is an emulated RP2040, not a board.")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.unlink(missing_ok=True)
    try:
        figures = run_checks()
    except (WirewatchError, BoardError) as error:
        raise click.ClickException(str(error)) from error
    output.write_text(json.dumps(figures, indent=2) + "\n")
    for name, figure in figures.items():
        click.echo(f"{name:26}{figure:>9,}")
    click.echo(f"Wrote {output}")
    if figures["free_heap_bytes"] < _LEAST_FREE_HEAP_BYTES:
        raise click.ClickException(f"less than {_LEAST_FREE_HEAP_BYTES:,} bytes of heap stayed free")
    if figures["longest_watchdog_gap_ms"] > _LONGEST_WATCHDOG_GAP_MS:
        raise click.ClickException(f"the watchdog was left for over {_LONGEST_WATCHDOG_GAP_MS:,} ms")


if __name__ == "__main__":
    main()

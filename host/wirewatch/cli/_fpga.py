"""The gateware's build, for every command that needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click
import platformdirs

from wirewatch.errors import SetupError
from wirewatch_fpga.errors import GatewareError

if TYPE_CHECKING:
    from wirewatch_fpga.bitstream import Build


@contextmanager
def gateware_errors() -> Iterator[None]:
    try:
        yield
    except GatewareError as error:
        raise SetupError(str(error)) from error


def cached_build() -> "Build":
    """The bitstream from the user's cache. Building it there takes a minute or two, the first time."""
    from wirewatch_fpga.bitstream import build_bitstream

    with gateware_errors():
        cache = platformdirs.user_cache_path("wirewatch") / "gateware"
        return build_bitstream(cache, lambda stage: click.echo(f"{stage}...", err=True))

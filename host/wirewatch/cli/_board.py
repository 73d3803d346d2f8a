"""What the commands that work on a board over its cable share."""

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from wirewatch.board_settings import parse_choices
from wirewatch.cli._data import Command
from wirewatch.errors import InputError, SetupError
from wirewatch_core.settings import INCREMENTAL, MODBUS, BoardSettings, StackSettings

if TYPE_CHECKING:
    from wirewatch.flash.cable import Cable


class _Length(click.IntRange):
    name = "length in whole millimetres"


_LENGTH_MM = _Length(100, 20_000)

Lengths = Mapping[str, int]  # by the stack's name or channel as it was typed, or else by ""


def _parse_lengths(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Lengths:
    pairs = (text.rpartition("=") for text in texts)
    return {name.strip(): _LENGTH_MM(number, parameter, context) for name, _, number in pairs}


def board_options(function: Command) -> Command:
    """Add the options of a board. The command receives `port`, `lengths` and the settings as `choices`."""

    @click.option("--serial", "port", metavar="PORT", help="The board's port, if several are plugged in.")
    @click.option("--apn", help="The SIM's access point name.")
    @click.option(
        "--encoder",
        type=click.Choice([INCREMENTAL, MODBUS]),
        help="At first, incremental for one stack and modbus for several.",
    )
    @click.option("--set", "pairs", metavar="NAME=VALUE", multiple=True, help="Any other setting.")
    @click.option(
        "--length-mm",
        "lengths",
        multiple=True,
        callback=_parse_lengths,
        metavar="[STACK=]MM",
        help="The tape-measured length from pulley to weights. Without it you are asked, at the end.",
    )
    @functools.wraps(function)
    def with_choices(apn: str | None, encoder: str | None, pairs: tuple[str, ...], **named: Any) -> Any:
        return function(choices=parse_choices(parse_pairs(pairs, apn=apn, encoder=encoder)), **named)

    return with_choices


def parse_pairs(pairs: tuple[str, ...], **options: object) -> dict[str, str]:
    """The settings of --set, and of those options that were given."""
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("give NAME=VALUE", param_hint="--set")
    texts = dict(pair.split("=", 1) for pair in pairs)
    return texts | {name: str(value) for name, value in options.items() if value is not None}


def find_stack(settings: BoardSettings, name: str) -> StackSettings:
    """By its name or else its channel. A board's only stack needs neither."""
    stacks = settings.stacks
    known = {str(stack.channel): stack for stack in stacks} | {stack.device: stack for stack in stacks}
    if name in known or (not name and len(stacks) == 1):
        return known.get(name, stacks[0])
    listed = ", ".join(f"{stack.device} on channel {stack.channel}" for stack in stacks)
    hint = f"It has no {name}." if name else f"Name the stack, as in --length-mm {stacks[0].device}=1200."
    raise InputError(f"the board {settings.device} reads {listed}. {hint}")


def lengths_by_channel(settings: BoardSettings, lengths: Lengths) -> dict[int, int]:
    return {find_stack(settings, name).channel: length_mm for name, length_mm in lengths.items()}


def run_checks(
    cable: "Cable", settings: BoardSettings, stacks: Sequence[StackSettings], lengths_mm: Mapping[int, int]
) -> None:
    from wirewatch.flash.commissioning import commission

    def length_mm(stack: StackSettings) -> int | None:
        whose = f" of {stack.device}" if len(settings.stacks) > 1 else ""
        return lengths_mm.get(stack.channel) or _ask_length_mm(whose)

    if failed := commission(cable, settings, stacks, length_mm, click.echo):
        raise SetupError(f"failed: {', '.join(failed)}. Correct that, then run `wirewatch commission`.")


def _ask_length_mm(whose: str) -> int | None:
    if not sys.stdin.isatty():
        return None
    return click.prompt(
        f"Tape-measured length from pulley to weights{whose}, in mm (Enter to skip)",
        default="",
        show_default=False,
        value_proc=lambda text: _LENGTH_MM(text) if text else None,
    )

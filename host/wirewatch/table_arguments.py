"""The options for reading a table, as a command and an upload take them. This module loads quickly."""

import functools
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from wirewatch.errors import InputError

if TYPE_CHECKING:
    from wirewatch.tables import TableOptions


def _pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    if not all(name and theirs for name, _, theirs in pairs):
        raise click.BadParameter(f"write it as {parameter.metavar}")
    given: dict[str, list[str]] = {}
    for name, _, theirs in pairs:
        given.setdefault(name.strip().lower(), []).append(theirs)
    return {name: "+".join(dict.fromkeys(theirs)) for name, theirs in given.items()}


_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "columns": (
        "--column",
        {"metavar": "NAME=HEADER", "multiple": True, "callback": _pairs, "help": "Your header for a column."},
    ),
    "units": (
        "--unit",
        {"metavar": "NAME=UNIT", "multiple": True, "callback": _pairs, "help": "Your unit for a column."},
    ),
    "time_zone": (
        "--time-zone",
        {"metavar": "ZONE", "help": "Zone of times that name none, such as Asia/Shanghai.  [default: UTC]"},
    ),
    "date_order": (
        "--date-order",
        {"type": click.Choice(["dmy", "mdy", "ymd"]), "help": "How to read a date such as 01/02/2024."},
    ),
    "repeated_hour": (
        "--repeated-hour",
        {
            "type": click.Choice(["in-order", "first", "second", "skip"]),
            "help": "How to read local times in the hour that comes twice in autumn.",
        },
    ),
    "decimal": (
        "--decimal",
        {"type": click.Choice(["point", "comma"]), "help": "The decimal mark, where 1,234 leaves it open."},
    ),
    "encoding": ("--encoding", {"metavar": "NAME", "help": "Encoding of text files, such as cp1251."}),
    "sheet": ("--sheet", {"metavar": "NAME", "help": "The sheet to read, where several fit."}),
    "skip_bad_rows": (
        "--skip-bad-rows",
        {"is_flag": True, "help": "Leave out and count unreadable rows instead of stopping."},
    ),
}


def table_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, which receives them as `options: TableOptions`."""

    @functools.wraps(function)
    def with_options(*arguments: Any, **named: Any) -> Any:
        from wirewatch.tables import TableOptions

        options = TableOptions(**{field: named.pop(field) for field in _OPTIONS})
        return function(*arguments, options=options, **named)

    for field, (flag, settings) in reversed(_OPTIONS.items()):
        click.option(flag, field, **settings)(with_options)
    return with_options


def parse_table_options(text: str) -> "TableOptions":
    """The options as typed into a page, whose error messages name them too."""
    command = click.command(add_help_option=False)(table_options(lambda options: options))
    try:
        return command.main(shlex.split(text), standalone_mode=False)
    except (click.ClickException, ValueError) as error:
        raise InputError(f"options: {getattr(error, 'format_message', error.__str__)()}") from error

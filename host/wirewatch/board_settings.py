"""The settings that an installer may choose, and how they combine with those on a board."""

import re
from collections.abc import Mapping
from typing import Any

from wirewatch.errors import InputError
from wirewatch_core import formats
from wirewatch_core.errors import FormatError
from wirewatch_core.settings import OF_A_STACK, BoardSettings, changed_over_the_air, split_channel
from wirewatch_core.signing import KEY_BYTES

Fields = Mapping[str, Any]

_WHOLE = re.compile(r"\d{1,12}(\.0+)?")  # some programs write 10.0 in a column that has empty cells

# These come from the depot. The values here only let the others be checked before a board is touched.
_FROM_DEPOT = {
    "version": formats.newest(formats.SETTINGS),
    "installed_s": 0,
    "broker_port": 1,
    "update_key": "00" * KEY_BYTES,
    **dict.fromkeys(("device", "broker_host", "username", "password"), "any"),
}


def parse_choices(texts: Mapping[str, str]) -> dict[str, str | int]:
    """What an installer gives at the cable."""
    for name in texts.keys() & {*_FROM_DEPOT, "stacks"}:
        raise InputError(f"setting {name} comes from the depot, and cannot be chosen")
    choices = _typed(texts)
    checked(_FROM_DEPOT | choices)
    return choices


def parse_changes(texts: Mapping[str, str]) -> dict[str, str | int]:
    """What is to change over the air."""
    changes = _typed(texts)
    try:
        changed_over_the_air(_FROM_DEPOT, changes)
    except FormatError as error:
        raise InputError(str(error)) from error
    return changes


def is_setting(name: str) -> bool:
    """Whether an installer may choose it."""
    return split_channel(name)[0] in _defaults().keys() - {*_FROM_DEPOT, "stacks"}


def _defaults() -> dict[str, Any]:
    settings = BoardSettings(_FROM_DEPOT)
    return vars(settings) | {name: getattr(settings.stacks[0], name) for name in OF_A_STACK}


def _typed(texts: Mapping[str, str]) -> dict[str, str | int]:
    if not all(name.isascii() and text.isascii() for name, text in texts.items()):
        raise InputError("settings and their names must be printable ASCII")
    numbers = {name for name, value in _defaults().items() if isinstance(value, int)}
    return {
        name: int(float(text)) if split_channel(name)[0] in numbers and _WHOLE.fullmatch(text) else text
        for name, text in texts.items()
    }


def checked(fields: Fields) -> BoardSettings:
    try:
        return BoardSettings(dict(fields))
    except FormatError as error:
        raise InputError(str(error)) from error


def channels_keeping_zero(old: Fields, new: Fields) -> set[int]:
    """A zero means nothing to another stack or encoder, or on another scale."""

    def encoders(settings: BoardSettings) -> set[tuple]:
        return {
            (stack.channel, stack.device, settings.encoder, *(getattr(stack, name) for name in OF_A_STACK))
            for stack in settings.stacks
        }

    return {channel for channel, *_ in encoders(checked(old)) & encoders(checked(new))}

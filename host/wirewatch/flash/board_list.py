"""A list of boards to flash, and the record of how each attempt ended."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from wirewatch.board_settings import Fields, is_setting, parse_choices
from wirewatch.errors import InputError
from wirewatch.sites import DEVICE_COLUMN
from wirewatch.tables import Column, ColumnKind, read_table, write_table

PASSED, FAILED, NOT_FLASHED = "pass", "failed", "not flashed"

_LIST_COLUMNS = (
    Column("board", ColumnKind.TEXT, required=False),
    Column("device", ColumnKind.TEXT, required=False, aliases=DEVICE_COLUMN.aliases),
)
_RESULT_COLUMNS = tuple(
    Column(name, ColumnKind.TEXT, blank_ok=True)
    for name in ("time", "board", "usb_serial", "image", "result", "detail")
)


def read_board_list(path: Path) -> dict[str, Fields]:
    """Each board, in the file's order, with the settings of its own. A SITES table is such a list."""
    texts: dict[str, dict[str, str]] = {}
    for row in read_table(path, _LIST_COLUMNS, keep_other="text").iter_rows(named=True):
        if not (board := row.get("board") or row.get("device")):
            raise InputError(f"{path}: each row needs a board or a device")
        own = texts.setdefault(board, {})
        for header, text in row.items():
            name = "_".join(header.lower().split())
            if text and is_setting(name) and own.setdefault(name, text) != text:
                raise InputError(f"{path}: the rows of the board {board} give different values of {name}")
    return {board: _choices(path, board, own) for board, own in texts.items()}


def _choices(path: Path, board: str, texts: Mapping[str, str]) -> Fields:
    try:
        return parse_choices(texts)
    except InputError as error:
        raise InputError(f"{path}: {board}: {error}") from error


class FlashResults:
    """One row for each attempt, saved at once. Rows from earlier runs are kept."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows = read_table(path, _RESULT_COLUMNS, allow_empty=True).to_dicts() if path.exists() else []
        self._save()  # a file that cannot be written is found before any board is touched

    def passed(self, image_id: str) -> dict[str, str]:
        """The boards whose last attempt with this image passed, with their USB serial numbers."""
        last = {row["board"]: row for row in self._rows}
        return {
            board: row["usb_serial"]
            for board, row in last.items()
            if (row["result"], row["image"]) == (PASSED, image_id)
        }

    def add(self, board: str | None, usb_serial: str, image_id: str, result: str, detail: str) -> None:
        cells = (f"{datetime.now(UTC):%FT%TZ}", board, usb_serial, image_id, result, detail)
        self._rows.append({column.name: cell for column, cell in zip(_RESULT_COLUMNS, cells, strict=True)})
        self._save()

    def _save(self) -> None:
        write_table(
            pl.DataFrame(self._rows, {column.name: pl.String for column in _RESULT_COLUMNS}), self._path
        )

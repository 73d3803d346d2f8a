"""A table as text, whatever file it came from, and the limits that every file is held to."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest

import polars as pl

from wirewatch.errors import InputError

MAX_COLUMNS = 2000
MAX_TITLE_ROWS = 100
MAX_CELL_CHARACTERS = 32_767  # as in a spreadsheet
PIECE_CELLS = 2_000_000

# Logs pack to between a fifth and a fiftieth of their size. Only repetition packs further.
MAX_EXPANSION = 200
_ALWAYS_UNPACKED_BYTES = 16 << 20
_NUMBER_OR_TIME = r"[+-]?\d[\d\s.,:/TZ+-]*"

# Given a row, how many of the required columns it names, and how many of all wanted columns.
HeaderScore = Callable[[Sequence[str]], tuple[int, int]]


class EmptyTableError(InputError):
    def __init__(self) -> None:
        super().__init__("is empty")


@dataclass(frozen=True)
class Cells:
    """Some or all of the rows below a header."""

    headers: list[str]
    rows: pl.DataFrame  # String columns "0", "1"...; one more than `headers` where a row can be too long
    first_row: int  # the number, as an editor shows it, of the first of `rows`
    title: list[str]  # the rows above the header
    separator: str | None = None
    encoding: str | None = None
    cut_short: bool = False  # the file ends in the middle of the last of `rows`
    progress: float = 1.0  # the share of the table that has been read; 1 only in its last piece


@dataclass(frozen=True)
class Table:
    """A text file or a sheet, which can be read any number of times, a piece at a time."""

    head: Cells  # the first piece
    read: Callable[[], Iterator[Cells]]
    sheet: str | None = None

    def pieces(self) -> Iterator[Cells]:
        return iter([self.head]) if self.head.progress == 1 else self.read()


def header_rank(row: Sequence[str], score: HeaderScore) -> tuple[int, ...]:
    """The header names the most wanted columns. Failing that, it is the row with the most words."""
    words = sum(bool(re.match(r"[\s_]*[^\W\d]", cell)) for cell in row)
    return *(score(row[:MAX_COLUMNS]) if words else (0, 0)), words, any(row)


def two_row_header(upper: Sequence[str], lower: Sequence[str], score: HeaderScore) -> list[str] | None:
    """The one header that two rows make, if cells of the upper row are merged over several columns."""
    pairs = list(zip_longest(map(str.strip, upper[:MAX_COLUMNS]), map(str.strip, lower), fillvalue=""))
    upper, lower = [above for above, _ in pairs], [below for _, below in pairs]
    groups = list(accumulate(upper, lambda left, cell: cell or left, initial=""))[1:]
    is_merged = any(
        left == group != "" and cell for left, group, cell in zip(groups, groups[1:], lower[1:], strict=False)
    )
    if (
        len(pairs) > MAX_COLUMNS
        or not is_merged
        or any(re.fullmatch(_NUMBER_OR_TIME, cell) for cell in lower)
    ):
        return None
    repeats = _has_repeats(lower)
    # A name that is clear by itself, such as "Pulley ratio" under "Dimensions", needs no group.
    headers = [
        above if not below else below if not repeats and score([below])[1] else f"{group} {below}".strip()
        for group, (above, below) in zip(groups, pairs, strict=True)
    ]
    joined, of_upper, of_lower = score(headers), score(upper), score(lower)
    is_needed = repeats or joined[0] > of_lower[0] or (not upper[0] and of_upper[1] > 0)
    is_better = is_needed and joined[0] >= max(of_upper[0], of_lower[0], 1) and not _has_repeats(headers)
    return headers if is_better else None


def _has_repeats(row: Sequence[str]) -> bool:
    names = list(filter(None, row))
    return len(set(names)) < len(names)


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"holds more than the limit of {limit:,} {what}")


def check_expansion(packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(_ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed_bytes):
        raise InputError(
            f"unpacks to more than the limit of {MAX_EXPANSION} times its size, which no real table does"
        )

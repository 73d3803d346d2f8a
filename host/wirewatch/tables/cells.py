"""Opens a file, finds its header row, and returns the cells below it as text."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables.columns import TableOptions

MAX_BYTES = 1 << 30  # after unpacking
MAX_COLUMNS = 2000
MAX_CELLS = 200_000_000
MAX_TITLE_ROWS = 100

_HEAD_BYTES = 1 << 17
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
_SEPARATORS = ",;\t|"

# Given a row, how many of the required columns it names, and how many of all wanted columns.
HeaderScore = Callable[[Sequence[str]], tuple[int, int]]


@dataclass(frozen=True)
class Cells:
    headers: list[str]
    rows: pl.DataFrame  # String columns "0", "1"...; one more than `headers` where a row can be too long
    first_row: int  # the number, as an editor shows it, of the row below the header
    separator: str | None


def read_cells(path: Path, score: HeaderScore, options: TableOptions) -> Cells:
    content = _unpacked(path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _sheet_cells(content, score, options.sheet)
    return _text_cells(_as_utf8(content, options.encoding), score)


def _unpacked(path: Path) -> bytes:
    try:
        _check_limit(path.stat().st_size, MAX_BYTES, "bytes")
        with path.open("rb") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            content = (gzip.GzipFile(fileobj=file) if packed else file).read(MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip file is damaged or cut short ({error})") from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error
    _check_limit(len(content), MAX_BYTES, "bytes")
    return content


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"holds more than the limit of {limit:,} {what}; split it into smaller files")


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    text = charset_normalizer.from_bytes(
        content, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=1.0 if encoding else 0.5
    ).best()
    if text is None:
        raise InputError("is neither xlsx nor text in a known encoding; name its encoding with --encoding")
    return str(text).encode()


def _text_cells(content: bytes, score: HeaderScore) -> Cells:
    line_end = b"\r" if b"\r" in content[:_HEAD_BYTES] and b"\n" not in content[:_HEAD_BYTES] else b"\n"
    lines = [line + line_end for line in content[:_HEAD_BYTES].split(line_end)[: MAX_TITLE_ROWS + 1]]
    texts = [line.decode(errors="ignore").replace("\r", "") for line in lines]
    candidates = [
        (next(csv.reader([text], delimiter=separator, skipinitialspace=True), []), number, separator)
        for number, text in enumerate(texts)
        for separator in _SEPARATORS
    ]
    headers, number, separator = max(candidates, key=lambda row: _header_rank(row[0], score))
    if not any(header.strip() for header in headers):
        raise InputError("is empty")
    _check_limit(len(headers), MAX_COLUMNS, "columns")
    body = content[sum(map(len, lines[: number + 1])) :]
    _check_limit(body.count(line_end) * len(headers), MAX_CELLS, "cells")
    schema = {str(index): pl.String for index in range(len(headers) + 1)}
    try:
        # The first line sets the width, so that a row with a cell too many shows.
        rows = pl.read_csv(
            separator.join(schema).encode() + line_end + body,
            separator=separator,
            eol_char=line_end.decode(),
            schema=schema,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise InputError('a quotation mark (") is opened and not closed, or stands inside a cell') from error
    return Cells(headers, rows, number + 2, separator)


def _sheet_cells(content: bytes, score: HeaderScore, wanted_sheet: str | None) -> Cells:
    import fastexcel

    try:
        if content.startswith(b"PK"):
            members = zipfile.ZipFile(io.BytesIO(content)).infolist()
            _check_limit(sum(member.file_size for member in members), MAX_BYTES, "bytes")
        book = fastexcel.read_excel(content)
        if wanted_sheet is not None and wanted_sheet not in book.sheet_names:
            raise InputError(f"has no sheet {wanted_sheet!r}, only {', '.join(book.sheet_names)}")
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([wanted_sheet] if wanted_sheet else book.sheet_names)
        }
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise InputError("is not a workbook, or is damaged or protected by a password") from error

    found = []
    for name, sheet in sheets.items():
        _check_limit(sheet.width, MAX_COLUMNS, "columns")
        top = [[cell or "" for cell in row] for row in islice(sheet.iter_rows(), MAX_TITLE_ROWS + 1)]
        if top:
            number = max(range(len(top)), key=lambda number: _header_rank(top[number], score))
            rows = sheet.slice(number + 1).rename({old: str(i) for i, old in enumerate(sheet.columns)})
            found.append((score(top[number])[0], name, Cells(top[number], rows, number + 2, None)))
    if not found:
        raise InputError("is empty")
    most = max(required for required, _, _ in found)
    best = [(name, cells) for required, name, cells in found if required == most]
    if len(best) > 1 and most:
        raise InputError(
            f"sheets {', '.join(name for name, _ in best)} could all be meant; choose with --sheet"
        )
    return best[0][1]


def _header_rank(row: Sequence[str], score: HeaderScore) -> tuple[int, ...]:
    """The header names the most wanted columns. Failing that, it is the row with the most words."""
    words = sum(bool(re.match(r"\s*[^\W\d]", cell)) for cell in row)
    return *(score(row[:MAX_COLUMNS]) if words else (0, 0)), words, any(row)

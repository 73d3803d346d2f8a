"""Opens a file, finds its header row, and returns the cells below it as text."""

import codecs
import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

import chardet
import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables.columns import TableOptions

MAX_BYTES = 1 << 30  # after unpacking
MAX_COLUMNS = 2000
MAX_CELLS = 200_000_000
MAX_SHEET_CELLS = 30_000_000
MAX_TITLE_ROWS = 100

_HEAD_BYTES = 1 << 17
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_SEPARATORS = ",;\t|"

# Given a row, how many of the required columns it names, and how many of all wanted columns.
HeaderScore = Callable[[Sequence[str]], tuple[int, int]]


@dataclass(frozen=True)
class Cells:
    headers: list[str]
    rows: pl.DataFrame  # String columns "0", "1"...; one more than `headers` where a row can be too long
    first_row: int  # the number, as an editor shows it, of the row below the header
    separator: str | None = None
    encoding: str | None = None
    cut_short: bool = False  # the file ends in the middle of its last row


def read_cells(path: Path, score: HeaderScore, options: TableOptions) -> Cells:
    content = _unpacked(path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _sheet_cells(content, score, options.sheet)
    content, encoding = _as_utf8(content, options.encoding)
    return _text_cells(content, encoding, score)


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


def _as_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str]:
    if encoding is None:
        found = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS, compat_names=False)
        encoding = found["encoding"] or "utf-8"
    try:
        return content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8), encoding
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"is neither xlsx nor text in {encoding}; name its encoding with --encoding"
        ) from error


def _text_cells(content: bytes, encoding: str, score: HeaderScore) -> Cells:
    head = content[:_HEAD_BYTES]
    line_end = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
    headers, line_count, separator = _find_header(head.split(line_end), score)
    _check_limit(len(headers), MAX_COLUMNS, "columns")
    _check_limit(content.count(line_end) * len(headers), MAX_CELLS, "cells")
    unended = content[content.rfind(line_end) + 1 :]
    cut_short = bool(unended.strip()) and unended.count(separator.encode()) < len(headers) - 1

    # Our own header is one cell wider than theirs, so that a row with a cell too many shows.
    schema = {str(index): pl.String for index in range(len(headers) + 1)}
    start = sum(len(line) + 1 for line in head.split(line_end)[:line_count])
    table = separator.join(schema).encode() + line_end + memoryview(content)[start:]
    if separator.encode() + b' "' in head:
        table = re.sub(rb'("[^"]*")| +(?=")', rb"\1", table)  # a quote counts only at the start of its cell
    try:
        rows = pl.read_csv(
            table, separator=separator, eol_char=line_end.decode(), schema=schema, truncate_ragged_lines=True
        )
    except pl.exceptions.PolarsError as error:
        unpaired = (n for n, line in enumerate(table.split(line_end), line_count) if line.count(b'"') % 2)
        where = next((f"row {number}: " for number in unpaired), "")
        raise InputError(f'{where}a quotation mark (") is not closed, or stands inside a cell') from error
    return Cells(headers, rows, line_count + 1, separator, encoding, cut_short and rows.height > 0)


def _find_header(lines: list[bytes], score: HeaderScore) -> tuple[list[str], int, str]:
    """Return the headers, the number of lines up to their end, and the separator."""
    texts = [line.decode(errors="ignore").replace("\r", "") + "\n" for line in lines[: MAX_TITLE_ROWS + 1]]
    candidates = []
    for start, separator in product(range(len(texts)), _SEPARATORS):
        reader = csv.reader(texts[start:], delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            candidates.append((next(reader), start + reader.line_num, separator))
    best = max(candidates, key=lambda candidate: _header_rank(candidate[0], score), default=None)
    if best is None or not any(header.strip() for header in best[0]):
        raise InputError("is empty")
    return best


def _sheet_cells(content: bytes, score: HeaderScore, wanted_sheet: str | None) -> Cells:
    import fastexcel

    try:
        if content.startswith(b"PK"):
            _check_workbook_size(zipfile.ZipFile(io.BytesIO(content)))
        book = fastexcel.read_excel(content)
        if wanted_sheet is not None and wanted_sheet not in book.sheet_names:
            raise InputError(f"has no sheet {wanted_sheet!r}, only {', '.join(book.sheet_names)}")
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([wanted_sheet] if wanted_sheet else book.sheet_names)
        }
    except (zipfile.BadZipFile, zlib.error, fastexcel.FastExcelError) as error:
        raise InputError("is not a workbook, or is damaged or protected by a password") from error

    found = []
    for name, sheet in sheets.items():
        _check_limit(sheet.width, MAX_COLUMNS, "columns")
        top = [[cell or "" for cell in row] for row in islice(sheet.iter_rows(), MAX_TITLE_ROWS + 1)]
        if top:
            number = max(range(len(top)), key=lambda number: _header_rank(top[number], score))
            rows = sheet.slice(number + 1).rename({old: str(i) for i, old in enumerate(sheet.columns)})
            found.append((score(top[number])[0], name, Cells(top[number], rows, number + 2)))
    if not found:
        raise InputError("is empty")
    most = max(required for required, _, _ in found)
    best = [(name, cells) for required, name, cells in found if required == most]
    if len(best) > 1 and most:
        raise InputError(
            f"sheets {', '.join(name for name, _ in best)} could all be meant; choose with --sheet"
        )
    return best[0][1]


def _check_workbook_size(book: zipfile.ZipFile) -> None:
    """A sheet is loaded as one rectangle, so a stray cell in its far corner would exhaust memory."""
    _check_limit(sum(member.file_size for member in book.infolist()), MAX_BYTES, "bytes")
    for name in book.namelist():
        if "worksheets/" in name:
            xml = pl.Series([book.read(name).decode(errors="ignore")])
            places = xml.str.extract_all(r'\br="[A-Z]{1,3}\d{1,9}').explode().drop_nulls().str.slice(3)
            letters = places.str.strip_chars_end("0123456789").unique()
            width = max(
                (sum((ord(c) - 64) * 26**i for i, c in enumerate(w[::-1])) for w in letters), default=0
            )
            height = places.str.extract(r"(\d+)").cast(pl.Int64).to_numpy().max(initial=0)
            _check_limit(width * height, MAX_SHEET_CELLS, "cells in a sheet, up to the last one used")


def _header_rank(row: Sequence[str], score: HeaderScore) -> tuple[int, ...]:
    """The header names the most wanted columns. Failing that, it is the row with the most words."""
    words = sum(bool(re.match(r"\s*[^\W\d]", cell)) for cell in row)
    return *(score(row[:MAX_COLUMNS]) if words else (0, 0)), words, any(row)

"""Reads the sheets of a workbook, one at a time."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables import grid
from wirewatch.tables.grid import (
    Cells,
    HeaderScore,
    Table,
    check_expansion,
    check_limit,
    header_rank,
    two_row_header,
)

MAX_SHEET_CELLS = 30_000_000
MAX_EMPTY_SHEET_CELLS = 10_000_000
MAX_SHEET_TEXT_BYTES = 256 << 20
MAX_PART_BYTES = 1 << 30

_XML_BLOCK_BYTES = 4 << 20


def sheet_tables(path: Path, score: HeaderScore, wanted_sheet: str | None) -> list[Table]:
    with _refusing_damage():
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(archive)
        book = fastexcel.read_excel(path.read_bytes())
    if wanted_sheet is not None and wanted_sheet not in book.sheet_names:
        raise InputError(f"has no sheet {wanted_sheet!r}, only {', '.join(book.sheet_names)}")
    tables = []
    for name in [wanted_sheet] if wanted_sheet else book.sheet_names:
        read = partial(_sheet_pieces, book, name, score)
        if head := next(read(), None):
            tables.append(Table(head, read, name))
    return tables


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, fastexcel.FastExcelError) as error:
        raise InputError("is not a workbook, or is damaged or protected by a password") from error


def _sheet_pieces(book: fastexcel.ExcelReader, name: str, score: HeaderScore) -> Iterator[Cells]:
    with _refusing_damage():
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    check_limit(sheet.width, grid.MAX_COLUMNS, "columns")
    top = [[cell or "" for cell in row] for row in islice(sheet.iter_rows(), grid.MAX_TITLE_ROWS + 1)]
    if not top:
        return
    number = max(range(len(top)), key=lambda number: header_rank(top[number], score))
    headers, first = top[number], number
    for upper in (number, number - 1):
        if 0 <= upper < len(top) - 1 and (both := two_row_header(top[upper], top[upper + 1], score)):
            headers, first, number = both, upper, upper + 1
            break
    title = [" ".join(row).strip() for row in top[:first]]
    sheet.columns = [str(index) for index in range(sheet.width)]
    step = grid.PIECE_CELLS // sheet.width
    for start in range(number + 1, sheet.height + 1, step):
        progress = min(1, (start + step) / (sheet.height + 1))
        yield Cells(headers, sheet.slice(start, step), start + 1, title, progress=progress)


def _check_size(archive: zipfile.ZipFile) -> None:
    """A sheet is loaded as one rectangle, with a copy of a shared text in each cell that refers to it.

    So a stray cell in a far corner, or one long text, lets a small file exhaust memory.
    """
    parts = archive.infolist()
    check_expansion(sum(part.compress_size for part in parts), sum(part.file_size for part in parts))
    check_limit(max((part.file_size for part in parts), default=0), MAX_PART_BYTES, "bytes in a sheet")
    shared = [
        xml.str.extract_all(r"(?s)<(?:\w+:)?si(?:\s*/>|\b.*?</(?:\w+:)?si>)").explode().str.len_bytes()
        for part in parts
        if "sharedstrings" in part.filename.lower()
        for xml in _xml_blocks(archive, part, b"si>")
    ]
    text_bytes = pl.concat([*shared, pl.Series([0], dtype=pl.UInt32)]).drop_nulls().to_numpy()
    copied_bytes = 0
    for part in parts:
        if not re.search(r"(?i)worksheets/.*\.xml$", part.filename):
            continue
        width = height = used = 0
        for xml in _xml_blocks(archive, part, b"row>"):
            places = xml.str.extract_all(r'\br="[A-Z]{1,3}\d{1,9}').explode().drop_nulls().str.slice(3)
            for letters in places.str.strip_chars_end("0123456789").unique():
                width = max(width, sum((ord(c) - 64) * 26**i for i, c in enumerate(letters[::-1])))
            height = max(height, _last_numbers(places).max(initial=0))
            used += places.len()
            references = xml.str.extract_all(r't="s"[^>]*>\s*<(?:\w+:)?v>\d{1,9}').explode().drop_nulls()
            copied_bytes += int(text_bytes.take(_last_numbers(references), mode="clip").sum())
            check_limit(width * height, MAX_SHEET_CELLS, "cells in a sheet, up to the last one used")
            check_limit(copied_bytes, MAX_SHEET_TEXT_BYTES, "bytes of text")
        check_limit(
            width * height - used, MAX_EMPTY_SHEET_CELLS, "empty cells in a sheet, before the last one used"
        )


def _last_numbers(texts: pl.Series) -> np.ndarray:
    return texts.str.extract(r"\d+$", 0).cast(pl.Int64).to_numpy()


def _xml_blocks(archive: zipfile.ZipFile, part: zipfile.ZipInfo, tag_end: bytes) -> Iterator[pl.Series]:
    rest = b""
    with archive.open(part) as file:
        while block := file.read(_XML_BLOCK_BYTES):
            closed = re.match(rb"(?s).*</(?:\w+:)?" + tag_end, rest + block)
            xml, rest = (closed[0], (rest + block)[closed.end() :]) if closed else (b"", rest + block)
            check_limit(len(rest), _XML_BLOCK_BYTES, "bytes in one row or text")
            yield pl.Series([xml.decode(errors="ignore")])

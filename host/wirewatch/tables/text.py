"""Reads CSV, also gzipped, a few megabytes at a time."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path

import chardet
import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables import grid
from wirewatch.tables.grid import (
    Cells,
    EmptyTableError,
    HeaderScore,
    check_expansion,
    check_limit,
    header_rank,
    two_row_header,
)

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 4 << 20
MAX_ABSENT_CELLS = 6_000_000

_HEAD_BYTES = 1 << 17
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class _Block:
    text: bytes  # UTF-8
    encoding: str | None  # of the file
    progress: float


def text_pieces(path: Path, score: HeaderScore, encoding: str | None) -> Iterator[Cells]:
    blocks = _utf8_blocks(path, encoding)
    first = next(blocks)
    text = first.text.removeprefix(codecs.BOM_UTF8)
    head = text[:_HEAD_BYTES]
    line_end = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
    lines = head.split(line_end)
    title, headers, line_count, separator = _find_header(lines, score)
    check_limit(len(headers), grid.MAX_COLUMNS, "columns")
    body = _Block(text[sum(len(line) + 1 for line in lines[:line_count]) :], first.encoding, first.progress)
    spaced_quotes = separator.encode() + b' "' in head

    first_row, absent_cells = line_count + 1, 0
    for block in _whole_rows(chain([body], blocks), line_end, grid.PIECE_CELLS // len(headers)):
        text = block.text
        # A full row has a byte for each cell. Shorter ones cost memory and time that the file does not show.
        absent_cells += text.count(line_end) * len(headers) - len(text)
        check_limit(absent_cells, MAX_ABSENT_CELLS, "cells in empty rows")
        if spaced_quotes:
            text = re.sub(rb'("[^"]*")| +(?=")', rb"\1", text)  # a quote counts only at the start of its cell
        rows = _split(text, len(headers), separator, line_end, first_row)
        unended = text[text.rfind(line_end) + 1 :]
        cut_short = bool(unended.strip()) and unended.count(separator.encode()) < len(headers) - 1
        cut_short &= rows.height > 0
        yield Cells(headers, rows, first_row, title, separator, block.encoding, cut_short, block.progress)
        first_row += rows.height


def _unpacked_blocks(path: Path) -> Iterator[tuple[bytes, float]]:
    """Yield at least one block, each with the share of the file that has been read."""
    try:
        with path.open("rb") as file:
            size = max(1, path.stat().st_size)
            source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            block, unpacked = source.read(BLOCK_BYTES), 0
            while following := source.read(BLOCK_BYTES):
                unpacked += len(block)
                check_expansion(file.tell(), unpacked)
                yield block, min(file.tell() / size, 0.999)
                block = following
            yield block, 1.0
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip file is damaged or cut short ({error})") from error


def _utf8_blocks(path: Path, encoding: str | None) -> Iterator[_Block]:
    decoder = None
    for number, (block, progress) in enumerate(_unpacked_blocks(path)):
        # ASCII says nothing of the encoding, and a log's first other letter may come late.
        if encoding is None and block.isascii() and (number or b"\0" not in block):
            yield _Block(block, None, progress)
            continue
        if encoding is None:
            found = chardet.detect(
                block, max_bytes=len(block), include_encodings=_ENCODINGS, compat_names=False
            )
            encoding = found["encoding"] or "utf-8"
        try:
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            yield _Block(decoder.decode(block, progress == 1).encode(), encoding, progress)
        except (UnicodeError, LookupError, TypeError) as error:
            raise InputError(
                f"is neither xlsx nor text in {encoding}; name its encoding with --encoding"
            ) from error


def _whole_rows(blocks: Iterator[_Block], line_end: bytes, most_rows: int) -> Iterator[_Block]:
    """Cut the text again, at line ends outside quotation marks, into blocks of about `most_rows` or fewer."""
    rest = b""
    for block in blocks:
        step = len(block.text) // (1 + block.text.count(line_end) // most_rows) + 1
        for start in range(0, len(block.text) + 1, step):
            text = rest + block.text[start : start + step]
            if block.progress == 1 and start + step > len(block.text):
                yield _Block(text, block.encoding, 1)
                return
            cut = _last_row_end(text, line_end)
            text, rest = text[:cut], text[cut:]
            check_limit(len(rest), MAX_ROW_BYTES, "bytes in a row")
            if text:
                yield _Block(text, block.encoding, min(block.progress, 0.999))


def _last_row_end(text: bytes, line_end: bytes) -> int:
    last = cut = text.rfind(line_end) + 1
    quotes = text.count(b'"', 0, cut)
    while quotes % 2:
        earlier = text.rfind(line_end, 0, text.rfind(b'"', 0, cut)) + 1
        quotes -= text.count(b'"', earlier, cut)
        cut = earlier
    return cut if last - cut < 4 * grid.MAX_CELL_CHARACTERS else last  # further back, the mark is a stray


def _split(text: bytes, width: int, separator: str, line_end: bytes, first_row: int) -> pl.DataFrame:
    # Our own header is one cell wider than theirs, so that a row with a cell too many shows.
    schema = {str(index): pl.String for index in range(width + 1)}
    table = separator.join(schema).encode() + line_end + text
    try:
        return pl.read_csv(
            table, separator=separator, eol_char=line_end.decode(), schema=schema, truncate_ragged_lines=True
        )
    except pl.exceptions.PolarsError as error:
        unpaired = (n for n, line in enumerate(text.split(line_end), first_row) if line.count(b'"') % 2)
        where = next((f"row {number}: " for number in unpaired), "")
        raise InputError(f'{where}a quotation mark (") is not closed, or stands inside a cell') from error


def _find_header(lines: list[bytes], score: HeaderScore) -> tuple[list[str], list[str], int, str]:
    """Return the title's lines, the headers, the number of lines up to their end, and the separator."""
    texts = [
        line.decode(errors="ignore").replace("\r", "") + "\n" for line in lines[: grid.MAX_TITLE_ROWS + 1]
    ]
    candidates = []
    for start, separator in product(range(len(texts)), _SEPARATORS):
        reader = csv.reader(texts[start:], delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            candidates.append((start, next(reader), start + reader.line_num, separator))
    best = max(candidates, key=lambda candidate: header_rank(candidate[1], score), default=None)
    if best is None or not any(header.strip() for header in best[1]):
        raise EmptyTableError
    start, headers, end, separator = best
    rows = [candidate[:3] for candidate in candidates if candidate[3] == separator]
    pairs = [(best[:3], row) for row in rows if row[0] == end] + [
        (row, best[:3]) for row in rows if row[2] == start
    ]
    for (first, upper, _), (_, lower, last) in pairs:
        if both := two_row_header(upper, lower, score):
            start, headers, end = first, both, last
            break
    return [text.strip() for text in texts[:start]], headers, end, separator

"""Turns a table's cells into typed columns, a piece at a time."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables.cells import joined, open_table
from wirewatch.tables.columns import Column, ColumnKind, HeaderMatch, TableOptions, match_headers
from wirewatch.tables.grid import Cells, HeaderScore, Table
from wirewatch.tables.headers import plain_name, squash
from wirewatch.tables.measurements import NumberReader, question_units
from wirewatch.tables.numbers import NO_VALUE, decimal_mark, parse_numbers
from wirewatch.tables.rows import Rows, SkippedRows, blanked, trimmed
from wirewatch.tables.times import TimeReader, are_times
from wirewatch.tables.writer import FORMULA_START

_log = logging.getLogger(__name__)

_SUMMARY = (
    r"(?i)^(?:(?:grand |sub)?totals?|sum|summe|gesamt|totaal|average|mean|合计|总计|小计|平均值?)[:：]?$"
)
_NUMBER_OR_DATE = r"^\W*\d(?!/\D)|(?<![\d+-])\d+\D{1,6}\d{2}"
_COMMENT = r"^#\s*[a-z]{2}"
_SHEET_DAY_ZERO = r"^1899-12-3[01] "  # the date that a spreadsheet gives to a time of day
_DATE = Column("date", ColumnKind.DATE, aliases=("day", "datum", "日期"))
_EXPECTED = {ColumnKind.NUMBER: "a number", ColumnKind.TIME_OR_NUMBER: "a date or a number like the others"}
_SAMPLE = 1000
_UNITS_ROW = "of units under the header"

Warn = Callable[[str, str], None]  # takes the table's name, and what to say of it


@dataclass(frozen=True)
class Source:
    """Where a column's values stand in a table."""

    column: Column
    match: HeaderMatch
    only: pl.Expr | None = field(default=None, compare=False)  # on the text cells: the rows that hold them


def read_table(
    path: Path | str,
    columns: Sequence[Column],
    options: TableOptions | None = None,
    *,
    keep_other: Literal["typed", "text"] | None = None,
    allow_empty: bool = False,
    stated_units: dict[str, str] | None = None,
) -> pl.DataFrame:
    """Return those of `columns` that the file has, in the file's row order, with null for empty cells.

    `keep_other` adds the remaining columns: "text" under their own headers, and "typed" under lower-case
    names, as numbers if most of their cells are. `stated_units` is filled with each unit that the file or
    an option names. Skipped rows are logged as warnings; anything worse is an InputError.
    """
    options = options or TableOptions()
    try:
        table = open_table(Path(path), header_score(columns, options), options)
        reader = TableReader(str(path), table, options)
        sources = reader.find(columns)
        if keep_other:
            sources |= reader.others(sources, columns, keep_other)
        elif len(sources) < len(columns):
            reader.warn_of_unused(sources)
        frame = joined(reader.frames(sources))
        if frame.is_empty() and not allow_empty:
            raise InputError("has no usable rows below its header")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if stated_units is not None:
        stated_units |= reader.stated_units
    return frame


def header_score(columns: Sequence[Column], options: TableOptions) -> HeaderScore:
    def score(row: Sequence[str]) -> tuple[int, int]:
        matches = match_headers(row, columns, options)
        return sum(column.required for column in columns if column.name in matches), len(matches)

    return score


def log_warning(name: str, text: str) -> None:
    _log.warning("%s: %s", name, text)


class TableReader:
    """Reads one table. What one piece shows of the table's conventions holds for the later ones."""

    def __init__(self, name: str, table: Table, options: TableOptions, warn: Warn = log_warning) -> None:
        self.name = name
        self.warn = partial(warn, name)
        self.table = table
        self.options = options
        self.headers = [header.strip() for header in table.head.headers]
        self.sample = trimmed(table.head.rows.head(_SAMPLE))
        self.progress = 0.0
        self._skipped = SkippedRows()
        self._units_row: dict[str, str] = {}
        self._mark = {"point": ".", "comma": ","}.get(options.decimal or "")
        self._times: dict[str, TimeReader | None] = {}
        self._numbers: dict[str, NumberReader] = {}

    @property
    def skipped_rows(self) -> bool:
        """Whether any was left out so far, besides a logger's rows of units."""
        return bool(self._skipped.kinds() - {_UNITS_ROW})

    @property
    def stated_units(self) -> dict[str, str]:
        return {key: each.stated_unit for key, each in self._numbers.items() if each.stated_unit}

    def find(self, wanted: Sequence[Column]) -> dict[str, Source]:
        matches = match_headers(self.headers, wanted, self.options)
        for column in wanted:
            tied = matches.get(column.name, [])
            if len(tied) > 1 and (clocks := list(filter(self._holds_times_of_day, tied))):
                tied[:] = clocks  # the other is their date
            if len(tied) > 1:
                raise InputError(
                    f"columns {' and '.join(repr(self.headers[match.index]) for match in tied)} could each "
                    f"be {column.name}; rename one, or choose with --column {column.name}=HEADER"
                )
            if not tied and not column.required and column.name in self.options.columns:
                self.warn(f"has no column {self.options.columns[column.name]!r}")
        if missing := [column.name for column in wanted if column.required and column.name not in matches]:
            raise self.lacking(missing)
        return {c.name: Source(c, matches[c.name][0]) for c in wanted if c.name in matches}

    def lacking(self, names: Sequence[str]) -> InputError:
        shown = ", ".join(repr(header[:60]) for header in self.headers[:30])
        return InputError(
            f"has no column for {', '.join(names)}. Its header seems to be {shown}. "
            f"Name yours with {' '.join(f'--column {name}=HEADER' for name in names)}"
        )

    def unused(self, sources: Mapping[str, Source]) -> dict[int, str]:
        """A column with no header, or with pandas' name for one, is a row counter and does not count."""
        taken = {source.match.index for source in sources.values()}
        taken.update(date.index for source in sources.values() if (date := self._date_beside(source)))
        return {
            index: header
            for index, header in enumerate(self.headers)
            if index not in taken and not re.fullmatch(r"(unnamed_\d+)?", plain_name(header))
        }

    def warn_of_unused(self, sources: Mapping[str, Source]) -> None:
        if unused := self.unused(sources):
            shown = ", ".join(header[:40] for header in list(unused.values())[:30])
            self.warn(f"not using {shown}; --column NAME=HEADER says what a column is")

    def others(self, sources: Mapping[str, Source], wanted: Sequence[Column], how: str) -> dict[str, Source]:
        renamed = {squash(header): name for name, header in self.options.columns.items()}
        names = {column.name for column in wanted} if how == "text" else set(sources)
        others = {}
        for index, header in self.unused(sources).items():
            if how == "text":
                name = " ".join(header.split())
                column = Column(
                    f"{name} (column {index + 1})" if name in names else name, ColumnKind.TEXT, False
                )
            else:
                name = renamed.get(squash(header), plain_name(header))
                if name in names:
                    raise InputError(f"has two columns named {name!r}; rename one")
                unit = name.rpartition("_")[2] if "_" in name else None
                numbers, count = self.sample_numbers(index, unit)
                column = Column(
                    name,
                    ColumnKind.NUMBER if 2 * numbers.len() >= count else ColumnKind.TEXT,
                    False,
                    unit=unit,
                )
            names.add(column.name)
            others[column.name] = Source(column, HeaderMatch(index, None))
        return others

    def sample_numbers(self, index: int, unit: str | None, mark: str = ".") -> tuple[pl.Series, int]:
        """The numbers among a column's first values, and how many values that was."""
        cells = self.table.head.rows[str(index)].drop_nulls().head(10 * _SAMPLE).str.strip_chars()
        cells = cells.filter((cells != "") & ~cells.str.contains(NO_VALUE)).head(_SAMPLE)
        return parse_numbers(cells, mark, unit).drop_nulls(), cells.len()

    def frames(self, sources: Mapping[str, Source]) -> Iterator[pl.DataFrame]:
        """Yield at least one frame, with a column for each source. Units are questioned after the last."""
        encoding = None
        for number, cells in enumerate(self.table.pieces()):
            rows = Rows(cells, self._skipped, self.options.skip_bad_rows)
            self._skip_other_rows(rows, cells, sources)
            if number == 0:
                self._take_units_row(rows, sources)
            encoding, self.progress = cells.encoding, cells.progress
            yield self._typed(rows, sources)
        if encoding in ("gb18030", "cp1252") and not self.options.encoding:
            self.warn(f"read as {encoding}; if names look wrong, give --encoding")
        if any(times and times.assumed_utc for times in self._times.values()):
            self.warn("times name no zone and are taken as UTC; --time-zone sets another")
        for text in self._skipped.account():
            self.warn(text)
        for each in self._numbers.values():
            if each.failure_count:
                codes = f"{each.failure_count:,} failure code(s) such as {each.first_failure}"
                self.warn(f"{codes} in {each.column.name} are missing values")
        question_units(self._numbers.values())

    def _skip_other_rows(self, rows: Rows, cells: Cells, sources: Mapping[str, Source]) -> None:
        indexes = {source.match.index for source in sources.values()}
        same = (pl.col(str(index)).eq_missing(self.headers[index]) for index in sorted(indexes)[:10])
        rows.skip(rows.cells.select(pl.all_horizontal(same)).to_series(), "repeating the header")
        last = rows.cells.with_columns(row=rows.numbers)[rows.kept.arg_true().tail(5)]
        summaries = last.filter(pl.coalesce(pl.exclude("row")).str.contains(_SUMMARY))["row"]
        rows.skip(rows.numbers.is_in(summaries.to_list()), "of totals or averages")
        if any(source.column.kind is ColumnKind.TIME for source in sources.values()):
            if rows.cells["0"].str.starts_with("#").any():
                rows.skip(rows.cells["0"].str.contains(_COMMENT), "of comments")
            # In a log that was copied while it grew, half a number would pass for a sudden movement.
            if cells.cut_short:
                rows.skip(rows.numbers == rows.numbers[-1], "that the end of the file cuts short")

    def _take_units_row(self, rows: Rows, sources: Mapping[str, Source]) -> None:
        """Data loggers put up to two rows of words under the header: units, then how each was sampled."""
        measured = [str(s.match.index) for s in sources.values() if s.column.kind is not ColumnKind.TEXT]
        for position in rows.kept.arg_true().head(2):
            row = rows.cells.row(position, named=True)
            words = {key: row[key] for key in measured if row[key] and not re.match(NO_VALUE, row[key])}
            if not words or any(re.search(_NUMBER_OR_DATE, word) for word in words.values()):
                break
            self._units_row = words | self._units_row
            rows.skip(rows.numbers == rows.numbers[position], _UNITS_ROW)

    def _typed(self, rows: Rows, sources: Mapping[str, Source]) -> pl.DataFrame:
        if (beyond := str(len(self.headers))) in rows.cells.columns:
            cells = rows.cells[beyond]
            rows.reject(cells.is_not_null(), cells, "stands beyond the last column of the header")
        texts = {key: self._texts(rows, source) for key, source in sources.items()}
        self._mark = self._mark or decimal_mark(
            (texts[key] for key, source in sources.items() if source.column.kind is ColumnKind.NUMBER),
            self.table.head.separator,
        )
        series = [texts[key].alias(key) for key, source in sources.items() if source.column.names_series]
        values = {key: self._parse(rows, key, source, texts[key], series) for key, source in sources.items()}

        measured = [
            values[key].is_null() for key, s in sources.items() if s.column.kind is not ColumnKind.TEXT
        ]
        if measured and len(self.headers) > 1 and (lone := rows.filled == 1).any():
            rows.skip(lone & pl.select(pl.all_horizontal(measured)).to_series(), "holding only a note")
        for key, source in sources.items():
            if source.column.required and not source.column.blank_ok:
                rows.skip(texts[key].is_null(), f"with no {source.column.name}")
        for key, source in sources.items():
            expected = _EXPECTED.get(source.column.kind, "a date or time")
            unread = texts[key].is_not_null() & values[key].is_null()
            rows.reject(unread, texts[key], f"in column {source.column.name} is not {expected}")
        return pl.DataFrame(values).filter(rows.kept)

    def _date_beside(self, source: Source) -> HeaderMatch | None:
        """The column of dates that goes with a column of times of day."""
        if source.column.kind in (ColumnKind.TEXT, ColumnKind.NUMBER) or not self._holds_times_of_day(
            source.match
        ):
            return None
        return next(iter(match_headers(self.headers, [_DATE], TableOptions()).get("date", [])), None)

    def _holds_times_of_day(self, match: HeaderMatch) -> bool:
        cells = self.sample[str(match.index)].str.replace(_SHEET_DAY_ZERO, "")
        return cells.str.contains(r"^\d\d?:\d\d").any()

    def _texts(self, rows: Rows, source: Source) -> pl.Series:
        column, cells = source.column, rows.column(source.match.index)
        if source.only is not None:
            cells = blanked(cells, ~rows.cells.select(source.only.fill_null(False)).to_series())
        if date := self._date_beside(source):
            day = rows.column(date.index).str.strip_suffix(" 00:00:00")
            cells = day + " " + cells.str.replace(_SHEET_DAY_ZERO, "")
        if column.kind is ColumnKind.TEXT:
            return self.tidy(cells, column)
        if column.no_value:
            cells = blanked(cells, cells.str.contains(f"^(?:{column.no_value})$"))
        return cells if column.possible else blanked(cells, cells.str.contains(NO_VALUE))

    def tidy(self, cells: pl.Series, column: Column) -> pl.Series:
        """Names that look the same must be the same, or one device or mast becomes two."""
        spellings = cells.drop_nulls().unique()
        tidy = (
            spellings.str.normalize("NFKC" if column.names_series else "NFC")
            .str.replace_all("[\u200b\ufeff]", "")
            .str.replace_all("\u00a0", " ")
        )
        if self.table.head.separator:
            tidy = tidy.str.replace(f"^'({FORMULA_START})", "$1")
        return cells if tidy.equals(spellings) else cells.replace(spellings, tidy)

    def _parse(
        self, rows: Rows, key: str, source: Source, cells: pl.Series, series: list[pl.Series]
    ) -> pl.Series:
        kind = source.column.kind
        if kind is ColumnKind.TEXT:
            return cells
        if kind is ColumnKind.NUMBER:
            if key not in self._numbers:
                in_row = self._units_row.get(str(source.match.index))
                self._numbers[key] = NumberReader(source.column, source.match.unit, in_row, self.options)
            return self._numbers[key].read(cells, self._mark or ".")
        if key not in self._times:
            self._times[key] = self._time_reader(source, cells)
        times = self._times[key]
        if times is None:
            return parse_numbers(cells, self._mark or ".", None)
        clocks = times.clock_times(cells)
        if kind is ColumnKind.DATE:
            return times.local(clocks).dt.date()
        if kind is ColumnKind.LOCAL_TIME:
            return times.local(clocks)
        utc = times.utc(clocks, series)
        unplaced = utc.is_null() & clocks["clock"].is_not_null()
        if self.options.repeated_hour == "skip":
            rows.skip(unplaced, "in an hour when the clocks changed")
        rows.reject(unplaced, cells, f"never came in {times.zone}: check --time-zone")
        return utc

    def _time_reader(self, source: Source, cells: pl.Series) -> TimeReader | None:
        """None for a column that may hold times or numbers, and holds numbers."""
        header = self.headers[source.match.index]
        if source.column.kind is ColumnKind.TIME_OR_NUMBER and (
            self.options.units.get(source.column.name) == "number"
            or not are_times(cells, parse_numbers(cells, self._mark or ".", None), header)
        ):
            return None

        def whole_column() -> Iterator[pl.Series]:
            return (self._texts(Rows(piece, SkippedRows(), True), source) for piece in self.table.pieces())

        heading = f"{header}, {self._units_row.get(str(source.match.index), '')}"
        return TimeReader(heading, self.options, whole_column if self.progress < 1 else None)

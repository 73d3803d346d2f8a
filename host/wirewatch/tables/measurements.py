"""A column of numbers in a unit: converting it, taking out failure codes, and checking the unit."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables.columns import Column, TableOptions
from wirewatch.tables.headers import as_unit
from wirewatch.tables.numbers import NO_VALUE, is_failure_code, parse_numbers
from wirewatch.tables.units import UncertainUnit, conversion, convertible, likely_unit, unit_question

_SAMPLES_OF_A_PIECE = 200
_MOST_INCHES = 200  # five metres


class NumberReader:
    """Reads one column of numbers, a piece after another."""

    def __init__(
        self, column: Column, in_header: str | None, in_row: str | None, options: TableOptions
    ) -> None:
        self.column = column
        self.is_confirmed = column.name in options.units
        self._unit = _stated_unit(column, in_header, in_row, options)
        self.stated_unit = self._unit  # also by the cells themselves, as in "12 mm"
        self.failure_count = 0
        self.first_failure = ""
        self._samples: list[float] = []

    def read(self, cells: pl.Series, mark: str) -> pl.Series:
        """Null where a cell is empty or no number. A column with `possible` values has NaN for a failure."""
        column, unit = self.column, self._unit or self.column.unit
        factor, offset = conversion(unit or "", column.unit) or (1, 0)
        numbers = parse_numbers(cells, mark, unit)
        if (factor, offset) != (1, 0):
            numbers = (numbers * factor + offset).round(9)
        if not self.stated_unit and (
            suffix := re.search(r"[^\d\s.,]+$", str(cells.drop_nulls().first())[-20:])
        ):
            self.stated_unit = as_unit(suffix[0], column.unit)
        if column.possible:
            odd = (cells.is_not_null() & ~numbers.is_between(*column.possible).fill_null(False)).arg_true()
            spellings = cells.gather(odd)
            failed = spellings.is_in(list(filter(is_failure_code, spellings.unique())))
            if failed.any():
                self.failure_count += int(failed.sum())
                self.first_failure = self.first_failure or spellings.filter(failed)[0]
            numbers.scatter(odd.filter(failed | spellings.str.contains(NO_VALUE)), float("nan"))
        if column.typical:
            known = numbers.drop_nulls().drop_nans()
            self._samples += known.gather_every(1 + known.len() // _SAMPLES_OF_A_PIECE).to_list()
        return numbers

    def check_unit(self, beside_fahrenheit: bool) -> UncertainUnit | None:
        column = self.column
        if self.is_confirmed or not (self._samples and column.typical and column.unit):
            return None
        median, (low, high) = float(np.median(self._samples)), column.typical
        if beside_fahrenheit and not self.stated_unit and column.unit == "mm" and 0 < median < _MOST_INCHES:
            seen = f"is typically {median:g} and names no unit, beside degrees Fahrenheit"
            return UncertainUnit(column.name, seen, "in", column.unit)
        if low <= median <= high:
            return None
        likely = None if self.stated_unit else likely_unit(median, column.unit, column.typical)
        return UncertainUnit(
            column.name, f"is typically {median:g}, where {low:g} to {high:g} is usual", likely, column.unit
        )


def question_units(readers: Collection[NumberReader]) -> None:
    """One question covers every uncertain column, so that half an answer cannot pass for a whole one."""
    units = (found.likely_unit if (found := each.check_unit(False)) else each.stated_unit for each in readers)
    has_fahrenheit = any(conversion(unit or "", "F") == (1, 0) for unit in units)
    if uncertain := {found.column: found for each in readers if (found := each.check_unit(has_fahrenheit))}:
        raise unit_question(sorted(uncertain.values(), key=lambda found: found.assumed_unit))


def _stated_unit(
    column: Column, in_header: str | None, in_row: str | None, options: TableOptions
) -> str | None:
    if given := options.units.get(column.name):
        if not convertible(given, column.unit):
            raise InputError(f"--unit: {column.name} cannot be converted from {given!r}")
        return given
    for unit in (in_row, in_header):
        if unit and convertible(unit, column.unit):
            return unit
    if in_header and column.unit and column.name not in options.columns:
        raise InputError(
            f"the header gives {column.name} in {in_header!r}, which cannot be converted to "
            f"{column.unit}. Name the real unit with --unit {column.name}=UNIT"
        )
    return None

"""Numbers as spreadsheets spell them: decimal commas, grouped thousands and trailing units."""

from collections.abc import Iterable

import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables.units import conversion

_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+"
_TRAILING_UNIT = r"^(.*[\d.])\s*([^\d\s.,][^\d]*)$"


def decimal_mark(columns: Iterable[pl.Series], separator: str | None) -> str:
    """Return the mark that the table's own numbers prove. `1,234` alone proves nothing."""
    columns = list(columns)
    if separator != ";" and not any(cells.str.contains(",", literal=True).any() for cells in columns):
        return "."
    votes = {".": 0, ",": 0}
    doubtful = None
    for cells in columns:
        cells = _bare(cells.unique(maintain_order=True)).str.replace(_TRAILING_UNIT, "$1")
        for mark, other in (".", ","), (",", "."):
            marked = cells.filter(cells.str.contains(rf"^[+-]?[\d{other}]*[{mark}]\d+(?:[eE][+-]?\d+)?$"))
            grouped = marked.str.contains(_GROUPED.format(mark=f"[{mark}]") + "$")
            votes[mark] += int((~grouped).sum())
            if grouped.any() and (mark == "," or separator == ";"):
                doubtful = marked.filter(grouped)[0]
    if doubtful and not any(votes.values()):
        raise InputError(
            f"in {doubtful!r} the mark may be decimal or group thousands; say which with --decimal"
        )
    return max(votes, key=votes.__getitem__)


def parse_numbers(cells: pl.Series, mark: str, unit: str | None) -> pl.Series:
    """Return Float64, null where a cell is no finite number. A cell may end in a unit like `unit`."""
    if mark == ".":
        numbers = cells.cast(pl.Float64, strict=False)
    else:
        numbers = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        numbers = numbers.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        unread = (numbers.is_null() & cells.is_not_null()).arg_true()
        numbers.scatter(unread, _parse_decorated(cells.gather(unread), mark, unit))
    return pl.select(pl.when(numbers.is_finite()).then(numbers)).to_series()


def _bare(cells: pl.Series) -> pl.Series:
    return (
        cells.str.normalize("NFKC")
        .str.replace("^[−–]", "-")
        .str.replace_all(r"(\d)[ '’](\d{3})", "$1$2")
        .str.replace(r"^\(([\d.,]+)\)$", "-$1")
        .str.replace(r"^([\d.,]+)-$", "-$1")
    )


def _parse_decorated(cells: pl.Series, mark: str, unit: str | None) -> pl.Series:
    cells = _bare(cells)
    suffixes = cells.str.extract(_TRAILING_UNIT, 2).fill_null("")
    conversions = {suffix: conversion(suffix, unit) if suffix else (1.0, 0.0) for suffix in suffixes.unique()}
    factor, offset = (
        suffixes.replace_strict(
            {suffix: pair[part] for suffix, pair in conversions.items() if pair},
            default=None,
            return_dtype=pl.Float64,
        )
        for part in (0, 1)
    )
    group = "," if mark == "." else "."
    digits = pl.lit(cells.str.replace(_TRAILING_UNIT, "$1"))
    well_grouped = digits.str.contains(_GROUPED.format(mark=f"[{group}]") + rf"(?:[{mark}]\d*)?$")
    plain = digits.str.replace_all(group, "", literal=True).str.replace(mark, ".", literal=True)
    numbers = pl.when(well_grouped | ~digits.str.contains(group, literal=True)).then(plain)
    return pl.select(numbers.cast(pl.Float64, strict=False)).to_series() * factor + offset

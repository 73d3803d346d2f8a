"""Numbers as spreadsheets spell them: decimal commas, grouped thousands and trailing units."""

import re
from collections.abc import Iterable

import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables.units import conversion

# In 1,234 and 1.234 the mark may be decimal or group thousands. Any other number shows which it is.
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_SHAPES = {
    mark: rf"^[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?$"
    for mark, group in (".,", ",.")
}
_TRAILING_UNIT = r"^(.*[\d.])\s*([^\d\s.,][^\d]*)$"
_CHAINAGE = r"(?i)^[a-z]*\s*(\d+)\s*\+\s*(\d{3}(?:\.\d+)?)$"  # K12+300 is km 12.3

NO_VALUE = r"(?i)^(?:[+-]?nan|nat|#?n/?a|n\.a\.|null|none|nil|missing|[-–—/?.]+|\\N|#[a-z/0]+[!?])$"
# What loggers write when a sensor fails: a word, a row of nines, or the end of an integer's range.
_FAILURE_WORD = (
    r"(?i)^(?:[+-]?inf(?:inity)?|e(?:rr(?:or)?)?[ .:_-]*\d*|fail(?:ed|ure)?|fault|invalid|bad"
    r"|unavailable|unknown|offline|timeout|open|short|no ?(?:data|value|sensor)"
    r"|(?:over|under)(?: ?(?:range|flow|load))?|ovf|o\.?l|\*+|#+|x{2,}|故障|异常|无效|缺测|离线)$"
)
_FAILURE_DIGITS = r"^(?:9{2,}|[67]999|8{4,}|127|3276[678]|6553[45]|214748364[78]|4294967295)$"


def is_no_value(cell: str) -> bool:
    return not cell.strip() or bool(re.match(NO_VALUE, cell.strip()))


def is_failure_code(cell: str) -> bool:
    """Whether a cell is spelt like a failure code, such as ERR, -9999, 999.9 or 327.67."""
    number = re.match(r"[+−-]?(\d+)(?:[.,](\d*?)0*)?(?:\s*[^\d\s.,]\D*)?$", cell)
    return bool(
        re.match(_FAILURE_DIGITS, number[1] + (number[2] or "")) if number else re.match(_FAILURE_WORD, cell)
    )


def decimal_mark(columns: Iterable[pl.Series], separator: str | None) -> str | None:
    """Return the mark that the table's own numbers prove, for those that do not show it, or None."""
    columns = list(columns)
    if separator != ";" and not any(cells.str.contains(",", literal=True).any() for cells in columns):
        return None
    numbers = _bare(pl.concat([pl.Series(dtype=pl.String), *(cells.unique() for cells in columns)]))
    numbers = numbers.str.replace(_TRAILING_UNIT, "$1")
    with_point, with_comma = (numbers.str.contains(shape) for shape in _SHAPES.values())
    proven = {".": (with_point & ~with_comma).any(), ",": (with_comma & ~with_point).any()}
    ambiguous = numbers.filter(numbers.str.contains(_AMBIGUOUS))
    if proven["."] == proven[","] and ambiguous.len():
        raise InputError(
            f"in {ambiguous.min()!r} the mark may be decimal or group thousands; "
            "say which with --decimal point or comma"
        )
    return "," if proven[","] else "." if proven["."] else None


def parse_numbers(cells: pl.Series, mark: str, unit: str | None) -> pl.Series:
    """Return Float64, null where a cell is no finite number. A cell may end in a unit like `unit`."""
    plain = cells if mark == "." else cells.str.replace_many({".": "?", ",": "."})
    numbers = plain.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        unread = (numbers.is_null() & cells.is_not_null()).arg_true()
        spellings = cells.gather(unread).unique()
        numbers.scatter(
            unread, cells.gather(unread).replace_strict(spellings, _parse_decorated(spellings, mark, unit))
        )
    return pl.select(pl.when(numbers.is_finite()).then(numbers)).to_series()


def _bare(cells: pl.Series) -> pl.Series:
    return (
        cells.str.normalize("NFKC")
        .str.replace("^'", "")
        .str.replace("^[−–]", "-")
        .str.replace_all(r"\b[ '’](\d{3})", "$1")
        .str.replace(r"^\(([\d.,]+)\)$", "-$1")
        .str.replace(r"^([\d.,]+)-$", "-$1")
    )


def _parse_decorated(cells: pl.Series, mark: str, unit: str | None) -> pl.Series:
    cells = _bare(cells)
    suffixes = cells.str.extract(_TRAILING_UNIT, 2).fill_null("")
    conversions = {
        suffix: (1.0, 0.0) if suffix.lower() in ("", unit) else conversion(suffix, unit)
        for suffix in suffixes.unique()
    }
    factor, offset = (
        suffixes.replace_strict(
            {suffix: pair[part] for suffix, pair in conversions.items() if pair},
            default=None,
            return_dtype=pl.Float64,
        )
        for part in (0, 1)
    )
    digits = pl.lit(cells.str.replace(_TRAILING_UNIT, "$1"))
    other = "," if mark == "." else "."
    plain = pl.coalesce(
        pl.when(digits.str.contains(_SHAPES[decimal])).then(
            digits.str.replace_many({group: "", decimal: "."})
        )
        for decimal, group in ((mark, other), (other, mark))
    )
    numbers = pl.select(plain.cast(pl.Float64, strict=False)).to_series() * factor + offset
    if unit == "km":
        km, metres = (cells.str.extract(_CHAINAGE, group).cast(pl.Float64, strict=False) for group in (1, 2))
        return numbers.fill_null(km + metres / 1000)
    return numbers

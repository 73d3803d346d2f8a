"""What a table should hold, what the user says about their file, and how headers are matched."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

from wirewatch.errors import InputError
from wirewatch.tables.units import convertible


class Kind(Enum):
    TEXT = auto()  # String
    NUMBER = auto()  # Float64
    TIME = auto()  # Datetime in UTC
    LOCAL_TIME = auto()  # Datetime with no zone: what the local clock showed
    DATE = auto()  # Date: the local day, also of a cell that has a time of day
    TIME_OR_NUMBER = auto()  # NUMBER if the cells are plain numbers, else TIME


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    required: bool = True
    aliases: tuple[str, ...] = ()
    blank_ok: bool = False  # keep the rows in which this required column is empty
    unit: str | None = None  # values in another unit, named by header, units row or option, are converted
    typical: tuple[float, float] | None = None  # a median outside this is questioned as a wrong unit
    names_series: bool = False  # rows with one value here come from one clock


@dataclass(frozen=True)
class TableOptions:
    """What the user says about their files. Each field is a command-line option."""

    columns: Mapping[str, str] = field(default_factory=dict)  # our name -> their header
    units: Mapping[str, str] = field(default_factory=dict)  # our name -> their unit
    time_zone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    repeated_hour: Literal["in-order", "first", "second", "skip"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        if self.time_zone is not None:
            try:
                ZoneInfo(self.time_zone)
            except (KeyError, ValueError, OSError):
                raise InputError(
                    f"unknown time zone {self.time_zone!r}; give a name such as Europe/Berlin or UTC"
                ) from None


@dataclass(frozen=True)
class Match:
    """A header that stands for a column, and the unit that it names."""

    index: int
    unit: str | None


def match_headers(
    headers: Sequence[str], columns: Sequence[Column], options: TableOptions
) -> dict[str, list[Match]]:
    """Return each found column's best headers; more than one means a tie."""
    chosen = {squash(header) for header in options.columns.values()}
    readings = [(squash(header), _readings_of(header)) for header in headers]
    ranked = []
    for column in columns:
        mapped = squash(options.columns.get(column.name, ""))
        ranks = {squash(alias): 3 for alias in column.aliases}
        if column.unit:
            ranks[squash(column.name.rpartition("_")[0] or column.name)] = 2
        ranks[squash(column.name)] = 1
        for index, (whole, ways) in enumerate(readings):
            if whole != mapped and not any(name in ranks for name, _, _ in ways):
                continue
            usable = [
                (name, unit)
                for name, unit, bracketed in ways
                if unit is None or bracketed or convertible(unit, column.unit)
            ]
            if mapped and whole == mapped:
                ranked.append((0, column.name, Match(index, usable[-1][1])))
            elif whole not in chosen or whole == squash(column.name):
                known = [(ranks[name], unit) for name, unit in usable if name in ranks]
                if known:
                    ranked.append((min(rank for rank, _ in known), column.name, Match(index, known[-1][1])))

    matches: dict[str, list[Match]] = {}
    best_rank: dict[str, int] = {}
    taken = set()
    for rank, name, match in sorted(ranked, key=lambda entry: entry[0]):
        if match.index not in taken and best_rank.setdefault(name, rank) == rank:
            matches.setdefault(name, []).append(match)
            taken.add(match.index)
    return matches


@lru_cache(4096)
def squash(header: str) -> str:
    """Drop what varies between spellings of one header: case, width, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


def plain_name(header: str) -> str:
    """The name under which a column that nobody asked for by name is returned."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).casefold()).strip("_")


@lru_cache(4096)
def _readings_of(header: str) -> list[tuple[str, str | None, bool]]:
    """Ways to read a header, as (name, unit, whether the unit stood in brackets)."""
    header = unicodedata.normalize("NFKC", header).strip()[:200]
    ways: list[tuple[str, str | None, bool]] = [(squash(header), None, False)]
    if bracketed := re.fullmatch(r"(.+)[(\[](.+)[)\]]\W*", header, re.DOTALL):
        ways.append((squash(bracketed[1]), bracketed[2], True))
    elif suffixed := re.fullmatch(r"(.+)[\s_-](\S+)", header, re.DOTALL) or re.fullmatch(
        r"(.*[a-z])([A-Z][a-z]*)", header
    ):
        ways.append((squash(suffixed[1]), suffixed[2], False))
    return ways

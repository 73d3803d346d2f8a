"""What a table should hold, what the user says about their file, and how headers are matched."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Literal
from zoneinfo import ZoneInfo

from wirewatch.errors import InputError
from wirewatch.tables.headers import as_unit, header_parts, squash, unit_in, word_splits, zone_in
from wirewatch.tables.units import is_unit

_WITH_UNIT, _WITH_MORE = 0.5, 0.75


class ColumnKind(Enum):
    TEXT = auto()  # String
    NUMBER = auto()  # Float64
    TIME = auto()  # Datetime in UTC
    LOCAL_TIME = auto()  # Datetime with no zone: what the local clock showed
    DATE = auto()  # Date: the local day, also of a cell that has a time of day
    TIME_OR_NUMBER = auto()  # TIME, unless the cells are plain numbers that cannot be times


@dataclass(frozen=True)
class Column:
    name: str
    kind: ColumnKind
    required: bool = True
    aliases: tuple[str, ...] = ()
    blank_ok: bool = False  # keep the rows in which this required column is empty
    unit: str | None = None  # values in another unit, named by header, units row or option, are converted
    typical: tuple[float, float] | None = None  # a median outside this is questioned as a wrong unit
    possible: tuple[float, float] | None = None  # outside this, a failure code such as -9999 becomes NaN
    no_value: str | None = None  # a pattern for further cells that count as empty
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

    def of(self, table: str) -> "TableOptions":
        """The options for one of a command's tables: `sites:km=HEADER` counts for "sites" only."""

        def resolved(pairs: Mapping[str, str]) -> dict[str, str]:
            own = {name.partition(":")[2]: v for name, v in pairs.items() if name.startswith(f"{table}:")}
            return {name: value for name, value in pairs.items() if ":" not in name} | own

        return replace(self, columns=resolved(self.columns), units=resolved(self.units))


@dataclass(frozen=True)
class HeaderMatch:
    """A header that stands for a column, and the unit that it names."""

    index: int
    unit: str | None


def match_headers(
    headers: Sequence[str], columns: Sequence[Column], options: TableOptions
) -> dict[str, list[HeaderMatch]]:
    """Return each found column's best headers; more than one means a tie."""
    chosen = {squash(header) for header in options.columns.values()}
    ranked = []
    for column in columns:
        ranks = {squash(alias): 4 for alias in column.aliases}
        if column.unit:
            ranks[squash(column.name.rpartition("_")[0] or column.name)] = 3
        ranks[squash(column.name)] = 2
        mapped = squash(options.columns.get(column.name, ""))
        if mapped:
            ranks[mapped] = 0
        beginnings = tuple(ranks)
        for index, header in enumerate(headers):
            whole = squash(header)
            if not whole.startswith(beginnings) or (whole in chosen - {mapped, squash(column.name)}):
                continue
            # The user's own spelling picks one of two headers that differ only in their units.
            fits = [
                ranks[name] + (0 if ranks[name] and penalty == _WITH_UNIT else penalty)
                for name, penalty in _names_in(header, column)
                if name in ranks
            ]
            if fits:
                ranked.append((min(fits), column.name, HeaderMatch(index, _unit_of(header, column))))

    matches: dict[str, list[HeaderMatch]] = {}
    best_rank: dict[str, float] = {}
    taken = set()
    for rank, name, match in sorted(ranked, key=lambda entry: entry[0]):
        if match.index not in taken and best_rank.setdefault(name, rank) == rank:
            matches.setdefault(name, []).append(match)
            taken.add(match.index)
    return matches


def _names_in(header: str, column: Column) -> Iterator[tuple[str, float]]:
    """The names that a header may stand for, each with what its other words take from the match."""
    yield squash(header), 0
    first, *rest = header_parts(header)
    if column.kind is ColumnKind.TEXT:
        if len(rest) == 1 and header.rstrip().endswith(tuple(")]）")) and not is_unit(rest[0]):
            yield squash(first), _WITH_UNIT
        return
    penalty = _WITH_UNIT if len(rest) < 2 else _WITH_MORE
    yield squash(first), penalty
    yield squash(re.sub(r"(?i)[\s_](?:avg|mean|smp)$", "", first)), _WITH_MORE
    for name, ending in word_splits(first):
        if as_unit(ending, column.unit) if column.kind is ColumnKind.NUMBER else zone_in(ending) is not None:
            yield squash(name), penalty


def _unit_of(header: str, column: Column) -> str | None:
    """One word in brackets is taken for a unit even if we do not know it, so that it is asked about."""
    _, *rest = header_parts(header)
    unknown = rest[0] if len(rest) == 1 and " " not in rest[0] else None
    return unit_in(header, column.unit) or unknown

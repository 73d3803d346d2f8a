"""Where each device hangs, and the straight line that its weights should follow."""

import difflib
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables import Column, ColumnKind, TableOptions, read_table
from wirewatch.tables.headers import plain_name, squash, zone_in
from wirewatch.tables.units import convertible
from wirewatch_core.reading import CHANNELS

_log = logging.getLogger(__name__)

COPPER_EXPANSION_PER_K = 17e-6
# Heights are turned into lengths with this where a site has no max_length_mm.
ASSUMED_GROUND_MM = 6000
TENSIONERS = ("pulley", "ratchet", "spring")
MAX_LABEL_CHARACTERS = 200
MAX_OTHER_CHARACTERS = 1000
MAX_OTHER_COLUMNS = 100
# What a logger's message can hold, and our unit for it.
_FIELD_UNITS = {
    "time": None,
    "displacement_mm": "mm",
    "height_mm": "mm",
    "temperature_c": "C",
    "humidity_pct": "%",
    "vibration_mm": "mm",
}

DEVICE_COLUMN = Column(
    "device",
    ColumnKind.TEXT,
    aliases=("device_id", "device_name", "stack", "station", "logger", "设备", "设备编号"),
    blank_ok=True,
    names_series=True,
)
_COLUMNS = (
    DEVICE_COLUMN,
    Column("pulley_ratio", ColumnKind.NUMBER, aliases=("ratio", "传动比"), blank_ok=True),
    Column("anchor_distance_m", ColumnKind.NUMBER, blank_ok=True, unit="m"),
    Column("min_length_mm", ColumnKind.NUMBER, blank_ok=True, unit="mm", typical=(10, 10_000)),
    Column("min_temperature_c", ColumnKind.NUMBER, blank_ok=True, unit="C"),
    Column("expansion_per_k", ColumnKind.NUMBER, required=False, aliases=("expansion",)),
    Column("max_length_mm", ColumnKind.NUMBER, required=False, unit="mm"),
    Column("line", ColumnKind.TEXT, required=False, aliases=("线路",)),
    Column("km", ColumnKind.NUMBER, required=False, aliases=("chainage", "里程", "公里标"), unit="km"),
    Column("mast", ColumnKind.TEXT, required=False, aliases=("支柱", "支柱号")),
    Column("wire", ColumnKind.TEXT, required=False),
    Column("tension_length", ColumnKind.TEXT, required=False, aliases=("锚段", "锚段号")),
    Column("tensioner", ColumnKind.TEXT, required=False, aliases=("tensioner_type", "补偿装置")),
    Column("strung", ColumnKind.DATE, required=False, aliases=("date_strung", "strung_on", "架线日期")),
    Column("board", ColumnKind.TEXT, required=False),
    Column("channel", ColumnKind.NUMBER, required=False),
    Column("fields", ColumnKind.TEXT, required=False),
)
_NAMES = {column.name for column in _COLUMNS}
_TENSIONER_WORDS = dict(zip((*TENSIONERS, "滑轮", "棘轮", "弹簧"), TENSIONERS * 2, strict=True))
_POSSIBLE = {
    "pulley_ratio": (1, 10),
    "anchor_distance_m": (10, 3000),
    "min_length_mm": (0, 10_000),
    "min_temperature_c": (-70, 50),
    "expansion_per_k": (1e-6, 1e-4),
    "max_length_mm": (100, 20_000),
}

_Temperature = TypeVar("_Temperature", float, np.ndarray)


@dataclass(frozen=True)
class Site:
    device: str
    pulley_ratio: float
    anchor_distance_m: float
    min_length_mm: float
    min_temperature_c: float
    expansion_per_k: float = COPPER_EXPANSION_PER_K
    max_length_mm: float | None = None
    line: str | None = None
    km: float | None = None
    mast: str | None = None
    wire: str | None = None
    tension_length: str | None = None
    tensioner: str | None = None  # one of TENSIONERS
    strung: date | None = None  # when the wire was new
    board: str | None = None
    channel: int | None = None  # the board's input, from 1
    fields: str | None = None  # how a logger names its values: see `parse_fields`
    other: Mapping[str, str] = field(default_factory=dict, hash=False)  # further columns, by header

    def __post_init__(self) -> None:
        check_device_name(self.device)
        for name, (low, high) in _POSSIBLE.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(
                    f"{self.device}: {name} is {value:g}, outside {low:g} to {high:g}. Is it in another unit?"
                )
        if self.max_length_mm is not None and self.max_length_mm <= self.min_length_mm:
            raise InputError(f"{self.device}: max_length_mm must be more than min_length_mm")
        if self.tensioner not in (None, *TENSIONERS):
            raise InputError(
                f"{self.device}: tensioner is {str(self.tensioner)[:60]!r}, not {' or '.join(TENSIONERS)}"
            )
        if self.channel is not None and self.channel not in CHANNELS:
            raise InputError(
                f"{self.device}: channel is {self.channel:g}, not {CHANNELS[0]} to {CHANNELS[-1]}"
            )
        if self.board is not None:
            check_device_name(self.board)

    def check_texts(self) -> None:
        """For new input. Earlier releases stored text of any length, and that must still open."""
        if len(self.other) > MAX_OTHER_COLUMNS:
            raise InputError(f"{self.device} has over {MAX_OTHER_COLUMNS} further columns")
        if taken := [name for name in self.other if name in _NAMES or not name.strip()]:
            raise InputError(f"{self.device}: a further column cannot be named {taken[0]!r}")
        texts = [
            (name, getattr(self, name), MAX_LABEL_CHARACTERS)
            for name in ("line", "mast", "wire", "tension_length")
        ]
        texts += [("a header", name, MAX_LABEL_CHARACTERS) for name in self.other]
        texts += [
            (name, text, MAX_OTHER_CHARACTERS) for name, text in {**self.other, "fields": self.fields}.items()
        ]
        for name, text, limit in texts:
            if text and len(text) > limit:
                raise InputError(
                    f"{self.device}: {name} has {len(text):,} characters; the limit is {limit:,}"
                )
            if text and any(
                unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in text
            ):
                raise InputError(f"{self.device}: {name} holds a line break or another control character")
        parse_fields(self.fields)

    def columns(self) -> dict[str, Any]:
        """The site's row of a SITES table."""
        return {name: value for name, value in vars(self).items() if name != "other"} | dict(self.other)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"strung": self.strung and self.strung.isoformat(), "other": dict(self.other)}

    @classmethod
    def from_json(cls, description: Mapping[str, Any]) -> "Site":
        strung = description.get("strung")
        return cls(**{**description, "strung": strung and date.fromisoformat(strung)})

    @property
    def ground_mm(self) -> float:
        """A length and its height above the ground add up to this."""
        return self.max_length_mm or ASSUMED_GROUND_MM

    @property
    def slope_mm_per_k(self) -> float:
        return self.pulley_ratio * self.anchor_distance_m * 1000 * self.expansion_per_k

    def length_mm(self, temperature_c: _Temperature) -> _Temperature:
        """From pulley to weights, for a healthy wire at this temperature (Eq. 1 of Li et al., 2024)."""
        return self.min_length_mm + self.slope_mm_per_k * (temperature_c - self.min_temperature_c)


def check_device_name(name: str) -> str:
    """Return the name if it is safe in a topic, a file name and an AT command."""
    if not re.fullmatch(r"(?=.{1,64}\Z)[^\W_](?: ?[\w.-])*", name):
        raise InputError(
            f"{name[:80]!r} cannot name a device: use up to 64 letters, digits, '-', '_', '.' and spaces, "
            "starting with a letter or digit"
        )
    return name


def parse_fields(text: str | None) -> dict[str, str]:
    """`displacement_mm=d (cm); temperature_c=t` gives a logger's names for our values, with any units."""
    fields = {}
    for pair in filter(str.strip, (text or "").split(";")):
        name, _, theirs = map(str.strip, pair.partition("="))
        if name not in _FIELD_UNITS or not squash(theirs.partition("(")[0]):
            raise InputError(
                f"fields: write NAME=FIELD; NAME=FIELD, with names among {', '.join(_FIELD_UNITS)}"
            )
        if unit := theirs.partition("(")[2].rstrip(")"):
            if name == "time" and not isinstance(zone_in(unit), int):
                raise InputError(
                    f"fields: the zone of the time must be an offset such as UTC+8, not {unit!r}"
                )
            if name != "time" and not convertible(unit, _FIELD_UNITS[name]):
                raise InputError(f"fields: {name} cannot be converted from {unit!r}")
        fields[name] = theirs
    return fields


def sites_frame(sites: Iterable[Site]) -> pl.DataFrame:
    """The SITES table, with the further columns and without those that no site fills."""
    frame = pl.DataFrame([site.columns() for site in sites], infer_schema_length=None)
    return pl.DataFrame([column for column in frame if column.count()])


def with_further_columns(frame: pl.DataFrame, sites: Sequence[Site]) -> pl.DataFrame:
    """Add to each row the further columns of the site that its `device` names."""
    taken = {squash(name) for name in frame.columns}
    added = [
        frame["device"]
        .replace_strict(
            {site.device: site.other.get(name) for site in sites}, default=None, return_dtype=pl.String
        )
        .alias(f"{name} of the site" if squash(name) in taken else name)
        for name in dict.fromkeys(name for site in sites for name in site.other)
    ]
    return frame.hstack(added)


def read_sites(
    path: Path | str, options: TableOptions | None = None, known: Mapping[str, Site] | None = None
) -> dict[str, Site]:
    """A site among `known` keeps its values in the columns that the table lacks."""
    columns = [replace(c, required=False) if known and c is not DEVICE_COLUMN else c for c in _COLUMNS]
    table = read_table(path, columns, options and options.of("sites"), keep_other="text")
    lacking = [column.name for column in _COLUMNS if column.name not in table.columns]
    for header in sorted(set(table.columns) - _NAMES):
        for name in difflib.get_close_matches(plain_name(header), lacking, 1, cutoff=0.82):
            _log.warning(
                "%s: %r is kept as a further column. If it is %s, correct its spelling", path, header, name
            )
    sites: dict[str, Site] = {}
    for row in table.iter_rows(named=True):
        try:
            site = _site_of_row(row, (known or {}).get(row["device"]))
            if sites.setdefault(site.device, site) != site:
                raise InputError(f"{site.device} has two rows that differ")
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return dict(sorted(sites.items()))


def _site_of_row(row: dict[str, Any], earlier: Site | None) -> Site:
    given = {column.name: row.pop(column.name) for column in _COLUMNS if column.name in row}
    values = (vars(earlier) if earlier else {}) | given
    if blank := [column.name for column in _COLUMNS if column.required and values.get(column.name) is None]:
        advice = "" if blank[0] in given else f". Name its column with --column {blank[0]}=HEADER"
        raise InputError(f"{(given['device'] or 'a row')[:80]} has no {', '.join(blank)}{advice}")
    for word, tensioner in _TENSIONER_WORDS.items():
        if word in squash(given.get("tensioner") or ""):
            values["tensioner"] = tensioner
    if given.get("channel") in CHANNELS:
        values["channel"] = int(given["channel"])
    # A further column is the same one however its header is spelt this time. A cell may have wrapped lines.
    other = dict(earlier.other) if earlier else {}
    spellings = {squash(name): name for name in other}
    for header, text in row.items():
        name = spellings.get(squash(header), header)
        other[name] = text and re.sub(r"\s*[\t\r\n]\s*", " ", text)
    values["other"] = {name: text for name, text in other.items() if text}
    site = Site(**{name: value for name, value in values.items() if value is not None})
    site.check_texts()
    return site

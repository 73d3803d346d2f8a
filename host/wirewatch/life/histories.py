"""Inspections and repairs, read and arranged into lives: what one asset did between two repairs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import time
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from wirewatch.durations import DAY_S
from wirewatch.errors import InputError
from wirewatch.life.assets import named_by
from wirewatch.tables import Column, ColumnKind, TableOptions, read_table
from wirewatch.tables.headers import plain_name

_log = logging.getLogger(__name__)

_MICROSECONDS_PER_DAY = DAY_S * 1e6
_ASSET = Column("asset", ColumnKind.TEXT, aliases=("mast", "pillar", "pole", "支柱号"), names_series=True)
_TIME = Column("time", ColumnKind.TIME_OR_NUMBER, aliases=("date", "timestamp", "cycle", "日期", "时间"))
_RUL = Column("rul", ColumnKind.NUMBER, False, ("rul_days", "remaining_life", "remaining_useful_life"))


def read_inspections(path: Path | str, options: TableOptions | None = None) -> pl.DataFrame:
    """Read `asset`, `time`, `rul` if it is there, and every other column under a lower-case name."""
    return _read(path, (options or TableOptions()).of("inspections"), [_TIME, _RUL], "typed")


def read_repairs(path: Path | str, options: TableOptions | None = None) -> pl.DataFrame:
    """Read `asset`, `time`, and the other columns as text, since they may be part of an asset's name."""
    return _read(path, (options or TableOptions()).of("repairs"), [_TIME], "text")


def _read(path: Path | str, options: TableOptions, columns: list[Column], others: Any) -> pl.DataFrame:
    """`--column asset=TRACK+MAST` names an asset by several columns. Times keep the user's zone."""
    *first, last = options.columns.get("asset", "").split("+")
    parts = {f"part {number} of the asset": header for number, header in enumerate(first, 1)}
    options = replace(options, columns={**options.columns, **parts, "asset": last}) if parts else options
    columns = [_ASSET, *columns, *(Column(name, ColumnKind.TEXT) for name in parts)]
    table = read_table(path, columns, options, keep_other=others, allow_empty=others == "text")
    if others == "text":
        renamed = {plain_name(header): name for name, header in options.columns.items()}
        names = {renamed.get(plain_name(h), plain_name(h)): h for h in table.columns[2 + len(parts) :]}
        table = table.select(*parts, **names | {"asset": "asset", "time": "time"})
    local = cs.datetime().dt.convert_time_zone(options.time_zone or "UTC")
    return named_by(table, list(parts), "table").with_columns(local)


@dataclass(frozen=True)
class Histories:
    """One row for each inspection, by asset and then by time."""

    assets: np.ndarray  # names
    asset: np.ndarray  # index into `assets`
    time: np.ndarray  # days since 1970 if `dated`
    dated: bool
    zone: str  # in which a repair may be dated without a time of day
    names: list[str]
    values: np.ndarray  # [row, measurement], NaN where missing
    starts: np.ndarray  # the first inspection of a life
    left: np.ndarray  # time to the next repair, NaN where unknown
    censored: np.ndarray  # no repair followed, so `left` is only a lower bound
    naming: list[str]  # the columns that are part of an asset's name
    last_repair: np.ndarray  # of each asset; NaN if it has none

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def first_row(self) -> np.ndarray:
        """For each row, the row that began its life."""
        return np.maximum.accumulate(np.where(self.starts, np.arange(len(self)), 0))

    @cached_property
    def position(self) -> np.ndarray:
        return np.arange(len(self)) - self.first_row

    @cached_property
    def age(self) -> np.ndarray:
        return self.time - self.time[self.first_row]

    @cached_property
    def last_rows(self) -> np.ndarray:
        """Each asset's latest inspection."""
        return np.flatnonzero(np.r_[np.diff(self.asset) != 0, True])

    @property
    def new_asset(self) -> np.ndarray:
        return np.r_[True, np.diff(self.asset) != 0]

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.left) & ~self.censored

    def take(self, rows: np.ndarray) -> "Histories":
        fields = ("asset", "time", "values", "starts", "left", "censored")
        return replace(self, **{field: getattr(self, field)[rows] for field in fields})

    def running_sum(self, values: np.ndarray, decay: float = 1.0) -> np.ndarray:
        """Sum each life up to each row. An older row counts `decay` times as much as the next."""
        sums = values.astype(float)
        for rows in self._rows_by_position[1:]:
            sums[rows] += decay * sums[rows - 1]
        return sums

    def as_given(self, times: np.ndarray) -> pl.Series:
        """Times as the user gave them: dates or numbers."""
        if not self.dated:
            return pl.Series(times)
        microseconds = np.round(times * _MICROSECONDS_PER_DAY, -3).astype(np.int64)
        return pl.Series(microseconds).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(self.zone)

    @cached_property
    def _rows_by_position(self) -> list[np.ndarray]:
        return np.split(np.argsort(self.position, kind="stable"), np.cumsum(np.bincount(self.position))[:-1])


def arrange(inspections: pl.DataFrame, names: list[str], naming: Sequence[str] = ()) -> Histories:
    """Sort the inspections, with one life for each asset. Rows of one asset and time are averaged."""
    if missing := [name for name in names if name not in inspections.columns]:
        raise InputError(
            f"the inspections lack {', '.join(missing)}, which the model was trained on. "
            f"If it has another header here, give --column {missing[0]}=HEADER"
        )
    numeric = names + ["rul"] * ("rul" in inspections.columns)
    for column in inspections.select(numeric):
        if column.count() and not column.dtype.is_numeric():
            raise InputError(f"column {column.name} holds text where numbers are needed")
    numbers = pl.col(numeric).cast(pl.Float64)
    keys = _keys(inspections, "inspections", list(naming))
    rows = inspections.select(*keys, pl.when(numbers.is_finite()).then(numbers))
    if repeats := keys.height - keys.n_unique():
        _log.warning("%d rows repeat an asset and time, and are averaged", repeats)
        rows = rows.unique(maintain_order=True).group_by("asset", "time").mean()
    rows = rows.sort("asset", "time")
    asset = rows["asset"].rle_id().to_numpy().astype(int)
    return Histories(
        assets=rows["asset"].unique(maintain_order=True).to_numpy(),
        asset=asset,
        time=rows["time"].to_numpy(),
        dated=inspections["time"].dtype.is_temporal(),
        zone=getattr(inspections["time"].dtype, "time_zone", None) or "UTC",
        names=names,
        values=rows.select(names).to_numpy(order="c"),
        starts=np.r_[True, np.diff(asset) != 0],
        left=rows["rul"].to_numpy() if "rul" in rows.columns else np.full(rows.height, np.nan),
        censored=np.zeros(rows.height, bool),
        naming=list(naming),
        last_repair=np.full(asset.max() + 1, np.nan),
    )


def split_at_repairs(histories: Histories, repairs: pl.DataFrame) -> Histories:
    """Start a life after each repair, and label every inspection with the time to the next."""
    records = _repairs_of(histories, repairs)
    times = records["repair"].to_numpy()
    if histories.dated:
        # A repair with no time of day follows that day's inspection, which is what prompts it.
        is_day = (histories.as_given(times).dt.time() == time()).to_numpy()
        records = records.with_columns(time=times + is_day * (1 - 1e-6)).sort("time")
    rows = pl.DataFrame({"asset": histories.asset, "time": histories.time})
    following = rows.join_asof(records, on="time", by="asset", strategy="forward", check_sortedness=False)
    repair, last_repair = following["repair"].to_numpy(), histories.last_repair.copy()
    np.fmax.at(last_repair, records["asset"].to_numpy(), records["repair"].to_numpy())
    censored = np.isnan(repair)
    ends = np.where(censored, _watched_until(histories, times), repair)
    return replace(
        histories,
        starts=histories.new_asset | np.r_[True, np.diff(np.nan_to_num(repair, nan=-1e300)) != 0],
        left=np.maximum(ends - histories.time, 0),
        censored=censored,
        last_repair=last_repair,
    )


def split_where_rul_restarts(histories: Histories) -> Histories:
    """Start a life where `rul` ran out or leapt up, as it does at a repair."""
    left = histories.left
    if (left < 0).any():
        asset = histories.assets[histories.asset[np.argmax(left < 0)]]
        raise InputError(f"rul is negative for asset {asset}; leave the cell empty where it is unknown")
    steps, gaps = np.diff(left), np.diff(histories.time)
    falling = (steps < 0) & ~histories.new_asset[1:]
    if not falling.any():
        return histories
    leapt = (steps > np.median(-steps[falling])) & (left[1:] > 2 * left[:-1])
    ran_out = (time_per_rul(histories) == 1) & (left[:-1] < gaps) & (left[1:] != 0)
    return replace(histories, starts=histories.new_asset | np.r_[True, leapt | ran_out])


def time_per_rul(histories: Histories) -> float:
    """How much time passes while the life left falls by one."""
    steps, gaps = np.diff(histories.left), np.diff(histories.time)
    falling = (steps < 0) & ~histories.starts[1:]
    ratio = float(np.median(-gaps[falling] / steps[falling])) if falling.any() else 1
    return 1 if abs(ratio - 1) < 0.1 else ratio


def _keys(table: pl.DataFrame, what: str, naming: list[str]) -> pl.DataFrame:
    for name in ("asset", "time"):
        if name not in table.columns or table[name].has_nulls():
            raise InputError(f"every row of the {what} needs its {name}")
    table, time = named_by(table, naming, what), table["time"]
    if time.dtype.is_temporal():
        time = time.dt.epoch("us") / _MICROSECONDS_PER_DAY
    elif time.len() and not time.dtype.is_numeric():
        raise InputError(f"the times of the {what} are neither dates nor numbers")
    return pl.DataFrame({"asset": table["asset"].cast(pl.String), "time": time.cast(pl.Float64)})


def _repairs_of(histories: Histories, repairs: pl.DataFrame) -> pl.DataFrame:
    if repairs.height and repairs["time"].dtype.is_temporal() != histories.dated:
        raise InputError("the inspections and the repairs must both be timed by dates, or both by numbers")
    index = {name: number for number, name in enumerate(histories.assets)}
    keys = _keys(repairs, "repairs", histories.naming)
    if uninspected := sorted(set(keys["asset"]) - set(index)):
        # A spreadsheet drops leading zeros, and people vary case; ignoring such a repair would mislabel.
        spellings = {name.casefold().lstrip("0"): name for name in index}
        for name in uninspected:
            if alike := spellings.get(name.casefold().lstrip("0")):
                raise InputError(f"asset {name!r} of the repairs is spelled {alike!r} in the inspections")
        if histories.naming and len(uninspected) == keys["asset"].n_unique():
            raise InputError(f"no repair is of an inspected asset: compare {name!r} with {min(index)!r}")
        _log.warning("%d repaired assets were never inspected, such as %r", len(uninspected), uninspected[0])
    numbered = keys["asset"].replace_strict(index, default=None, return_dtype=pl.Int64)
    return keys.with_columns(asset=numbered, repair="time").drop_nulls().sort("time")


def _watched_until(histories: Histories, repair_times: np.ndarray) -> np.ndarray:
    """For each row, the last time at which a repair of its asset would have been recorded."""
    last = histories.time[histories.last_rows]
    gaps = np.diff(histories.time)[~histories.new_asset[1:]]
    # An asset that dropped out of the inspections may have dropped out of the repair records too.
    in_last_round = last >= last.max() - (np.median(gaps) if len(gaps) else np.inf)
    ends = np.where(in_last_round, np.maximum(last, repair_times.max(initial=-np.inf)), last)
    return ends[histories.asset]

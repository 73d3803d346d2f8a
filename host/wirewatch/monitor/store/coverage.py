"""How many readings the sites have in a period, and their extremes. All sites are read at once.

Whole days come from the daily totals, and whole hours from the hourly summaries. Single readings are
read only for a part of an hour, and from the first hour that the journal has a part of.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.monitor.store import packing
from wirewatch.monitor.store.schema import blocks, days, hours, journal

SitePeriod = tuple[int, int, int]  # a site's id, a start, and an end that is left out


class Coverage(NamedTuple):
    """A site's readings in a period. All but the first value are worked out from its hours."""

    readings: int = 0
    hours_with_readings: int = 0
    first_s: int | None = None
    last_s: int | None = None
    deviation_sum_mm: float = 0  # of filtered less expected
    deviation_hours: int = 0
    lowest_mm: float | None = None  # filtered
    highest_mm: float | None = None

    @property
    def deviation_mm(self) -> float | None:
        return self.deviation_sum_mm / self.deviation_hours if self.deviation_hours else None


class _Part(NamedTuple):
    """A part of a period, and the table that it is read from."""

    table: sa.Table
    start_s: int
    end_s: int


_DEVIATION = hours.c.filtered_mm - hours.c.expected_mm
# In the order of a Coverage.
_TOTALS = {
    hours: (
        *(sa.func.sum(hours.c["count"]), sa.func.count()),
        *(sa.func.min(hours.c.time_s), sa.func.max(hours.c.time_s)),
        *(sa.func.coalesce(sa.func.sum(_DEVIATION), 0), sa.func.count(_DEVIATION)),
        *(sa.func.min(hours.c.filtered_mm), sa.func.max(hours.c.filtered_mm)),
    ),
    days: (
        *(sa.func.sum(days.c.readings), sa.func.sum(days.c.hours_with_readings)),
        *(sa.func.min(days.c.first_s), sa.func.max(days.c.last_s)),
        *(sa.func.sum(days.c.deviation_sum_mm), sa.func.sum(days.c.deviation_hours)),
        *(sa.func.min(days.c.lowest_mm), sa.func.max(days.c.highest_mm)),
    ),
}


def _is_wanted(table: sa.Table) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.time_s >= sa.bindparam("start"), table.c.time_s < sa.bindparam("end"))


_DAY = hours.c.time_s - hours.c.time_s % sa.literal_column(str(DAY_S))
_FORGET_DAYS = days.delete().where(days.c.site_id == sa.bindparam("site"), _is_wanted(days))
_ADD_DAYS = days.insert().from_select(
    ["site_id", "time_s", *Coverage._fields],
    sa.select(hours.c.site_id, _DAY, *_TOTALS[hours])
    .where(hours.c.site_id == sa.bindparam("site"), _is_wanted(hours))
    .group_by(hours.c.site_id, _DAY),
)
_SITE_IDS: sa.BindParameter[int] = sa.bindparam("sites", type_=sa.Integer, expanding=True)


def total_days(connection: sa.Connection, site_id: int, first_s: int, last_s: int) -> None:
    """Call this when a site's hourly summaries from `first_s` to `last_s` have changed."""
    span = {"site": site_id, "start": _floor(first_s, DAY_S), "end": _floor(last_s, DAY_S) + DAY_S}
    connection.execute(_FORGET_DAYS, span)
    connection.execute(_ADD_DAYS, span)


def read_coverage(connection: sa.Connection, periods: Sequence[SitePeriod]) -> list[Coverage]:
    """One for each period. The connection must see the database as it stood at one instant."""
    entries = connection.execute(sa.select(journal.c.site_id, journal.c.readings).order_by(journal.c.id))
    recent = _Readings.unpack(entries.all())
    journal_hours = recent.hours_by_site()
    parts_of_periods, sites_of_parts = [], defaultdict(set)
    for site_id, start_s, end_s in periods:
        later_s = (hour_s for hour_s in journal_hours[site_id] if hour_s + HOUR_S > start_s)
        parts = _split(start_s, end_s, min(next(later_s, end_s), end_s))
        parts_of_periods.append((site_id, parts))
        for part in parts:
            sites_of_parts[part].add(site_id)
    found = {part: _read(connection, part, sorted(ids), recent) for part, ids in sites_of_parts.items()}
    return [
        _combined([found[part][site_id] for part in parts if site_id in found[part]])
        for site_id, parts in parts_of_periods
    ]


def _floor(time_s: int, step_s: int) -> int:
    return time_s - time_s % step_s


@lru_cache(maxsize=64)
def _split(start_s: int, end_s: int, summarised_until_s: int) -> tuple[_Part, ...]:
    """In time order."""
    first_hour_s = min(_floor(start_s + HOUR_S - 1, HOUR_S), end_s)
    last_hour_s = max(_floor(summarised_until_s, HOUR_S), first_hour_s)
    first_day_s = min(_floor(first_hour_s + DAY_S - 1, DAY_S), last_hour_s)
    last_day_s = max(_floor(last_hour_s, DAY_S), first_day_s)
    edges_s = (start_s, first_hour_s, first_day_s, last_day_s, last_hour_s, end_s)
    parts = map(_Part, (blocks, hours, days, hours, blocks), edges_s, edges_s[1:])
    return tuple(part for part in parts if part.start_s < part.end_s)


def _read(
    connection: sa.Connection, part: _Part, site_ids: list[int], recent: "_Readings"
) -> dict[int, Sequence]:
    """Each site's values in the order of a Coverage. A site with no readings is left out."""
    table = part.table
    query = sa.select(table.c.site_id).where(table.c.site_id.in_(_SITE_IDS), _is_wanted(table))
    span = {"sites": site_ids, "start": _floor(part.start_s, HOUR_S), "end": part.end_s}
    if table is not blocks:
        rows = connection.execute(query.add_columns(*_TOTALS[table]).group_by(table.c.site_id), span)
        return {row[0]: row[1:] for row in rows.all()}
    rows = connection.execute(query.add_columns(blocks.c.readings), span)
    merged = _Readings.unpack([(site_id, packing.decompress(block)) for site_id, block in rows.all()])
    return merged.totals_with(recent, site_ids, part.start_s, part.end_s)


def _combined(parts: list[Sequence]) -> Coverage:
    """`parts` are in time order."""
    if not parts:
        return Coverage()
    readings = hour_count = deviation_hours = sum_mm = 0
    lowest_mm, highest_mm = math.inf, -math.inf
    for part_readings, part_hours, _, _, part_sum_mm, part_deviation_hours, low_mm, high_mm in parts:
        readings, hour_count = readings + part_readings, hour_count + part_hours
        sum_mm, deviation_hours = sum_mm + part_sum_mm, deviation_hours + part_deviation_hours
        if low_mm is not None and not math.isnan(low_mm):
            lowest_mm, highest_mm = min(lowest_mm, low_mm), max(highest_mm, high_mm)
    extremes_mm = (lowest_mm, highest_mm) if lowest_mm <= highest_mm else (None, None)
    return Coverage(readings, hour_count, parts[0][2], parts[-1][3], sum_mm, deviation_hours, *extremes_mm)


class _Readings(NamedTuple):
    """Those columns of several sites' readings that a Coverage needs."""

    site_id: np.ndarray
    time_s: np.ndarray
    is_believed: np.ndarray
    filtered_mm: np.ndarray
    expected_mm: np.ndarray

    @classmethod
    def unpack(cls, entries: Sequence[Sequence]) -> "_Readings":
        counts = [len(data) // packing.PACKED_BYTES for _, data in entries]
        site_ids = np.array([site_id for site_id, _ in entries], np.int64).repeat(counts)
        return cls(site_ids, *packing.unpack_curves(b"".join(data for _, data in entries)))

    def hours_by_site(self) -> dict[int, list[int]]:
        """The start of each hour that has a reading, in order."""
        found = defaultdict(list)
        keys = self.site_id << 32 | self.time_s // HOUR_S
        for key in np.unique(keys[_starts(keys)]).tolist():
            found[key >> 32].append((key & 0xFFFFFFFF) * HOUR_S)
        return found

    def totals_with(
        self, recent: "_Readings", site_ids: list[int], start_s: int, end_s: int
    ) -> dict[int, Sequence]:
        """Count as the journal will be merged: a time's first reading stays, unless it is not believed."""
        is_wanted = np.isin(recent.site_id, site_ids)
        both = _Readings(*(np.append(own, more[is_wanted]) for own, more in zip(self, recent, strict=True)))
        rows = np.flatnonzero((both.time_s >= start_s) & (both.time_s < end_s))
        keys = both.site_id[rows] << 32 | both.time_s[rows]
        order = np.argsort(keys << 1 | ~both.is_believed[rows], kind="stable")
        rows = rows[order[_starts(keys[order])]]
        if not len(rows):
            return {}
        site_id, hour = both.site_id[rows], both.time_s[rows] // HOUR_S
        starts = _starts(site_id << 32 | hour)
        filtered_mm, expected_mm = (_means(curve[rows], starts) for curve in both[3:])
        deviation_mm, hour_s = filtered_mm - expected_mm, hour[starts] * HOUR_S
        columns = (
            *((np.add, np.diff(starts, append=len(rows))), (np.add, np.ones(len(starts), int))),
            *((np.minimum, hour_s), (np.maximum, hour_s)),
            *((np.add, np.nan_to_num(deviation_mm)), (np.add, np.isfinite(deviation_mm).astype(int))),
            *((np.fmin, filtered_mm), (np.fmax, filtered_mm)),
        )
        firsts = _starts(site_id[starts])
        totals = (operation.reduceat(column, firsts).tolist() for operation, column in columns)
        return dict(zip(site_id[starts][firsts].tolist(), zip(*totals, strict=True), strict=True))


def _starts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts."""
    return np.flatnonzero(np.diff(keys, prepend=-1))


def _means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    is_known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.where(is_known, values, 0), starts) / np.add.reduceat(is_known, starts)

"""Stored readings.

Arrivals are appended to the journal, which costs the same whatever their order. They are merged later
into one compressed block and one summary for each site and hour. Queries read both.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import sqlalchemy as sa

from wirewatch.durations import HOUR_S
from wirewatch.monitor.store import packing
from wirewatch.monitor.store.coverage import Coverage, SitePeriod, read_coverage, total_days
from wirewatch.monitor.store.database import Database, upsert
from wirewatch.monitor.store.packing import END_OF_TIME_S, PACKED_BYTES, SERIES
from wirewatch.monitor.store.schema import blocks, hours, journal, sites

# A chart that needs no finer a step than this is drawn from the hourly summaries.
_COARSE_STEP_S = 600
_SERIES_NAMES = SERIES.names or ()
_Times = TypeVar("_Times", int, np.ndarray)


def _in_span(table: sa.Table, *names: str) -> sa.Select:
    return (
        sa.select(*(table.c[name] for name in names))
        .where(table.c.site_id == sa.bindparam("site"))
        .where(table.c.time_s >= sa.bindparam("start"), table.c.time_s < sa.bindparam("end"))
        .order_by(table.c.time_s)
    )


_BLOCKS = _in_span(blocks, "readings")
_HOURS = _in_span(hours, *_SERIES_NAMES)
_HOUR_TIMES = _in_span(hours, "time_s")
_OF_SITE = journal.c.site_id == sa.bindparam("site")
_JOURNAL = sa.select(journal.c.readings).where(_OF_SITE).order_by(journal.c.id)
_JOURNAL_SIZE = sa.select(sa.func.count(), sa.func.sum(sa.func.length(journal.c.readings))).where(_OF_SITE)
_BLOCK_BEFORE = (
    sa.select(blocks.c.time_s, blocks.c.readings)
    .where(blocks.c.site_id == sa.bindparam("site"), blocks.c.time_s < sa.bindparam("end"))
    .order_by(blocks.c.time_s.desc())
    .limit(1)
)
_BLOCK_EXTENT = sa.select(
    *(
        sa.select(extreme(blocks.c.time_s))
        .where(blocks.c.site_id == sa.bindparam("site"), blocks.c.time_s >= sa.bindparam("start"))
        .scalar_subquery()
        for extreme in (sa.func.min, sa.func.max)
    )
)
_EMPTY_JOURNAL = journal.delete().where(_OF_SITE)


class ReadingHistory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def readings(self, site_id: int, start_s: int = 0, end_s: int = END_OF_TIME_S) -> np.ndarray:
        """The STORED readings from `start_s` up to but excluding `end_s`, in time order."""
        with self._database.reading() as connection:
            return read(connection, site_id, start_s, end_s)

    def span(self, site_id: int) -> tuple[int, int] | None:
        """Whole hours that enclose all of a site's readings."""
        with self._database.reading() as connection:
            times = _journal(connection, site_id)["time_s"].tolist()
            for extreme in (sa.func.min, sa.func.max):
                query = sa.select(extreme(hours.c.time_s)).where(hours.c.site_id == site_id)
                times += [time_s for time_s in connection.scalars(query) if time_s is not None]
        return (_hour(min(times)), _hour(max(times)) + HOUR_S) if times else None

    def sites_read_before(self, time_s: int) -> set[int]:
        """Going by the hourly summaries, which imported history has at once."""
        earlier = sa.exists().where(hours.c.site_id == sites.c.id, hours.c.time_s < time_s)
        with self._database.reading() as connection:
            return set(connection.scalars(sa.select(sites.c.id).where(earlier)))

    def series(
        self, site_id: int, start_s: int, end_s: int, max_points: int = 2000
    ) -> tuple[int, np.ndarray]:
        """Return a step and about `max_points` SERIES rows at most. A step of 0 means single readings."""
        with self._database.reading() as connection:
            recent = _journal(connection, site_id)
            hourly = _hourly(connection, site_id, recent, start_s, end_s)
            if not len(hourly):
                return 0, hourly
            first_s, last_s = int(hourly["time_s"][0]), int(hourly["time_s"][-1])
            step_s = math.ceil((min(end_s, last_s + HOUR_S) - max(start_s, first_s)) / max_points)
            if step_s < _COARSE_STEP_S or hourly["count"].sum() <= max_points:
                stored = _with_merged(connection, site_id, recent, first_s, last_s + HOUR_S)
                if len(stored) >= hourly["count"].sum():  # or else retention has deleted some
                    raw = packing.to_series(_between(stored, start_s, end_s))
                    return (0, raw) if len(raw) <= max_points else (step_s, packing.summarise(raw, step_s))
        step_s = max(1, math.ceil(step_s / HOUR_S)) * HOUR_S
        return step_s, packing.summarise(hourly, step_s)

    def coverage(self, periods: Sequence[SitePeriod]) -> list[Coverage]:
        with self._database.snapshot() as connection:
            return read_coverage(connection, periods)


def read(connection: sa.Connection, site_id: int, start_s: int, end_s: int) -> np.ndarray:
    # The journal first: what is merged between the two queries is then seen twice, not missed.
    return _with_merged(connection, site_id, _journal(connection, site_id), start_s, end_s)


def latest(connection: sa.Connection, site_id: int) -> np.ndarray:
    """The site's newest believed STORED reading, or none."""
    recent, merged, before_s = _journal(connection, site_id), np.empty(0, packing.STORED), END_OF_TIME_S
    while not len(merged) and (
        row := connection.execute(_BLOCK_BEFORE, {"site": site_id, "end": before_s}).first()
    ):
        merged, before_s = packing.believed(packing.unpack(packing.decompress(row.readings))), row.time_s
    return packing.in_order(np.concatenate([merged, packing.believed(recent)]))[-1:]


def newest_times(connection: sa.Connection, site_ids: Iterable[int]) -> dict[int, int]:
    """0 for a site with no readings."""
    return {site_id: int(latest(connection, site_id)["time_s"].max(initial=0)) for site_id in site_ids}


def read_hours_of(connection: sa.Connection, site_id: int, times_s: np.ndarray) -> np.ndarray:
    """The believed readings of the hours that hold these times, and the whole journal, in no order."""
    recent = _journal(connection, site_id)
    return packing.believed(np.concatenate([_blocks_at(connection, site_id, times_s), recent]))


def extent_after(connection: sa.Connection, after_s: Mapping[int, int]) -> tuple[int, int] | None:
    """Times that enclose the readings which these sites have after a time of their own, if any may exist."""
    edges_s = []
    for site_id, time_s in after_s.items():
        recent_s = _journal(connection, site_id)["time_s"]
        edges_s += [
            int(extreme(later_s)) for extreme in (min, max) if len(later_s := recent_s[recent_s > time_s])
        ]
        first_s, last_s = connection.execute(
            _BLOCK_EXTENT, {"site": site_id, "start": _hour(time_s + 1)}
        ).one()
        if first_s is not None:
            edges_s += [max(first_s, time_s + 1), last_s + HOUR_S - 1]
    return (min(edges_s), max(edges_s)) if edges_s else None


def journal_size(connection: sa.Connection, site_id: int) -> tuple[int, int]:
    """In entries, and in readings."""
    entries, size_bytes = connection.execute(_JOURNAL_SIZE, {"site": site_id}).one()
    return entries, (size_bytes or 0) // PACKED_BYTES


def merge_journal(connection: sa.Connection, site_id: int) -> None:
    """Move a site's journal into its blocks."""
    recent = packing.in_order(_journal(connection, site_id))
    if not len(recent):
        return
    connection.execute(_EMPTY_JOURNAL, {"site": site_id})
    merge(connection, site_id, recent)


def merge(connection: sa.Connection, site_id: int, recent: np.ndarray) -> np.ndarray:
    """Add sorted STORED readings to a site's blocks. Return the times of those that were new."""
    merged = _blocks_at(connection, site_id, recent["time_s"])
    summarised = connection.scalars(_HOUR_TIMES, _span_of(site_id, recent)).all()
    # An hour whose readings retention has deleted keeps its summary.
    expired = list(set(summarised) - set(_hour(merged["time_s"]).tolist()))
    is_repeat = np.isin(recent["time_s"], packing.believed(merged)["time_s"])
    new = ~is_repeat & ~np.isin(_hour(recent["time_s"]), expired)
    if new.any():
        write_hours(connection, site_id, packing.in_order(np.concatenate([merged, recent[new]])))
    return recent["time_s"][new]


def write_hours(connection: sa.Connection, site_id: int, stored: np.ndarray) -> None:
    """Replace blocks and their summaries. `stored` is sorted, and holds the whole of each hour it touches."""
    summary = packing.summarise(packing.to_series(stored), HOUR_S)
    data = packing.pack(stored)
    block_rows, hour_rows, at = [], [], 0
    for row in summary.tolist():
        time_s, count = row[:2]
        block = packing.compress(data[at : at + count * PACKED_BYTES])
        at += count * PACKED_BYTES
        block_rows.append({"site_id": site_id, "time_s": time_s, "readings": block})
        values = (None if math.isnan(value) else value for value in row)
        hour_rows.append(dict(zip(_SERIES_NAMES, values, strict=True), site_id=site_id))
    upsert(connection, blocks, block_rows)
    upsert(connection, hours, hour_rows)
    if hour_rows:
        total_days(connection, site_id, int(summary["time_s"][0]), int(summary["time_s"][-1]))


def read_hours(connection: sa.Connection, site_id: int, start_s: int, end_s: int) -> np.ndarray:
    """The merged readings of every hour that the span touches."""
    found = connection.scalars(_BLOCKS, _span(site_id, start_s, end_s))
    return packing.unpack(b"".join(map(packing.decompress, found)))


def delete_before(connection: sa.Connection, site_id: int, time_s: int) -> None:
    """Delete readings, but not their summaries. An import that has yet to find its alarms needs them."""
    if connection.scalar(sa.select(sites.c.imported_from_s).filter_by(id=site_id)) is None:
        old = blocks.delete().where(blocks.c.site_id == site_id, blocks.c.time_s < _hour(time_s))
        connection.execute(old)


def _hour(time_s: _Times) -> _Times:
    return time_s // HOUR_S * HOUR_S


def _span(site_id: int, start_s: int, end_s: int) -> dict[str, int]:
    start_s, end_s = (min(max(int(time_s), 0), END_OF_TIME_S) for time_s in (start_s, end_s))
    return {"site": site_id, "start": _hour(start_s), "end": end_s}


def _span_of(site_id: int, stored: np.ndarray) -> dict[str, int]:
    return _span(site_id, stored["time_s"].min(), stored["time_s"].max() + 1)


def _between(stored: np.ndarray, start_s: int, end_s: int) -> np.ndarray:
    return stored[(stored["time_s"] >= start_s) & (stored["time_s"] < end_s)]


def _journal(connection: sa.Connection, site_id: int) -> np.ndarray:
    return packing.unpack(b"".join(connection.scalars(_JOURNAL, {"site": site_id})))


def _with_merged(
    connection: sa.Connection, site_id: int, recent: np.ndarray, start_s: int, end_s: int
) -> np.ndarray:
    stored = np.concatenate([read_hours(connection, site_id, start_s, end_s), recent])
    return packing.in_order(_between(stored, start_s, end_s))


def _blocks_at(connection: sa.Connection, site_id: int, times_s: np.ndarray) -> np.ndarray:
    """The merged readings of just those hours that hold these times."""
    touched = np.unique(_hour(times_s))
    runs = np.split(touched, np.flatnonzero(np.diff(touched) > HOUR_S) + 1)
    found = [read_hours(connection, site_id, run[0], run[-1] + HOUR_S) for run in runs if len(run)]
    return np.concatenate([np.empty(0, packing.STORED), *found])


def _hourly(
    connection: sa.Connection, site_id: int, recent: np.ndarray, start_s: int, end_s: int
) -> np.ndarray:
    rows = connection.execute(_HOURS, _span(site_id, start_s, end_s))
    summaries = np.array([tuple(row) for row in rows], SERIES)
    recent = _between(recent, _hour(start_s), _hour(end_s + HOUR_S - 1))
    if not len(recent):
        return summaries
    stored = packing.in_order(np.concatenate([_blocks_at(connection, site_id, recent["time_s"]), recent]))
    both = np.concatenate([packing.summarise(packing.to_series(stored), HOUR_S), summaries])
    return both[np.unique(both["time_s"], return_index=True)[1]]

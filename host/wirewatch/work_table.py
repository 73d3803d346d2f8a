"""Reads a WORK table: when crews were at which stacks."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from wirewatch.errors import InputError
from wirewatch.sites import DEVICE_COLUMN, Site
from wirewatch.tables import Column, ColumnKind, TableOptions, read_table
from wirewatch.tables.headers import squash
from wirewatch.work import Work

_log = logging.getLogger(__name__)

_COLUMNS = (
    replace(DEVICE_COLUMN, aliases=(*DEVICE_COLUMN.aliases, "tension_length", "锚段")),
    Column(
        "start", ColumnKind.TIME, aliases=("from", "begin", "start_time", "开始", "开始时间"), blank_ok=True
    ),
    Column("end", ColumnKind.TIME, aliases=("to", "until", "end_time", "结束", "结束时间"), blank_ok=True),
    Column("retensioning", ColumnKind.TEXT, required=False, aliases=("retensioned", "调整")),
)
_YES = ("yes", "y", "true", "1", "1.0", "x", "ja", "wahr", "是", "✓", "√")
_NO = ("no", "n", "false", "0", "0.0", "", "-", "nein", "falsch", "否")


def read_work(
    path: Path | str,
    options: TableOptions | None = None,
    sites: Mapping[str, Site] | None = None,
    devices: Collection[str] = (),
) -> dict[str, list[Work]]:
    """Each stack's windows, oldest first. A row may also name a tension length or a line of `sites`.

    If there are `sites` or `devices`, a row that names none of them is left out with a warning.
    """
    options = (options or TableOptions()).of("work")
    # --sheet is meant for the readings, and the rows here stand in no order that settles a repeated hour.
    options = replace(options, sheet=None, repeated_hour="first")
    groups: dict[str, list[str]] = defaultdict(list)
    for site in (sites or {}).values():
        for name in filter(None, {site.tension_length, site.line}):
            groups[squash(name)].append(site.device)
    names = {*devices, *(sites or {})}
    groups |= {name.casefold(): [name] for name in names} | {name: [name] for name in names}

    windows: dict[str, set[Work]] = defaultdict(set)
    unknown = set()
    for row in read_table(path, _COLUMNS, options, allow_empty=True).iter_rows(named=True):
        try:
            window = _window(row, ZoneInfo(options.time_zone or "UTC"))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        name = row["device"]
        stacks = groups.get(name) or groups.get(name.casefold()) or groups.get(squash(name))
        if names and not stacks:
            unknown.add(name)
        for device in stacks or ([] if names else [name]):
            windows[device].add(window)
    if unknown:
        _log.warning(
            "%s: no stack, tension length or line is named %s", path, ", ".join(sorted(unknown)[:30])
        )
    return {
        device: sorted(own, key=lambda work: (work.start_s, work.end_s, work.retensioning))
        for device, own in windows.items()
    }


def _window(row: Mapping, zone: ZoneInfo) -> Work:
    name = (row["device"] or "a row")[:80]
    if blank := [column for column in ("device", "start", "end") if row[column] is None]:
        raise InputError(f"{name} has no {' or '.join(blank)}")
    start: datetime = row["start"].astimezone(zone)
    end: datetime = row["end"].astimezone(zone)
    if end < start:
        raise InputError(f"the work on {name} ends before it starts at {start.astimezone(UTC):%F %H:%M} UTC")
    if start.time() == end.time() == time(0):  # dates alone: the crew was there on the last day too
        end += timedelta(days=1)
    answer = (row.get("retensioning") or "").casefold()
    if answer not in (*_YES, *_NO):
        raise InputError(f"{name}: retensioning is {answer[:40]!r}, not yes or no")
    return Work(int(start.timestamp()), int(end.timestamp()), answer in _YES)

"""How each stack wore from week to week, and when it was repaired."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from wirewatch.baselines import Baseline
from wirewatch.durations import DAY_S, HOUR_S, WEEK_S
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.store.baselines import read_baselines
from wirewatch.monitor.store.records import AlarmRecord
from wirewatch.monitor.store.work import WorkRecord
from wirewatch.sites import Site

_WEAR = ("aging", "slip", "jam", "binding", "travel", "break")  # ice and a load pass without a repair
_FEWEST_HOURS = 72
_STILL_MM = 2.0
_STICKINGS = 5  # the longest of a week, whose mean is the friction
_MEASUREMENTS = ("creep_mm", "friction_mm", "vibration_mm", "alarms")


def wear_history(depot: Depot) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each week's measurements and the repairs. Both tables have device and time."""
    records = depot.sites.all()
    spans = {record.id: span for record in records if (span := depot.history.span(record.id))}
    newest_s = max((end_s for _, end_s in spans.values()), default=0)
    with depot.database.reading() as connection:
        baselines = read_baselines(connection)
    weeks, repairs = [], []
    for record in (record for record in records if record.id in spans):
        device, (start_s, end_s) = record.site.device, spans[record.id]
        alarms = [a for a in depot.alarms.find(record.id) if a.kind in _WEAR and a.verdict != "false"]
        repairs += [(device, time_s) for time_s in _repairs(depot.work.of_site(record.id), alarms)]
        hours = depot.history.series(record.id, start_s, end_s, (end_s - start_s) // HOUR_S)[1]
        hours = hours[~np.isnan(hours["displacement_mm"] + hours["temperature_c"])]
        weeks_ago = (newest_s - 1 - hours["time_s"]) // WEEK_S
        for week in np.split(hours, np.flatnonzero(np.diff(weeks_ago)) + 1):
            if len(week) >= _FEWEST_HOURS:
                until_s = newest_s - 1 - (newest_s - 1 - int(week["time_s"][0])) // WEEK_S * WEEK_S
                weeks.append((device, until_s, *_measure(week, record.site, baselines[record.id], alarms)))
    keys = {"device": pl.String, "time": pl.Int64}
    tables = (
        pl.DataFrame(weeks, keys | dict.fromkeys(_MEASUREMENTS, pl.Float64), orient="row").fill_nan(None),
        pl.DataFrame(repairs, keys, orient="row"),
    )
    measured, repaired = (t.with_columns(pl.from_epoch("time").dt.replace_time_zone("UTC")) for t in tables)
    return measured, repaired


def _repairs(windows: list[WorkRecord], alarms: list[AlarmRecord]) -> Iterator[int]:
    """Re-tensionings, work that ended an alarm, and the ends of other real alarms."""
    windows = [window for window in windows if window.start_s < window.end_s]  # the rest are accepted levels
    yield from (window.start_s for window in windows if window.retensioning and window.ended)
    for alarm in alarms:
        if cleared_s := alarm.cleared_s:
            during = [each.start_s for each in windows if each.start_s <= cleared_s <= each.end_s + DAY_S]
            if during or alarm.verdict == "real":
                yield min([*during, cleared_s])


def _measure(
    week: np.ndarray, site: Site, baselines: list[Baseline], alarms: list[AlarmRecord]
) -> list[float]:
    first_s, end_s = week["time_s"][0], week["time_s"][-1] + HOUR_S
    length_mm, due_mm = week["displacement_mm"], site.length_mm(week["temperature_c"])
    # Sun and current only warm the wire, so its coolest hours show its length.
    creep_mm = np.quantile(length_mm - due_mm, 0.25)
    for baseline in [each for each in baselines if each.since_s <= end_s][-1:] or baselines[:1]:
        creep_mm -= baseline.length_mm - site.length_mm(baseline.temperature_c)
    # The movement that was due while the weights stood still.
    still = (np.abs(np.diff(length_mm)) < _STILL_MM) & (np.diff(week["time_s"]) == HOUR_S)
    held_mm = np.abs(np.bincount(np.cumsum(~still), np.diff(due_mm) * still, _STICKINGS))
    vibration_mm = week["vibration_mm"][~np.isnan(week["vibration_mm"])]
    return [
        creep_mm,
        np.sort(held_mm)[-_STICKINGS:].mean(),
        np.median(vibration_mm) if vibration_mm.size else np.nan,
        sum(alarm.raised_s < end_s and (alarm.cleared_s or end_s) > first_s for alarm in alarms),
    ]

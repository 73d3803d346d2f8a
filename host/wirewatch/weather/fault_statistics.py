"""Where and in what weather the faults happen (section 2 of the paper)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from wirewatch.weather import grades
from wirewatch.weather.faults import FaultLog, shared_rows
from wirewatch.weather.grades import Flags
from wirewatch.weather.records import EVENTS, FAMILIES, Weather

ALL_LINES = "all lines"
NORMAL = "normal"

_STRONG_WIND_MS = grades.FORCE_STARTS_MS[5]  # force 6
_STRONG_GUST_MS = grades.FORCE_STARTS_MS[7]  # force 8
_HEAT_C = 30.0


@dataclass(frozen=True)
class Statistics:
    """Figures per km are null where no length is known."""

    by_line: pl.DataFrame  # Eq. 1
    by_weather: pl.DataFrame  # Eq. 2
    by_month: pl.DataFrame


def statistics(
    weather: Weather, faults: FaultLog, lengths_km: Mapping[str, float | None] | None = None
) -> Statistics:
    """Count faults by line and year, by kind of weather, and by month of the year."""
    rows = shared_rows(weather, faults)
    days = weather.days[rows]
    counts = faults.counts(days)
    kinds = {kind: flags[rows] for kind, flags in _kinds(weather).items() if flags[rows].any()}
    total_km = sum(filter(None, lengths_km.values())) if lengths_km and all(lengths_km.values()) else None

    totals = [(kind, int(flags.sum()), int(counts[flags].sum())) for kind, flags in kinds.items()]
    per_day = pl.col("faults") / pl.col("days")
    by_weather = pl.DataFrame(
        totals, {"weather": str, "days": int, "faults": int}, orient="row"
    ).with_columns(faults_per_day=per_day, faults_per_km_day=per_day / pl.lit(total_km, pl.Float64))
    columns = {kind.replace(" ", "_"): flags for kind, flags in kinds.items()}
    daily = pl.DataFrame({"date": days, "days": 1, "faults": counts} | columns)
    by_month = daily.group_by(month=pl.col("date").dt.month()).agg(pl.exclude("date").sum()).sort("month")
    return Statistics(_by_line(faults, lengths_km or {}, total_km), by_weather, by_month)


def _by_line(
    faults: FaultLog, lengths_km: Mapping[str, float | None], total_km: float | None
) -> pl.DataFrame:
    named = sorted(set(faults.lines.tolist()) - {""})
    faults.check_listed(lengths_km or named)
    # A log that names no lines says nothing of each one, unless there is only one.
    groups = [(line, lengths_km.get(line), faults.lines == line) for line in lengths_km or named if named]
    everywhere = np.ones(len(faults.days), bool)
    if len(lengths_km) == 1:
        groups = [(line, length_km, everywhere) for line, length_km in lengths_km.items()]
    groups.append((ALL_LINES, total_km, everywhere))

    covered, tables = faults.covered_days(), []
    for line, length_km, own in groups:
        daily = pl.DataFrame({"date": covered, "days": 1, "faults": faults.only(own).counts(covered)})
        years = daily.group_by(year=pl.col("date").dt.year()).agg(pl.sum("days", "faults")).sort("year")
        length = pl.lit(length_km, pl.Float64).alias("length_km")
        tables.append(years.select(pl.lit(line).alias("line"), "year", length, "days", "faults"))
    table = pl.concat(tables)
    per_km = pl.col("faults") / pl.col("length_km")
    year_days = pl.date(pl.col("year"), 12, 31).dt.ordinal_day()
    return table.with_columns(faults_per_km=per_km, faults_per_km_year=per_km * year_days / pl.col("days"))


def _kinds(weather: Weather) -> dict[str, Flags]:
    """A day is of each kind that some station had. It is normal only if it is known to be of none."""
    worse_half_mm = np.fmax(weather.first("rain_day_mm"), weather.first("rain_night_mm"))
    rain = np.where(
        np.isnan(worse_half_mm),
        grades.grade(weather.first("rain_mm"), grades.RAIN_STARTS_24H_MM),
        grades.grade(worse_half_mm, grades.RAIN_STARTS_12H_MM),
    )
    sustained_ms = np.fmax.reduce([weather.first(name) for name in FAMILIES["wind"] if name != "gust_max_ms"])
    temperatures_c = [weather.first(name) for name in FAMILIES["temperature"]]
    kinds = {name: rain == grade for grade, name in enumerate(grades.RAIN_NAMES) if grade}
    kinds |= {event.replace("_", " "): weather.first(event) > 0 for event in EVENTS}
    kinds["strong wind"] = (
        kinds.pop("gale")
        | (sustained_ms >= _STRONG_WIND_MS)
        | (weather.first("gust_max_ms") >= _STRONG_GUST_MS)
    )
    kinds["heat"] = np.fmax.reduce(temperatures_c) >= _HEAT_C
    kinds["frost"] = np.fmin.reduce(temperatures_c) < 0
    days = {kind: flags.any(axis=0) for kind, flags in kinds.items()}
    known = [weather.knows(names).any(axis=0) for names in FAMILIES.values() if weather.knows(names).any()]
    return {NORMAL: np.all(known, axis=0) & ~np.any(list(days.values()), axis=0)} | days

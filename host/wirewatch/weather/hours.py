"""Dates the records, and reduces hourly or other frequent ones to days."""

from pathlib import Path

import polars as pl

from wirewatch.durations import HOUR_S, MINUTE_S
from wirewatch.errors import InputError
from wirewatch.weather.records import QUANTITIES

_WHOLE_DAY_S = 18 * HOUR_S
_PEAKS = {"temp_max_c": "temp_mean_c", "temp_min_c": "temp_mean_c", "wind_max_ms": "wind_mean_ms"}
_MEANS = ("temp_mean_c", "wind_mean_ms", "humidity_pct")


def with_date_and_clock(path: Path, frame: pl.DataFrame) -> pl.DataFrame:
    """Turn a time, or year, month and day, and any hour (13, 13:30, 1330, 1:30 PM) into date and clock_s."""
    if "year" in frame:
        days = pl.concat_str("year", "month", "day", separator="-")
        frame = frame.select(pl.all(), written=days, date=days.str.to_datetime("%Y-%m-%d", strict=False))
        if (others := frame.filter(pl.col("date").is_null())).height:
            raise InputError(f"{path}: year, month and day {others['written'][0]} are no date")
    clock_s = pl.col("date").dt.time().cast(int) // 10**9
    if "hour" in frame and frame["date"].dt.time().n_unique() == 1:
        parts = frame["hour"].str.to_lowercase().str.extract_groups(r"(\d\d??):?(\d\d)?(?::\d\d)?\b ?([ap])?")
        hour, minute, half = (pl.lit(part) for part in parts.struct.unnest())
        hour = pl.coalesce(hour.cast(int) % 12 + 12 * (half == "p"), hour.cast(int), 0)
        clock_s = hour * HOUR_S + minute.cast(int).fill_null(0) * MINUTE_S
    return frame.with_columns(pl.col("date").dt.date(), clock_s=clock_s)


def by_day(path: Path | str, records: pl.DataFrame) -> pl.DataFrame:
    """`records` has station, date, clock_s, unread and some QUANTITIES, in order of time."""
    repeated = records.filter(pl.struct("station", "date", "clock_s").is_duplicated())
    frequent = records.n_unique(["station", "date", "clock_s"]) > 1.5 * records.n_unique(["station", "date"])
    # Among frequent records, an hour comes twice when the clocks go back.
    if repeated.height > (records.height // 8 if frequent else 0):
        raise InputError(
            f"{path}: {repeated['date'][0]} has several rows that differ. If they are of several stations or "
            "hours, name that column with --column station=HEADER or --column hour=HEADER"
        )
    if records.n_unique(["station", "date"]) == records.height:
        return records
    peaks = {peak: pl.col(name) for peak, name in _PEAKS.items() if name in records and peak not in records}
    records = records.with_columns(**peaks)
    names = [name for name in records.columns if name in QUANTITIES]
    step_s = pl.col("clock_s").diff().median().fill_null(0)
    days = records.group_by("station", "date").agg(
        pl.col("unread").drop_nulls().first(),
        *(pl.when(pl.col(name).count() > 0).then(_reduced(name)) for name in names),
        (pl.col(names).count() * step_s >= _WHOLE_DAY_S).name.prefix("whole "),
    )
    return days.with_columns(
        pl.when(pl.col(f"whole {name}") | _is_worse_than_usual(name)).then(name) for name in names
    )


def _reduced(name: str) -> pl.Expr:
    values = pl.col(name)
    if name in _MEANS:
        return values.mean()
    return {"rain_mm": values.sum(), "temp_min_c": values.min()}.get(name, values.max())


def _is_worse_than_usual(name: str) -> pl.Expr:
    """A part of a day can show that the day was worse than usual, but not that it was better."""
    values = -pl.col(name) if name == "temp_min_c" else pl.col(name)
    return (values >= values.median().over("station")) & (values != 0) & (name not in _MEANS)

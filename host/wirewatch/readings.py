"""Readings as the host holds them: one array for each device, in order of time."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.sites import DEVICE_COLUMN, check_device_name
from wirewatch.tables import Column, Kind, TableOptions, read_table

_log = logging.getLogger(__name__)

# NaN stands for a missing value.
READING = np.dtype(
    [
        ("time_s", "i8"),
        ("temperature_c", "f8"),
        ("humidity_pct", "f8"),
        ("displacement_mm", "f8"),
        ("vibration_mm", "f8"),
        ("filtered_mm", "f8"),
        ("parameter_version", "i8"),
        ("flags", "i8"),
    ]
)

# The device of a file that has no device column.
UNNAMED_DEVICE = "device"

_COLUMNS = (
    Column(
        "time", Kind.TIME, aliases=("timestamp", "datetime", "time_utc", "date", "日期", "时间", "采集时间")
    ),
    replace(DEVICE_COLUMN, required=False),
    Column(
        "temperature_c",
        Kind.NUMBER,
        aliases=("temp", "air_temperature", "温度", "气温"),
        blank_ok=True,
        unit="C",
        typical=(-45, 45),
    ),
    Column(
        "humidity_pct", Kind.NUMBER, required=False, aliases=("rh", "relative_humidity", "湿度"), unit="%"
    ),
    Column("displacement_mm", Kind.NUMBER, aliases=("位移",), blank_ok=True, unit="mm", typical=(20, 20_000)),
    Column("vibration_mm", Kind.NUMBER, required=False, aliases=("振动",), unit="mm"),
    Column("filtered_mm", Kind.NUMBER, required=False, unit="mm"),
    Column("parameter_version", Kind.NUMBER, required=False),
    Column("flags", Kind.NUMBER, required=False),
)


def blank_readings(count: int) -> np.ndarray:
    """A READING array with every measurement missing."""
    blank = tuple(np.nan if READING[name].kind == "f" else 0 for name in READING.names or ())
    return np.array([blank], READING).repeat(count)


def read_readings(path: Path | str, options: TableOptions | None = None) -> dict[str, np.ndarray]:
    """Return a READING array for each device, sorted by time and without repeats.

    A missing or impossible value is kept: it is a sensor's fault, and the alarms must see it.
    """
    options = options or TableOptions()
    frame = read_table(path, _COLUMNS, options)
    if "device" not in frame.columns or not frame["device"].count():
        frame = frame.with_columns(device=pl.lit(UNNAMED_DEVICE))
    if nameless := frame["device"].null_count():
        _log.warning("%s: skipped %d row(s) with no device", path, nameless)
    frame = frame.drop_nulls("device").with_columns(time_s=pl.col("time").dt.epoch("s"))
    try:
        return {
            check_device_name(device): _as_array(_without_repeats(rows, path, options))
            for (device,), rows in sorted(frame.partition_by("device", as_dict=True).items())
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def readings_frame(readings: Mapping[str, np.ndarray]) -> pl.DataFrame:
    """The table of arrays that have a `time_s` field: time, device, then their other fields."""
    frames = (
        pl.DataFrame({name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()}).select(
            pl.from_epoch("time_s").dt.replace_time_zone("UTC").alias("time"),
            pl.lit(device).alias("device"),
            pl.exclude("time_s"),
        )
        for device, rows in (readings or {UNNAMED_DEVICE: blank_readings(0)}).items()
    )
    return pl.concat(frames)


def _without_repeats(rows: pl.DataFrame, path: Path | str, options: TableOptions) -> pl.DataFrame:
    if (rows["time_s"].diff() > 0).all():
        return rows
    device = rows["device"][0]
    rows = rows.sort("time", maintain_order=True)
    distinct = rows.unique(maintain_order=True)
    clashes = distinct.filter(pl.col("time").is_duplicated())
    if clashes.height and not options.skip_bad_rows:
        raise InputError(
            f"{device} has different readings at {clashes['time'][0]:%F %T} UTC. If the clocks went back, "
            "give --time-zone; if several devices share the file, give --column device=HEADER; if the "
            "seconds were cut off, export it again. --skip-bad-rows keeps the first of each"
        )
    kept = distinct.unique("time_s", keep="first", maintain_order=True)
    if repeats := rows.height - kept.height:
        _log.warning("%s: skipped %d row(s) of %s that repeat a time", path, repeats, device)
    return kept


def _as_array(rows: pl.DataFrame) -> np.ndarray:
    readings = blank_readings(rows.height)
    for name in set(READING.names or ()) & set(rows.columns):
        whole = READING[name].kind == "i"
        readings[name] = (
            rows[name].cast(pl.Int64, strict=False).fill_null(0) if whole else rows[name]
        ).to_numpy()
    return readings

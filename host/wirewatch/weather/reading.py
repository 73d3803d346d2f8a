"""Reads WEATHER."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables import Column, ColumnKind, TableOptions, read_table
from wirewatch.tables.units import conversion
from wirewatch.weather import headers, hours, units, words
from wirewatch.weather.records import MEASUREMENTS, QUANTITIES, Weather

log = logging.getLogger(__name__)

MAX_STATION_DAYS = 2_000_000
_NO_VALUE = r"[MT]|<\d+"  # missing, a trace, and below what the service reports
_HALVES = (
    ("rain_mm", "rain_day_mm", "rain_night_mm", 1),
    ("wind_mean_ms", "wind_day_ms", "wind_night_ms", 0.5),
    ("temp_mean_c", "temp_max_c", "temp_min_c", 0.5),
)


def read_weather(path: Path | str, options: TableOptions | None = None) -> Weather:
    """Read days or hours of measurements, of forecasts in words, or of both, from one station or several."""
    records = _read_records(Path(path), (options or TableOptions()).of("weather"))
    distinct = records.unique().sort("station", "date", "clock_s")
    if repeats := records.height - distinct.height:
        log.warning("%s: skipped %d repeated rows", path, repeats)
    frame = hours.by_day(path, units.without_impossible(path, words.read_columns(path, distinct)))
    for whole, first, second, share in _HALVES:
        if first in frame and second in frame:
            frame = words.filled_column(frame, whole, (frame[first] + frame[second]) * share)

    stations, days = (frame.select(name).unique().sort(name) for name in ("station", "date"))
    if stations.height * days.height > MAX_STATION_DAYS:
        raise InputError(f"{path}: its stations times its days are above the limit of {MAX_STATION_DAYS:,}")
    frame = stations.join(days, how="cross").join(frame, ["station", "date"], "left").sort("station", "date")
    known = [name for name in QUANTITIES if name in frame and frame[name].count()]
    if not known:
        raise InputError(f"{path}: no day has any weather that could be read")
    values = {name: frame[name].to_numpy().reshape(-1, days.height) for name in known}
    unread = {divmod(row, days.height): cell for row, cell in enumerate(frame["unread"]) if cell}
    return Weather(days["date"].to_numpy(), values, tuple(stations["station"]), unread)


def _read_records(path: Path, options: TableOptions) -> pl.DataFrame:
    """Station, date, clock_s, the measurements in our units, and the columns of words."""
    keys, found = headers.find_columns(path, options)
    measured = [name for name in found if name in MEASUREMENTS]
    number = Column("", ColumnKind.NUMBER, blank_ok=True, no_value=_NO_VALUE)
    columns = [*keys, *(replace(number, name=name, unit=units.unit_of(name)) for name in measured)]
    columns += [Column(name, ColumnKind.TEXT, blank_ok=True) for name in found if name not in measured]
    named = {key.name: header for key, header in keys.items()} | {n: own.header for n, own in found.items()}
    stated: dict[str, str] = {}
    frame = read_table(path, columns, replace(options, columns=named), stated_units=stated)

    optional = []
    # Fractions show that a file is no longer in tenths, and decimals that NOAA's temperatures are metric.
    in_tenths = all((frame[name] % 1 == 0).all() for name in measured if found[name].unit.startswith("0"))
    for name in set(measured) - set(stated):
        unit, whole = found[name].unit, not any(re.search(r"\d[.,]\d", cell) for cell in found[name].cells)
        if (scale := conversion(unit, units.unit_of(name))) and (in_tenths or not unit.startswith("0")):
            frame = frame.with_columns((pl.col(name) * scale[0] + scale[1]).round(9))
            stated[name] = unit
        elif unit == "?" and (whole or name.endswith("_ms")):
            optional.append(name)
    frame = hours.with_date_and_clock(path, frame)
    units.check_units(path, frame, stated, set(options.units), optional)
    return frame.with_columns(station=pl.col("station").fill_null("") if "station" in frame else pl.lit(""))

"""Dates and times in their everyday spellings. What could mean two moments is refused, not guessed."""

import re

import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables.columns import TableOptions

_CLOCK = (
    r"(?i)^(?<date>.*?\d\D*?)(?:[\sT_,-]+|日)(?<before>上午|下午)?\s*(?<hour>\d{1,2})[:时点](?<minute>\d{2})分?"
    r"(?::?(?<second>\d{2}(?:[.,]\d+)?)秒?)?\s*(?<after>[ap]\.?m\.?)?"
    r"\s*(?<zone>Z|UTC|GMT)?\s*(?:(?<sign>[+-])(?<zone_hour>\d{1,2}):?(?<zone_minute>\d{2})?)?$"
)
_COMPACT = r"^(\d{8})[T _]?(\d{2})(\d{2})(\d{2})?(Z|[+-]\d{4})?$"
_WEEKDAY = r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?:星期|周)[一二三四五六日天]"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_ANY_ORDER = ["%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"]
_BY_ORDER = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"], "ymd": ["%y %m %d"]}
_YEARS = (1900, 2199)
_SPREADSHEET_EPOCH_DAYS = 25569
_MICROSECONDS = pl.Datetime("us")


def parse_clock_times(cells: pl.Series, heading: str | None, options: TableOptions) -> pl.DataFrame:
    """Return `clock`, each time as written (null if unreadable), and its UTC `offset` where it has one.

    A `heading` such as UTC+8, from the header or the units row, is the offset of the other cells.
    """
    utc = cells.str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us", strict=False)
    if utc.null_count() == cells.null_count() and utc.dt.year().is_between(*_YEARS).all():
        return pl.DataFrame({"clock": utc}).with_columns(offset=pl.duration(seconds=0))
    spellings = cells.drop_nulls().unique(maintain_order=True)
    parsed = _parse_spellings(spellings, options).with_columns(cell=spellings)
    if zone := re.search(r"(?i)\b(?:UTC|GMT) ?(?:([+-])(\d\d?):?(\d\d)?)?", heading or ""):
        minutes = (int(zone[2] or 0) * 60 + int(zone[3] or 0)) * (-1 if zone[1] == "-" else 1)
        parsed = parsed.with_columns(pl.col("offset").fill_null(pl.duration(minutes=minutes)))
    return cells.to_frame("cell").join(parsed, "cell", how="left", maintain_order="left").drop("cell")


def local_times(times: pl.DataFrame, options: TableOptions) -> pl.Series:
    clock, offset = pl.col("clock"), pl.col("offset")
    if options.time_zone:
        local = (clock - offset).dt.replace_time_zone("UTC").dt.convert_time_zone(options.time_zone)
        clock = pl.coalesce(local.dt.replace_time_zone(None), clock)
    return times.select(clock).to_series()


def utc_times(times: pl.DataFrame, series: pl.Series | None, options: TableOptions) -> pl.Series:
    """Place clock times on the UTC line. Those that the zone skips, or the user drops, become null."""
    clock = pl.col("clock")
    stated = (clock - pl.col("offset")).dt.replace_time_zone("UTC")
    if not times["offset"].has_nulls():
        return times.select(stated).to_series()
    first, second = (
        clock.dt.replace_time_zone(
            options.time_zone or "UTC", ambiguous=which, non_existent="null"
        ).dt.convert_time_zone("UTC")
        for which in ("earliest", "latest")
    )
    times = times.with_columns(
        first=pl.coalesce(stated, first),
        second=pl.coalesce(stated, second),
        series=pl.lit(0) if series is None else series,
    )
    first, second = pl.col("first"), pl.col("second")
    repeated = first != second
    if options.repeated_hour is None and (doubtful := times.filter(repeated)).height:
        raise InputError(
            f"{doubtful['clock'][0]} came twice in {options.time_zone}, when the clocks went back; settle it "
            "with --repeated-hour (in-order, if the rows stand in the order they were measured)"
        )
    went_back = (clock.diff() <= pl.duration(seconds=0)).fill_null(False).cum_max()
    choices = {
        "second": second,
        "skip": pl.when(~repeated).then(first),
        "in-order": pl.when(went_back.over("series", repeated, clock.dt.year()))
        .then(second)
        .otherwise(first),
    }
    return times.select(choices.get(options.repeated_hour or "first", first)).to_series()


def _parse_spellings(spellings: pl.Series, options: TableOptions) -> pl.DataFrame:
    spellings = spellings.str.normalize("NFKC").str.replace(_COMPACT, "$1 $2:$3$4$5")
    parts = spellings.str.extract_groups(_CLOCK).struct.unnest()
    days = parts["date"].fill_null(spellings)
    distinct_days = days.unique(maintain_order=True)
    parts = parts.with_columns(
        date=days.replace_strict(distinct_days, _parse_days(distinct_days, options), return_dtype=pl.Date),
        number=spellings.str.replace(",", ".").cast(pl.Float64, strict=False),
    )
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = pl.coalesce("before", "after")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * half.str.contains("[pP下]"))
    day_s = hour * 3600 + minute * 60 + second
    valid = (day_s <= 86400) & (minute < 60) & (second < 61)
    written_s = pl.when(valid).then(pl.col("date").cast(pl.Int64) * 86400 + day_s)
    offset_s = (zone_hour * 3600 + zone_minute * 60) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    number = pl.col("number")
    spreadsheet_s = (
        pl.when(number.is_between(2e4, 8e4)).then((number - _SPREADSHEET_EPOCH_DAYS) * 86400).round()
    )
    unix_s = pl.coalesce(pl.when(number.is_between(1e8 * k, 5e9 * k)).then(number / k) for k in (1, 1000))
    zoned = pl.coalesce("zone", "sign").is_not_null() | unix_s.is_not_null()
    return parts.select(
        clock=(pl.coalesce(written_s, spreadsheet_s, unix_s) * 1e6)
        .round()
        .cast(pl.Int64)
        .cast(_MICROSECONDS),
        offset=pl.when(zoned).then(pl.duration(seconds=offset_s.cast(pl.Int64))),
    )


def _parse_days(days: pl.Series, options: TableOptions) -> pl.Series:
    words = (
        days.str.to_lowercase()
        .str.replace(r"^(\d{4})(\d{2})(\d{2})$", "$1 $2 $3")
        .str.replace_all(_WEEKDAY, " ")
        .str.replace_all(r"(\d)(?:st|nd|rd|th)\b", "$1")
        .str.replace_all(_MONTH, " $1 ")
        .str.replace_all(r"[\s/.,年月日()-]+", " ")
        .str.strip_chars()
    )

    def parse(formats: list[str]) -> pl.Series:
        dates = (pl.lit(words).str.to_date(layout, strict=False) for layout in formats)
        return pl.select(
            pl.coalesce(pl.when(date.dt.year().is_between(*_YEARS)).then(date) for date in dates)
        ).to_series()

    certain = parse(_ANY_ORDER)
    orders = [options.date_order] if options.date_order else list(_BY_ORDER)
    if not options.date_order and days.str.contains(r"^\d{1,2}\. ?\d{1,2}\. ?\d{2,4}$").any():
        orders.remove("mdy")  # nobody writes the month first with dots
    readings = {order: certain.fill_null(parse(_BY_ORDER[order])) for order in orders}
    fewest_unread = min(dates.null_count() for dates in readings.values())
    readings = {order: dates for order, dates in readings.items() if dates.null_count() == fewest_unread}
    # Nearly every 31/12/16 can also be read year first. That counts only if it packs the days closer.
    spans = {
        order: pl.select(pl.lit(dates).cast(pl.Int32).std()).item() or 0 for order, dates in readings.items()
    }
    if len(spans) > 1 and "ymd" in spans and any(spans[o] <= spans["ymd"] for o in spans if o != "ymd"):
        del readings["ymd"]
    chosen, *others = readings.values()
    for other in others:
        if (differing := chosen.ne_missing(other).arg_true()).len():
            row = differing[0]
            raise InputError(
                f"{days[row]!r} may be {chosen[row]} or {other[row]}; "
                f"say which with --date-order {' or '.join(readings)}"
            )
    return chosen

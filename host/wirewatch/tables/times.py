"""Dates and times in their everyday spellings. What could mean two moments is refused, not guessed."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time

import polars as pl

from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch.errors import InputError
from wirewatch.tables.columns import TableOptions
from wirewatch.tables.headers import abbreviation_minutes, is_region, zone_in

_CLOCK = (
    r"(?i)^(?<date>.*?\d\D*?)(?:[\sT_,-]+|日)(?<before>上午|下午)?\s*(?<hour>\d{1,2})[:时点](?<minute>\d{2})分?"
    r"(?::?(?<second>\d{2}(?:[.,]\d+)?)秒?)?\s*(?<after>[ap]\.?m\.?)?"
    r"\s*(?<zone>Z|UTC|GMT)?\s*(?:(?<sign>[+-])(?<zone_hour>\d{1,2}):?(?<zone_minute>\d{2})?)?$"
)
_COMPACT = r"^(\d{8})[T _]?(\d{2})(\d{2})(\d{2})?(Z|[+-]\d{4})?$"
_COMPACT_HOUR = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])(?:[01]\d|2[0-4])$"
_PAST_HOUR = r":[0-5][0-9](?::(?:[0-5][0-9]|60)(?:[.,][0-9]+)?)?"
_COUNTER = r"(?i)cycle|hour|(?<![a-z])(?:km|h)(?![a-z])|mile|count|pass|次|里程|小时"
_WEEKDAY = r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?:星期|周)[一二三四五六日天]"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_ANY_ORDER = ["%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"]
_BY_ORDER = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"], "ymd": ["%y %m %d"]}
_YEARS = (1700, 2199)
_CALENDAR = (datetime(_YEARS[0], 1, 1), datetime(_YEARS[1], 12, 31))
_SPREADSHEET_DAYS = (2e4, 8e4)
_UNIX_S = (1e8, 5e9)
_UNIX_UNITS = (1, 1e3, 1e6, 1e9)
_SPREADSHEET_EPOCH_DAYS = 25569
_MICROSECONDS = pl.Datetime("us")


def are_times(cells: pl.Series, numbers: pl.Series, header: str) -> bool:
    """Whether a column that may also hold a count holds times. `numbers` are its cells that are numbers."""
    if 2 * numbers.count() <= cells.count() or cells.str.contains(r"^(?:19|20)\d\d[01]\d[0-3]\d$").all():
        return True
    if re.search(_COUNTER, header):
        return False
    return numbers.is_between(*_SPREADSHEET_DAYS).all() or numbers.is_between(_UNIX_S[0], float("inf")).all()


def unix_seconds(number: float) -> float | None:
    """A Unix time in seconds, milliseconds, microseconds or nanoseconds, in seconds."""
    return next((number / k for k in _UNIX_UNITS if _UNIX_S[0] <= number / k <= _UNIX_S[1]), None)


def parse_time(text: str, options: TableOptions) -> int:
    """A time typed as an option, in Unix seconds."""
    reader = TimeReader("", replace(options, repeated_hour="first"), None)
    time_s = reader.utc(reader.clock_times(pl.Series([text.strip()])), []).dt.epoch("s")[0]
    if time_s is None:
        raise InputError(f"{text!r} is not a time such as 2027-03-01 or 2027-03-01T04:30+01:00")
    return time_s


class TimeReader:
    """Reads one column of times, a piece after another.

    `heading` is its header and its cell in a row of units. `whole_column` reads all its pieces anew, for
    a column whose first piece may not show the order of day and month.
    """

    def __init__(
        self, heading: str, options: TableOptions, whole_column: Callable[[], Iterator[pl.Series]] | None
    ) -> None:
        self.zone = options.time_zone
        self.assumed_utc = False
        self._options = options
        self._whole_column = whole_column
        self._date_order: str | None = options.date_order
        self._repeated: pl.DataFrame | None = None  # earlier rows in an hour that came twice
        self._offset_minutes: int | None = None
        self._unclear_zone: str | None = None
        stated = zone_in(heading)
        if not isinstance(stated, str):
            self._offset_minutes = stated
        elif is_region(stated):
            self.zone = stated
        elif self.zone is None:  # people write CET all year round, so the option counts for more
            self._offset_minutes = abbreviation_minutes(stated)
            self._unclear_zone = stated if self._offset_minutes is None else None

    def clock_times(self, cells: pl.Series) -> pl.DataFrame:
        """Return `clock`, each time as written (null if unreadable), and its UTC `offset` if it has one."""
        if cells.drop_nulls().head(1).str.ends_with("Z").all():
            utc = cells.str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us", strict=False, cache=False)
            if utc.null_count() == cells.null_count() and utc.is_between(*_CALENDAR).all():
                return pl.DataFrame({"clock": utc}).with_columns(offset=pl.duration(seconds=0))
        if cells.str.contains(_COMPACT_HOUR).all():
            cells = cells + "00"
        hours, past_hour = _hours_apart(cells)
        spellings = hours.drop_nulls().unique(maintain_order=True)
        parsed = _parse_spellings(spellings, self._dates).with_columns(cell=spellings)
        if self._offset_minutes is not None:
            parsed = parsed.with_columns(
                pl.col("offset").fill_null(pl.duration(minutes=self._offset_minutes))
            )
        times = hours.to_frame("cell").join(parsed, "cell", how="left", maintain_order="left")
        return times.select(pl.col("clock") + past_hour, "offset")

    def local(self, times: pl.DataFrame) -> pl.Series:
        clock, offset = pl.col("clock"), pl.col("offset")
        if self.zone:
            local = (clock - offset).dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
            clock = pl.coalesce(local.dt.replace_time_zone(None), clock)
        return times.select(clock).to_series()

    def utc(self, times: pl.DataFrame, series: Sequence[pl.Series]) -> pl.Series:
        """Place clock times on the UTC line. Those that the zone skips, or the user drops, become null."""
        clock = pl.col("clock")
        stated = (clock - pl.col("offset")).dt.replace_time_zone("UTC")
        unzoned = times.filter(pl.col("offset").is_null())["clock"].drop_nulls()
        if unzoned.len() and self._unclear_zone:
            raise InputError(
                f"the header gives the times in {self._unclear_zone}, which has several meanings; "
                "name the zone with --time-zone, as in --time-zone Asia/Shanghai"
            )
        if unzoned.is_empty() or self.zone is None:
            self.assumed_utc = self.assumed_utc or (unzoned.dt.time() != time(0)).any()
            return times.select(pl.coalesce(stated, clock.dt.replace_time_zone("UTC"))).to_series()
        first, second = (
            clock.dt.replace_time_zone(self.zone, ambiguous=which, non_existent="null").dt.convert_time_zone(
                "UTC"
            )
            for which in ("earliest", "latest")
        )
        times = times.with_columns(first=pl.coalesce(stated, first), second=pl.coalesce(stated, second))
        placed, twice = times["first"], (times["first"] != times["second"]).arg_true()
        if twice.is_empty():
            return placed
        repeated = times.with_columns(series=pl.struct(series) if series else pl.lit(0))[twice]
        return placed.scatter(twice, self._choose(repeated))

    def _choose(self, repeated: pl.DataFrame) -> pl.Series:
        """The moment meant by each clock time in an hour that came twice."""
        choice, clock = self._options.repeated_hour, pl.col("clock")
        if choice is None:
            raise InputError(
                f"{repeated['clock'][0]} came twice in {self.zone}, when the clocks went back; settle it "
                "with --repeated-hour (in-order, if the rows stand in the order they were measured)"
            )
        if choice != "in-order":
            return repeated["first"].clear(repeated.height) if choice == "skip" else repeated[choice]
        self._repeated = repeated if self._repeated is None else pl.concat([self._repeated, repeated])
        went_back = (clock.diff() <= pl.duration(seconds=0)).fill_null(False).cum_max()
        chosen = pl.when(went_back.over("series", clock.dt.year())).then("second").otherwise("first")
        return self._repeated.select(chosen).to_series().tail(repeated.height)

    def _dates(self, days: pl.Series) -> pl.Series:
        readings = _readings_of_days(days, [self._date_order] if self._date_order else list(_BY_ORDER))
        if self._date_order is None and self._whole_column and _differ(readings):
            pieces = (_hours_apart(cells)[0].drop_nulls().unique() for cells in self._whole_column())
            every_day = pl.concat(_clock_parts(hours)["date"].unique() for hours in pieces).unique().sort()
            self._date_order = _evident_order(every_day, _readings_of_days(every_day, list(_BY_ORDER)))
        return readings[self._date_order or _evident_order(days, readings)]


def _hours_apart(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each time at its full hour, and the time past that. A log has far fewer hours than times to parse."""
    past = cells.str.extract(_PAST_HOUR, 0)
    spellings = past.drop_nulls().unique()
    minutes = spellings.str.slice(1, 2).cast(pl.Float64)
    seconds = spellings.str.slice(4).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    microseconds = ((minutes * 60 + seconds) * 1e6).round().cast(pl.Int64)
    past_us = past.replace_strict(spellings, microseconds, default=0, return_dtype=pl.Int64)
    return cells.str.replace(_PAST_HOUR, ":00"), past_us.cast(pl.Duration("us"))


def _clock_parts(spellings: pl.Series) -> pl.DataFrame:
    """The groups of `_CLOCK`, or the `number` that a spelling is. What is neither may be a `date`."""
    number = spellings.str.replace(",", ".").cast(pl.Float64, strict=False)
    if not number.has_nulls() and not spellings.str.contains(r"^\d{8}(?:\d{4}|\d{6})?$").any():
        spellings = spellings.clear(spellings.len())
    spellings = spellings.str.normalize("NFKC").str.replace(_COMPACT, "$1 $2:$3$4$5")
    parts = spellings.str.extract_groups(_CLOCK).struct.unnest()
    number = pl.select(pl.when(parts["date"].is_null()).then(number)).to_series()
    is_day = number.is_null() | number.is_between(1e7, 1e8, closed="left")  # such as 20240513
    return parts.with_columns(date=pl.coalesce("date", pl.when(is_day).then(spellings)), number=number)


def _parse_spellings(spellings: pl.Series, dates_of: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    parts = _clock_parts(spellings)
    days = parts["date"].drop_nulls().unique(maintain_order=True)
    parts = parts.with_columns(
        pl.col("date").replace_strict(days, dates_of(days), default=None, return_dtype=pl.Date)
    )
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = pl.coalesce("before", "after")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * half.str.contains("[pP下]"))
    day_s = hour * HOUR_S + minute * MINUTE_S + second
    valid = (day_s <= DAY_S) & (minute < 60) & (second < 61)
    written_s = pl.when(valid).then(pl.col("date").cast(pl.Int64) * DAY_S + day_s)
    offset_s = (zone_hour * HOUR_S + zone_minute * MINUTE_S) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    number = pl.col("number")
    spreadsheet_s = (
        pl.when(number.is_between(*_SPREADSHEET_DAYS))
        .then((number - _SPREADSHEET_EPOCH_DAYS) * DAY_S)
        .round()
    )
    unix_s = pl.coalesce(pl.when((number / k).is_between(*_UNIX_S)).then(number / k) for k in _UNIX_UNITS)
    zoned = pl.coalesce("zone", "sign").is_not_null() | unix_s.is_not_null()
    return parts.select(
        clock=(pl.coalesce(written_s, spreadsheet_s, unix_s) * 1e6)
        .round()
        .cast(pl.Int64)
        .cast(_MICROSECONDS),
        offset=pl.when(zoned).then(pl.duration(seconds=offset_s.cast(pl.Int64))),
    )


def _readings_of_days(days: pl.Series, orders: Sequence[str]) -> dict[str, pl.Series]:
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
    return {
        order: certain.fill_null(parse(_BY_ORDER[order])) if certain.has_nulls() else certain
        for order in orders
    }


def _differ(readings: dict[str, pl.Series]) -> bool:
    first, *others = readings.values()
    return any(not first.equals(other) for other in others)


def _evident_order(days: pl.Series, readings: dict[str, pl.Series]) -> str:
    if not _differ(readings):
        return next(iter(readings))
    if days.str.contains(r"^\d{1,2}\. ?\d{1,2}\. ?\d{2,4}$").any():  # nobody writes the month first with dots
        readings = {order: dates for order, dates in readings.items() if order != "mdy"}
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
    return next(iter(readings))

"""FAULTS and LINES, and the days on which both the faults and the weather are known."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wirewatch.errors import InputError
from wirewatch.tables import Column, ColumnKind, TableOptions, read_table
from wirewatch.tables.columns import match_headers
from wirewatch.weather.grades import Days, Flags
from wirewatch.weather.headers import STATION, first_cells, text_column
from wirewatch.weather.intervals import wilson_interval
from wirewatch.weather.records import Weather

log = logging.getLogger(__name__)

_DATE = Column("time", ColumnKind.LOCAL_TIME, aliases=("date", "fault_date", "日期", "故障日期", "发生日期"))
_TIME_ALIASES = "datetime timestamp start start_time fault_time 时间 故障时间 发生时间 跳闸时间"
_TIME = replace(_DATE, aliases=(*_DATE.aliases, *_TIME_ALIASES.split()))
_LINE = text_column("line", "line_name route section 线路 线别 线路名称")
_LENGTH = Column("length_km", ColumnKind.NUMBER, False, ("km", "长度", "里程", "线路长度"), unit="km")

# A year without an entry is a gap in the log if the rest of the log would have put this many in it.
_GAP_DAYS = 365
_GAP_FAULT_DAYS = 10
_FAULT_DAYS_PER_CAUSE = 5
_MOST_CAUSES = 8
_SAME_CAUSE = (r"lightning|thunder|雷", r"\btree|branch|vegetation|树", r"\bic(e|ing)|frost|冰(?!雹)|霜|冻")

Period = tuple[date, date]


class Lines(dict[str, float | None]):
    """Each line's length in km, and in `stations` its weather station. Either may be None."""

    def __init__(self, rows: Sequence[tuple[str, float | None, str | None]]) -> None:
        super().__init__((line, length_km) for line, length_km, _ in rows)
        self.stations = {line: station for line, _, station in rows}

    def shares(self) -> dict[str, float]:
        """Each line's part of the whole length; equal parts unless every length is known."""
        sizes = np.array(list(self.values()) if all(self.values()) else [1] * len(self))
        return dict(zip(self, sizes / sizes.sum(), strict=True))


@dataclass(frozen=True)
class FaultLog:
    """The day, line and cause of each fault ('' if not given), and the periods that the log covers."""

    days: Days
    lines: NDArray[np.str_]
    causes: NDArray[np.str_]
    periods: Sequence[Period]

    @classmethod
    def of(cls, table: pl.DataFrame, periods: Sequence[Period]) -> "FaultLog":
        """From date, line and cause. Causes that need the same crew take the commonest of their wordings."""
        lines, causes = (table[name].fill_null("").to_list() for name in ("line", "cause"))
        names: dict[str, str] = {}
        renamed = {}
        for cause, _ in Counter(sorted(causes)).most_common():
            group = next(
                (words for words in _SAME_CAUSE if re.search(words, cause.lower())), cause.casefold()
            )
            renamed[cause] = names.setdefault(group, cause[:60])
        return cls(table["date"].to_numpy(), np.array(lines), np.array([renamed[c] for c in causes]), periods)

    def with_alarms(self, alarms: pl.DataFrame, periods: Sequence[Period]) -> "FaultLog":
        """Add a monitor's real alarms, and the days that it watched unless it sees fewer faults than the log.

        Those days would otherwise count as free of faults, and lower every probability.
        """
        both = FaultLog.of(pl.concat([self.table(), alarms]), [*self.periods, *periods])
        logged = self.covered_days()
        only_watched = np.setdiff1d(both.covered_days(), logged)
        logged_rate, watched_rate = (
            wilson_interval(int(np.count_nonzero(both.counts(days))), len(days))
            for days in (logged, only_watched)
        )
        if not watched_rate[2] < logged_rate[1]:
            return both
        log.warning(
            f"The monitor found faults on {watched_rate[0]:.1%} of the {len(only_watched)} days that the log "
            f"does not cover, but the log has faults on {logged_rate[0]:.1%} of its days. Those "
            f"{len(only_watched)} days are left out. To use them, bring the log up to date."
        )
        return replace(both, periods=self.periods)

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"date": self.days, "line": self.lines, "cause": self.causes})

    def only(self, wanted: Flags) -> "FaultLog":
        return replace(self, days=self.days[wanted], lines=self.lines[wanted], causes=self.causes[wanted])

    def common_causes(self) -> list[str]:
        """Those with enough days to learn from, the commonest first."""
        days = Counter(sorted(self.table().filter(pl.col("cause") != "").unique(["date", "cause"])["cause"]))
        return [cause for cause, count in days.most_common(_MOST_CAUSES) if count >= _FAULT_DAYS_PER_CAUSE]

    def check_listed(self, lines: Iterable[str]) -> None:
        if unlisted := sorted(set(self.lines.tolist()) - {"", *lines}):
            raise InputError(f"the faults name lines that --lines does not list: {', '.join(unlisted[:10])}")

    def covered_days(self) -> Days:
        spans = [np.arange(np.datetime64(first), np.datetime64(last) + 1) for first, last in self.periods]
        return np.unique(np.concatenate(spans))

    def counts(self, days: Days) -> NDArray[np.int64]:
        ordered = np.sort(self.days)
        return np.searchsorted(ordered, days, "right") - np.searchsorted(ordered, days, "left")


def read_faults(
    path: Path | str, options: TableOptions | None = None, *, covers: Sequence[Period] = ()
) -> FaultLog:
    """Read a fault log. `covers` is its periods, as first and last days; by default its faults show them."""
    options = (options or TableOptions()).of("faults")
    cells = first_cells(Path(path), [_TIME], options)
    # Beside a column of dates, one such as 故障时间 holds only the time of day.
    when = _DATE if match_headers(cells.headers, [_DATE], options) else _TIME
    frame = read_table(path, [when, text_column("cause", "原因 故障原因"), _LINE], options, allow_empty=True)
    if frame.is_empty():
        raise InputError(f"{path}: the log holds no faults")
    for first, last in covers:
        if first > last:
            raise InputError(f"--covers {first} {last} ends before it starts")
    # A day can have two faults, but the very same row with its time of day is one fault exported twice.
    kept = frame.filter(pl.struct(pl.all()).is_first_distinct() | (pl.col("time").dt.time() == pl.time(0)))
    if kept.height < frame.height and cells.rows.is_duplicated().any():
        log.warning("%s: skipped %d repeated rows", path, frame.height - kept.height)
        frame = kept
    blank = {name: pl.lit("") for name in ("line", "cause") if name not in frame}
    frame = frame.with_columns(date=pl.col("time").dt.date(), **blank)
    return FaultLog.of(frame, list(covers) or _inferred_periods(frame["date"].to_numpy()))


def read_lines(path: Path | str, options: TableOptions | None = None) -> Lines:
    """Read each line's length in km, its weather station, or both."""
    name = replace(_LINE, required=True, aliases=("name", *_LINE.aliases))
    columns = [name, replace(_LENGTH, typical=(0.1, 3000)), STATION]
    frame = read_table(path, columns, (options or TableOptions()).of("lines")).unique(maintain_order=True)
    if frame.width == 1:
        raise InputError(f"{path}: has no column for length_km or station. Name yours with --column")
    rows = [(row["line"], row.get("length_km"), row.get("station")) for row in frame.to_dicts()]
    for (line, length_km, _), twice in zip(rows, frame["line"].is_duplicated(), strict=True):
        if twice or (length_km is not None and length_km <= 0):
            raise InputError(f"{path}: line {line} needs one row, and a length above zero")
    return Lines(rows)


def _inferred_periods(fault_days: Days) -> list[Period]:
    """From the first fault to the last, without any gap that is too long to be chance."""
    days = np.unique(fault_days)
    gaps = np.diff(days).astype(int)
    ordinary = gaps[gaps <= _GAP_DAYS]
    usual_gap = ordinary.mean() if ordinary.size else np.inf
    long_gaps = np.flatnonzero(gaps > max(_GAP_DAYS, _GAP_FAULT_DAYS * usual_gap))
    for gap in long_gaps:
        log.warning(
            f"The fault log has no entry between {days[gap]} and {days[gap + 1]}, so those days are left "
            "out. If they were free of faults, say so with --covers."
        )
    return list(zip(days[np.r_[0, long_gaps + 1]].tolist(), days[np.r_[long_gaps, -1]].tolist(), strict=True))


def shared_rows(weather: Weather, faults: FaultLog) -> NDArray[np.intp]:
    """The indices of the days that have weather and that the log covers."""
    rows = np.flatnonzero(np.isin(weather.days, faults.covered_days()) & weather.knows().any(axis=0))
    covered = ", ".join(f"{first} to {last}" for first, last in faults.periods)
    spans = f"the weather runs from {weather.days[0]} to {weather.days[-1]}, and the log covers {covered}"
    if not rows.size:
        raise InputError(f"the dates of the weather and the fault log do not overlap: {spans}")
    matched = faults.counts(weather.days[rows]).sum()
    if not matched:
        raise InputError(f"no fault falls on a day with weather: {spans}")
    if left_out := len(weather.days) - len(rows):
        log.warning(
            f"Left out {left_out} days of weather that are blank or outside the period of the fault log, "
            f"{covered}. If the log covers more, say so with --covers."
        )
    if unmatched := len(faults.days) - matched:
        log.warning("Left out %d faults on days without weather or outside that period.", unmatched)
    return rows

"""The tables that `weather predict` and `life predict` leave in the data folder."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from wirewatch.errors import InputError
from wirewatch.monitor.planning.limits import stacks_at_limit
from wirewatch.monitor.store.records import SiteView
from wirewatch.tables import Column, ColumnKind, read_table

Row = dict[str, Any]

_MOST_DAYS = 31
_WEATHER = (
    Column("date", ColumnKind.DATE),
    Column("probability", ColumnKind.NUMBER, blank_ok=True),
    Column("warning", ColumnKind.NUMBER, blank_ok=True),
    *(Column(name, ColumnKind.TEXT, required=False) for name in ("reason", "line", "station")),
)
_TEMPERATURES = (
    Column("date", ColumnKind.DATE),
    Column("line", ColumnKind.TEXT, blank_ok=True),
    *(Column(name, ColumnKind.NUMBER) for name in ("temp_min_c", "temp_max_c")),
)
_LIFE = (
    Column("asset", ColumnKind.TEXT),
    *(Column(name, ColumnKind.NUMBER) for name in ("rul", "rul_low", "rul_high")),
    *(Column(name, ColumnKind.TEXT, required=False) for name in ("inspected", "drivers", "unusual", "unit")),
    *(Column(name, ColumnKind.NUMBER, required=False) for name in ("left", "left_low", "left_high")),
    *(Column(name, ColumnKind.DATE, required=False) for name in ("due", "since")),
)


@dataclass(frozen=True)
class Prediction:
    made_s: int
    rows: list[Row]
    doubts: tuple[str, ...] = ()


def weather(data_dir: Path) -> Prediction | None:
    """The risk of each day, in order."""
    return _latest(data_dir / "outlook" / "weather.csv", _WEATHER, "date")


def life(data_dir: Path) -> Prediction | None:
    """The remaining life of each asset, shortest first."""
    return _latest(data_dir / "outlook" / "life.csv", _LIFE, "rul")


def limits(data_dir: Path, views: Iterable[SiteView], zone: tzinfo) -> Prediction | None:
    """The stacks that the latest forecast would take to the end of their travel, from where they hang now."""
    path = data_dir / "outlook" / "temperatures.csv"
    if not path.exists():
        return None
    stacks = [(view.record.site, view.status) for view in views]
    found, doubts = stacks_at_limit(stacks, read_table(path, _TEMPERATURES, allow_empty=True), zone)
    return Prediction(int(path.stat().st_mtime), found.to_dicts(), tuple(doubts))


def as_of(row: Row, day: date, zone: tzinfo) -> Row:
    """An asset's row with the life left on this day. Version 0.1.0 wrote only the life at the inspection."""
    passed = row["left"] - (row["due"] - day).days if row.get("due") else 0
    left = {
        f"left{end}": row[("left" if "left" in row else "rul") + end] - passed
        for end in ("", "_low", "_high")
    }
    since = row.get("since") or row.get("inspected") or ""
    with suppress(ValueError, TypeError):
        # Midnight in UTC is a plain date. Any other time was local.
        moment = datetime.fromisoformat(since)
        since = moment.astimezone(UTC if moment.time() == time() else zone).date() if moment.tzinfo else since
    return {"unit": "", "due": None} | row | left | {"since": since}


def today(now_s: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(now_s, zone).date()


def days_to_show(rows: list[Row], first: date) -> list[Row]:
    """The coming days or, if the outlook has run out, its last ones."""
    days = sorted({row["date"] for row in rows})
    shown = set([day for day in days if day >= first][:_MOST_DAYS] or days[-_MOST_DAYS:])
    # With many lines, a day shows the warned ones, or else the one at most risk.
    by_day = groupby((row for row in rows if row["date"] in shown), itemgetter("date"))
    ranked = (sorted(own, key=lambda row: -(row["probability"] or 0)) for _, own in by_day)
    return [row for own in ranked for row in [each for each in own if each["warning"]] or own[:1]]


def warned_days(data_dir: Path, now_s: float, zone: tzinfo) -> list[Row]:
    """A row for each day of the coming week that has a warning."""
    try:
        prediction = weather(data_dir)
    except InputError:
        return []  # the outlook page says what is wrong, and the overview must not fail for it
    first = today(now_s, zone)
    rows = prediction.rows if prediction else []
    return list({r["date"]: r for r in rows if r["warning"] and 0 <= (r["date"] - first).days < 7}.values())


def _latest(path: Path, columns: tuple[Column, ...], order: str) -> Prediction | None:
    return _read(path, path.stat().st_mtime_ns, columns, order) if path.exists() else None


@lru_cache(maxsize=2)
def _read(path: Path, modified_ns: int, columns: tuple[Column, ...], order: str) -> Prediction:
    table = read_table(path, columns)
    table = table.sort("left" if "left" in table else order, maintain_order=True)
    return Prediction(modified_ns // 10**9, table.to_dicts())

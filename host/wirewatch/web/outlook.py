"""The tables that `weather predict` and `life predict` leave in the data folder."""

from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any

from wirewatch.errors import InputError
from wirewatch.tables import Column, Kind, read_table

Row = dict[str, Any]

_MOST_DAYS = 31
_WEATHER = (
    Column("date", Kind.DATE),
    Column("probability", Kind.NUMBER, blank_ok=True),
    Column("warning", Kind.NUMBER, blank_ok=True),
    Column("reason", Kind.TEXT, required=False),
)
_LIFE = (
    Column("asset", Kind.TEXT),
    *(Column(name, Kind.NUMBER) for name in ("rul", "rul_low", "rul_high")),
    *(Column(name, Kind.TEXT, required=False) for name in ("inspected", "drivers", "unusual")),
)


@dataclass(frozen=True)
class Prediction:
    made_s: int
    rows: list[Row]


def weather(data_dir: Path) -> Prediction | None:
    """The risk of each day, in order."""
    return _latest(data_dir / "outlook" / "weather.csv", _WEATHER, "date")


def life(data_dir: Path) -> Prediction | None:
    """The remaining life of each asset, shortest first."""
    return _latest(data_dir / "outlook" / "life.csv", _LIFE, "rul")


def today(now_s: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(now_s, zone).date()


def days_to_show(rows: list[Row], first: date) -> list[Row]:
    """The coming days or, if the outlook has run out, its last ones."""
    return [row for row in rows if row["date"] >= first][:_MOST_DAYS] or rows[-_MOST_DAYS:]


def warned_days(data_dir: Path, now_s: float, zone: tzinfo) -> list[Row]:
    """The warnings of the coming week."""
    try:
        prediction = weather(data_dir)
    except InputError:
        return []  # the outlook page says what is wrong, and the overview must not fail for it
    first = today(now_s, zone)
    rows = prediction.rows if prediction else []
    return [row for row in rows if row["warning"] and 0 <= (row["date"] - first).days < 7]


def _latest(path: Path, columns: tuple[Column, ...], order: str) -> Prediction | None:
    return _read(path, path.stat().st_mtime_ns, columns, order) if path.exists() else None


@lru_cache(maxsize=2)
def _read(path: Path, modified_ns: int, columns: tuple[Column, ...], order: str) -> Prediction:
    table = read_table(path, columns).sort(order, maintain_order=True)
    return Prediction(modified_ns // 10**9, table.to_dicts())

"""Which quantity a column holds, judged from the words of its header in English or Chinese."""

import logging
import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from wirewatch.errors import InputError
from wirewatch.tables import Column, ColumnKind, TableOptions
from wirewatch.tables.cells import open_table
from wirewatch.tables.columns import match_headers
from wirewatch.tables.grid import Cells
from wirewatch.tables.headers import plain_name, squash
from wirewatch.weather.records import QUANTITIES
from wirewatch.weather.words import COLUMNS, SKY, TEMPERATURE, WIND

log = logging.getLogger(__name__)

NAMES = (*QUANTITIES, *COLUMNS)


class QuantityColumn(NamedTuple):
    header: str
    unit: str  # that a legend or the service's custom gives it; see services.toml
    cells: list[str]  # the first few


def text_column(name: str, aliases: str) -> Column:
    return Column(name, ColumnKind.TEXT, required=False, aliases=tuple(aliases.split()))


STATION = text_column(
    "station", "stn station_id stations_id staid station_name location_id location 站号 区站号 站点"
)
_HOUR = text_column("hour", "hh hr time 时 时次 时间")
_TIMES = ("time", "datetime", "timestamp", "datum", "mess_datum", "yyyymmdd", "dt_iso", "日期", "时间")
_DATE = Column("date", ColumnKind.LOCAL_TIME, aliases=_TIMES)
_CALENDAR = [text_column("year", "年"), text_column("month", "mo 月"), text_column("day", "dy 日")]
_SERVICES = tomllib.loads((files(__package__) / "services.toml").read_text()).values()

# The first that matches counts. None is something else that only mentions the weather.
_SUBJECTS = {
    r"prob|chance|\bpop\b|hours|duration|\btime\b|feels|apparent|\bdew|soil|ground|chill|\bbulb|range|flag|"
    r"attributes|depth|\bgrnd\b|cover|\btype|\brate\b|intensity|\d ?[ap]m\b|quality|"
    r"\bid\b|code|icon|station|prev|yesterday|before|fault|temp\w* grade|(rain|prec)\w* grade|"
    r"概率|时间|时数|体感|露点|地表|地面|温差|质量|故障|代码|(降水|雨量?|温度?)等级": None,
    r"thunder|lightning|雷": "thunderstorm",
    r"\bsnow|雪": "snow",
    r"freezing rain|冻雨": "freezing_rain",
    r"\bhail|冰雹": "hail",
    r"\bfog|雾": "fog",
    r"\bdust|沙尘": "dust",
    r"humid|湿度": "humidity_pct",
    r"风力|风级|force|beaufort|\bbft\b|wind ?(scale|level|grade)": "force",
    r"dir(ection)?\b|bearing|\bdeg\b.*wind|wind.*\bdeg|风向": "direction",
    r"gust|wpgt|阵风|极大风": "gust",
    r"wind|wspd|wdsp|awnd|风": "speed",
    r"\brain|precip|prcp|降水|雨": "rain",
    r"temp|\bt ?(max|min|mean|avg)\b|^(high|low|max|min)( [cf])?$|温": "temperature",
    r"weather|condition|\bsky\b|forecast|天气": "sky",
}
_PARTS = {
    r"max|high|peak|最高|最大|高温": "max",
    r"(?<!\d)(?<!\d )min|\blow|最低|最小|低温": "min",
    r"night|夜|晚": "night",
    r"(?<!per )(?<!mm )\bday(time)?\b|白天|日间": "day",
}
_NUMBERS = {
    "rain": {None: "rain_mm", "day": "rain_day_mm", "night": "rain_night_mm"},
    "speed": {None: "wind_mean_ms", "max": "wind_max_ms", "day": "wind_day_ms", "night": "wind_night_ms"},
    "gust": {None: "gust_max_ms", "max": "gust_max_ms"},
    "temperature": {None: "temp_mean_c"}
    | dict.fromkeys(("max", "day"), "temp_max_c")
    | dict.fromkeys(("min", "night"), "temp_min_c"),
}
_LEGEND = re.compile(r"[\W\d]*(\w+)\s*[=:](.*)")
_LEGEND_UNIT = re.compile(
    r"(?i)(?:\bin |\()((?:0[.,]0*1 ?)?(?:mm|m/s|km/h|mph|knots|inch|(?:°|degrees )[cf]))"
)
_NUMBER = re.compile(r"[-+−]?[\d.,]+(?:e[-+]?\d+)?\s*(?:[°a-z/℃℉%]*|毫米|米/秒|度)", re.IGNORECASE)


def first_cells(path: Path, keys: list[Column], options: TableOptions) -> Cells:
    """The first cells as text, below the row that names one of `keys` and the most weather."""

    def score(row: Sequence[str]) -> tuple[int, int]:
        return bool(match_headers(row, keys, options)), sum(bool(column_name(cell[:200], [])) for cell in row)

    try:
        return open_table(path, score, options).head
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def find_columns(path: Path, options: TableOptions) -> tuple[dict[Column, str], dict[str, QuantityColumn]]:
    """The headers that say when and where, and by our names the columns of weather."""
    cells = first_cells(path, [_DATE, *_CALENDAR], options)
    examples = {
        header.strip(): cells.rows[str(index)]
        .drop_nulls()
        .head(200)
        .str.strip_chars()
        .str.head(100)
        .to_list()
        for index, header in enumerate(cells.headers)
        if squash(header)
    }
    when = [_DATE]
    if not match_headers(cells.headers, when, options):
        in_parts = len(match_headers(cells.headers, _CALENDAR, options)) == len(_CALENDAR)
        when = _CALENDAR if in_parts else [replace(_DATE, aliases=("day",))]
    keys: dict[Column, str] = {}
    for column in (*when, _HOUR, STATION):
        # Of two headers that would do, such as a station's number and its name, the first is taken.
        if matches := match_headers(list(examples), [column], options).get(column.name):
            keys[column] = list(examples)[matches[0].index]
            del examples[keys[column]]
        elif column.required or column.name in options.columns:
            keys[column] = options.columns.get(column.name, "")

    coded = _coded(cells)
    spelled = {squash(header): header for header in examples} | {header: header for header in examples}
    found = {n: spelled.get(h) or spelled.get(squash(h), h) for n, h in options.columns.items() if n in NAMES}
    # After the user's choice come our own names, then codes. Precipitation has the snow that rain leaves out.
    for header in sorted(examples, key=lambda h: (h not in NAMES, h not in coded, "precip" not in h.lower())):
        name = coded[header][0] if header in coded else column_name(header[:200], examples[header])
        if name and header not in found.values():
            found.setdefault(name, header)
    unused = ", ".join(header[:40] for header in examples if header not in found.values())[:1000]
    if not found:
        raise InputError(
            f"{path}: has no rain, wind or temperature column among {unused or 'its headers'}. Name yours "
            f"with --column NAME=HEADER, where NAME is one of {', '.join(NAMES)}"
        )
    if unused:
        log.warning("%s: not using %s; --column NAME=HEADER says what a column is", path, unused)
    return keys, {
        n: QuantityColumn(h, coded.get(h, ("", ""))[1], examples.get(h, [])) for n, h in found.items()
    }


def _coded(cells: Cells) -> dict[str, tuple[str | None, str]]:
    """By header, our name and the unit, as a known service has them or a legend above the table says."""
    headers = {squash(header): header.strip() for header in cells.headers}
    codes = {c: m for own in _SERVICES if headers.keys() >= {*own["marks"]} for c, m in own["codes"].items()}
    found = {header: tuple(codes[code]) for code, header in headers.items() if code in codes}
    for legend in filter(None, (_LEGEND.match(line[:300]) for line in cells.title)):
        code, unit = squash(legend[1]), _LEGEND_UNIT.search(legend[2])
        # A known service's legend also has columns that only sound like ours, such as the hour of a gust.
        if code in headers and unit and (code in codes or not codes.keys() & headers.keys()):
            name = codes[code][0] if code in codes else column_name(code, []) or column_name(legend[2], [])
            found[headers[code]] = name, unit[1]
    return found


def column_name(header: str, cells: list[str]) -> str | None:
    """One of NAMES, or None. `cells` are some of the column's, since 气温 may hold 25.3 or 31℃/24℃."""
    if (exact := plain_name(header)) in QUANTITIES:
        return exact
    words = plain_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", header)).replace("_", " ")
    subject = next((subject for pattern, subject in _SUBJECTS.items() if re.search(pattern, words)), None)
    part = next((part for pattern, part in _PARTS.items() if re.search(pattern, words)), None)
    half = f"_{part}" if part in ("day", "night") else ""
    filled = [cell for cell in cells if re.search(r"\w", cell)]
    numeric = 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) >= len(filled)

    if subject in QUANTITIES:
        return subject
    if subject == "force" or (subject in ("speed", "direction") and any("级" in cell for cell in cells)):
        return WIND + half
    if subject in ("sky", "rain") and not numeric:
        return SKY + half
    if subject == "speed" and not numeric:
        return WIND + half
    if subject == "temperature" and not numeric and not part:
        return TEMPERATURE
    return _NUMBERS.get(subject or "", {}).get(part)

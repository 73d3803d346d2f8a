"""Reads the JSON that other makers' loggers publish: plain objects, ThingsBoard's telemetry and SenML.

A logger gets no confirmation and will not send again, so nothing else in a message may cost a good length.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from math import nan
from typing import Any

from pydantic import TypeAdapter, ValidationError

from wirewatch.errors import InputError
from wirewatch.field_errors import explain_fields
from wirewatch.monitor.mqtt.messages import Row
from wirewatch.monitor.store.packing import END_OF_TIME_S, FROM_HEIGHT, UNFILTERED
from wirewatch.readings.columns import HEIGHT, HUMIDITY, LENGTH, MEASURED, TEMPERATURE, TIME, VIBRATION
from wirewatch.sites import Site, parse_fields
from wirewatch.tables import Column, TableOptions
from wirewatch.tables.columns import match_headers
from wirewatch.tables.headers import unit_in, zone_in
from wirewatch.tables.numbers import is_failure_code, is_no_value
from wirewatch.tables.times import unix_seconds
from wirewatch.tables.units import conversion

MAX_JSON_BYTES = 4 << 20

_LARGEST_VALUE = 1e6
_MAX_LISTED = 100_000  # more readings than fit in the largest message
_MAX_FIELDS = 500
_MAX_BAD_IN_A_ROW = 100
_MAX_BAD = 5000
_DEEPEST = 4
_SENML_RELATIVE_BELOW_S = 2**28  # RFC 8428, section 4.5.3
_JSON: TypeAdapter[Any] = TypeAdapter(Any)


@dataclass(frozen=True)
class _Field:
    key: str
    column: Column
    factor: float = 1
    offset: float = 0


def json_rows(site: Site, payload: bytes, arrival_s: int) -> tuple[list[Row], str | None]:
    """Return a message's readings in its own order, and what was wrong with it if anything was.

    Readings with no time get `arrival_s` and the seconds after it.
    """
    if len(payload) > MAX_JSON_BYTES:
        raise InputError(f"the message has {len(payload)} bytes; the limit is {MAX_JSON_BYTES}")
    try:
        given = _JSON.validate_json(payload.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise InputError(explain_fields(error.errors()[:1])) from None
    reader = _MessageReader(site, arrival_s)
    if not isinstance(given, list):
        return [reader.row(given)], reader.fault
    if len(given) > _MAX_LISTED:
        raise InputError(f"the list has {len(given)} items; the limit is {_MAX_LISTED}")
    if any(isinstance(item, dict) and "v" in item and ("n" in item or "bn" in item) for item in given[:100]):
        given = reader.senml_readings(given)
    rows: list[Row] = []
    bad, cause = 0, ""
    for item in given:
        try:
            rows.append(reader.row(item))
        except InputError as error:
            bad, cause = bad + 1, str(error)
            if bad >= (_MAX_BAD if rows else _MAX_BAD_IN_A_ROW):
                break
    return (
        rows,
        f"{len(given) - len(rows)} of {len(given)} readings left out: {cause}" if bad else reader.fault,
    )


class _MessageReader:
    def __init__(self, site: Site, arrival_s: int) -> None:
        self.fault: str | None = None
        self._site = site
        self._undated_s = arrival_s

    def row(self, item: Any) -> Row:
        if not isinstance(item, dict):
            raise InputError("a reading must be a JSON object")
        if (named := item.get("device")) not in (None, "") and str(named) not in (
            self._site.device,
            self._site.board,
        ):
            raise InputError(f"a reading of {str(named)[:64]!r} came on the topic of {self._site.device}")
        if dict in map(type, item.values()):
            item = dict(_flattened(item))
        fields = self._fields(tuple(item))
        position = fields.get(LENGTH.name) or fields[HEIGHT.name]
        length_mm, flags = _value(item[position.key], position), 0
        if position.column is HEIGHT:
            length_mm, flags = self._site.ground_mm - length_mm, FROM_HEIGHT
        temperature_c, humidity_pct, vibration_mm = (
            self._other_value(item, fields.get(column.name)) for column in (TEMPERATURE, HUMIDITY, VIBRATION)
        )
        time_s = self._time_s(item, fields.get(TIME.name))
        return time_s, temperature_c, humidity_pct, length_mm, vibration_mm, nan, UNFILTERED, flags

    def senml_readings(self, records: list[Any]) -> list[dict[str, Any]]:
        """An object for each time at which the pack has a length, with the latest of its other values."""
        base: dict[str, Any] = {"bn": "", "bt": 0, "bv": 0, "bu": None}
        by_time: dict[float, dict[str, Any]] = defaultdict(dict)
        try:
            for record in records:
                base |= {name: record[name] for name in base if name in record}
                if "v" in record:
                    name, unit = (
                        f"{base['bn']}.{record.get('n', '')}".strip(".:/"),
                        record.get("u", base["bu"]),
                    )
                    value = (
                        record["v"] + base["bv"] if base["bv"] and record["v"] is not None else record["v"]
                    )
                    time = base["bt"] + (record.get("t") or 0)
                    time += self._undated_s if time < _SENML_RELATIVE_BELOW_S else 0
                    by_time[time][f"{name} ({unit})" if unit else name] = value
        except (TypeError, AttributeError, OverflowError):
            raise InputError(
                "the SenML pack has a record that is no object, or a time that is no number"
            ) from None
        latest = {
            name: value
            for _, values in sorted(by_time.items(), reverse=True)
            for name, value in values.items()
        }
        fields = self._fields(tuple(latest))
        position = fields.get(LENGTH.name) or fields[HEIGHT.name]
        time_key = parse_fields(self._site.fields).get(TIME.name, TIME.name)
        latest = {field.key: latest[field.key] for field in fields.values()}
        readings = []
        for time, values in sorted(by_time.items()):
            latest |= {name: value for name, value in values.items() if name in latest}
            if position.key in values:
                readings.append(latest | {time_key: time})
        return readings

    def _fields(self, keys: tuple[str, ...]) -> Mapping[str, _Field]:
        if len(keys) > _MAX_FIELDS:
            raise InputError(f"a reading has {len(keys)} fields; the limit is {_MAX_FIELDS}")
        fields = _find_fields(tuple(key[-200:] for key in keys), self._site.fields)
        if LENGTH.name not in fields and HEIGHT.name not in fields:
            raise InputError(
                f"no one field is the length, among {', '.join(key[:30] for key in keys[:12]) or 'none'}. "
                f"Name it with `wirewatch sites fields {self._site.device} {LENGTH.name}=FIELD`"
            )
        return fields

    def _other_value(self, item: Mapping[str, Any], field: _Field | None) -> float:
        try:
            return nan if field is None else _value(item[field.key], field)
        except InputError as error:
            self.fault = f"{error}; the length was kept"
            return nan

    def _time_s(self, item: Mapping[str, Any], field: _Field | None) -> int:
        given = field and item[field.key]
        if field and given not in (None, ""):
            if (time_s := _stated_time_s(given, field)) is not None:
                return time_s
            self.fault = f"time: {str(given)[:40]!r} is not ISO 8601 or Unix time; the arrival time was used"
        self._undated_s += 1
        return self._undated_s - 1


def _flattened(item: dict[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for key, value in item.items():
        if isinstance(value, dict) and depth < _DEEPEST:
            yield from _flattened(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value


@lru_cache(4096)
def _find_fields(keys: tuple[str, ...], setting: str | None) -> dict[str, _Field]:
    """Keys are matched as a table's headers are: whole, or by what follows their last `.`, `/` or `:`."""
    chosen = parse_fields(setting)
    units = {name: key.rpartition("(")[2].rstrip(")") for name, key in chosen.items() if key.endswith(")")}
    options = TableOptions(columns={name: key.partition("(")[0] for name, key in chosen.items()})
    # A field that the user has named is never guessed, so that one stack cannot take another's length.
    positions = [column for column in (LENGTH, HEIGHT) if column.name in chosen] or [LENGTH, HEIGHT]
    columns = [TIME, *positions, *MEASURED[2:]]
    wanted = [replace(column, aliases=()) if column.name in chosen else column for column in columns]
    endings = [key.replace("/", ".").replace(":", ".").rpartition(".")[2] for key in keys]
    matches = match_headers(endings, wanted, options) | match_headers(keys, wanted, options)
    fields = {}
    for column in columns:
        found = matches.get(column.name, [])
        if len(found) != 1 and (column in positions or not found):
            continue
        key = keys[found[0].index]
        if column is TIME:
            zone = zone_in(chosen.get(TIME.name, "")) or zone_in(key)
            fields[column.name] = _Field(key, column, offset=60 * zone if isinstance(zone, int) else 0)
        else:
            unit = units.get(column.name) or unit_in(key, column.unit) or ""
            fields[column.name] = _Field(key, column, *conversion(unit, column.unit) or (1, 0))
    return fields


def _value(given: Any, field: _Field) -> float:
    if given is None:
        return nan
    try:
        if isinstance(given, bool):
            raise TypeError
        value = float(given) * field.factor + field.offset
    except (ValueError, TypeError, OverflowError):
        if isinstance(given, str) and (is_no_value(given) or is_failure_code(given)):
            return nan
        raise InputError(f"{field.column.name}: {str(given)[:40]!r} is not a number") from None
    low, high = field.column.possible or (-math.inf, math.inf)
    if low <= value <= high:
        return value
    if is_failure_code(str(given)):
        return nan
    if abs(value) > _LARGEST_VALUE:
        raise InputError(f"{field.column.name}: {value:g} is beyond the limit of {_LARGEST_VALUE:g}")
    return value


def _stated_time_s(given: Any, field: _Field) -> int | None:
    """A wrong clock's time is passed on: the monitor notices it, and dates the reading anew."""
    try:
        if isinstance(given, str) and not given.replace(".", "", 1).isdecimal():
            time = datetime.fromisoformat(given.strip().upper())
            time_s = time.timestamp() if time.tzinfo else time.replace(tzinfo=UTC).timestamp() - field.offset
        else:
            time_s = round(unix_seconds(float(given)) or float(given), 3)
    except (ValueError, TypeError, OverflowError):
        return None
    return int(time_s) if 0 <= time_s < END_OF_TIME_S and not isinstance(given, bool) else None

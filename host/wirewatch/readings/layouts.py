"""The three ways to lay out readings: a row for each reading, a column for each stack, a row for each value.

Each becomes a `Layout`: where the values stand, and how its frames become rows of one shape. That shape has
`time`, `device` (null for the stack that the file or sheet is named after), measured columns, and `lone`:
null in a reading, or the name of the one quantity that a row holds for the readings near it in time.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from wirewatch.errors import InputError
from wirewatch.readings.columns import (
    DEVICE,
    HEIGHT,
    LABEL,
    LABEL_SPELLINGS,
    LENGTH,
    MEASURED,
    POSITIONS,
    REPORTED,
    TEMPERATURE,
    TIME,
    UNIT,
    VALUE,
)
from wirewatch.readings.labels import KnownNames, Label, read_label
from wirewatch.tables import Column, TableOptions
from wirewatch.tables.columns import HeaderMatch, match_headers
from wirewatch.tables.grid import HeaderScore, check_limit
from wirewatch.tables.headers import as_unit, header_parts
from wirewatch.tables.reader import Source, TableReader
from wirewatch.tables.rows import trimmed
from wirewatch.tables.units import conversion, convertible

MAX_SERIES = 100_000

_STACK_MM = (100, 20_000)
_NO_STACK = (
    r"(?i)(?<![a-z])(?:batt|volt|pressure|radiation|irradiance|uptime|expected|altitude|elevation|wind_?(?:sp|dir))"
    r"|(?<![a-z])(?:id|seq|mv|hpa|pa|lux|rssi|year|time|band|count(?:er)?|record|index|signal|wind|solar|current)(?![a-z])"
    r"|^(?:no|nr|row)\W*$|druck$|电压|电流|电量|气压|信号|序号|风[速向]"
)


class NoReadingsError(InputError):
    """The table is about something else: it has no times, or no lengths."""


@dataclass(frozen=True)
class Layout:
    sources: dict[str, Source]
    reshape: Callable[[pl.DataFrame], pl.DataFrame]
    as_heights: str  # the option that would read its lengths as heights


def readings_score(options: TableOptions) -> HeaderScore:
    def score(row: Sequence[str]) -> tuple[int, int]:
        matches = match_headers(row, (TIME, DEVICE, *MEASURED, LABEL, VALUE), options)
        return TIME.name in matches, len(matches)

    return score


def find_layout(reader: TableReader, known: KnownNames) -> Layout:
    options = reader.options
    matches = match_headers(reader.headers, (TIME, DEVICE, *MEASURED, *REPORTED), options)
    position = (
        HEIGHT
        if HEIGHT.name in matches and (_is_chosen(HEIGHT, options) or LENGTH.name not in matches)
        else LENGTH
    )
    missing = [column.name for column in (TIME, TEMPERATURE, position) if column.name not in matches]
    if TIME.name in missing:
        raise NoReadingsError(reader.lacking(missing))
    # "Length (T1A)" matches with an unknown unit, and may be one of several stacks.
    first, *tied = matches.get(position.name, [HeaderMatch(0, None)])
    several = sum(read_label(header, known, options).column in POSITIONS for header in reader.headers) > 1
    if (
        not missing
        and not tied
        and not (several and first.unit and not convertible(first.unit, position.unit))
    ):
        return _row_for_each_reading(reader, position)
    layout = _row_for_each_value(reader, known) or _column_for_each_stack(reader, known)
    if layout is None and position.name in missing:
        has_rows = (
            reader.sample.null_count().sum_horizontal().item() < reader.sample.height * reader.sample.width
        )
        advice = ". If it has a row for each value, give --column name=HEADER --column value=HEADER instead"
        problem = f"{reader.lacking(missing)}{advice if TEMPERATURE.name in missing else ''}"
        raise NoReadingsError(problem if has_rows else "has no usable rows below its header")
    return layout or _row_for_each_reading(reader, position)


def _is_chosen(column: Column, options: TableOptions) -> bool:
    return column.name in options.columns


def _row_for_each_reading(reader: TableReader, position: Column) -> Layout:
    wanted = (TIME, DEVICE, position, *MEASURED[len(POSITIONS) :], *REPORTED)
    sources = reader.find(wanted)
    if len(sources) < len(wanted):
        reader.warn_of_unused(sources)
    header = reader.headers[sources[position.name].match.index]
    return Layout(sources, lambda frame: frame, f"{HEIGHT.name}={header}")


def _column_for_each_stack(reader: TableReader, known: KnownNames) -> Layout | None:
    sources = reader.find((TIME, DEVICE))
    reported = {
        m.index for ms in match_headers(reader.headers, REPORTED, reader.options).values() for m in ms
    }
    headers = {index: header for index, header in reader.unused(sources).items() if index not in reported}
    labels = {index: read_label(header, known, reader.options) for index, header in headers.items()}
    bare = [
        index
        for index, label in labels.items()
        if label.column is None and (label.device in known or _holds_lengths(reader, index, label))
    ]
    labels = _paired(_meant(labels, bare, known, reader.options), headers, known)
    stacks = {index: label for index, label in labels.items() if label.column in POSITIONS}
    if not stacks or (len(stacks) > 1 and DEVICE.name in sources):
        return None
    devices = [label.device for label in stacks.values()]
    columns_of: dict[str, dict[str, int]] = {device: {} for device in devices}
    for index, served in _served(labels, headers).items():
        column = labels[index].column
        assert column
        sources[str(index)] = Source(column, HeaderMatch(index, labels[index].unit))
        for device in served:
            if (other := columns_of[device].setdefault(column.name, index)) != index:
                raise InputError(
                    f"columns {headers[other]!r} and {headers[index]!r} could each be {column.name}; "
                    f"rename one, or choose with --column {column.name}=HEADER"
                )
    if any(TEMPERATURE.name not in columns for columns in columns_of.values()):
        raise reader.lacking([TEMPERATURE.name])
    if len(devices) > 1 and not all(device in known for device in devices):
        reader.warn(f"read as a column for each stack: {_listed(devices)}")
    reader.warn_of_unused(sources)

    def reshape(frame: pl.DataFrame) -> pl.DataFrame:
        named = pl.col(DEVICE.name) if DEVICE.name in frame else None
        stacked = (
            frame.filter(pl.col(str(index)).is_not_null()).select(
                TIME.name,
                device=pl.lit(_own_name(label.device, devices, known), pl.String) if named is None else named,
                **{name: pl.col(str(index)) for name, index in columns_of[label.device].items()},
            )
            for index, label in stacks.items()
        )
        return pl.concat(stacked, how="diagonal")

    return Layout(sources, reshape, f"{HEIGHT.name}=*")


def _holds_lengths(reader: TableReader, index: int, label: Label) -> bool:
    header = reader.headers[index]
    _, *notes = header_parts(header)
    if not label.device or re.search(_NO_STACK, header) or (any(map(str.isalpha, notes)) and not label.unit):
        return False
    given = [reader.options.units[c.name] for c in POSITIONS if c.name in reader.options.units]
    below = [as_unit(cell, "mm") for cell in reader.sample[str(index)].head(2).drop_nulls()]  # a row of units
    unit = next(filter(None, (*given, *below, label.unit)), "mm")
    factor, _ = conversion(unit, LENGTH.unit) or (1, 0)
    samples = (reader.sample_numbers(index, unit, mark) for mark in ".,")
    return any(4 * (numbers * factor).is_between(*_STACK_MM).sum() > count for numbers, count in samples)


def _row_for_each_value(reader: TableReader, known: KnownNames) -> Layout | None:
    options = reader.options
    spellings = (replace(LABEL, aliases=aliases) for aliases in LABEL_SPELLINGS)
    wanted = next(
        (
            (TIME, DEVICE, label, VALUE, UNIT)
            for label in spellings
            if len(match_headers(reader.headers, (label, VALUE), options)) == 2
        ),
        None,
    )
    if wanted is None:
        return None
    sources = reader.find(wanted)
    value = sources.pop(VALUE.name).match
    cells = {name: str(source.match.index) for name, source in sources.items() if name != TIME.name}
    series = _series(reader, cells)
    if not series:
        raise NoReadingsError("has no usable rows below its header")
    texts = {number: row[LABEL.name] for number, row in enumerate(series)}
    read = {text: read_label(text, known, options) for text in set(texts.values())}
    labels = {
        number: replace(
            label := read[row[LABEL.name]],
            device=row.get(DEVICE.name) or label.device,
            unit=row.get(UNIT.name) or label.unit or value.unit,
        )
        for number, row in enumerate(series)
    }
    bare = [number for number, text in texts.items() if not read[text].column and read[text].device in known]
    labels = _paired(_meant(labels, bare, known, options), texts, known)
    if not labels:
        raise NoReadingsError(_which_is_which(texts.values(), (TEMPERATURE, LENGTH)))
    if unused := sorted(set(texts.values()) - {texts[number] for number in labels}):
        reader.warn(f"not using the values of {_listed(unused)}")

    devices = sorted({label.device for label in labels.values() if label.column in POSITIONS})
    routes, taken = [], dict[tuple[str, str], str]()
    for number, served in _served(labels, texts).items():
        label = labels[number]
        assert label.column
        key = f"{label.column.name} {label.unit}"
        for device in served if devices else [label.device]:
            if (other := taken.setdefault((device, label.column.name), texts[number])) != texts[number]:
                raise InputError(
                    f"{other!r} and {texts[number]!r} could each be {label.column.name}; "
                    f"choose with --column {label.column.name}=NAME"
                )
            name = device if DEVICE.name in cells else _own_name(device, devices, known)
            routes.append(series[number] | {"key": key, "to": name or None})
        sources[key] = Source(label.column, HeaderMatch(value.index, label.unit))
    routing = pl.DataFrame(routes, dict.fromkeys(routes[0], pl.String))
    keys = routing["key"].unique(maintain_order=True)
    for key in keys:
        own = routing.filter(pl.col("key") == key)
        tests = (
            pl.col(cell).fill_null("").is_in(own[name].fill_null("").to_list())
            for name, cell in cells.items()
        )
        sources[key] = replace(sources[key], only=pl.all_horizontal(tests))
    tidied = (
        routing.with_columns(reader.tidy(routing[name], sources[name].column).alias(name) for name in cells)
        .with_columns(reader.tidy(routing["to"], DEVICE).alias("to"))
        .unique(maintain_order=True)
    )

    def reshape(frame: pl.DataFrame) -> pl.DataFrame:
        rows = frame.join(tidied, list(cells), nulls_equal=True, maintain_order="left")
        parts = (
            rows.filter(pl.col("key") == key).select(
                TIME.name,
                pl.col(key).alias((column := sources[key].column).name),
                device="to",
                lone=pl.lit(None if column in POSITIONS else column.name, pl.String),
            )
            for key in keys
        )
        return pl.concat(parts, how="diagonal")

    lengths = sorted({texts[number] for number, label in labels.items() if label.column == LENGTH})
    return Layout(sources, reshape, f"{HEIGHT.name}={lengths[0] if len(lengths) == 1 else '*'}")


def _series(reader: TableReader, cells: Mapping[str, str]) -> list[dict[str, str]]:
    """Each different device, name and unit in the whole table."""
    found = pl.DataFrame(schema=dict.fromkeys(cells, pl.String))
    time = str(reader.find([TIME])[TIME.name].match.index)
    for piece in reader.table.pieces():
        # Repeated headers and a database's annotations have no time.
        rows = piece.rows.filter(
            pl.col(time).str.contains(r"\d\d.*\d\d") & ~pl.col("0").fill_null("").str.starts_with("#")
        )
        found = pl.concat([found, trimmed(rows.select(**cells).unique())]).unique()
        check_limit(found.height, MAX_SERIES, "different names")
    return found.drop_nulls(LABEL.name).sort(pl.all()).to_dicts()


def _which_is_which(names: Collection[str], columns: Sequence[Column]) -> str:
    options = " ".join(f"--column {column.name}=NAME" for column in columns)
    return f"has a row for each value, named {_listed(sorted(set(names)))}. Say which is which with {options}"


def _meant(
    labels: Mapping[int, Label], bare: Sequence[int], known: KnownNames, options: TableOptions
) -> dict[int, Label]:
    """The labels to use, each with its quantity. `bare` ones name only a stack, and may be its lengths."""
    chosen = {label.column for label in labels.values() if label.chosen}
    if chosen & set(POSITIONS):
        chosen |= set(POSITIONS)
    meant = {
        n: label
        for n, label in labels.items()
        if label.column and (label.chosen or label.column not in chosen)
    }
    lengths = {label.device for label in meant.values() if label.column == LENGTH}
    meant = {n: label for n, label in meant.items() if label.column != HEIGHT or label.device not in lengths}
    if not any(label.column in POSITIONS for label in meant.values()) and (
        len(bare) > 1 or any(labels[number].device in known for number in bare)
    ):
        meant |= {number: replace(labels[number], column=LENGTH) for number in bare}
    if options.columns.get(HEIGHT.name) == "*":
        meant = {
            n: replace(label, column=HEIGHT) if label.column == LENGTH else label
            for n, label in meant.items()
        }
    return meant


def _paired(labels: Mapping[int, Label], texts: Mapping[int, str], known: KnownNames) -> dict[int, Label]:
    """Give "mast1_distance" the stack of "mast1_temperature", if it is the only length that names it."""
    companions = KnownNames(
        label.device for label in labels.values() if label.column == TEMPERATURE and label.device
    )
    found = {
        number: companions.find(texts[number])[0]
        for number, label in labels.items()
        if label.column in POSITIONS
    }
    counts = Counter(found.values())
    return {
        number: replace(label, device=device)
        if (device := found.get(number)) and counts[device] == 1 and label.device not in known
        else label
        for number, label in labels.items()
    }


def _served(labels: Mapping[int, Label], texts: Mapping[int, str]) -> dict[int, list[str]]:
    """The stacks that each label's values belong to.

    One that names no stack with lengths, such as "Air temperature", serves those without their own.
    """
    stacks = {label.device: None for label in labels.values() if label.column in POSITIONS}
    own = {(label.device, label.column) for label in labels.values()}
    served = {
        number: [label.device] for number, label in labels.items() if label.device in stacks or not stacks
    }
    for column in MEASURED:
        spare = [
            number for number, label in labels.items() if label.column == column and number not in served
        ]
        spare = [number for number in spare if not labels[number].device] or spare
        lacking = [device for device in stacks if (device, column) not in own]
        if len(spare) == 1 and lacking:
            served[spare[0]] = lacking
        elif spare and lacking and column.required:
            names = [f"{texts[number]!r} of {labels[number].device or 'no stack'}" for number in spare]
            raise InputError(
                f"{_listed(names)} could each be {column.name} of {lacking[0] or 'the stack'}; "
                f"choose with --column {column.name}=NAME"
            )
    return served


def _own_name(device: str, devices: Sequence[str], known: KnownNames) -> str | None:
    """The "Rope" of a lone "Rope length" is no stack's name, so the file's name is used."""
    return device if device and (len(devices) > 1 or device in known) else None


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 30:,} more" if len(names) > 30 else ""
    return ", ".join(name[:60] for name in names[:30]) + more

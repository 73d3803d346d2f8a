"""Readings of any number and order, kept in scratch files and handed out in order of time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
import polars as pl

from wirewatch.durations import HOUR_S
from wirewatch.errors import InputError
from wirewatch.readings.arrays import FIELDS, READING, blank_readings

STRETCH_READINGS = 250_000
RUN_ROWS = 500_000
# A value in a row of its own belongs to the readings within this time of it. Some loggers write only changes.
LONE_VALUE_REACH_S = HOUR_S

_IN_MEMORY_BYTES = 16 << 20
_HOUR_US = HOUR_S * 1_000_000
_VALUES = FIELDS[1:]


class _Scratch:
    """Arrays in a file that has no name, so that nothing is left however the program ends."""

    def __init__(self, folder: Path | None) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder) if folder else None)  # noqa: SIM115

    def write(self, rows: np.ndarray) -> int:
        offset = self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(rows).view(np.uint8).data)
        return offset

    def read(self, offset: int, dtype: np.dtype, start: int, stop: int) -> np.ndarray:
        self._file.seek(offset + int(start) * dtype.itemsize)
        return np.frombuffer(self._file.read(int(stop - start) * dtype.itemsize), dtype)

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class _SortedRows:
    """Rows in a scratch file, sorted by a key."""

    offset: int
    dtype: np.dtype
    keys: np.ndarray  # each once
    starts: np.ndarray  # where each key's rows start, and then where the last ends

    @classmethod
    def write(cls, scratch: _Scratch, rows: np.ndarray, keys: np.ndarray) -> "_SortedRows":
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        return cls(scratch.write(rows), rows.dtype, keys[starts], np.r_[starts, len(rows)])

    def read(self, scratch: _Scratch, first_key: int, last_key: int) -> np.ndarray:
        start, stop = self.starts[np.searchsorted(self.keys, (first_key, last_key + 1))]
        return scratch.read(self.offset, self.dtype, start, stop)


@dataclass(frozen=True)
class ReadingSpan:
    count: int
    first_s: int
    last_s: int


class ReadingLog(Mapping[str, np.ndarray]):
    """Each device's READING array, sorted by time and without repeats, and read from disk when asked for."""

    def __init__(self, folder: Path | None = None) -> None:
        self.spans: dict[str, ReadingSpan] = {}
        self.grounds_mm: dict[str, float] = {}  # for devices whose files gave heights: a length at height 0
        self._scratch = _Scratch(folder)
        self._numbers: dict[str, int] = {}
        self._stretches: list[tuple[_SortedRows, int, int]] = []  # with their first and last times

    def __enter__(self) -> "ReadingLog":
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.close()

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.spans))

    def __len__(self) -> int:
        return len(self.spans)

    def __contains__(self, device: object) -> bool:
        return device in self.spans

    def __getitem__(self, device: str) -> np.ndarray:
        span = self.spans[device]
        readings, done = np.empty(span.count, READING), 0
        for part in self._parts(device, span.first_s, span.last_s + 1):
            readings[done : done + len(part)] = part
            done += len(part)
        return readings

    def between(self, device: str, start_s: int, end_s: int) -> np.ndarray:
        """One device's readings from `start_s` until before `end_s`."""
        return np.concatenate([blank_readings(0), *self._parts(device, start_s, end_s)])

    def stretches(self) -> Iterator[dict[str, np.ndarray]]:
        names = list(self._numbers)
        for run, _, _ in self._stretches:
            readings = _widened(run.read(self._scratch, 0, len(names)))
            parts = np.split(readings, run.starts[1:-1])
            yield dict(sorted(zip((names[number] for number in run.keys), parts, strict=True)))

    def append(self, stretch: Mapping[str, np.ndarray]) -> None:
        """Add arrays that have some of READING's fields, and are later than all those before."""
        for device, rows in stretch.items():
            self._numbers.setdefault(device, len(self._numbers))
            span = self.spans.get(device, ReadingSpan(0, int(rows["time_s"][0]), 0))
            self.spans[device] = ReadingSpan(span.count + len(rows), span.first_s, int(rows["time_s"][-1]))
        devices = sorted(stretch, key=self._numbers.__getitem__)
        rows = np.concatenate([stretch[device] for device in devices])
        keys = np.repeat([self._numbers[device] for device in devices], [len(stretch[d]) for d in devices])
        self._stretches.append(
            (_SortedRows.write(self._scratch, rows, keys), rows["time_s"].min(), rows["time_s"].max())
        )

    def _parts(self, device: str, start_s: int, end_s: int) -> Iterator[np.ndarray]:
        number = self._numbers[device]
        for run, first_s, last_s in self._stretches:
            if start_s <= last_s and first_s < end_s:
                rows = run.read(self._scratch, number, number)
                yield _widened(rows[slice(*np.searchsorted(rows["time_s"], (start_s, end_s)))])


class FirstReadings(Mapping[str, np.ndarray]):
    """The first `length_s` of some devices' readings, each read from the log when it is asked for."""

    def __init__(self, log: ReadingLog, devices: Sequence[str], length_s: int) -> None:
        self._log, self._devices, self._length_s = log, devices, length_s

    def __iter__(self) -> Iterator[str]:
        return iter(self._devices)

    def __len__(self) -> int:
        return len(self._devices)

    def __getitem__(self, device: str) -> np.ndarray:
        first_s = self._log.spans[device].first_s
        return self._log.between(device, first_s, first_s + self._length_s)


def stretches(readings: Mapping[str, np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    """All devices' readings in step, one stretch of time after another.

    A stretch holds about STRETCH_READINGS, leaves out the devices that have none in it, and ends on an hour.
    """
    if isinstance(readings, ReadingLog):
        yield from readings.stretches()
        return
    times = {device: np.ascontiguousarray(rows["time_s"]) for device, rows in readings.items()}
    hours = Counter[int]()
    for time_s in times.values():
        hours.update(dict(zip(*np.unique(time_s // HOUR_S, return_counts=True), strict=True)))
    for first, last in _hour_ranges(hours):
        bounds = {d: np.searchsorted(t, (first * HOUR_S, (last + 1) * HOUR_S)) for d, t in times.items()}
        yield {
            device: readings[device][start:stop] for device, (start, stop) in bounds.items() if stop > start
        }


class Sorter:
    """Takes rows in any order, and puts them in a ReadingLog."""

    def __init__(self, folder: Path | None) -> None:
        self.repeats = Counter[str]()
        self._scratch = _Scratch(folder)
        self._numbers: dict[str, int] = {}
        self._waiting: list[pl.DataFrame] = []
        self._runs: list[_SortedRows] = []
        self._hours = Counter[int]()

    def close(self) -> None:
        self._scratch.close()

    def add(self, rows: pl.DataFrame) -> None:
        """`rows` has `time`, `device`, some of READING's fields, and perhaps `lone`: see `layouts`."""
        if rows.is_empty():
            return
        numbers = {
            name: self._numbers.setdefault(name, len(self._numbers)) for name in rows["device"].unique()
        }
        lone = (
            pl.col("lone").replace_strict(_VALUES, range(1, len(FIELDS)), default=0)
            if "lone" in rows
            else pl.lit(0)
        )
        self._waiting.append(
            rows.select(
                *(name for name in _VALUES if name in rows),
                time_us=pl.col("time").dt.epoch("us"),
                device=pl.col("device").replace_strict(numbers, return_dtype=pl.Int32),
                lone=lone.cast(pl.Int8),
            )
        )
        if sum(map(len, self._waiting)) >= RUN_ROWS:
            self._write_run()

    def stretches(self, keep_first: bool) -> Iterator[dict[str, np.ndarray]]:
        """As ReadingLog.append takes them. Two that differ at one time are an error unless `keep_first`."""
        self._write_run()
        names = list(self._numbers)
        for first, last in _hour_ranges(self._hours):
            reach = -(-LONE_VALUE_REACH_S // HOUR_S)
            parts = (run.read(self._scratch, first - reach, last + reach) for run in self._runs)
            rows = pl.concat((pl.from_numpy(part) for part in parts if len(part)), how="diagonal")
            inside = pl.col("time_us").is_between(first * _HOUR_US, (last + 1) * _HOUR_US, closed="left")
            readings = rows.filter(inside & (pl.col("lone") == 0))
            if readings.is_empty():
                continue
            readings = _with_lone_values(readings, rows.filter(pl.col("lone") > 0))
            readings = readings.sort("device", "time_us", maintain_order=True)
            readings = self._without_repeats(
                readings.with_columns(time_s=pl.col("time_us") // 1_000_000), keep_first
            )
            whole = [name for name in _VALUES if name in readings and READING[name].kind == "i"]
            readings = readings.with_columns(pl.col(whole).cast(pl.Int64, strict=False).fill_null(0))
            array = readings.select(name for name in FIELDS if name in readings).to_numpy(structured=True)
            devices = readings["device"].to_numpy()
            starts = np.flatnonzero(np.r_[True, devices[1:] != devices[:-1]])
            yield dict(
                zip((names[number] for number in devices[starts]), np.split(array, starts[1:]), strict=True)
            )

    def _write_run(self) -> None:
        if not self._waiting:
            return
        rows = pl.concat(self._waiting, how="diagonal").sort(
            pl.col("time_us") // _HOUR_US, maintain_order=True
        )
        self._waiting = []
        array = rows.to_numpy(structured=True)
        run = _SortedRows.write(self._scratch, array, array["time_us"] // _HOUR_US)
        self._runs.append(run)
        self._hours.update(dict(zip(run.keys.tolist(), np.diff(run.starts).tolist(), strict=True)))

    def _without_repeats(self, readings: pl.DataFrame, keep_first: bool) -> pl.DataFrame:
        repeated = (pl.col("time_s").diff() == 0) & (pl.col("device").diff() == 0)
        repeats = readings.filter(repeated)
        if repeats.is_empty():
            return readings
        names = list(self._numbers)
        values = pl.col([name for name in _VALUES if name in readings]).fill_nan(None)
        if not keep_first:
            spreads = readings.group_by("device", "time_us").agg(values.max() != values.min())
            clashes = spreads.filter(pl.any_horizontal(pl.exclude("device", "time_us"))).sort(
                "time_us", "device"
            )
            if clashes.height:
                time = pl.from_epoch(clashes["time_us"], "us")[0]
                raise InputError(
                    f"{names[clashes['device'][0]]} has different readings at {time:%F %T} UTC. If the "
                    "clocks went back, give --time-zone; if several devices share the file, give --column "
                    "device=HEADER; if the seconds were cut off, export it again. "
                    "--skip-bad-rows keeps the first of each"
                )
        self.repeats.update(
            {names[number]: count for number, count in repeats["device"].value_counts().rows()}
        )
        return readings.group_by("device", "time_s", maintain_order=True).agg(values.first(ignore_nulls=True))


def _with_lone_values(readings: pl.DataFrame, lone: pl.DataFrame) -> pl.DataFrame:
    for (number,), values in lone.partition_by("lone", as_dict=True).items():
        name = FIELDS[number]
        readings = (
            readings.sort("time_us", maintain_order=True)
            .join_asof(
                values.select("time_us", "device", nearest=name).sort("time_us"),
                on="time_us",
                by="device",
                strategy="nearest",
                tolerance=LONE_VALUE_REACH_S * 1_000_000,
                check_sortedness=False,
            )
            .with_columns(pl.col(name).fill_nan(None).fill_null(pl.col("nearest")))
            .drop("nearest")
        )
    return readings


def _hour_ranges(counts: Mapping[int, int]) -> Iterator[tuple[int, int]]:
    """The first and last hour of each stretch."""
    hours = np.array(sorted(counts), np.int64)
    stretch = np.cumsum([counts[hour] for hour in hours.tolist()]) // STRETCH_READINGS
    for part in np.split(hours, np.flatnonzero(np.diff(stretch)) + 1):
        if len(part):
            yield int(part[0]), int(part[-1])


def _widened(rows: np.ndarray) -> np.ndarray:
    readings = blank_readings(len(rows))
    readings[list(rows.dtype.names or ())] = rows
    return readings

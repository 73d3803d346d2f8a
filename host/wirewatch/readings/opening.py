"""From files, folders and workbooks to a ReadingLog."""

import logging
import shlex
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.readings.columns import HEIGHT, LENGTH, TEMPERATURE
from wirewatch.readings.direction import Directions
from wirewatch.readings.folders import batches, joined_text, size_bytes, table_files, table_name
from wirewatch.readings.labels import KnownNames, device_name
from wirewatch.readings.layouts import Layout, NoReadingsError, find_layout, readings_score
from wirewatch.readings.log import ReadingLog, Sorter
from wirewatch.sites import ASSUMED_GROUND_MM, Site, check_device_name
from wirewatch.tables import TableOptions
from wirewatch.tables.cells import open_tables
from wirewatch.tables.grid import EmptyTableError, check_limit
from wirewatch.tables.reader import TableReader

_log = logging.getLogger(__name__)

MAX_DEVICES = 100_000

Paths = PathLike[str] | str | Iterable[PathLike[str] | str]


def read_readings(
    paths: Paths, options: TableOptions | None = None, *, sites: Mapping[str, Site] | None = None
) -> dict[str, np.ndarray]:
    """Return a READING array for each device, sorted by time and without repeats.

    A missing or impossible value is kept: it is a sensor's fault, and the alarms must see it.
    """
    with open_readings(paths, options, sites=sites, lone_names=sites or ["device"]) as log:
        return dict(log)


def open_readings(
    paths: Paths,
    options: TableOptions | None = None,
    *,
    sites: Mapping[str, Site] | None = None,
    names: Collection[str] = (),
    lone_names: Collection[str] = (),
    device: str | None = None,
    start_s: int | None = None,
    end_s: int | None = None,
    scratch: Path | None = None,
    progress: Callable[[float], object] = lambda share: None,
) -> ReadingLog:
    """Read and check all of the files, and keep their readings from `start_s` until before `end_s`.

    A table that names no device belongs to `device`, or else to the stack in its sheet's, file's or folder's
    name, where those of `sites` and `names` are looked for first. A single such table that has none of
    them belongs to the one stack of `lone_names`, if there is just one.
    """
    options = (options or TableOptions()).of("readings")
    paths = [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))
    files = table_files(paths)
    period = pl.lit(True)
    for bound, keeps in ((start_s, pl.Expr.ge), (end_s, pl.Expr.lt)):
        if bound is not None:
            period &= keeps(pl.col("time").dt.epoch("s"), bound) | pl.col("lone").is_not_null()
    source = _ReadingFiles(options, sites or {}, names, lone_names if len(files) == 1 else (), device)
    where = str(paths[0]) if len(paths) == 1 else f"{paths[0]} and the other files"
    named, done, total = set(paths), 0, 1 + sum(map(size_bytes, files))
    with closing(Sorter(scratch)) as sorter, ExitStack() as on_failure:
        for batch in batches(files, source.owner):
            size = sum(map(size_bytes, batch))
            for rows, share in source.read(batch, named):
                sorter.add(rows.filter(period))
                progress((done + share * size) / total)
            done += size
        source.log_warnings()
        log, directions = on_failure.enter_context(ReadingLog(scratch)), Directions()
        try:
            for stretch in sorter.stretches(options.skip_bad_rows):
                log.append(stretch)
                directions.add(stretch)
            source.check(log, directions.backwards())
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
        for name, count in sorted(sorter.repeats.items()):
            _log.warning("%s: skipped %d row(s) of %s that repeat a time", where, count, name)
        log.grounds_mm = {name: source.ground_mm(name) for name in source.with_heights}
        on_failure.pop_all()
    return log


class _ReadingFiles:
    """Reads the files of one command into rows that each name their device and hold a length."""

    def __init__(
        self,
        options: TableOptions,
        sites: Mapping[str, Site],
        names: Collection[str],
        lone_names: Collection[str],
        device: str | None,
    ) -> None:
        self._options = options
        self._grounds_mm = {name: site.max_length_mm for name, site in sites.items() if site.max_length_mm}
        self._known = KnownNames([*sites, *names])
        self._device = device and check_device_name(device)
        self._lone_names = lone_names
        self._devices: set[str] = set()
        self._with_temperature: set[str] = set()
        self.with_heights: set[str] = set()
        self._has_lengths = False
        self._warnings: dict[str, dict[str, None]] = {}
        self._as_heights = ""
        self._passed_over: list[InputError] = []

    def read(self, batch: Sequence[Path], named: Collection[Path]) -> Iterator[tuple[pl.DataFrame, float]]:
        """Yield rows, with the share of the batch that is done."""
        if len(batch) > 1 and (frames := self._read_joined(batch)):
            yield from ((rows, 1) for rows in frames)
            return
        for number, path in enumerate(batch):
            for rows, share in self._read_file(path, path in named):
                yield rows, (number + share) / len(batch)

    def _read_joined(self, batch: Sequence[Path]) -> list[pl.DataFrame] | None:
        """None if any row has a fault, since only the files themselves can tell where that is."""
        warnings: list[str] = []
        with tempfile.NamedTemporaryFile() as joined:
            joined.write(joined_text(batch))
            joined.flush()
            try:
                (table,) = open_tables(Path(joined.name), readings_score(self._options), self._options)
                reader = TableReader("", table, self._options, lambda _, text: warnings.append(text))
                frames = list(self._rows(reader, find_layout(reader, self._known), self.owner(batch[0])))
            except InputError:
                return None
        if reader.skipped_rows:
            return None
        for text in warnings:
            self._warnings.setdefault(text, {}).update(dict.fromkeys(map(str, batch)))
        return frames

    def _read_file(self, path: Path, named: bool) -> Iterator[tuple[pl.DataFrame, float]]:
        """A file that was only found in a folder may hold no readings."""
        name = str(path)
        try:
            layouts, refusals = [], []
            tables = open_tables(path, readings_score(self._options), self._options)
            for table in tables:
                name = f"{path}, sheet {table.sheet}" if len(tables) > 1 else str(path)
                reader = TableReader(name, table, self._options, self._warn)
                try:
                    layouts.append((reader, find_layout(reader, self._known)))
                except NoReadingsError as error:
                    refusals.append((readings_score(self._options)(reader.headers), name, error))
            if named and not layouts:
                _, name, refusal = max(refusals, key=lambda refusal: refusal[0])
                raise refusal
            for _, name, refusal in refusals:
                self._passed_over.append(InputError(f"{name}: {refusal}"))
                if table_name(path).lower() not in ("sites", "work"):
                    self._warn(name, f"not read, because it {str(refusal).partition('. Its header')[0]}")
            for number, (reader, layout) in enumerate(layouts):
                name = reader.name
                own = self.owner(path, reader.table.sheet, len(layouts) > 1)
                for rows in self._rows(reader, layout, own):
                    yield rows, (number + reader.progress) / len(layouts)
        except EmptyTableError as error:
            if named:
                raise InputError(f"{name}: {error}") from error
            self._warn(name, f"not read, because it {error}")
        except InputError as error:
            raise InputError(f"{name}: {error}") from error

    def log_warnings(self) -> None:
        """What holds for each of a year's daily files is said once."""
        for text, (first, *others) in self._warnings.items():
            _log.warning("%s%s: %s", first, f" and {len(others):,} more" if others else "", text)

    def _warn(self, name: str, text: str) -> None:
        self._warnings.setdefault(text, {})[name] = None

    def check(self, log: ReadingLog, backwards: Sequence[str]) -> None:
        """Judge what can be judged only when every file has been read."""
        if not log:
            if self._devices:
                raise InputError(
                    "has no readings in the period of --from and --to"
                    if self._has_lengths
                    else self._no(LENGTH.name)
                )
            raise InputError(
                f"has no readings. {self._passed_over[0]}"
                if self._passed_over
                else "has no usable rows below its header"
            )
        if lacking := sorted(log.keys() - self._with_temperature):
            raise InputError(self._no(TEMPERATURE.name, lacking[0]))
        if ungrounded := sorted(self.with_heights - self._grounds_mm.keys()):
            _log.warning(
                "%s: with no max_length_mm in SITES, the pulley is taken to be %d mm above the ground. "
                "If you add it later, train again",
                ", ".join(ungrounded[:30]),
                ASSUMED_GROUND_MM,
            )
        if not backwards:
            return
        if backwards[0] in self.with_heights:
            problem = f"the heights of {', '.join(backwards[:30])} grow as it warms, as lengths do"
            remedy, column = f"If they are lengths, give --column {LENGTH.name}=HEADER", HEIGHT
        else:
            problem = f"the lengths of {', '.join(backwards[:30])} shrink as it warms, as heights do"
            remedy, column = f"To reverse them, give --column {shlex.quote(self._as_heights)}", LENGTH
        if len(backwards) == len(log) and column.name not in self._options.units:
            raise InputError(f"{problem}. {remedy}. To read them as they are, give --unit {column.name}=mm")
        _log.warning("%s. %s", problem, remedy)

    def ground_mm(self, device: str) -> float:
        return self._grounds_mm.get(device, ASSUMED_GROUND_MM)

    def owner(self, path: Path, sheet: str | None = None, several: bool = False) -> str:
        """The stack of a table that names none."""
        if self._device:
            return self._device
        stem = table_name(path)
        for text in (sheet or "", stem):
            if found := self._known.find(text)[0]:
                return found
        if path.parent.name in self._known:
            return path.parent.name
        if len(self._lone_names) == 1 and not several:
            return next(iter(self._lone_names))
        return device_name((sheet if several else None) or stem) or "device"

    def _rows(self, reader: TableReader, layout: Layout, own_name: str) -> Iterator[pl.DataFrame]:
        self._as_heights = self._as_heights or layout.as_heights
        nameless, device_given = 0, None
        for frame in reader.frames(layout.sources):
            if device_given is None and frame.height:
                device_given = "device" in frame and frame["device"].count() > 0
            rows = layout.reshape(frame)
            absent = [name for name in ("device", "lone") if name not in rows]
            rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
            if device_given:
                nameless += rows["device"].null_count()
                rows = rows.drop_nulls("device")
            else:
                rows = rows.with_columns(pl.col("device").fill_null(own_name))
            devices = set(rows["device"].unique())
            self._devices.update(map(check_device_name, devices - self._devices))
            check_limit(len(self._devices), MAX_DEVICES, "devices")
            if TEMPERATURE.name in rows:
                warm = rows.filter(pl.col("lone") == TEMPERATURE.name) if "lone" not in absent else rows
                self._with_temperature.update(warm["device"].unique())
            self._has_lengths |= rows["lone"].has_nulls()
            yield self._as_lengths(rows)
        if nameless:
            reader.warn(f"skipped {nameless} row(s) with no device")

    def _as_lengths(self, rows: pl.DataFrame) -> pl.DataFrame:
        if HEIGHT.name not in rows:
            return rows
        self.with_heights.update(rows.filter(pl.col(HEIGHT.name).is_not_null())["device"].unique())
        grounds_mm = {name: self.ground_mm(name) for name in rows["device"].unique()}
        ground_mm = pl.col("device").replace_strict(grounds_mm, default=None, return_dtype=pl.Float64)
        lengths = (ground_mm - pl.col(HEIGHT.name)).round(9)
        return rows.with_columns(pl.coalesce(pl.col(f"^{LENGTH.name}$"), lengths).alias(LENGTH.name))

    @staticmethod
    def _no(name: str, device: str | None = None) -> str:
        of = f" of {device}" if device else ""
        return f"no value is named as {name}{of}. Say which is with --column {name}=NAME"

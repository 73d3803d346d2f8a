"""Runs logged readings through the filter and the alarm engine, as the monitor would have."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
import polars as pl
from tqdm import tqdm

from wirewatch.alarms import Alarm, Curves, StackStatus, describe
from wirewatch.alarms.engine import Engine
from wirewatch.model import StackModel
from wirewatch.readings import ReadingLog, readings_frame, stretches
from wirewatch.sites import Site
from wirewatch.tables import appending, write_table
from wirewatch.work import Work

CURVE_BYTES_IN_MEMORY = 32 << 20

_FILTERED = np.dtype([("time_s", "i8"), ("filtered_mm", "f8"), ("expected_mm", "f8")])
_FORECASTS = (
    "total_creep_mm",
    "creep_mm_per_month",
    "travel_left_mm",
    "days_to_travel_limit",
    "grounding_temperature_c",
    "topping_temperature_c",
)


class SpooledCurves(Mapping[str, Curves]):
    """Each device's curves. A long replay's go to a nameless scratch file, and come back one at a time."""

    def __init__(self, devices: Sequence[str]) -> None:
        self._file = SpooledTemporaryFile(CURVE_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._parts: dict[str, list[tuple[int, int]]] = {device: [] for device in devices}

    def append(self, device: str, curves: Curves) -> None:
        data = np.stack((curves.filtered_mm, curves.expected_mm, curves.band_mm)).tobytes()
        self._parts[device].append((self._file.seek(0, 2), len(data)))
        self._file.write(data)

    def __getitem__(self, device: str) -> Curves:
        parts = [np.empty((3, 0))]
        for offset, size in self._parts[device]:
            self._file.seek(offset)
            parts.append(np.frombuffer(self._file.read(size)).reshape(3, -1))
        return Curves(*np.concatenate(parts, axis=1))

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)


@dataclass(frozen=True)
class Replay:
    readings: Mapping[str, np.ndarray]
    curves: Mapping[str, Curves]
    alarms: list[Alarm]  # each in its last state, in the order raised
    statuses: dict[str, StackStatus]

    def alarms_of(self, device: str) -> list[Alarm]:
        return [alarm for alarm in self.alarms if alarm.device == device]

    def filtered_table(self) -> pl.DataFrame:
        return pl.concat(self._filtered_tables())

    def _filtered_tables(self) -> Iterator[pl.DataFrame]:
        if not self.curves:
            yield readings_frame({"": np.zeros(0, _FILTERED)})
        for device, curves in self.curves.items():
            columns = (self.readings[device]["time_s"], curves.filtered_mm, curves.expected_mm)
            yield readings_frame({device: np.rec.fromarrays(columns, dtype=_FILTERED)})

    def alarms_table(self) -> pl.DataFrame:
        schema = {"device": str, "kind": str, "raised_s": int, "cleared_s": int, "evidence": str}
        rows = [vars(alarm) | {"evidence": describe(alarm.evidence)} for alarm in self.alarms]
        return pl.DataFrame(rows, schema).select(
            "device",
            "kind",
            pl.from_epoch("raised_s").dt.replace_time_zone("UTC").alias("raised"),
            pl.from_epoch("cleared_s").dt.replace_time_zone("UTC").alias("cleared"),
            "evidence",
        )

    def forecasts_table(self) -> pl.DataFrame:
        rows = [{"device": device, **asdict(status)} for device, status in self.statuses.items()]
        return pl.DataFrame(rows, {"device": str, "learning": bool, **dict.fromkeys(_FORECASTS, float)})

    def write(self, folder: Path | str) -> None:
        with appending(Path(folder) / "filtered.csv", decimals=2) as append:
            for table in self._filtered_tables():
                append(table)
        write_table(self.alarms_table(), Path(folder) / "alarms.csv")
        write_table(self.forecasts_table(), Path(folder) / "forecasts.csv", decimals=1)


def replay(
    readings: Mapping[str, np.ndarray],
    sites: Mapping[str, Site] | None = None,
    models: Mapping[str, StackModel] | None = None,
    work: Mapping[str, Sequence[Work]] | None = None,
) -> Replay:
    """A device with no model is watched as learning. One that stops before the others goes offline."""
    engine, curves, last_s = Engine(), SpooledCurves(list(readings)), 0
    for device in readings:
        site, model = (sites or {}).get(device), (models or {}).get(device)
        engine.configure(device, site, model, work=(work or {}).get(device, ()))
    counts = (
        (span.count for span in readings.spans.values())
        if isinstance(readings, ReadingLog)
        else map(len, readings.values())
    )
    changed = []
    with tqdm(
        desc="Replaying",
        total=sum(counts),
        unit=" readings",
        unit_scale=True,
        disable=None,
        delay=2,
        leave=False,
    ) as bar:
        for stretch in stretches(readings):
            changes = engine.feed_together(stretch)
            changed += changes.alarms
            for device, own in stretch.items():
                curves.append(device, changes.curves[device])
                last_s = max(last_s, int(own["time_s"][-1]))
                bar.update(len(own))
    changed += engine.finish(last_s).alarms
    latest = {(alarm.device, alarm.number): alarm for alarm in changed}.values()
    # A fall that only the next stretch of the log disproved was never real.
    alarms = [alarm for alarm in latest if [each.what for each in alarm.evidence[1:]] != ["disproved"]]
    alarms.sort(key=lambda alarm: (alarm.raised_s, alarm.device, alarm.number))
    return Replay(readings, curves, alarms, {device: engine.status(device) for device in readings})

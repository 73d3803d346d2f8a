"""Runs logged readings through the filter and the alarm engine, as the monitor would have."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import polars as pl
from tqdm import tqdm

from wirewatch.alarms import Alarm, Assessment, Status
from wirewatch.alarms.engine import Engine
from wirewatch.model import Model
from wirewatch.readings import readings_frame
from wirewatch.sites import Site
from wirewatch.tables import write_table

_FILTERED = np.dtype([("time_s", "i8"), ("filtered_mm", "f8"), ("expected_mm", "f8")])
_FORECASTS = (
    "total_creep_mm",
    "creep_mm_per_month",
    "travel_left_mm",
    "days_to_travel_limit",
    "grounding_temperature_c",
    "topping_temperature_c",
)


@dataclass(frozen=True)
class Replay:
    readings: Mapping[str, np.ndarray]
    curves: dict[str, Assessment]
    alarms: list[Alarm]  # each in its last state, in the order raised
    statuses: dict[str, Status]

    def filtered_table(self) -> pl.DataFrame:
        arrays = {
            device: np.rec.fromarrays(
                (self.readings[device]["time_s"], curves.filtered_mm, curves.expected_mm), dtype=_FILTERED
            )
            for device, curves in self.curves.items()
        }
        return readings_frame(arrays)

    def alarms_table(self) -> pl.DataFrame:
        schema = {"device": str, "kind": str, "raised_s": int, "cleared_s": int, "evidence": str}
        return pl.DataFrame([asdict(alarm) for alarm in self.alarms], schema).select(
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
        write_table(self.filtered_table(), Path(folder) / "filtered.csv", decimals=2)
        write_table(self.alarms_table(), Path(folder) / "alarms.csv")
        write_table(self.forecasts_table(), Path(folder) / "forecasts.csv", decimals=1)


def replay(
    readings: Mapping[str, np.ndarray],
    sites: Mapping[str, Site] | None = None,
    models: Mapping[str, Model] | None = None,
) -> Replay:
    """A device with no model is watched as learning. One that stops before the others goes offline."""
    engine = Engine()
    for device in readings:
        engine.configure(device, (sites or {}).get(device), (models or {}).get(device))
    ends_s = [int(log["time_s"][end]) for log in readings.values() if len(log) for end in (0, -1)] or [0]
    first_s, last_s = min(ends_s), max(ends_s)
    with tqdm(
        desc="Replaying",
        total=last_s - first_s,
        bar_format="{l_bar}{bar}| [{elapsed}<{remaining}]",
        disable=None,
        delay=2,
        leave=False,
    ) as bar:
        curves = engine.feed_together(readings, reached=lambda time_s: bar.update(time_s - first_s - bar.n))
    alarms = [alarm for assessment in curves.values() for alarm in assessment.alarms]
    alarms += engine.check_silence(last_s)
    alarms.sort(key=lambda alarm: (alarm.raised_s, alarm.device, alarm.number))
    return Replay(readings, curves, alarms, {device: engine.status(device) for device in readings})

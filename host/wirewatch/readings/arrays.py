"""One array for each device, in order of time."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from wirewatch_core import reading

# The fields that a board reads for one stack, and the version of its parameters. NaN is a missing value.
_TYPES = [(name, "f8" if steps else "i8") for name, steps, _ in reading.fields(1)]
READING = np.dtype([*_TYPES[: reading.FLAGS], ("parameter_version", "i8"), *_TYPES[reading.FLAGS :]])

FIELDS = READING.names or ()


def blank_readings(count: int) -> np.ndarray:
    """A READING array with every measurement missing."""
    blank = tuple(np.nan if READING[name].kind == "f" else 0 for name in FIELDS)
    return np.array([blank], READING).repeat(count)


def readings_frame(readings: Mapping[str, np.ndarray]) -> pl.DataFrame:
    """The table of arrays that have a `time_s` field: time, device, then their other fields."""
    frames = (
        pl.DataFrame({name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()}).select(
            pl.from_epoch("time_s").dt.replace_time_zone("UTC").alias("time"),
            pl.lit(device).alias("device"),
            pl.exclude("time_s"),
        )
        for device, rows in (readings or {"": blank_readings(0)}).items()
    )
    return pl.concat(frames)

"""Stored readings: their arrays, their bytes, and their summaries. Values are kept to 0.001 of their unit."""

import zlib

import numpy as np

from wirewatch.readings import READING

STORED = np.dtype([*READING.descr, ("expected_mm", "f8"), ("band_mm", "f8")])

_MEANS = ("temperature_c", "displacement_mm", "filtered_mm", "expected_mm", "band_mm")
SERIES = np.dtype(
    [("time_s", "i8"), ("count", "i8")]
    + [(name, "f8") for name in (*_MEANS, "displacement_min_mm", "displacement_max_mm", "vibration_mm")]
)

# The parameter version of a reading that came with no filtered value: the monitor filters those itself.
UNFILTERED = -1
# These join the device's own flags. Release 0.1.0 set the first on readings from a clock that was ahead,
# which are kept but not evaluated. The second marks a reading that is dated by its arrival.
CLOCK_AHEAD = 1 << 8
REDATED = 1 << 9
# Our board sent it in an urgent batch, so older readings are still to come.
OUT_OF_TURN = 1 << 10
# The logger gave a height, so the length depends on the site's max_length_mm at the time.
FROM_HEIGHT = 1 << 12

_UNFILTERED_FLAG = 1 << 15
_VALUES = (*_MEANS, "humidity_pct", "vibration_mm")
_PACKED = np.dtype([("time_s", "<u4"), ("values", "<i4", len(_VALUES)), ("version", "<u4"), ("flags", "<u2")])
_STEPS_PER_UNIT = 1000
_LARGEST = 2**31 - 1
_ABSENT = -(2**31)

PACKED_BYTES = _PACKED.itemsize
END_OF_TIME_S = 2**32


def pack(stored: np.ndarray) -> bytes:
    packed = np.empty(len(stored), _PACKED)
    steps = np.rint(np.column_stack([stored[name] for name in _VALUES]) * _STEPS_PER_UNIT)
    packed["values"] = np.where(np.isnan(steps), _ABSENT, steps.clip(-_LARGEST, _LARGEST))
    packed["time_s"] = stored["time_s"]
    packed["version"] = np.maximum(stored["parameter_version"], 0)
    packed["flags"] = stored["flags"] | (stored["parameter_version"] < 0) * _UNFILTERED_FLAG
    return packed.tobytes()


def unpack(data: bytes) -> np.ndarray:
    packed = np.frombuffer(data, _PACKED)
    stored = np.empty(len(packed), STORED)
    values = np.where(packed["values"] == _ABSENT, np.nan, packed["values"] / _STEPS_PER_UNIT)
    for name, column in zip(_VALUES, values.T, strict=True):
        stored[name] = column
    stored["time_s"] = packed["time_s"]
    stored["parameter_version"] = packed["version"]
    stored["parameter_version"][packed["flags"] >= _UNFILTERED_FLAG] = UNFILTERED
    stored["flags"] = packed["flags"] % _UNFILTERED_FLAG
    return stored


def unpack_curves(data: bytes) -> tuple[np.ndarray, ...]:
    """Only the times, whether each is believed, and the filtered and the expected lengths."""
    packed = np.frombuffer(data, _PACKED)
    steps = (packed["values"][:, _VALUES.index(name)] for name in ("filtered_mm", "expected_mm"))
    curves_mm = (np.where(each == _ABSENT, np.nan, each / _STEPS_PER_UNIT) for each in steps)
    return packed["time_s"].astype(np.int64), is_believed(packed), *curves_mm


def compress(data: bytes) -> bytes:
    """Transposed, each byte lies beside the same byte of the next reading, which is usually equal."""
    return zlib.compress(np.frombuffer(data, np.uint8).reshape(-1, PACKED_BYTES).T.tobytes(), 1)


def decompress(block: bytes) -> bytes:
    return np.frombuffer(zlib.decompress(block), np.uint8).reshape(PACKED_BYTES, -1).T.tobytes()


def to_stored(readings: np.ndarray) -> np.ndarray:
    """READING values as storage will give them back, so that evaluating them again gives the same result."""
    stored = np.empty(len(readings), STORED)
    for name in READING.names or ():
        stored[name] = readings[name]
    stored["expected_mm"] = stored["band_mm"] = np.nan
    return unpack(pack(stored))


def to_readings(stored: np.ndarray) -> np.ndarray:
    """The READING values as they arrived."""
    readings = np.empty(len(stored), READING)
    for name in READING.names or ():
        readings[name] = stored[name]
    readings["filtered_mm"][stored["parameter_version"] == UNFILTERED] = np.nan
    return readings


def in_order(stored: np.ndarray) -> np.ndarray:
    return stored[distinct(stored)]


def set_curves(
    stored: np.ndarray, filtered_mm: np.ndarray, expected_mm: np.ndarray, band_mm: np.ndarray
) -> None:
    """A board's own filtered value is kept as it came."""
    is_unfiltered = stored["parameter_version"] == UNFILTERED
    stored["filtered_mm"] = np.where(is_unfiltered, filtered_mm, stored["filtered_mm"])
    stored["expected_mm"], stored["band_mm"] = expected_mm, band_mm


def is_believed(stored: np.ndarray) -> np.ndarray:
    return stored["flags"] & CLOCK_AHEAD == 0


def believed(stored: np.ndarray) -> np.ndarray:
    return stored[is_believed(stored)]


def distinct(stored: np.ndarray) -> np.ndarray:
    """Indices, in time order, of each time's first reading. One from a wrong clock gives way to any other."""
    order = np.argsort(stored["flags"] & CLOCK_AHEAD, kind="stable")
    return order[np.unique(stored["time_s"][order], return_index=True)[1]]


def to_series(stored: np.ndarray) -> np.ndarray:
    series = np.empty(len(stored), SERIES)
    for name in ("time_s", *_MEANS, "vibration_mm"):
        series[name] = stored[name]
    series["count"] = 1
    series["displacement_min_mm"] = series["displacement_max_mm"] = stored["displacement_mm"]
    return series


def summarise(series: np.ndarray, step_s: int) -> np.ndarray:
    """Reduce a sorted series to one row a step, dated at the step's start. Extremes are kept."""
    steps, starts = np.unique(series["time_s"] // step_s, return_index=True)
    summary = np.empty(len(steps), SERIES)
    summary["time_s"] = steps * step_s
    summary["count"] = np.add.reduceat(series["count"], starts)
    values = np.array([series[name] for name in _MEANS])
    weights = np.where(np.isnan(values), 0, series["count"])
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(np.nan_to_num(values) * weights, starts, 1) / np.add.reduceat(
            weights, starts, 1
        )
    for name, column in zip(_MEANS, means, strict=True):
        summary[name] = column
    summary["displacement_min_mm"] = np.fmin.reduceat(series["displacement_min_mm"], starts)
    for name in ("displacement_max_mm", "vibration_mm"):
        summary[name] = np.fmax.reduceat(series[name], starts)
    return summary

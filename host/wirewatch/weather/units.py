"""Judges from the values whether a file's columns are in the units that they were read in."""

import logging
from pathlib import Path

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.tables import UncertainUnit, unit_question
from wirewatch.tables.units import conversion
from wirewatch.weather.records import MEASUREMENTS

log = logging.getLogger(__name__)

# By a name's ending: our unit, the imperial one, the highest median of any climate, and the possible values.
_MEASURES = {
    "gust_max_ms": ("m/s", "mph", 22, (0, 115)),
    "wind_max_ms": ("m/s", "mph", 15, (0, 90)),
    "_ms": ("m/s", "mph", 10.5, (0, 75)),
    "_mm": ("mm", "in", 50, (-0.11, 1900)),  # -1 tenth stands for a trace
    "temp_min_c": ("C", "F", 33, (-90, 60)),
    "_c": ("C", "F", 42, (-90, 60)),
    "_pct": ("%", "fraction", 100, (0, 100)),
}
_DAYS_TO_JUDGE_STATED_UNIT = 28  # a week's forecast may well be all storm
_WETTEST_USUAL_DAY_MM = 25
_METRIC_WINDS = [conversion(unit, "m/s") for unit in ("km/h", "kn")]


def unit_of(name: str) -> str:
    return _measure(name)[0]


def without_impossible(path: Path | str, frame: pl.DataFrame) -> pl.DataFrame:
    """Turn the -9999 or 32766 of a missing measurement into unknown."""
    for name in (name for name in frame.columns if name in MEASUREMENTS):
        possible = frame[name].is_between(*_measure(name)[3])
        if (others := frame[name].filter(~possible)).len():
            message = "%s: %d impossible values of %s, such as %g, are taken as unknown"
            log.warning(message, path, others.len(), name, others[0])
        frame = frame.with_columns(pl.when(possible).then(pl.col(name).clip(0 if "rain" in name else None)))
    return frame


def check_units(
    path: Path, frame: pl.DataFrame, stated: dict[str, str], given: set[str], optional: list[str]
) -> None:
    """Ask once about all unclear units. `optional` columns name none, and their service offers several.

    A file keeps to one system of units, so one unclear column makes all that name no unit unclear.
    """
    numbers = {n: _without_codes(frame[n]) for n in frame.columns if n in MEASUREMENTS and frame[n].count()}
    long = frame["date"].n_unique() >= _DAYS_TO_JUDGE_STATED_UNIT
    objections = {
        name: "names no unit, and its service offers several" for name in numbers if name in optional
    }
    for name, values in numbers.items():
        if name not in given and (objection := _objection_to_unit(name, values, name not in stated, long)):
            objections[name] = objection
    scales = {name: conversion(unit, unit_of(name)) for name, unit in stated.items()}
    odd = [name for name in numbers if name in objections or scales.get(name, (1, 0)) != (1, 0)]
    # Metric services give the wind in km/h or knots too, so that says nothing of rain and temperature.
    foreign = [
        n for n in odd if unit_of(n) in ("mm", "C") or scales.get(n) not in (None, (1, 0), *_METRIC_WINDS)
    ]
    for name in numbers.keys() - stated.keys() - objections.keys() - {"humidity_pct"}:
        if beside := foreign or [other for other in odd if unit_of(other) == unit_of(name)]:
            objections[name] = f"names no unit, and {beside[0]} seems not to be in {unit_of(beside[0])}"
    if objections:
        tenths = (
            all((numbers[n] % 1 == 0).all() for n in objections)
            and max(numbers[n].max() for n in objections) > 125
        )
        unclear = [
            UncertainUnit(name, objections[name], _likely(name, values, tenths, bool(foreign)), unit_of(name))
            for name, values in numbers.items()
            if name in objections
        ]
        raise InputError(f"{path}: {unit_question(unclear)}")


def _measure(name: str) -> tuple[str, str, float, tuple[float, float]]:
    return next(measure for ending, measure in _MEASURES.items() if name.endswith(ending))


def _without_codes(column: pl.Series) -> np.ndarray:
    """A code for "missing" is one value over and over, while a wrong unit gives many."""
    values, (lowest, highest) = column.drop_nulls().to_numpy(), _measure(column.name)[3]
    possible = (lowest <= values) & (values <= highest)
    return values[possible] if len(np.unique(values[~possible])) <= 2 and possible.any() else values


def _objection_to_unit(name: str, values: np.ndarray, unstated: bool, long: bool) -> str | None:
    unit, _, usual, (lowest, highest) = _measure(name)
    median, wet = np.median(values), values[values > 0]
    if not lowest <= median <= (usual if long or unstated else highest) or (unit == "%" and median <= 1):
        return f"is typically {median:g}, which is unusual in {unit}"
    if unit == "C" and (warm := np.quantile(values, 0.9)) > (usual + 5 if unstated else highest):
        return f"often reaches {warm:g}"
    if unit == "mm" and unstated and wet.size:
        if (wet % 1 == 0).all() and wet.mean() > _WETTEST_USUAL_DAY_MM:
            return f"averages {wet.mean():.0f} when it rains, in whole numbers"
        if wet.mean() < 2.5 and wet.max() < 10 and (wet.round(1) != wet).any():
            return f"is at most {wet.max():g}, in hundredths"
    return None


def _likely(name: str, values: np.ndarray, tenths: bool, foreign: bool) -> str:
    unit, imperial, *_ = _measure(name)
    if tenths or (unit == "C" and np.median(values) > 200):
        return f"0.1{unit}" if tenths else "K"
    return "km/h" if unit == "m/s" and not foreign else imperial

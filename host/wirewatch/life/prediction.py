"""Applies a model: the ranked list for a planner, or an estimate at every past inspection."""

import logging
import math
from collections.abc import Iterator
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.life.assets import naming_columns
from wirewatch.life.estimator import Estimator
from wirewatch.life.histories import Histories, arrange, split_at_repairs
from wirewatch.life.model import Model

_log = logging.getLogger(__name__)

_DRIVERS_SHOWN = 3
_SMALLEST_DRIVER = 0.005  # as a share of the longest life


def predict(
    model: Model, inspections: pl.DataFrame, repairs: pl.DataFrame | None = None, today: date | None = None
) -> pl.DataFrame:
    """Rank the assets by the life that they have left today, shortest first. The manual has the columns."""
    histories, inferred = _lives(model, inspections, repairs)
    rows = histories.last_rows
    summary = model.summariser.summarise(histories, rows)
    late = _began_worn(model, histories, rows, summary)
    repaired = histories.known[rows] & ~np.isnan(histories.last_repair)
    warnings = model.familiar.warnings(histories, rows, summary[:, 0])
    for warning, applies in {
        "already worn when its record begins": late,
        "a repair was inferred from the measurements": inferred[histories.first_row[rows]],
        "repaired since this inspection": repaired,
    }.items():
        for number in np.flatnonzero(applies):
            warnings[number].append(warning)
    drivers = np.empty(len(rows), object)
    for estimator, selected in _estimators(model, late):
        drivers[selected] = _drivers(
            estimator, model.measurements, summary[selected], histories.age[rows[selected]]
        )
    unusual = pl.Series(["; ".join(found) or None for found in warnings], dtype=pl.String)
    table = _estimates(model, histories, rows, summary, late)
    table = table.with_columns(drivers=pl.Series(drivers.tolist()), unusual=unusual)
    lives = table["rul", "rul_low", "rul_high"].to_numpy(writable=True)
    today = today or datetime.now(ZoneInfo(histories.zone)).date()
    if model.dated:  # a repair after today is only planned
        repaired &= (histories.as_given(np.nan_to_num(histories.last_repair)).dt.date() <= today).to_numpy()
    lives[repaired] = model.estimator.estimate(0 * summary[:1], np.zeros(1), np.zeros(1))  # as new
    left = pl.DataFrame(lives * model.time_per_rul, schema=["left", "left_low", "left_high"], orient="row")
    since = due = pl.lit(None, pl.Date)  # times that are numbers have no today
    if model.dated:
        starts = np.where(repaired, histories.last_repair, histories.time[rows])
        since, due = pl.lit(histories.as_given(starts).dt.date()), today + pl.duration(days="left")
        left = left.select(pl.all().round().cast(int) - (today - since).dt.total_days())
    table = table.hstack(left.select(pl.all().round(_decimals(model.estimator) + 1)))
    return table.with_columns(unit=pl.lit(model.unit), due=due, since=since).sort("left", "left_low", "asset")


def backtest(model: Model, inspections: pl.DataFrame, repairs: pl.DataFrame | None = None) -> pl.DataFrame:
    """What `predict` would have said at every inspection: asset, rul, rul_low, rul_high and inspected."""
    histories, _ = _lives(model, inspections, repairs)
    summary = model.summariser.summarise(histories)
    rows = np.arange(len(histories))
    return _estimates(model, histories, rows, summary, _began_worn(model, histories, rows, summary))


def _lives(
    model: Model, inspections: pl.DataFrame, repairs: pl.DataFrame | None
) -> tuple[Histories, np.ndarray]:
    naming = naming_columns(inspections.drop(model.measurements, strict=False), repairs, model.naming_columns)
    histories = arrange(inspections.drop("rul", strict=False), model.measurements, naming)
    if histories.dated != model.dated:
        trained, given = ("dates", "numbers") if model.dated else ("numbers", "dates")
        raise InputError(f"the model was trained on times that are {trained}, but these are {given}")
    if repairs is None and model.repairs is not None:
        _log.warning("no repairs given: using those known from training, and any that the measurements show")
        return model.repairs.split(histories, model.summariser.conditions.wear(histories.values))
    if repairs is not None:
        histories = split_at_repairs(histories, repairs)
    return histories, np.zeros(len(histories), bool)


def _began_worn(model: Model, histories: Histories, rows: np.ndarray, summary: np.ndarray) -> np.ndarray:
    if model.late_starts is None:
        return np.zeros(len(rows), bool)
    return histories.new_asset[histories.first_row[rows]] & model.late_starts.recognise(summary)


def _estimators(model: Model, late: np.ndarray) -> Iterator[tuple[Estimator, np.ndarray]]:
    if not late.all():
        yield model.estimator, ~late
    if model.late_starts is not None and late.any():
        yield model.late_starts.estimator, late


def _estimates(
    model: Model, histories: Histories, rows: np.ndarray, summary: np.ndarray, late: np.ndarray
) -> pl.DataFrame:
    lives = np.empty((len(rows), 3))
    for estimator, selected in _estimators(model, late):
        own = rows[selected]
        lives[selected] = estimator.estimate(summary[selected], histories.age[own], histories.position[own])
    return pl.DataFrame(lives, schema=["rul", "rul_low", "rul_high"], orient="row").select(
        pl.Series("asset", histories.assets[histories.asset[rows]], pl.String),
        pl.all().round(_decimals(model.estimator) + 1),
        histories.as_given(histories.time[rows]).alias("inspected"),
    )


def _drivers(estimator: Estimator, names: list[str], summary: np.ndarray, age: np.ndarray) -> list[str]:
    """Name the measurements that move each estimate most, against the same asset with that one as new."""
    shares = estimator.share(summary, age)
    effects = np.zeros((len(summary), len(names)))
    for column in np.flatnonzero(np.abs(summary).max(axis=(0, 1)) > 1e-3):
        as_new = summary.copy()
        as_new[:, :, column] = 0
        effects[:, column] = shares - estimator.share(as_new, age)
    return [
        "; ".join(
            f"{names[column]} ({row[column] * estimator.longest:+.{_decimals(estimator)}f})"
            for column in np.argsort(-np.abs(row), kind="stable")[:_DRIVERS_SHOWN]
            if abs(row[column]) >= _SMALLEST_DRIVER
        )
        or "none stands out"
        for row in effects
    ]


def _decimals(estimator: Estimator) -> int:
    """Enough to show a hundredth of the longest life."""
    return max(0, 2 - math.floor(math.log10(estimator.longest)))

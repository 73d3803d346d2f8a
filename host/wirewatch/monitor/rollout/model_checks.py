"""Whether a model describes a site's recent readings well enough to be trusted."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from wirewatch.baselines import Baseline
from wirewatch.durations import HOUR_S
from wirewatch.monitor.rollout.healthy_readings import healthy_readings
from wirewatch.monitor.store.baselines import read_baselines
from wirewatch.monitor.store.database import Database
from wirewatch.monitor.store.site_queries import get_site, load_model
from wirewatch.sites import Site

if TYPE_CHECKING:
    from wirewatch.model import StackModel

_CHECKED_DAYS = 3
# How much worse than the running model a new one may be, in kelvin of wire temperature.
_WORSE_BY_K = 2.5
# Readings that do not span a day and a night may all come from a wire in the sun, which only lengthens it.
_DAY_AND_NIGHT_S = 18 * HOUR_S
_SUN_K = 12.0


def error_mm(model: "StackModel", readings: np.ndarray, baselines: Sequence[Baseline]) -> float | None:
    """The RMS distance of the readings from what the model expects. None if no reading is usable."""
    from wirewatch.training import model_error_mm

    _, rms_mm = model_error_mm(model, readings, baselines)
    return rms_mm if math.isfinite(rms_mm) else None


def misfit(
    database: Database, site_id: int, model: "StackModel", running_id: int | None, since_s: int | None = None
) -> str | None:
    """Why the model must not judge this site, or None. With no readings, nothing speaks against it.

    It is checked on the last healthy days or, with `since_s`, on all readings from then on: an alarm
    after that may be the model's own doing.
    """
    readings = healthy_readings(
        database, site_id, since_s, days=_CHECKED_DAYS, with_alarms=since_s is not None
    )
    if not len(readings) and since_s is None:
        readings = healthy_readings(database, site_id)
    with database.reading() as connection:
        running = None if running_id is None else load_model(connection, running_id)
        site = get_site(connection, site_id, database.now_s()).site
        baselines = read_baselines(connection, [site_id])[site_id]
    return misfit_on(readings, site, model, running, baselines)


def misfit_on(
    readings: np.ndarray,
    site: Site,
    model: "StackModel",
    running: "StackModel | None",
    baselines: Sequence[Baseline],
) -> str | None:
    from wirewatch.training import model_error_mm

    readings = readings[np.isfinite(readings["temperature_c"] + readings["displacement_mm"])]
    if not len(readings):
        return None
    bias_mm, new_mm = model_error_mm(model, readings, baselines)
    running_mm = error_mm(running, readings, baselines) if running else None
    is_in_the_sun = running is None and bias_mm > 0 and np.ptp(readings["time_s"]) < _DAY_AND_NIGHT_S
    margin_mm = (_SUN_K if is_in_the_sun else _WORSE_BY_K) * site.slope_mm_per_k
    # No curve of the air temperature can follow the sun, so a straight line's scatter is always allowed.
    if not new_mm > max(2 * _scatter_mm(readings), running_mm or 0) + margin_mm:
        return None
    beside = "" if running_mm is None else f", and the earlier model by {running_mm:.0f} mm"
    return f"the model misses the site's recent readings by {new_mm:.0f} mm{beside}"


def _scatter_mm(readings: np.ndarray) -> float:
    """About the best straight line. The farthest hundredth is left out, for a logger's wild values."""
    lengths_mm = np.clip(readings["displacement_mm"], *np.quantile(readings["displacement_mm"], [0.01, 0.99]))
    air_c = np.clip(readings["temperature_c"], *np.quantile(readings["temperature_c"], [0.01, 0.99]))
    inputs = np.column_stack([np.ones(len(air_c)), air_c])
    return float(np.std(lengths_mm - inputs @ np.linalg.lstsq(inputs, lengths_mm)[0]))

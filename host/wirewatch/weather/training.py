"""From weather and a fault log to a validated model."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.weather.climate import TrainingClimate
from wirewatch.weather.faults import FaultLog, Lines, shared_rows
from wirewatch.weather.features import graded_features
from wirewatch.weather.grades import TEMPERATURE_GRADES, Floats
from wirewatch.weather.model import Settings, WeatherModel
from wirewatch.weather.records import Weather

if TYPE_CHECKING:
    from wirewatch.weather.validation import Validation

FEWEST_DAYS = 10


@dataclass(frozen=True)
class WeatherTraining:
    """A model fitted to all the days, and how the same method did on days that it had not seen."""

    model: WeatherModel
    days: int
    fault_days: int
    accuracy_by_stumps: Floats  # on the training days, of the sign of the first n stumps' score
    validation: "Validation | None"

    @property
    def verdict(self) -> str:
        if self.validation is None:
            return "The model is no better than the baseline, as far as is known: no day was left to score."
        return self.validation.verdict


def train(
    weather: Weather,
    faults: FaultLog,
    settings: Settings | None = None,
    *,
    lines: Lines | None = None,
    test_from: date | None = None,
) -> WeatherTraining:
    """Validate forward in time (on the days since `test_from`, if given), then fit to all the days."""
    from wirewatch.weather.fitting import fit  # predicting needs none of the analytics extra
    from wirewatch.weather.validation import validate

    settings = settings or Settings()
    rows = shared_rows(weather, faults)
    counts = faults.counts(weather.days[rows])
    if len(rows) < FEWEST_DAYS:
        raise InputError(
            f"the weather and the fault log overlap on only {len(rows)} days, and training needs "
            f"{FEWEST_DAYS}. A log is taken to run from its first fault to its last; if it covers more, "
            "say so with --covers."
        )
    if counts.all():
        raise InputError("every day has a fault; give the weather of the days without one too")
    model = fit(weather, rows, faults, settings, lines)
    validation = validate(weather, faults, lines, settings, rows, test_from)
    model = model.model_copy(update={"beats_baseline": bool(validation and validation.beats_baseline)})
    right = model.staged_votes(model.features(weather))[:, rows] == (counts > 0)
    return WeatherTraining(model, len(rows), int(np.count_nonzero(counts)), right.mean(axis=1), validation)


def samples(weather: Weather, faults: FaultLog, temperature_grades: int = TEMPERATURE_GRADES) -> pl.DataFrame:
    """The paper's sample set (Eq. 11): date, the graded features, and fault as 1 or -1."""
    rows = shared_rows(weather, faults)
    features = graded_features(weather, TrainingClimate.of(weather, rows, temperature_grades))
    count, days = len(weather.stations), weather.days[rows]
    columns = {"date": np.tile(days, count), "station": np.repeat(weather.stations, len(rows))}
    columns |= {name: feature.values[:, rows].ravel() for name, feature in features.items()}
    columns["fault"] = np.where(faults.counts(columns["date"]) > 0, 1, -1)
    table = pl.DataFrame(columns, nan_to_null=True)
    return table if count > 1 else table.drop("station")

"""From weather and a fault log to a validated model."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.weather import grades
from wirewatch.weather.climate import Climate
from wirewatch.weather.features import graded_features
from wirewatch.weather.fitting import Settings, fit
from wirewatch.weather.grades import Floats
from wirewatch.weather.model import WeatherModel, weighted_votes
from wirewatch.weather.records import FaultLog, Weather, shared_rows

if TYPE_CHECKING:
    from wirewatch.weather.validation import Validation

FEWEST_DAYS = 10


@dataclass(frozen=True)
class Training:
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
    weather: Weather, faults: FaultLog, settings: Settings | None = None, *, test_from: date | None = None
) -> Training:
    """Validate forward in time (on the days since `test_from`, if given), then fit to all the days."""
    from wirewatch.weather.validation import validate  # predicting needs no scikit-learn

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
    model = fit(weather, rows, counts, settings)
    validation = validate(weather, rows, counts, settings, test_from)
    scores = weighted_votes(model.stumps, model.features(weather))[:, rows].cumsum(axis=0)
    return Training(
        model.model_copy(update={"beats_baseline": bool(validation and validation.beats_baseline)}),
        len(rows),
        int(np.count_nonzero(counts)),
        ((scores > 0) == (counts > 0)).mean(axis=1),
        validation,
    )


def samples(
    weather: Weather, faults: FaultLog, temperature_grades: int = grades.TEMPERATURE_GRADES
) -> pl.DataFrame:
    """The paper's sample set (Eq. 11): date, the graded features, and fault as 1 or -1."""
    rows = shared_rows(weather, faults)
    features = graded_features(weather, Climate.of(weather, rows, temperature_grades))
    columns = {name: feature.values[rows] for name, feature in features.items()}
    labels = np.where(faults.counts(weather.days[rows]) > 0, 1, -1)
    return pl.DataFrame({"date": weather.days[rows], **columns, "fault": labels}, nan_to_null=True)

"""What a model remembers of the weather it was trained on, so that it can read any later file alike."""

from dataclasses import replace
from functools import reduce
from itertools import permutations
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from wirewatch.weather.grades import Floats, Rows
from wirewatch.weather.records import FAMILIES, Weather

_LEAST_KNOWN_SHARE = 0.2
_LEAST_CORRELATION = 0.5
_LEAST_PAIRS = 10
# Where training never saw two quantities together, they are taken to relate as they usually do: each is this
# factor and offset from its family's daily mean or total. The winds' factors are those of windy days.
_USUAL = {"rain_day_mm": (0.5, 0), "rain_night_mm": (0.5, 0), "gust_max_ms": (2, 0), "wind_max_ms": (1.35, 0)}
_USUAL |= {"temp_max_c": (1, 4), "temp_min_c": (1, -4)}


class ModelPart(BaseModel):
    """A part of the model file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class QuantityRange(ModelPart):
    lowest: float
    median: float
    highest: float


class Estimate(ModelPart):
    """A straight line from one quantity to another of its family, such as mean wind to gusts."""

    target: str
    source: str
    slope: float
    intercept: float


class TrainingClimate(ModelPart):
    spans: dict[str, QuantityRange]
    estimates: list[Estimate]  # closest first
    temperature_grades: int = Field(ge=2, le=100)

    @classmethod
    def of(cls, weather: Weather, rows: Rows, temperature_grades: int) -> Self:
        seen = {
            name: values[:, rows].ravel()
            for name, values in weather.values.items()
            if np.mean(~np.isnan(values[:, rows]), axis=1).max() >= _LEAST_KNOWN_SHARE
        }
        spans = {
            name: QuantityRange(
                lowest=np.nanmin(values), median=np.nanmedian(values), highest=np.nanmax(values)
            )
            for name, values in seen.items()
        }
        ranked = []
        for family in FAMILIES.values():
            for target, source in permutations([name for name in family if name in seen], 2):
                both = ~np.isnan(seen[target] + seen[source])
                x, y = seen[source][both], seen[target][both]
                if both.sum() < _LEAST_PAIRS or not (np.ptp(x) and np.ptp(y)):
                    continue
                correlation = np.corrcoef(x, y)[0, 1]
                if correlation >= _LEAST_CORRELATION:
                    slope, intercept = np.polyfit(x, y, 1)
                    line = Estimate(target=target, source=source, slope=slope, intercept=intercept)
                    ranked.append((correlation, line))
        estimates = [line for _, line in sorted(ranked, key=lambda pair: -round(pair[0], 9))]
        return cls(spans=spans, estimates=estimates, temperature_grades=temperature_grades)

    def complete(self, weather: Weather) -> Weather:
        """Exactly the quantities trained on, with gaps estimated from the same day's related ones."""
        values = {name: weather.first(name) for name in self.spans}
        for line in self.estimates:
            source = weather.first(line.source)
            estimated = line.intercept + line.slope * source
            if line.source == "rain_mm":
                estimated = np.where(source == 0, 0, estimated)  # both halves of a dry day are dry
            values[line.target] = filled(values[line.target], estimated)
        for family in FAMILIES.values():
            for name, other in permutations(family, 2):
                if name in values and (other not in values or name == "gust_max_ms"):
                    values[name] = filled(values[name], _usual_estimate(weather, name, other))
        return replace(weather, values=values)


def best_estimate(weather: Weather, name: str, family: str) -> Floats:
    return reduce(filled, (_usual_estimate(weather, name, other) for other in (name, *FAMILIES[family])))


def _usual_estimate(weather: Weather, target: str, source: str) -> Floats:
    (factor, offset), (own_factor, own_offset) = (_USUAL.get(name, (1, 0)) for name in (target, source))
    return (weather.first(source) - own_offset) / own_factor * factor + offset


def filled(given: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(given), otherwise, given)

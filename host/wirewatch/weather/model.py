"""A trained model: plain data that is saved as JSON."""

import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from wirewatch.errors import InputError
from wirewatch.files import replacing
from wirewatch.weather import adaboost, grades
from wirewatch.weather.climate import ModelPart, TrainingClimate
from wirewatch.weather.features import FEATURES_OF, Feature
from wirewatch.weather.grades import Flags, Floats
from wirewatch.weather.records import QUANTITIES, Weather

VERSION = 2
DAYS_PER_MONTH = 30.436875

Method = Literal["wirewatch", "paper"]
Probability = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Settings:
    """How to train. `stumps` is 64 for the paper, and otherwise grows with the number of faults."""

    method: Method = "wirewatch"
    stumps: int | None = None
    warnings_per_month: float | None = None
    threshold_steps: int = adaboost.THRESHOLD_STEPS
    temperature_grades: int = grades.TEMPERATURE_GRADES


class Stump(ModelPart):
    """Votes +1 where its feature is above the threshold and -1 elsewhere. The weight may be negative."""

    feature: str
    threshold: float
    weight: float
    unknown_vote: float
    usual_vote: float  # the mean over the training days

    def weighted_votes(self, features: dict[str, Feature]) -> Floats:
        """Their sum over the stumps is the score of Eq. 6."""
        values = features[self.feature].values.round(6)
        return self.weight * np.where(np.isnan(values), self.unknown_vote, 2 * (values > self.threshold) - 1)


class Classifier(ModelPart):
    """Boosted stumps, with the calibration that turns their score into the probability of a fault."""

    slope: float
    intercept: float
    stumps: list[Stump] = Field(min_length=1)

    def probabilities(self, features: dict[str, Feature]) -> Floats:
        return logistic(self.intercept + self.slope * sum(s.weighted_votes(features) for s in self.stumps))

    def staged_votes(self, features: dict[str, Feature]) -> Flags:
        """Whether the first n stumps vote for a fault, as [n, day], over all stations together."""
        return np.cumsum([stump.weighted_votes(features).sum(axis=0) for stump in self.stumps], axis=0) > 0


def logistic(log_odds: Floats | float) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def network_risk(probabilities: Floats, weights: Floats, parts: int) -> Floats:
    """Each day's probability of a fault anywhere, from [station, day]. The parts' fault rates add up."""
    rates = -np.log1p(-probabilities.clip(max=1 - 1e-12))
    return -np.expm1(-parts * np.average(rates, axis=0, weights=weights + 1e-300))


def threshold_for(usual_probabilities: Floats, warnings_per_month: float) -> float:
    """The probability above which so many of the usual days lie, as nearly as ties allow."""
    levels = np.r_[0, np.unique(usual_probabilities), 1]
    thresholds = (levels[:-1] + levels[1:]) / 2
    shares = 1 - np.searchsorted(np.sort(usual_probabilities), thresholds, "right") / len(usual_probabilities)
    return float(thresholds[np.abs(shares - warnings_per_month / DAYS_PER_MONTH).argmin()])


class WeatherModel(Classifier):
    """Judges one station's weather at a time. Version 1 has no causes, stations or lines."""

    format: Literal["wirewatch-weather"] = "wirewatch-weather"
    version: Literal[1, 2] = 2
    method: Method
    first_day: date
    last_day: date
    beats_baseline: bool = False
    base_rate: Probability
    threshold: Probability
    climate: TrainingClimate
    usual_probabilities: list[Probability] = Field(min_length=1)  # evenly spaced quantiles of training days
    causes: dict[str, Classifier] = Field(default={})
    # The parts of the network that each had faults of their own, and a station. A probability is of one part.
    parts: int = Field(default=1, ge=1)
    # Of the faults in equal weather. Empty if training had no lines.
    station_shares: dict[str, Probability] = Field(default={})
    line_shares: dict[str, Probability] = Field(default={})

    def features(self, weather: Weather) -> dict[str, Feature]:
        return FEATURES_OF[self.method](weather, self.climate)

    @property
    def faults_per_month(self) -> float:
        return (1 - (1 - self.base_rate) ** self.parts) * DAYS_PER_MONTH

    def station_weights(self, weather: Weather) -> Floats:
        weights = np.array([self.station_shares.get(station, 0) for station in weather.stations])
        return weights if weights.any() else np.ones(len(weights))

    def threshold_at(self, warnings_per_month: float | None) -> float:
        if warnings_per_month is None:
            return self.threshold
        if not 0 < warnings_per_month <= 31:
            raise InputError(f"warnings per month must be above 0 and at most 31, not {warnings_per_month:g}")
        return threshold_for(np.array(self.usual_probabilities), warnings_per_month)

    def save(self, path: Path | str) -> None:
        with replacing(Path(path)) as scratch:
            scratch.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path | str) -> Self:
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["format"] != cls.model_fields["format"].default:
                raise InputError(f"{path} is not a weather model")
            if stored["version"] > VERSION:
                raise InputError(f"{path} is a version {stored['version']} weather model. Upgrade Wirewatch.")
            return cls.model_validate(stored)
        except ValidationError as error:
            place, problem = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
            raise InputError(f"{path} is damaged: {place} {problem}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a weather model; `wirewatch weather train` makes one") from error

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        unknown = set(self.climate.spans) - set(QUANTITIES)
        unknown |= {line.target for line in self.climate.estimates} - set(self.climate.spans)
        features = () if unknown else self.features(Weather(np.zeros(1, "datetime64[D]"), {}))
        used = {stump.feature for own in self.causes.values() for stump in own.stumps}
        used |= {stump.feature for stump in self.stumps}
        unknown = unknown or used - set(features)
        if unknown:
            raise ValueError(f"no such feature: {', '.join(sorted(unknown))}")
        return self

"""A trained model: plain data that is saved as JSON."""

import json
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from wirewatch.errors import InputError
from wirewatch.files import replacing
from wirewatch.weather.boosting import logistic
from wirewatch.weather.climate import Climate, Stored
from wirewatch.weather.features import Feature, fine_features, graded_features, sample_matrix
from wirewatch.weather.grades import Floats
from wirewatch.weather.records import QUANTITIES, Weather

VERSION = 1
DAYS_PER_MONTH = 30.436875

Method = Literal["wirewatch", "paper"]
Probability = Annotated[float, Field(ge=0, le=1)]
FEATURES_OF = {"wirewatch": fine_features, "paper": graded_features}


class Stump(Stored):
    """Votes +1 where its feature is above the threshold and -1 elsewhere. The weight may be negative."""

    feature: str
    threshold: float
    weight: float
    unknown_vote: float
    usual_vote: float  # the mean over the training days


def weighted_votes(stumps: list[Stump], features: dict[str, Feature]) -> Floats:
    """Stumps by days. Its sum over the stumps is the score of Eq. 6."""
    columns = dict(zip(features, sample_matrix(features).T, strict=True))
    values = np.array([columns[stump.feature] for stump in stumps])
    thresholds, weights, unknown = np.array([(s.threshold, s.weight, s.unknown_vote) for s in stumps]).T[
        ..., None
    ]
    return weights * np.where(np.isnan(values), unknown, np.where(values > thresholds, 1.0, -1.0))


def threshold_for(usual_probabilities: Floats, warnings_per_month: float) -> float:
    """The probability above which so many of the usual days lie, as nearly as ties allow."""
    levels = np.r_[0, np.unique(usual_probabilities), 1]
    thresholds = (levels[:-1] + levels[1:]) / 2
    shares = 1 - np.searchsorted(np.sort(usual_probabilities), thresholds, "right") / len(usual_probabilities)
    return float(thresholds[np.abs(shares - warnings_per_month / DAYS_PER_MONTH).argmin()])


class WeatherModel(Stored):
    """Boosted stumps, with the calibration that turns their score into the probability of a fault."""

    format: Literal["wirewatch-weather"] = "wirewatch-weather"
    version: Literal[1] = 1
    method: Method
    first_day: date
    last_day: date
    beats_baseline: bool = False
    base_rate: Probability
    threshold: Probability
    slope: float
    intercept: float
    climate: Climate
    stumps: list[Stump] = Field(min_length=1)
    usual_probabilities: list[Probability] = Field(min_length=1)  # evenly spaced quantiles of training days

    def features(self, weather: Weather) -> dict[str, Feature]:
        return FEATURES_OF[self.method](weather, self.climate)

    def probabilities(self, votes: Floats) -> Floats:
        return logistic(self.intercept + self.slope * votes.sum(axis=0))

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
                raise InputError(
                    f"{path} is a version {stored['version']} weather model, and this Wirewatch reads up to "
                    f"version {VERSION}. Upgrade Wirewatch, or train again."
                )
            return cls.model_validate(stored)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{path} is damaged: {'.'.join(map(str, first['loc']))} {first['msg']}"
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a weather model; `wirewatch weather train` makes one") from error

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        unknown = set(self.climate.spans) - set(QUANTITIES)
        unknown |= {line.target for line in self.climate.estimates} - set(self.climate.spans)
        features = () if unknown else self.features(Weather(np.zeros(1, "datetime64[D]"), {}))
        unknown = unknown or {stump.feature for stump in self.stumps} - set(features)
        if unknown:
            raise ValueError(f"no such feature: {', '.join(sorted(unknown))}")
        return self

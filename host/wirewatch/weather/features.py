"""The columns of a sample: the paper's grades, or the default's finer values."""

from dataclasses import dataclass

import numpy as np

from wirewatch.weather import grades
from wirewatch.weather.climate import TrainingClimate
from wirewatch.weather.grades import Floats
from wirewatch.weather.records import EVENTS, FAMILIES, Weather

_SEASONS = 8
_DAYS_PER_YEAR = 365.2425
_ICING_BELOW_C = 3.0  # a wire under a clear sky is colder than the air


@dataclass(frozen=True)
class Feature:
    values: Floats
    topics: tuple[str, ...]  # the weather that a warning names when this feature is behind it
    harmful_only: bool = True  # more of it never lowers the risk
    indirect: bool = False  # not the day's own weather, so the default tries it less often


def graded_features(weather: Weather, climate: TrainingClimate) -> dict[str, Feature]:
    """Section 4 of the paper: grades by day and night, and their means over the days before."""
    weather = climate.complete(weather)
    has = weather.values

    def graded(starts: tuple[float, ...], **columns: str) -> dict[str, Floats]:
        return {name: grades.grade(has[source], starts) for name, source in columns.items() if source in has}

    rain = graded(grades.RAIN_STARTS_12H_MM, rain_grade_day="rain_day_mm", rain_grade_night="rain_night_mm")
    if len(rain) < 2 and "rain_mm" in has:
        rain = graded(grades.RAIN_STARTS_24H_MM, rain_grade="rain_mm")
    wind = graded(grades.FORCE_STARTS_MS, wind_force_day="wind_day_ms", wind_force_night="wind_night_ms")
    wind = wind or graded(grades.FORCE_STARTS_MS, wind_force="wind_mean_ms")
    wind = wind or graded(grades.FORCE_STARTS_MS, wind_force="wind_max_ms")
    gusts = graded(grades.FORCE_STARTS_MS, gust_force="gust_max_ms")

    features: dict[str, Feature] = {}
    for stem, topic, parts in (
        ("rain_grade", "rain", rain),
        ("temperature_grade", "temperature", _temperature_grades(weather, climate)),
        ("wind_force", "wind", wind),
        ("gust_force", "wind", gusts),
    ):
        if parts:
            features |= {name: Feature(values, (topic,)) for name, values in parts.items()}
            features |= _cumulative(weather, stem, np.mean(list(parts.values()), axis=0), topic)
    return features | _events(weather)


def fine_features(weather: Weather, climate: TrainingClimate) -> dict[str, Feature]:
    """Values instead of grades, the pairs that stumps cannot form themselves, and the season."""
    weather = climate.complete(weather)
    features = _events(weather)
    for topic, family in FAMILIES.items():
        harmful_only = topic != "temperature"
        names = [name for name in family if name in weather.values]
        features |= {name: Feature(weather.values[name], (topic,), harmful_only) for name in names}
        if names:
            features |= _cumulative(weather, names[0], weather.values[names[0]], topic)
    if "humidity_pct" in weather.values:
        features["humidity_pct"] = Feature(weather.values["humidity_pct"], ("humidity",), harmful_only=False)

    wetness = np.log1p(weather.first(*FAMILIES["rain"]))
    warm = next((name for name in ("temp_max_c", "temp_mean_c") if name in climate.spans), None)
    if warm:
        # Rain on a warm day is the trace that thunderstorms leave in daily measurements.
        warmth = (weather.values[warm] - climate.spans[warm].median).clip(0)
        features["warm_rain"] = Feature(wetness * warmth, ("rain", "temperature"))
    cold = (_ICING_BELOW_C - weather.first("temp_min_c", "temp_mean_c")).clip(0)
    features["cold_rain"] = Feature(wetness * cold, ("rain", "temperature"))
    features["wet_wind"] = Feature(wetness * weather.first(*FAMILIES["wind"]), ("rain", "wind"))

    turns = np.broadcast_to(weather.days.astype(float) / _DAYS_PER_YEAR, weather.shape)
    for season in range(_SEASONS):
        nearness = np.cos(2 * np.pi * (turns - season / _SEASONS))
        features[f"season_{season}"] = Feature(nearness, ("season",), indirect=True)
    return features


def sample_matrix(features: dict[str, Feature]) -> Floats:
    """Features last, and rounded so that equal weather falls on the same side of every threshold."""
    return np.stack([feature.values for feature in features.values()], axis=-1).round(6)


def _temperature_grades(weather: Weather, climate: TrainingClimate) -> dict[str, Floats]:
    sources = {"temperature_grade_day": "temp_max_c", "temperature_grade_night": "temp_min_c"}
    sources = {name: source for name, source in sources.items() if source in climate.spans}
    if len(sources) < 2 and "temp_mean_c" in climate.spans:
        sources = {"temperature_grade": "temp_mean_c"}
    spans = [climate.spans[source] for source in sources.values()]
    ends = min((own.lowest for own in spans), default=0), max((own.highest for own in spans), default=0)
    count = climate.temperature_grades
    return {name: grades.temperature_grade(weather.first(own), *ends, count) for name, own in sources.items()}


def _cumulative(weather: Weather, stem: str, daily: Floats, topic: str) -> dict[str, Feature]:
    previous = weather.earlier(daily, 1)
    means = {"previous_day": previous, "two_days_before": (previous + weather.earlier(daily, 2)) / 2}
    return {
        f"{stem}_{span}": Feature(values, (f"earlier {topic}",), topic != "temperature", indirect=True)
        for span, values in means.items()
    }


def _events(weather: Weather) -> dict[str, Feature]:
    return {event: Feature(weather.values[event], (event,)) for event in EVENTS if event in weather.values}


FEATURES_OF = {"wirewatch": fine_features, "paper": graded_features}

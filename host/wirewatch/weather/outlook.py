"""The risk of each day of a forecast, and the weather behind it."""

import logging
from collections import defaultdict

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.weather import grades
from wirewatch.weather.features import Feature
from wirewatch.weather.grades import Flags, Floats
from wirewatch.weather.model import WeatherModel, weighted_votes
from wirewatch.weather.records import FAMILIES, Weather
from wirewatch.weather.words import EVENTS

log = logging.getLogger(__name__)

_REASONS = 3
_LEAST_SHARE_OF_CHIEF_REASON = 0.25


def predict(model: WeatherModel, weather: Weather, warnings_per_month: float | None = None) -> pl.DataFrame:
    """A row for every day: date, probability, warning (1 or 0) and reason."""
    threshold = model.threshold_at(warnings_per_month)
    _check_enough(model, weather)
    features = model.features(weather)
    votes = weighted_votes(model.stumps, features)
    probabilities = cautious_probabilities(model, weather, votes)
    warnings = probabilities > threshold
    pushes = _pushes(model, features, votes)
    caveats = {
        "unknown": _unknown_families(model, weather),
        "not trained on": _new_events(model, weather),
        "beyond any training day": _beyond_training(model, weather),
    }

    reasons = []
    for row, day in enumerate(weather.days.tolist()):
        parts = _causes(weather, pushes, row) if warnings[row] else []
        if day in weather.unread:
            parts.append(f"not understood: {weather.unread[day]}")
        for caveat, subjects in caveats.items():
            if today := [subject for subject, days in subjects.items() if days[row]]:
                parts.append(f"{caveat}: {', '.join(today)}")
        if warnings[row] and not model.beats_baseline:
            parts.append("unproven model")
        reasons.append("; ".join(parts))
    return pl.DataFrame(
        {
            "date": weather.days,
            "probability": probabilities.round(6),
            "warning": warnings.astype(np.int8),
            "reason": reasons,
        }
    )


def cautious_probabilities(model: WeatherModel, weather: Weather, votes: Floats) -> Floats:
    """A day with unknown weather, or an event new to the model, is never safer than the average day."""
    probabilities = model.probabilities(votes)
    unread = np.isin(weather.days, np.array(list(weather.unread), "datetime64[D]"))
    doubts = [unread, *_unknown_families(model, weather).values(), *_new_events(model, weather).values()]
    return np.where(np.any(doubts, axis=0), probabilities.clip(model.base_rate), probabilities)


def _unknown_families(model: WeatherModel, weather: Weather) -> dict[str, Flags]:
    trained = {family: [n for n in names if n in model.climate.spans] for family, names in FAMILIES.items()}
    return {family: ~weather.knows(names) for family, names in trained.items() if names}


def _new_events(model: WeatherModel, weather: Weather) -> dict[str, Flags]:
    seen = {name for name, span in model.climate.spans.items() if span.highest > 0}
    return {event.replace("_", " "): weather.first(event) > 0 for event in EVENTS if event not in seen}


def _check_enough(model: WeatherModel, weather: Weather) -> None:
    for family, unknown in _unknown_families(model, weather).items():
        if unknown.all() and not weather.unread:
            names = " or ".join(name for name in FAMILIES[family] if name in model.climate.spans)
            raise InputError(f"the model was trained with the {family}, but this weather gives no {names}")
    used = {stump.feature for stump in model.stumps}
    if absent := [name for name in (*EVENTS, "humidity_pct") if name in used and name not in weather.values]:
        log.warning(
            "This weather does not give %s, so each day is taken as average in that.", ", ".join(absent)
        )


def _beyond_training(model: WeatherModel, weather: Weather) -> dict[str, Flags]:
    """Stumps are flat beyond the last threshold, so the risk of a record day is understated."""
    beyond: dict[str, Flags] = defaultdict(lambda: np.zeros(len(weather.days), bool))
    for family, names in FAMILIES.items():
        for name in set(names) & set(model.climate.spans):
            span, values = model.climate.spans[name], weather.first(name)
            beyond[family] |= (values > span.highest) | ((values < span.lowest) & (family == "temperature"))
    return beyond


def _pushes(model: WeatherModel, features: dict[str, Feature], votes: Floats) -> dict[str, Floats]:
    """How far each topic lifts each day's score above that of the average training day."""
    pushes: dict[str, Floats] = defaultdict(lambda: np.zeros(votes.shape[1]))
    for stump, vote in zip(model.stumps, votes, strict=True):
        feature = features[stump.feature]
        push = np.where(np.isnan(feature.values), 0, vote - stump.weight * stump.usual_vote)
        for topic in feature.topics:
            pushes[topic] += push / len(feature.topics)
    return pushes


def _causes(weather: Weather, pushes: dict[str, Floats], row: int) -> list[str]:
    ranked = sorted(pushes, key=lambda topic: -pushes[topic][row])[:_REASONS]
    least = max(_LEAST_SHARE_OF_CHIEF_REASON * pushes[ranked[0]][row], 0)
    causes = [_describe(weather, topic, row) for topic in ranked if pushes[topic][row] > least]
    return causes or ["no weather stands out"]


def _describe(weather: Weather, topic: str, row: int) -> str:
    if topic.startswith("earlier "):
        topic = topic.removeprefix("earlier ")
        daily = weather.first(*FAMILIES[topic])
        both_given = row > 1 and weather.days[row - 2] == weather.days[row] - 2
        if topic != "temperature" and both_given and daily[row - 2] > daily[row - 1]:
            return f"{_describe(weather, topic, row - 2)} two days before"
        return f"{_describe(weather, topic, row - 1)} the day before"
    known = {name: values[row] for name, values in weather.values.items() if not np.isnan(values[row])}
    given = [name for name in FAMILIES.get(topic, ()) if name in known]
    match topic:
        case "season":
            return "time of year"
        case "humidity":
            return f"humidity {known['humidity_pct']:.0f}%"
        case "temperature":
            lowest, highest = (round(pick(known[name] for name in given)) for pick in (min, max))
            return f"temperature {lowest} to {highest} °C" if lowest < highest else f"temperature {lowest} °C"
        case "wind" if "gust_max_ms" in given:
            return f"gusts {known['gust_max_ms']:.0f} m/s"
        case "wind":
            speed_ms = np.array(max(known[name] for name in given))
            return f"wind force {grades.grade(speed_ms, grades.FORCE_STARTS_MS):.0f}"
        case "rain" if "rain_mm" in given and "rain_day_mm" not in given:
            return f"rain {known['rain_mm']:.3g} mm"
        case "rain":
            worst_mm = np.array(max(known[name] for name in given if name != "rain_mm"))
            return grades.RAIN_NAMES[int(grades.grade(worst_mm, grades.RAIN_STARTS_12H_MM))]
        case _:
            return ("" if known[topic] else "no ") + topic.replace("_", " ")

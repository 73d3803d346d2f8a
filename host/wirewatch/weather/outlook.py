"""The risk of each day of a forecast, and the weather behind it."""

import logging
from collections import defaultdict
from functools import cached_property

import numpy as np
import polars as pl

from wirewatch.errors import InputError
from wirewatch.weather import grades
from wirewatch.weather.climate import best_estimate
from wirewatch.weather.faults import Lines
from wirewatch.weather.grades import Flags, Floats
from wirewatch.weather.model import WeatherModel, network_risk
from wirewatch.weather.records import EVENTS, FAMILIES, Weather

log = logging.getLogger(__name__)

_REASONS = 3
_LEAST_SHARE_OF_CHIEF_REASON = 0.25
_LEAST_SHARE_OF_CAUSE = 0.25  # of the risk; below it, the cause is one that the model has not learned
_SEVERE_GUST_MS = grades.FORCE_STARTS_MS[8]  # force 9

Place = tuple[int, int]  # station and day


def predict(
    model: WeatherModel, weather: Weather, warnings_per_month: float | None = None, lines: Lines | None = None
) -> pl.DataFrame:
    """Date, probability, warning (1 or 0) and reason of every day; with `lines`, also line and station."""
    threshold = model.threshold_at(warnings_per_month)
    _check_enough(model, weather)
    risks = Risks(model, weather)
    if not lines:
        return risks.table(model.station_weights(weather), threshold, 1)
    shares = model.line_shares if set(lines) <= set(model.line_shares) else lines.shares()
    tables = (
        risks.table(weather.stations_for(station).astype(float), threshold, shares[line]).with_columns(
            line=pl.lit(line), station=pl.lit(station, pl.String)
        )
        for line, station in lines.stations.items()
    )
    return pl.concat(tables).sort("date", maintain_order=True)


def temperatures(weather: Weather, lines: Lines | None = None) -> pl.DataFrame:
    """Date, line, temp_min_c and temp_max_c. The rows with no line hold the extremes of all the stations."""
    tables = []
    for line, station in [(None, None), *(lines.stations.items() if lines else ())]:
        extremes = {
            name: pick.reduce(best_estimate(weather, name, "temperature")[weather.stations_for(station)])
            for name, pick in (("temp_min_c", np.fmin), ("temp_max_c", np.fmax))
        }
        table = pl.DataFrame({"date": weather.days, **extremes}, nan_to_null=True)
        tables.append(table.with_columns(line=pl.lit(line, pl.String)))
    return pl.concat(tables).drop_nulls(["temp_min_c", "temp_max_c"])


class Risks:
    """The risk that a model gives to each station's weather on each day."""

    def __init__(self, model: WeatherModel, weather: Weather) -> None:
        self._model, self._weather = model, weather
        self.features = model.features(weather)
        self._notes = {
            "unknown": _unknown_families(model, weather),
            "not trained on": _new_events(model, weather),
        }
        # A day with unknown weather, or an event new to the model, is never safer than the average day.
        uncertain = np.zeros(weather.shape, bool)
        for flags in (flags for subjects in self._notes.values() for flags in subjects.values()):
            uncertain |= flags
        for place in weather.unread:
            uncertain[place] = True
        self._probabilities = model.probabilities(self.features).clip(model.base_rate * uncertain)
        beyond = self._notes["beyond any training day"] = _beyond_training(model, weather)
        self._unseen_gale = _unseen_gale(model, weather)
        beyond["wind"] |= self._unseen_gale

    def days(self, weights: Floats, threshold: float) -> tuple[Floats, Flags, list[Place]]:
        """Each day's risk and warning by the stations of these weights, and the station that is worst."""
        wanted, known = weights[:, None], self._weather.knows()
        weights = wanted * (known | ~(wanted * known).any(axis=0))
        risks = network_risk(self._probabilities, weights, self._model.parts)
        worst = np.where(weights > 0, self._probabilities + self._unseen_gale, -1).argmax(axis=0)
        warnings = (risks > threshold) | self._unseen_gale[worst, np.arange(len(worst))]
        return risks, warnings, [(station, day) for day, station in enumerate(worst.tolist())]

    def table(self, weights: Floats, threshold: float, share: float) -> pl.DataFrame:
        """A line is warned when its weather would be warned of for the network, however short the line is."""
        risks, warnings, places = self.days(weights, threshold)
        several = np.count_nonzero(weights) > 1
        reasons = [self._reason(at, bool(warnings[at[1]]), bool(several)) for at in places]
        columns = self._weather.days, (1 - (1 - risks) ** share).round(6), warnings.astype(np.int8), reasons
        return pl.DataFrame(dict(zip(("date", "probability", "warning", "reason"), columns, strict=True)))

    @cached_property
    def cause_probabilities(self) -> dict[str, Floats]:
        return {cause: own.probabilities(self.features) for cause, own in self._model.causes.items()}

    def likely_cause(self, place: Place) -> str | None:
        found = {cause: own[place] for cause, own in self.cause_probabilities.items()}
        cause = max(found, key=found.__getitem__, default=None)
        return cause if cause and found[cause] >= _LEAST_SHARE_OF_CAUSE * self._probabilities[place] else None

    def _reason(self, place: Place, warned: bool, name_station: bool) -> str:
        parts = []
        if warned:
            contributions = {
                topic: contribution[place] for topic, contribution in self._contributions.items()
            }
            if self._unseen_gale[place]:
                contributions["wind"] = max(1, *contributions.values())
            ranked = sorted(contributions, key=lambda topic: -contributions[topic])[:_REASONS]
            least = max(_LEAST_SHARE_OF_CHIEF_REASON * contributions[ranked[0]], 0)
            parts = [
                _describe(self._weather, topic, *place) for topic in ranked if contributions[topic] > least
            ]
            parts = parts or ["no weather stands out"]
            if name_station:
                parts.append(f"worst at station {self._weather.stations[place[0]]}")
            if cause := self.likely_cause(place):
                parts.insert(0, f"likely cause: {cause}")
        if place in self._weather.unread:
            parts.append(f"not understood: {self._weather.unread[place]}")
        for note, subjects in self._notes.items():
            if today := [subject for subject, flags in subjects.items() if flags[place]]:
                parts.append(f"{note}: {', '.join(today)}")
        if warned and not self._model.beats_baseline:
            parts.append("unproven model")
        return "; ".join(parts)

    @cached_property
    def _contributions(self) -> dict[str, Floats]:
        """How far each topic raises the score above that of the average training day."""
        contributions: dict[str, Floats] = defaultdict(lambda: np.zeros(self._weather.shape))
        for stump in self._model.stumps:
            feature = self.features[stump.feature]
            contribution = stump.weighted_votes(self.features) - stump.weight * stump.usual_vote
            for topic in feature.topics:
                contributions[topic] += np.where(np.isnan(feature.values), 0, contribution) / len(
                    feature.topics
                )
        return contributions


def _unknown_families(model: WeatherModel, weather: Weather) -> dict[str, Flags]:
    return {
        family: ~weather.knows(names)
        for family, names in FAMILIES.items()
        if model.climate.spans.keys() & names
    }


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
        log.warning("This weather does not give %s, so each day counts as average in it.", ", ".join(absent))


def _beyond_training(model: WeatherModel, weather: Weather) -> dict[str, Flags]:
    """Stumps are flat beyond the last threshold, so the risk of a record day is understated."""
    beyond: dict[str, Flags] = defaultdict(lambda: np.zeros(weather.shape, bool))
    for family, names in FAMILIES.items():
        for name in set(names) & set(model.climate.spans):
            span, values = model.climate.spans[name], weather.first(name)
            beyond[family] |= (values > span.highest) | ((values < span.lowest) & (family == "temperature"))
    return beyond


def _unseen_gale(model: WeatherModel, weather: Weather) -> Flags:
    """A severe gale that is stronger than any in training. No log can show that it is harmless."""
    if model.version == 1 or model.method == "paper":
        return np.zeros(weather.shape, bool)
    gusts_ms = best_estimate(weather, "gust_max_ms", "wind")
    completed = _beyond_training(model, model.climate.complete(weather))
    untrained = not model.climate.spans.keys() & FAMILIES["wind"]
    return (gusts_ms >= _SEVERE_GUST_MS) & (completed["wind"] | untrained)


def _describe(weather: Weather, topic: str, station: int, row: int) -> str:
    if topic.startswith("earlier "):
        topic = topic.removeprefix("earlier ")
        daily = weather.first(*FAMILIES[topic])[station]
        both_given = row > 1 and weather.days[row - 2] == weather.days[row] - 2
        if topic != "temperature" and both_given and daily[row - 2] > daily[row - 1]:
            return f"{_describe(weather, topic, station, row - 2)} two days before"
        return f"{_describe(weather, topic, station, row - 1)} the day before"
    known = {name: value for name, own in weather.values.items() if not np.isnan(value := own[station, row])}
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

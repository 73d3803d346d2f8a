"""What an alarm rests on, as data, and the sentences that show it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Literal

from pydantic import TypeAdapter

Comparison = Literal["temperature", "line", "nearest"]


@dataclass(frozen=True)
class Evidence:
    what: str  # a key of SENTENCES
    time_s: int  # when it was found
    onset_s: int | None = None
    size_mm: float | None = None  # positive is downwards
    limit_mm: float | None = None
    length_mm: float | None = None  # from pulley to weights, when it was found
    compared_with: Comparison | None = None
    text: str = ""


SENTENCES = {
    "note": "{text}",
    "fall": "The weights fell {size} mm at {onset}{position}.",
    "ground": "The weights fell {size} mm at {onset}, and are on the ground.",
    "caught": "The weights dropped {size} mm at {onset} and then hung still, as when a ratchet locks.",
    "disproved": "Later readings were normal, so the sensor was wrong.",
    "released": "The weights were moving again at {time}, so no ratchet has locked.",
    "step": "The weights dropped {size} mm at {onset} and stayed down{comparison}.",
    "load": "The weights rose {size} mm at {onset} and stayed up{comparison}.",
    "slip": "The weights dropped {size} mm at {onset}, and those at the other end of the wire rose.",
    "slip_rising": "The weights rose {size} mm at {onset}, and those at the other end of the wire dropped.",
    "creep": "At {time} the weights hung {size} mm lower than they should{comparison}.",
    "high": "At {time} the weights hung {size} mm higher than they should{comparison}.",
    "fixed_rule": "The weights are {size} mm from the straight line, and over {limit} mm since {onset}.",
    "jam": "The weights have not moved since {onset}, but should have moved {size} mm{comparison}.",
    "binding": "Since {onset} the weights have moved late. Their dead band is {size} mm wider than usual.",
    "ice": "The weights have risen {size} mm since {onset}, in frost.",
    "near_ground": "The weights are {size} mm from the ground, and within {limit} mm of it since {onset}.",
    "near_top": "The weights are {size} mm from their top position, and within {limit} mm since {onset}.",
    "at_limit": "At {time} the weights were at the end of their travel, so the wire's tension is wrong.",
    "no_temperature": "The temperature has been missing, impossible or frozen since {onset}. "
    "The neighbours' temperature is used if there is one. Otherwise only sudden faults can be seen.",
    "no_length": "The encoder has given no possible length since {onset}. Its rope may have come off.",
    "dead_encoder": "The encoder has given exactly the same length since {onset}.",
    "reversed": "Since {onset} the length has changed the wrong way, as if the encoder counts backwards.",
    "count": "The encoder did not count for a while before {onset}, so a fault in that time would not show. "
    "Set the zero again.",
    "silence": "Nothing has been heard since {onset}.",
    "silence_after_fall": "Nothing has been heard since {onset}, when the weights dropped {size} mm.",
    "tension_length": "Other weights of tension length {text} show it too.",
}
_COMPARISONS = {
    "temperature": "the temperature",
    "line": "the other stacks of the line",
    "nearest": "the nearest stacks",
}
_JSON = TypeAdapter(tuple[Evidence, ...])


def time_text(time_s: float, zone: tzinfo = UTC) -> str:
    return f"{datetime.fromtimestamp(time_s, zone):%Y-%m-%d %H:%M %Z}"


def describe(evidence: Iterable[Evidence], zone: tzinfo = UTC, heights: bool = False) -> str:
    """With `heights`, for a depot that measures from the ground, no length from the pulley is given."""
    return " ".join(_sentence(each, zone, heights) for each in evidence)


def _sentence(evidence: Evidence, zone: tzinfo, heights: bool) -> str:
    comparison = f", compared with {_COMPARISONS[evidence.compared_with]}" if evidence.compared_with else ""
    if evidence.compared_with and evidence.limit_mm:
        comparison += f" (limit {evidence.limit_mm:.0f} mm)"
    shows_length = evidence.length_mm is not None and not heights
    return SENTENCES[evidence.what].format(
        time=time_text(evidence.time_s, zone),
        onset=time_text(evidence.onset_s or evidence.time_s, zone),
        size=f"{abs(evidence.size_mm or 0):.0f}",
        limit=f"{evidence.limit_mm or 0:.0f}",
        position=f", to {evidence.length_mm:.0f} mm below the pulley" if shows_length else "",
        comparison=comparison,
        text=evidence.text,
    )


def to_json(evidence: Iterable[Evidence]) -> str:
    return _JSON.dump_json(tuple(evidence), exclude_defaults=True).decode()


def from_json(text: str | bytes) -> tuple[Evidence, ...]:
    return _JSON.validate_json(text)

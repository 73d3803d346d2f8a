"""The units in which people record lengths, temperatures and wind."""

import re
import shlex
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from wirewatch.durations import HOUR_S
from wirewatch.errors import InputError

# Spellings -> (quantity, size in the quantity's base unit, the base unit's value at zero).
_DEFINITIONS = {
    "mm millimetre millimeter 毫米 mm/h mm/d mm/day l/m2 kg/m2": ("length", 1.0, 0.0),
    "cm centimetre centimeter 厘米": ("length", 10.0, 0.0),
    "m metre meter 米": ("length", 1e3, 0.0),
    "km kilometre kilometer 公里 千米": ("length", 1e6, 0.0),
    "μm um": ("length", 1e-3, 0.0),
    'in inch inches "': ("length", 25.4, 0.0),
    "ft foot feet": ("length", 304.8, 0.0),
    "mi mile": ("length", 1_609_344.0, 0.0),
    "c celsius centigrade cel 摄氏度": ("temperature", 1.0, 0.0),
    "f fahrenheit 华氏度": ("temperature", 5 / 9, -160 / 9),
    "k kelvin": ("temperature", 1.0, -273.15),
    "m/s ms mps 米/秒": ("speed", 1.0, 0.0),
    "km/h kmh kph": ("speed", 1 / 3.6, 0.0),
    "mph mp/h mi/h": ("speed", 0.44704, 0.0),
    "kn kt knot": ("speed", 1852 / HOUR_S, 0.0),
    "% pct percent %rh rh": ("share", 1.0, 0.0),
    "fraction": ("share", 100.0, 0.0),
}
_UNITS = {spelling: unit for spellings, unit in _DEFINITIONS.items() for spelling in spellings.split()}
_SCALE = r"^(?:(0[.,]0*1)|1/(10+)|(tenth|hundredth)s?(?:of(?:an?)?)?)[x*]?"
_LIKELY = {"mm": ("m",), "C": ("F", "K", "0.1C", "0.01C"), "km": ("m",)}


@dataclass(frozen=True)
class UncertainUnit:
    column: str
    seen: str  # follows the column's name: "is typically 68, where -45 to 45 is usual"
    likely_unit: str | None
    assumed_unit: str


def unit_question(columns: Sequence[UncertainUnit]) -> InputError:
    """One question about all of a file's uncertain columns, which ends with the options that answer it."""

    def answer(units: Sequence[str]) -> str:
        pairs = zip(columns, units, strict=True)
        return " ".join(f"--unit {shlex.quote(f'{each.column}={unit}')}" for each, unit in pairs)

    seen = "; ".join(f"{each.column} {each.seen}" for each in columns)
    return InputError(
        f"{seen}. {'Are they in other units' if len(columns) > 1 else 'Is it in another unit'}? "
        f"If not, confirm with {answer([each.assumed_unit for each in columns])}. "
        f"If so, say which, as in {answer([each.likely_unit or 'UNIT' for each in columns])}"
    )


def likely_unit(median: float, unit: str, typical: tuple[float, float]) -> str | None:
    """The commonest other unit in which `median` would be a typical value."""
    for other in _LIKELY.get(unit, ()):
        factor, offset = conversion(other, unit) or (1, 0)
        if typical[0] <= median * factor + offset <= typical[1]:
            return other
    return None


def is_unit(text: str) -> bool:
    return _look_up(text) is not None


def convertible(unit: str, target: str | None) -> bool:
    return conversion(unit, target) is not None


def conversion(unit: str, target: str | None) -> tuple[float, float] | None:
    """Return the factor and offset from `unit` to `target`, or None unless they measure the same thing."""
    source, goal = _look_up(unit), _look_up(target or "")
    if source is None or goal is None or source[0] != goal[0]:
        return None
    return source[1] / goal[1], (source[2] - goal[2]) / goal[1]


@lru_cache(4096)
def _look_up(unit: str) -> tuple[str, float, float] | None:
    spelling = re.sub(
        r"degrees?|deg|[°º\s_()\[\]]|\*(?=[cf])",
        "",
        unicodedata.normalize("NFKC", unit.replace("º", "°")).casefold(),
    )
    scale = 1.0
    if scaled := re.match(_SCALE, spelling):
        divisor = scaled[2] or {"tenth": 10, "hundredth": 100}.get(scaled[3])
        scale = 1 / int(divisor) if divisor else float(scaled[1].replace(",", "."))
        spelling = spelling[scaled.end() :]
    found = _UNITS.get(spelling) or _UNITS.get(spelling.removesuffix("s"))
    return found and (found[0], found[1] * scale, found[2])

"""The units in which people record lengths, temperatures and wind."""

import re
import unicodedata

# Spellings -> (quantity, size in the quantity's base unit, the base unit's value at zero).
_DEFINITIONS = {
    "mm millimetre millimeter 毫米": ("length", 1.0, 0.0),
    "cm centimetre centimeter 厘米": ("length", 10.0, 0.0),
    "m metre meter 米": ("length", 1e3, 0.0),
    "km kilometre kilometer 公里 千米": ("length", 1e6, 0.0),
    "μm um": ("length", 1e-3, 0.0),
    "in inch inches": ("length", 25.4, 0.0),
    "ft feet": ("length", 304.8, 0.0),
    "mi mile": ("length", 1_609_344.0, 0.0),
    "c celsius 摄氏度": ("temperature", 1.0, 0.0),
    "f fahrenheit": ("temperature", 5 / 9, -160 / 9),
    "k kelvin": ("temperature", 1.0, -273.15),
    "m/s ms mps 米/秒": ("speed", 1.0, 0.0),
    "km/h kmh kph": ("speed", 1 / 3.6, 0.0),
    "mph": ("speed", 0.44704, 0.0),
    "kn kt knot": ("speed", 1852 / 3600, 0.0),
    "% pct percent %rh rh": ("share", 1.0, 0.0),
    "fraction": ("share", 100.0, 0.0),
}
_UNITS = {spelling: unit for spellings, unit in _DEFINITIONS.items() for spelling in spellings.split()}


def convertible(unit: str, target: str | None) -> bool:
    return conversion(unit, target) is not None


def conversion(unit: str, target: str | None) -> tuple[float, float] | None:
    """Return the factor and offset from `unit` to `target`, or None unless they measure the same thing."""
    source, goal = _look_up(unit), _look_up(target or "")
    if source is None or goal is None or source[0] != goal[0]:
        return None
    return source[1] / goal[1], (source[2] - goal[2]) / goal[1]


def _look_up(unit: str) -> tuple[str, float, float] | None:
    spelling = re.sub(r"degrees?|deg|[°º\s()\[\]]", "", unicodedata.normalize("NFKC", unit).casefold())
    return _UNITS.get(spelling) or _UNITS.get(spelling.removesuffix("s"))

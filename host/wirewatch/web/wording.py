"""Numbers, times and states as people read them. The templates use these as filters."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo

from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch.monitor.store.audit import rewrite_times
from wirewatch.sites import Site

UNKNOWN = "–"
STATE_NAMES = {
    "alarm": "In alarm",
    "silent": "Silent",
    "deviating": "Off expected",
    "work": "Under work",
    "learning": "Learning",
    "healthy": "Healthy",
}
OPTION_LABELS = {
    "--column": "Columns",
    "--unit": "Units",
    "--time-zone": "Time zone",
    "--date-order": "Order of dates",
    "--repeated-hour": "Repeated hour",
    "--decimal": "Decimal mark",
    "--encoding": "Encoding",
    "--sheet": "Sheet",
    "--skip-bad-rows": "Skip bad rows",
    "--device": "Device",
}
_OPTION = rf"(?<![\w-])({'|'.join(OPTION_LABELS)})\b"
# What the command line's advice becomes on a page. The patterns are applied in this order.
_PAGE_TERMS: dict[str, Callable[[re.Match[str]], str]] = {
    r"(?:with --sites, or |with )?`wirewatch sites import`": lambda _: "on the Sites page",
    r"with `wirewatch sites fields .*?(\S+=\S+)`": lambda match: (
        f"on the site's page: press Edit, and put {match[1]} in “A logger's field names”"
    ),
    r"Run `wirewatch flash` once": lambda _: "Flash it once through a USB cable",
    r"`(wirewatch [^`]+)`": lambda match: f"“{match[1]}” on the monitor's computer",
    r"--broker-address\b": lambda _: "the broker's address with which the monitor was started",
    rf"{_OPTION} (\w+=\w+)(?![^\s.,;])": lambda match: f"{match[2]} in “{OPTION_LABELS[match[1]]}”",
    _OPTION: lambda match: f"“{OPTION_LABELS[match[1]]}”",
}


def amount(value: float | None, unit: str = "", digits: int = 0, *, signed: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return UNKNOWN
    sign = "+" if signed and round(value, digits) else ""
    number = f"{value:{sign}z,.{digits}f}".replace("-", "−")
    return f"{number}\N{NO-BREAK SPACE}{unit}" if unit else number


def position(length_mm: float | None, site: Site, as_height: bool) -> float | None:
    return site.ground_mm - length_mm if as_height and length_mm is not None else length_mm


def movement(down_mm: float | None, as_height: bool) -> float | None:
    return -down_mm if as_height and down_mm is not None else down_mm


def percent(fraction: float | None) -> str:
    """Round down, so that only a perfect record shows as 100%."""
    return UNKNOWN if fraction is None else f"{math.floor(round(fraction * 1000, 6)) / 10:.1f}%"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    for unit, size_s in (("d", DAY_S), ("h", HOUR_S), ("min", MINUTE_S)):
        if seconds >= 2 * size_s:
            return amount(seconds // size_s, unit)
    return amount(max(seconds, 0), "s")


def age(time_s: float | None, now_s: float) -> str:
    if time_s is None:
        return "never"
    return "just now" if now_s - time_s < 10 else f"{duration(now_s - time_s)} ago"


def moment(time_s: float | None, zone: tzinfo) -> str:
    return UNKNOWN if time_s is None else f"{datetime.fromtimestamp(time_s, zone):%Y-%m-%d %H:%M}"


def in_zone(text: str, zone: tzinfo) -> str:
    return rewrite_times(text, lambda time_s: moment(time_s, zone))


def outlook_days(days: float | None) -> str:
    """Far ahead, a count of days would claim more than a creep rate can tell."""
    if days is None or days < 730:
        return amount(days, "days")
    return "over 10 years" if days > 3652 else amount(days / 365.25, "years")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    """For a phrase that starts with our own words. One that may start with a name is a `message`."""
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def message(text: str) -> str:
    """An error or a warning. It keeps its case, since n1 and N1 are different devices."""
    return f"{in_page_terms(text).rstrip('.')}."


def in_page_terms(text: str) -> str:
    """Messages are shared with the command line. A page has a field or a place for what they advise."""
    for pattern, replacement in _PAGE_TERMS.items():
        text = re.sub(pattern, replacement, text)
    return text


def place(site: Site, *, brief: bool = False) -> str:
    km = None if site.km is None else f"km {site.km:.3f}"
    parts = (site.line, km) if brief else (site.line, km, site.mast and f"mast {site.mast}", site.wire)
    return " · ".join(filter(None, parts))


def extent(sites: Sequence[Site]) -> str:
    """Where the stacks of one event are. They share a line."""
    kms = sorted({site.km for site in sites if site.km is not None})
    span = kms and "km " + " to ".join(f"{km:.3f}" for km in dict.fromkeys((kms[0], kms[-1])))
    shared = sites[0].tension_length if len({site.tension_length for site in sites}) == 1 else None
    return " · ".join(filter(None, (sites[0].line, span or None, shared and f"tension length {shared}")))


def version(number: int | None) -> str:
    return UNKNOWN if number is None else f"{number:08x}" if number else "built-in"

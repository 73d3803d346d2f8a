"""MicroPython's `time` on the virtual clock. Ticks wrap at 2^30, as on the RP2040."""

from virtual import sleep_ms, ticks_ms  # noqa: F401

_DAYS_BEFORE_MONTH = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334)
_spare_us = 0


def sleep_us(duration_us: int) -> None:
    global _spare_us
    whole_ms, _spare_us = divmod(_spare_us + duration_us, 1000)
    sleep_ms(whole_ms)


def ticks_add(ticks: int, delta: int) -> int:
    if not -0x20000000 < delta < 0x20000000:
        raise OverflowError("ticks interval overflow")
    return (ticks + delta) & 0x3FFFFFFF


def ticks_diff(end: int, start: int) -> int:
    return ((end - start + 0x20000000) & 0x3FFFFFFF) - 0x20000000


def mktime(fields: tuple) -> int:
    """In UTC, like the RP2040's. The unix port's own would apply this computer's time zone."""
    year, month, day, hour, minute, second = fields[:6]
    year, month = year + (month - 1) // 12, (month - 1) % 12
    leap_days = (year - 1969 + (month >= 2)) // 4
    days = (year - 1970) * 365 + leap_days + _DAYS_BEFORE_MONTH[month] + day - 1
    return ((days * 24 + hour) * 60 + minute) * 60 + second

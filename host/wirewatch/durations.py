"""Lengths of time in seconds, and the one rule for pauses between retries."""

MINUTE_S = 60
HOUR_S = 60 * MINUTE_S
DAY_S = 24 * HOUR_S
WEEK_S = 7 * DAY_S
MONTH_S = 30 * DAY_S
YEAR_S = round(365.2425 * DAY_S)

_MAX_DOUBLINGS = 30  # or the power would overflow after a long outage


def backoff_s(first_s: float, longest_s: float, earlier_failures: int) -> float:
    """The pause after a failure: `first_s`, doubled for each earlier failure since the last success."""
    return min(first_s * 2.0 ** min(earlier_failures, _MAX_DOUBLINGS), longest_s)

"""Lengths of time in seconds, and the one rule for pauses between retries."""

MINUTE_S = 60
HOUR_S = 60 * MINUTE_S
DAY_S = 24 * HOUR_S

_MAX_DOUBLINGS = 12  # keeps the result a small int, however long something has been failing


def backoff_s(first_s: int, longest_s: int, earlier_failures: int) -> int:
    """The pause after a failure: `first_s`, doubled for each earlier failure in the same row."""
    return min(first_s << min(earlier_failures, _MAX_DOUBLINGS), longest_s)

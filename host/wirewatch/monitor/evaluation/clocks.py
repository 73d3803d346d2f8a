"""Tells a late reading from a new one whose sender's clock is wrong, and dates the new one by its arrival."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch.monitor.evaluation.old_logs import OLD_S, OldReadings
from wirewatch.monitor.store.packing import OUT_OF_TURN, REDATED, UNFILTERED

# A clock that has lost its time starts again in 1970, 1980, 2000 or 2004.
EARLIEST_S = 1_104_537_600  # 2005
SLACK_S = 10 * MINUTE_S

NEAR_S = 20 * MINUTE_S
_MAX_AHEAD_S = DAY_S
_ROUNDING = 0.06  # a reading that is sent again may have been rounded to 0.1
_OTHER_LEVEL_MM = 100  # weather moves no weights so far and back within NEAR_S
_FALL_MM = 400  # no sun lengthens a wire so much
_SAME_SECOND_S = 10  # a fast logger's readings share a second, and arrive within this time
_STEADY_INTERVALS = 6
_UPLOAD_S = MINUTE_S
_SMALL_STEP_S = HOUR_S
_PACE_LEAST_S = 20
_PACE_TOLERANCE = 0.25
_SLOWEST_LOG_PACE = 2.0


@dataclass(frozen=True)
class ReadingsByClock:
    """A message's STORED readings without its repeats, each part in time order."""

    new: np.ndarray  # after all that the stack had
    late: np.ndarray


@dataclass(slots=True)
class SenderClock:
    """What is known of the clock of one stack's sender."""

    error_s: int | None = None  # how far ahead it is; None while it is believed
    old_readings: OldReadings | None = None
    _is_behind: bool = False
    _last_late: tuple[int, int] | None = None  # a time and its arrival, if nothing new has come since

    def believe(self) -> None:
        self.error_s, self._is_behind, self._last_late = None, False, None

    def note_old_readings(self, times_s: list[int], newest_s: int, now_s: int) -> OldReadings | None:
        """Take a message's times. Return the old readings that it starts or continues."""
        if self.old_readings and self.old_readings.has_ended(now_s):
            self.old_readings = None
        if possible_s := [time_s for time_s in times_s if time_s >= EARLIEST_S]:
            first_s = min(possible_s)
            if self.old_readings is None and first_s < now_s - OLD_S:
                self.old_readings = OldReadings(first_s, first_s, now_s, newest_s)
            if self.old_readings:
                self.old_readings.add(first_s, max(possible_s), now_s)
        return self.old_readings

    def sort(
        self,
        message: np.ndarray,
        newest: np.ndarray,
        stored_near: Callable[[np.ndarray], np.ndarray],
        slope_mm_per_k: float,
        now_s: int,
    ) -> ReadingsByClock:
        """`newest` holds the stack's newest reading, if any. `stored_near` looks NEAR_S around times."""
        times_s, newest_s = message["time_s"], int(newest["time_s"].max(initial=0))
        is_wrong = (times_s < EARLIEST_S) | _is_ahead(times_s, newest_s, now_s)
        before_s = np.maximum.accumulate(np.append(newest_s, np.where(is_wrong, 0, times_s)))[:-1]
        is_behind = ~is_wrong & (times_s <= before_s)
        is_in_turn = ~is_wrong & ~is_behind
        if is_in_turn.any():
            self.believe()
        if is_behind.any():
            known = np.concatenate([stored_near(times_s[is_behind]), message[is_in_turn]])
            known = known[np.unique(known["time_s"], return_index=True)[1]]
            is_known, is_repeat = _compare(message, known, now_s)
            conflicts = is_behind & is_known & ~is_repeat
            is_behind &= ~is_repeat | (np.cumsum(conflicts) > 0)  # after a conflict, equal values are chance
            if is_in_turn[-1]:
                # Only its start overlaps what is stored: the clock stepped back a little, or is right again.
                has_stepped = conflicts.any() and _UPLOAD_S < now_s - times_s[-1] < _SMALL_STEP_S
                is_stepped = (is_behind | is_in_turn) & has_stepped
            else:
                last = np.concatenate([newest, message[is_in_turn]])[-1]
                has_stepped = conflicts.any() or (
                    is_behind[-1] and self._is_new(message[is_behind], known, last, slope_mm_per_k, now_s)
                )
                is_stepped = is_behind & has_stepped
            self._is_behind |= bool(has_stepped)
            is_wrong |= is_stepped
            is_behind &= ~is_known
        believed = message[(is_in_turn | is_behind) & ~is_wrong]
        believed = believed[np.unique(believed["time_s"], return_index=True)[1]]
        late, new = np.split(believed, [np.searchsorted(believed["time_s"], newest_s, "right")])
        if is_wrong.any():
            self.error_s = int(times_s[is_wrong][-1]) - now_s
            after_s = int(new["time_s"].max(initial=newest_s))
            new = np.concatenate([new, _dated_by_arrival(message[is_wrong], after_s, now_s)])
        return ReadingsByClock(new, late)

    def _is_new(
        self, behind: np.ndarray, known: np.ndarray, newest: np.void, slope_mm_per_k: float, now_s: int
    ) -> bool:
        """Whether readings that are dated before the newest were in fact taken after it."""
        last = behind[-1]
        last_s = int(last["time_s"])
        # Our boards send no old logs, and the monitor sets their clocks.
        is_logger, pace = last["parameter_version"] == UNFILTERED, self._pace(last_s, now_s)
        keeps_pace = is_logger and abs(pace - 1) <= _PACE_TOLERANCE
        near = known[abs(known["time_s"] - last_s) <= NEAR_S]
        is_between = (near["time_s"] < last_s).any() and (near["time_s"] > last_s).any()
        is_below_near = (last["displacement_mm"] - near["displacement_mm"] > _OTHER_LEVEL_MM).all()
        # If the urgent readings show a rise, the backlog behind them is lower, and would pass for a fall.
        is_backlog = not is_logger and newest["flags"] & ~last["flags"] & OUT_OF_TURN
        if is_between and (_has_no_gap(near["time_s"]) or (is_below_near and not is_backlog)):
            return True
        if is_backlog:
            return False
        span_s, passed_s = np.ptp(behind["time_s"]), max(0, now_s - newest["time_s"])
        old = self.old_readings
        if span_s > passed_s + SLACK_S or (old and old.span_s > now_s - old.newest_before_s + SLACK_S):
            return False
        warming_mm = np.nan_to_num(slope_mm_per_k * (last["temperature_c"] - newest["temperature_c"]))
        is_below_newest = last["displacement_mm"] - newest["displacement_mm"] - warming_mm > _FALL_MM
        has_fallen = is_below_newest and is_below_near and (span_s <= passed_s or not len(near))
        is_too_old = last_s < newest["time_s"] - OLD_S and (
            abs(pace) < _SLOWEST_LOG_PACE if is_logger else not len(near)
        )
        return bool(self._is_behind or keeps_pace or is_too_old or has_fallen)

    def _pace(self, time_s: int, now_s: int) -> float:
        """How many times as fast as real time the late readings advance. NaN until that can be told."""
        earlier_s, arrived_s = self._last_late = self._last_late or (time_s, now_s)
        if (passed_s := now_s - arrived_s) < _PACE_LEAST_S:
            return np.nan
        self._last_late = (time_s, now_s)
        return (time_s - earlier_s) / passed_s


def _has_no_gap(times_s: np.ndarray) -> bool:
    """Among readings at a steady interval, none is missing."""
    intervals_s = np.diff(times_s)
    return len(intervals_s) >= _STEADY_INTERVALS and bool(intervals_s.max() < 1.5 * intervals_s.min())


def _is_ahead(times_s: np.ndarray, newest_s: int, now_s: int) -> np.ndarray:
    """Times that run on into the future without a leap are believed: the monitor's own clock may be slow."""
    distinct_s = np.unique(times_s[times_s > newest_s])
    leaps = (np.diff(distinct_s, prepend=newest_s) > SLACK_S) & (distinct_s > now_s + SLACK_S)
    return times_s >= distinct_s[leaps].min(initial=max(newest_s + 1, now_s + _MAX_AHEAD_S))


def _compare(message: np.ndarray, known: np.ndarray, now_s: int) -> tuple[np.ndarray, np.ndarray]:
    """For each reading, whether one of the same second is known, and whether it adds nothing to that one."""
    if not len(known):
        return np.zeros(len(message), bool), np.zeros(len(message), bool)
    same = known[np.searchsorted(known["time_s"], message["time_s"]).clip(max=len(known) - 1)]
    is_known = same["time_s"] == message["time_s"]
    is_equal = np.logical_and.reduce(
        [
            np.isclose(same[name], message[name], rtol=0, atol=_ROUNDING, equal_nan=True)
            for name in ("temperature_c", "displacement_mm")
        ]
    )
    # A logger that reads several times a second keeps its first reading of each, unless the weights moved.
    times_s = message["time_s"]
    is_fast = (times_s >= now_s - _SAME_SECOND_S) | (
        (times_s < times_s[-1]) & (np.diff(times_s, prepend=0) == 0)
    )
    is_alike = abs(same["displacement_mm"] - message["displacement_mm"]) < _OTHER_LEVEL_MM / 2
    return is_known, is_known & (is_equal | (is_fast & is_alike))


def _dated_by_arrival(readings: np.ndarray, after_s: int, now_s: int) -> np.ndarray:
    """The last is dated now. They keep their intervals if they have any, and if there is room."""
    intervals_s = np.diff(readings["time_s"])
    even_s = min(max(1, (now_s - after_s) // len(readings)), MINUTE_S)
    intervals_s[(intervals_s <= 0) | (intervals_s > DAY_S)] = even_s
    offsets_s = np.append(0, np.cumsum(intervals_s))
    dated = readings.copy()
    dated["time_s"] = np.maximum(now_s - offsets_s[-1] + offsets_s, after_s + 1 + np.arange(len(dated)))
    dated["flags"] |= REDATED
    return dated

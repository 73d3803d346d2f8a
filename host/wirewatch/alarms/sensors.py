"""Sensors that give no value, an impossible one, or the same one for too long."""

from dataclasses import dataclass
from math import exp

from wirewatch.alarms.aging import Aging
from wirewatch.alarms.ledger import Ledger, when
from wirewatch.alarms.movement import CAUSE as MOVEMENT
from wirewatch.alarms.slots import SLOT_S, Slot
from wirewatch.alarms.view import FLOOR_S
from wirewatch_core.filter import LAGS_S

THERMOMETER = "thermometer"
ENCODER = "encoder"
RECOVERED_S = 1800
STARTING_DOUBT_K = 1.0
DOUBT_PER_MISSED_K = 0.5


@dataclass
class Outage:
    """A run of bad slots. Flickering does not end it: only RECOVERED_S of good ones does."""

    since_s: float | None = None
    last_bad_s: float = 0.0
    bad_s: float = 0.0

    def is_long(self, slot: Slot, is_bad: bool, interval_s: float) -> bool:
        if is_bad:
            self.since_s = self.since_s or slot.first_s
            self.last_bad_s = slot.last_s
            self.bad_s += max(SLOT_S, min(interval_s, FLOOR_S))
        elif slot.last_s - self.last_bad_s >= RECOVERED_S:
            self.since_s, self.bad_s = None, 0.0
        return self.bad_s > FLOOR_S


@dataclass
class Sensors:
    thermometer: Outage
    encoder: Outage
    last_s: float = 0.0
    temperature_c: float | None = None
    steady_s: float = 0.0  # counts time with readings only, so that a gap is no evidence
    # The curve's smoothed temperatures need hours to recover from a start, a gap or a faulty sensor.
    doubt_k: float = STARTING_DOUBT_K

    def judge(self, slot: Slot, now_s: int, longest_steady_s: float, aging: Aging, ledger: Ledger) -> bool:
        """Return whether the slot's length and temperature can be compared."""
        interval_s, self.last_s = slot.last_s - (self.last_s or slot.first_s), slot.last_s
        has_length = slot.lengths * 2 >= slot.readings
        if not self.encoder.is_long(slot, not has_length, interval_s):
            ledger.clear(ENCODER, now_s)
        elif ENCODER not in ledger:
            evidence = f"The encoder has given no length since {when(self.encoder.since_s or 0)}."
            ledger.report(ENCODER, "sensor", now_s, evidence)

        is_steady = slot.steady_since_s < slot.first_s
        self.steady_s = self.steady_s + min(interval_s, 3 * SLOT_S) if is_steady else 0.0
        is_possible = slot.temperatures * 2 >= slot.readings
        is_frozen = is_possible and self.steady_s > longest_steady_s
        is_bad = is_frozen or not is_possible
        if not self.thermometer.is_long(slot, is_bad, interval_s):
            ledger.clear(THERMOMETER, now_s)
        elif THERMOMETER not in ledger:
            since_s = slot.steady_since_s if is_frozen else self.thermometer.since_s or 0
            if MOVEMENT in ledger and ledger.standing[MOVEMENT].raised_s >= since_s:
                ledger.refile(MOVEMENT, THERMOMETER)
            aging.hand_over(since_s, THERMOMETER, ledger)
            fault = f"read exactly {slot.temperature_c:.2f} C" if is_frozen else "been missing or impossible"
            evidence = f"The temperature has {fault} since {when(since_s)}, so only a break can be seen."
            ledger.report(THERMOMETER, "sensor", now_s, evidence)

        self.doubt_k *= exp(-interval_s / LAGS_S[-1])
        if not is_bad:
            if self.temperature_c is not None and (self.thermometer.since_s or interval_s > 4 * SLOT_S):
                self.doubt_k += DOUBT_PER_MISSED_K * abs(slot.temperature_c - self.temperature_c)
            self.temperature_c = slot.temperature_c
        return has_length and not is_bad and THERMOMETER not in ledger

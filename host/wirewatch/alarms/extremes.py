"""Weights that fall, a rope that snaps, and weights near either end of their travel."""

from dataclasses import dataclass

from wirewatch.alarms.jumps import AT_END_MM, JUMP_MM, Jump
from wirewatch.alarms.ledger import Ledger, when
from wirewatch.alarms.slots import HOUR_S, Slot
from wirewatch.alarms.view import FLOOR_S
from wirewatch.sites import Site

JUMP = "jump"
TRAVEL = "travel"
NEAR_GROUND_MM = 100.0
NEAR_PULLEY_MM = 50.0
AT_LIMIT_MM = 15.0
TRAVEL_CLEAR_S = 26 * HOUR_S  # a whole day, or the alarm would come and go with every afternoon
RETENSIONED_MM = 150.0
AFTERMATH_S = HOUR_S


@dataclass
class Extremes:
    jump: Jump | None = None
    jump_residual_mm: float | None = None
    back_since_s: float | None = None
    last_jump_s: float = 0.0
    near_since_s: float | None = None
    last_near_s: float = 0.0
    near_residual_mm: float = 0.0

    def judge_jump(
        self, jump: Jump, now_s: int, expected_mm: float, site: Site | None, ledger: Ledger
    ) -> None:
        """`expected_mm` is NaN if there is no curve to compare with."""
        size_mm = jump.to_mm - jump.from_mm
        ground_mm = site.max_length_mm if site else None
        self.last_jump_s = jump.onset_s
        has_landed = ground_mm is not None and size_mm > 0 and abs(jump.to_mm - ground_mm) < AT_END_MM
        is_towards_curve = abs(jump.to_mm - expected_mm) < abs(jump.from_mm - expected_mm) / 2
        if JUMP in ledger and self.jump and jump.onset_s <= self.jump.onset_s + FLOOR_S:
            return  # the same fall, still going or met again in its turn
        if not has_landed and (is_towards_curve or JUMP in ledger):
            return  # a repair
        if JUMP in ledger and ledger.standing[JUMP].kind != "break":
            ledger.clear(JUMP, now_s)
        self.jump, self.jump_residual_mm, self.back_since_s = jump, None, None
        change = (
            f"{abs(size_mm):.0f} mm at {when(jump.onset_s)}, from {jump.from_mm:.0f} to {jump.to_mm:.0f} mm"
        )
        if size_mm < 0:
            evidence = f"The reading fell {change}. Weights cannot rise so: the sensor's rope has come off."
            ledger.report(JUMP, "sensor", now_s, evidence)
        elif ground_mm is not None and jump.to_mm > ground_mm + JUMP_MM:
            evidence = f"The reading rose {change}, far below the ground at {ground_mm:.0f} mm."
            ledger.report(JUMP, "sensor", now_s, evidence)
        else:
            ending = ", and are on the ground." if has_landed else "."
            ledger.report(JUMP, "break", now_s, f"The weights fell {change}{ending}", urgent=True)

    def explains(self, first_s: float, last_s: float) -> bool:
        """Whether a jump accounts for that time. One that came out of turn says nothing of the backlog."""
        if self.jump and last_s >= self.jump.onset_s:
            return True
        return last_s >= self.last_jump_s and first_s < self.last_jump_s + AFTERMATH_S

    def judge(self, slot: Slot, now_s: int, site: Site | None, ledger: Ledger) -> bool:
        """Return whether the weights hang free, so that their length says something about the wire."""
        if self.explains(slot.first_s, slot.last_s):
            if self.jump and slot.first_s > self.jump.onset_s:
                self._judge_return(self.jump, slot, now_s, ledger)
            return False
        return not site or self._judge_travel(slot, now_s, site, ledger)

    def _judge_return(self, jump: Jump, slot: Slot, now_s: int, ledger: Ledger) -> None:
        """Both the length and its distance from the curve must come back, which cooling alone cannot do."""
        size_mm, residual_mm = jump.to_mm - jump.from_mm, slot.raw_mm - slot.curve_mm
        if self.jump_residual_mm is None:
            self.jump_residual_mm = jump.to_mm - slot.curve_mm
        undone = min((jump.to_mm - slot.raw_mm) / size_mm, (self.jump_residual_mm - residual_mm) / size_mm)
        if undone < 0.5:
            self.back_since_s = None
        elif self.back_since_s is None:
            self.back_since_s = slot.last_s
        elif slot.last_s - self.back_since_s >= FLOOR_S:
            self.jump = None
            ledger.clear(JUMP, now_s)

    def _judge_travel(self, slot: Slot, now_s: int, site: Site, ledger: Ledger) -> bool:
        left_mm, near_mm, end = slot.filtered_mm - site.min_length_mm, NEAR_PULLEY_MM, "top of their travel"
        outward = -1
        if site.max_length_mm is not None and site.max_length_mm - slot.filtered_mm < left_mm:
            left_mm, near_mm, end = site.max_length_mm - slot.filtered_mm, NEAR_GROUND_MM, "ground"
            outward = 1
        residual_mm = slot.filtered_mm - slot.curve_mm
        is_at_limit = left_mm < AT_LIMIT_MM
        if left_mm < near_mm:
            self.near_since_s = self.near_since_s or slot.last_s
            self.last_near_s = slot.last_s
            if not is_at_limit or TRAVEL not in ledger:
                self.near_residual_mm = residual_mm
            is_news = TRAVEL not in ledger or (is_at_limit and not ledger.standing[TRAVEL].urgent)
            if is_news and slot.last_s - self.near_since_s >= FLOOR_S:
                evidence = (
                    f"The weights are {max(left_mm, 0):.0f} mm from the {end}, "
                    f"and have been within {near_mm:.0f} mm of it since {when(self.near_since_s)}."
                )
                ledger.report(TRAVEL, "travel", now_s, evidence, urgent=is_at_limit)
        else:
            self.near_since_s = None
            is_retensioned = (self.near_residual_mm - residual_mm) * outward > RETENSIONED_MM
            if slot.last_s - self.last_near_s >= (HOUR_S if is_retensioned else TRAVEL_CLEAR_S):
                ledger.clear(TRAVEL, now_s)
        return abs(left_mm) >= AT_LIMIT_MM

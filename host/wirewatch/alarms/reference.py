"""Where a device's weights should be: its curve, moved by re-tensioning and by lost encoder counts."""

from dataclasses import dataclass

from wirewatch.alarms.ledger import Ledger, when
from wirewatch.alarms.slots import DAY_S

COUNT = "count"
LONGEST_BLIND_S = 900  # a longer spell without counting could hide a fault


@dataclass
class Levelling:
    """A new level is the mean of its first day, so that the sun of one afternoon is not taken for it."""

    is_for_count: bool
    kept_mm: float  # deviation that is to remain
    since_s: float
    sum_mm: float = 0.0
    slots: int = 0


@dataclass
class Reference:
    accepted_mm: float = 0.0  # by operators
    accepted_creep_mm: float = 0.0
    count_mm: float = 0.0  # movement that the encoder missed
    is_zero_unconfirmed: bool = False
    levelling: Levelling | None = None

    @property
    def offset_mm(self) -> float:
        return self.accepted_mm + self.count_mm

    def accept(self, time_s: float, creep_mm: float) -> None:
        self.accepted_creep_mm = creep_mm
        self.levelling = Levelling(False, 0.0, time_s)

    def resume_count(
        self, time_s: int, blind_s: float, missed_mm: float, usual_mm: float, ledger: Ledger
    ) -> None:
        """The encoder did not count for a while, in which the curve moved by `missed_mm`."""
        self.is_zero_unconfirmed = True
        self.count_mm -= missed_mm
        if blind_s > LONGEST_BLIND_S:
            self.levelling = self.levelling or Levelling(True, usual_mm, time_s)
            evidence = (
                f"The encoder did not count for {blind_s / 60:.0f} min up to {when(time_s)}, "
                "so a fault in that time would not show. Set the zero again."
            )
            ledger.report(COUNT, "sensor", time_s, evidence)

    def set_zero(self, time_s: int, ledger: Ledger) -> None:
        self.count_mm, self.is_zero_unconfirmed = 0.0, False
        if self.levelling and self.levelling.is_for_count:
            self.levelling = None
        ledger.clear(COUNT, time_s)

    def level(self, time_s: float, deviation_mm: float) -> None:
        """While a new level is being measured, take in one more slot's deviation from the present one."""
        levelling = self.levelling
        if levelling is None:
            return
        if not levelling.slots:
            levelling.since_s = time_s
        levelling.slots += 1
        levelling.sum_mm += deviation_mm + self.offset_mm - levelling.kept_mm
        change_mm = levelling.sum_mm / levelling.slots - self.offset_mm
        if levelling.is_for_count:
            self.count_mm += change_mm
        else:
            self.accepted_mm += change_mm
        if time_s - levelling.since_s >= DAY_S:
            self.levelling = None

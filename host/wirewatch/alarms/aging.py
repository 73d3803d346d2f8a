"""Aging: the weights hang where temperature does not put them, after a step or through creep."""

from dataclasses import dataclass, field
from math import hypot
from statistics import median

from wirewatch.alarms.history import History, lasting_mm
from wirewatch.alarms.ledger import Ledger, when
from wirewatch.alarms.slots import HOUR_S, SLOT_S
from wirewatch.alarms.view import FLOOR_MM, FLOOR_S, View

SAME_EVENT_S = HOUR_S
MARGINAL_S = HOUR_S  # how long a deviation of under twice the band must last
REPAIRED_SHARE = 0.4  # of the fault's size, still left after a repair
UNDONE_SHARE = 0.7  # of it, gone within RECENT_SLOTS
RECENT_SLOTS = 6
QUIET_S = 3 * HOUR_S  # longer than sun and cloud can hide a fault
QUIET_AFTER_REPAIR_S = 1800
SHARED_CREEP_FACTOR = 1.3  # creep that the neighbours share may be the season, so it must be larger


@dataclass
class Fault:
    cause: str
    onset_s: float
    before_mm: float  # the deviation that a repair would bring back
    size_mm: float
    is_step: bool
    against: str
    reported_mm: float = 0.0
    quiet_since_s: float | None = None
    quiet_needed_s: float = QUIET_S


def _against(has_neighbours: bool) -> str:
    return "its healthy curve and its neighbours" if has_neighbours else "its healthy curve"


@dataclass
class Aging:
    faults: list[Fault] = field(default_factory=list)
    beyond_since_s: float | None = None
    recent_mm: list[float] = field(default_factory=list)  # the last few slots' deviations

    def judge_step(
        self,
        now_s: int,
        onset_s: float,
        size_mm: float,
        has_neighbours: bool,
        history: History,
        ledger: Ledger,
    ) -> None:
        last = self.faults[-1] if self.faults else None
        if last and abs(onset_s - last.onset_s) < SAME_EVENT_S:
            return
        if last and last.size_mm < 0 and size_mm < -1.5 * last.size_mm:
            return  # its repair
        before_mm = last.before_mm + last.size_mm if last else history.usual_mm
        self._raise(Fault("", onset_s, before_mm, size_mm, True, _against(has_neighbours)), now_s, ledger)

    def judge(self, view: View, history: History, ledger: Ledger, still_since_s: float) -> None:
        self._remember(view)
        if self.faults:
            for fault in self.faults[::-1]:
                if self._is_repaired(fault, view, still_since_s > ledger.standing[fault.cause].raised_s):
                    self.faults.remove(fault)
                    ledger.clear(fault.cause, view.now_s)
                    history.forget_since(fault.onset_s if fault.is_step else 0)
        elif min(abs(view.deviation_mm), abs(view.lone_deviation_mm) * 2) <= view.band_mm:
            # Neighbours may excuse a deviation, but they cannot accuse a device that is on its curve.
            self.beyond_since_s = None
        elif self.beyond_since_s is None:
            self.beyond_since_s = view.time_s
        elif view.time_s - self.beyond_since_s >= (
            FLOOR_S if abs(view.deviation_mm) > 2 * view.band_mm else MARGINAL_S
        ):
            fault = Fault(
                "", self.beyond_since_s, 0.0, view.deviation_mm, False, _against(view.has_neighbours)
            )
            self._raise(fault, view.now_s, ledger)

    def judge_without_curve(self, view: View, ledger: Ledger) -> None:
        """Any level may be the weather's doing, so only a sudden rise of the weights shows a repair."""
        self._remember(view)
        if self.faults and self._is_suddenly_undone(self.faults[-1]):
            ledger.clear(self.faults.pop().cause, view.now_s)
            self.recent_mm.clear()

    def _remember(self, view: View) -> None:
        self.recent_mm = [*self.recent_mm[1 - RECENT_SLOTS :], view.deviation_mm]

    def _is_suddenly_undone(self, fault: Fault) -> bool:
        return (self.recent_mm[0] - self.recent_mm[-1]) / fault.size_mm > UNDONE_SHARE

    def judge_day(self, view: View, history: History, creep_mm: float, ledger: Ledger) -> None:
        """Once an hour: has the deviation lasted, or has a standing fault grown?"""
        if self.faults:
            self._follow_growth(self.faults[-1], view, history, ledger)
        elif history.has_day:
            limit_mm = max(FLOOR_MM, hypot(creep_mm, median([hour.doubt_mm for hour in history.hours])))
            own_mm = lasting_mm([hour.deviation_mm for hour in history.hours])
            lone_mm = lasting_mm([hour.lone_deviation_mm for hour in history.hours])
            is_own = min(abs(own_mm), 2 * abs(lone_mm)) > limit_mm
            size_mm = own_mm if is_own else lone_mm
            is_lasting = is_own or abs(lone_mm) > SHARED_CREEP_FACTOR * limit_mm
            if is_lasting and (view.deviation_mm if is_own else view.lone_deviation_mm) / size_mm > 0.75:
                against = _against(is_own and view.has_neighbours)
                fault = Fault("", history.hours[0].time_s, 0.0, size_mm, False, against)
                self._raise(fault, view.now_s, ledger)

    def hand_over(self, since_s: float, true_cause: str, ledger: Ledger, earlier_s: float = 0) -> None:
        """Alarms raised since then were the first signs of another fault: it takes the earliest over.

        Those that began with no step may be `earlier_s` older still.
        """
        for fault in self.faults.copy():
            if ledger.standing[fault.cause].raised_s < since_s - (0 if fault.is_step else earlier_s):
                continue
            self.faults.remove(fault)
            if true_cause in ledger:
                ledger.clear(fault.cause, ledger.standing[fault.cause].raised_s)
            else:
                ledger.refile(fault.cause, true_cause)
        self.beyond_since_s = None

    def _raise(self, fault: Fault, now_s: int, ledger: Ledger) -> None:
        fault.cause = f"aging {ledger.count}"
        self.faults.append(fault)
        self.beyond_since_s = None
        self._report(fault, now_s, ledger)

    def _report(self, fault: Fault, now_s: int, ledger: Ledger) -> None:
        fault.reported_mm = fault.size_mm
        size = f"{abs(fault.size_mm):.0f} mm"
        if fault.is_step:
            evidence = f"The weights dropped {size} at {when(fault.onset_s)} and stayed there"
        else:
            side = "low" if fault.size_mm > 0 else "high"
            evidence = (
                f"The weights hang {size} too {side}, and have been out of limits since {when(fault.onset_s)}"
            )
        ledger.report(fault.cause, "aging", now_s, f"{evidence}, measured against {fault.against}.")

    def _follow_growth(self, fault: Fault, view: View, history: History, ledger: Ledger) -> None:
        since = [hour.deviation_mm - fault.before_mm for hour in history.hours if hour.time_s > fault.onset_s]
        if since and median(since) / fault.size_mm > 1:
            fault.size_mm = median(since)
        if fault.size_mm / fault.reported_mm > 1.25:
            self._report(fault, view.now_s, ledger)

    def _is_repaired(self, fault: Fault, view: View, has_moved: bool) -> bool:
        if view.time_s < fault.onset_s + SLOT_S:
            return False
        left = (view.deviation_mm - fault.before_mm) / fault.size_mm
        if not fault.is_step:  # creep that the neighbours share is not mended by their creeping too
            left = max(left, min(view.lone_deviation_mm / fault.size_mm, view.shared_mm / fault.size_mm))
        is_overshoot = fault is self.faults[0] and left < -1
        if left > REPAIRED_SHARE or is_overshoot:
            fault.quiet_since_s = None
            return False
        if fault.quiet_since_s is None:
            fault.quiet_since_s, fault.quiet_needed_s = view.time_s, QUIET_S
        is_sudden = self._is_suddenly_undone(fault) and abs(left) < REPAIRED_SHARE / 2
        if is_sudden and fault.is_step and view.time_s - fault.onset_s > SAME_EVENT_S:
            fault.quiet_needed_s = QUIET_AFTER_REPAIR_S
        # Weights that have not moved since before the alarm are not mended: the curve has come back to them.
        return has_moved and view.time_s - fault.quiet_since_s >= fault.quiet_needed_s

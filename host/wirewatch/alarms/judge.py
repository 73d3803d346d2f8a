"""Weighs one device's slots, steps and jumps, and decides which of its judges hears each."""

from dataclasses import dataclass, field
from math import hypot, inf, nan

from wirewatch.alarms import movement
from wirewatch.alarms.aging import Aging
from wirewatch.alarms.extremes import Extremes
from wirewatch.alarms.history import History
from wirewatch.alarms.jumps import Jump
from wirewatch.alarms.ledger import Ledger
from wirewatch.alarms.movement import Movement
from wirewatch.alarms.neighbours import Neighbours, Shared
from wirewatch.alarms.reference import Reference
from wirewatch.alarms.sensors import STARTING_DOUBT_K, THERMOMETER, Outage, Sensors
from wirewatch.alarms.slots import DAY_S, SLOT_S, Slot
from wirewatch.alarms.view import FLOOR_MM, View
from wirewatch.model import DAY_PARTS, Limits
from wirewatch.sites import Site

SLOPE_SIGMAS = 2
SEASON_PER_RESTLESSNESS = 1.5
LONE_SEASON_PER_RESTLESSNESS = 3.5
SHARED_DOUBT = 0.5  # no two masts get the same sun
SPREAD_DOUBT = 4
# Alone, a device cannot tell unaccustomed sun from a fault, so it allows for sun as the day warms.
LONE_SUN_K = 1.0
LONE_SUN_PER_WARMING = 1.0
GALE_MM = 15.0  # vibration beyond which the rope's lean, learned in lighter winds, is a guess


def _day_part(time_s: float) -> int:
    return int(time_s % DAY_S * DAY_PARTS // DAY_S)


@dataclass(frozen=True)
class Setting:
    """What is known of a device beforehand."""

    key: str
    site: Site | None
    limits: Limits
    slope_mm_per_k: float  # zero if there is no curve
    reference_mm: float
    baseline_creep_mm: float
    baseline_error_mm: float
    is_trained: bool


@dataclass
class Judge:
    """All fields are state, and go into snapshots."""

    ledger: Ledger
    aging: Aging = field(default_factory=Aging)
    movement: Movement = field(default_factory=Movement)
    extremes: Extremes = field(default_factory=Extremes)
    sensors: Sensors = field(default_factory=lambda: Sensors(Outage(), Outage()))
    reference: Reference = field(default_factory=Reference)
    history: History = field(default_factory=History)
    waiting: Slot | None = None
    view: View | None = None
    no_steps_before_s: float = 0.0

    def offset_mm(self, setting: Setting) -> float:
        return self.reference.offset_mm - setting.baseline_creep_mm

    def take_slot(self, slot: Slot, now_s: int, setting: Setting, neighbours: Neighbours) -> None:
        """Judge the slot before this one. By now the neighbours have sent theirs, with no waiting."""
        earlier, self.waiting = self.waiting, None
        if earlier:
            self._judge_slot(earlier, now_s, setting, neighbours)
        is_trusted = setting.is_trained and not (self.ledger.standing or self.reference.levelling)
        is_whole = min(slot.lengths, slot.temperatures) * 2 >= slot.readings
        deviation_mm = slot.filtered_mm - slot.curve_mm - self.offset_mm(setting)
        deviation_k = deviation_mm / setting.slope_mm_per_k if is_trusted and is_whole else None
        neighbours.share(setting.key, slot.number, deviation_k)
        if now_s // SLOT_S > slot.number + 1:
            self._judge_slot(slot, now_s, setting, neighbours)
        else:
            self.waiting = slot

    def take_jump(self, jump: Jump, now_s: int, curve_mm: float, setting: Setting) -> None:
        expected_mm = curve_mm + self.offset_mm(setting) if setting.slope_mm_per_k else nan
        self.extremes.judge_jump(jump, now_s, expected_mm, setting.site, self.ledger)

    def take_step(
        self, step: tuple[float, float, float], now_s: int, setting: Setting, neighbours: Neighbours
    ) -> None:
        size_mm, at_least_mm, onset_s = step
        is_explained = THERMOMETER in self.ledger or movement.CAUSE in self.ledger
        if is_explained or self.extremes.explains(onset_s, now_s) or onset_s < self.no_steps_before_s:
            return
        onset_slot = int(onset_s // SLOT_S)
        before = neighbours.around(setting.key, onset_slot - 1)
        after = neighbours.around(setting.key, min(onset_slot + 2, now_s // SLOT_S - 2))
        shared_k = after.deviation_k - before.deviation_k if before and after else None
        if at_least_mm > self._step_limit_mm(onset_s, shared_k, setting) and size_mm >= FLOOR_MM:
            self.reference.levelling = None
            self.aging.judge_step(now_s, onset_s, size_mm, shared_k is not None, self.history, self.ledger)

    def _step_limit_mm(self, onset_s: float, shared_k: float | None, setting: Setting) -> float:
        """`shared_k` is how far the neighbours rose at the same time, if there are any."""
        limits, slope = setting.limits, setting.slope_mm_per_k
        limit_mm = limits.step_mm[_day_part(onset_s)] + self._season_mm(setting, shared_k is not None)
        # The limit already allows for the usual bursts of sun, so only a larger shared rise lifts it.
        shared_mm = (shared_k or 0.0) * slope * limits.neighbour_gain
        limit_mm = max(limit_mm, limit_mm / 2 + (1 + SHARED_DOUBT) * shared_mm)
        wind_mm = self.view.wind_mm if self.view else 0.0
        lean_mm = max(0.0, wind_mm - GALE_MM) / 2 if setting.is_trained else wind_mm * limits.band_per_wind
        return limit_mm + lean_mm + self.sensors.doubt_k * slope / 2

    def _season_mm(self, setting: Setting, has_neighbours: bool) -> float:
        """What a limit gains in a season sunnier than the training, which makes the deviation restless."""
        excess_mm = max(0.0, self.history.restlessness_mm - 1.5 * setting.limits.restlessness_mm)
        return excess_mm * (SEASON_PER_RESTLESSNESS if has_neighbours else LONE_SEASON_PER_RESTLESSNESS)

    def _judge_slot(self, slot: Slot, now_s: int, setting: Setting, neighbours: Neighbours) -> None:
        ledger, limits = self.ledger, setting.limits
        can_compare = self.sensors.judge(slot, now_s, limits.steady_temperature_s, self.aging, ledger)
        if slot.lengths:
            can_compare &= self.extremes.judge(slot, now_s, setting.site, ledger)
        levelling = self.reference.levelling
        if not can_compare or (levelling and slot.first_s < levelling.since_s):
            self.movement.restart()
            self.aging.beyond_since_s = None
            return

        shared = neighbours.around(setting.key, slot.number)
        view = self._view(slot, now_s, setting, shared)
        if levelling:
            self.reference.level(view.time_s, view.deviation_mm)
            view = self._view(slot, now_s, setting, shared)
        self.view = view
        if not setting.slope_mm_per_k:
            self.aging.judge_without_curve(view, ledger)
            return
        is_new_hour = self.history.add(view, self.reference.accepted_creep_mm)
        if self.sensors.doubt_k > STARTING_DOUBT_K:
            self.movement.restart()
        self.movement.judge(
            view, limits.jam_mm + self._season_mm(setting, view.has_neighbours), self.aging, ledger
        )
        if is_new_hour:
            self.movement.judge_direction(view, self.history, limits.jam_mm, self.aging, ledger)
        if movement.CAUSE in ledger:
            self.history.forget_hours()
        elif not levelling:
            self.aging.judge(view, self.history, ledger, self.movement.stillness.since_s)
            if is_new_hour:
                self.aging.judge_day(view, self.history, limits.creep_mm, ledger)

    def _view(self, slot: Slot, now_s: int, setting: Setting, shared: Shared | None) -> View:
        limits, slope = setting.limits, setting.slope_mm_per_k
        part = _day_part(slot.last_s)
        beyond_training_k = abs(slot.line_mm - setting.reference_mm) / (slope or inf)
        doubt_mm = hypot(
            SLOPE_SIGMAS * limits.slope_error_mm_per_k * beyond_training_k,
            limits.band_per_wind * slot.wind_mm,
            setting.baseline_error_mm,
        )
        coolest_mm = min([hour.line_mm for hour in self.history.hours] or [slot.line_mm])
        sun_mm = LONE_SUN_K * slope + LONE_SUN_PER_WARMING * max(0.0, slot.line_mm - coolest_mm)
        weather_mm, shared_mm = limits.lone_band_mm[part] + sun_mm, 0.0
        if shared:
            # Neighbours that disagree among themselves may be faulty; then it is better off alone.
            gained_mm = shared.deviation_k * slope * limits.neighbour_gain
            among_mm = hypot(
                limits.band_mm[part], SHARED_DOUBT * gained_mm, SPREAD_DOUBT * shared.spread_k * slope
            )
            if among_mm < weather_mm + abs(gained_mm) / 2:
                weather_mm, shared_mm = among_mm, gained_mm
        return View(
            now_s=now_s,
            time_s=slot.last_s,
            length_mm=slot.filtered_mm,
            line_mm=slot.line_mm,
            lone_deviation_mm=slot.filtered_mm - slot.curve_mm - self.offset_mm(setting),
            shared_mm=shared_mm,
            has_neighbours=shared_mm != 0,
            band_mm=max(FLOOR_MM, hypot(weather_mm, doubt_mm)) + self.sensors.doubt_k * slope,
            doubt_mm=doubt_mm,
            wind_mm=slot.wind_mm,
            is_moving=slot.is_moving > 0,
        )

"""Sets a device's alarm limits from how far it strayed while healthy."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wirewatch.alarms.history import lasting_mm, restlessness_mm
from wirewatch.alarms.meter import Measured
from wirewatch.alarms.movement import Stillness
from wirewatch.alarms.neighbours import Neighbours
from wirewatch.alarms.slots import DAY_S, HOUR_S, SLOT_S, Slot
from wirewatch.alarms.view import View
from wirewatch.model import DAY_PARTS, Limits
from wirewatch.settings import Settings
from wirewatch.sites import Site
from wirewatch.training.blocks import Blocks, by_time_of_day

# A limit is a high quantile times a factor. A maximum would let one fault in the log blind the device.
BAND_PER_QUANTILE = 4.0
LEAST_STEP_MM = 13.0
STEP_PER_QUANTILE = 1.2
CREEP_PER_QUANTILE = 4.0
LEAST_JAM_MM = 28.0
LEAST_STEADY_S = 1800
BAND_PER_WIND = 1.5
SHORT_LOG_DAYS = 1.0  # limits widen by 1 + this / days, since a short log has seen little weather
NEIGHBOUR_PRIOR_K = 0.3


@dataclass(frozen=True)
class Healthy:
    """A device's training log, as the alarm engine measured it."""

    settings: Settings
    slope_error_mm_per_k: float
    slots: list[Slot]
    step_times_s: np.ndarray
    step_rises_mm: np.ndarray  # the largest sure rise of each hour

    @classmethod
    def of(
        cls, settings: Settings, slope_error_mm_per_k: float, time_s: np.ndarray, measured: Measured
    ) -> "Healthy":
        hours = np.flatnonzero(np.diff(time_s // HOUR_S, prepend=-1))
        slots = [slot for slot in measured.slots if slot.lengths and slot.temperatures]
        return cls(
            settings,
            slope_error_mm_per_k,
            slots,
            time_s[hours],
            np.maximum.reduceat(measured.steps["at_least_mm"], hours),
        )


def shared_deviations_k(logs: Mapping[str, Healthy], sites: Mapping[str, Site]) -> dict[str, np.ndarray]:
    """For each slot of each device, what its neighbours showed. NaN where it had too few."""
    neighbours = Neighbours(kept_slots=None)
    for device, log in logs.items():
        neighbours.place(device, sites.get(device))
        for slot in log.slots:
            neighbours.share(
                device, slot.number, (slot.filtered_mm - slot.curve_mm) / log.settings.slope_mm_per_k
            )
    return {
        device: np.array([(neighbours.around(device, slot.number) or (np.nan,))[0] for slot in log.slots])
        for device, log in logs.items()
    }


def _longest_standstill_mm(slots: list[Slot], shared_mm: np.ndarray) -> float:
    """The expected movement that the weights failed to make, at worst on a usual day."""
    stillness, worst_mm = Stillness(), dict[float, float]()
    for slot, shared in zip(slots, shared_mm.tolist(), strict=True):
        residual_mm = slot.filtered_mm - slot.curve_mm
        view = View(
            0,
            slot.last_s,
            slot.filtered_mm,
            slot.line_mm,
            residual_mm,
            shared,
            True,
            0,
            0,
            slot.wind_mm,
            True,
        )
        stillness = stillness.after(view)
        day = slot.last_s // DAY_S
        worst_mm[day] = max(worst_mm.get(day, 0.0), stillness.due_mm)
    return float(np.quantile(list(worst_mm.values()), 0.7))


def learn_limits(log: Healthy, shared_k: np.ndarray) -> Limits:
    slots = Slot(*np.array(log.slots).T)
    time_s, slope = np.asarray(slots.last_s), log.settings.slope_mm_per_k
    residual_mm = np.asarray(slots.filtered_mm) - slots.curve_mm
    widening = 1 + SHORT_LOG_DAYS * DAY_S / (np.ptp(time_s) + SLOT_S)

    slip_mm = 2 * log.settings.friction_mm

    # With no sun in the log the neighbours say nothing, and a gain of one is the safe guess.
    has_neighbours = np.isfinite(shared_k)
    shared_mm = np.nan_to_num(shared_k) * slope
    prior = (NEIGHBOUR_PRIOR_K * slope) ** 2 * len(shared_mm)
    gain = float(np.clip((shared_mm @ residual_mm + prior) / (shared_mm @ shared_mm + prior), 0.5, 1.5))
    own_mm = residual_mm - gain * shared_mm

    def usual_mm(at_s: np.ndarray, sizes_mm: np.ndarray, quantile: float) -> np.ndarray:
        # No hour's value is far below the worst, since the sun keeps other hours in other seasons.
        by_part_mm = by_time_of_day(at_s, np.abs(sizes_mm), DAY_PARTS, quantile)
        return widening * np.hypot(by_part_mm, by_part_mm.max() / 2)

    def band_mm(deviation_mm: np.ndarray) -> tuple[float, ...]:
        return tuple((slip_mm + BAND_PER_QUANTILE * usual_mm(time_s, deviation_mm, 0.85)).round(1))

    step_mm = slip_mm + usual_mm(time_s, residual_mm, 0.85) / 2
    step_mm += STEP_PER_QUANTILE * usual_mm(log.step_times_s, log.step_rises_mm, 0.95)
    hours_mm = Blocks(time_s, np.ones(len(time_s), bool), HOUR_S).mean(residual_mm).tolist()
    days = range(0, max(1, len(hours_mm) - 23), 3)
    usual_lasting_mm = np.median([abs(lasting_mm(hours_mm[start : start + 24])) for start in days])
    night_mm = by_time_of_day(time_s, np.abs(residual_mm), DAY_PARTS, 0.85).min()
    steady_s = np.quantile(time_s - slots.steady_since_s, 0.9)
    return Limits(
        step_mm=tuple(np.maximum(step_mm, LEAST_STEP_MM).round(1)),
        restlessness_mm=restlessness_mm(hours_mm),
        band_mm=band_mm(own_mm if has_neighbours.mean() > 0.5 else residual_mm),
        lone_band_mm=band_mm(residual_mm),
        creep_mm=slip_mm + CREEP_PER_QUANTILE * widening * (night_mm + usual_lasting_mm),
        jam_mm=max(
            LEAST_JAM_MM, slip_mm + 1.6 * widening * _longest_standstill_mm(log.slots, gain * shared_mm)
        ),
        band_per_wind=BAND_PER_WIND,
        neighbour_gain=gain,
        steady_temperature_s=min(DAY_S, max(LEAST_STEADY_S, 10 * steady_s, 4 * np.median(np.diff(time_s)))),
        slope_error_mm_per_k=log.slope_error_mm_per_k,
    )

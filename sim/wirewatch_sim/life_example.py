"""A simulated line of masts, with the exports of an inspection car and the record of repairs.

Each mast wears in one of three ways, ever faster, until it is repaired and starts again. The values
have the size of real ones, but the wear is invented: it shows how the commands work, and no more.
"""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

FIRST_DAY = date(2023, 1, 2)
MEDIAN_LIFE_DAYS = 170

# name: (as new, spread between masts, noise of the car, {way of wearing: change when a repair is due})
_MEASUREMENTS: dict[str, tuple[float, float, float, dict[str, float]]] = {
    "stagger_mm": (200, 25, 5, {"loose arm": 100}),
    "height_mm": (5995, 8, 2.5, {"loose arm": -10, "slack dropper": -50}),
    "height_difference_mm": (6, 1.5, 0.9, {"slack dropper": 15, "kink": 4}),
    "contact_force_n": (115, 10, 6, {"loose arm": 15, "slack dropper": 25, "kink": 75}),
    "hard_point_mm": (1, 0.3, 0.3, {"kink": 5}),
    "voltage_kv": (25.2, 0.1, 0.25, {}),
}
_WAYS_OF_WEARING = ("loose arm", "slack dropper", "kink")


@dataclass(frozen=True)
class Example:
    """`truth` has, for each inspection, the days really left and the way the mast is wearing."""

    inspections: pl.DataFrame
    repairs: pl.DataFrame
    truth: pl.DataFrame


def simulate_masts(masts: int = 60, *, days: int = 540, every_days: int = 14, seed: int = 0) -> Example:
    """Inspect `masts` masts for `days` days. About 2% of the measurements are lost."""
    random = np.random.default_rng(seed)
    runs = np.arange(0, days, every_days)
    runs = runs + random.integers(0, every_days // 3 + 1, len(runs))
    inspections, repairs, truth = [], [], []
    for number in range(1, masts + 1):
        mast = f"M{number:03}"
        as_new = {name: random.normal(mean, spread) for name, (mean, spread, *_) in _MEASUREMENTS.items()}
        start = -int(random.integers(MEDIAN_LIFE_DAYS // 2))
        while start < runs[-1]:
            life_days = round(MEDIAN_LIFE_DAYS * random.lognormal(0, 0.3))
            end = start + life_days
            way, severity = str(random.choice(_WAYS_OF_WEARING)), random.normal(1, 0.07)
            for day in runs[(runs > start) & (runs <= end)].tolist():
                wear = severity * np.expm1(2 * (day - start) / life_days) / np.expm1(2)
                key = {"asset": mast, "time": FIRST_DAY + timedelta(day)}
                inspections.append(key | _measure(as_new, way, wear, random))
                truth.append(key | {"days_left": end - day, "wearing": way})
            if 0 <= end <= runs[-1]:
                repairs.append({"asset": mast, "time": FIRST_DAY + timedelta(end)})
            start = end
    return Example(pl.DataFrame(inspections), pl.DataFrame(repairs), pl.DataFrame(truth))


def _measure(
    as_new: dict[str, float], way: str, wear: float, random: np.random.Generator
) -> dict[str, float | None]:
    return {
        name: round(abs(random.normal(as_new[name] + wear * changes.get(way, 0), noise)), 2)
        if random.random() > 0.02
        else None
        for name, (_, _, noise, changes) in _MEASUREMENTS.items()
    }

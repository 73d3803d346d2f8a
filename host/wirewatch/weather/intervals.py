"""95% intervals that stay wide on a handful of faults, where a bootstrap would collapse to a point."""

import numpy as np

Z_95 = 1.959964


def wilson_interval(hits: float, trials: int) -> tuple[float, float, float]:
    if not trials:
        return np.nan, np.nan, np.nan
    centre = (hits + Z_95**2 / 2) / (trials + Z_95**2)
    margin = Z_95 * np.sqrt(max(hits * (trials - hits), 0) / trials + Z_95**2 / 4) / (trials + Z_95**2)
    return hits / trials, max(centre - margin, 0), min(centre + margin, 1)


def auc_interval(auc: float, fault_days: int, other_days: int) -> tuple[float, float, float]:
    """The true values from which `auc` is within 1.96 of Hanley and McNeil's standard errors."""
    true = np.linspace(0, 1, 2001)
    spread = 1 + (fault_days - 1) * (1 - true) / (2 - true) + (other_days - 1) * true / (1 + true)
    plausible = np.r_[
        auc, true[(auc - true) ** 2 <= Z_95**2 * true * (1 - true) * spread / fault_days / other_days]
    ]
    return auc, plausible.min(), plausible.max()

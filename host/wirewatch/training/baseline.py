"""Keeps the commissioning level through retraining, so that creep is never learned as normal."""

import numpy as np

from wirewatch.alarms.judge import SLOPE_SIGMAS
from wirewatch.alarms.ledger import when
from wirewatch.alarms.view import FLOOR_MM
from wirewatch.filtering import HostFilter
from wirewatch.model import Baseline, Model
from wirewatch.settings import Settings
from wirewatch.sites import Site
from wirewatch.training.line import usable_readings
from wirewatch_core import parameters


def _describe(site: Site | None) -> str:
    return f"{site.line or ''} {site.pulley_ratio:g} x {site.anchor_distance_m:g} m".strip() if site else ""


def carry_baseline(
    block: bytes, readings: np.ndarray, site: Site | None, previous: Model | None
) -> tuple[Baseline, list[str]]:
    """Return the new model's baseline, and any warnings about it."""
    fresh = Baseline(since_s=int(readings["time_s"][0]), site=_describe(site))
    if previous is None or previous.limits is None:
        return fresh, []
    old = previous.baseline
    if fresh.site and old.site and fresh.site != old.site:
        return fresh, [
            f"The earlier model was for another site ({old.site}), so this one has a new baseline."
        ]
    if readings["time_s"][-1] < old.since_s:
        return fresh, ["This log is older than the earlier model's baseline, so it sets a new one."]

    old_block, new_block = parameters.decode(previous.block), parameters.decode(block)
    old_curve_mm, new_curve_mm = (
        HostFilter(each).run(readings)["curve_mm"] for each in (old_block, new_block)
    )
    # Each season's sun lifts its curve by day, so the two are compared where the sun does least.
    day_s = (readings["time_s"] - new_block.settings[parameters.DAY_START_S]) % parameters.DAY_S
    at_night = usable_readings(readings) & (
        np.minimum(day_s, parameters.DAY_S - day_s) < parameters.DAY_S / 8
    )
    rise_mm = new_curve_mm - old_curve_mm
    creep_mm = old.creep_mm + float(np.median(rise_mm[at_night] if at_night.any() else rise_mm))
    apart_k = abs(
        Settings.of_parameters(new_block).reference_c - Settings.of_parameters(old_block).reference_c
    )
    error_mm = max(old.error_mm, SLOPE_SIGMAS * previous.limits.slope_error_mm_per_k * apart_k)
    warnings = []
    if abs(creep_mm) > max(FLOOR_MM / 2, error_mm):
        warnings.append(
            f"The level is {creep_mm:+.0f} mm from the baseline of {when(old.since_s)}, "
            "and alarms still count it."
        )
    return Baseline(
        since_s=old.since_s, site=fresh.site or old.site, creep_mm=creep_mm, error_mm=error_mm
    ), warnings

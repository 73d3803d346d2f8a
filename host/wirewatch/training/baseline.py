"""Keeps the commissioning level through retraining, so that creep is never learned as normal."""

from collections.abc import Sequence

from wirewatch.alarms.evidence import time_text
from wirewatch.alarms.expectation.shifts import FLOOR_MM
from wirewatch.model import StackModel
from wirewatch.sites import Site
from wirewatch.work import Work


def geometry(site: Site | None) -> str:
    return f"{site.pulley_ratio:g} x {site.anchor_distance_m:g} m" if site else ""


def carry_baseline(model: StackModel, previous: StackModel | None, work: Sequence[Work]) -> StackModel:
    """Return the model with the earlier one's baseline, where that still holds."""
    if previous is None or "paper" in (previous.method, model.method):
        return model
    old, new, summary = previous.baseline, model.baseline, model.summary
    changes: dict[str, object] = {}
    if model.geometry and previous.geometry and model.geometry != previous.geometry:
        warning = (
            f"The earlier model was for another site ({previous.geometry}), so this one has a new baseline."
        )
    elif summary.last_s < old.since_s:
        warning = "This log is older than the earlier model's baseline, so it sets a new one."
    elif any(each.retensioning and old.since_s < each.end_s <= summary.first_s for each in work):
        warning = "The weights have been re-tensioned, so this model has a new baseline."
    else:
        changes = {"baseline": old, "geometry": model.geometry or previous.geometry}
        apart_mm = summary.slope_mm_per_k * (new.temperature_c - old.temperature_c)
        creep_mm = new.length_mm - old.length_mm - apart_mm
        if abs(creep_mm) < max(
            FLOOR_MM / 2, old.error_mm + new.error_mm + 2 * model.slope_error * abs(apart_mm)
        ):
            return model.model_copy(update=changes)
        warning = (
            f"The level is {creep_mm:+.0f} mm from the baseline of {time_text(old.since_s)}, "
            "and alarms still count it."
        )
    return model.model_copy(update=changes | {"warnings": (*model.warnings, warning)})

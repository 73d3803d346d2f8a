"""Runs the alarm engine over the healthy logs, to measure each baseline and start each expectation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wirewatch.alarms import line_of
from wirewatch.alarms.engine import Engine
from wirewatch.baselines import Baseline
from wirewatch.model import StackModel
from wirewatch.readings import stretches
from wirewatch.sites import Site

# Other seasons are rougher than the one that training saw.
SEASON_MARGIN = 1.5


def learn_responses(
    models: Mapping[str, StackModel],
    logs: Mapping[str, np.ndarray],
    sites: Mapping[str, Site],
    baselines: Mapping[str, Sequence[Baseline]],
) -> dict[str, StackModel]:
    """The first run learns each stack's responses and level. The second learns its limits under those."""
    # A log that is called healthy has no running-in to allow for.
    sites = {device: replace(site, strung=None) for device, site in sites.items() if device in models}
    alone = {device: replace(site, line=None, tension_length=None) for device, site in sites.items()}
    models = dict(models)
    if any(map(line_of, sites.values())):
        engine = _run(models, logs, alone, {})
        models = {device: _with_level(model, engine) for device, model in models.items()}
    engine = _run(models, logs, sites, baselines)
    for device, model in models.items():
        learned = engine.learned(device)
        learned = learned.model_copy(update={"values": {"movement": learned.values["movement"]}})
        models[device] = _with_level(model, engine).model_copy(update={"learned": learned})

    engine = _run(models, logs, sites, baselines)
    for device, model in models.items():
        status = engine.status(device)
        sizes = {
            "smallest_step_mm": round(SEASON_MARGIN * (status.smallest_step_mm or 0)),
            "smallest_creep_mm": round(SEASON_MARGIN * (status.smallest_creep_mm or 0)),
        }
        changes = {"learned": engine.learned(device), "summary": model.summary.model_copy(update=sizes)}
        models[device] = _with_level(model, engine).model_copy(update=changes)
    return models


def _with_level(model: StackModel, engine: Engine) -> StackModel:
    level = engine.usual_level(model.device)
    return (
        model.model_copy(update={"baseline": replace(level, since_s=model.summary.first_s)})
        if level
        else model
    )


def _run(
    models: Mapping[str, StackModel],
    logs: Mapping[str, np.ndarray],
    sites: Mapping[str, Site],
    baselines: Mapping[str, Sequence[Baseline]],
) -> Engine:
    engine = Engine()
    for device, model in models.items():
        engine.configure(device, sites.get(device), model, baselines=baselines.get(device, ()))
    for stretch in stretches({device: logs[device] for device in models}):
        engine.feed_together(stretch)
    return engine

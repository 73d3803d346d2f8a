"""A model and its parameter block, as format 1 wrote them. Never regenerate the file."""

from pathlib import Path

import pytest

from tests.host.watching import hours, shifted, watched
from wirewatch.model import StackModel, load_models
from wirewatch.replay import replay

FOLDER = Path(__file__).parent / "version-1"


def test_a_model_of_format_1_keeps_its_parameters_and_baseline_and_carries_on_watching():
    models = load_models(FOLDER)
    assert models["w01"].version == 4004517825
    assert StackModel.from_json(models["w01"].to_json()) == models["w01"]
    result = replay({"w01": shifted(watched(8), 60, 130, 160)}, None, models)
    (alarm,) = result.alarms
    assert alarm.kind == "aging"
    assert (hours(alarm.raised_s), hours(alarm.cleared_s)) == pytest.approx((130.5, 160.5), abs=0.4)
    assert result.statuses["w01"].total_creep_mm == pytest.approx(0, abs=8)

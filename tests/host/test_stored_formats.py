"""A model, its parameter block and an alarm state, as format 1 wrote them. Never regenerate these files."""

from pathlib import Path

import pytest

from tests.host.watching import shifted, watched
from wirewatch.alarms import Engine
from wirewatch.model import load_models

FOLDER = Path(__file__).parent / "version-1"


def test_a_stored_model_and_alarm_state_carry_on_watching():
    model, engine = load_models(FOLDER)["w01"], Engine()
    assert model.version == 4004517825
    engine.configure("w01", None, model)
    engine.restore("w01", (FOLDER / "w01.snapshot").read_bytes())
    (standing,) = engine.alarms("w01")
    assert (standing.kind, standing.raised_s) == ("aging", 1715163240)

    (cleared,) = engine.feed("w01", shifted(watched(3), 60, 10, 60)[2 * 2880 :]).alarms
    assert (cleared.number, cleared.cleared_s is None) == (standing.number, False)
    assert engine.status("w01").deviation_mm == pytest.approx(0, abs=8)

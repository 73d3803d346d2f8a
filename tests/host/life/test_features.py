import numpy as np
import polars as pl
import pytest

from tests.host.life.fleets import LINE, histories_of, run_to_failure
from wirewatch.life.conditions import Conditions
from wirewatch.life.features import Features, Summariser


@pytest.mark.parametrize("uses_history", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_no_summary_sees_the_future_or_an_earlier_life(uses_history, seed):
    histories = histories_of(LINE.inspections, LINE.repairs)
    summariser = Summariser.fit(histories, uses_history=uses_history)
    whole = summariser.summarise(histories)
    for row in np.random.default_rng(seed).integers(len(histories), size=15):
        own_past = histories.take(np.arange(histories.first_row[row], row + 1))
        np.testing.assert_allclose(summariser.summarise(own_past)[-1], whole[row], atol=1e-5)


def test_level_change_and_trend_of_a_straight_line_with_uneven_gaps():
    time = np.cumsum(np.random.default_rng(0).integers(1, 4, 64))
    histories = histories_of(pl.DataFrame({"asset": "a", "time": time, "x": 2.0 * time}))
    summariser = Summariser.fit(histories, uses_history=True)
    wear = summariser.conditions.wear(histories.values)[:, 0]
    level, _, start, change, trend = summariser.summarise(histories)[-1, :5, 0]
    step = (wear[-1] - wear[0]) / np.ptp(time) * summariser.usual_gap
    assert level == pytest.approx(wear[-1], abs=1.5 * step)
    assert start == pytest.approx(wear[:8].mean())
    assert change == pytest.approx(level - start)
    assert trend == pytest.approx(step, rel=0.1)


def test_the_papers_scaling_is_min_max_and_constants_are_dropped():
    candidates = np.array([[2.0, 7], [4, 7], [10, 7]])
    features = Features.fit(np.zeros((2, 0)), candidates, np.array([1.0, 0]), weighted=False)
    assert features.of(candidates[:, None, :], np.zeros(3)).tolist() == [[0], [0.25], [1]]


def corrected(table, repairs=None):
    histories = histories_of(table, repairs)
    conditions = Conditions.fit(histories, correct=True)
    return conditions.wear(histories.values)[:, 0], conditions.describe(histories.names)


def likeness(wear, clean):
    kept = ~np.isnan(wear)
    assert kept.mean() > 0.8
    return np.corrcoef(wear[kept], clean.to_numpy()[kept])[0, 1]


def test_regimes_are_taken_out_even_where_their_column_is_missing():
    clean, random = run_to_failure(30), np.random.default_rng(0)
    regime = random.integers(3, size=clean.height)
    wear, found = corrected(
        clean.with_columns(
            pl.col("a") * np.array([1, 7, 3])[regime],
            pl.col("b") + np.array([0, 50, 90])[regime],
            load=np.where(random.random(clean.height) < 0.05, np.nan, 20.0 * regime),
        )
    )
    assert found == ["3 distinct regimes"]
    assert likeness(wear, clean["a"]) > 0.98


def test_a_linear_influence_is_taken_out():
    clean = run_to_failure(30)
    speed = np.random.default_rng(0).uniform(100, 300, clean.height)
    wear, found = corrected(clean.with_columns(pl.col("a") + speed / 50, speed=speed))
    assert found == ["speed"]
    assert likeness(wear, clean["a"]) > 0.98


def test_wear_is_not_taken_for_a_condition_even_in_whole_numbers():
    assert corrected(run_to_failure(30).with_columns(grade=(4 * pl.col("a")).round()))[1] == []
    assert corrected(LINE.inspections, LINE.repairs)[1] == []


def test_a_glitch_counts_as_missing():
    clean = run_to_failure(30)
    wear, _ = corrected(clean.with_columns(clean["a"].clone().scatter([5, 90], -9999)))
    assert np.flatnonzero(np.isnan(wear)).tolist() == [5, 90]

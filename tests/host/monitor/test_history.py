import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.host.monitor.rig import BY, DAY_S, HOUR_S, NOON_S, add_sites, broken, calm, stored_times
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store import packing, schema
from wirewatch.readings import READING


@pytest.fixture
def database_url(either_database):
    return either_database


def alarms_of(depot, site_id):
    found = depot.alarms.find(site_id)
    return [(alarm.kind, alarm.raised_s, alarm.cleared_s) for alarm in found if alarm.kind != "offline"]


def with_a_repaired_break():
    start_s, break_s, repair_s = NOON_S - 30 * HOUR_S, NOON_S - 9 * HOUR_S, NOON_S - 7 * HOUR_S
    return np.concatenate(
        [calm(start_s, break_s), broken(break_s, repair_s), calm(repair_s, NOON_S)]
    ), break_s


thousandths = st.one_of(st.just(np.nan), st.integers(-(10**9), 10**9).map(lambda number: number / 1000))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 2**32 - 1), *[thousandths] * 5, st.integers(-1, 2**32 - 1), st.integers(0, 511)
        )
    )
)
def test_values_come_back_exactly(rows):
    readings = np.array(rows, READING)
    back = packing.unpack(packing.decompress(packing.compress(packing.pack(packing.to_stored(readings)))))
    for name in READING.names:
        np.testing.assert_array_equal(back[name], readings[name])


def test_any_order_and_any_repeats_give_the_same_readings_and_alarms(depot, evaluator):
    tidy, untidy = add_sites(depot, "tidy", "untidy")
    readings, break_s = with_a_repaired_break()
    evaluator.preload({"tidy": readings})
    random = np.random.default_rng(1)
    parts = np.array_split(readings, 9)
    for index in random.permutation([*range(9), 0, 4, 8]):
        evaluator.preload({"untidy": random.permutation(np.concatenate([parts[index], parts[index][:3]]))})
    assert stored_times(depot, untidy) == readings["time_s"].tolist()
    assert packing.pack(depot.history.readings(untidy)) == packing.pack(depot.history.readings(tidy))
    ((kind, raised_s, cleared_s),) = alarms_of(depot, tidy)
    assert kind == "break"
    assert break_s <= raised_s <= break_s + 120
    assert (kind, raised_s, cleared_s) in alarms_of(depot, untidy)
    assert all(cleared_s for _, _, cleared_s in alarms_of(depot, untidy))


def test_a_backlog_that_comes_after_newer_readings_raises_its_alarms(depot, evaluator):
    (site_id,) = add_sites(depot, "a")
    readings, break_s = with_a_repaired_break()
    missed = (readings["time_s"] > NOON_S - 12 * HOUR_S) & (readings["time_s"] < NOON_S - HOUR_S)
    evaluator.preload({"a": readings[~missed]})
    assert alarms_of(depot, site_id) == []
    evaluator.preload({"a": readings[missed]})
    ((kind, raised_s, cleared_s),) = alarms_of(depot, site_id)
    assert (kind, raised_s // 600, cleared_s is None) == ("break", break_s // 600, False)
    assert not np.isnan(depot.history.readings(site_id)["expected_mm"][missed]).any()


def test_a_backlog_dates_a_standing_alarm_and_keeps_its_acknowledgement(depot, evaluator):
    (site_id,) = add_sites(depot, "a")
    break_s = NOON_S - 2 * HOUR_S
    readings = np.concatenate([calm(NOON_S - DAY_S, break_s), broken(break_s, NOON_S)])
    missed = abs(readings["time_s"] - break_s) < 600
    evaluator.preload({"a": readings[~missed]})
    (first,) = depot.alarms.find(site_id)
    depot.alarms.acknowledge(first.id, by=BY)
    evaluator.preload({"a": readings[missed]})
    (alarm,) = depot.alarms.find(site_id)
    assert (alarm.id, alarm.acknowledged_by, alarm.cleared_s) == (first.id, BY, None)
    assert break_s <= alarm.raised_s <= break_s + 120 < first.raised_s


def test_restarts_change_neither_readings_nor_alarms(depot):
    steady, restarted = add_sites(depot, "steady", "restarted")
    readings, _ = with_a_repaired_break()
    with Monitor(depot, None) as monitor:
        monitor.preload({"steady": readings})
    for part in np.split(readings, [100, 2400, 2521, 2600, 2770, 3000]):
        with Monitor(depot, None) as monitor:
            monitor.preload({"restarted": part})
    assert alarms_of(depot, restarted) == alarms_of(depot, steady) != []
    assert packing.pack(depot.history.readings(restarted)) == packing.pack(depot.history.readings(steady))


def test_series_at_every_zoom_keeps_extremes_and_counts(depot, evaluator):
    (site_id,) = add_sites(depot, "a")
    readings = calm(NOON_S - 20 * DAY_S, NOON_S)
    readings["displacement_mm"][-20] = 3333
    evaluator.preload({"a": readings[:-30]})
    evaluator.preload({"a": readings[-30:]})  # few enough to stay in the journal
    for span_s, step_s in [(HOUR_S, 0), (2 * DAY_S, 173), (365 * DAY_S, HOUR_S)]:
        found_step_s, series = depot.history.series(site_id, NOON_S - span_s, NOON_S, max_points=1000)
        shown = readings[readings["time_s"] >= NOON_S - span_s]
        assert (found_step_s, series["count"].sum()) == (step_s, len(shown))
        assert series["displacement_max_mm"].max() == 3333
        assert np.average(series["temperature_c"], weights=series["count"]) == pytest.approx(
            shown["temperature_c"].mean()
        )
    assert len(depot.history.series(site_id, -(10**30), 0)[1]) == 0


def test_readings_are_deleted_only_under_a_retention_period_and_summaries_stay(depot, evaluator, clock):
    (site_id,) = add_sites(depot, "a")
    readings = calm(NOON_S - 3 * DAY_S, NOON_S)
    evaluator.preload({"a": readings})
    clock.now_s += 1000 * DAY_S
    evaluator.catch_up()
    assert len(stored_times(depot, site_id)) == len(readings)
    depot.set_policy(by=BY, retention_days=1001)
    evaluator.catch_up()
    evaluator.preload({"a": readings[:1]})
    assert stored_times(depot, site_id) == list(range(NOON_S - DAY_S, NOON_S, 30))
    assert depot.history.series(site_id, 0, NOON_S)[1]["count"].sum() == len(readings)


def test_saved_engine_states_do_not_pile_up(depot, evaluator, clock):
    add_sites(depot, "a")
    for day in range(0, 64, 4):
        clock.now_s = NOON_S + day * DAY_S
        evaluator.preload({"a": calm(clock.now_s - 60, clock.now_s)})
    with depot.database.reading() as connection:
        times_s = connection.scalars(sa.select(schema.snapshots.c.time_s)).all()
    assert len(times_s) <= 8
    assert 31 * DAY_S < max(times_s) - min(times_s) <= 48 * DAY_S

import numpy as np
import pytest

from tests.host.monitor.rig import DAY_S, HOUR_S, NOON_S, add_sites, calm
from wirewatch.monitor.store import history, packing, schema


@pytest.fixture
def database_url(either_database):
    return either_database


def some_readings(random, start_s, end_s):
    readings = calm(start_s, end_s)
    stored = packing.to_stored(readings[random.random(len(readings)) < 0.03])
    for name in ("filtered_mm", "expected_mm"):
        stored[name] = np.where(
            random.random(len(stored)) < 0.3, np.nan, random.integers(999, size=len(stored))
        )
    stored["flags"] = packing.CLOCK_AHEAD * (random.random(len(stored)) < 0.1)
    return stored


def test_coverage_agrees_with_the_single_readings(depot):
    random, start_s = np.random.default_rng(0), NOON_S - 5 * DAY_S
    site_ids = add_sites(depot, "merged", "recent", "late", "unread")
    with depot.database.writing() as connection:
        for site_id, journal_from_s in zip(site_ids, (None, NOON_S - 5000, start_s + DAY_S), strict=False):
            for from_s in (start_s + 2 * DAY_S, start_s):  # the second changes the days of the first
                stored = some_readings(random, from_s, NOON_S - 1000)
                history.merge(connection, site_id, stored)
            if journal_from_s:
                data = packing.pack(some_readings(random, journal_from_s, NOON_S))
                connection.execute(schema.journal.insert(), {"site_id": site_id, "readings": data})
    starts_s = random.integers(start_s - DAY_S, NOON_S, 40) // (steps := np.tile([1, HOUR_S], 20)) * steps
    spans = [(int(each), int(each + random.choice([100, 7200, 4 * DAY_S]))) for each in starts_s]
    periods = [(site_id, *span) for site_id in site_ids for span in [*spans, (0, 2**32)]]
    for period, found in zip(periods, depot.history.coverage(periods), strict=True):
        stored = depot.history.readings(*period)
        if not len(stored):
            assert (found.readings, found.first_s, found.deviation_mm) == (0, None, None)
            continue
        hours = packing.summarise(packing.to_series(stored), HOUR_S)
        assert found[:4] == (len(stored), len(hours), hours["time_s"][0], hours["time_s"][-1])
        deviations_mm = hours["filtered_mm"] - hours["expected_mm"]
        assert found.deviation_sum_mm == pytest.approx(np.nansum(deviations_mm))
        assert found.deviation_hours == np.isfinite(deviations_mm).sum()
        known_mm = hours["filtered_mm"][np.isfinite(hours["filtered_mm"])]
        assert found[6:] == pytest.approx((min(known_mm, default=None), max(known_mm, default=None)))

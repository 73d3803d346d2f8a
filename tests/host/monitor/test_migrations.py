"""What the migrations work out from the rows of an earlier version, on both databases."""

from contextlib import closing

import pytest
from alembic import command, config

from tests.host.monitor.rig import DAY_S, HOUR_S, NOON_S, site
from wirewatch import sql
from wirewatch.monitor.store import database, schema
from wirewatch.monitor.store.history import ReadingHistory
from wirewatch.monitor.store.sites import Sites

EVENTS = [
    (1, "device replaced", "first by day by second"),
    (2, "site retired", "gone"),
    (1, "site changed", "km from 1.4 to 1.5"),
    (1, "device replaced", "second by third"),
]


@pytest.fixture
def migrated(tmp_path, either_database, clock):
    """A database that had these rows at version 5."""
    url = either_database or database.sqlite_url(tmp_path / "old.db")
    engine = database._create_engine(url)
    with sql.transaction(engine) as connection:
        options = config.Config(attributes={"connection": connection})
        options.set_main_option("script_location", "wirewatch.monitor.store:migrations")
        command.upgrade(options, "5")
        for name in ("third", "gone"):
            row = {"device": name, "board": name, "channel": 1, "added_s": 0, "retired": name == "gone"}
            connection.execute(schema.sites.insert(), row | {"description": site(name).to_json()})
        for number, (site_id, action, detail) in enumerate(EVENTS):
            row = {"site_id": site_id, "action": action, "detail": detail}
            connection.execute(schema.events.insert(), row | {"time_s": NOON_S + number, "by": "tester"})
        hour = {"site_id": 1, "count": 120, "expected_mm": 1000}
        rows = [hour | {"time_s": NOON_S + n * HOUR_S, "filtered_mm": 1000 + n} for n in range(61)]
        connection.execute(schema.hours.insert(), rows)
    engine.dispose()
    with closing(database.Database(url, clock)) as opened:
        yield opened


def test_earlier_names_and_retirements_are_taken_from_the_audit_trail(migrated):
    former = {
        site_id: [(each.until_s - NOON_S, each.site, each.retired) for each in versions]
        for site_id, versions in Sites(migrated).former(0).items()
    }
    assert former == {
        1: [(0, site("first by day"), False), (3, site("second"), False)],
        2: [(1, site("gone"), False)],
    }


def test_earlier_hours_are_totalled_by_day(migrated):
    (found,) = ReadingHistory(migrated).coverage([(1, 0, NOON_S + 9 * DAY_S)])
    assert found[:4] == (61 * 120, 61, NOON_S, NOON_S + 60 * HOUR_S)
    assert (found.deviation_mm, found.lowest_mm, found.highest_mm) == (30, 1000, 1060)

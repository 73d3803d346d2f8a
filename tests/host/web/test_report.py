from datetime import UTC, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.manual import run_as_user
from wirewatch.web import report

HOUR_S = 3600
# March in Copenhagen, whose clocks go forward on the 29th.
MARCH_END = datetime(2026, 3, 31, 22, tzinfo=UTC)


@pytest.fixture
def month(rig):
    """The end of March: a device is silent for ten hours, one for good, and a wire breaks."""
    rig.run(10 * HOUR_S, silent=["n3"])
    rig.run(12 * HOUR_S)
    rig.run(HOUR_S, silent=["s1"], broken=["n2"])
    rig.run(420, silent=["s1"], broken=["n2"])
    rig.depot.alarms.acknowledge(rig.alarm("n2").id, by="night-shift")
    rig.depot.alarms.close(rig.alarm("n2").id, "=1+1", by="night-shift")
    rig.run(14 * HOUR_S, silent=["s1"], broken=["n2"])
    return rig


def test_the_figures_agree_with_the_export(month, tmp_path):
    run_as_user("wirewatch report --data depot --month 2026-03 -o report", tmp_path)
    run_as_user("wirewatch export --data depot -o readings.csv", tmp_path)
    readings = pl.read_csv(tmp_path / "readings.csv", try_parse_dates=True, infer_schema_length=None)
    assert readings["time"].max() > MARCH_END
    hours = (
        readings.filter(pl.col("time") < MARCH_END)
        .group_by("device", pl.col("time").dt.truncate("1h"))
        .agg(pl.len(), pl.mean("filtered_mm"), deviation_mm=pl.mean("filtered_mm") - pl.mean("expected_mm"))
    )
    expected = hours.group_by("device").agg(
        readings=pl.sum("len"),
        hours_with_readings=pl.len(),
        availability_pct=100 * pl.len() / 36,
        deviation_mm=pl.mean("deviation_mm"),
        least_travel_mm=pl.min_horizontal(pl.min("filtered_mm") - 300, 3500 - pl.max("filtered_mm")),
    )
    sites = pl.read_csv(tmp_path / "report/sites.csv")
    assert_frame_equal(
        sites.select(expected.columns).sort("device"),
        expected.sort("device"),
        check_dtypes=False,
        abs_tol=0.002,
    )
    assert sites.select("rank", "device").rows() == [
        (1, "n2"),
        (2, "s1"),
        (3, "n3"),
        (None, "n1"),
        (None, "s2"),
    ]

    alarms = pl.read_csv(tmp_path / "report/alarms.csv")
    assert alarms.filter(kind="break").select("device", "response_s", "cause").rows() == [
        ("n2", 420, "'=1+1")
    ]
    page = (tmp_path / "report/report.html").read_text()
    assert f"{expected['readings'].sum():,}" in page
    assert "Break alarm standing" in page


def test_a_fault_from_last_month_stays_on_the_work_list(month):
    april = report.build(month.depot)
    assert (april.month, april.complete) == ("2026-04", False)
    assert "break" not in {alarm.kind for alarm in april.alarms}
    assert [job.site.record.site.device for job in april.work_list] == ["n2", "s1"]
    assert [(line.line, line.fraction) for line in april.availabilities()] == [
        ("All", pytest.approx(20 / 24)),
        ("South", pytest.approx(5 / 9)),
        ("North", 1),
    ]


def test_a_month_before_any_site_is_empty(rig):
    february = report.build(rig.depot, "2026-02")
    assert report.site_table(february).height == report.alarm_table(february).height == 0
    assert "No site needs a visit" in report.as_html(february)

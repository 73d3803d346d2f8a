from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest
from playwright.sync_api import expect
from polars.testing import assert_frame_equal

from tests.host.web.conftest import SITES
from tests.host.web.test_pages import submit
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


def test_a_finished_month_does_not_change_with_its_sites(month):
    def march():
        return report.as_csv(report.build(month.depot, "2026-03"), "sites")

    before, sites = march(), month.depot.sites
    month.clock[0] += 60
    sites.retire(month.site_id("s1"), by="tests")
    sites.replace_device(month.site_id("n2"), "n2-b", by="tests")
    sites.import_({"n1": replace(SITES["n1"], line="East", max_length_mm=1400)}, by="tests")
    assert march() == before


def test_hours_of_retirement_do_not_count(rig):
    site_id = rig.site_id("n1")
    rig.clock[0] += 600
    rig.depot.sites.retire(site_id, by="tests")
    rig.run(5 * HOUR_S)
    rig.depot.sites.reinstate(site_id, by="tests")
    rig.run(2 * HOUR_S)
    (n1,) = [each for each in report.build(rig.depot).sites if each.record.id == site_id]
    assert (n1.hours_in_service, n1.availability) == (7, 1)


def test_the_work_list_leaves_out_a_repaired_site_and_shows_an_unheard_one(rig, page):
    rig.depot.sites.import_({"n2": replace(SITES["n2"], max_length_mm=2250)}, by="tests")
    rig.run(2 * HOUR_S, broken=["n2"])
    page.goto("/report")
    jobs = page.locator(".card", has_text="Work list").locator("tbody tr")
    expect(jobs).to_contain_text(["mm of travel left"])
    expect(jobs.locator(".wide")).to_have_text(["–", "–", "100.0%"])
    rig.run(HOUR_S)
    for alarm in rig.depot.alarms.find(open_only=True):
        rig.depot.alarms.close(alarm.id, "Repaired", by="tests")
    rig.depot.sites.import_({"w1": replace(SITES["n1"], device="w1")}, by="tests")
    page.reload()
    expect(jobs.locator(".name")).to_have_text(["w1"])
    expect(jobs).to_contain_text("Readings in only 0.0% of hours")


def test_verdicts_give_the_false_alarms_per_device_year(rig, page):
    rig.run(HOUR_S, broken=["n2", "s2"])
    for device in ("n2", "s2"):
        page.goto(f"/alarms/{rig.alarm(device).id}")
        submit(page, "Close", cause="No fault found", verdict="false")
        expect(page.locator("#alarm")).to_contain_text("False alarm")
    submit(page, "Change the verdict", verdict="real")
    page.goto("/report")
    # Five sites, each read in five hours.
    expect(page.locator("#verdicts tr", has_text="Break").locator("td")).to_have_text(
        ["Break", "2", "1", "1", "0", f"{365.25 * 24 / 25:.2f}"]
    )


def test_downloads_are_named_and_suit_excel(rig, page):
    def download(link):
        with page.expect_download() as started:
            page.get_by_role("link", name=link, exact=True).click()
        content = started.value.path().read_bytes()
        assert content.startswith(b"\xef\xbb\xbf")
        return started.value.suggested_filename, pl.read_csv(content)

    rig.depot.sites.replace_device(rig.site_id("n1"), "Åby 1", by="tests")
    rig.run(600, broken=["n2"])
    page.goto("/report")
    name, alarms = download("Alarms CSV")
    assert (name, alarms.filter(kind="break")["raised"].item()) == (
        "2026-03-alarms.csv",
        "2026-03-30T15:02:00+02:00",
    )
    assert "UTC" not in "".join(alarms["evidence"])
    assert download("False alarms CSV")[1]["kind"][0] == "all"
    page.goto("/devices/Åby 1")
    expect(page.get_by_role("link", name="Download these readings")).to_be_visible()
    name, readings = download("Download these readings")
    assert name.startswith("Åby 1_2026-03-")
    assert "_to_2026-03-30_15" in name
    assert readings["device"].unique().to_list() == ["Åby 1"]


def test_a_long_table_is_cut_on_the_page_and_whole_for_printing(rig, page):
    unheard = {f"w{number}": replace(SITES["n1"], device=f"w{number}") for number in range(101)}
    rig.depot.sites.import_(unheard, by="tests")
    page.goto("/report")
    jobs = page.locator(".card", has_text="most pressing first").locator("tbody tr")
    expect(jobs).to_have_count(100)
    page.get_by_role("link", name="Open all to print").click()
    expect(jobs).to_have_count(101)
    expect(page.get_by_role("button", name="Print")).to_be_visible()

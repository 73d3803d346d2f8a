"""Importing through the Sites page and the API."""

import io

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.host.web.test_pages import press, trace
from wirewatch.monitor.export import frames

MISSPELT = b"device,km,max_lenght_mm,Asset No.\nn1,10.5,3600,A-0017\nn2,11.5,3600,\n"


def send(api, table, **form):
    return api.post("/sites/import", files={"file": ("masts.csv", table)}, data=form)


def test_an_import_changes_only_the_columns_that_it_has(rig, api):
    rig.depot.sites.retire(rig.site_id("n2"), by="tests")
    answer = send(api, MISSPELT).json()
    assert answer["warnings"] == [
        "masts.csv: 'max_lenght_mm' is kept as a further column. If it is max_length_mm, correct its spelling"
    ]
    assert answer["retired"] == ["n2"]
    n1, n2 = map(rig.depot.sites.of_device, ("n1", "n2"))
    assert (n1.site.km, n1.site.max_length_mm, n1.site.line, n2.retired) == (10.5, 3500, "North", True)

    answer = send(
        api, b"Name,line,max_lenght_mm,asset no\nn1,,,A-18\n", options="--column device=Name"
    ).json()
    assert answer["details"][1:] == [
        "n1: line North is erased",
        "n1: max_lenght_mm 3600 is erased",
        "n1: Asset No. A-0017 becomes A-18",
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [(b"x" * 201, "201 characters"), (b'"a\nb"', "control character"), (b"a\x1b[2J", "control")],
)
def test_free_text_is_limited(rig, api, line, cause):
    assert cause in send(api, b"device,line\nn1," + line + b"\n").json()["detail"]
    description = api.get(f"/sites/{rig.site_id('n1')}").json()["description"]
    assert cause in api.put(f"/sites/{rig.site_id('n1')}", json=description | {"line": line.decode()}).text


def test_further_columns_come_back_everywhere(rig, api):
    send(api, b"device,Asset No.,strung\nn1,A-0017,2020-05-01\n")
    path = f"/sites/{rig.site_id('n1')}"
    geometry = {"pulley_ratio": 3, "anchor_distance_m": 600, "min_length_mm": 300, "min_temperature_c": -25}
    api.put(path, json=geometry).raise_for_status()
    description = api.get(path).json()["description"]
    assert (description["other"], description["strung"]) == ({"Asset No.": "A-0017"}, "2020-05-01")
    rig.run(600, broken=["n1"])
    for table in (f"{path}/readings.csv", "/report/sites.csv", "/report/alarms.csv"):
        rows = pl.read_csv(io.StringIO(api.get(table).text)).filter(pl.col("device") == "n1")
        assert set(rows["Asset No."]) == {"A-0017"}
    exported = pl.concat(frames(rig.depot, rig.depot.sites.all()))
    assert exported.filter(pl.col("Asset No.").is_not_null())["device"].unique().to_list() == ["n1"]


def test_the_page_shows_what_would_change_before_it_applies_it(rig, page):
    page.goto("/sites")
    press(page, "Import sites")
    page.locator("dialog[open] [name=file]").set_input_files(
        {"name": "masts.csv", "mimeType": "text/csv", "buffer": MISSPELT}
    )
    press(page, "Preview")
    preview = page.locator("dialog[open] pre")
    expect(preview).to_contain_text("n1: km 10 becomes 10.5")
    expect(preview).to_contain_text("If it is max_length_mm")
    assert rig.depot.sites.of_device("n1").site.km == 10
    press(page, "Apply")
    expect(page.locator(".toast")).to_have_text("Added 0 sites and updated 2.")
    assert rig.depot.sites.of_device("n1").site.km == 10.5


def test_the_sites_page_takes_history(rig, page, api):
    site = rig.depot.sites.of_device("n1").site
    time_s = np.arange(rig.clock[0] - 9 * 86400, rig.clock[0] - 7 * 86400, 300)
    air_c = (10 + 6 * np.sin(time_s / 13751)).round(2)
    log = pl.DataFrame(
        {"time": time_s, "temp": air_c, "b value": 3500 - site.length_mm(air_c) + np.sin(time_s)}
    )
    page.goto("/sites")
    press(page, "Import history")
    for table, said in ((log.drop("temp"), "no column for temperature_c"), (log, "trained on")):
        upload = {"name": "N1 March.csv", "mimeType": "text/csv", "buffer": table.write_csv().encode()}
        page.locator("dialog[open] [name=files]").set_input_files(upload)
        press(page, "Import")
        expect(page.locator("body")).to_contain_text(said)
    (stack,) = api.get("/history").json()["stacks"]
    assert (stack["device"], stack["stored"], stack["alarms"]) == ("n1", len(time_s), {})
    stored = rig.depot.history.readings(rig.site_id("n1"), 0, time_s[-1] + 1)
    assert stored["displacement_mm"] == pytest.approx(site.length_mm(air_c), abs=1.01)
    assert not list(rig.depot.data_dir.glob("upload-*"))
    page.goto("/report")  # nobody judged alarms in the imported days, so they are no part of a pilot
    expect(page.locator("#verdicts h2")).to_contain_text("in 0.002 device-years")


def test_a_depot_can_see_heights(rig, page):
    page.goto(f"/sites/{rig.site_id('n1')}")
    lengths = trace(page, "Raw")
    page.goto("/system/settings")
    page.get_by_label("Show heights").check()
    press(page, "Save")
    expect(page.locator(".toast")).to_have_text("Saved.")
    page.goto(f"/sites/{rig.site_id('n1')}")
    assert trace(page, "Raw") == pytest.approx([3500 - length for length in lengths])
    expect(page.locator("#facts")).to_contain_text(f"Height{3500 - lengths[-1]:,.1f}")

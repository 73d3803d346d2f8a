"""Tension lengths, charts, work windows and the API reference, in Chromium."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.host.web import conftest
from tests.host.web.test_pages import MARKUP, WIDTH_IN_FONT, press, submit
from wirewatch.errors import InputError
from wirewatch.monitor.store.packing import to_readings
from wirewatch.training import train
from wirewatch.web.tension_lengths import TensionLength

PLACES = {
    "n1": (10.0, "10/1", "contact"),
    "n2": (11.5, "11/9", "contact"),
    "n3": (10.0, "10/1", "messenger"),
    "s1": (11.5, "11/9", "messenger"),
}


def make_tension_length(rig, name="T1"):
    sites = {
        device: replace(
            conftest.SITES[device], line="North", km=km, mast=mast, wire=wire, tension_length=name
        )
        for device, (km, mast, wire) in PLACES.items()
    }
    namesake = replace(conftest.SITES["s2"], tension_length=name)
    rig.depot.sites.import_({**sites, "s2": namesake}, by="tests")


def stack_curves(page):
    script = "() => (data => data?.length && data.map(trace => [trace.name, trace.y]))(window.stacks.data)"
    return dict(page.wait_for_function(script).json_value())


@pytest.fixture
def trained(rig):
    rig.run(30 * 3600)

    readings = {name: to_readings(rig.depot.history.readings(rig.site_id(name))) for name in conftest.SITES}
    models = train(readings, conftest.SITES).models
    rig.depot.models.ship(rig.depot.models.add(models, by="tests"), by="tests")
    rig.run(3600)
    return rig


def test_a_tension_length_shows_both_ends_and_is_worked_on_as_one(rig, page, api):
    make_tension_length(rig, MARKUP)
    rig.run(1800, broken=["n2"], silent=["n3"])
    page.goto("/")
    expect(page.locator(".span")).to_have_class([re.compile("alarm"), re.compile("learning")])
    page.goto("/?search=n1")  # which hides the stack that is in alarm
    page.locator(".span.alarm").click()
    expect(page.locator("h1")).to_have_text(f"Tension length {MARKUP}")
    near, far = page.locator(".drawing .end").all()
    expect(near.locator("title")).to_have_text(["n3: Silent", "n1: Learning"])
    expect(far.locator("title")).to_have_text(["s1: Learning", "n2: In alarm"])
    expect(near.locator(".unknown")).to_have_count(1)
    healthy, fallen = (block.bounding_box()["y"] for block in far.locator(".block").all())
    assert fallen - healthy == pytest.approx(80 * conftest.BREAK_MM / 3200, abs=1)
    curves = stack_curves(page)
    assert curves.keys() == PLACES.keys()
    assert (curves["n1"][-1], curves["n2"][-1]) == pytest.approx((0, conftest.BREAK_MM), abs=30)
    assert [each["device"] for each in api.get("/sites/1/tension-length").json()][:2] == ["n2", "n3"]

    submit(page, "Start work")
    assert {each.site.device for each in rig.depot.sites.all() if each.work_until_s} == PLACES.keys()
    for width in (360, 768):
        page.set_viewport_size({"width": width, "height": 740})
        page.reload()
        assert page.evaluate(WIDTH_IN_FONT, "") <= width
    assert page.locator("main img").count() == 0
    submit(page, "End work")
    assert not any(each.work_until_s for each in rig.depot.sites.all())


@pytest.mark.parametrize(
    ("places", "far"),
    [
        ([(5.0, None, "contact"), (5.04, None, "messenger")], []),
        ([(6.2, None, None), (5.0, None, None)], ["n1"]),
        ([(None, "a", "contact"), (None, "b", "contact"), (None, "b", "messenger")], ["n3", "n2"]),
        ([(None, None, "Contact"), (None, None, "contact"), (None, None, "messenger")], ["n2"]),
    ],
)
def test_ends_are_told_apart_by_kilometre_or_mast_or_wire(places, far):
    sites = [
        replace(site, km=km, mast=mast, wire=wire)
        for site, (km, mast, wire) in zip(conftest.SITES.values(), places, strict=False)
    ]
    views = [SimpleNamespace(record=SimpleNamespace(id=n, site=site)) for n, site in enumerate(sites)]
    assert [view.record.site.device for view in TensionLength("T", views).ends[1]] == far


def test_an_alarm_shows_its_comparison_and_a_site_what_it_can_detect(trained, page, monkeypatch):
    page.goto("/devices/n2")
    status = trained.monitor.view(trained.site_id("n2")).status
    sizes = [f"{size_mm:.0f} mm" for size_mm in (status.smallest_step_mm, status.smallest_creep_mm)]
    expect(page.locator("#detectable dd")).to_have_text(sizes)

    monkeypatch.setattr(conftest, "BREAK_MM", 80)
    trained.run(3 * 3600, broken=["n2"], silent=["s1"])
    page.goto(f"/alarms/{trained.alarm('n2').id}")
    compared_with = trained.alarm("n2").evidence[0].compared_with
    expect(page.locator(".compared h3")).to_contain_text(compared_with)
    ends_mm = {device: np.median(curve[-20:]) for device, curve in stack_curves(page).items()}
    others = {} if compared_with == "temperature" else {"n1": 0, "n3": 0}
    assert ends_mm == pytest.approx({"n2": 80, **others}, abs=10)
    nearest = page.request.get(f"/api/v1/sites/{trained.site_id('n2')}/comparison").json()["stacks"]
    assert [stack["device"] for stack in nearest] == ["n2", "n1", "n3"]
    page.goto("/devices/s1")
    expect(page.locator("#detectable")).to_contain_text("Nothing is detected while the site is silent")


def test_work_is_extended_and_later_marked_as_a_retensioning(trained, page, monkeypatch):
    def state():
        return trained.monitor.view(trained.site_id("n1")).state

    monkeypatch.setattr(conftest, "BREAK_MM", -299)
    page.goto("/devices/n1")
    submit(page, "Start work")
    submit(page, "Change work", until="2026-04-02T09:00")
    expect(page.locator("#standing")).to_contain_text("Under work until 2026-04-02 09:00")
    trained.run(3600, broken=["n1"])
    press(page, "End work")
    expect(page.get_by_text("The old baseline stays")).to_be_visible()
    expect(page.get_by_text("Their new position becomes")).to_be_hidden()
    page.locator("dialog[open] .primary").click()
    expect(page.get_by_role("status")).to_contain_text("The baseline is unchanged")
    for _ in range(4):
        trained.run(300, broken=["n1"])
        assert state() in ("deviating", "alarm")

    submit(page, "Mark as re-tensioning")
    expect(page.locator("#standing")).to_contain_text("A new baseline is being measured")
    assert state() == "learning"
    trained.run(900, broken=["n1"])
    assert state() == "healthy"


def test_a_repair_ends_without_a_flicker_but_hides_no_wire_that_is_down(trained, page, monkeypatch):
    site_id = trained.site_id("n1")
    monkeypatch.setattr(conftest, "BREAK_MM", 80)
    trained.run(3 * 3600, broken=["n1"])
    page.goto("/devices/n1")
    press(page, "Retire")
    expect(page.locator("dialog[open]")).to_contain_text("This closes its aging alarm")
    page.locator("dialog[open] [data-close]").click()
    submit(page, "Start work")
    monkeypatch.setattr(conftest, "BREAK_MM", -299)
    trained.run(3600, broken=["n1"])
    submit(page, "End work", retensioning=True)
    for _ in range(15):
        view = trained.monitor.view(site_id)
        assert view.state in ("learning", "healthy")
        assert abs(view.status.deviation_mm or 0) < 20
        trained.run(120, broken=["n1"])

    other_id = trained.site_id("n2")
    trained.depot.work.start([other_id], trained.clock[0] + 60, True, by="tests")
    monkeypatch.setattr(conftest, "BREAK_MM", 1200)
    trained.run(1800, broken=["n1", "n2"])
    assert trained.monitor.view(site_id).state == "alarm"
    with pytest.raises(InputError, match="may be down"):
        trained.depot.work.mark_retensioned(other_id, by="tests")


def test_a_zoom_survives_a_reload(rig, page):
    def shown_range():
        expect(page.locator("#resolution")).to_have_text("every reading")
        return page.evaluate("document.getElementById('curves').layout.xaxis.range")

    page.goto("/sites/1#span_s=nonsense")
    press(page, "3 h")
    expect(page.get_by_role("button", name="3 h")).to_have_attribute("aria-pressed", "true")
    press(page, "Earlier")
    expect(page.get_by_role("button", name="3 h")).to_have_attribute("aria-pressed", "false")
    before = shown_range()
    page.reload()
    assert shown_range() == before


def test_the_api_reference_lists_and_makes_calls_without_the_internet(rig, page):
    page.goto("/docs")
    paths = page.request.get("/openapi.json").json()["paths"]
    expect(page.locator(".opblock")).to_have_count(sum(map(len, paths.values())))
    page.locator("[data-path='/api/v1/sites/{site_id}/retire']").click()
    press(page, "Try it out")
    page.get_by_placeholder("site_id").fill("1")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("The site is retired")

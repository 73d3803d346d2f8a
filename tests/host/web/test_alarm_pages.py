"""What a night operator sees of alarms, in Chromium."""

import re
from dataclasses import replace

from playwright.sync_api import expect

from tests.host.web.conftest import SITES
from tests.host.web.test_notification_pages import become
from tests.host.web.test_pages import press, send, submit

COUNT_TONES = """
const start = OscillatorNode.prototype.start;
window.tones = 0;
OscillatorNode.prototype.start = function () { window.tones++; start.call(this); };
"""
# Buttons that lie outside their card, and text that is squeezed into a narrow column.
UNUSABLE = """() => [...document.querySelectorAll("td button, td.text, td:last-child")].filter(element => {
  const box = element.getBoundingClientRect(), card = element.closest(".card").getBoundingClientRect();
  return box.right > card.right + 1 || (element.matches(".alarm-list .text") && box.width < 200);
}).map(element => element.textContent)"""


def describe(rig, device, **values):
    rig.depot.sites.import_({device: replace(SITES[device], **values)}, by="tests")


def test_an_event_is_one_row_that_opens_and_has_one_answer(rig, page):
    rig.run(1800, silent=["n1", "n2", "n3"])
    for device in ("n1", "n2", "n3"):
        become(rig, rig.alarm(device), kind="ice")
    rows = page.locator(".alarm-list tbody tr")
    for path in ("/?search=n2", "/alarms?search=n2", "/", "/alarms"):  # a search hides no member
        page.goto(path)
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text("North · km 10.000 to 13.000")
        page.get_by_role("link", name="3 stacks").click()
        expect(page.locator(".member .name")).to_have_text(["n1", "n2", "n3"])
    submit(page, "Acknowledge")
    expect(page.locator(".member").get_by_text("Acknowledged by day-shift")).to_have_count(3)
    page.get_by_role("link", name="3 stacks").click()
    expect(rows).to_have_count(1)

    submit(page, "Shelve")
    expect(rows).to_have_count(0)
    page.get_by_role("link", name="Shelved 1").click()
    press(page, "Unshelve")
    expect(rows).to_have_count(0)
    page.get_by_role("link", name="Open 1").click()
    submit(page, "Close", cause="Ice", verdict="real")
    assert [(each.cause, each.verdict) for each in rig.depot.alarms.find(open_only=True)] == [
        ("Ice", "real")
    ] * 3


def test_an_urgent_alarm_shows_on_every_page_and_sounds_until_acknowledged(rig, page):
    page.add_init_script(COUNT_TONES)
    page.goto("/report")
    press(page, "Sound off")
    expect(page.locator("#sound")).to_have_text("Sound on")
    assert page.evaluate("tones") == 1
    rig.run(600, broken=["s2"])
    banner = page.locator(".urgent-banner.waiting")
    expect(banner).to_contain_text("Wire down at s2")
    expect(page).to_have_title(re.compile(r"^URGENT · \(1\) Report"))
    page.wait_for_function("() => tones > 1")

    filtered = ["/?line=North", "/?state=healthy", "/alarms?show=shelved", "/sites?search=n1", "/devices/n1"]
    for path in [*filtered, "/models", "/outlook", "/system/settings", "/account", "/sites/99"]:
        page.goto(path)
        page.mouse.wheel(0, 2000)
        expect(banner).to_be_in_viewport()
    banner.get_by_role("link").click()
    submit(page, "Acknowledge")
    expect(page.locator("#urgent")).to_contain_text("Acknowledged, still standing")
    expect(page.locator("#sound")).to_have_text("Sound on")
    tones = page.evaluate("tones")
    page.wait_for_timeout(2500)
    assert page.evaluate("tones") == tones
    submit(page, "Close", cause="Broken strands", verdict="real")
    expect(page.locator(".urgent-banner")).to_have_count(0)


def test_an_urgent_alarm_stands_out_on_a_strip_in_the_sites_and_on_an_error_page(rig, page):
    rig.run(1800, silent=["n1"], broken=["n2"])
    become(rig, rig.alarm("n1"), kind="ice")
    page.goto("/")
    expect(page.locator(".mark.alarm")).to_have_class(["mark alarm", "mark alarm urgent"])
    page.goto("/sites")
    expect(page.locator("td .state.alarm")).to_have_text(["Break", "Ice"])
    expect(page.locator("tr.urgent .name")).to_have_text("n2")
    for path, status in (("/nowhere", 404), ("/static/none.js", 404), ("/sites/99", 404), ("/?state=x", 422)):
        assert page.goto(path).status == status
        expect(page.locator(".urgent-banner")).to_contain_text("Wire down at n2")
        expect(page.get_by_role("link", name="Overview", exact=True)).to_be_visible()
    with rig.client() as stranger:
        assert "n2" not in stranger.get("/nowhere").text


def test_rows_and_dialogs_tell_two_stacks_of_a_mast_apart(rig, page):
    for device, wire in (("n1", "contact"), ("n2", "messenger")):
        describe(rig, device, km=10.0, mast="10/1", wire=wire)
    rig.run(600, broken=["n1", "n2"])
    page.goto("/alarms")
    for wire in ("contact", "messenger"):
        row = page.locator("tr", has_text=f"mast 10/1 · {wire}")
        expect(row).to_contain_text("Protect the section")
        row.get_by_role("button", name="Acknowledge").click()
        expect(page.locator("dialog[open]")).to_contain_text(f"North · km 10.000 · mast 10/1 · {wire}")
        expect(page.locator("dialog[open]")).to_contain_text("Protect the section")
        send(page)


def test_a_search_survives_a_change_of_tab(rig, page):
    page.get_by_role("searchbox").fill("north")
    for link in ("Alarms", "History", "Sites", "Overview"):
        with page.expect_navigation():
            page.get_by_role("link", name=link, exact=True).click()
        expect(page.get_by_role("searchbox")).to_have_value("north")


def test_tables_are_usable_at_every_width_with_long_names(rig, page):
    long_name = "Nordvestbanen_" + "w" * 50
    describe(rig, "n2", wire="messenger")
    rig.depot.sites.import_({long_name: replace(SITES["n1"], device=long_name)}, by="tests")
    rig.accounts.add_user("W" * 64, "viewer")
    rig.run(1800, silent=["n3"], broken=[long_name, "n2"])
    rig.depot.alarms.acknowledge(rig.alarm("n2").id, by="W" * 64)
    for path in ("/alarms", "/sites", "/system/users", "/system/audit"):
        page.goto(path)
        for width in (360, 701, 820, 940, 1140, 1440):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate(UNUSABLE) == [], (path, width)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, (path, width)

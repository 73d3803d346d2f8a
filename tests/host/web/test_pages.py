"""The pages in Chromium, in front of the real monitor."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace

from playwright.sync_api import expect

from wirewatch.web.app import start_message
from wirewatch.web.serving import serving

PASSWORD = "correct horse battery"
MARKUP = "<img src=x onerror=alert(1)>\"'"
# The machine's own font, and one that is wider than any that a phone falls back on.
FONTS = ["", "font-family: monospace; letter-spacing: 0.2em"]
WIDTH_IN_FONT = """font => {
  for (const element of document.querySelectorAll("body, button, input, select")) element.style = font;
  return document.documentElement.scrollWidth;
}"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def submit(page, button, **fields):
    """Press a button, fill in the dialog that opens, and send it."""
    press(page, button)
    send(page, **fields)


def send(page, **fields):
    dialog = page.locator("dialog[open]:has(form)")
    for name, value in fields.items():
        field = dialog.locator(f"[name={name}]")
        if field.count() > 1:
            dialog.locator(f"[name={name}][value={value}]").check()
        else:
            field.check() if value is True else field.fill(value)
    dialog.locator("button.primary").click()
    expect(dialog).to_have_count(0)


def trace(page, name):
    """The values of a curve on the site's chart, once it is drawn."""
    script = "name => document.getElementById('curves').data?.find(trace => trace.name === name)?.y"
    return page.wait_for_function(script, arg=name).json_value()


def test_a_first_start_leads_to_an_operator_who_invites_a_viewer(rig, tab):
    tab.goto(start_message(rig.depot.data_dir, rig.url).split()[-1])
    tab.get_by_label("Name").fill("chief")
    tab.get_by_label("Password").fill(PASSWORD)
    press(tab, "Save and sign in")
    expect(tab.locator("h1")).to_have_text("Overview")

    tab.goto("/system/users")
    submit(tab, "Add a user", name="night shift")
    tab.goto(tab.locator("dialog[open] pre").inner_text())
    tab.get_by_label("Password").fill(PASSWORD * 2)
    press(tab, "Save and sign in")
    tab.get_by_role("link", name="night shift").click()
    submit(tab, "Create a token", label="planning")
    assert rig.accounts.user_of("token", tab.locator("dialog[open] pre").inner_text()).role == "viewer"
    press(tab, "Done")
    press(tab, "Sign out")
    expect(tab.locator("h1")).to_have_text("Sign in")

    tab.goto("/sites?sort=travel")
    tab.get_by_label("Name").fill("chief")
    tab.get_by_label("Password").fill("not the password")
    press(tab, "Sign in")
    expect(tab.get_by_role("alert")).to_have_text("Error: wrong name or password")
    tab.get_by_label("Password").fill(PASSWORD)
    press(tab, "Sign in")
    expect(tab).to_have_url("/sites?sort=travel")


def test_a_break_appears_by_itself_and_is_handled(rig, page):
    expect(page.locator(".line h3")).to_have_text(["North", "South"])
    rig.run(1800, silent=["n3"], broken=["s2"])
    expect(page.locator(".line h3")).to_have_text(["South", "North"])
    expect(page.locator(".mark.alarm")).to_have_attribute("title", "s2, km 3.5: In alarm")
    expect(page).to_have_title(re.compile(r"^URGENT · \(2\) Overview"))

    page.get_by_role("searchbox").fill("north 13/1")
    expect(page.locator(".mark")).to_have_class(["mark silent"])
    page.get_by_role("searchbox").fill("")
    expect(page.locator(".mark")).to_have_count(5)
    expect(page.locator(".alarm-list tr.urgent")).to_contain_text("2026-03-30 15:01")
    submit(page, "Acknowledge", comment="Crew called")
    expect(page.locator(".alarm-list tr.urgent")).to_contain_text("Acknowledged by day-shift")

    page.get_by_role("link", name="Break").click()
    submit(page, "Shelve")
    expect(page.locator("#alarm")).to_contain_text("Shelved until 2026-03-31 15:30")
    press(page, "Unshelve")
    submit(page, "Close", cause="Broken strands", verdict="real")
    expect(page.locator("#alarm")).to_contain_text("Closed: Broken strands")
    expect(page.locator("#events")).to_contain_text("Crew called")


def test_an_outage_is_acknowledged_at_once_but_not_a_break(rig, page):
    rig.run(1800, silent=["n1", "n2", "n3"], broken=["s2"])
    page.goto("/alarms")
    submit(page, "Acknowledge all", comment="Network down")
    waiting = [alarm.kind for alarm in rig.depot.alarms.find(open_only=True) if alarm.acknowledged_s is None]
    assert waiting == ["break"]


def test_the_chart_shows_gaps_and_zooms_to_single_readings(rig, page):
    rig.run(2 * 3600, silent=["n1"])
    rig.run(60 * 3600)
    page.goto("/devices/n1")
    press(page, "Week")
    expect(page.get_by_role("button", name="Week")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#resolution")).to_contain_text("means of")
    assert trace(page, "Filtered").count(None) == 1

    area = page.locator("#curves .nsewdrag").first.bounding_box()
    page.mouse.move(area["x"] + 0.90 * area["width"], area["y"] + 50)
    page.mouse.down()
    page.mouse.move(area["x"] + 0.95 * area["width"], area["y"] + 50, steps=3)
    page.mouse.up()
    expect(page.locator("#resolution")).to_have_text("every reading")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download these readings").click()
    rows = download.value.path().read_text().splitlines()
    column = rows[0].split(",").index("displacement_mm")
    assert [float(row.split(",")[column]) for row in rows[1:]] == trace(page, "Raw")
    # The axis is in the depot's zone, two hours ahead of the file's UTC.
    first_shown = page.evaluate(
        "document.getElementById('curves').data.find(trace => trace.name === 'Raw').x[0]"
    )
    assert int(first_shown[11:13]) == (int(rows[1][11:13]) + 2) % 24
    for _ in range(3):
        press(page, "Zoom out")
    expect(page.locator("#resolution")).to_contain_text("means of")


def test_work_at_a_site_and_a_new_device(rig, page):
    page.goto("/devices/n2")
    submit(page, "Start work", retensioning=True, comment="Re-tensioning")
    expect(page.locator("#standing")).to_contain_text("Under work until 2026-03-30 19:00")
    submit(page, "End work")
    rig.run(600)
    expect(page.locator("#facts")).to_contain_text(re.compile(r"Latest baseline\s*being measured"))
    submit(page, "Replace", device="n2-b")
    expect(page.locator("h1")).to_have_text("n2-b")
    assert len(trace(page, "Raw")) == 190
    submit(page, "Edit", km="11.75")
    expect(page.locator("#standing")).to_contain_text("km 11.750")
    press(page, "Revoke")
    expect(page.locator("#standing")).to_contain_text("The board is revoked")
    press(page, "Reinstate")
    submit(page, "Retire")
    expect(page.locator("#standing")).to_contain_text("Retired")
    press(page, "Watch again")
    expect(page.get_by_role("button", name="Revoke")).to_be_visible()


def test_models_are_trained_shipped_and_rolled_back(rig, page):
    rig.run(30 * 3600, silent=["s2"])
    page.goto("/models")
    submit(page, "Train all sites")
    expect(page.locator(".notice")).to_contain_text("1 site could not be trained")
    expect(page.get_by_role("button", name="Ship", exact=True)).to_have_count(4)
    submit(page, "Ship")
    page.get_by_role("link", name="No. 1").click()
    rig.run(600)
    expect(page.locator(".tally")).to_contain_text("1 applied")
    assert rig.depot.models.running(rig.site_id("n1"))
    assert "Trained on" in page.request.get("/devices/n1").text()
    press(page, "Roll back")
    expect(page.locator("#shipment .tag")).to_have_text("Rolled back")


def test_a_page_is_loud_while_it_is_not_live(rig, page):
    with serving(rig.monitor, port=0) as url:
        page.context.add_cookies(
            [{**page.context.cookies()[0], "name": f"wirewatch_{url.rpartition(':')[2]}"}]
        )
        rig.url = "http://127.0.0.1"
        page.goto(url)
        expect(page.locator("h1")).to_have_text("Overview")
    expect(page.get_by_text("The monitor is not answering")).to_be_visible()
    expect(page).to_have_title(re.compile("^NOT LIVE"))
    with serving(rig.monitor, port=int(url.rpartition(":")[2])):
        expect(page.locator("#lost")).to_be_hidden()
        rig.accounts.remove_user("day-shift")
        expect(page.get_by_text("You have been signed out")).to_be_visible()


def test_a_database_outage_is_on_the_page_until_it_ends(rig, page):
    tables = ("depot", "sites", "alarms")
    with closing(sqlite3.connect(rig.depot.data_dir / "wirewatch.db", timeout=60)) as database:
        for table in tables:
            database.execute(f"ALTER TABLE {table} RENAME TO lost_{table}")
        expect(page.locator("#problems")).to_contain_text("Monitor fault")
        assert page.request.get("/healthz").status == 503
        assert "wirewatch_problems 0" not in page.request.get("/metrics").text()
        assert page.goto("/alarms").status == 503
        expect(page.locator("main")).to_contain_text("the database is not answering")
        for table in tables:
            database.execute(f"ALTER TABLE lost_{table} RENAME TO {table}")
    expect(page.locator("h1")).to_have_text("Alarms")
    expect(page.locator("#problems")).to_be_empty()
    assert page.request.get("/healthz").ok


def test_settings_and_a_channel_that_fails(rig, page):
    page.goto("/system/settings")
    for days in ("400", ""):
        page.get_by_label("Delete readings after").fill(days)
        with page.expect_navigation():
            press(page, "Save")
        assert rig.depot.policy().retention_days == (int(days) if days else None)
    # The monitor's own server stands in for a webhook that refuses the message.
    submit(page, "Add a channel", name="Night crew", url=f"{rig.url}/hook/secret")
    press(page, "Send a test")
    expect(page.get_by_role("status")).to_contain_text("Night crew did not take the message")
    assert "secret" not in page.content()


def test_every_page_fits_a_phone_and_keeps_text_as_text(rig, page):
    site = replace(rig.depot.sites.of_device("n2").site, line=MARKUP, mast=MARKUP, wire=MARKUP)
    rig.depot.sites.import_({"n2": site}, by=MARKUP)
    rig.run(1800, silent=["n3"], broken=["n2"])
    rig.depot.alarms.close(rig.alarm("n2").id, MARKUP, by=MARKUP, comment=MARKUP)
    rig.depot.channels.add(MARKUP, rig.url.replace("http", "json"), escalation=True, by="tests")
    rig.accounts.create_token("day-shift", MARKUP)
    rig.accounts.add_user("W" * 64, "viewer")
    outlook = rig.depot.data_dir / "outlook"
    outlook.mkdir()
    quoted = '"' + MARKUP.replace('"', '""') + '"'
    (outlook / "weather.csv").write_text(
        f"date,probability,warning,reason\n2026-03-31,0.4,1,{quoted}\n2026-04-01,,0,\n"
    )
    (outlook / "life.csv").write_text(
        f"asset,rul,rul_low,rul_high,drivers\nm1,90,70,120,\n{quoted},8,2,20,stagger\n"
    )

    page.set_viewport_size({"width": 360, "height": 740})
    alarm_page = f"/alarms/{rig.alarm('n2').id}"
    with_text = ["/", "/alarms", alarm_page, "/sites", "/devices/n2", "/outlook", "/report", "/account"]
    with_text += ["/system/settings", "/system/users", "/system/audit"]
    for path in [*with_text, "/models", "/system", "/docs"]:
        assert page.goto(path).ok, path
        for font in FONTS:
            assert page.evaluate(WIDTH_IN_FONT, font) <= 360, (path, font)
        assert page.locator("main img").count() == 0, path
        assert MARKUP in page.locator("main").text_content() or path not in with_text, path
    page.goto("/outlook")
    expect(page.locator("#life .name")).to_have_text([MARKUP, "m1"])
    page.goto("/")
    expect(page.locator(".notice")).to_contain_text("Weather warning for Tue 31 Mar")

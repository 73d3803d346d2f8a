"""Forms on pages that have grown old, and their errors, in Chromium."""

from dataclasses import replace

from playwright.sync_api import expect

from tests.host.monitor.receivers import Webhook
from tests.host.web.conftest import SITES
from tests.host.web.test_pages import PASSWORD, press, send, submit


def refusal(page, **fields):
    """Send the open dialog, or else the page's form, and return its error."""
    form = page.locator("dialog[open] form" if page.locator("dialog[open]").count() else "#policy")
    for name, value in fields.items():
        form.locator(f"[name={name}]").fill(value)
    form.locator("button.primary").click()
    expect(form.locator(".error")).to_be_visible()
    return form.locator(".error").inner_text()


def test_an_old_form_does_not_undo_a_colleagues_change(rig, page):
    rig.depot.set_policy(by="tests", retention_days=400)
    page.goto("/system/settings")
    page.get_by_label("Day starts").fill("6")
    rig.depot.set_policy(by="colleague", retention_days=None)
    with page.expect_navigation():
        press(page, "Save")
    assert (rig.depot.policy().day_starts_h, rig.depot.policy().retention_days) == (6, None)
    rig.depot.set_policy(by="colleague", night_starts_h=21)
    expect(page.get_by_label("Night starts")).to_have_value("21")

    with Webhook() as hook:
        channel_id = rig.depot.channels.add("Crew", hook.url, by="tests", lines=["North"])
        press(page, "Edit")
        rig.depot.channels.change(channel_id, by="colleague", lines=["South"], escalation=True, to_km=3)
        send(page, name="Night crew")
        (channel,) = rig.depot.channels.all()
        assert (channel.name, channel.lines, channel.escalation, channel.to_km) == (
            "Night crew",
            ["South"],
            True,
            3,
        )
        rig.depot.channels.remove(channel_id, by="tests")

    page.goto("/devices/n1")
    press(page, "Edit")
    limited = replace(SITES["n1"], max_length_mm=3000, other={"asset": "A-1"})
    rig.depot.sites.import_({"n1": limited}, by="colleague")
    send(page, mast="10/2", km="")
    assert rig.depot.sites.of_device("n1").site == replace(limited, mast="10/2", km=None)


def test_cancel_forgets_what_was_typed(rig, page):
    page.goto("/devices/n1")
    for leave in (lambda: press(page, "Cancel"), lambda: page.keyboard.press("Escape")):
        press(page, "Edit")
        page.get_by_label("Pulley ratio").fill("5")
        leave()
        submit(page, "Edit")
        expect(page.get_by_role("status")).to_have_text("Nothing was changed.")
    assert rig.depot.sites.of_device("n1").site == SITES["n1"]


def test_a_second_ship_dialog_ships_nothing_and_long_lists_stay_on_the_page(rig, page):
    rig.run(24 * 3600)
    rig.depot.sites.import_(
        {f"x{n:02}": replace(SITES["s1"], device=f"x{n:02}") for n in range(12)}, by="tests"
    )
    rig.depot.models.train(by="tests")
    page.goto("/models")
    page.get_by_text("See them all").click()
    press(page, "Ship")
    ids = page.locator("dialog[open] [name=ids]").input_value()
    rig.depot.models.ship([int(ids.strip("[]"))], by="colleague")
    assert "has already been shipped" in refusal(page)
    assert len(rig.depot.shipments.all(20, 0)) == 1
    expect(page.get_by_role("link", name="No. 1")).to_be_attached()
    expect(page.get_by_text("x11:")).to_be_visible()


def test_errors_use_the_pages_words_and_keep_names(rig, page):
    page.goto("/system/settings")
    assert refusal(page, retention_days="0") == "Error: “Delete readings after, days”: must be 1 or more"
    assert refusal(page, retention_days="", night_starts_h="5") == (
        "Error: “Night starts, hour” must be later than “Day starts, hour”"
    )
    press(page, "Add a channel")
    assert refusal(page, name="a\tb", url=rig.url) == (
        "Error: “Name”: must be one line, with no tabs or control characters"
    )
    page.goto("/devices/n1")
    press(page, "Edit")
    assert refusal(page, max_length_mm="200") == (
        "Error: n1: “Length when grounded, mm” must be more than “Least length, mm”"
    )
    page.goto("/devices/n9")
    expect(page.locator("#failure")).to_contain_text("no site has the device n9. Add it on the Sites page.")

    page.goto("/sites")
    press(page, "Import sites")
    table = b"device,Ratio of O'Neill,anchor_distance_m,min_length_mm,min_temperature_c\nw1,3,600,300,-25\n"
    page.locator("dialog[open] [name=file]").set_input_files(
        {"name": "masts.csv", "mimeType": "text/csv", "buffer": table}
    )
    assert refusal(page).endswith("Name its column with pulley_ratio=HEADER in “Columns”")
    page.locator("dialog[open]").get_by_label("Columns").fill("pulley_ratio=Ratio of O'Neill")
    press(page, "Preview")
    press(page, "Apply")
    expect(page.get_by_role("status")).to_have_text("Added 1 site and updated 0.")


def test_signing_in_again_returns_to_the_page(rig, page):
    page.goto("/account")
    with page.expect_navigation():
        submit(page, "Set a password", password=PASSWORD)
    page.goto("/sites?sort=travel")
    page.get_by_role("searchbox").fill("Å 1")
    page.context.clear_cookies()
    page.get_by_role("link", name="Sign in again").click()
    page.get_by_label("Name").fill("day-shift")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    expect(page).to_have_url("/sites?search=%C3%85+1&sort=travel")

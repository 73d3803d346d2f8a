"""A site's page and the list of sites, in Chromium."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.host.web.conftest import SITES, make_readings
from tests.host.web.test_pages import press
from wirewatch.web.wording import in_page_terms


def send_dated(rig, device, time_s):
    rig.monitor.preload(
        {device: make_readings(SITES[device], np.array([time_s]), np.random.default_rng(0), False)}
    )


def test_old_readings_are_silence_and_a_wrong_clock_is_named(rig, page):
    last_s = rig.clock[0]
    rig.run(3 * 3600, silent=["n1"])
    send_dated(rig, "n1", last_s + 60)
    page.goto("/devices/n1")
    expect(page.locator("#standing .state").first).to_have_text("Silent")
    expect(page.locator(".notice")).to_contain_text("taken 2 h ago. The board was heard just now.")
    page.goto("/sites?state=silent")
    expect(page.locator("td.caution")).to_have_text("2 h ago")

    send_dated(rig, "n1", rig.clock[0] - 900)  # a board uploads up to ten minutes late
    assert not rig.monitor.view(rig.site_id("n1")).is_silent
    rig.clock[0] += 60
    send_dated(rig, "n1", rig.clock[0] + 400 * 86400)
    page.goto("/devices/n1")
    expect(page.locator(".notice")).to_contain_text("clock is wrong. It is 400 d ahead.")


def test_actions_on_a_board_name_all_its_stacks(rig, page):
    shared = {
        name: replace(SITES[name], board="mast-10", channel=n) for n, name in enumerate(["n1", "n2"], 1)
    }
    rig.depot.sites.import_(shared, by="tests")
    page.goto("/devices/n1")
    expect(page.locator("#facts")).to_contain_text("mast-10, channel 1")
    with page.expect_event("dialog") as question:
        press(page, "Revoke")
    assert question.value.message == "Revoke the board mast-10? The readings of n1, n2 will stop."
    press(page, "Replace")
    expect(page.locator("dialog[open]")).to_contain_text("also takes over n2")


def test_a_phone_can_sort_the_sites_and_reach_every_tab(rig, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/sites")
    page.get_by_label("Order").get_by_role("link", name="place").click()
    expect(page).to_have_url(re.compile("sort=place"))
    page.goto("/system")
    expect(page.get_by_role("link", name="API", exact=True)).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        ("Give them with --sites, or `wirewatch sites import`", "Give them on the Sites page"),
        ("Name it with `wirewatch sites fields n 1 time=FIELD`", "time=FIELD in “A logger's field names”"),
        ("Run `wirewatch flash` once", "through a USB cable"),
        ("Check its CA, and --broker-address.", "the monitor was started."),
        ("give --column name=HEADER --column value=HEADER instead", "value=HEADER in “Columns” instead"),
        ("choose with --sheet", "choose with “Sheet”"),
    ],
)
def test_advice_for_the_command_line_is_given_in_the_pages_words(message, ending):
    assert in_page_terms(message).endswith(ending)
    assert not re.search("--|`|wirewatch", in_page_terms(message))

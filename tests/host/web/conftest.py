"""A real monitor with a few sites and a clock that the tests move, behind the real web server."""

from dataclasses import dataclass
from datetime import UTC, datetime

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.host.web.browser import chromium
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.service import Monitor
from wirewatch.readings import blank_readings
from wirewatch.sites import Site
from wirewatch.web.accounts import Accounts
from wirewatch.web.serving import serving

WAIT_MS = 90_000
DAY_S = 86400
PERIOD_S = 60
BREAK_MM = 900
START_S = int(datetime(2026, 3, 30, 10, tzinfo=UTC).timestamp())
SITES = {
    device: Site(device, 3, 600, 300, -25, max_length_mm=3500, line=line, km=km, mast=mast)
    for device, line, km, mast in [
        ("n1", "North", 10.0, "10/1"),
        ("n2", "North", 11.5, "11/9"),
        ("n3", "North", 13.0, "13/1"),
        ("s1", "South", 2.0, "2/1"),
        ("s2", "South", 3.5, "3/9"),
    ]
}


@dataclass
class Rig:
    monitor: Monitor
    accounts: Accounts
    url: str
    clock: list[int]

    @property
    def depot(self):
        return self.monitor.depot

    def site_id(self, device):
        return self.depot.sites.of_device(device).id

    def run(self, seconds, *, silent=(), broken=()):
        """Let time pass, with a reading a minute from each device that is not silent."""
        time_s = np.arange(self.clock[0] + PERIOD_S, self.clock[0] + seconds + 1, PERIOD_S)
        random = np.random.default_rng(self.clock[0])
        self.clock[0] += seconds
        sites = [record.site for record in self.depot.sites.all() if record.site.device not in silent]
        self.monitor.preload(
            {site.device: make_readings(site, time_s, random, site.device in broken) for site in sites}
        )
        self.monitor.catch_up()

    def alarm(self, device):
        """The device's open alarm. As the clock leaps, `offline` ones may come and close themselves."""
        (alarm,) = self.depot.alarms.find(site_id=self.site_id(device), open_only=True)
        return alarm

    def client(self, name=None, role="administrator"):
        """A program with a token, or with no name a stranger."""
        if name is None:
            return httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False)
        self.accounts.add_user(name, role)
        client = self.client()
        client.headers["Authorization"] = f"Bearer {self.accounts.create_token(name, 'tests')}"
        return client


def make_readings(site, time_s, random, broken):
    readings = blank_readings(len(time_s))
    air_c = 10 + 6 * np.sin(2 * np.pi * time_s / DAY_S)
    readings["time_s"] = time_s
    readings["temperature_c"] = air_c + random.normal(0, 0.02, len(time_s))
    readings["displacement_mm"] = site.length_mm(air_c) + random.normal(0, 1, len(time_s)) + BREAK_MM * broken
    readings["vibration_mm"] = random.uniform(0.2, 1, len(time_s))
    return readings


@pytest.fixture
def rig(tmp_path):
    clock = [START_S]
    with Depot(tmp_path / "depot", clock=lambda: clock[0], create=True) as depot:
        depot.set_policy(by="tests", time_zone="Europe/Copenhagen", train_automatically=False)
        depot.sites.import_(SITES, by="tests")
        with Monitor(depot, broker=None) as monitor, serving(monitor, port=0) as url:
            rig = Rig(monitor, Accounts(depot.data_dir), url, clock)
            rig.run(3 * 3600)
            yield rig


@pytest.fixture
def api(rig):
    with rig.client("night-shift") as client:
        client.base_url = f"{rig.url}/api/v1"
        yield client


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=WAIT_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser, rig):
    """A tab that fails its test on a script error, a blocked resource or a request to another host."""
    faults = []
    with browser.new_context(base_url=rig.url, viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(WAIT_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(rig.url) or faults.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert faults == []


@pytest.fixture
def page(tab, rig):
    """A tab in which an operator has followed a sign-in link."""
    tab.goto(rig.accounts.sign_in_path("day-shift"))
    return tab

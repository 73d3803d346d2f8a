"""What a person waits for in Chromium, with 2,000 trained sites behind `wirewatch monitor`.

The pages are timed with every site silent, with every site healthy, and with a break at every site.
"""

import argparse
import logging
import ssl
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import sqlalchemy as sa

from tests.bench.monitor import Publisher, await_idle, cpu_s, prepare, show
from tests.host.monitor.rig import BY, as_json
from tests.host.monitor.servers import MonitorProcess
from tests.host.web.browser import chromium
from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store import schema
from wirewatch.monitor.store.coverage import total_days
from wirewatch.web.accounts import Accounts

REPEATS = 7
WIRES = ("contact", "messenger")
PATHS = [
    *("/", "/?search=mast+3", "/?search=K12%2B600", "/alarms", "/alarms?show=all", "/alarms/1", "/sites"),
    *("/sites/9", "/sites/9/tension-length", "/models", "/shipments/2", "/outlook", "/report"),
    *("/report?month=LAST", "/report/whole?month=LAST", "/system", "/system/updates", "/system/settings"),
    *("/system/audit", "/api/v1/sites", "/api/v1/sites/9/comparison?others=line", "/metrics"),
]


def timed_s(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def spread(times_s):
    return "best {:.0f} ms, median {:.0f}, worst {:.0f}".format(*np.percentile(times_s, [0, 50, 100]) * 1000)


def name_places(depot, names):
    """Four stacks to a tension length, each with a mast and a wire, for the strips and the search."""
    sites = {record.site.device: record.site for record in depot.sites.all()}
    placed = {
        name: replace(sites[name], tension_length=f"T{n // 4}", mast=str(n // 2), wire=WIRES[n % 2])
        for n, name in enumerate(names)
    }
    depot.sites.import_(placed, by=BY)


def copy_history(depot, until_s):
    """Give every site the hourly summaries of the site that has a year, since before last month began."""
    hours, source_id = schema.hours, depot.sites.of_device("year").id
    shift_s = until_s // HOUR_S * HOUR_S - depot.history.span(source_id)[1]
    shifted = {"site_id": schema.sites.c.id, "time_s": hours.c.time_s + shift_s}
    rows = sa.select(*(shifted.get(column.name, column) for column in hours.c))
    rows = rows.select_from(schema.sites.join(hours, schema.sites.c.id != source_id))
    rows = rows.where(hours.c.site_id == source_id, shifted["time_s"] > until_s - 63 * DAY_S)
    records = depot.sites.all()
    with depot.database.writing() as connection:
        connection.execute(hours.insert().from_select(hours.c.keys(), rows))
        for record in records:
            total_days(connection, record.id, 0, until_s)


def preload(depot, clock, names, readings, *, silent_s=0):
    """In two messages a site, so that the journal is as full as it is on average."""
    with Monitor(depot, None) as monitor:
        for part in np.array_split(readings, 2):
            clock[0] = int(part["time_s"][-1])
            monitor.preload(dict.fromkeys(names, part))
        clock[0] += silent_s
        monitor.catch_up()


@contextmanager
def signed_in(depot, browser):
    with MonitorProcess(depot.data_dir) as monitor:
        page = browser.new_page(base_url=monitor.url, viewport={"width": 1360, "height": 860})
        page.request.get(Accounts(depot.data_dir).sign_in_path(BY))
        await_idle(psutil.Process(monitor.process.pid))
        yield monitor, page
        page.close()


def time_answers(page, monitor):
    process = psutil.Process(monitor.process.pid)
    states = Counter(site["state"] for site in page.request.get("/api/v1/sites").json())
    show("states", ", ".join(f"{count:,} {state}" for state, count in states.most_common()))
    last_month = f"{date.today().replace(day=1) - timedelta(days=1):%Y-%m}"
    for path in PATHS:
        get = partial(page.request.get, path.replace("LAST", last_month), fail_on_status_code=True)
        get()  # the first answer compiles its template
        start_cpu_s = cpu_s(process)
        times_s = [timed_s(get) for _ in range(REPEATS)]
        cpu_ms = 1000 * (cpu_s(process) - start_cpu_s) / REPEATS
        show(f"  {path}", f"{spread(times_s)}; {cpu_ms:.0f} ms of the monitor's CPU", "300 ms")


def time_drawing(page):
    def choose(period):
        button = page.get_by_role("button", name=period)
        button.dispatch_event("click")
        page.wait_for_function("button => button.ariaPressed === 'true'", arg=button.element_handle())

    show("overview, loaded in the browser", spread([timed_s(lambda: page.goto("/")) for _ in range(REPEATS)]))
    page.goto("/devices/year")
    page.locator("[aria-pressed=true]").wait_for()
    times_s = [timed_s(lambda period=period: choose(period)) for period in ["Year", "3 h"] * REPEATS]
    show("a site's year, from click to drawn", spread(times_s[::2]))


def time_breaks(page, port, enrolments, snapped):
    page.goto("/")
    context = ssl.create_default_context(cadata=enrolments[0].ca_pem)
    times_s = []
    for number, enrolment in enumerate(enrolments):
        publisher = Publisher(enrolment, port, context)
        page.wait_for_timeout(1500 + 500 * number / len(enrolments))  # at every phase of the page's polling
        start = time.perf_counter()
        publisher.publish(as_json(snapped).encode())
        page.wait_for_function("count => document.querySelectorAll('.tag.urgent').length > count", arg=number)
        times_s.append(time.perf_counter() - start)
        publisher.socket.close()
    show("break, from publication to the open overview", spread(times_s), "2 s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="not used: the readings are simulated")
    parser.add_argument("--sites", type=int, default=2000)
    logging.disable(logging.WARNING)  # a line for each of thousands of alarms
    clock = [int(time.time())]
    with (
        tempfile.TemporaryDirectory() as folder,
        Depot(Path(folder), clock=lambda: clock[0], create=True) as depot,
        chromium() as browser,
    ):
        names, _, readings, _ = prepare(depot, parser.parse_args().sites)
        name_places(depot, names)
        enrolments = [depot.boards.enrol(name, by=BY) for name in names]
        readings["time_s"] += 2 * DAY_S

        def since(time_s, ago_s=0, drop_mm=0):
            found = readings[(readings["time_s"] > time_s) & (readings["time_s"] < time.time() - ago_s)]
            found["displacement_mm"] += drop_mm
            return found

        early = since(clock[0] - 3 * HOUR_S, 2 * HOUR_S)
        copy_history(depot, int(early["time_s"][0]))
        preload(depot, clock, names, early, silent_s=HOUR_S)
        with signed_in(depot, browser) as (monitor, page):
            time_answers(page, monitor)

        preload(depot, clock, names, since(early["time_s"][-1], 5 * MINUTE_S))
        with signed_in(depot, browser) as (monitor, page):
            time_answers(page, monitor)
            time_drawing(page)
            time_breaks(page, monitor.broker_port, enrolments[:REPEATS], since(clock[0], drop_mm=1500)[:4])

        preload(depot, clock, names[REPEATS:], since(clock[0], drop_mm=1500))
        with signed_in(depot, browser) as (monitor, page):
            time_answers(page, monitor)
            time_drawing(page)


if __name__ == "__main__":
    main()

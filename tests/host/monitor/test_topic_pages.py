"""The commands on the manual's pages about models, alarms, notifications and backups, run as written."""

import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.host.monitor.rig import BY, DAY_S
from tests.host.monitor.servers import eventually
from tests.host.monitor.test_commands import wirewatch
from tests.manual import shown_commands
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.service import Monitor
from wirewatch.readings import read_readings


@pytest.fixture
def monitor(tmp_path, monkeypatch):
    """The depot that docs/monitor.md sets up, with two days of readings and a break on w02."""
    monkeypatch.chdir(tmp_path)
    for line in shown_commands("docs/monitor.md")[:2]:
        wirewatch(*shlex.split(line)[1:])
    with Depot(Path("depot")) as depot, Monitor(depot, None) as monitor:
        depot.set_policy(by=BY, train_automatically=False)
        readings = read_readings("line/healthy.csv.gz")
        for rows in readings.values():
            rows["time_s"] += (depot.now_s() - rows["time_s"][-1]) // DAY_S * DAY_S
        readings["w02"]["displacement_mm"][-10:] += 1500
        monitor.preload(readings)
        yield monitor


def run_page(page, webhook_url="", line_name=""):
    tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%FT%H:%M}"
    lines = [
        line.replace("$WEBHOOK", webhook_url)
        .replace("$LINE", line_name)
        .replace("$(date -u -d tomorrow +%FT%H:%M)", tomorrow)
        for line in shown_commands(page)
    ]
    return "".join(wirewatch(*shlex.split(line)[1:]) for line in lines)


def test_the_pages_about_models(monitor):
    said = run_page("docs/models.md") + run_page("docs/shipments.md")
    assert "rolls back shipment 2" in said
    assert [shipment.state for shipment in monitor.depot.shipments.all()] == [
        "released",
        "rolled back",
        "released",
    ]
    assert all(record.model_version for record in monitor.depot.sites.all())


def test_the_pages_about_notifications_alarms_and_backups(monitor, webhook):
    line = monitor.depot.sites.all()[0].site.line
    said = "".join(
        run_page(page, webhook.url, line)
        for page in ("docs/notifications.md", "docs/notification-rules.md", "docs/handling-alarms.md")
    )
    assert "crew took the message" in said
    assert monitor.depot.alarms.get(1).cause == "Tree on the wire"
    eventually(lambda: "Wirewatch URGENT: break on w02" in webhook.titles)
    assert "Restored depot.zip" in run_page("docs/backups.md")

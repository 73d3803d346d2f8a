"""What the manual of release 0.1.0 told users to do still works.

The folder holds the examples of its pages, and its `interface.txt`. Never change these files.
"""

import ast
import pkgutil
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from tests.e2e.interface import api_lines, command_lines, metric_lines
from tests.e2e.test_references import check_command
from tests.host.monitor.receivers import Webhook
from tests.host.monitor.servers import eventually
from tests.host.monitor.test_commands import wirewatch
from tests.host.monitor.test_survival import admitted
from tests.manual import code_blocks, run_as_user, shown_commands
from wirewatch.cli import main
from wirewatch.durations import DAY_S
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.service import Monitor
from wirewatch.readings import read_readings
from wirewatch.web.accounts import Accounts
from wirewatch.web.serving import serving

RELEASE = Path(__file__).with_name("release-0.1.0")
# Those that the manual gave in sentences. The others are in its examples.
PYTHON_NAMES = """
    wirewatch.model.save_models wirewatch.model.load_models wirewatch.errors.InputError
    wirewatch.tables.TableOptions wirewatch.alarms.Engine.configure wirewatch.alarms.Engine.feed
    wirewatch.alarms.Engine.check_silence wirewatch.life.Model.load wirewatch.life.Model.save
""".split()  # noqa: SIM905


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(lines):
    return "".join(
        wirewatch(*shlex.split(line)[1:]) if line.startswith("wirewatch") else run_as_user(line, ".")
        for line in lines
    )


def run_python(page, *replacements):
    (source,), names = code_blocks(RELEASE / page, "python"), {}
    for old, new in replacements:
        source = source.replace(old, new)
    exec(source, names)
    return names


def names_in(source):
    """What an example imports, and the attributes that it takes from that."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    imported = {alias.name: f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    yield from imported.values()
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in imported:
            yield f"{imported[node.value.id]}.{node.attr}"


def test_the_commands_and_python_names_of_every_example_exist():
    names = set(PYTHON_NAMES)
    for page in RELEASE.glob("*.md"):
        for line in shown_commands(page):
            if line.startswith("wirewatch"):
                check_command(shlex.split(line)[1:])
        names.update(name for source in code_blocks(page, "python") for name in names_in(source))
    assert "wirewatch.life.backtest" in names
    for name in names:
        pkgutil.resolve_name(name)


def test_every_option_route_field_and_metric_exists():
    with Depot(Path("depot"), create=True) as depot, Monitor(depot, None) as monitor:
        accounts = Accounts(depot.data_dir)
        accounts.add_user("reader", "viewer")
        headers = {"Authorization": f"Bearer {accounts.create_token('reader', '')}"}
        with (
            serving(monitor, 0) as url,
            httpx.Client(base_url=url, headers=headers, trust_env=False) as pages,
        ):
            present = {
                *api_lines(pages.get("/openapi.json").json()),
                *metric_lines(pages.get("/metrics").text),
            }
    present.update(command_lines(main))
    assert [
        line for line in (RELEASE / "interface.txt").read_text().splitlines() if line not in present
    ] == []


def test_the_examples_of_the_monitor_and_the_dashboard_run_in_order(monkeypatch, capsys):
    with Webhook() as webhook:
        tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%FT%H:%M}"
        simulate, add_sites, _start, *lines = (
            line.replace("$WEBHOOK", webhook.url).replace("$(date -u -d tomorrow +%FT%H:%M)", tomorrow)
            for line in shown_commands(RELEASE / "monitor.md")
        )
        # The upgrade step for a script that relies on the numbers of shipments.
        run([simulate, add_sites, "wirewatch settings train_automatically=false --data depot"])
        with Depot(Path("depot")) as depot, Monitor(depot, BrokerOptions(port=0)) as monitor:
            readings = read_readings("line/healthy.csv.gz")
            for rows in readings.values():
                rows["time_s"] += (depot.now_s() - rows["time_s"][-1]) // DAY_S * DAY_S
            readings["w02"]["displacement_mm"][-10:] += 1500
            monitor.preload(readings)

            add_user, *others, make_token = shown_commands(RELEASE / "dashboard.md")
            run_as_user(add_user, ".", input="correct horse battery\n")
            run(others)
            monkeypatch.setenv("TOKEN", run([make_token.removeprefix("export TOKEN=$(")[:-1]]).strip())
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            with serving(monitor, 0) as url:
                run_python("dashboard.md", ("http://127.0.0.1:8080", url))
            assert "w02 break" in capsys.readouterr().out
            assert depot.alarms.get(1).acknowledged_by == "night-shift"

            assert "Restored depot.zip" in run(lines)
            with admitted(depot.boards.enrol("w01", by="test", role="logger")) as logger:
                logger.publish(code_blocks(RELEASE / "monitor.md", "json")[0])
            monitor.catch_up()
            assert (monitor.health().readings, monitor.health().bad_messages) == (1, 0)
            eventually(lambda: "Wirewatch URGENT: break on w02" in webhook.titles)
    assert Path("report/report.html").exists()
    assert run_python("alarms.md")["result"].filtered_table().height > 5000


def test_the_examples_of_files_weather_and_protocols_run():
    assert "1 sites added" in run(shown_commands(RELEASE / "files.md"))
    run(shown_commands(RELEASE / "weather.md")[:1])
    assert run_python("weather.md")["outlook"].height > 0
    assert run_python("protocols.md")["displacement_cmm"] == 120000

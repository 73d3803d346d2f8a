import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect

from tests.host.web.conftest import browser  # noqa: F401
from tests.manual import run_as_user
from wirewatch.errors import SetupError
from wirewatch_sim.demo import STRAND, check_alarms


def test_the_check_passes(tmp_path):
    printed = run_as_user("wirewatch demo --check", tmp_path)
    assert len(re.findall(r"w0\d reports", printed)) == len(re.findall(r"w0\d confirms", printed)) == 4
    assert re.search(r"gale is over.*Alarms: none.*strand breaks.*ALARM aging on w03", printed, re.DOTALL)


def alarm(**changes):
    right = {"device": "w03", "kind": "aging", "raised_s": STRAND.onset_s + 600, "cleared_s": None}
    return SimpleNamespace(**right | changes)


@pytest.mark.parametrize(
    "alarms",
    [
        [],
        [alarm(device="w01")],
        [alarm(kind="break")],
        [alarm(raised_s=STRAND.onset_s - 1)],
        [alarm(cleared_s=STRAND.onset_s + 900)],
        [alarm(), alarm(device="w01", kind="offline", cleared_s=STRAND.onset_s)],
    ],
)
def test_the_check_fails_on_any_other_outcome(alarms):
    with pytest.raises(SetupError, match="expected one standing aging alarm on w03"):
        check_alarms(alarms)


def test_the_alarm_shows_on_the_page_and_ctrl_c_leaves_nothing(browser, tmp_path):  # noqa: F811
    command = [sys.executable, "-m", "wirewatch", "demo"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=environment, process_group=0
    ) as demo:
        try:
            link = next(line for line in demo.stdout if "http://" in line).split()[-1]
            with browser.new_page() as page:
                page.goto(link)
                expect(page.locator("h1")).to_have_text("Overview")
                evidence = next(line for line in demo.stdout if "ALARM" in line).partition("w03: ")[2]
                expect(page.get_by_text(evidence[:12]).first).to_be_visible()
            next(line for line in demo.stdout if "Ctrl-C" in line)
            children = psutil.Process(demo.pid).children(recursive=True)
        finally:
            os.killpg(demo.pid, signal.SIGINT)
    assert demo.returncode == 0
    assert len(children) >= 5
    assert not any(child.is_running() for child in children)
    assert list(tmp_path.iterdir()) == []

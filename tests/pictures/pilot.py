"""The screenshots of the pilot guide, and the output that it shows."""

import re
import tempfile
from pathlib import Path
from urllib.parse import urljoin

from tests.host.web.browser import chromium
from tests.manual import ROOT, shown_commands
from tests.pictures.saving import save_png
from tests.pilot import follow

PAGE = "docs/pilot.md"
WIDTH = 1100
PASSWORD = "a password for the pictures"


def make_pictures():
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        folder, page = Path(name), browser.new_page()

        def look(step, link):
            if step == "history":
                page.goto(link)
                page.locator("[name=name]").fill("chief")
                for field in page.locator("[type=password]").all():
                    field.fill(PASSWORD)
                page.keyboard.press("Enter")
                page.get_by_role("heading", name="Overview").wait_for()
            url, height = {
                "history": (urljoin(link, "/alarms/1"), 708),
                "alarm": (urljoin(link, "/"), 574),
                "report": ((folder / "report" / "report.html").as_uri(), 584),
            }[step]
            page.set_viewport_size({"width": WIDTH, "height": height})
            page.goto(url)
            page.wait_for_timeout(2000)  # for the charts
            save_png(f"pilot-{step}", page.screenshot(animations="disabled"))

        outputs = iter(follow(shown_commands(PAGE), folder, look))
    guide = re.sub(
        r"(?ms)^```text\n.*?^```", lambda _: f"```text\n{next(outputs)}\n```", (ROOT / PAGE).read_text()
    )
    (ROOT / PAGE).write_text(guide)
    print(f"Wrote the output and the screenshots of {PAGE}")

import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    """Headless Chromium from PATH, or else Playwright's own, which is downloaded once."""
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        subprocess.run(
            [sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=True
        )
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser

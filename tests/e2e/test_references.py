"""Whatever the manual names must exist."""

import re

import click
import pytest

from tests.manual import PAGES, ROOT, prose, shown_commands
from wirewatch.cli import main


def snippets(page):
    """Commands in blocks, and code within sentences."""
    return shown_commands(page) + [" ".join(code.split()) for code in re.findall(r"`([^`]+)`", prose(page))]


def check_command(words):
    command, context = main, click.Context(main)
    while words and isinstance(command, click.Group) and not words[0].startswith("-"):
        name, *words = words
        command = command.get_command(context, name)
        assert command, f"there is no command {name}"
    known = {name for each in command.get_params(context) for name in each.opts + each.secondary_opts}
    assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known


@pytest.mark.parametrize("page", PAGES)
def test_commands_options_and_make_targets_exist(page):
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    for snippet in snippets(page):
        if command := re.search(r"(?:^|\()wirewatch ([^#|)]+)", snippet):
            check_command(command[1].split())
        if target := re.match(r"make ([\w-]+)", snippet):
            assert target[1] in targets


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) == set(re.findall(r"\((docs/[\w-]+\.md)\)", prose("README.md")))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(target))
            assert anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings]


def test_each_page_that_shows_commands_has_a_test_that_runs_them():
    """The `make` commands are the exception: they start this suite, the demo and the benchmarks."""
    tests = [path.read_text() for path in ROOT.glob("tests/**/test_*.py")]
    for page in PAGES:
        if any(not command.startswith("make ") for command in shown_commands(page)):
            assert any(f'"{page}"' in test and "shown_commands(" in test for test in tests), page

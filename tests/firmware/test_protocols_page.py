"""The pages about the firmware say what the code does."""

import inspect
import re

from tests.manual import ROOT, code_blocks, run_as_user, shown_commands
from wirewatch_core import health, settings

PAGE = "docs/protocols.md"


def test_the_short_soak_passes_and_meets_every_kind_of_fault(tmp_path):
    [command] = shown_commands("docs/soak.md")
    lines = run_as_user(command, tmp_path).splitlines()
    assert sum(line.split()[0] == "pass" for line in lines) == 2 * 10
    assert sum(line.split()[0].isdigit() for line in lines) == 2 * 28
    assert any(line.split()[:3] == ["pass", "firmware", "updates:"] for line in lines)


def test_the_example_decodes():
    [example] = code_blocks(PAGE, "python")
    exec(example, {})


def test_every_setting_and_health_field_is_described():
    names = re.findall(r'self\._(?:number|text|key|choice)\("(\w+)"', inspect.getsource(settings))
    page = (ROOT / PAGE).read_text() + (ROOT / "docs/board-settings.md").read_text()
    assert [name for name in [*names, *settings.OF_A_STACK, *health.FIELDS] if f"`{name}`" not in page] == []

import re

import polars as pl
import pytest
from click.testing import CliRunner

from tests.manual import code_blocks, shown_commands
from tests.pilot import follow
from wirewatch.cli import main

PAGE = "docs/pilot.md"


def form(output):
    """Without what changes from run to run: numbers, their plurals, the evidence and the columns' widths."""
    output = re.sub(r"\b[0-9a-f]{8}\b", "0", re.sub(r"The weights (?!of).*\.", "EVIDENCE", output))
    numberless = re.sub(r"(?<![\w-])-?\d[\dT,.:-]*", "0", output)
    return [" ".join(line.split()) for line in re.sub(r"(0 [a-z]+?)s?\b", r"\1", numberless).splitlines()]


def test_the_guide_can_be_followed_and_shows_what_the_commands_print(tmp_path):
    printed = follow(shown_commands(PAGE), tmp_path)
    for shown, real in zip(code_blocks(PAGE, "text"), printed, strict=True):
        assert form(shown) == form(real)
    alarms = pl.read_csv(tmp_path / "report/alarms.csv")
    assert alarms["device", "kind", "verdict"].rows() == [("t1a-c", "break", "real")]


@pytest.mark.parametrize("name", ["logs/sites.csv", "notes.txt"])
def test_practice_never_writes_into_a_folder_that_is_in_use(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    result = CliRunner().invoke(main, ["practice", "-o", str(tmp_path), "--port", "0"])
    assert (result.exit_code, "is not empty" in result.output) == (1, True)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]

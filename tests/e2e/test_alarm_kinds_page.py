"""The page on the kinds of alarm says what the product says."""

import re

from tests.manual import ROOT
from tests.pictures.alarm_kinds import PICTURES
from wirewatch.alarms.kinds import KINDS

INTRODUCTION, *_PARTS = re.split(r"(?m)^## (.*)", (ROOT / "docs/alarm-kinds.md").read_text())
SECTIONS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


def test_each_kind_has_its_title_and_advice():
    assert list(SECTIONS) == list(KINDS)
    for name, kind in KINDS.items():
        assert f"| [`{name}`](#{name}) | {kind.title} |" in INTRODUCTION
        text = " ".join(SECTIONS[name].split())
        assert text.startswith(f"**{kind.title}.**")
        assert text.endswith(f"**What to check.** {kind.advice}")


def test_each_kind_shows_the_plots_that_the_script_makes_for_it():
    for name, text in SECTIONS.items():
        made = [picture.name for picture in PICTURES if picture.kind == name]
        assert made
        assert re.findall(r"\(pictures/(.*)\.png\)", text) == made


def test_the_pictures_are_small():
    assert sum(path.stat().st_size for path in (ROOT / "docs/pictures").iterdir()) < 1_000_000

"""Names in the source, and the Python names that the manual shows."""

import ast
import pkgutil
import re
from collections import defaultdict

import pytest

from tests.manual import PAGES, ROOT, code_blocks, prose

# The manual shows `weather.Settings` and `life.Settings`.
NAMES_OF_TWO_PUBLIC_CLASSES = {"Settings": ["model.py", "training.py"]}


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for path in ROOT.glob("*/wirewatch*/**/*.py"):
        if "micropython-doubles" not in path.parts:  # those take the names of MicroPython's classes
            for name in re.findall(r"(?m)^class _?(\w+)", path.read_text()):
                files[name].append(path.name)
    assert {name: sorted(own) for name, own in files.items() if len(own) > 1} == NAMES_OF_TWO_PUBLIC_CLASSES


def shown_names(page):
    """Dotted names within sentences, what examples import, and what they take from imported modules."""
    names = set(re.findall(r"`(wirewatch\w*(?:\.\w{2,})+)`", prose(page)))
    for block in code_blocks(page, "python"):
        nodes = list(ast.walk(ast.parse(block)))
        imported = {
            alias.asname or alias.name: f"{node.module}.{alias.name}"
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.module.startswith("wirewatch")
            for alias in node.names
        }
        names.update(imported.values())
        for node in nodes:
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in imported:
                names.add(f"{imported[node.value.id]}.{node.attr}")
    return {name for name in names if not re.fullmatch(r"wirewatch\.(bin|service|db|sqlite3?)", name)}


@pytest.mark.parametrize("name", sorted({name for page in PAGES for name in shown_names(page)}))
def test_a_python_name_that_the_manual_shows_exists(name):
    assert pkgutil.resolve_name(name) is not None

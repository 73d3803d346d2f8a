import os

import pytest

from wirewatch.errors import SetupError
from wirewatch_sim.board import find_interpreter


def test_an_old_micropython_on_path_is_refused_by_name(tmp_path, monkeypatch):
    old = tmp_path / "micropython"
    old.write_text("#!/bin/sh\necho 1 26\n")
    old.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(SetupError, match=r"is MicroPython 1\.26, but the virtual board needs 1\.28"):
        find_interpreter()

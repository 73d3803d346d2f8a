"""Replaces a board's files all together or not at all.

New files are first copied beside the old and verified. Then one rename makes /main.py a program that moves
them into place and ends by replacing itself. Before that rename the board boots the old firmware; after
it, any boot finishes the job.
"""

import base64
import hashlib
from collections.abc import Collection, Mapping

from tqdm import tqdm

from wirewatch.errors import SetupError
from wirewatch.flash.cable import INSTALLER, Cable
from wirewatch_core import layout

STAGING = "/staged/"

_SWITCH = STAGING + "switch"
_SWITCH_HEADING = b"# An interrupted `wirewatch flash` left this, to finish at the next boot.\n"
_CHUNK_BYTES = 3072


def list_files(cable: Cable) -> list[str]:
    """The board's files, after finishing any switch that was interrupted."""
    paths = cable.call("list_files")
    if layout.MAIN in paths and cable.call("read", layout.MAIN, len(_SWITCH_HEADING)) == _SWITCH_HEADING:
        _run_switch(cable)
        return cable.call("list_files")
    return paths


def replace_files(cable: Cable, files: Mapping[str, bytes], removals: Collection[str]) -> None:
    """`files` must include /main.py. Those that the board already holds are not copied again."""
    present = set(cable.call("list_files"))

    def holds(path: str, contents: bytes) -> bool:
        return path in present and _matches(cable, path, contents)

    changed = [path for path in files if path != layout.MAIN and not holds(path, files[path])]
    moves = [(STAGING + path[1:].replace("/", "-"), path) for path in (*changed, layout.MAIN)]
    staged = {source: files[target] for source, target in moves}
    staged[_SWITCH] = _switch_program(sorted(removals), moves)

    kept = {path for path, contents in staged.items() if holds(path, contents)}
    cable.call("switch", [path for path in present - kept if path.startswith(STAGING)], [])
    _copy(cable, {path: contents for path, contents in staged.items() if path not in kept})

    cable.call("switch", [], [(_SWITCH, layout.MAIN)])
    _run_switch(cable)
    cable.call("remove_empty_folders")
    for _, path in moves:
        _verify(cable, path, files[path])


def _switch_program(removals: list[str], moves: list[tuple[str, str]]) -> bytes:
    ending = f'switch({removals!r}, {moves!r})\nif __name__ == "__main__":\n    machine.reset()\n'
    return _SWITCH_HEADING + f"{INSTALLER}\n{ending}".encode()


def _run_switch(cable: Cable) -> None:
    cable.execute(f"exec(read({layout.MAIN!r}, -1), {{'__name__': 'switch'}})")


def _copy(cable: Cable, files: Mapping[str, bytes]) -> None:
    total = sum(map(len, files.values()))
    with tqdm(desc="Copying", total=total, unit="B", unit_scale=True, leave=False, disable=None) as progress:
        for path, contents in files.items():
            for start in range(0, len(contents), _CHUNK_BYTES):
                chunk = contents[start : start + _CHUNK_BYTES]
                cable.call("append", path, base64.b64encode(chunk))
                progress.update(len(chunk))
            _verify(cable, path, contents)


def _verify(cable: Cable, path: str, contents: bytes) -> None:
    if not _matches(cable, path, contents):
        raise SetupError(
            f"{path} on the board differs from what was sent. Run this again; if it recurs, change the "
            "cable or the board."
        )


def _matches(cable: Cable, path: str, contents: bytes) -> bool:
    return cable.call("digest", path) == hashlib.sha256(contents).hexdigest()

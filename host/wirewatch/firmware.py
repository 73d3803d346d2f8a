"""The firmware as the files that go on a board."""

import ast
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import mpy_cross

from wirewatch.errors import InputError
from wirewatch.firmware_image import BOARD, FirmwareImage
from wirewatch_core import formats, layout
from wirewatch_core.health import FLASHED

INSTALLED_SOURCE = Path(str(files("wirewatch_core"))).parent

_PACKAGES = ("wirewatch_core", "wirewatch_device")
_BOOT_PROGRAM = "wirewatch_device/boot.py"
_BY_CABLE_ONLY = (_BOOT_PROGRAM, "wirewatch_device/installer.py")
_PRINT_FORMATS = "import json, wirewatch_core.formats as formats; print(json.dumps(formats.VERSIONS))"
_FILTER = "wirewatch_core/filter.py"
_PRINT_CONSTANTS = (
    "import json, wirewatch_core.filter as module\n"
    "print(json.dumps({name: value for name, value in vars(module).items() if type(value) is int}))"
)


def compile_module(name: str, source: str | bytes) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        text, output = Path(scratch, "module.py"), Path(scratch, "module.mpy")
        text.write_bytes(source.encode() if isinstance(source, str) else source)
        command = [mpy_cross.mpy_cross, "-march=armv6m", "-s", name, "-o", output, text]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise InputError(f"cannot compile {name}: {(result.stderr or result.stdout).strip()}")
        return output.read_bytes()


@cache
def compiled_firmware(source: Path = INSTALLED_SOURCE) -> dict[str, bytes]:
    """Map each module's path on the board to its code. `source` holds the two packages."""
    compiled = {}
    for package in _PACKAGES:
        if not (source / package / "__init__.py").is_file():
            raise InputError(
                f"{source} has no {package}. Give the folder `firmware` of a Wirewatch checkout."
            )
        for path in sorted((source / package).rglob("*.py")):
            name = path.relative_to(source).as_posix()
            if name not in _BY_CABLE_ONLY:
                code = compile_module(
                    path.name, _filter_source(source) if name == _FILTER else path.read_bytes()
                )
                compiled[f"{layout.LIBRARY}/{name.removesuffix('.py')}.mpy"] = code
    return compiled


def build_image(
    bitstream: bytes | None, source: Path = INSTALLED_SOURCE, changes: Mapping[str, bytes] | None = None
) -> FirmwareImage:
    """`changes` take the place of files, by their paths on the board."""
    gateware = {layout.BITSTREAM: bitstream} if bitstream else {}
    return FirmwareImage.pack(
        {**compiled_firmware(source), **gateware, **(changes or {})}, *_describe(source)
    )


def board_files(
    image: FirmwareImage, settings: Mapping[str, Any], ca_pem: str, updates: Mapping[int, bytes] | None
) -> dict[str, bytes]:
    """All that `wirewatch flash` writes. `updates` are each channel's signed parameters.

    No offer that was made before the flashing is taken after it.
    """
    image_path = f"{layout.VERSIONS}/{image.id}"
    return {
        image_path: image.content,
        layout.SETTINGS: json.dumps(settings).encode(),
        layout.CA: ca_pem.encode(),
        **{layout.of_channel(layout.UPDATE, channel): update for channel, update in (updates or {}).items()},
        layout.BOOT_STATE: json.dumps(
            {
                "version": formats.newest(formats.BOOT),
                "board": BOARD,
                "files": {"firmware": image_path, "settings": layout.SETTINGS, "ca": layout.CA},
                "fallback": None,
                "counter": settings["installed_s"] - 1,
                "stage": FLASHED,
                "failure": None,
                "starts": 0,
                "silent_hours": 0,
                "is_restarting": False,
                "error": None,
            }
        ).encode(),
        layout.MAIN: (INSTALLED_SOURCE / _BOOT_PROGRAM).read_bytes(),
    }


@cache
def _describe(source: Path) -> tuple[str, dict[str, list[int]]]:
    """The version and formats of this source, which need not be those of the running program."""
    package = (source / "wirewatch_device/__init__.py").read_text(encoding="utf-8")
    version = re.search(r"""^VERSION = ["'](.+?)["']""", package, re.MULTILINE)
    if not version:
        raise _not_firmware(source, "it has no VERSION")
    return version[1], _ask_source(source, _PRINT_FORMATS)


def _filter_source(source: Path) -> bytes:
    """With each constant's value in the place of its name. The lookups would cost a tenth of its time."""
    constants = _ask_source(source, _PRINT_CONSTANTS)
    lines = (source / _FILTER).read_bytes().splitlines(keepends=True)
    nodes = ast.walk(ast.parse(b"".join(lines)))
    uses = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load) and n.id in constants]
    for use in sorted(uses, key=lambda node: -node.col_offset):
        line = lines[use.lineno - 1]
        lines[use.lineno - 1] = (
            line[: use.col_offset] + b"(%d)" % constants[use.id] + line[use.end_col_offset :]
        )
    return b"".join(lines)


def _ask_source(source: Path, program: str) -> Any:
    """Run a program that imports from this folder, and return the JSON that it prints."""
    result = subprocess.run(
        [sys.executable, "-BES", "-c", program], cwd=source, capture_output=True, text=True
    )
    if result.returncode:
        raise _not_firmware(source, result.stderr.strip().rpartition("\n")[2])
    return json.loads(result.stdout)


def _not_firmware(source: Path, cause: str) -> InputError:
    return InputError(f"{source} is not firmware of release 0.2.0 or later: {cause}")

"""MicroPython's release for the RP2040: from $MICROPYTHON_UF2, or else downloaded once."""

import os
import sys
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import platformdirs
from rp2040py.device.load_flash import UF2_BLOCK_SIZE, decode_block
from rp2040py.memory_map import FLASH_START_ADDRESS

from wirewatch.errors import SetupError

RELEASE_URL = "https://micropython.org/resources/firmware/RPI_PICO-20260406-v1.28.0.uf2"
FLASH_BYTES = 2 << 20

_FAMILY_AT = slice(28, 32)
_BLOCK_COUNT_AT = slice(24, 28)
_RP2040_FAMILY = 0xE48BFF56
_LARGEST_UF2_BYTES = 2 * FLASH_BYTES
_TIMEOUT_S = 60


def blank_flash(url: str = RELEASE_URL) -> bytes:
    """The flash of a board that has MicroPython and no files."""
    if named := os.environ.get("MICROPYTHON_UF2"):
        return _read(Path(named))
    cached = platformdirs.user_cache_path("wirewatch", ensure_exists=True) / url.rpartition("/")[2]
    if not cached.exists():
        _download(url, cached)
    return _read(cached)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return _unpack(file.read(_LARGEST_UF2_BYTES), path)
    except OSError as error:
        raise SetupError(f"cannot read the MicroPython image {path}: {error.strerror}") from error


def _download(url: str, path: Path) -> None:
    print(f"Downloading {url}", file=sys.stderr)
    try:
        with urlopen(url, timeout=_TIMEOUT_S) as response:
            uf2 = response.read(_LARGEST_UF2_BYTES)
    except (OSError, HTTPException) as error:
        raise SetupError(
            f"cannot download {url}: {error}. Set MICROPYTHON_UF2 to a copy of the RPI_PICO release."
        ) from error
    _unpack(uf2, url)
    unfinished = path.with_suffix(".part")
    unfinished.write_bytes(uf2)
    unfinished.replace(path)


def _unpack(uf2: bytes, source: Path | str) -> bytes:
    block_count = int.from_bytes(uf2[_BLOCK_COUNT_AT], "little")
    family = int.from_bytes(uf2[_FAMILY_AT], "little")
    refusal = SetupError(f"{source} is not a whole UF2 image for the RP2040")
    if family != _RP2040_FAMILY or len(uf2) != block_count * UF2_BLOCK_SIZE:
        raise refusal
    flash = memoryview(bytearray(b"\xff" * FLASH_BYTES))
    try:
        for start in range(0, len(uf2), UF2_BLOCK_SIZE):
            block = decode_block(uf2[start : start + UF2_BLOCK_SIZE])
            offset = block.flash_address - FLASH_START_ADDRESS
            flash[offset : offset + len(block.payload)] = block.payload
    except ValueError:
        raise refusal from None
    return bytes(flash)

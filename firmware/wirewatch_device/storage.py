"""Small files that a power cut leaves either old or new."""

import errno
import json
import os

from wirewatch_core import formats
from wirewatch_core.errors import FormatError
from wirewatch_core.settings import BoardSettings

NO_SPACE = getattr(errno, "ENOSPC", 28)  # rp2 builds leave this name out


def make_folder(path: str) -> None:
    """Even if the folder exists, trying makes littlefs finish a rename that a power cut interrupted.

    Until it has, it can fail to find a neighbouring file.
    """
    try:
        os.mkdir(path)
    except OSError as error:
        if error.errno != errno.EEXIST:
            raise


def read(path: str) -> bytes:
    """Return the file's contents, which are empty if it does not exist."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def replace(path: str, contents: bytes) -> None:
    temporary = path + ".new"
    with open(temporary, "wb") as file:
        file.write(contents)
    os.rename(temporary, path)


def remove(path: str) -> None:
    try:
        os.remove(path)
    except OSError as error:
        if error.errno != errno.ENOENT:
            raise


def load(path: str, format_name: str) -> dict:
    """Return what was saved, or nothing if the file is missing or damaged. A newer format is refused."""
    try:
        fields = json.loads(read(path))
    except ValueError:
        return {}
    if not isinstance(fields, dict):
        return {}
    formats.check_version(format_name, fields.get("version"), path)
    return fields


def load_settings(path: str) -> BoardSettings:
    fields = load(path, formats.SETTINGS)
    if not fields:
        raise FormatError(f"{path} is missing or damaged: run `wirewatch flash`")
    return BoardSettings(fields)


def save(path: str, format_name: str, **fields: object) -> None:
    fields["version"] = formats.newest(format_name)
    replace(path, json.dumps(fields).encode())


def random_number() -> int:
    return int.from_bytes(os.urandom(4), "big")

"""Small files that a power cut leaves either old or new."""

import errno
import json
import os

from wirewatch_core.envelope import VERSION, check_version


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


def load(path: str) -> dict:
    """Return what was saved, or nothing if the file is missing or damaged. A newer format is refused."""
    try:
        fields = json.loads(read(path))
    except ValueError:
        return {}
    if not isinstance(fields, dict):
        return {}
    check_version(fields.get("version"), path)
    return fields


def save(path: str, **fields: object) -> None:
    fields["version"] = VERSION
    replace(path, json.dumps(fields).encode())


def random_number() -> int:
    return int.from_bytes(os.urandom(4), "big")

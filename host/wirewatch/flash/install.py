"""Decides what goes on a board, and what stays."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wirewatch.board_settings import Fields, channels_keeping_zero, checked
from wirewatch.errors import InputError, SetupError
from wirewatch.firmware import board_files
from wirewatch.firmware_image import FirmwareImage
from wirewatch.flash.cable import Cable
from wirewatch.flash.enrolment import enrolment_settings
from wirewatch.flash.files import STAGING, list_files, replace_files
from wirewatch_core import formats, layout
from wirewatch_core.health import ON_TRIAL
from wirewatch_core.reading import CHANNELS
from wirewatch_core.settings import BoardSettings

if TYPE_CHECKING:
    from wirewatch.monitor.store.boards import Enrolment

_PREAMBLE = bytes.fromhex("7eaa997e")
_MAX_BITSTREAM_BYTES = 110_000  # an iCE40UP5K's is 104,090 and a comment
_MAX_SETTINGS_BYTES = 4096
_FIRST_RELEASE_ONLY = ("/wirewatch.bin", "/error.json")
_TO_ERASE = "To wipe it, unsent readings included, use `wirewatch flash --erase`."


def read_bitstream(path: Path) -> bytes:
    with path.open("rb") as file:
        bitstream = file.read(_MAX_BITSTREAM_BYTES + 1)
    if len(bitstream) > _MAX_BITSTREAM_BYTES or _PREAMBLE not in bitstream:
        raise InputError(f"{path} is not an iCE40UP5K bitstream. `wirewatch fpga build` makes one.")
    return bitstream


def read_settings(cable: Cable) -> Fields:
    """The board's settings, or none if it is blank."""
    paths = list_files(cable)
    try:
        settings_path = _last_good_files(cable)["settings"] if layout.BOOT_STATE in paths else layout.SETTINGS
        if settings_path not in paths:
            if found := [path for path in paths if not path.startswith(STAGING)]:
                raise SetupError(f"this board is no Wirewatch device, and holds {found[0]}. {_TO_ERASE}")
            return {}
        fields = _read_json(cable, settings_path)
        BoardSettings(fields)
    except (ValueError, AttributeError, LookupError, TypeError) as error:
        raise SetupError(f"cannot use the board's settings: {error}. {_TO_ERASE}") from error
    return fields


def check_owner(old: Fields, boards: Collection[str]) -> None:
    """Another's board is refused, or its readings would be misfiled."""
    if old and old["device"] not in boards:
        wanted = next(iter(boards)) if len(boards) == 1 else "one that is still to be flashed"
        raise SetupError(f"this board is {old['device']}, not {wanted}. {_TO_ERASE}")


def new_settings(enrolment: "Enrolment", old: Fields, choices: Fields, now_s: int) -> Fields:
    stamp = {"version": formats.newest(formats.SETTINGS), "installed_s": now_s}
    kept = {name: value for name, value in old.items() if name != "stacks"}
    new = {**kept, **choices, **enrolment_settings(enrolment), **stamp}
    checked(new)
    return new


def install(cable: Cable, enrolment: "Enrolment", image: FirmwareImage, old: Fields, new: Fields) -> int:
    """Return the number of files installed. Without `old` settings, nothing on the board is kept."""
    if enrolment.ca_pem is None:
        raise SetupError("devices must verify the broker. Start the monitor with --broker-ca, then flash.")
    files = board_files(image, new, enrolment.ca_pem, enrolment.updates)
    others = [path for path in list_files(cable) if path not in files and not path.startswith(STAGING)]
    if old:
        others = [path for path in others if path in _outdated(old, new) or _is_replaced(path)]
        _drop_spare_versions(cable, others)
    replace_files(cable, files, others)
    return len(files)


def change_settings(cable: Cable, old: Fields, new: Fields) -> None:
    if layout.BOOT_STATE not in list_files(cable):
        raise SetupError(
            "this board has firmware 0.1.0. Run `wirewatch flash` once: it keeps the unsent readings, "
            "the zero and the settings."
        )
    _end_trial(cable)
    files = {
        _last_good_files(cable)["settings"]: json.dumps(new).encode(),
        layout.MAIN: cable.call("read", layout.MAIN, -1),
    }
    replace_files(cable, files, _outdated(old, new))


def _read_json(cable: Cable, path: str) -> Any:
    return json.loads(cable.call("read", path, _MAX_SETTINGS_BYTES))


def _last_good_files(cable: Cable) -> dict[str, str]:
    state = _read_json(cable, layout.BOOT_STATE)
    formats.check_version(formats.BOOT, state.get("version"), layout.BOOT_STATE)
    return state["fallback" if state["stage"] == ON_TRIAL else "files"]


def _end_trial(cable: Cable) -> None:
    """The boot program cannot tell the cable's reset from a crash, so that must not count as one more."""
    cable.load_boot_program()
    if cable.call("boot.state.get", "stage") == ON_TRIAL:
        cable.call("boot.go_back", "its trial was stopped at the cable")
    cable.execute("boot.save(starts=0)")


def _drop_spare_versions(cable: Cable, removals: list[str]) -> None:
    """Beside a full queue there is room for two images, and the new one must be one of them."""
    versions = {path for path in removals if path.startswith(layout.VERSIONS)}
    if versions and (spare := versions.difference(_last_good_files(cable).values())):
        _end_trial(cable)
        cable.execute("boot.save(fallback=None)")
        cable.call("switch", sorted(spare), [])


def _outdated(old: Fields, new: Fields) -> list[str]:
    """Someone at the board should not have to wait for the modem's allowance of starts."""
    changed = set(CHANNELS) - channels_keeping_zero(old, new)
    return [layout.MODEM_STARTS, *(layout.of_channel(layout.ZERO, channel) for channel in sorted(changed))]


def _is_replaced(path: str) -> bool:
    """A leftover module could be imported in the place of a new one, and /boot.py runs before any."""
    return path.endswith((".py", ".mpy")) or path.startswith(layout.VERSIONS) or path in _FIRST_RELEASE_ONLY

"""A device's settings: `wirewatch flash` writes them and the firmware reads them."""

import binascii

from wirewatch_core import formats
from wirewatch_core.errors import FormatError
from wirewatch_core.reading import CHANNELS
from wirewatch_core.signing import KEY_BYTES

INCREMENTAL = "incremental"
MODBUS = "modbus"

PARITIES = ("none", "even", "odd")
HIGH_FIRST, LOW_FIRST = "high_first", "low_first"

# Each stack may have its own of these, under the name with its channel added: drum_um_2. They are also
# what a zero depends on, since it means nothing to another encoder, or on another scale.
OF_A_STACK = (
    "drum_um",
    "counts_per_turn",
    "encoder_reversed",
    "modbus_unit",
    "modbus_register",
    "modbus_word_order",
)
OF_THE_IDENTITY = ("version", "device", "stacks", "installed_s", "update_key", "username", "password")

_MAX_TEXT_LENGTH = 100
_LAST_UNIT = 247


def split_channel(name: str) -> "tuple[str, int | None]":
    """Return the setting that a name stands for, and its channel if it is for one stack only."""
    for channel in CHANNELS:
        if name[:-2] in OF_A_STACK and name.endswith(f"_{channel}"):
            return name[:-2], channel
    return name, None


def changed_over_the_air(fields: dict, changes: dict) -> dict:
    """Return the checked fields after an update, which may not alter what needs someone at the board."""
    for name in changes:
        if name == "encoder" or split_channel(name)[0] in OF_A_STACK:
            raise FormatError(f"setting {name} changes only by cable, since the zero must then be set again")
        if name in OF_THE_IDENTITY:
            raise FormatError(f"setting {name} comes from the depot, and changes only by cable")
    changed = dict(fields)
    changed.update(changes)
    BoardSettings(changed)
    return changed


class StackSettings:
    """One stack's encoder. What has no setting with the `suffix` is as in `shared`, or else the default."""

    def __init__(
        self, settings: "BoardSettings", suffix: str = "", shared: "StackSettings | None" = None
    ) -> None:
        def number(name: str, default: int, low: int, high: int) -> int:
            return settings._number(name + suffix, getattr(shared, name, default), low, high)

        self.channel = int(suffix[1:] or 1)
        self.device = ""  # the stack's name in the depot
        self.drum_um = number("drum_um", 200_000, 10_000, 2_000_000)
        self.counts_per_turn = number("counts_per_turn", 4096, 100, 1 << 20)
        self.encoder_reversed = number("encoder_reversed", 0, 0, 1)
        self.modbus_register = number("modbus_register", 0, 0, 0xFFFE)
        unit = min(shared.modbus_unit + self.channel - 1, _LAST_UNIT) if shared else 1
        self.modbus_unit: int = settings._number("modbus_unit" + suffix, unit, 1, _LAST_UNIT)
        order = shared.modbus_word_order if shared else HIGH_FIRST
        self.modbus_word_order: str = settings._choice(
            "modbus_word_order" + suffix, order, (HIGH_FIRST, LOW_FIRST)
        )


class BoardSettings:
    """The checked contents of settings.json. Raises FormatError naming the first wrong field."""

    def __init__(self, fields: dict) -> None:
        formats.check_version(formats.SETTINGS, fields.get("version"), "settings file")
        self._unread = dict(fields)
        del self._unread["version"]

        self.device = self._text("device")
        if any(character in self.device for character in "/+#"):
            raise FormatError("setting device must not contain / + or #")
        self.installed_s = self._number("installed_s", None, 0, 0xFFFFFFFF)
        self.update_key = self._key("update_key")

        self.broker_host = self._text("broker_host")
        self.broker_port = self._number("broker_port", 8883, 1, 65535)
        self.username = self._text("username")
        self.password = self._text("password")
        self.apn = self._text("apn", "")
        self.apn_username = self._text("apn_username", "")
        self.apn_password = self._text("apn_password", "")
        self.apn_authentication = self._number("apn_authentication", 1 if self.apn_username else 0, 0, 2)
        self.sim_pin = self._text("sim_pin", "")
        if self.sim_pin and not (self.sim_pin.isdigit() and 4 <= len(self.sim_pin) <= 8):
            raise FormatError("setting sim_pin must be 4 to 8 digits")

        self.period_s = self._number("period_s", 30, 1, 600)
        self.upload_s = self._number("upload_s", 300, 10, 600)
        self.sudden_mm = self._number("sudden_mm", 150, 10, 10_000)

        self.stacks = self._stacks()
        is_shared = len(self.stacks) > 1
        self.encoder = self._choice("encoder", MODBUS if is_shared else INCREMENTAL, (INCREMENTAL, MODBUS))
        if is_shared and self.encoder != MODBUS:
            raise FormatError(f"setting encoder must be {MODBUS} on a board with {len(self.stacks)} stacks")
        self.modbus_baud = self._number("modbus_baud", 9600, 9600, 115_200)
        self.modbus_parity = self._choice("modbus_parity", "none", PARITIES)
        self.modbus_stop_bits = self._number("modbus_stop_bits", 1, 1, 2)
        self.sht30_address = self._number("sht30_address", 0x44, 0x44, 0x45)

        self.supply_divider = self._number("supply_divider", 11, 1, 100)
        self.supply_low_mv = self._number("supply_low_mv", 11_500, 0, 100_000)
        if self._unread:
            raise FormatError(f"unknown setting {min(self._unread)}")

    def _stacks(self) -> list[StackSettings]:
        """In order of channel."""
        devices = self._unread.pop("stacks", {"1": self.device})
        names = [str(channel) for channel in CHANNELS]
        if not isinstance(devices, dict) or not devices or any(name not in names for name in devices):
            raise FormatError(
                f"setting stacks must name the stack on one or more of channels {', '.join(names)}"
            )
        shared = StackSettings(self)
        stacks: list[StackSettings] = []
        for name in names:
            stack = StackSettings(self, "_" + name, shared)
            if name in devices:
                stack.device = str(devices[name])
                if any(other.modbus_unit == stack.modbus_unit for other in stacks):
                    raise FormatError(
                        f"two encoders have modbus_unit {stack.modbus_unit}; each needs its own"
                    )
                stacks.append(stack)
        return stacks

    def _choice(self, name: str, default: str, choices: "tuple[str, ...]") -> str:
        value = self._text(name, default)
        if value not in choices:
            raise FormatError(f"setting {name} must be {' or '.join(choices)}, not {value}")
        return value

    def _number(self, name: str, default: "int | None", low: int, high: int) -> int:
        value = self._unread.pop(name, default)
        if not isinstance(value, int) or not low <= value <= high:
            raise FormatError(f"setting {name} must be a whole number from {low} to {high}, not {value}")
        return int(value)

    def _text(self, name: str, default: "str | None" = None) -> str:
        """Texts end up between quotes in AT commands, which have no way to escape a character."""
        value = self._unread.pop(name, default)
        if not isinstance(value, str) or (not value and default is None):
            raise FormatError(f"setting {name} is missing or is not text")
        if len(value) > _MAX_TEXT_LENGTH:
            raise FormatError(f"setting {name} is longer than {_MAX_TEXT_LENGTH} characters")
        if any(character in '"\\;' or not " " <= character <= "~" for character in value):
            raise FormatError("setting " + name + ' must be printable ASCII without " \\ or ;')
        return value

    def _key(self, name: str) -> bytes:
        digits = self._text(name).lower()
        if len(digits) != 2 * KEY_BYTES or digits.strip("0123456789abcdef"):
            raise FormatError(f"setting {name} must be {2 * KEY_BYTES} hexadecimal digits")
        return binascii.unhexlify(digits)

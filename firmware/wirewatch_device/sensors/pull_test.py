"""The installer pulls a rope. Only that shows which encoder it turns, and which way."""

import time

from wirewatch_core.settings import HIGH_FIRST, LOW_FIRST, MODBUS, PARITIES, BoardSettings, StackSettings
from wirewatch_device.errors import SensorError
from wirewatch_device.sensors.modbus import ModbusBus, ModbusEncoder
from wirewatch_device.sensors.rope import open_encoders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.sensors.rope import Encoder

_PULL_MM = 50  # half of what the installer is asked for, and more than the weights swing
_BACK_MM = 15
_LONGER_THAN_ANY_ROPE_MM = 20_000
_WAIT_MS = 60_000
_SAMPLE_MS = 50


class _RopeTravel:
    def __init__(self, stack: StackSettings, encoder: "Encoder") -> None:
        self.stack = stack
        self.furthest_mm = 0
        self._encoder = encoder
        self._first_count = encoder.read()

    def moved_mm(self) -> int:
        stack = self.stack
        turn_um = -stack.drum_um if stack.encoder_reversed else stack.drum_um
        moved_mm = round((self._encoder.read() - self._first_count) * turn_um / stack.counts_per_turn / 1000)
        self.furthest_mm = max(self.furthest_mm, moved_mm)
        return moved_mm


def pull_test(settings: BoardSettings, channel: int) -> str:
    """Return what was seen, or raise SensorError with the likely remedy."""
    encoders = open_encoders(settings)
    others = []
    for stack in settings.stacks:
        try:
            others.append(_RopeTravel(stack, encoders[stack.channel]))
        except SensorError as error:
            if stack.channel == channel:
                raise SensorError(str(error) + _parity_remedy(settings, stack))
    (own,) = [travel for travel in others if travel.stack.channel == channel]
    others.remove(own)
    suffix = f"_{channel}" if len(settings.stacks) > 1 else ""

    moved_mm = 0
    end_ticks = time.ticks_add(time.ticks_ms(), _WAIT_MS)
    while time.ticks_diff(end_ticks, time.ticks_ms()) > 0:
        time.sleep_ms(_SAMPLE_MS)
        moved_mm = own.moved_mm()
        if abs(moved_mm) > _LONGER_THAN_ANY_ROPE_MM and settings.encoder == MODBUS:
            raise SensorError(_word_order_remedy(own.stack, suffix))
        if moved_mm <= -_PULL_MM and own.furthest_mm < _PULL_MM:
            remedy = f"--set encoder_reversed{suffix}={1 - own.stack.encoder_reversed}"
            raise SensorError(f"it counted backwards; if the rope was pulled out, use {remedy}")
        if own.furthest_mm >= _PULL_MM and abs(moved_mm) <= _BACK_MM:
            return f"{own.furthest_mm} mm out and back"
        for other in others:
            _note_movement(other)
    if own.furthest_mm >= _PULL_MM:
        raise SensorError(f"it ended {moved_mm} mm from where it began: the rope sticks, or counts are lost")
    for other in others:
        if other.furthest_mm >= _PULL_MM:
            unit, name = other.stack.modbus_unit, other.stack.device
            raise SensorError(
                f"the encoder of {name} moved instead; if the right rope was pulled, use --set "
                f"modbus_unit{suffix}={unit} --set modbus_unit_{other.stack.channel}={own.stack.modbus_unit}"
            )
    raise SensorError(f"it moved only {own.furthest_mm} mm in {_WAIT_MS // 1000} s")


def _note_movement(other: _RopeTravel) -> None:
    try:
        moved_mm = other.moved_mm()
    except SensorError:
        return  # its own check tells of that
    other.furthest_mm = max(other.furthest_mm, -moved_mm)


def _word_order_remedy(stack: StackSettings, suffix: str) -> str:
    other = LOW_FIRST if stack.modbus_word_order == HIGH_FIRST else HIGH_FIRST
    return f"its count jumps by more than any rope's length; try --set modbus_word_order{suffix}={other}"


def _parity_remedy(settings: BoardSettings, stack: StackSettings) -> str:
    for parity in PARITIES:
        if parity != settings.modbus_parity:
            try:
                ModbusEncoder(
                    ModbusBus(settings.modbus_baud, parity, settings.modbus_stop_bits), stack
                ).read()
            except SensorError:
                continue
            return f", but it answers with --set modbus_parity={parity}"
    return ""

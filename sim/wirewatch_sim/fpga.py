"""The pico-ice's iCE40 as a part of the virtual board: its configuration port, and the logic behind SPI.

Configuration checks the order of the pins and the bitstream's framing and CRC, but not the delays.
"""

import re
from binascii import crc_hqx
from enum import Enum, auto
from typing import Protocol

from wirewatch_core import spi_frames as frames
from wirewatch_core import step as core

# GPIO numbers of the RP2040.
SELECT, CLOCK = 1, 2
CONFIGURATION_DATA, CONFIGURATION_SELECT, CONFIGURATION_CLOCK = 8, 9, 10
CDONE, CRESET = 26, 27

_PREAMBLE, _RESET_CRC, _CHECK_CRC, _WAKE_UP = b"\x7e\xaa\x99\x7e", b"\x01\x05", b"\x22", b"\x01\x06"
_BITSTREAM = re.compile(
    b"%b.*?%b(.*%b..)%b" % tuple(map(re.escape, (_PREAMBLE, _RESET_CRC, _CHECK_CRC, _WAKE_UP))), re.DOTALL
)
_CLOCKS_TO_CDONE = 100
_CLOCKS_TO_PINS = _CLOCKS_TO_CDONE + 49


def blank_bitstream() -> bytes:
    """A bitstream with a valid frame and no design in it, for simulations that need not build one."""
    checked = bytes(2048) + _CHECK_CRC
    return _PREAMBLE + _RESET_CRC + checked + crc_hqx(checked, 0xFFFF).to_bytes(2) + _WAKE_UP + b"\0"


class Logic(Protocol):
    """What answers on the data pins once the FPGA is configured."""

    def reset(self) -> None: ...

    def select(self, selected: bool) -> None: ...

    def transfer(self, data: bytes) -> bytes: ...


class SoftwareLogic:
    """Answers the SPI protocol with the core's step. The benches hold the gateware to these same bytes."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._networks: dict[int, tuple[int, ...] | None] = {}
        self._states: dict[int, tuple[int, ...]] = {}
        self._changes = 0
        self._received = b""

    def select(self, selected: bool) -> None:
        frame, self._received = self._received, b""
        command, stack = _read_command(frame)
        if selected or command not in frames.CHANGING_COMMANDS:
            return
        reply, network, state = self._answer(frame)
        if len(frame) == len(reply) and reply[-frames.reply_size(command)] & frames.ACCEPTED:
            self._networks[stack], self._states[stack] = network, state
            self._changes = (self._changes + 1) & frames.CHANGES_MASK

    def transfer(self, data: bytes) -> bytes:
        start = len(self._received)
        self._received += data
        reply = self._answer(self._received)[0] if _read_command(self._received)[0] else b""
        return reply[start : start + len(data)].ljust(len(data), b"\0")

    def _answer(self, frame: bytes) -> tuple[bytes, tuple[int, ...] | None, tuple[int, ...]]:
        """All of MISO, and the network and state that the frame would leave."""
        command, stack = _read_command(frame)
        size = frames.request_size(command)
        network, state = self._networks.get(stack), self._states.get(stack, (0,) * core.STATE_SIZE)
        computes = command in (frames.UPDATE, frames.SELF_TEST)
        status = self._changes << frames.CHANGES_SHIFT | (frames.NETWORK_LOADED if network else 0)
        values = (0,) * frames.PAYLOADS[command][1]
        if len(frame) >= size and frames.is_intact(frame[:size]) and (network or not computes):
            status |= frames.ACCEPTED
            request = frames.unseal(frame[:size])
            if computes:
                new_state = list(state) if command == frames.UPDATE else [0] * core.STATE_SIZE
                outputs = [0] * core.OUTPUT_SIZE
                core.step(network, new_state, request, outputs)
                state = tuple(new_state)
                values = (*state, *outputs)
            elif command == frames.LOAD_NETWORK:
                network = request
            elif command == frames.RESTORE_STATE:
                state = request
            else:
                values = state if command == frames.READ_STATE else (frames.IDENTITY, frames.VERSION)
        silence = bytes(size + frames.TURNAROUND_BYTES)
        return silence + frames.seal(status, values), network, state


def _read_command(frame: bytes) -> tuple[int, int]:
    """The command, which is 0 if there is none or it is unknown, and the stack."""
    stack, command = divmod(frame[0] if frame else 0, 1 << frames.STACK_SHIFT)
    return command if command in frames.PAYLOADS and stack < frames.STACK_COUNT else 0, stack


class FpgaFault(Enum):
    MISSING = auto()  # CDONE never rises
    SILENT = auto()  # configured, but MISO stays low
    NOISY = auto()  # a bit of every reply flips on the wire
    DIM_CDONE = auto()  # all is well, but CDONE reads low
    WRONG = auto()  # updates come out wrong, under a valid checksum


class Fpga:
    """Set `fault` at any time, and back to None to repair it."""

    def __init__(self, logic: Logic | None = None) -> None:
        self.pins = {
            0,
            SELECT,
            CLOCK,
            3,
            CONFIGURATION_DATA,
            CONFIGURATION_SELECT,
            CONFIGURATION_CLOCK,
            11,
            CDONE,
            CRESET,
        }
        self.fault: FpgaFault | None = None
        self.configuration_count = 0
        self.update_count = 0
        self._logic = logic or SoftwareLogic()
        self._frame_position = 0
        self._command = 0
        self.reset()

    def reset(self) -> None:
        """The MCU resets or the power fails. CRESET_B's pull-down then wipes the FPGA."""
        self._levels = {SELECT: 1, CONFIGURATION_SELECT: 1, CRESET: 0}
        self.lose_configuration()

    def lose_configuration(self) -> None:
        self._listening = False
        self._bitstream = bytearray()
        self._clocks_since_bitstream: int | None = None

    def set_pin(self, gpio: int, level: int) -> None:
        if self._levels.get(gpio, level) == level:
            return
        self._levels[gpio] = level
        if gpio == CRESET:
            self.lose_configuration()
            # With SPI_SS high it would boot from its own flash, which is empty.
            self._listening = bool(level) and not self._levels[CONFIGURATION_SELECT]
        elif gpio == CONFIGURATION_SELECT and level and self._listening:
            self._end_bitstream()
        elif gpio == SELECT and self._has_clocked(_CLOCKS_TO_PINS):
            self._frame_position = 0
            self._logic.select(not level)

    def get_pin(self, gpio: int) -> int:
        if gpio == CDONE:
            return int(self._has_clocked(_CLOCKS_TO_CDONE) and self.fault is not FpgaFault.DIM_CDONE)
        return self._levels.get(gpio, 0)

    def transfer(self, sck_gpio: int, data: bytes) -> bytes:
        if sck_gpio == CONFIGURATION_CLOCK:
            if self._clocks_since_bitstream is not None:
                self._clocks_since_bitstream += 8 * len(data)
            elif self._listening and not self._levels[CONFIGURATION_SELECT]:
                self._bitstream += data
        elif sck_gpio == CLOCK and data and self._has_clocked(_CLOCKS_TO_PINS) and not self._levels[SELECT]:
            return self._exchange(data)
        return bytes(len(data))

    def _has_clocked(self, clocks: int) -> bool:
        return self.fault is not FpgaFault.MISSING and (self._clocks_since_bitstream or 0) >= clocks

    def _end_bitstream(self) -> None:
        found = _BITSTREAM.search(self._bitstream)
        if found and crc_hqx(found[1], 0xFFFF) == 0 and self.fault is not FpgaFault.MISSING:
            self._listening = False
            self._clocks_since_bitstream = 0
            self.configuration_count += 1
            self._logic.reset()

    def _exchange(self, data: bytes) -> bytes:
        start = self._frame_position
        self._frame_position += len(data)
        if start == 0:
            self._command = _read_command(data)[0]
            self.update_count += self._command == frames.UPDATE
        reply = self._logic.transfer(data)
        if self.fault is FpgaFault.SILENT:
            return bytes(len(data))
        if self.fault is FpgaFault.NOISY:
            return reply[:-1] + bytes([reply[-1] ^ 1])
        if self.fault is FpgaFault.WRONG and self._command in (frames.UPDATE, frames.SELF_TEST):
            return _xor(reply, _UNSEEN_ERROR[start : start + len(data)].ljust(len(data), b"\0"))
        return reply


def _xor(left: bytes, right: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(left, right, strict=True))


def _unseen_error() -> bytes:
    """CRC-32 is affine, so the difference of two valid replies turns any valid reply into another."""
    zeros = [0] * (core.STATE_SIZE + core.OUTPUT_SIZE)
    errors = zeros.copy()
    errors[core.OFFSET] = errors[core.STATE_SIZE + core.FILTERED] = 1 << 14
    silence = bytes(frames.request_size(frames.UPDATE) + frames.TURNAROUND_BYTES)
    return silence + _xor(frames.seal(0, zeros), frames.seal(0, errors))


_UNSEEN_ERROR = _unseen_error()

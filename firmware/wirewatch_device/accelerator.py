"""Runs the filter step on the iCE40, and in software whenever the iCE40 cannot be trusted."""

import time

from wirewatch_core import spi_frames as frames
from wirewatch_core import step as core
from wirewatch_core.errors import FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from machine import SPI, Pin

    from wirewatch_core.step import Words

    class ConfigurationBus(Protocol):
        def write(self, data: "bytes | memoryview") -> object: ...


# Values of Accelerator.status. In all but RUNNING, the MCU does the arithmetic.
RUNNING = "ok"
NO_BITSTREAM = "no bitstream"
NOT_CONFIGURED = "not configured"  # CDONE is low: the FPGA is missing or was reset, or the file is damaged
NO_ANSWER = "no answer"  # a reply was missing, damaged or out of step
WRONG_VERSION = "wrong version"
WRONG_ANSWER = "wrong answer"

AUDIT_EVERY_STEPS = 64
_LONGEST_PAUSE_STEPS = 256
_CHUNK_BYTES = 1024

# Irregular numbers, so that every rule counts and most bits of every operand toggle.
_TEST_NETWORK = core.pack_network(
    [[-3901, 173, 4219]] * 3,
    [[1367, 1709, 1201]] * 3,
    [[(rule * 7919 + term * 4561) % 16384 - 8192 for term in range(4)] for rule in range(core.RULE_COUNT)],
    [1] * core.RULE_COUNT,
    509,
    1,
)
_TEST_INPUTS = (
    (1365, -2731, 819, 1398101, 1419946, 0x2AAAAA, 0x155555, 30583, 0x1C71C7, 0, 0),
    (-2458, 1911, -3003, -699051, -650117, 0x1555, 0x3AAAAA, 21845, 0x0E38E3, 255, 0),
    (3277, 2949, 4101, 349525, -349526, 0x0FF0, 0x00F00F, 10922, 0x00CCCC, 9, 0),
)


class _FpgaError(Exception):
    """Carries the status to report."""


class Accelerator:
    """`step` gives the results of wirewatch_core.step.step whatever becomes of the FPGA.

    `spi` runs in mode 0 at spi_frames.SPI_HZ or less. `configuration_bus` needs only `write`, at 1 to
    25 MHz. Loading the bitstream, here and at each recovery, is the longest wait: under 1 s at 1 MHz.
    """

    def __init__(
        self,
        *,
        spi: "SPI",
        select: "Pin",
        configuration_bus: "ConfigurationBus",
        configuration_select: "Pin",
        reset: "Pin",
        done: "Pin",
        bitstream_path: str,
    ) -> None:
        self._spi = spi
        self._select = select
        self._configuration_bus = configuration_bus
        self._configuration_select = configuration_select
        self._reset = reset
        self._done = done
        self._bitstream_path = bitstream_path

        self.status = NOT_CONFIGURED
        self._pause_steps = 1
        self._steps_until_retry = 0
        self._steps_until_audit = 0
        self._changes = 0
        # What the FPGA holds, and the known answer that it must give after every update.
        self._network: Words = []
        self._filter_state: tuple[int, ...] = ()
        self._test_request = b""
        self._test_answer: tuple[int, ...] = ()
        select.value(1)
        self._start()

    def step(self, network: "Words", state: "Words", inputs: "Words", outputs: "Words") -> None:
        if self.status != RUNNING:
            self._steps_until_retry -= 1
            if self._steps_until_retry <= 0:
                self._start()
        if self.status == RUNNING:
            try:
                answer = self._checked_update(network, state, inputs)
            except _FpgaError as error:
                self._give_up(error.args[0])
            else:
                for index in range(core.STATE_SIZE):
                    state[index] = answer[index]
                for index in range(core.OUTPUT_SIZE):
                    outputs[index] = answer[core.STATE_SIZE + index]
                return
        core.step(network, state, inputs, outputs)

    def _start(self) -> None:
        try:
            self._configure()
            self._changes = 0
            self._network = []
            self._filter_state = ()
            if self._exchange(frames.encode_request(frames.IDENTIFY)) != (frames.IDENTITY, frames.VERSION):
                raise _FpgaError(WRONG_VERSION)
            state = (0,) * core.STATE_SIZE
            for inputs in _TEST_INPUTS:
                answer = self._update(_TEST_NETWORK, state, inputs)
                _expect(answer, _in_software(_TEST_NETWORK, state, inputs))
                state = self._filter_state
        except _FpgaError as error:
            self._give_up(error.args[0])
        else:
            self.status = RUNNING

    def _give_up(self, status: str) -> None:
        self.status = status
        self._steps_until_retry = self._pause_steps
        self._pause_steps = min(2 * self._pause_steps, _LONGEST_PAUSE_STEPS)

    def _configure(self) -> None:
        bus = self._configuration_bus
        chunk = bytearray(_CHUNK_BYTES)
        try:
            with open(self._bitstream_path, "rb") as bitstream:
                self._configuration_select.value(0)
                self._reset.value(0)
                time.sleep_us(1)
                self._reset.value(1)
                time.sleep_us(1200)
                if self._done.value():
                    raise _FpgaError(NOT_CONFIGURED)
                self._configuration_select.value(1)
                bus.write(bytes(1))
                self._configuration_select.value(0)
                while count := bitstream.readinto(chunk):
                    bus.write(memoryview(chunk)[:count])
        except OSError:
            raise _FpgaError(NO_BITSTREAM)
        finally:
            self._configuration_select.value(1)
        bus.write(bytes(20))  # CDONE rises within 100 clocks, and the pins wake 49 clocks later
        time.sleep_us(500)  # the gateware waits for its oscillator to settle

    def _checked_update(self, network: "Words", state: "Words", inputs: "Words") -> "tuple[int, ...]":
        answer = self._update(network, state, inputs)
        self._steps_until_audit -= 1
        if self._steps_until_audit <= 0:
            _expect(answer, _in_software(network, state, inputs))
            if self._steps_until_audit == 0:  # a whole round passed without a fault
                self._pause_steps = 1
            self._steps_until_audit = AUDIT_EVERY_STEPS
            # The present network inputs make the test weigh the rules that are now in use.
            test_inputs = tuple(inputs)[: core.BASE] + _TEST_INPUTS[0][core.BASE :]
            self._test_request = frames.encode_request(frames.SELF_TEST, test_inputs)
            self._test_answer = _in_software(network, (0,) * core.STATE_SIZE, test_inputs)
        # Testing after the update means that a lasting fault is found before its first result is used.
        _expect(self._exchange(self._test_request), self._test_answer)
        return answer

    def _update(self, network: "Words", state: "Words", inputs: "Words") -> "tuple[int, ...]":
        if network != self._network:
            self._exchange(frames.encode_request(frames.LOAD_NETWORK, network))
            self._network = network[:]
            self._steps_until_audit = 0
        if tuple(state) != self._filter_state:
            self._exchange(frames.encode_request(frames.RESTORE_STATE, state))
        answer = self._exchange(frames.encode_request(frames.UPDATE, inputs))
        self._filter_state = answer[: core.STATE_SIZE]
        return answer

    def _exchange(self, request: bytes) -> "Words":
        if not self._done.value():
            raise _FpgaError(NOT_CONFIGURED)
        received = bytearray(len(request))
        self._select.value(0)
        self._spi.write_readinto(request, received)
        self._select.value(1)
        try:
            status, values = frames.decode_reply(request[0], received)
        except FormatError:
            raise _FpgaError(NO_ANSWER)
        # The count shows whether the last frame took effect, which its own reply came too early to say.
        if not status & frames.ACCEPTED or status >> frames.CHANGES_SHIFT != self._changes:
            raise _FpgaError(NO_ANSWER)
        if request[0] in frames.CHANGING_COMMANDS:
            self._changes = (self._changes + 1) & frames.CHANGES_MASK
        return values


def _in_software(network: "Words", state: "Words", inputs: "Words") -> "tuple[int, ...]":
    new_state = list(state)
    outputs = [0] * core.OUTPUT_SIZE
    core.step(network, new_state, inputs, outputs)
    return tuple(new_state + outputs)


def _expect(answer: "tuple[int, ...]", known: "tuple[int, ...]") -> None:
    if answer != known:
        raise _FpgaError(WRONG_ANSWER)

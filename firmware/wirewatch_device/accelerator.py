"""Runs the filter step on the iCE40, and in software whenever the iCE40 cannot be trusted."""

import time
from array import array

from wirewatch_core import spi_frames as frames
from wirewatch_core import step as core
from wirewatch_core.step import step as software_step
from wirewatch_device.accelerator_bus import NO_ANSWER, WRONG_ANSWER, FpgaError, Frame, FrameBus, check

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Protocol  # noqa: UP035

    from machine import SPI, Pin

    from wirewatch_core.step import Words

    Step = Callable[[Words, Words, Words, Words], None]

    class ConfigurationBus(Protocol):
        def write(self, data: "bytes | memoryview") -> object: ...


# Values of Accelerator.status, with the bus's two. In all but RUNNING, the MCU does the arithmetic.
RUNNING = "ok"
NO_BITSTREAM = "no bitstream"
NOT_CONFIGURED = "not configured"  # CDONE is low: the FPGA is missing or was reset, or the file is damaged
WRONG_VERSION = "wrong version"

AUDIT_EVERY_STEPS = 128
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


class Accelerator:
    """Serves up to spi_frames.STACK_COUNT stacks, each with its own network and state in the FPGA.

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
        self.bus = FrameBus(spi, select)
        self._configuration_bus = configuration_bus
        self._configuration_select = configuration_select
        self._reset = reset
        self._done = done
        self._bitstream_path = bitstream_path

        self.status = NOT_CONFIGURED
        self._pause_steps = 1
        self._steps_until_retry = 0
        self._stacks: dict[int, _StackUpdater] = {}
        self._start()

    def step_for(self, stack: int) -> "Step":
        """A function that gives the results of wirewatch_core.step.step whatever becomes of the FPGA.

        Its `state`, `inputs` and `outputs` must be arrays of type "i". The FPGA holds copies of `network` and
        `state`, so to change either, pass another object.
        """
        if not 0 <= stack < frames.STACK_COUNT:
            raise ValueError(f"the FPGA serves stacks 0 to {frames.STACK_COUNT - 1}, not {stack}")
        if stack not in self._stacks:
            self._stacks[stack] = _StackUpdater(self, stack)
        return self._stacks[stack].make_step()

    def is_usable(self) -> bool:
        """Ask once for each step. After a failure, some of these calls load the FPGA again."""
        if self.status != RUNNING:
            self._steps_until_retry -= 1
            if self._steps_until_retry <= 0:
                self._start()
        return self.status == RUNNING

    def note_passed_audit(self) -> None:
        self._pause_steps = 1

    def give_up(self, problem: str) -> None:
        """An LED holds CDONE near the input's threshold, so it only names a failure, and never makes one."""
        self.status = NOT_CONFIGURED if problem == NO_ANSWER and not self._done.value() else problem
        self._steps_until_retry = self._pause_steps
        self._pause_steps = min(2 * self._pause_steps, _LONGEST_PAUSE_STEPS)
        for updater in self._stacks.values():
            updater.forget()

    def _start(self) -> None:
        bus = self.bus
        try:
            self._configure()
            bus.restart()
            if bus.ask(frames.IDENTIFY) != [frames.IDENTITY, frames.VERSION]:
                raise FpgaError(WRONG_VERSION)
            bus.ask(frames.LOAD_NETWORK, _TEST_NETWORK)
            state = [0] * core.STATE_SIZE
            for inputs in _TEST_INPUTS:
                answer = bus.ask(frames.UPDATE, inputs)
                _audit(answer, _TEST_NETWORK, state, inputs)
                state = answer[: core.STATE_SIZE]
        except FpgaError as error:
            self.give_up(error.args[0])
        else:
            self.status = RUNNING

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
                    raise FpgaError(NOT_CONFIGURED)
                self._configuration_select.value(1)
                bus.write(bytes(1))
                self._configuration_select.value(0)
                while count := bitstream.readinto(chunk):
                    bus.write(memoryview(chunk)[:count])
        except OSError:
            raise FpgaError(NO_BITSTREAM)
        finally:
            self._configuration_select.value(1)
        bus.write(bytes(20))  # CDONE rises within 100 clocks, and the pins wake 49 clocks later
        time.sleep_us(500)  # the gateware waits for its oscillator to settle


class _StackUpdater:
    """Each update is followed by a test frame, and a few are audited: repeated in software.

    The test's known answer is the one that the FPGA gave just before it passed the last audit.
    """

    def __init__(self, accelerator: Accelerator, stack: int) -> None:
        self._accelerator = accelerator
        self._stack = stack
        self._bus = accelerator.bus
        self._update = Frame(frames.UPDATE, stack)
        self._new_state = self._update.reply_payload[: core.STATE_SIZE]
        self._outputs = self._update.reply_payload[core.STATE_SIZE :]
        self._test = Frame(frames.SELF_TEST, stack)
        self._steps_until_audit = 0
        self.forget()

    def forget(self) -> None:
        """The FPGA no longer holds this stack's network and state."""
        self._network: Words = None
        self._state: Words = None

    def make_step(self) -> "Step":
        """A bound method, one more local or a `try` would each make MicroPython allocate at every call."""

        def step(network: "Words", state: "Words", inputs: "Words", outputs: "Words") -> None:
            if self._steps_until_audit and state is self._state and network is self._network:
                self._steps_until_audit -= 1
                # Testing after the update finds a lasting fault before its first result is used.
                problem = self._bus.exchange(self._update, inputs, self._test)
            elif self._accelerator.is_usable():
                problem = self._audited_update(network, state, inputs)
            else:
                software_step(network, state, inputs, outputs)
                return
            if problem:
                self._accelerator.give_up(problem)
                software_step(network, state, inputs, outputs)
            else:
                state[:] = self._new_state
                outputs[:] = self._outputs

        return step

    def _audited_update(self, network: "Words", state: "Words", inputs: "Words") -> "str | None":
        bus = self._bus
        try:
            if network is not self._network:
                bus.ask(frames.LOAD_NETWORK, network, self._stack)
            if state is not self._state:
                bus.ask(frames.RESTORE_STATE, state, self._stack)
            # The present network inputs make the test weigh the rules that are now in use.
            test_inputs = array("i", tuple(inputs)[: core.BASE] + _TEST_INPUTS[0][core.BASE :])
            check(bus.exchange(self._test, test_inputs) or bus.exchange(self._update, inputs))
            _audit(self._update.reply_payload, network, state, inputs)
        except FpgaError as error:
            return error.args[0]
        if network is self._network and state is self._state:
            self._accelerator.note_passed_audit()
        self._network, self._state = network, state
        self._test.known_answer = array("i", self._test.reply_payload)
        self._steps_until_audit = AUDIT_EVERY_STEPS - 1
        return None


def _audit(answer: "Words", network: "Words", state: "Words", inputs: "Words") -> None:
    new_state = list(state)
    outputs = [0] * core.OUTPUT_SIZE
    software_step(network, new_state, inputs, outputs)
    if list(answer) != new_state + outputs:
        raise FpgaError(WRONG_ANSWER)

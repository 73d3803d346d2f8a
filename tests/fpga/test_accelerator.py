"""The firmware's driver, in real MicroPython on the virtual board."""

import json
import random
import shutil

import pytest

from wirewatch.cli._fpga import cached_build
from wirewatch.firmware import compiled_firmware
from wirewatch_core import spi_frames as frames
from wirewatch_device.accelerator import AUDIT_EVERY_STEPS
from wirewatch_fpga.remote import RemoteGateware
from wirewatch_fpga.stimulus import lifelike_run, random_runs
from wirewatch_sim.board import VirtualBoard, WireState
from wirewatch_sim.fpga import CLOCK, Fpga, FpgaFault, SoftwareLogic, blank_bitstream

SPARE_GPIO = 11

# Each line is a turn: its stack, and one update with the network to use from then on, if it is new.
PROGRAM = f"""
import json
from array import array
from machine import Pin
from wirewatch_core.step import step
from wirewatch_device.accelerator_wiring import open_accelerator

marker = Pin({SPARE_GPIO}, Pin.OUT, value=0)
accelerator = open_accelerator("/shared/wirewatch.bin")
networks, states = {{}}, {{}}
for line in open("/shared/turns.jsonl"):
    stack, network, restored, inputs = json.loads(line)
    network = networks[stack] = network or networks[stack]
    state = states[stack] = array("i", restored) if restored else states[stack]
    marker.value(1)
    marker.value(0)
    expected_state, expected, outputs = list(state), [0] * 4, array("i", [0] * 4)
    step(network, expected_state, inputs, expected)
    accelerator.step_for(stack)(network, state, array("i", inputs), outputs)
    print(json.dumps([accelerator.status, list(state) + list(outputs) == expected_state + expected]))
"""


def turns_of(runs, stack=0):
    return [
        (stack, None if number else network, *update)
        for network, updates in runs
        for number, update in enumerate(updates)
    ]


def steady_turns(count, stack=0):
    return turns_of([lifelike_run(random.Random(stack), count)], stack)


class ScriptedFpga(Fpga):
    """Calls `before_step[n](self)` before the program's step number n."""

    def __init__(self, before_step=None, logic=None):
        super().__init__(logic)
        self.before_step = before_step or {}
        self.step_count = 0
        self.commands = []

    def set_pin(self, gpio, level):
        if gpio == SPARE_GPIO and level:
            self.before_step.get(self.step_count, lambda _: None)(self)
            self.step_count += 1
        super().set_pin(gpio, level)

    def transfer(self, sck_gpio, data):
        if sck_gpio == CLOCK:
            self.commands.append((self.step_count, data[0]))
        return super().transfer(sck_gpio, data)


def fault(kind):
    return lambda part: setattr(part, "fault", kind)


def new_board(folder, part):
    return VirtualBoard(folder, 0, lambda _: WireState(20, 50, 1000, 0), fpga=part)


@pytest.fixture(scope="module")
def flash_image(tmp_path_factory):
    board = new_board(tmp_path_factory.mktemp("installed"), None)
    board.write_files(compiled_firmware())
    return board.image


@pytest.fixture
def statuses(flash_image, tmp_path):
    """Gives the status after each turn, and checks that only the `wrong` ones differ from the software."""

    def run(part, turns, bitstream=blank_bitstream(), wrong=()):  # noqa: B008
        shutil.copy(flash_image, tmp_path)
        board = new_board(tmp_path, part)
        (board.shared / "turns.jsonl").write_text("\n".join(map(json.dumps, turns)))
        if bitstream is not None:
            (board.shared / "wirewatch.bin").write_bytes(bitstream)
        steps = [json.loads(line) for line in board.execute(PROGRAM).splitlines()]
        assert [is_right for _, is_right in steps] == [number not in wrong for number in range(len(turns))]
        return [status for status, _ in steps]

    return run


def test_four_stacks_take_turns_with_an_update_and_a_test_each_and_no_network_reloaded(statuses):
    rounds = zip(*(steady_turns(40, stack) for stack in range(4)), strict=True)
    part = ScriptedFpga()
    assert statuses(part, [turn for turns in rounds for turn in turns]) == ["ok"] * 160
    assert part.configuration_count == 1
    for number in range(4, 160):
        stack, commands = number % 4, (frames.UPDATE, frames.SELF_TEST)
        sent = [command for at, command in part.commands if at == number + 1]
        assert sent == [command | stack << frames.STACK_SHIFT for command in commands]


def test_new_networks_and_states_reach_the_fpga(statuses):
    assert statuses(Fpga(), turns_of(random_runs(210, 0), 3)) == ["ok"] * 210


def test_every_stack_is_restored_after_the_fpga_is_loaded_again(statuses):
    turns = [turn for pair in zip(steady_turns(12), steady_turns(12, 1), strict=True) for turn in pair]
    seen = statuses(ScriptedFpga({5: Fpga.lose_configuration}), turns)
    assert seen == ["ok"] * 5 + ["not configured"] + ["ok"] * 18


def test_a_fault_that_spares_the_known_answer_is_found_by_the_next_audit(statuses):
    class WrongInUpdates(ScriptedFpga):
        def transfer(self, sck_gpio, data):
            self.fault = FpgaFault.WRONG if self.step_count > 1 and data[0] == frames.UPDATE else None
            return super().transfer(sck_gpio, data)

    seen = statuses(WrongInUpdates(), steady_turns(AUDIT_EVERY_STEPS + 1), wrong=range(1, AUDIT_EVERY_STEPS))
    assert seen == ["ok"] * AUDIT_EVERY_STEPS + ["wrong answer"]


def test_a_dim_cdone_does_not_stop_a_working_fpga(statuses):
    part = Fpga()
    part.fault = FpgaFault.DIM_CDONE
    assert statuses(part, steady_turns(6)) == ["ok"] * 6


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        (FpgaFault.MISSING, "not configured"),
        (FpgaFault.SILENT, "no answer"),
        (FpgaFault.NOISY, "no answer"),
        (FpgaFault.WRONG, "wrong answer"),
    ],
)
def test_software_takes_over_until_the_fault_is_mended(statuses, kind, status):
    seen = statuses(ScriptedFpga({5: fault(kind), 10: fault(None)}), steady_turns(30))
    assert seen == ["ok"] * 5 + [status] * 7 + ["ok"] * 18  # retries come 1, 2 and 4 steps apart


def test_an_fpga_that_resets_is_loaded_again(statuses):
    part = ScriptedFpga({5: Fpga.lose_configuration})
    assert statuses(part, steady_turns(30)) == ["ok"] * 5 + ["not configured"] + ["ok"] * 24
    assert part.configuration_count == 2


def test_logic_that_resets_with_cdone_high_is_noticed(statuses):
    logic = SoftwareLogic()
    part = ScriptedFpga({5: lambda _: logic.reset()}, logic)
    assert statuses(part, steady_turns(30)) == ["ok"] * 5 + ["no answer"] + ["ok"] * 24


def test_a_lasting_fault_is_retried_ever_more_rarely(statuses):
    part = ScriptedFpga()
    part.fault = FpgaFault.WRONG
    assert set(statuses(part, steady_turns(150))) == {"wrong answer"}
    assert part.configuration_count == 8


def test_frames_spoiled_at_random_never_change_a_result(statuses):
    rng = random.Random(0)

    class LooseWire(ScriptedFpga):
        def transfer(self, sck_gpio, data):
            if sck_gpio != CLOCK or rng.random() > 0.02:
                return super().transfer(sck_gpio, data)
            if rng.random() < 0.5:  # a stray clock: the reply is good, but the frame does not take effect
                return super().transfer(sck_gpio, data + b"\0")[:-1]
            at = rng.randrange(frames.request_size(data[0]))
            return super().transfer(sck_gpio, data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])

    part = LooseWire()
    assert set(statuses(part, steady_turns(300))) == {"ok", "no answer"}
    assert part.configuration_count > 4


@pytest.mark.parametrize(
    ("bitstream", "status"),
    [
        (None, "no bitstream"),
        (b"", "not configured"),
        (blank_bitstream()[:-10], "not configured"),
        (blank_bitstream().replace(bytes(2), b"\0\1", 1), "not configured"),
    ],
    ids=["absent", "empty", "cut short", "damaged"],
)
def test_a_bad_bitstream_is_reported(statuses, bitstream, status):
    assert set(statuses(Fpga(), steady_turns(6), bitstream)) == {status}


def test_a_board_with_no_fpga_works(statuses):
    assert set(statuses(None, steady_turns(6))) == {"not configured"}


def test_gateware_of_another_version_is_not_used(statuses, monkeypatch):
    monkeypatch.setattr(frames, "VERSION", frames.VERSION + 1)
    assert set(statuses(Fpga(), steady_turns(6))) == {"wrong version"}


def test_loads_the_real_bitstream_and_drives_the_real_gateware(statuses, iverilog, tmp_path):
    with RemoteGateware(tmp_path / "gateware", iverilog) as logic:
        assert statuses(Fpga(logic), steady_turns(3), cached_build().bitstream.read_bytes()) == ["ok"] * 3

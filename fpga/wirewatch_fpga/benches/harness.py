"""What every bench needs: its job, a clock, and values in and out of flat ports."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from amaranth.lib import data
from cocotb.clock import Clock
from cocotb.triggers import Timer

from wirewatch_core import step as core

CLOCK_PS = 41_668  # 24 MHz


def read_job() -> Any:
    return json.loads(Path("job.json").read_text())


def write_findings(findings: Any) -> None:
    Path("findings.json").write_text(json.dumps(findings))


async def start_clock(dut: Any) -> None:
    """Reset the design, and return at a falling edge. Benches act there, clear of the rising one."""
    Clock(dut.clk, CLOCK_PS, "ps", impl="gpi").start(start_high=False)
    await reset(dut)


async def reset(dut: Any) -> None:
    # The board's netlist has no reset: configuration gives its registers their first values.
    resets = [dut.rst] if hasattr(dut, "rst") else []
    for level in (1, 0):
        for signal in resets:
            signal.value = level
        await cycles(4)


def cycles(count: int) -> Timer:
    return Timer(count * CLOCK_PS, "ps")


class Fields:
    """Packs and unpacks a layout of plain fields, many times faster than Amaranth's constants do."""

    def __init__(self, layout: data.StructLayout) -> None:
        self._fields = [
            (field.offset, (1 << field.width) - 1, field.shape.signed << field.width - 1)
            for _, field in layout
        ]

    def pack(self, values: Sequence[int]) -> int:
        return sum((value & mask) << at for (at, mask, _), value in zip(self._fields, values, strict=True))

    def unpack(self, bits: int) -> list[int]:
        return [((bits >> at & mask) ^ sign) - sign for at, mask, sign in self._fields]


def expect_update(
    network: Sequence[int], state: Sequence[int], inputs: Sequence[int], answer: Sequence[int]
) -> list[int]:
    """Raise unless `answer` is the core's new state and outputs. Returns the new state."""
    new_state = list(state)
    outputs = [0] * core.OUTPUT_SIZE
    core.step(network, new_state, inputs, outputs)
    names = [name for name, _, _ in core.STATE_FIELDS + core.OUTPUT_FIELDS]
    for name, got, expected in zip(names, answer, new_state + outputs, strict=True):
        if got != expected:
            raise AssertionError(
                f"{name} is {got}, but the core gives {expected}, from state {state} and inputs {inputs}"
            )
    return new_state

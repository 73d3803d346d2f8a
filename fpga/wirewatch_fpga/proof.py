"""A formal proof that every update ends within its cycle bound."""

import tempfile
from pathlib import Path
from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.back import rtlil
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from wirewatch_fpga.datapath import CYCLE_BOUND, Datapath
from wirewatch_fpga.errors import GatewareError
from wirewatch_fpga.toolchain import run_tool


class _CycleBound(wiring.Component):
    """The datapath with all its inputs left free. `late` rises if it is busy `bound` cycles after a start."""

    def __init__(self, bound: int) -> None:
        self._bound = bound
        self._datapath = Datapath()
        ports = {
            name: port for name, port in self._datapath.signature.members.items() if port.flow == wiring.In
        }
        super().__init__({**ports, "late": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.datapath = datapath = self._datapath
        wiring.connect(m, wiring.flipped(self.load), datapath.load)
        for name in ("stack", "start", "state", "inputs"):
            m.d.comb += getattr(datapath, name).eq(getattr(self, name))
        elapsed = Signal(range(self._bound + 1), init=1)
        m.d.sync += elapsed.eq(Mux(datapath.busy, elapsed + 1, 1))
        m.d.comb += self.late.eq(datapath.busy & (elapsed >= self._bound))
        return m


def prove_cycle_bound(bound: int = CYCLE_BOUND) -> None:
    """By induction in Yosys's SAT solver: for all time, and for any inputs, resets and network.

    No update is late in the first `depth` cycles. And from any state at all, `depth` cycles without a late
    one are followed by another.
    """
    depth = bound + 1
    assumptions = " ".join(f"-set-at {cycle} late 0" for cycle in range(1, depth + 1))
    script = f"""
        read_rtlil design.il; hierarchy -top top; proc; flatten; opt -fast
        sat -seq {depth} -set-init-zero -prove late 0
        sat -seq {depth + 1} {assumptions} -prove-skip {depth} -prove late 0
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "design.il").write_text(rtlil.convert(_CycleBound(bound), emit_src=False))
        (folder / "proof.ys").write_text(script)
        log = run_tool("yosys", folder, "proof.ys")
    if log.count("no model found: SUCCESS!") != 2:
        raise GatewareError(f"cannot prove that every update ends within {bound} cycles")

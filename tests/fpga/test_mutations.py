"""Breaks the design on purpose. A bench that still passed would be worth nothing."""

import importlib
import inspect
import sys

import pytest

from wirewatch_fpga.errors import GatewareError
from wirewatch_fpga.simulator import Simulator, to_verilog
from wirewatch_fpga.stimulus import random_runs
from wirewatch_fpga.verification import DATAPATH_BENCH

PROTOCOL_BENCH = "tests.fpga.protocol_bench.protocol"

DATAPATH_MUTATIONS = {
    "maximum for minimum": ("fuzzy", "Mux(left < right, left, right)", "Mux(left < right, right, left)"),
    "pruned rules count": ("fuzzy", " & self.fields.enabled.word", ""),
    "no rounding": ("rule", "Const(1 << 11, 12)", "Const(0, 12)"),
    "wrapping": ("formats", "Mux(low | high, bound, kept)", "Mux(low, bound, kept)"),
    "gate twice as wide": ("kalman", "gate_limit.shift_left(4)", "gate_limit.shift_left(5)"),
}
PORT_MUTATIONS = {
    "checksum ignored": ("port", "checksum.match_detected & ", ""),
    "part of a byte ignored": ("spi", " & ~is_cut_short", ""),
}


def mutant_verilog(top_module, top_class, module_name, right, wrong):
    """Import the package afresh with one text replaced, and leave the real modules as they were."""
    originals = {name: module for name, module in sys.modules.items() if name.startswith("wirewatch_fpga")}
    try:
        for name in originals:
            del sys.modules[name]
        module = importlib.import_module(f"wirewatch_fpga.{module_name}")
        source = inspect.getsource(module)
        assert source.count(right) == 1
        exec(compile(source.replace(right, wrong), module.__file__, "exec"), vars(module))
        return to_verilog(getattr(importlib.import_module(f"wirewatch_fpga.{top_module}"), top_class)())
    finally:
        sys.modules.update(originals)


@pytest.mark.parametrize("mutation", DATAPATH_MUTATIONS)
def test_datapath_bench_catches(mutation, iverilog, tmp_path):
    design = Simulator(
        iverilog, tmp_path, mutant_verilog("datapath", "Datapath", *DATAPATH_MUTATIONS[mutation])
    )
    with pytest.raises(GatewareError, match="but the core gives"):
        design.run(DATAPATH_BENCH, list(random_runs(1500, 0)))


@pytest.mark.parametrize("mutation", PORT_MUTATIONS)
def test_protocol_bench_catches(mutation, iverilog, tmp_path):
    design = Simulator(
        iverilog, tmp_path, mutant_verilog("port", "AcceleratorCore", *PORT_MUTATIONS[mutation])
    )
    with pytest.raises(GatewareError, match="MISO differs"):
        design.run(PROTOCOL_BENCH)

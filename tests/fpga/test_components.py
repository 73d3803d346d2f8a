from functools import partial

import pytest

from wirewatch_fpga.divider import Divider
from wirewatch_fpga.fuzzy import FuzzyNetwork
from wirewatch_fpga.kalman import Kalman
from wirewatch_fpga.membership import Membership
from wirewatch_fpga.multiplier import WideMultiplier
from wirewatch_fpga.network_store import NetworkStore
from wirewatch_fpga.port import AcceleratorCore
from wirewatch_fpga.rule import RuleOutput
from wirewatch_fpga.simulator import Simulator, to_verilog
from wirewatch_fpga.spi import SpiTarget

COMPONENTS = {
    "membership": Membership,
    "rule_output": RuleOutput,
    "wide_multiplier": WideMultiplier,
    "divider": partial(Divider, divisor_width=3, quotient_width=5),
    "network_store": NetworkStore,
    "fuzzy_network": FuzzyNetwork,
    "kalman": Kalman,
    "spi_target": SpiTarget,
}


@pytest.mark.parametrize("name", COMPONENTS)
def test_component_passes_its_bench(name, iverilog, tmp_path):
    Simulator(iverilog, tmp_path, to_verilog(COMPONENTS[name]())).run(f"tests.fpga.component_benches.{name}")


def test_port_keeps_to_the_protocol(iverilog, tmp_path):
    Simulator(iverilog, tmp_path, to_verilog(AcceleratorCore())).run("tests.fpga.protocol_bench.protocol")

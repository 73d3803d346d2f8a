"""The Gaussian membership function, by table and linear interpolation."""

from itertools import pairwise
from typing import Any

from amaranth import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from wirewatch_core import step as core
from wirewatch_fpga.formats import NETWORK_SHAPES, WEIGHT, WORD, add
from wirewatch_fpga.multiplier import Multiplier, multiply


class Membership(wiring.Component):
    """`weight` is core.membership of the inputs, LATENCY cycles later. Takes new inputs every cycle."""

    LATENCY = 5

    x: In(WORD)
    centre: In(WORD)
    inverse_width: In(NETWORK_SHAPES["inverse_width"])
    weight: Out(WEIGHT)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # A row is a 19-bit value and the 13-bit drop to the next, split so as to fill two block RAMs exactly.
        # Yosys 0.71 corrupts a table that leaves some of a block's bits undefined.
        early_rows = [(left - right) << 3 | left & 7 for left, right in pairwise(core.GAUSSIAN)]
        late_rows = [left >> 3 for left in core.GAUSSIAN[:-1]]
        m.submodules.early_table = early_table = Memory(shape=16, depth=256, init=early_rows)
        m.submodules.late_table = late_table = Memory(shape=16, depth=256, init=late_rows)
        early = early_table.read_port()
        late = late_table.read_port()

        difference = self.x - self.centre
        distance = Mux(difference[-1], ~difference[:16], difference[:16]) + difference[-1]
        scaled = multiply(m, "distance", distance, self.inverse_width, unsigned(16))
        z = Mux(scaled[25:].any(), 0xFFFF, scaled[9:25])

        # Most of the value is read late, to meet the product: its address is narrower to delay.
        fraction = Signal(8)
        row = Signal(8)
        low_bits = Signal(3 * Multiplier.LATENCY)
        m.d.comb += early.addr.eq(z[8:])
        m.d.sync += [Cat(fraction, row).eq(z), late.addr.eq(row), low_bits.eq(Cat(early.data[:3], low_bits))]
        fall = multiply(m, "fall", early.data[3:], fraction, unsigned(16))

        weight = Signal(core.WEIGHT_BITS)
        coarse = weight[15:].any()
        m.d.comb += [
            weight.eq(add(Cat(low_bits[-3:], late.data), ~fall[8 : 8 + core.WEIGHT_BITS], ~fall[7])),
            self.weight.eq(Cat(Mux(coarse, weight[4:], weight[:15]), coarse)),
        ]
        return m

"""A rule's linear consequent."""

from typing import Any

from amaranth import Cat, Const, Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from wirewatch_core import step as core
from wirewatch_fpga.formats import LIMIT, WORD, saturate
from wirewatch_fpga.multiplier import Multiplier, multiply


class RuleOutput(wiring.Component):
    """`value` is constant + slopes . x, LATENCY cycles after the slopes. Takes a new rule every cycle.

    `constant` comes CONSTANT_DELAY cycles after the slopes, to meet their products.
    """

    CONSTANT_DELAY = Multiplier.LATENCY
    LATENCY = CONSTANT_DELAY + 1

    x: In(WORD).array(core.INPUT_COUNT)
    slopes: In(WORD).array(core.INPUT_COUNT)
    constant: In(WORD)
    value: Out(WORD)
    limit: Out(LIMIT)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        terms = [multiply(m, f"term{n}", self.slopes[n], self.x[n], WORD) for n in range(core.INPUT_COUNT)]
        constant_and_half = Cat(Const(1 << 11, 12), self.constant).as_signed()
        left = Signal(signed(32))
        right = Signal(signed(33))
        m.d.sync += [left.eq(constant_and_half + terms[0]), right.eq(terms[1] + terms[2])]
        value, limit = saturate((left + right).shift_right(12), WORD)
        m.d.comb += [self.value.eq(value), self.limit.eq(limit)]
        return m

"""Signed division, one quotient bit a cycle."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from wirewatch_fpga.formats import LIMIT, add


class Divider(wiring.Component):
    """`quotient` is floor(dividend / divisor), saturated, once `busy` has fallen.

    `dividend` is taken at `start`. `divisor` must be positive and stay still for the `quotient_width`
    busy cycles that follow. Non-restoring division takes a negative dividend as it is, which saves
    negating it and the result.
    """

    def __init__(self, *, divisor_width: int, quotient_width: int) -> None:
        super().__init__(
            {
                "start": In(1),
                "dividend": In(signed(divisor_width + quotient_width)),
                "divisor": In(divisor_width),
                "busy": Out(1),
                "quotient": Out(signed(quotient_width)),
                "limit": Out(LIMIT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width = len(self.quotient)
        remainder = Signal(len(self.divisor) + 1)
        negative = Signal()
        bits_left = Signal(range(width))
        first = Signal()

        trial = Signal(signed(len(remainder)))
        divisor = Cat(self.divisor, 0)
        m.d.comb += trial.eq(add(remainder, Mux(negative, divisor, ~divisor), ~negative))

        with m.If(self.start):
            # The dividend's low bits leave the top of `quotient` as the result enters at the bottom.
            m.d.sync += [
                Cat(self.quotient[1:], remainder).eq(self.dividend),
                negative.eq(self.dividend[-1]),
                bits_left.eq(width - 1),
                first.eq(1),
                self.busy.eq(1),
            ]
        with m.Elif(self.busy):
            saturated = self.limit.low | self.limit.high
            bit = Mux(first, negative, Mux(saturated, self.limit.high, ~trial[-1]))
            m.d.sync += [
                Cat(self.quotient, remainder).eq(Cat(bit, self.quotient, trial)),
                negative.eq(trial[-1]),
                bits_left.eq(bits_left - 1),
                first.eq(0),
                self.busy.eq(bits_left != 0),
            ]
            # The quotient fits only if the first trial crosses zero.
            with m.If(first):
                m.d.sync += self.limit.eq(Cat(negative & trial[-1], ~negative & ~trial[-1]))
        return m

"""Multipliers, shaped so that each 16 x 16 product and its registers become one DSP block."""

from typing import Any

from amaranth import Cat, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


class Multiplier(wiring.Component):
    """`product` is a * b, LATENCY cycles later.

    The timing report does not look inside a DSP block, so both sides must be registered. A platform with
    `get_multiplier` supplies its own block. Otherwise the registers have no reset, so that synthesis can
    move them into one.
    """

    LATENCY = 2

    def __init__(self, operand: Shape) -> None:
        product = Shape(2 * operand.width, operand.signed)
        super().__init__({"a": In(operand), "b": In(operand), "product": Out(product)})

    def elaborate(self, platform: Any) -> Any:
        if hasattr(platform, "get_multiplier"):
            return platform.get_multiplier(self)
        m = Module()
        held_a = Signal.like(self.a, reset_less=True)
        held_b = Signal.like(self.b, reset_less=True)
        held_product = Signal.like(self.product, reset_less=True)
        m.d.sync += [held_a.eq(self.a), held_b.eq(self.b), held_product.eq(held_a * held_b)]
        m.d.comb += self.product.eq(held_product)
        return m


def multiply(m: Module, name: str, a: Value, b: Value, operand: Shape) -> Value:
    m.submodules[f"{name}_dsp"] = multiplier = Multiplier(operand)
    m.d.comb += [multiplier.a.eq(a), multiplier.b.eq(b)]
    return multiplier.product


class WideMultiplier(wiring.Component):
    """A 31 x 31 bit product from two DSP blocks, one every two cycles.

    Hold `a` and `b` for two cycles, with `second` high in the latter. `product` is valid for one cycle,
    LATENCY cycles after the first.
    """

    LATENCY = 5

    a: In(signed(31))
    b: In(signed(31))
    second: In(1)
    product: Out(signed(62))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # Low halves of 15 bits are positive in a signed 16-bit multiplier.
        half_of_b = Mux(self.second, self.b[15:], self.b[:15])
        low = multiply(m, "low", self.a[:15], half_of_b, signed(16))
        high = multiply(m, "high", self.a[15:], half_of_b, signed(16))

        partial = Signal(signed(47))
        upper = Signal(signed(47))
        lower = Signal(15)
        seconds = Signal(Multiplier.LATENCY + 1)
        m.d.sync += [
            seconds.eq(Cat(self.second, seconds)),
            partial.eq(Cat(low[:15], high + low.shift_right(15))),
            upper.eq(partial + Mux(seconds[-1], upper.shift_right(15), 0)),
            lower.eq(upper),
        ]
        m.d.comb += self.product.eq(Cat(lower, upper))
        return m

"""An SPI target in mode 0, oversampled by the core's clock."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

CLOCKS_PER_BIT = 6

SPI_PINS = wiring.Signature({"sck": In(1), "cs_n": In(1, init=1), "mosi": In(1), "miso": Out(1)})


class SpiTarget(wiring.Component):
    """Bytes, most significant bit first, at CLOCKS_PER_BIT or more core clocks a bit.

    `received` pulses with each byte in `data_in`. `data_out` was taken the cycle before, and goes out
    during the next byte. A frame's first byte goes out as zero. `ended` pulses when chip select rises
    between bytes, and not when it cuts one short.
    """

    spi: Out(SPI_PINS)
    selected: Out(1)
    received: Out(1)
    data_in: Out(8)
    data_out: In(8)
    ended: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        sck, mosi, cs_n = Signal(), Signal(), Signal(init=1)
        m.submodules.synchroniser = FFSynchronizer(
            Cat(self.spi.sck, self.spi.mosi, self.spi.cs_n), Cat(sck, mosi, cs_n), init=0b100
        )
        last_sck = Signal()
        bit_count = Signal(3)
        outgoing = Signal(8)
        m.d.comb += [self.spi.miso.eq(outgoing[-1]), self.ended.eq(self.selected & cs_n & (bit_count == 0))]
        m.d.sync += [last_sck.eq(sck), self.selected.eq(~cs_n), self.received.eq(0)]

        with m.If(cs_n):
            m.d.sync += [bit_count.eq(0), outgoing.eq(0)]
        # MISO moves on after the rising edge, not the falling one: the synchroniser's delay gives the
        # hold time, and the rest of the period is left for the set-up time.
        with m.Elif(sck & ~last_sck):
            m.d.sync += [
                self.data_in.eq(Cat(mosi, self.data_in)),
                bit_count.eq(bit_count + 1),
                outgoing.eq(outgoing << 1),
            ]
            with m.If(bit_count == 7):
                m.d.sync += [self.received.eq(1), outgoing.eq(self.data_out)]
        return m

"""The design on the pico-ice's iCE40UP5K: its clock, pins and DSP blocks."""

from typing import Any

from amaranth import ClockDomain, ClockSignal, Instance, Module
from amaranth.back import rtlil
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from wirewatch_fpga.multiplier import Multiplier
from wirewatch_fpga.port import AcceleratorCore
from wirewatch_fpga.spi import CLOCKS_PER_BYTE, SPI_PINS

CLOCK_MHZ = 24
SCK_MHZ = 8 * CLOCK_MHZ // CLOCKS_PER_BYTE

# Pins of the SG48 package that the board joins to the RP2040's SPI0. Pulled up, chip select idles while
# the MCU restarts.
PIN_CONSTRAINTS = f"""\
set_io spi__sck 21
set_io spi__mosi 19
set_io spi__miso 27
set_io -pullup yes spi__cs_n 25
set_frequency spi__sck {SCK_MHZ}
"""


class PicoIce(wiring.Component):
    """Runs on the FPGA's own oscillator, which outlasts the MCU's sleep. Configuration is the only reset."""

    spi: Out(SPI_PINS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = ClockDomain(reset_less=True)
        m.submodules.oscillator = Instance(
            "SB_HFOSC", p_CLKHF_DIV="0b01", i_CLKHFPU=1, i_CLKHFEN=1, o_CLKHF=ClockSignal()
        )
        m.submodules.accelerator = accelerator = AcceleratorCore()
        wiring.connect(m, wiring.flipped(self.spi), accelerator.spi)
        return m


class _Ice40:
    def get_multiplier(self, multiplier: Multiplier) -> Instance:
        # Left to itself, Yosys puts the product's register before the block's last adder, and leaves the
        # registers of narrow or shared operands outside.
        signed = int(multiplier.a.shape().signed)
        unused_inputs = (
            *("AHOLD", "BHOLD", "CHOLD", "DHOLD", "IRSTTOP", "IRSTBOT", "ORSTTOP", "ORSTBOT"),
            *("OLOADTOP", "OLOADBOT", "ADDSUBTOP", "ADDSUBBOT", "OHOLDTOP", "OHOLDBOT"),
        )
        return Instance(
            "SB_MAC16",
            *(("i", name, 0) for name in unused_inputs),
            p_A_SIGNED=signed,
            p_B_SIGNED=signed,
            p_A_REG=1,
            p_B_REG=1,
            p_PIPELINE_16x16_MULT_REG2=1,
            p_TOPOUTPUT_SELECT=3,
            p_BOTOUTPUT_SELECT=3,
            i_CLK=ClockSignal(),
            i_CE=1,
            i_A=multiplier.a,
            i_B=multiplier.b,
            o_O=multiplier.product,
        )


def board_rtlil(name: str) -> str:
    return rtlil.convert(PicoIce(), name=name, platform=_Ice40(), emit_src=False)

"""The top level: the datapath behind the frames of wirewatch_core.spi_frames."""

import struct
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import crc, data, wiring
from amaranth.lib.wiring import Out

from wirewatch_core import spi_frames as frames
from wirewatch_fpga.datapath import Datapath
from wirewatch_fpga.formats import INPUTS, STATE
from wirewatch_fpga.spi import SPI_PINS, SpiTarget


class Accelerator(wiring.Component):
    """A frame works on copies: the spare bank of the network, and the datapath's own registers.

    They replace the real ones only when a frame of exactly the right length and checksum has ended.
    """

    spi: Out(SPI_PINS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.target = target = SpiTarget()
        m.submodules.datapath = datapath = Datapath()
        m.submodules.checksum = checksum = crc.catalog.CRC32_ISO_HDLC().create()
        wiring.connect(m, wiring.flipped(self.spi), target.spi)

        state = Signal(STATE)
        network_loaded = Signal()
        changes = Signal(range(frames.CHANGES_MASK + 1))

        command = Signal(range(max(frames.PAYLOADS) + 1))
        accepted = Signal()
        index = Signal(range(max(map(frames.request_size, frames.PAYLOADS))))
        request = [Signal(8, name=f"request{n}") for n in range(struct.calcsize("<" + frames.INPUT_CODES))]
        computes = command.matches(frames.UPDATE, frames.SELF_TEST)

        low_byte = Signal(8)
        m.d.comb += [
            datapath.inputs.eq(_unpack(Cat(request), frames.INPUT_CODES, INPUTS)),
            datapath.state.eq(Mux(command == frames.UPDATE, state, 0)),
            datapath.load.begin.eq(~target.selected),
            datapath.load.word.eq(Cat(low_byte, target.data_in)),
        ]
        m.d.sync += datapath.start.eq(0)

        status = Cat(accepted, network_loaded, Const(0, frames.CHANGES_SHIFT - 2), changes)
        results = Cat(
            _pack(datapath.new_state, frames.STATE_CODES), _pack(datapath.outputs, frames.OUTPUT_CODES)
        )
        identity = Const(int.from_bytes(frames.IDENTITY + bytes([frames.VERSION]), "little"))
        payload = Mux(
            computes, results, Mux(command == frames.IDENTIFY, identity, _pack(state, frames.STATE_CODES))
        )
        reply_byte = Signal(8)
        m.d.sync += reply_byte.eq(
            Mux(accepted | (index == 0), Cat(status, payload).word_select(index[:6], 8), 0)
        )

        with m.If(target.received):
            m.d.sync += [index.eq(index + 1), low_byte.eq(target.data_in)]

        def move_on(last_index: Value | int, following: str) -> None:
            with m.If(target.received & (index == last_index)):
                m.d.sync += index.eq(0)
                m.next = following
            with m.If(~target.selected):
                m.next = "COMMAND"

        def of_command(size: Callable[[int], int], less: int) -> Value:
            return Array(size(n) - less if n in frames.PAYLOADS else 0 for n in range(8))[command]

        m.d.comb += checksum.data.eq(target.data_in)
        # States are named after the byte coming in, or after the byte that will go out next.
        with m.FSM():
            with m.State("COMMAND"):
                m.d.comb += [checksum.start.eq(1), checksum.valid.eq(target.received)]
                m.d.sync += [command.eq(target.data_in), index.eq(0)]
                with m.If(target.received):
                    with m.If(target.data_in.matches(*frames.PAYLOADS)):
                        m.next = "REQUEST"
                    with m.Else():
                        m.next = "IGNORE"
            with m.State("REQUEST"):
                m.d.comb += checksum.valid.eq(target.received)
                with m.If(target.received):
                    m.d.comb += datapath.load.write.eq((command == frames.LOAD_NETWORK) & index[0])
                    for position, byte in enumerate(request):
                        with m.If(index == position):
                            m.d.sync += byte.eq(target.data_in)
                move_on(of_command(frames.request_size, 2), "CHECK")
            with m.State("CHECK"):  # lasts one cycle
                acceptable = checksum.match_detected & (network_loaded | ~computes)
                m.d.comb += checksum.start.eq(1)
                m.d.sync += [accepted.eq(acceptable), datapath.start.eq(acceptable & computes)]
                m.next = "TURNAROUND"
            with m.State("TURNAROUND"):
                move_on(frames.TURNAROUND_BYTES - 2, "REPLY")
            with m.State("REPLY"):
                m.d.comb += [
                    target.data_out.eq(reply_byte),
                    checksum.data.eq(reply_byte),
                    checksum.valid.eq(target.received),
                ]
                move_on(of_command(frames.reply_size, frames.CRC_BYTES + 1), "CHECKSUM")
            with m.State("CHECKSUM"):  # and one more byte, while the last goes out
                m.d.comb += target.data_out.eq(Mux(index[2], 0, checksum.crc.word_select(index[:2], 8)))
                move_on(frames.CRC_BYTES, "COMPLETE")
            with m.State("COMPLETE"):
                with m.If(target.ended & accepted & command.matches(*frames.CHANGING_COMMANDS)):
                    m.d.sync += changes.eq(changes + 1)
                    with m.If(command == frames.LOAD_NETWORK):
                        m.d.comb += datapath.load.commit.eq(1)
                        m.d.sync += network_loaded.eq(1)
                    with m.Elif(command == frames.UPDATE):
                        m.d.sync += state.eq(datapath.new_state)
                    with m.Else():
                        m.d.sync += state.eq(_unpack(Cat(request), frames.STATE_CODES, STATE))
                move_on(0, "IGNORE")
            with m.State("IGNORE"):
                with m.If(~target.selected):
                    m.next = "COMMAND"
        return m


def _widths(codes: str) -> Iterator[int]:
    return (8 * struct.calcsize("<" + code) for code in codes)


def _unpack(payload: Value, codes: str, layout: data.StructLayout) -> Value:
    """The layout's fields out of little-endian bytes. Bits above a field's width are ignored."""
    starts = accumulate(_widths(codes), initial=0)
    return Cat(payload[start:][: field.width] for start, (_, field) in zip(starts, layout, strict=False))


def _pack(view: data.View, codes: str) -> Value:
    """The view's fields as little-endian bytes."""
    fields = (view[name] for name, _ in view.shape())
    return Cat(
        Cat(field, (field[-1] if field.shape().signed else Const(0)).replicate(width - len(field)))
        for field, width in zip(fields, _widths(codes), strict=True)
    )

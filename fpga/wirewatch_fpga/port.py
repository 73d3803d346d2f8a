"""The top level: the datapath behind the frames of wirewatch_core.spi_frames."""

from collections.abc import Callable
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import crc, data, wiring
from amaranth.lib.wiring import Out

from wirewatch_core import spi_frames as frames
from wirewatch_fpga.datapath import Datapath
from wirewatch_fpga.formats import INPUTS, STACK, STATE
from wirewatch_fpga.network_store import block_ram
from wirewatch_fpga.spi import SPI_PINS, SpiTarget

_WORD = frames.WORD_BYTES


class AcceleratorCore(wiring.Component):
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

        stack = Signal(STACK)
        networks_loaded, states_written = Signal(frames.STACK_COUNT), Signal(frames.STACK_COUNT)
        network_loaded = networks_loaded.bit_select(stack, 1)
        has_state = states_written.bit_select(stack, 1)  # until then it counts as zero, as a reset spares RAM
        m.submodules.states = states = block_ram(STATE, depth=frames.STACK_COUNT)
        state_writer, state_reader = states.write_port(), states.read_port()
        state = state_reader.data
        changes = Signal(range(frames.CHANGES_MASK + 1))

        command = Signal(range(max(frames.PAYLOADS) + 1))
        accepted = Signal()
        index = Signal(range(max(map(frames.request_size, frames.PAYLOADS))))
        request = [Signal(8, name=f"request{n}") for n in range(_WORD * len(INPUTS.members))]
        computes = command.matches(frames.UPDATE, frames.SELF_TEST)

        continues = Signal()
        low_byte = Signal(8)
        m.d.comb += [
            datapath.inputs.eq(_unpack(Cat(request), INPUTS)),
            datapath.stack.eq(stack),
            datapath.state.eq(Mux(continues, state, 0)),
            state_reader.addr.eq(stack),
            state_writer.addr.eq(stack),
            state_writer.data.eq(
                Mux(command == frames.UPDATE, datapath.new_state, _unpack(Cat(request), STATE))
            ),
            datapath.load.begin.eq(~target.selected),
            datapath.load.word.eq(Cat(low_byte, target.data_in)),
        ]
        m.d.sync += [datapath.start.eq(0), continues.eq(has_state & (command == frames.UPDATE))]

        status = Cat(accepted, network_loaded, Const(0, frames.CHANGES_SHIFT - 2), changes, Const(0, 24))
        results = Cat(_pack(datapath.new_state), _pack(datapath.outputs))
        identity = Cat(Const(frames.IDENTITY, 32), Const(frames.VERSION, 32))
        payload = Mux(computes, results, Mux(command == frames.IDENTIFY, identity, _pack(state)))
        reply_byte = Signal(8)
        has_payload = accepted & (has_state | (command != frames.READ_STATE))
        m.d.sync += reply_byte.eq(
            Mux(has_payload | (index == 0), Cat(status, payload).word_select(index[:6], 8), 0)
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
                code, number = target.data_in[: frames.STACK_SHIFT], target.data_in[frames.STACK_SHIFT :]
                m.d.sync += index.eq(1)
                with m.If(target.received):
                    m.d.sync += [command.eq(code), stack.eq(number)]
                    with m.If(code.matches(*frames.PAYLOADS) & (number < frames.STACK_COUNT)):
                        m.next = "REQUEST"
                    with m.Else():
                        m.next = "IGNORE"
            with m.State("REQUEST"):
                m.d.comb += checksum.valid.eq(target.received)
                with m.If(target.received):
                    m.d.comb += datapath.load.write.eq(
                        (command == frames.LOAD_NETWORK) & (index[:2] == 1) & (index != 1)
                    )
                    for position, byte in enumerate(request, _WORD):
                        with m.If(index == position):
                            m.d.sync += byte.eq(target.data_in)
                move_on(of_command(frames.request_size, 1), "CHECK")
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
                move_on(of_command(frames.reply_size, _WORD + 1), "CHECKSUM")
            with m.State("CHECKSUM"):  # and one more byte, while the last goes out
                m.d.comb += target.data_out.eq(Mux(index[2], 0, checksum.crc.word_select(index[:2], 8)))
                move_on(_WORD, "COMPLETE")
            with m.State("COMPLETE"):
                with m.If(target.ended & accepted & command.matches(*frames.CHANGING_COMMANDS)):
                    m.d.sync += changes.eq(changes + 1)
                    with m.If(command == frames.LOAD_NETWORK):
                        m.d.comb += datapath.load.commit.eq(1)
                        m.d.sync += network_loaded.eq(1)
                    with m.Else():
                        m.d.comb += state_writer.en.eq(1)
                        m.d.sync += has_state.eq(1)
                move_on(0, "IGNORE")
            with m.State("IGNORE"):
                with m.If(~target.selected):
                    m.next = "COMMAND"
        return m


def _unpack(payload: Value, layout: data.StructLayout) -> Value:
    """The layout's fields out of 32-bit words. Bits above a field's width are ignored."""
    return Cat(payload.word_select(number, 32)[: field.width] for number, (_, field) in enumerate(layout))


def _pack(view: data.View) -> Value:
    """The view's fields as 32-bit words."""
    fields = (view[name] for name, _ in view.shape())
    return Cat(
        Cat(field, (field[-1] if field.shape().signed else Const(0)).replicate(32 - len(field)))
        for field in fields
    )

"""Runs virtual boards on one accelerated clock."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

from wirewatch.firmware import board_files, build_image
from wirewatch_core import formats, layout
from wirewatch_core.settings import BoardSettings
from wirewatch_core.units import CMM_PER_MM
from wirewatch_sim.board import MastConditions, SpiPart, VirtualBoard, Wire
from wirewatch_sim.modems import DEFAULT_MODEL

_SET_ZERO = """
from wirewatch_device import storage
from wirewatch_device.sensors import rope
for channel, length_cmm in {lengths_cmm}.items():
    rope.set_zero(storage.load_settings({path!r}), channel, length_cmm)
"""


class SimulatedBoard(Protocol):
    def next_ms(self) -> int: ...

    def serve(self, end_ms: int) -> None: ...

    def pause(self, now_ms: int) -> None: ...

    def close(self) -> None: ...


class Simulation:
    """The clock stands still while a modem waits for the real broker and for the monitor's reply.

    Set `monitor_answers` to False while the monitor is stopped, or each message waits for it in vain.
    """

    def __init__(self, start_s: float) -> None:
        self.boards: list[SimulatedBoard] = []
        self.monitor_answers = True
        self._now_ms = round(start_s * 1000)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def clock(self) -> float:
        return self._now_ms / 1000

    def add_board(
        self,
        folder: Path,
        settings: dict,
        ca_pem: str,
        wire: Wire,
        *,
        fpga: SpiPart | None = None,
        bitstream: bytes | None = None,
        updates: Mapping[int, bytes] | None = None,
        other_wires: Mapping[int, Wire] | None = None,
        conditions: Mapping[str, Any] | None = None,
        modem: str = DEFAULT_MODEL,
    ) -> VirtualBoard:
        """Install the firmware on a new board and set its zeros from the wires. It boots with the next run.

        `wire` is the stack on channel 1, and `other_wires` are those on the others.
        """
        settings = {
            "version": formats.newest(formats.SETTINGS),
            "installed_s": self._now_ms // 1000,
        } | settings
        checked = BoardSettings(settings)
        board = VirtualBoard(
            folder,
            self._now_ms,
            wire,
            fpga=fpga,
            counts_per_mm=checked.stacks[0].counts_per_turn * 1000 / checked.stacks[0].drum_um,
            awaits_reply=lambda: self.monitor_answers,
            modem=modem,
        )
        board.conditions = MastConditions(**conditions or {})
        self.boards.append(board)
        wires = {1: wire, **(other_wires or {})}
        still = {channel: each(self.clock())._replace(vibration_mm=0) for channel, each in wires.items()}
        _attach_wires(
            board, {channel: partial(lambda state, _: state, state) for channel, state in still.items()}
        )
        board.write_files(board_files(build_image(bitstream), settings, ca_pem, updates))
        lengths_cmm = {
            stack.channel: round(still[stack.channel].displacement_mm * CMM_PER_MM)
            for stack in checked.stacks
        }
        board.execute(_SET_ZERO.format(path=layout.SETTINGS, lengths_cmm=lengths_cmm))
        _attach_wires(board, wires)
        return board

    def run(self, duration_s: float) -> None:
        """Always serving the board that is furthest behind keeps the clock from going back."""
        end_ms = self._now_ms + round(duration_s * 1000)
        while self.boards:
            board = min(self.boards, key=lambda each: each.next_ms())
            if board.next_ms() >= end_ms:
                break
            self._now_ms = board.next_ms()
            board.serve(end_ms)
        self._now_ms = end_ms
        for board in self.boards:
            board.pause(end_ms)

    def close(self) -> None:
        for board in self.boards:
            board.close()


def _attach_wires(board: VirtualBoard, wires: Mapping[int, Wire]) -> None:
    board.wire = wires[1]
    board.other_wires = {unit: wire for unit, wire in wires.items() if unit != 1}

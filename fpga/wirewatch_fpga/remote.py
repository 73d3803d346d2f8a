"""The generated Verilog as a live SPI device, for a virtual board to talk to."""

from contextlib import ExitStack
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from wirewatch_fpga.port import AcceleratorCore
from wirewatch_fpga.simulator import Simulator, to_verilog


class RemoteGateware:
    """Simulates the design under cocotb while the `with` block lasts. Its time stands still between calls."""

    def __init__(self, folder: Path, iverilog: Path) -> None:
        self._simulator = Simulator(iverilog, folder, to_verilog(AcceleratorCore()))
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._connection, far_end = Pipe()
        with far_end:
            handle = far_end.fileno()
            self._cleanup.enter_context(
                self._simulator.running("wirewatch_fpga.benches.pins.serve", handle, "run", [handle])
            )
        self._cleanup.enter_context(self._connection)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._cleanup.__exit__(*exception)

    def reset(self) -> None:
        self._ask("reset")

    def select(self, selected: bool) -> None:
        self._ask("select", selected)

    def transfer(self, data: bytes) -> bytes:
        return self._ask("transfer", data)

    def _ask(self, *request: Any) -> Any:
        self._connection.send(request)
        return self._connection.recv()

"""A virtual board whose USB cable is plugged in, so that MicroPython's own REPL answers on a pty."""

import os
import select
import subprocess
import threading
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wirewatch_core import layout
from wirewatch_sim.board import VirtualBoard, Wire, start_interpreter
from wirewatch_sim.simulation import Simulation

_POLL_S = 0.01


class _StoppedError(Exception):
    """Ends a run while the board waits for a key."""


class PluggedBoard(VirtualBoard):
    """As with USB, `port` hangs up at each reset and then comes back. Time stands still at the prompt."""

    def __init__(self, folder: Path, now_ms: int, wire: Wire, **options: Any) -> None:
        super().__init__(folder, now_ms, wire, **options)
        self.port = folder / "port"
        self._terminal: int | None = None
        self._stopping = threading.Event()

    @contextmanager
    def running(self, simulation: Simulation, goes_on: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Run the simulation on a thread while it `goes_on`, at up to a hundred times real time."""

        def run() -> None:
            with suppress(_StoppedError):
                while not self._stopping.is_set() and goes_on():
                    simulation.run(1)
                    time.sleep(_POLL_S)

        while not self._terminal:
            simulation.run(1)
        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join()
            self._stopping.clear()

    def _await_request(self) -> None:
        while not select.select([self._incoming], [], [], _POLL_S)[0]:
            if self._stopping.is_set():
                raise _StoppedError

    def _launch(self, setup: dict[str, Any]) -> subprocess.Popen:
        if setup["program"] != layout.MAIN:
            return super()._launch(setup)
        board_end, self._terminal = os.openpty()  # held open, or the board would see a hang-up
        tty.setraw(self._terminal)
        process = start_interpreter(setup | {"is_plugged_in": True}, board_end, board_end, "-i")
        os.close(board_end)
        self.port.symlink_to(os.ttyname(self._terminal))
        return process

    def _stop(self, ending: str, off_ms: int) -> None:
        super()._stop(ending, off_ms)
        if self._terminal:
            self.port.unlink()
            os.close(self._terminal)
            self._terminal = None

"""A simulated mast on which to practise a pilot: old logs, a blank board on a port, and a crew's phone."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import polars as pl

from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch.errors import InputError, SetupError
from wirewatch.sites import sites_frame
from wirewatch.tables import write_table
from wirewatch_sim.board import WireState
from wirewatch_sim.console import PluggedBoard
from wirewatch_sim.fpga import Fpga, blank_bitstream
from wirewatch_sim.line.line import simulate
from wirewatch_sim.line.scenario import Fault, Scenario
from wirewatch_sim.simulation import Simulation

BOARD = "mast-1"
LOGGED_DAYS = 60
ACTIONS = {
    "pull": "pull the encoder's rope 10 cm out, and ease it back",
    "measure": "measure from the pulley to the weights with a tape",
    "break": "break the wire, so that the weights fall to the ground",
    "repair": "repair the wire",
}

_SCENARIO = Scenario.year(
    devices=2,
    start=date(2024, 4, 1),
    training_days=14,
    watch_days=LOGGED_DAYS - 7,
    period_s=30,
    new_wires=0,
    glitches=False,
)
_STEP_S = _SCENARIO.start_s + 20 * DAY_S + 22 * HOUR_S
_JAM_S = _SCENARIO.start_s + 25 * DAY_S + 5 * HOUR_S
_OLD_FAULTS = [
    Fault("t1a-c", "step", _STEP_S, _STEP_S + 2 * DAY_S, size_mm=110),
    Fault("t1a-m", "jam", _JAM_S, _JAM_S + 2 * DAY_S),
]
_LOGGER_PERIOD_S = 5 * MINUTE_S
_PULL_MM = 100
_PULL_S = 2
_LONGEST_CATCH_UP_S = 2  # the board's time stands still at its prompt, and must not race afterwards


class _RealTimeBoard(PluggedBoard):
    _due_s = 0.0

    def wait_for_next_second(self) -> bool:
        self._due_s = max(self._due_s + 1, time.monotonic() - _LONGEST_CATCH_UP_S)
        time.sleep(max(0, self._due_s - time.monotonic()))
        self._has_wire = False  # so that the sensors see at once what the user has done
        return True


class PracticeMast:
    """Its weather is always the same. It is moved by whole days, so that the logs end now."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._line = simulate(_SCENARIO, _OLD_FAULTS)
        self.sites = {
            device: replace(site, line="Practice", km=12.3, mast="1", board=BOARD, channel=channel)
            for channel, (device, site) in enumerate(self._line.sites.items(), 1)
        }
        self._start_s = int(time.time())
        self._shift_s = (self._start_s // DAY_S - LOGGED_DAYS) * DAY_S - _SCENARIO.start_s
        self._simulation = Simulation(self._start_s)
        self._pull_starts_s = dict.fromkeys(self.sites, 0.0)
        self._broken: set[str] = set()

    def write_files(self) -> None:
        """A SITES table, a file for each stack as a simple logger writes it, and a bitstream for `flash`."""
        write_table(sites_frame(self.sites.values()), self._folder / "logs" / "sites.csv")
        for device, rows in self._line.readings(_SCENARIO.start_s, self._start_s - self._shift_s).items():
            rows = rows[rows["time_s"] % _LOGGER_PERIOD_S == 0]
            log = {
                "Time (UTC)": pl.from_epoch(pl.Series(rows["time_s"] + self._shift_s)).dt.strftime("%F %R"),
                "Temperature (°C)": rows["temperature_c"],
                "a value (mm)": rows["displacement_mm"],
            }
            write_table(pl.DataFrame(log), self._folder / "logs" / f"{device}.csv", decimals=1)
        (self._folder / "bitstream.bin").write_bytes(blank_bitstream())

    @contextmanager
    def plugged_in(self) -> Iterator[Path]:
        """Run a blank board at the speed of real time, and give its port."""
        first, *others = (partial(self._wire, device) for device in self.sites)
        board = _RealTimeBoard(
            self._folder / "board", self._start_s * 1000, first, fpga=Fpga(), awaits_reply=lambda: False
        )
        board.other_wires = dict(enumerate(others, 2))
        self._simulation.boards.append(board)
        with self._simulation, board.running(self._simulation, board.wait_for_next_second):
            yield board.port

    def act(self, typed: str) -> str:
        """Do what a line such as `pull t1a-c` says, and return what happened."""
        action, _, device = " ".join(typed.lower().split()).partition(" ")
        if action not in ACTIONS or device not in self.sites:
            raise InputError(f"type one of {', '.join(ACTIONS)}, and then {' or '.join(self.sites)}")
        now_s = self._simulation.clock()
        match action:
            case "pull":
                self._pull_starts_s[device] = now_s + _PULL_S  # by then the check has read its first count
                return f"You pull the rope of {device} out, and ease it back."
            case "measure":
                return f"The tape shows {self._wire(device, now_s).displacement_mm:.0f} mm."
            case "break":
                self._broken.add(device)
                return f"The wire breaks. The weights of {device} fall to the ground."
            case _:
                self._broken.discard(device)
                return f"The weights of {device} hang normally."

    def _wire(self, device: str, time_s: float) -> WireState:
        readings = self._line.traces[device].readings
        row = int(time_s - self._shift_s - readings["time_s"][0]) // _SCENARIO.period_s
        state = WireState(*(float(readings[min(row, len(readings) - 1)][name]) for name in WireState._fields))
        if device in self._broken:
            return state._replace(displacement_mm=self.sites[device].max_length_mm or 0)
        is_pulled = 0 <= self._simulation.clock() - self._pull_starts_s[device] < _PULL_S
        return state._replace(displacement_mm=state.displacement_mm + _PULL_MM * is_pulled)


@contextmanager
def crew_phone(port: int, show: Callable[[str], None]) -> Iterator[str]:
    """A webhook on this computer that shows each notification. Gives its address."""

    class NotificationPrinter(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            show(f"The crew's phone shows: {notification['title']}\n{notification['message']}")
            self.send_response(HTTPStatus.NO_CONTENT)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = HTTPServer(("127.0.0.1", port), NotificationPrinter)
    except OSError as error:
        raise SetupError(f"cannot use port {port}: {error.strerror}. Choose another with --port.") from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

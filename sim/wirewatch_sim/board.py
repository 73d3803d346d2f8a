"""The virtual board: real MicroPython on real littlefs, with doubles in the place of the hardware.

Each boot is a process of its own, so a power cut is a real kill and only the flash image survives it.
"""

import json
import os
import select
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from wirewatch.errors import SetupError
from wirewatch.tools import find_tool
from wirewatch_core import layout
from wirewatch_device import pins
from wirewatch_sim.modems import DEFAULT_MODEL, MODELS
from wirewatch_sim.sensors import floating_level

FLASH_BLOCKS = 352  # the 1408 kB that the RPI_PICO build leaves for files
# An RP2040 has about 210 kB free, and the doubles take 40. Objects here are up to twice their size there.
# So this size says nothing about a board. `make chip` measures the heap, also with four stacks.
HEAP_KB = 360
WIRE_STEP_MS = 10_000

_OLDEST_MICROPYTHON = (1, 28)
_BLOCK_BYTES = 4096
_DOUBLES = Path(__file__).with_name("micropython-doubles")
_WIRE_STEPS_AHEAD = 30
_RESET_MS = 500
_HUNG_AFTER_WALL_S = 120
_FOREVER_MS = 1 << 60
_MODEM_PINS = (pins.MODEM_SUPPLY, pins.MODEM_POWER_KEY, pins.MODEM_DTR)

_INSTALL = """
import os
for number, path in enumerate({paths!r}):
    for end in range(1, len(path)):
        if path[end] == "/":
            try:
                os.mkdir(path[:end])
            except OSError:
                pass
    with open(f"/shared/{{number}}", "rb") as source, open(path, "wb") as target:
        while chunk := source.read(1024):
            target.write(chunk)
"""
_MOUNT_FIRMWARE = f"""
def mount_firmware(names={{"__name__": "boot"}}):
    import os
    if {layout.BOOT_STATE[1:]!r} in os.listdir("/"):
        exec(open({layout.MAIN!r}).read(), names)
        names["BootProgram"]().mount()
mount_firmware()
"""


class WireState(NamedTuple):
    temperature_c: float
    humidity_pct: float
    displacement_mm: float
    vibration_mm: float

    def as_sensed(self, counts_per_mm: float) -> list[float]:
        """In the form that wirewatch_sim.sensors takes."""
        scale = counts_per_mm * 1024
        lengths = [round(length_mm * scale) for length_mm in (self.displacement_mm, self.vibration_mm)]
        return [float(self.temperature_c), float(self.humidity_pct), *lengths]


Wire = Callable[[float], WireState]


class SpiPart(Protocol):
    pins: set[int]

    def set_pin(self, gpio: int, level: int) -> None: ...

    def get_pin(self, gpio: int) -> int: ...

    def transfer(self, sck_gpio: int, data: bytes) -> bytes: ...

    def reset(self) -> None: ...


@dataclass
class MastConditions:
    """Change these at any time. Only a Modbus encoder can be seen to fail."""

    supply_mv: int = 12_600
    sht30: Literal["absent", "bad CRC"] | None = None
    encoder: Literal["absent", "bad CRC"] | None = None
    failing_units: tuple[int, ...] = (1, 2, 3, 4)  # the encoders that have that fault
    modbus_parity: Literal["none", "even", "odd"] = "none"
    low_word_first: bool = False
    answer_ms: int = 0  # how long an encoder takes to begin its reply
    pull_down_ohms: tuple[int | None, int | None] = (4700, 4700)  # on GPIO4 and GPIO5


@dataclass
class Boot:
    """`ending` is power, brown-out, watchdog or reset, or for `execute` also finished or failed."""

    start_ms: int
    end_ms: int
    ending: str | None = None


class BoardError(Exception):
    """The program on the board failed or hung."""


class VirtualBoard:
    """A Simulation calls `next_ms` and `serve`. The other methods are for use between its runs."""

    def __init__(
        self,
        folder: Path,
        now_ms: int,
        wire: Wire,
        *,
        fpga: SpiPart | None = None,
        counts_per_mm: float = 4096 / 200,
        awaits_reply: Callable[[], bool] = lambda: True,
        modem: str = DEFAULT_MODEL,
    ) -> None:
        self.wire = wire  # the air, and the encoder that is incremental or Modbus unit 1
        self.other_wires: dict[int, Wire] = {}  # by Modbus unit, from 2 to 4
        self.conditions = MastConditions()
        self.modem = MODELS[modem](awaits_reply, lambda: self._stop("brown-out", _RESET_MS))
        self.boots: list[Boot] = []
        self.last_execution: Boot | None = None
        self.erases: Counter[int] = Counter()
        self.formats = self.lost_uart_bytes = 0
        self.boot_ticks_ms = 0  # raise it to bring the wrap of the tick counter nearer
        self.image = folder / "flash.bin"
        self.console = folder / "console.log"
        self.shared = folder / "shared"  # programs see it as /shared
        self.shared.mkdir(parents=True, exist_ok=True)
        if not self.image.exists():
            self.image.write_bytes(b"\xff" * FLASH_BLOCKS * _BLOCK_BYTES)
        self.console.touch()

        self._fpga = fpga
        self._counts_per_mm = counts_per_mm
        self._now_ms = self._power_at_ms = now_ms
        self._process: subprocess.Popen | None = None
        self._request: tuple[int, list[list]] | None = None
        self._changes: dict[str, Any] = {}
        self._sent_conditions = MastConditions()
        self._wire_end_ms = 0
        self._has_wire = False
        self._cut_off_ms = 0

    def cut_power(self, off_s: float = 1, *, at_write: int = 0) -> None:
        """Cut now, or in the middle of the given flash write or erase from now, counting from 1.

        The count goes on through a reset or the watchdog.
        """
        self._cut_off_ms = round(off_s * 1000)
        if at_write:
            self._changes["cut_at_write"] = at_write
        else:
            self._stop("power", self._cut_off_ms)

    def interrupt(self) -> None:
        """Press Ctrl-C."""
        self._changes["interrupt"] = True

    def disturb_sht30(self, kind: Literal["heater on", "stuck bus", "one bad CRC", "frozen driver"]) -> None:
        self._changes["disturb_sht30"] = kind

    def write_files(self, files: dict[str, bytes]) -> None:
        for number, contents in enumerate(files.values()):
            (self.shared / str(number)).write_bytes(contents)
        self.execute(_INSTALL.format(paths=list(files)), mounts=False)
        shutil.rmtree(self.shared)
        self.shared.mkdir()

    def execute(self, program: str, *, mounts: bool = True) -> str:
        """Boot into this program in the place of /main.py, and return what it prints.

        If the board has been flashed, the program can import its firmware.
        Its time is its own: afterwards the board starts again from the moment of the call.
        """
        self._stop("power", 0)
        resume_ms, printed_before = self._power_at_ms, self.console.stat().st_size
        (self.shared / "program.py").write_text((_MOUNT_FIRMWARE if mounts else "") + program)
        self._boot("/shared/program.py")
        while self._process:
            self.next_ms()
            self.serve(_FOREVER_MS)
        self._now_ms = self._power_at_ms = resume_ms
        self._wire_end_ms = 0
        printed = self.console.read_bytes()[printed_before:].decode(errors="replace")
        self.last_execution = self.boots.pop()
        if self.last_execution.ending == "failed":
            raise BoardError(printed)
        return printed

    def next_ms(self) -> int:
        """Let the firmware run until it needs something, and return the time of that."""
        if not self._process:
            return self._power_at_ms
        if not self._request:
            self._await_request()
            size = int.from_bytes(self._incoming.read(4))
            if not size:
                raise BoardError(f"MicroPython has ended:\n{self.console.read_text()[-2000:]}")
            self._request = json.loads(self._incoming.read(size))
        assert self._request
        return self._request[0]

    def serve(self, end_ms: int) -> None:
        """Answer the firmware, and let it go on to `end_ms` at most."""
        if not self._request:
            self._boot(layout.MAIN)
            return
        (self._now_ms, events), self._request = self._request, None
        self.boots[-1].end_ms = self._now_ms
        self.modem.advance(self._now_ms)
        answer = None
        for name, *arguments in events:
            if self._process:
                answer = self._handle(name, arguments)
        if not self._process:
            return

        changes, self._changes = self._changes, {}
        if not self._has_wire or self._now_ms >= self._wire_end_ms:
            changes["wire"] = self._wire_states(end_ms)
        if self.conditions != self._sent_conditions:
            changes["conditions"] = asdict(self.conditions)
            self._sent_conditions = MastConditions(**changes["conditions"])
        if output := self.modem.take_output():
            changes["modem"] = output.hex()
        changes["answer"] = answer
        changes["next_exchange_ms"] = min(end_ms, self._wire_end_ms, self.modem.next_event_ms or _FOREVER_MS)
        message = json.dumps(changes).encode()
        self._outgoing.write(len(message).to_bytes(4) + message)
        self._outgoing.flush()

    def pause(self, now_ms: int) -> None:
        """The simulation's run has ended at this time."""
        self._now_ms = now_ms
        self._power_at_ms = max(self._power_at_ms, now_ms)
        if self._process:
            self.boots[-1].end_ms = now_ms
            self.modem.advance(now_ms)

    def close(self) -> None:
        self._stop("power", 0)

    def _handle(self, name: str, arguments: list) -> Any:
        match name, arguments:
            case "uart", [digits]:
                self.modem.write(bytes.fromhex(digits))
            case "pin", [gpio, level] if gpio in _MODEM_PINS:
                self.modem.set_pin(gpio, level)
            case "pin", [gpio, level] if self._fpga:
                self._fpga.set_pin(gpio, level)
            case "get", [gpio] if self._fpga:
                return self._fpga.get_pin(gpio)
            case "transfer", [gpio, digits]:
                data = bytes.fromhex(digits)
                return (self._fpga.transfer(gpio, data) if self._fpga else bytes(len(data))).hex()
            case "erase", [block]:
                self.erases[block] += 1
            case "lost", [count]:
                self.lost_uart_bytes += count
            case "format", []:
                self.formats += 1
            case "reset", [ending, writes_to_cut]:
                if writes_to_cut > 0:
                    self._changes.setdefault("cut_at_write", writes_to_cut)
                self._stop(ending, _RESET_MS)
            case "stop", [ending]:
                self._stop(ending, self._cut_off_ms if ending == "power" else _RESET_MS)
        return None

    def _wire_states(self, end_ms: int) -> tuple[int, list[list]]:
        """From now on, but not past the end of the run, after which the caller may change the wire."""
        first_ms = self._now_ms // WIRE_STEP_MS * WIRE_STEP_MS
        times_ms = range(first_ms, min(end_ms, first_ms + _WIRE_STEPS_AHEAD * WIRE_STEP_MS), WIRE_STEP_MS)
        self._wire_end_ms = times_ms[-1] + WIRE_STEP_MS
        self._has_wire = True
        states = [self._sensed(ms / 1000) for ms in times_ms]
        # Always as many, so that the double's share of the heap stays the same and a leak stands out.
        return first_ms, states + states[-1:] * (_WIRE_STEPS_AHEAD - len(states))

    def _sensed(self, time_s: float) -> list:
        state: list = self.wire(time_s).as_sensed(self._counts_per_mm)
        for unit in range(2, max(self.other_wires, default=1) + 1):
            wire = self.other_wires.get(unit)
            state += wire(time_s).as_sensed(self._counts_per_mm)[2:] if wire else [None, None]
        return state

    def _boot(self, program: str) -> None:
        self._now_ms = self._power_at_ms
        after_watchdog = bool(self.boots) and self.boots[-1].ending in ("watchdog", "reset")
        self.boots.append(Boot(self._now_ms, self._now_ms))
        self._has_wire = False
        self._sent_conditions = MastConditions(**asdict(self.conditions))
        board_reads, host_writes = os.pipe()
        host_reads, board_writes = os.pipe()
        setup = {
            "incoming": board_reads,
            "outgoing": board_writes,
            "now_ms": self._now_ms,
            "ticks_ms": self.boot_ticks_ms,
            "image": str(self.image),
            "shared": str(self.shared),
            "program": program,
            "after_watchdog": after_watchdog,
            "conditions": asdict(self.conditions),
            "wire_step_ms": WIRE_STEP_MS,
            "wiring": {
                "modem": _MODEM_PINS,
                "fpga": sorted(self._fpga.pins) if self._fpga else [],
                "sht30_clock": pins.SHT30_SCL,
                "rs485_drive": pins.RS485_DRIVE,
                "pulled_down": (pins.MODEM_SUPPLY, pins.RS485_DRIVE),
            },
        }
        self._process = self._launch(setup)
        os.close(board_reads)
        os.close(board_writes)
        self._incoming = os.fdopen(host_reads, "rb")
        self._outgoing = os.fdopen(host_writes, "wb")

    def _await_request(self) -> None:
        if not select.select([self._incoming], [], [], _HUNG_AFTER_WALL_S)[0]:
            raise BoardError(f"the firmware hangs without ever waiting; see {self.console}")

    def _launch(self, setup: dict[str, Any]) -> subprocess.Popen:
        with self.console.open("ab") as console:
            return start_interpreter(setup, subprocess.DEVNULL, console.fileno())

    def _stop(self, ending: str, off_ms: int) -> None:
        self._power_at_ms = self._now_ms + off_ms
        if not self._process:
            return
        self._process.kill()
        self._process.wait()
        self._incoming.close()
        self._outgoing.close()
        self._process = self._request = None
        self.boots[-1].ending = ending
        floats_high = ending != "power" and floating_level(asdict(self.conditions), pins.MODEM_SUPPLY, False)
        for gpio in _MODEM_PINS:
            self.modem.set_pin(gpio, int(floats_high and gpio == pins.MODEM_SUPPLY))
        if self._fpga:
            self._fpga.reset()


def find_interpreter() -> Path:
    path = find_tool("micropython")
    _check_version(path)
    return path


@cache
def _check_version(path: Path) -> None:
    command = [str(path), "-c", "import sys; print(*sys.implementation.version[:2])"]
    version = tuple(map(int, subprocess.run(command, capture_output=True, check=True).stdout.split()))
    if version < _OLDEST_MICROPYTHON:
        found, oldest = ("{}.{}".format(*numbers) for numbers in (version, _OLDEST_MICROPYTHON))
        raise SetupError(
            f"{path} is MicroPython {found}, but the virtual board needs {oldest} or later. "
            "Take it off PATH, and a later one is fetched."
        )


def start_interpreter(setup: dict[str, Any], keys: int, screen: int, *options: str) -> subprocess.Popen:
    command = [find_interpreter(), "-X", f"heapsize={HEAP_KB}K", *options, _DOUBLES / "power_on.py"]
    return subprocess.Popen(
        [str(word) for word in command],
        env={"WIREWATCH_BOARD": json.dumps(setup), "MICROPYPATH": f".frozen:{_DOUBLES.parent}"},
        stdin=keys,
        stdout=screen,
        stderr=screen,
        pass_fds=(setup["incoming"], setup["outgoing"]),
        process_group=0,  # the user's Ctrl-C is for the simulator, not for the board
    )

"""The soak: the real firmware, broker, monitor and database, with every field fault at random."""

import logging
import math
import random
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
import numpy as np
from tqdm import tqdm

from wirewatch.durations import DAY_S, HOUR_S, YEAR_S
from wirewatch.flash.enrolment import enrolment_settings
from wirewatch.model import StackModel
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.service import Monitor
from wirewatch.readings import READING
from wirewatch.sites import Site
from wirewatch.training import train
from wirewatch_core import parameters
from wirewatch_sim.board import WireState
from wirewatch_sim.fpga import Fpga, FpgaFault
from wirewatch_sim.modems import MODELS
from wirewatch_sim.simulation import Simulation
from wirewatch_sim.soak_checks import Check, check_soak
from wirewatch_sim.soak_updates import BITSTREAM, UPDATES, SoakUpdate, UpdateOutcome

START_S = 1_800_000_000
SITE = Site(device="soak", pulley_ratio=2, anchor_distance_m=900, min_length_mm=900, min_temperature_c=-20)

# No reset comes in this last part, so that the ticks wrap in a 30-day run and a leak has time to show.
_SHARE_WITHOUT_RESETS = 0.44
_FAULT_EVERY_S = HOUR_S
_RECOVERY_S = 4 * HOUR_S
_UPDATES_A_DAY = 0.6
_UPDATE_TIMEOUT_S = DAY_S
_APN, _SIM_PIN = "soak.example", "0420"


def temperature_c(time_s: Any) -> Any:
    """A triangle wave of 0.01 K in 10 s, so that a reading's temperature shows whether its time is true."""
    return abs((time_s - START_S) % DAY_S - DAY_S / 2) / 1000 - 5


def _trained_model() -> StackModel:
    readings = np.zeros(3 * DAY_S // 30, READING)
    readings["time_s"] = np.arange(START_S - 3 * DAY_S, START_S, 30)
    readings["temperature_c"] = temperature_c(readings["time_s"])
    noise_mm = np.random.default_rng(0).normal(size=len(readings))
    readings["displacement_mm"] = SITE.length_mm(readings["temperature_c"]) + noise_mm
    readings["vibration_mm"] = 0.5
    return train({SITE.device: readings}, {SITE.device: SITE}).models[SITE.device]


class Soak:
    """A context manager. `injected` counts the faults by kind."""

    def __init__(self, folder: Path, seed: int, encoder: str, modem: str) -> None:
        self.injected: Counter[str] = Counter()
        self._random = random.Random(seed)
        self._model = _trained_model()
        self._shipped_version = 0
        self._repairs: dict[str, tuple[float, Callable[[], object]]] = {}
        self._outcomes: list[UpdateOutcome] = []
        self._updating_s = 0.0  # the plan of faults stands still during an update
        self._kinds_left: list[str] = []
        self._shift_mm = 0.0
        self._port = 0
        self._fpga = Fpga()
        self._folder, self._encoder, self._modem = folder, encoder, modem

    def __enter__(self) -> "Soak":
        with ExitStack() as stack:
            self.simulation = stack.enter_context(Simulation(START_S))
            depot = Depot(self._folder / "depot", clock=self.simulation.clock, create=True)
            self.depot = stack.enter_context(depot)
            self._monitor_stack = stack.enter_context(ExitStack())
            depot.set_policy(by="soak", train_automatically=False)
            depot.sites.import_({SITE.device: SITE}, by="soak")
            self._start_monitor()
            enrolment = depot.boards.enrol(SITE.device, by="soak")
            self._port = enrolment.port
            self.board = self.simulation.add_board(
                self._folder / "board",
                enrolment_settings(enrolment) | {"encoder": self._encoder, "apn": _APN, "sim_pin": _SIM_PIN},
                enrolment.ca_pem or "",
                self._wire,
                fpga=self._fpga,
                bitstream=BITSTREAM,
                modem=self._modem,
            )
            self.board.modem.known_apns, self.board.modem.sim.pin = {_APN}, _SIM_PIN
            self.board.modem.mqtt.published = []
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, days: float, power_cuts: int, show_day: Callable[[float], object]) -> list[Check]:
        resets_end_s = days * DAY_S * (1 - _SHARE_WITHOUT_RESETS)
        draw = self._random.uniform
        events = [(draw(0, resets_end_s), self._cut_power) for _ in range(power_cuts)]
        for _ in range(math.ceil(days * DAY_S / _FAULT_EVERY_S)):
            at_s = draw(0, days * DAY_S)
            events.append((at_s, partial(self._inject, may_reset=at_s < resets_end_s)))
        for number in range(max(2, round(days * _UPDATES_A_DAY))):
            events.append((draw(0, resets_end_s), partial(self._update, UPDATES[number % len(UPDATES)])))
        events.append((days * DAY_S, lambda: None))
        for at_s, event in sorted(events, key=lambda event: event[0]):
            self._run_until(START_S + self._updating_s + at_s)
            event()
            show_day(at_s / DAY_S)

        self._await_repairs()
        self.simulation.run(_RECOVERY_S)
        published = self.board.modem.mqtt.published
        assert published is not None
        for _ in range(100):  # stop just after an upload, so that nothing is left waiting its turn
            count = len(published)
            self.simulation.run(7)
            if any(topic.endswith("readings") for _, topic, _ in published[count:]):
                break
        self.simulation.run(5)
        self._monitor.catch_up()
        stored = self.depot.history.readings(self.depot.sites.of_device(SITE.device).id)
        return check_soak(
            self.board,
            stored,
            self.injected,
            power_cuts,
            self._shipped_version,
            self._outcomes,
            temperature_c,
        )

    def _run_until(self, end_s: float) -> None:
        for kind, (repair_s, repair) in sorted(self._repairs.items(), key=lambda entry: entry[1][0]):
            if repair_s <= end_s:
                self.simulation.run(max(0, repair_s - self.simulation.clock()))
                del self._repairs[kind]
                repair()
        self.simulation.run(max(0, end_s - self.simulation.clock()))

    def _await_repairs(self) -> None:
        self._run_until(max([self.simulation.clock(), *(end_s for end_s, _ in self._repairs.values())]))

    def _await_power(self) -> None:
        while not self.board.boots or self.board.boots[-1].ending:
            self.simulation.run(5)

    def _await_reset(self, boot_count: int) -> None:
        for _ in range(600):
            self.simulation.run(5)
            if len(self.board.boots) > boot_count:
                return

    def _cut_power(self) -> None:
        board, draw = self.board, self._random
        self._await_power()
        board.boot_ticks_ms = 2**30 - draw.randrange(1, 2_000_000)
        at_write = draw.choice((0, draw.randint(1, 12)))
        self.injected["power cut in a flash write" if at_write else "power cut"] += 1
        cuts_before = sum(boot.ending == "power" for boot in board.boots)
        board.cut_power(draw.choice((0.1, 5, 200)), at_write=at_write)
        while sum(boot.ending == "power" for boot in board.boots) == cuts_before:
            boot_count = len(board.boots)
            self._await_reset(boot_count)
            if len(board.boots) == boot_count:
                raise click.ClickException("the firmware has stopped writing to flash")
            if board.boots[boot_count - 1].ending != "power":  # a brown-out came first
                board.cut_power(at_write=at_write)

    def _inject(self, may_reset: bool) -> None:
        """Each kind comes once before any comes again, so that even a short run meets every kind."""
        board, draw = self.board, self._random
        faults, conditions = board.modem.faults, board.conditions
        lasting: dict[str, tuple[object, str, object]] = {
            "no coverage": (faults, "no_coverage", True),
            "GSM only": (faults, "only_gsm", True),
            "no SIM": (faults, "no_sim", True),
            "unsolicited lines": (faults, "chatter", True),
            "lost bytes": (faults, "lost_share", draw.uniform(0.01, 0.2)),
            "late acknowledgements": (faults, "late_s", draw.uniform(5, 120)),
            "repeated acknowledgements": (faults, "twice", True),
            "150 s modem wait": (faults, "activation_s", 149),
            "bad network time": (faults, "network_error_s", draw.choice((None, -HOUR_S, 53 * YEAR_S))),
            "SHT30 fails": (conditions, "sht30", draw.choice(("absent", "bad CRC"))),
            "low supply": (conditions, "supply_mv", 11_000),
            "FPGA fails": (self._fpga, "fault", draw.choice(list(FpgaFault))),
        }
        passing: dict[str, Callable[[], object]] = {
            "mute modem": partial(setattr, faults, "mute", True),
            "modem opens nothing": partial(setattr, faults, "opens_nothing", True),
            "context on cid 9": partial(setattr, faults, "context_on_cid_9", True),
            "modem restarts": board.modem.restart,
            "link drops": partial(board.modem.mqtt.drop, draw.choice((None, 1, 7))),
            "SHT30 heater on": partial(board.disturb_sht30, "heater on"),
            "SHT30 stuck bus": partial(board.disturb_sht30, "stuck bus"),
            "sudden movement": self._move,
            "monitor and broker down": self._stop_monitor,
            "parameter update": self._ship,
        }
        resetting: dict[str, Callable[[], object]] = {
            "brown-outs": partial(setattr, faults, "brownouts", draw.randint(1, 3)),
            "frozen task": self._freeze,
        }
        kinds = lasting.keys() | passing.keys() | (resetting.keys() if may_reset else set())
        self._kinds_left = [kind for kind in self._kinds_left if kind in kinds] or [
            *draw.sample(sorted(lasting | passing), len(lasting | passing)),
            *sorted(kinds & resetting.keys()),
        ]
        kind = self._kinds_left.pop()
        if kind in self._repairs:
            return
        self.injected[kind] += 1
        if kind in lasting:
            part, name, value = lasting[kind]
            self._repair_later(kind, partial(setattr, part, name, getattr(part, name)))
            setattr(part, name, value)
        else:
            (passing | resetting)[kind]()

    def _repair_later(self, kind: str, repair: Callable[[], object]) -> None:
        self._repairs[kind] = (self.simulation.clock() + self._random.uniform(600, 3 * HOUR_S), repair)

    def _freeze(self) -> None:
        self._await_power()
        self.board.disturb_sht30("frozen driver")
        self._await_reset(len(self.board.boots))

    def _move(self) -> None:
        self._shift_mm = 600 - self._shift_mm

    def _ship(self) -> None:
        running = parameters.decode(self._model.block)
        running.settings[parameters.REFERENCE_LENGTH] += 1
        block = parameters.encode(running.settings, running.network)
        self._model = StackModel.model_validate(self._model.model_dump() | {"block": block})
        self.depot.models.ship(self.depot.models.add({SITE.device: self._model}, by="soak"), by="soak")
        self._shipped_version = self._model.version
        if "monitor and broker down" not in self._repairs:
            self._monitor.catch_up()

    def _update(self, update: SoakUpdate) -> None:
        """Lasting faults end first, since they could rightly fail a good update's trial. Others follow."""
        board, started_s = self.board, self.simulation.clock()
        self._await_repairs()
        board.modem.faults.brownouts = 0
        self.injected[f"firmware update: {update.name}"] += 1
        first_boot, crashes = len(board.boots) - 1, board.console.read_text().count("Traceback")
        image = update.image(self._random)
        number = self.depot.updates.send_firmware(image, by="soak")
        self._monitor.catch_up()
        interruptions: list[Callable[[], None]] = [self._cut_power, partial(board.modem.mqtt.drop, 1)]
        while self.simulation.clock() < started_s + _UPDATE_TIMEOUT_S:
            [delivery] = self.depot.shipments.get(number).deliveries
            if delivery.state != "sent" and not (update.passes_trial and delivery.state == "confirmed"):
                break
            if delivery.progress and interruptions:
                interruptions.pop(self._random.randrange(len(interruptions)))()
            self.simulation.run(5 if interruptions else 60)
        resets = sum(boot.ending == "watchdog" for boot in board.boots[first_boot:])
        crashes = board.console.read_text().count("Traceback") - crashes
        self._outcomes.append(
            UpdateOutcome(update, image.id, delivery.state, delivery.detail, resets, crashes)
        )
        self._updating_s += self.simulation.clock() - started_s

    def _start_monitor(self) -> None:
        self._monitor = self._monitor_stack.enter_context(Monitor(self.depot, BrokerOptions(port=self._port)))

    def _stop_monitor(self) -> None:
        def repair() -> None:
            self._start_monitor()
            self.board.modem.faults.unreachable_broker = False

        self._monitor_stack.close()
        self.board.modem.faults.unreachable_broker = True  # another program may take the port meanwhile
        self._repair_later("monitor and broker down", repair)

    def _wire(self, time_s: float) -> WireState:
        air_c = temperature_c(time_s)
        return WireState(air_c, 70, SITE.length_mm(air_c) + self._shift_mm, 8 if time_s % 900 < 40 else 0.5)


def _soak(
    modem: str, bar_line: int, *, days: float, power_cuts: int, encoder: str, seed: int
) -> tuple[Counter[str], list[Check]]:
    logging.getLogger("wirewatch.monitor").setLevel(logging.CRITICAL)  # its alarms are all expected here
    bar_format = "{l_bar}{bar}| {n:.1f}/{total} days"
    with (
        tempfile.TemporaryDirectory() as folder,
        Soak(Path(folder), seed, encoder, modem) as soak,
        tqdm(desc=modem, total=days, bar_format=bar_format, position=bar_line, disable=None) as bar,
    ):
        return soak.injected, soak.run(days, power_cuts, lambda day: bar.update(day - bar.n))


@click.command(help=__doc__)
@click.option("--days", default=30.0, type=click.FloatRange(0.5), show_default=True)
@click.option("--power-cuts", default=1000, type=click.IntRange(0), show_default=True)
@click.option("--encoder", default="incremental", type=click.Choice(["incremental", "modbus"]))
@click.option(
    "--modem",
    "modems",
    type=click.Choice(list(MODELS)),
    multiple=True,
    default=("EG800Q", "A7670"),
    show_default=True,
    help="Each gets a process of its own.",
)
@click.option("--seed", type=int, help="Repeat an earlier run's faults.")
def main(days: float, power_cuts: int, encoder: str, modems: tuple[str, ...], seed: int | None) -> None:
    seed = random.randrange(1_000_000) if seed is None else seed
    click.echo(f"Seed {seed}")
    soak_with = partial(_soak, days=days, power_cuts=power_cuts, encoder=encoder, seed=seed)
    with ProcessPoolExecutor(len(modems), get_context("spawn")) as pool:
        results = list(pool.map(soak_with, modems, range(len(modems))))
    has_passed = True
    for modem, (injected, checks) in zip(modems, results, strict=True):
        click.echo(f"With the {modem}")
        for kind, count in sorted(injected.items()):
            click.echo(f"{count:6}  {kind}")
        for check in checks:
            click.echo(f"{'pass' if check.passed else 'FAIL':>6}  {check.text}")
        has_passed &= all(check.passed for check in checks)
    raise SystemExit(not has_passed)


if __name__ == "__main__":
    main()

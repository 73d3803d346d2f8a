"""A whole installation on one machine: a simulated line, virtual boards, the real broker and the monitor."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from wirewatch.errors import SetupError
from wirewatch.firmware import build_image
from wirewatch.flash.enrolment import enrolment_settings
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.rollout.shipments import Shipment
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store.records import SiteView
from wirewatch_sim.board import VirtualBoard, WireState
from wirewatch_sim.fpga import Fpga, blank_bitstream
from wirewatch_sim.line.line import SimulatedLine
from wirewatch_sim.simulation import Simulation

_OPERATOR = "simulator"
_SHIPPING_SLICE_S = 30
_SHIPPING_TIMEOUT_S = 600


class Deployment:
    """Its clock starts with the line's watch. The training period is preloaded as the sites' history."""

    def __init__(self, line: SimulatedLine, folder: Path) -> None:
        self.line = line
        self._folder = folder

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.simulation = Simulation(self.line.scenario.watch_start_s)
            self.depot = stack.enter_context(Depot(self._folder / "depot", clock=self.now_s, create=True))
            self.depot.set_policy(by=_OPERATOR, train_automatically=False)  # `train` and `ship` do it
            self.depot.sites.import_(self.line.sites, by=_OPERATOR)
            self.monitor = stack.enter_context(Monitor(self.depot, BrokerOptions(port=0)))
            stack.enter_context(self.simulation)
            self.monitor.preload(self.line.healthy())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def now_s(self) -> float:
        return self.simulation.clock()

    def install(self, device: str, fpga: Fpga | None = None) -> VirtualBoard:
        """Put a board on its stacks. By default the core's step answers in the gateware's place."""
        enrolment = self.depot.boards.enrol(device, by=_OPERATOR)
        self.depot.updates.add_image(
            build_image(blank_bitstream()), by=_OPERATOR
        )  # as `wirewatch flash` does
        wires = {channel: partial(self._wire, name) for channel, name in enrolment.stacks.items()}
        return self.simulation.add_board(
            self._folder / device,
            enrolment_settings(enrolment),
            enrolment.ca_pem or "",
            wires[min(wires)],  # it also gives the air
            fpga=fpga or Fpga(),
            bitstream=blank_bitstream(),
            updates=enrolment.updates,
            other_wires=wires,
        )

    def run(self, duration_s: float) -> None:
        self.monitor.catch_up()
        self.simulation.run(duration_s)
        self.monitor.catch_up()

    def view(self, device: str) -> SiteView:
        return self.monitor.view(self.depot.sites.of_device(device).id)

    def train(self) -> list[int]:
        """Return the new models' numbers."""
        if failures := self.depot.models.train(by=_OPERATOR):
            raise SetupError(
                "; ".join(f"{device} was not trained: {why}" for device, why in failures.items())
            )
        return [candidate.id for candidate in self.depot.models.candidates()]

    def ship(self, model_ids: list[int]) -> Shipment:
        """Let time pass until every device has confirmed its parameters."""
        shipment_id = self.depot.models.ship(model_ids, by=_OPERATOR, trial_s=0)
        for _ in range(_SHIPPING_TIMEOUT_S // _SHIPPING_SLICE_S):
            self.run(_SHIPPING_SLICE_S)
            shipment = self.depot.shipments.get(shipment_id)
            if not (open_ := [each for each in shipment.deliveries if each.state != "confirmed"]):
                return shipment
        states = "; ".join(f"{each.device} {each.state} {each.detail}".strip() for each in open_)
        raise SetupError(f"not every device confirmed its parameters: {states}")

    def _wire(self, device: str, time_s: float) -> WireState:
        weather = self.line.weather
        reading = self.line.traces[device].readings[int(time_s - weather.time_s[0]) // weather.step_s]
        return WireState(*(float(reading[name]) for name in WireState._fields))

"""The firmware with the real monitor and alarm engine, on a simulated wire."""

from types import SimpleNamespace

import numpy as np
import pytest

from wirewatch.flash.enrolment import enrolment_settings
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.service import Monitor
from wirewatch_sim.board import WireState
from wirewatch_sim.line.line import simulate
from wirewatch_sim.line.scenario import Scenario
from wirewatch_sim.simulation import Simulation

HOUR_S = 3600
SCENARIO = Scenario(
    seed=3, devices=1, sheltered=True, training_days=5, watch_days=1, faults=(), glitches=False
)


@pytest.fixture
def site(tmp_path):
    """A trained site whose device has an incremental encoder. `stretch_mm` lengthens its wire."""
    line = simulate(SCENARIO)
    [(device, rows)] = line.watch().items()
    site = SimpleNamespace(stretch_mm=0)

    def wire(time_s):
        row = rows[np.searchsorted(rows["time_s"], time_s)]
        state = WireState(*row[list(WireState._fields)].item())
        return state._replace(displacement_mm=state.displacement_mm + site.stretch_mm)

    with (
        Simulation(SCENARIO.watch_start_s) as site.simulation,
        Depot(tmp_path / "depot", clock=site.simulation.clock, create=True) as site.depot,
    ):
        depot = site.depot
        depot.set_policy(by="test", train_automatically=False)
        depot.sites.import_(line.sites, by="test")
        with Monitor(depot, BrokerOptions(port=0)) as site.monitor:
            site.monitor.preload(line.healthy())
            assert not depot.models.train(by="test")
            enrolment = depot.boards.enrol(device, by="test")
            settings = enrolment_settings(enrolment)
            site.board = site.simulation.add_board(tmp_path / "board", settings, enrolment.ca_pem, wire)
            site.id = depot.sites.of_device(device).id
            site.wire = wire
            yield site


def run(site, duration_s):
    site.monitor.catch_up()
    site.simulation.run(duration_s)
    site.monitor.catch_up()


def ship(site):
    return site.depot.models.ship([model.id for model in site.depot.models.candidates()], by="test")


def faults(site):
    return {alarm.kind for alarm in site.depot.alarms.find()} - {"offline"}


def test_a_device_that_was_offline_gets_its_update_on_return_and_can_be_rolled_back(site):
    site.board.cut_power(off_s=HOUR_S)
    shipment = ship(site)
    run(site, HOUR_S)
    assert site.depot.shipments.get(shipment).deliveries[0].state == "sent"
    run(site, 120)
    [delivery] = site.depot.shipments.get(shipment).deliveries
    assert delivery.state == "confirmed"
    run(site, 600)
    assert (
        site.depot.history.readings(site.id)["parameter_version"][-1]
        == site.depot.sites.get(site.id).model_version
    )
    site.depot.shipments.roll_back(shipment, by="test")
    run(site, 600)
    assert site.depot.history.readings(site.id)["parameter_version"][-1] == 0


def test_counts_lost_in_a_power_cut_raise_no_false_fault_and_hide_no_later_one(site):
    ship(site)
    run(site, 7 * HOUR_S)
    before_mm = site.wire(site.simulation.clock()).displacement_mm
    site.board.cut_power(off_s=4 * HOUR_S)
    run(site, 4 * HOUR_S)
    assert abs(site.wire(site.simulation.clock()).displacement_mm - before_mm) > 40
    run(site, 3 * HOUR_S)
    assert not faults(site) - {"sensor"}
    assert site.monitor.view(site.id).status.zero_unconfirmed
    site.stretch_mm = 80
    run(site, HOUR_S)
    assert "aging" in faults(site)


def test_a_quick_reset_in_the_middle_of_a_fault_does_not_hide_it(site):
    ship(site)
    run(site, 3 * HOUR_S)
    site.stretch_mm = 80
    run(site, 120)
    site.board.cut_power()
    run(site, HOUR_S)
    assert faults(site) == {"aging"}

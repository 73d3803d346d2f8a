import pytest

from tests.host.monitor.receivers import Webhook
from tests.host.monitor.rig import BY, DAY_S, NOON_S, Clock, add_sites, calm, trained_model
from tests.host.monitor.servers import Postgres
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.service import Monitor


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def database_url():
    """SQLite. A module whose tests must hold on both databases overrides this with `either_database`."""
    return None


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request):
    return request.getfixturevalue("postgres").empty_database() if request.param == "postgresql" else None


@pytest.fixture
def depot(tmp_path, database_url, clock):
    with Depot(tmp_path / "data", database_url, clock, create=True) as depot:
        depot.set_policy(by=BY, time_zone="UTC", train_automatically=False)
        yield depot


@pytest.fixture
def monitor(depot):
    with Monitor(depot, BrokerOptions(port=0)) as monitor:
        yield monitor


@pytest.fixture
def evaluator(depot):
    """A monitor with no broker."""
    with Monitor(depot, None) as monitor:
        yield monitor


@pytest.fixture
def site_id(depot, evaluator):
    """Site "a", trained and healthy until noon."""
    (site_id,) = add_sites(depot, "a")
    depot.models.ship(depot.models.add({"a": trained_model()}, by=BY), by=BY)
    evaluator.preload({"a": calm(NOON_S - DAY_S, NOON_S)})
    return site_id


@pytest.fixture
def webhook():
    with Webhook() as hook:
        yield hook

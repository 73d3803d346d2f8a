import pytest
from threadpoolctl import threadpool_limits

from tests.host.weather.support import read_simulated
from wirewatch import weather
from wirewatch_sim.weather_example import simulate


@pytest.fixture(autouse=True, scope="package")
def _one_thread():
    # Idle BLAS threads spin, which costs more than these small products do.
    with threadpool_limits(1):
        yield


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return write


@pytest.fixture(scope="package")
def history(tmp_path_factory):
    return read_simulated(simulate(1800, seed=3), tmp_path_factory.mktemp("history"))


@pytest.fixture(scope="package")
def training(history):
    return weather.train(*history)

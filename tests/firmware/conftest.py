import pytest

from tests.firmware.rig import START_S, Rig, running_broker
from wirewatch.firmware import compiled_firmware
from wirewatch_sim.board import VirtualBoard, WireState
from wirewatch_sim.modems import MODELS


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with running_broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture
def make_rig(tmp_path, broker):
    rigs = []

    def make(**options):
        rigs.append(Rig(tmp_path / f"board{len(rigs)}", broker, **options))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture(params=MODELS)
def model(request):
    """Each simulated modem in turn."""
    return request.param


@pytest.fixture(params=["EG800Q", "A7670"])
def family(request):
    """One simulated modem of each maker."""
    return request.param


@pytest.fixture
def board(tmp_path):
    """A board with the firmware's modules and nothing else, for running small programs on."""
    bare = VirtualBoard(tmp_path / "board", START_S * 1000, lambda _: WireState(25, 40, 1000, 0))
    bare.write_files(compiled_firmware())
    yield bare
    bare.close()

"""What the commands at the cable do with the modem."""

import pytest

from tests.host.flash.bench import verdicts
from wirewatch.board_settings import parse_choices
from wirewatch.errors import InputError
from wirewatch.monitor.updates.settings_change import encode_change
from wirewatch_sim.modems import A7670


def test_commissioning_finds_a_simcom_and_a_mistyped_pin_can_be_corrected(bench):
    modem = bench.board.modem = A7670(lambda: True, lambda: None)
    modem.now_ms, modem.sim.pin = round(bench.simulation.clock() * 1000), "0420"
    found = verdicts(bench.flash("--set sim_pin=0421", status=1))
    assert found["modem"] == "pass SIMCom A7670E-LASE"
    assert found["SIM"] == "FAIL SIM refused this PIN: correct sim_pin"
    bench.run(60)
    assert modem.sim.attempts_left == 2

    assert verdicts(bench.commission("--set sim_pin=0420"))["broker"].startswith("pass")
    bench.run(60)
    assert len(bench.readings())
    assert (modem.sim.attempts_left, modem.unsafe_cuts) == (3, 0)


@pytest.mark.parametrize("pin", ["123", "123456789", "12a4", "12 34", "-123"])
def test_what_cannot_be_a_pin_is_refused(pin):
    with pytest.raises(InputError, match="sim_pin must be 4 to 8 digits"):
        parse_choices({"sim_pin": pin})


def test_the_label_of_an_update_shows_no_pin():
    assert encode_change({"sim_pin": "0420"}, None)[1] == "sim_pin"

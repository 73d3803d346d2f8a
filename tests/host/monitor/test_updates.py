"""Updates from the command line to virtual boards, through the real monitor and broker."""

import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tests.manual import shown_commands
from wirewatch.backup import back_up, restore
from wirewatch.cli import main
from wirewatch.errors import InputError
from wirewatch.firmware import INSTALLED_SOURCE, build_image
from wirewatch.firmware_image import FirmwareImage
from wirewatch.flash.enrolment import enrolment_settings
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store.credentials import Keys
from wirewatch.monitor.store.schema import boards, update_files
from wirewatch.sites import Site
from wirewatch_sim.board import WireState
from wirewatch_sim.patched_firmware import CRASHES_LATER, patched
from wirewatch_sim.simulation import Simulation

START_S = 1_900_000_000  # ahead of the clock that the commands read
FIX, BROKEN = "\nFIXED = True", "\nraise ValueError('broken')"


class Fleet:
    def __init__(self, folder, names):
        self.folder, self.port, self.server = folder, 0, ExitStack()
        self.simulation = Simulation(START_S)
        self.open_depot("depot")
        self.depot.sites.import_({name: Site(name, 2, 900, 300, -20) for name in names}, by="test")
        self.start_monitor()
        self.depot.updates.add_image(build_image(None), by="test")
        self.boards = {}
        for name in names:
            enrolment = self.depot.boards.enrol(name, by="test")
            self.port = enrolment.port
            self.boards[name] = self.simulation.add_board(
                folder / name,
                enrolment_settings(enrolment),
                enrolment.ca_pem,
                lambda _: WireState(10, 50, 1240, 0),
            )
        self.run(60)

    def open_depot(self, name):
        self.depot = self.server.enter_context(
            Depot(self.folder / name, clock=self.simulation.clock, create=True)
        )

    def start_monitor(self):
        self.monitor = self.server.enter_context(Monitor(self.depot, BrokerOptions(port=self.port)))

    def move_to_new_server(self, backup):
        self.server.close()
        self.open_depot("new")
        restore(self.depot, backup, by="test")
        self.start_monitor()

    def run(self, duration_s):
        for _ in range(0, duration_s, 60):
            self.monitor.catch_up()
            self.simulation.run(min(60, duration_s))
        self.monitor.catch_up()

    def states(self, shipment_id):
        return [each.state for each in self.depot.shipments.get(shipment_id).deliveries]

    def image(self, name="w01"):
        return self.depot.sites.of_device(name).board.health["image"]

    def wirewatch(self, line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output


@pytest.fixture
def make_fleet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def make(*names):
            fleet = Fleet(tmp_path, names)
            stack.enter_context(fleet.server)
            stack.enter_context(fleet.simulation)
            return fleet

        yield make


def test_the_manual_updates_a_fleet_in_stages_and_a_rollback_brings_the_old_image_back(
    make_fleet, monkeypatch
):
    fleet = make_fleet("w01", "w02")
    old = fleet.image()
    Path("gateware.bin").write_bytes(bytes.fromhex("7eaa997e") * 100)
    monkeypatch.setattr(
        "wirewatch.cli._fpga.cached_build", lambda: SimpleNamespace(bitstream=Path("gateware.bin"))
    )
    send, status, build, send_image, settings = (
        line.removeprefix("wirewatch ") for line in shown_commands("docs/updates.md")
    )
    fleet.wirewatch(send)
    assert "offered" in fleet.wirewatch(status)
    fleet.run(60)
    assert "on trial" in fleet.wirewatch(status)
    fleet.run(540)
    assert fleet.states(1) == ["confirmed", "waiting"]
    fleet.run(660)
    assert fleet.states(1) == ["confirmed", "confirmed"]
    fleet.wirewatch(build)
    assert fleet.image("w01") == fleet.image("w02") == FirmwareImage.read(Path("firmware.img")).id != old

    fleet.wirewatch(send_image)
    fleet.run(10)
    assert fleet.states(2) == ["confirmed"]
    assert len(fleet.boards["w01"].boots) == 2

    back = fleet.depot.shipments.roll_back(1, by="test")
    fleet.run(180)
    assert fleet.states(back) == ["confirmed", "confirmed"]
    assert fleet.image("w01") == fleet.image("w02") == old

    for _ in range(2):
        fleet.boards["w01"].cut_power()
        fleet.run(60)
    fleet.wirewatch(settings + " --board w01")
    fleet.run(60)
    assert fleet.depot.updates.progress()[0].state == "downloaded"  # until the modem may start twice more
    fleet.simulation.run(3000)
    fleet.run(60)
    assert (fleet.boards["w01"].modem.apn, fleet.states(4)) == ("iot.example", ["confirmed"])
    with pytest.raises(InputError, match="does not know its former settings"):
        fleet.depot.shipments.roll_back(4, by="test")
    assert not fleet.depot.alarms.find()


def test_a_rollback_halts_the_shipment_and_says_why(make_fleet):
    fleet = make_fleet("w01", "w02")
    for package in ("wirewatch_core", "wirewatch_device"):
        shutil.copytree(INSTALLED_SOURCE / package, Path("firmware", package))
    with Path("firmware/wirewatch_device/queue.py").open("a") as module:
        module.write(BROKEN)
    Path("gateware.bin").write_bytes(bytes.fromhex("7eaa997e"))
    fleet.wirewatch(
        "update firmware --data depot --source firmware --bitstream gateware.bin --trial-minutes 0"
    )
    fleet.run(420)
    assert fleet.states(1) == ["rolled back", "waiting"]
    assert fleet.depot.shipments.get(1).state == "halted"
    assert "rolled back  it crashed: ValueError: broken" in fleet.wirewatch("update status --data depot")


def test_a_board_that_goes_silent_halts_the_shipment(make_fleet):
    fleet = make_fleet("w01", "w02")
    number = fleet.depot.updates.send_firmware(patched(FIX), by="test")
    fleet.run(180)
    first = fleet.depot.shipments.get(number).deliveries[0].board
    fleet.boards[first].cut_power(off_s=10_000)
    fleet.run(2400)
    assert fleet.depot.shipments.get(number).detail == f"{first} has gone silent"
    assert fleet.states(number) == ["confirmed", "waiting"]


def test_a_crash_after_the_trial_halts_the_shipment_and_a_later_rollback_is_recorded(make_fleet):
    fleet = make_fleet("w01", "w02")
    number = fleet.depot.updates.send_firmware(patched(CRASHES_LATER), by="test")
    fleet.run(1200)
    assert "it has restarted since the update: OSError" in fleet.depot.shipments.get(number).detail
    fleet.simulation.run(3600)
    assert fleet.states(number) == ["rolled back", "waiting"]


def test_a_new_address_is_taken_and_firmware_that_was_sent_with_it_follows(make_fleet):
    fleet = make_fleet("w01")
    settings = fleet.depot.updates.send_settings({"broker_host": "localhost"}, by="test")
    firmware = fleet.depot.updates.send_firmware(patched(FIX), by="test")
    with pytest.raises(InputError, match="has yet to take the settings of shipment 1"):
        fleet.depot.updates.send_settings({"apn": "other"}, by="test")
    fleet.run(360)
    assert fleet.states(settings) == fleet.states(firmware) == ["confirmed"]


def test_a_lost_offer_is_repeated_and_a_cancelled_trial_is_undone(make_fleet):
    fleet = make_fleet("w01")
    old, modem = fleet.image(), fleet.boards["w01"].modem
    modem.faults.lost_share = 1
    number = fleet.depot.updates.send_firmware(patched(FIX), by="test")
    fleet.run(10)
    modem.faults.lost_share = 0
    while len(fleet.boards["w01"].boots) == 1:
        assert fleet.simulation.clock() < START_S + 420
        fleet.run(10)
    fleet.depot.shipments.cancel(number, by="test")
    fleet.run(600)
    assert (fleet.image(), len(fleet.boards["w01"].boots)) == (old, 3)


def test_a_monitor_restored_on_a_new_server_updates_its_boards_but_brings_no_old_update_back(make_fleet):
    fleet = make_fleet("w01")
    unfinished = fleet.depot.updates.send_firmware(patched(FIX), by="test")
    back_up(fleet.depot, Path("backup.zip"))
    fleet.run(180)
    later = patched(FIX + "\nLATER = True")
    fleet.depot.updates.send_firmware(later, by="test")
    fleet.simulation.run(2 * 3600)
    fleet.move_to_new_server(Path("backup.zip"))
    fleet.run(120)
    assert (fleet.image(), fleet.states(unfinished)) == (later.id, ["refused"])

    fleet.wirewatch("update settings --data new --apn new")  # with a clock that is years behind
    fleet.run(300)
    assert (fleet.boards["w01"].modem.apn, fleet.states(2)) == ("new", ["confirmed"])


def test_the_manual_renews_the_built_in_brokers_ca_and_cuts_nobody_off(make_fleet):
    fleet = make_fleet("w01")
    board, old_ca = fleet.boards["w01"], Keys(fleet.depot.data_dir).ca_pem
    fleet.depot.boards.enrol("scada", by="test", role="reader")
    back_up(fleet.depot, Path("old.zip"))
    begin, switch, finish = (
        line.removeprefix("wirewatch ") for line in shown_commands("docs/certificates.md")
    )
    assert "no new CA" in fleet.wirewatch(switch, 1)
    fleet.wirewatch(begin)
    assert "do not trust the new CA yet: w01" in fleet.wirewatch(switch, 1)
    assert "still uses the old CA" in fleet.wirewatch(finish, 1)
    fleet.run(240)
    assert "also need the new CA: scada" in fleet.wirewatch(switch, 1)
    fleet.wirewatch(switch + " --others-are-ready")
    fleet.server.close()
    fleet.open_depot("depot")
    fleet.start_monitor()
    fleet.wirewatch(finish)
    fleet.run(900)
    new_ca = Keys(fleet.depot.data_dir).ca_pem
    assert (fleet.states(2), list(board.modem.files.values())) == (["confirmed"], [new_ca.encode()])
    assert old_ca not in new_ca == fleet.depot.boards.enrol("w01", by="test").ca_pem
    restore(fleet.depot, Path("old.zip"), by="test")
    assert Keys(fleet.depot.data_dir).ca_pem == new_ca


def test_what_cannot_work_is_refused_before_anything_is_sent(make_fleet):
    fleet = make_fleet("w01")
    image = build_image(None)
    Path("cut.img").write_bytes(image.content[:-1])
    Path("other.img").write_bytes(FirmwareImage.pack({}, "1", {}, "pico2-ice/mpy6").content)
    Path("whole.img").write_bytes(image.content)
    for line, cause in [
        ("firmware cut.img", "not a whole Wirewatch firmware image"),
        ("firmware other.img", "the image is for pico2-ice/mpy6, but this board is pico-ice/mpy6"),
        ("firmware whole.img --board w09", "no site in service has the board 'w09'"),
        ("settings", "no setting to change"),
        ("settings --set drum_um=100000", "changes only by cable"),
        ("settings --set password=x", "changes only by cable"),
        ("settings --set perod_s=10", "unknown setting"),
        ("settings --apn 'a\"b'", "printable ASCII"),
        ("settings --broker-address mqtts://depot", "not a host name"),
        ("settings --ca cut.img", "no certificate"),
    ]:
        assert cause in fleet.wirewatch(f"update {line} --data depot", status=1)
    with fleet.depot.database.writing() as connection:
        connection.execute(boards.update().values(health={"firmware": "0.1.0"}))
    assert "Run `wirewatch flash` once" in fleet.wirewatch("update firmware whole.img --data depot", status=1)
    assert not fleet.depot.shipments.all()


def test_no_private_key_is_sent_and_no_password_is_shown(make_fleet):
    fleet = make_fleet("w01")
    said = fleet.wirewatch("update settings --data depot --ca depot/keys.pem --set apn_password=hidden")
    assert "apn_password, a new CA" in said
    assert "hidden" not in said
    with fleet.depot.database.reading() as connection:
        content = connection.execute(update_files.select().filter_by(kind="settings")).one().content
    assert b"CERTIFICATE" in content
    assert b"PRIVATE" not in content

"""Which modems can reach the built-in broker, and what the monitor says of those that cannot."""

import ssl
import tarfile
import time
from pathlib import Path

import httpx
import pytest
from cryptography import x509

from wirewatch.monitor.depot import Depot
from wirewatch.monitor.mqtt import broker_log
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store.credentials import KEYS_FILE, Keys, create_keys
from wirewatch.sites import Site
from wirewatch.web.accounts import Accounts
from wirewatch.web.serving import serving
from wirewatch_sim.modems.bridge import Bridge, tls_context


def log_in(enrolment, ca_pem, offers_ecdsa):
    bridge = Bridge(enrolment.host, enrolment.port, tls_context(ca_pem, offers_ecdsa))
    try:
        return bridge.log_in("w01", enrolment.username, enrolment.password)
    finally:
        bridge.close()


def test_a_new_depot_has_rsa_2048_keys(tmp_path):
    create_keys(tmp_path)
    keys = Keys(tmp_path)
    for pem in (keys.ca_pem.encode(), keys.server_pem(["depot.example"])):
        assert x509.load_pem_x509_certificate(pem).public_key().public_numbers().n.bit_length() == 2048


def test_a_released_depot_keeps_its_ca_and_shows_who_cannot_use_it(tmp_path):
    data = tmp_path / "depot"
    with Depot(data, create=True), tarfile.open(Path(__file__).with_name("depot-version-1.tar.xz")) as sample:
        released_keys = sample.extractfile(KEYS_FILE).read()
    (data / KEYS_FILE).write_bytes(released_keys)
    create_keys(tmp_path)
    with (
        Depot(data) as depot,
        Monitor(depot, BrokerOptions(port=0)) as monitor,
        serving(monitor, port=0) as url,
    ):
        depot.sites.import_({"w01": Site("w01", 2, 900, 300, -20)}, by="test")
        enrolment = depot.boards.enrol("w01", by="test")
        monitor.catch_up()
        assert enrolment.ca_pem.encode() in released_keys
        assert log_in(enrolment, enrolment.ca_pem, offers_ecdsa=True) == 0

        for ca_pem, offers_ecdsa in [(enrolment.ca_pem, False)] * 2 + [(Keys(tmp_path).ca_pem, True)]:
            with pytest.raises(ssl.SSLError):
                log_in(enrolment, ca_pem, offers_ecdsa)
        deadline = time.monotonic() + 60
        while len(monitor.failed_handshakes()) < 2 and time.monotonic() < deadline:
            monitor.catch_up()

        accounts = Accounts(data)
        accounts.add_user("ann", "viewer")
        headers = {"Authorization": f"Bearer {accounts.create_token('ann', 'test')}"}
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
            failures = client.get("/api/v1/failed-handshakes").json()
            page = client.get("/system").text
    assert {each["cause"]: each["count"] for each in failures} == {
        "no shared cipher": 2,
        "tlsv1 alert unknown ca": 1,
    }
    assert "The modem offers no cipher suite" in page


def test_the_log_stays_small_and_a_dropped_link_is_no_failed_handshake(tmp_path, monkeypatch):
    monkeypatch.setattr(broker_log, "_MAX_BYTES", 1000)
    path = tmp_path / "mosquitto.log"
    log = broker_log.BrokerLog(path)
    lines = (
        b"1: Client connection from 192.0.2.1 failed: error:0A00010B:SSL routines::wrong version number.\n"
        b"1: OpenSSL Error[0]: error:0A000126:SSL routines::unexpected eof while reading\n"
        b"1: Client <unknown> closed its connection.\n"
        b"1: OpenSSL Error[0]: error:0A000119:SSL routines::decryption failed or bad record mac\n"
        b"1: Client w01 disconnected: Protocol error.\n"
    )
    with log.start() as file:
        for _ in range(50):
            file.write(lines)
            file.flush()
            log.follow()
            assert path.stat().st_size <= 1000
        file.write(b"2: Error: Out of memory.\n2: Client w01 closed its connection.\n")
    assert [(each.cause, each.count) for each in log.failed_handshakes.values()] == [
        ("wrong version number", 50)
    ]
    assert log.last_error() == "Error: Out of memory."

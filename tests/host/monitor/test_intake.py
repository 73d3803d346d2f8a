import json
import logging
import ssl
import stat

import httpx
import numpy as np
import pytest
from cryptography import x509

from tests.host.monitor.rig import (
    BY,
    DAY_S,
    NOON_S,
    Peer,
    add_sites,
    as_batch,
    as_json,
    broken,
    calm,
    connect,
    join,
    stored_times,
)
from tests.host.monitor.servers import ExternalBroker, eventually
from wirewatch.errors import SetupError
from wirewatch.monitor.mqtt import intake
from wirewatch.monitor.mqtt.broker import _hash
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store import rejects
from wirewatch.monitor.store.credentials import Keys
from wirewatch.web.serving import serving
from wirewatch_core import replies
from wirewatch_core.health import encode_health

READING = {"time": "2024-06-01T12:00:00Z", "temperature_c": 12.5, "displacement_mm": 1163}


def test_bad_readings_in_a_list_do_not_cost_the_good_ones(depot, monitor):
    (site_id,) = add_sites(depot, "a")
    with join(monitor, "a", "logger") as logger:
        logger.publish(json.dumps([{}, READING, READING | {"displacement_mm": "deep"}]))
        monitor.catch_up()
    assert stored_times(depot, site_id) == [NOON_S]
    assert depot.rejects.all()[0].reason.startswith("2 of 3 readings left out: displacement_mm")


def test_batches_are_confirmed_once_stored_and_loggers_get_no_reply(depot, monitor):
    device_site, logger_site = add_sites(depot, "a", "b")
    readings = calm(NOON_S - 600, NOON_S)
    with join(monitor, "a") as device, join(monitor, "b", "logger") as logger:
        for _ in range(2):
            device.publish(as_batch(readings, first_sequence=40))
            assert replies.decode_reply(device.next_message()[1]) == (replies.STORED, 7, 60)
            assert stored_times(depot, device_site) == readings["time_s"].tolist()
        logger.publish(as_json(readings))
        monitor.catch_up()
        assert logger.drain() == []
    stored = depot.history.readings(logger_site)
    assert stored["displacement_mm"].tolist() == readings["displacement_mm"].tolist()
    assert abs(stored["filtered_mm"] - stored["displacement_mm"]).max() < 5


def test_health_is_stored_and_answered_with_the_time(depot, monitor):
    (site_id,) = add_sites(depot, "a")
    with join(monitor, "a") as device:
        device.publish(encode_health({"token": 5, "supply_mv": 3100, "supply_low": True}), "health")
        assert replies.decode_reply(device.next_message()[1]) == (replies.TIME, 5, NOON_S)
    view = monitor.view(site_id)
    assert (view.record.board.health["supply_mv"], view.state) == (3100, "silent")
    assert depot.audit.find(site_id)[0].action == "supply low"


def test_an_urgent_batch_raises_a_break_ahead_of_its_backlog_and_mqtt_tells_of_it(depot, monitor):
    (site_id,) = add_sites(depot, "a")
    readings = np.concatenate([calm(NOON_S - DAY_S, NOON_S - 120), broken(NOON_S - 120, NOON_S)])
    monitor.preload({"a": readings[:-90]})
    with join(monitor, "a") as device, join(monitor, "scada", "reader", ["#"]) as reader:
        device.publish(as_batch(readings[-8:], urgent=True))
        assert replies.decode_reply(device.next_message()[1])[0] == replies.URGENT_SEEN
        assert [alarm.kind for alarm in depot.alarms.find()] == ["break"]
        topic, payload = reader.next_message()
        device.publish(as_batch(readings[-90:]))
        device.next_message()
    assert topic == "wirewatch/a/alarms"
    assert (
        json.loads(payload).items()
        >= {"event": "raised", "kind": "break", "urgent": True, "line": "Coast"}.items()
    )
    assert len(depot.alarms.find()) == 1
    assert stored_times(depot, site_id) == readings["time_s"].tolist()


def test_a_backlog_behind_a_sudden_rise_keeps_its_times_and_is_no_fall(depot, monitor, clock):
    (site_id,) = add_sites(depot, "a")
    readings = np.concatenate([calm(NOON_S - DAY_S, NOON_S - 120), calm(NOON_S - 120, NOON_S, -600)])
    monitor.preload({"a": readings[:-244]})
    with join(monitor, "a") as device:
        device.publish(as_batch(readings[-4:], urgent=True))
        device.next_message()
        clock.now_s += 3600  # the link is lost again
        for part in np.split(readings[-244:], [80, 160, 240]):
            device.publish(as_batch(part))
            device.next_message()
    assert stored_times(depot, site_id) == readings["time_s"].tolist()
    assert "clock wrong" not in [event.action for event in depot.audit.find(site_id)]


def test_a_clock_far_ahead_loses_nothing_and_blinds_nothing(depot, monitor, clock):
    (site_id,) = add_sites(depot, "a")
    with join(monitor, "a") as device:
        for start_s, clock.now_s in ((NOON_S + 400 * DAY_S, NOON_S - 330), (NOON_S - 300, NOON_S)):
            device.publish(as_batch(calm(start_s, start_s + 300)))
            device.next_message()
    assert len(stored_times(depot, site_id)) == 20
    assert monitor.view(site_id).latest.time_s == NOON_S - 30
    assert "clock wrong" in [event.action for event in depot.audit.find(site_id)]


def test_bad_messages_and_unknown_devices_are_counted_and_stall_nothing(depot, tmp_path, monkeypatch):
    (site_id,) = add_sites(depot, "a")
    good = as_batch(calm(NOON_S - 300, NOON_S))
    bad = [b"", b"\xff\x00", b"[" * 5000, good[:-4], json.dumps([1, {}]), b"bug"]
    read_json = intake.json_rows
    monkeypatch.setattr(
        intake, "json_rows", lambda *given: 1 / 0 if given[1] == b"bug" else read_json(*given)
    )
    monkeypatch.setattr(rejects, "_MAX_UNKNOWN_NAMES", 2)
    with ExternalBroker(tmp_path) as broker:
        with Monitor(depot, BrokerOptions(broker.url)):
            pass
        with Peer(broker.port, "a") as peer:  # queued, so that they all arrive together
            for payload in [*bad, good]:
                peer.publish(payload)
            for name in "wxyz":
                peer.publish(good, device=name)
        with Monitor(depot, BrokerOptions(broker.url)) as monitor:
            monitor.catch_up()
            health = monitor.health()
    assert (health.problems, health.bad_messages, health.unknown_messages) == ([], len(bad), 4)
    assert len(stored_times(depot, site_id)) == 10
    counts = {reject.device: reject.count for reject in depot.rejects.all()}
    assert counts == {"a": len(bad), "w": 1, "x": 1, "(others)": 2}


def test_a_device_is_kept_to_its_own_topics(depot, monitor):
    _, other_site = add_sites(depot, "a", "b")
    with join(monitor, "a", subscribe=["#"]) as device, join(monitor, "b") as other:
        device.publish(as_json(calm(NOON_S - 60, NOON_S)), device="b")
        device.publish(b"forged", "parameters", device="b")
        other.publish(encode_health({"token": 1}), "health")
        monitor.catch_up()
        assert [topic for topic, _ in other.drain()] == ["wirewatch/b/replies"]
        assert device.drain() == []
    assert stored_times(depot, other_site) == []


def test_the_broker_wants_tls_and_the_right_password(depot, monitor):
    add_sites(depot, "a")
    enrolment = depot.boards.enrol("a", by=BY, host="depot.example.org")
    monitor.catch_up()
    port, ca_pem = enrolment.port, enrolment.ca_pem
    for attempt in [(None, ca_pem), ("wrong", ca_pem), (enrolment.password, None)]:
        with Peer(port, "a", *attempt) as peer:
            assert not peer.accepted
    with pytest.raises(ssl.SSLCertVerificationError):
        Peer(port, "a", enrolment.password, Keys(_other_depot(depot)).ca_pem)
    served = x509.load_pem_x509_certificate(ssl.get_server_certificate(("127.0.0.1", port)).encode())
    assert (
        x509.DNSName("depot.example.org")
        in served.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    )
    assert (
        x509.load_pem_x509_certificate(ca_pem.encode()).not_valid_after_utc.year
        == served.not_valid_after_utc.year
        == 2099
    )


def _other_depot(depot):
    with type(depot)(depot.data_dir.with_name("other"), create=True) as other:
        return other.data_dir


def test_revoking_cuts_off_one_device_at_once(depot, monitor):
    add_sites(depot, "a", "b")
    with join(monitor, "a") as device, join(monitor, "b") as other:
        first = depot.boards.enrol("a", by=BY)
        depot.boards.revoke("a", by=BY)
        assert device.dropped.wait(60)
        other.publish(encode_health({"token": 1}), "health")
        other.next_message()
    with connect(first) as peer:
        assert not peer.accepted
    depot.boards.reinstate("a", by=BY)
    monitor.catch_up()
    with connect(first) as peer:
        assert peer.accepted
    depot.boards.revoke("a", by=BY)
    second = depot.boards.enrol("a", by=BY)
    assert first.password != second.password
    assert first.key != second.key


def test_secrets_stay_out_of_logs_and_readable_files(depot, monitor, caplog, webhook):
    caplog.set_level(logging.INFO)
    add_sites(depot, "a")
    enrolment = depot.boards.enrol("a", by=BY)
    depot.channels.add("chat", webhook.url.replace("//", "//me:sesame@") + "/sesame?token=sesame", by=BY)
    monitor.catch_up()
    shown = caplog.text + repr(enrolment) + repr(depot.channels.all()) + repr(depot.audit.find())
    assert enrolment.password not in shown
    assert "sesame" not in shown
    for path in depot.data_dir.rglob("*"):
        if path.is_file() and path.suffix not in (".lock", ".log") and path.name != "pid":
            assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
            assert enrolment.password.encode() not in path.read_bytes()


def test_an_external_broker_takes_a_ca_and_credentials(depot, tmp_path):
    (site_id,) = add_sites(depot, "a")
    keys = Keys(_other_depot(depot))
    (tmp_path / "ca.pem").write_text(keys.ca_pem)
    (tmp_path / "server.pem").write_bytes(keys.server_pem(["127.0.0.1", "localhost"]))
    (tmp_path / "passwords").write_text(f"a:{_hash('sesame')}\n")
    files = {"certfile": "server.pem", "keyfile": "server.pem", "password_file": "passwords"}
    with ExternalBroker(
        tmp_path, "\n".join(f"{key} {tmp_path / name}" for key, name in files.items())
    ) as broker:
        url = f"mqtts://127.0.0.1:{broker.port}"
        with (
            pytest.raises(SetupError, match="certificate"),
            Monitor(depot, BrokerOptions(url, None, "a", "sesame")),
        ):
            pass
        with (
            pytest.raises(SetupError, match="refused"),
            Monitor(depot, BrokerOptions(url, tmp_path / "ca.pem", "a", "no")),
        ):
            pass
        with (
            Monitor(depot, BrokerOptions(url, tmp_path / "ca.pem", "a", "sesame")),
            Peer(broker.port, "a", "sesame", keys.ca_pem) as peer,
        ):
            peer.publish(json.dumps(READING))
            eventually(lambda: stored_times(depot, site_id) == [NOON_S])
    assert depot.boards.enrol("a", by=BY).ca_pem == keys.ca_pem


def test_the_pages_can_be_served_over_https(depot, evaluator, tmp_path):
    keys = Keys(depot.data_dir)
    (tmp_path / "pages.pem").write_bytes(keys.server_pem(["127.0.0.1"]))
    with serving(evaluator, 0, tls_cert=tmp_path / "pages.pem") as url:
        trust = ssl.create_default_context(cadata=keys.ca_pem)
        assert url.startswith("https://127.0.0.1:")
        assert httpx.get(f"{url}/healthz", verify=trust, trust_env=False, timeout=60).status_code == 200
        with (
            pytest.raises(SetupError, match="Choose another"),
            serving(evaluator, int(url.rpartition(":")[2])),
        ):
            pass


def test_a_second_monitor_is_refused(depot, evaluator):
    with pytest.raises(SetupError, match="already running"), Monitor(depot, None):
        pass

"""The monitor under the failures that a depot's server meets."""

import os
import resource
import shutil
import signal

import httpx
import pytest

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
from tests.host.monitor.servers import ExternalBroker, MonitorProcess, eventually, free_port
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.mqtt.options import BrokerOptions
from wirewatch.monitor.service import Monitor

READINGS = calm(NOON_S - DAY_S, NOON_S)
TIMES_S = READINGS["time_s"].tolist()


def admitted(enrolment):
    def attempt():
        peer = connect(enrolment)
        return peer if peer.accepted else peer.__exit__()

    return eventually(attempt)


def test_kill_9_and_then_a_full_disk_lose_nothing(depot):
    logger_site, device_site = add_sites(depot, "logger", "device")
    options = ("--broker-port", str(free_port()))
    with MonitorProcess(depot.data_dir, *options) as killed:
        with admitted(depot.boards.enrol("logger", by=BY, role="logger")) as logger:
            for start in range(0, len(READINGS), 10):
                logger.publish(as_json(READINGS[start : start + 10]))
                if start == 1500:
                    killed.process.kill()
            logger.publish(as_json(broken(NOON_S, NOON_S + 300)))
        with MonitorProcess(depot.data_dir, *options) as monitor:
            eventually(lambda: stored_times(depot, logger_site) == list(range(TIMES_S[0], NOON_S + 300, 30)))
            assert [alarm.kind for alarm in depot.alarms.find(logger_site)] == ["break"]

            with admitted(depot.boards.enrol("device", by=BY)) as device:
                unlimited = resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE)
                resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))
                device.publish(as_batch(READINGS[:50]))
                eventually(lambda: "PROBLEM: Readings cannot be stored" in monitor.output)
                assert httpx.get(f"{monitor.url}/healthz", trust_env=False, timeout=60).status_code == 503
                assert device.drain() == []
                resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, unlimited)
                device.next_message()
            assert stored_times(depot, device_site) == TIMES_S[:50]
            eventually(lambda: "All is well again" in monitor.output)
            broker_pid = int((depot.data_dir / "broker" / "pid").read_text())
            os.killpg(monitor.process.pid, signal.SIGINT)  # as Ctrl-C does
            assert monitor.process.wait(60) == 0
            with pytest.raises(ProcessLookupError):
                os.kill(broker_pid, 0)
    assert "Traceback" not in monitor.output
    assert "broker stopped" not in monitor.output


def test_a_stop_on_a_full_disk_leaves_the_broker_running_with_its_queue(depot):
    (site_id,) = add_sites(depot, "logger")
    with MonitorProcess(depot.data_dir) as stopped:
        with admitted(depot.boards.enrol("logger", by=BY, role="logger")) as logger:
            broker_pid = int((depot.data_dir / "broker" / "pid").read_text())
            unlimited = resource.prlimit(broker_pid, resource.RLIMIT_FSIZE)
            for pid in (stopped.process.pid, broker_pid):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))
            logger.publish(as_json(READINGS[:50]))
        stopped.process.terminate()
        assert stopped.process.wait(60) == 1
        eventually(lambda: "It is left running" in stopped.output)
        resource.prlimit(broker_pid, resource.RLIMIT_FSIZE, unlimited)
        with Monitor(depot, BrokerOptions(port=0)) as monitor:
            monitor.catch_up()
    assert stored_times(depot, site_id) == TIMES_S[:50]


def test_the_broker_saves_its_queue_in_the_space_that_was_reserved(depot, monkeypatch):
    folder, disk_usage = depot.data_dir / "broker", shutil.disk_usage
    with Monitor(depot, BrokerOptions(port=0)):
        reserved = (folder / "reserve").stat().st_blocks * 512
        monkeypatch.setattr(
            shutil,
            "disk_usage",
            lambda path: disk_usage(path)._replace(free=0 if (folder / "reserve").exists() else reserved),
        )
    assert (folder / "mosquitto.db").stat().st_size > 0


def test_a_database_outage_is_told_and_loses_nothing(tmp_path, postgres, clock):
    with (
        Depot(tmp_path, postgres.empty_database(), clock, create=True) as depot,
        Monitor(depot, BrokerOptions(port=0)) as monitor,
    ):
        (site_id,) = add_sites(depot, "a")
        monitor.preload({"a": READINGS})
        with join(monitor, "a") as device:
            postgres.stop()
            try:
                device.publish(as_batch(broken(NOON_S, NOON_S + 300)))
                problems = eventually(
                    lambda: [text for text in monitor.health().problems if "cannot be stored" in text]
                )
                assert device.drain() == []
            finally:
                postgres.start()
            device.next_message()
        assert "pg-secret" not in problems[0]
        assert len(stored_times(depot, site_id)) == len(READINGS) + 10
        assert [alarm.kind for alarm in depot.alarms.find()] == ["break"]
        eventually(lambda: not monitor.health().problems)


def test_the_built_in_broker_comes_back_after_being_killed_and_erased(depot, monitor):
    (site_id,) = add_sites(depot, "a")
    with join(monitor, "a", "logger") as logger:
        shutil.rmtree(depot.data_dir / "broker")
        os.kill(monitor.broker.pid, signal.SIGKILL)
        assert logger.dropped.wait(60)
    monitor.catch_up()
    with join(monitor, "a", "logger") as logger:
        logger.publish(as_json(READINGS[:5]))
    eventually(lambda: stored_times(depot, site_id) == TIMES_S[:5])


def test_an_external_broker_may_restart_with_nothing(depot, tmp_path):
    (site_id,) = add_sites(depot, "a")
    broker = ExternalBroker(tmp_path)
    with broker:
        monitor = Monitor(depot, BrokerOptions(broker.url)).__enter__()
    try:
        eventually(lambda: any("out of reach" in problem for problem in monitor.health().problems))
        with broker, Peer(broker.port, "a") as logger:
            eventually(lambda: not monitor.health().problems)
            logger.publish(as_json(READINGS[:5]))
            eventually(lambda: stored_times(depot, site_id) == TIMES_S[:5])
    finally:
        monitor.__exit__()

"""Speed, disk and memory of `wirewatch monitor`, with 2,000 trained sites that each hold a TLS connection.

The monitor, its broker and this publisher share the machine. A rate counts the time from the first
publication until every reading is evaluated and committed, and the merges that fell due are done.
"""

import argparse
import json
import os
import resource
import socket
import ssl
import statistics
import struct
import tempfile
import time
import zlib
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import psutil
import sqlalchemy as sa

from tests.host.monitor.rig import BY, DAY_S, as_batch, as_json
from tests.host.monitor.servers import MonitorProcess, Postgres, eventually
from wirewatch.alarms import Engine
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.evaluation.stack_state import JOURNAL_READINGS
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store import schema
from wirewatch.monitor.store.packing import PACKED_BYTES
from wirewatch.training import train
from wirewatch.web.accounts import Accounts
from wirewatch_sim.line.line import simulate
from wirewatch_sim.line.scenario import Scenario

# Name, how each message is written, readings in each, and messages a device.
LOADS = [
    ("single JSON readings", lambda readings, _version: as_json(readings)[1:-1].encode(), 1, 60),
    ("device batches of 10", lambda readings, version: as_batch(readings, version=version), 10, 48),
    ("JSON lists of 120", lambda readings, _version: as_json(readings).encode(), 120, 4),
]


class Publisher:
    """Just enough MQTT to publish at QoS 1. A client library would cost more than the monitor does."""

    def __init__(self, enrolment, port, context):
        self._topic = _text(f"wirewatch/{enrolment.device}/readings")
        self._sent = 0
        self.socket = context.wrap_socket(
            socket.create_connection(("127.0.0.1", port)), server_hostname="localhost"
        )
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        login = b"".join(map(_text, (enrolment.device, enrolment.username, enrolment.password)))
        self._send(0x10, _text("MQTT") + b"\x04\xc2\0\0" + login)
        assert self.socket.recv(4) == b"\x20\x02\0\0"

    def publish(self, payload):
        self._sent += 1
        self._send(0x32, self._topic + struct.pack(">H", self._sent) + payload)

    def _send(self, kind, body):
        header, size = bytearray([kind]), len(body)
        while size > 127:
            header.append(size & 127 | 128)
            size >>= 7
        self.socket.sendall(header + bytes([size]) + body)


def _text(text):
    return struct.pack(">H", len(text)) + text.encode()


def prepare(depot, count):
    """Give every site a model and a year of engine state, and one more site a year of readings.

    Return what is left to send. The state is that of the one site, copied.
    """
    line = simulate(
        Scenario(seed=1, devices=1, sheltered=True, training_days=7, watch_days=7, faults=(), glitches=False)
    )
    (site,), (healthy,), (watch,) = line.sites.values(), line.healthy().values(), line.watch().values()
    model = train({site.device: healthy}, line.sites).models[site.device]
    watch["time_s"] += (depot.now_s() - watch["time_s"][0]) // DAY_S * DAY_S - 7 * DAY_S
    # The training week, forwards and backwards in turn, so that the temperature never jumps.
    year = np.resize(np.concatenate([healthy[::-1], healthy]), 365 * 2880)[::-1].copy()
    year["time_s"] = watch["time_s"][0] - 30 * np.arange(len(year), 0, -1)
    model = model.model_copy(update={"baseline": replace(model.baseline, since_s=int(year["time_s"][0]))})

    depot.set_policy(by=BY, train_automatically=False)
    depot.sites.import_({"year": replace(site, device="year", line=None)}, by=BY)
    depot.models.ship(depot.models.add({"year": model}, by=BY), by=BY)
    before = size_bytes(depot)
    with Monitor(depot, None) as monitor:
        for month in np.array_split(year, 12):
            monitor.preload({"year": month})
    show(
        "disk, one site's year",
        f"{(size_bytes(depot) - before) / len(year):.1f} bytes a reading",
        "60 or less",
    )

    names = [f"d{number:04}" for number in range(count)]
    described = {
        name: replace(site, device=name, line=f"Line {number // 100}", km=number % 100 * 0.7)
        for number, name in enumerate(names)
    }
    depot.sites.import_(described, by=BY)
    depot.models.ship(depot.models.add(dict.fromkeys(names, model), by=BY), by=BY)
    engine = Engine()
    engine.configure("SITE", site, model)
    for day in np.split(year, 365):
        engine.feed("SITE", day)
    state, time_s = engine.snapshot("SITE"), int(year["time_s"][-1])
    rows = [
        {
            "site_id": each.id,
            "time_s": time_s,
            "state": zlib.compress(state.replace(b'"SITE"', b'"%d"' % each.id), 1),
        }
        for each in depot.sites.all()[1:]
    ]
    with depot.database.writing() as connection:
        connection.execute(schema.snapshots.insert(), rows)
    show(
        "engine state after a year",
        f"{len(state) / 1000:.0f} kB a site; {len(rows[0]['state']) / 1000:.0f} kB a snapshot",
    )
    return names, model.version, watch, len(year)


def size_bytes(depot):
    with depot.database.reading() as connection:
        if connection.dialect.name == "postgresql":
            return connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar()
        pages, size = (
            connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("page_count", "page_size")
        )
        return pages * size


def is_done(depot, pages, count):
    """Whether that many readings are in, and no site's journal is left over its limit."""
    time.sleep(0.1)
    if pages.get("/api/v1/health").json()["readings"] < count:
        return False
    size = sa.func.sum(sa.func.length(schema.journal.c.readings))
    due = sa.select(size).group_by(schema.journal.c.site_id).having(size >= JOURNAL_READINGS * PACKED_BYTES)
    with depot.database.reading() as connection:
        return connection.execute(due).first() is None


def is_replayed(depot):
    time.sleep(0.5)
    with depot.database.reading() as connection:
        return connection.scalar(sa.select(sa.func.count(schema.sites.c.evaluate_from_s))) == 0


def await_idle(process):
    eventually(lambda: process.cpu_percent(2) < 12, 600)


def time_break(depot, pages, name, publisher, readings):
    site_id, start = depot.sites.of_device(name).id, time.perf_counter()
    publisher.publish(as_json(readings).encode())
    eventually(lambda: '"break"' in pages.get(f"/api/v1/sites/{site_id}").text)
    pages.get("/")
    return time.perf_counter() - start


def median_ms(process, pages, path, **query):
    times_s, start_cpu_s = [], cpu_s(process)
    for _ in range(9):
        start = time.perf_counter()
        pages.get(path, params=query).raise_for_status()
        times_s.append(time.perf_counter() - start)
    cpu_ms = 1000 * (cpu_s(process) - start_cpu_s) / len(times_s)
    return f"{1000 * statistics.median(times_s):.0f} ms ({cpu_ms:.0f} ms of the monitor's CPU)"


def cpu_s(process):
    return sum(process.cpu_times()[:2])


def show(measure, result, target=""):
    print(f"{measure:48}{result:66}{target}", flush=True)


def run(folder, database, count, rounds):
    with ExitStack() as stack:
        depot = stack.enter_context(Depot(folder, database, create=True))
        names, version, readings, total = prepare(depot, count)
        enrolments = [depot.boards.enrol(name, by=BY) for name in names]
        monitor = stack.enter_context(MonitorProcess(folder))
        process = psutil.Process(monitor.process.pid)
        await_idle(process)
        show("start, until every engine is restored", f"{cpu_s(process):.1f} CPU-s")
        context = ssl.create_default_context(cadata=enrolments[0].ca_pem)
        publishers = [Publisher(enrolment, monitor.broker_port, context) for enrolment in enrolments]
        accounts = Accounts(folder)
        accounts.add_user(BY, "viewer")
        headers = {"Authorization": f"Bearer {accounts.create_token(BY, 'benchmark')}", "Connection": "close"}
        pages = stack.enter_context(
            httpx.Client(base_url=monitor.url, headers=headers, trust_env=False, timeout=60)
        )
        memory_mb, sent = [], 0
        for title, write, size, messages in LOADS * rounds:
            parts, readings = np.split(readings[: size * messages], messages), readings[size * messages :]
            payloads = [write(part, version) for part in parts]
            start, start_cpu_s = time.perf_counter(), cpu_s(process)
            for payload in payloads:
                for publisher in publishers:
                    publisher.publish(payload)
            sent += count * messages * size
            eventually(lambda sent=sent: is_done(depot, pages, sent), 300)
            spans_s = time.perf_counter() - start, cpu_s(process) - start_cpu_s
            rate, cpu_rate = (count * messages * size / span_s for span_s in spans_s)
            show(
                title,
                f"{rate:,.0f} readings/s ({cpu_rate:,.0f} per second of the monitor's CPU)",
                "3,000" if size == 1 else "30,000",
            )
            memory_mb.append(process.memory_info().rss / 1e6)
        eventually(lambda: is_replayed(depot), 600)
        cpu_rate = count * messages * size / (cpu_s(process) - start_cpu_s)
        show(
            "the same, until each line is replayed in step",
            f"{cpu_rate:,.0f} per second of the monitor's CPU",
        )
        await_idle(process)
        start_cpu_s = cpu_s(process)
        time.sleep(10)
        show("waiting for readings", f"{10 * (cpu_s(process) - start_cpu_s):.1f}% of a core")
        total += sent
        periods = [(record.id, 0, 2**32) for record in depot.sites.all()]
        assert sum(found.readings for found in depot.history.coverage(periods)) == total

        show(f"overview page, {count:,} sites", median_ms(process, pages, "/"), "300 ms")
        year_id = depot.sites.of_device("year").id
        show(
            "a site's year, as JSON",
            median_ms(process, pages, f"/api/v1/sites/{year_id}/series", span_s=365 * DAY_S),
            "300 ms",
        )
        snapped = readings[:4].copy()
        snapped["displacement_mm"] += 1500
        delays_s = [time_break(depot, pages, names[index], publishers[index], snapped) for index in range(5)]
        show(
            "break, from publication to a fresh overview",
            f"{max(delays_s):.2f} s at worst, plus the page's polling",
            "2 s",
        )
        junk, start_cpu_s = json.dumps([{}] * 50_000).encode(), cpu_s(process)
        for _ in range(100):
            publishers[-1].publish(junk)
        delay_s = time_break(depot, pages, names[5], publishers[5], snapped)
        show(
            "the same, behind 100 junk messages of 200 kB",
            f"{delay_s:.2f} s ({cpu_s(process) - start_cpu_s:.2f} s of the monitor's CPU)",
            "2 s",
        )
        show(
            "disk, the whole database",
            f"{size_bytes(depot) / total:.1f} bytes a reading, over {total:,}",
            "60 or less",
        )
        show(
            "monitor's memory after each round",
            ", ".join(f"{mb:.0f}" for mb in memory_mb[len(LOADS) - 1 :: len(LOADS)]) + " MB",
            "500 MB",
        )
        (broker,) = process.children()
        show("broker's memory", f"{broker.memory_info().rss / 1e6:.0f} MB")
        for publisher in publishers:
            publisher.socket.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="not used: the readings are simulated")
    parser.add_argument("--sites", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=1, help="repeat the loads, to see whether memory grows")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    show(f"{'PostgreSQL' if options.postgres else 'SQLite'}, {os.cpu_count()} cores", "measured", "target")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(Postgres(durable=True)).empty_database() if options.postgres else None
        run(folder, database, options.sites, options.rounds)


if __name__ == "__main__":
    main()

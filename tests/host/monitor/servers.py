"""Real servers for the monitor's tests and benchmark, each on loopback and in a folder of its own."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psycopg

from wirewatch.tools import find_tool


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


class Postgres:
    def __init__(self, *, durable=False):
        self._folder = Path(tempfile.mkdtemp(prefix="wirewatch-postgres-"))
        self._port = free_port()
        self._options = f"-p {self._port} -h 127.0.0.1 -k '' -c fsync={'on' if durable else 'off'}"
        self._user, cache = {}, {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            # A fetched PostgreSQL must lie where that user can read it, and cannot be moved afterwards.
            cache = {"XDG_CACHE_HOME": "/var/cache/wirewatch-tests"}
            Path(cache["XDG_CACHE_HOME"], "wirewatch").mkdir(mode=0o755, parents=True, exist_ok=True)
        with mock.patch.dict(os.environ, cache):
            self._programs = find_tool("pg_ctl").parent

    def __enter__(self):
        self._run("initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8", "--locale=C")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "--log=log", "--options", self._options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def empty_database(self):
        """Emptying the one database is much quicker than making, and later deleting, another."""
        url = f"postgresql://tester:pg-secret@127.0.0.1:{self._port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return url

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        result = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._user)
        assert result.returncode == 0, result.stdout + result.stderr


class ExternalBroker:
    """A Mosquitto with its default limits, as a user might already have."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._configuration = folder / "external.conf"
        user = "user root" if os.geteuid() == 0 else ""
        self._configuration.write_text(f"listener {self.port} 127.0.0.1\n{user}\n{settings}\n")

    def __enter__(self):
        command = [find_tool("mosquitto"), "-c", self._configuration]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port))
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()


class MonitorProcess:
    """`wirewatch monitor`, started as a user would start it."""

    def __init__(self, data_dir, *options):
        ports = ["--port", "0"] + (
            ["--broker-port", "0"] if not any("--broker" in str(o) for o in options) else []
        )
        self._command = [sys.executable, "-m", "wirewatch", "monitor", "--data", data_dir, *ports, *options]
        self.output = ""

    def __enter__(self):
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
        )
        threading.Thread(target=self._collect, daemon=True).start()
        eventually(lambda: "Dashboard: " in self.output or self.process.poll() is not None)
        assert "Dashboard: " in self.output, self.output
        self.url = self.output.partition("Dashboard: ")[2].split()[0]
        self.broker_port = int(self.output.partition("Broker: ")[2].split()[0].rpartition(":")[2])
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def _collect(self):
        with self.process.stdout as lines:
            for line in lines:
                self.output += line

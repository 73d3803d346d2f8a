"""The built-in Mosquitto: its configuration, its logins, and keeping it running."""

import base64
import errno
import fcntl
import hashlib
import logging
import os
import pwd
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from wirewatch.errors import SetupError
from wirewatch.files import replacing
from wirewatch.monitor.depot import try_lock
from wirewatch.monitor.mqtt.broker_log import BrokerLog
from wirewatch.monitor.mqtt.loggers import MAX_JSON_BYTES
from wirewatch.monitor.mqtt.options import BrokerOptions, Endpoint
from wirewatch.monitor.store.alarms import ALARMS_CHANNEL
from wirewatch.monitor.store.broker_address import check_host
from wirewatch.monitor.store.credentials import Keys
from wirewatch.tools import find_tool
from wirewatch_core.topics import HEALTH, PARAMETERS, READINGS, REPLIES, topic

_log = logging.getLogger("wirewatch.monitor")

Login = tuple[str, str, str]  # name, role, nonce

_MONITOR: Login = ("_monitor", "monitor", "")  # no device's name starts like this
_RESTART_PAUSE_S = 1.0
_STOP_TIMEOUT_S = 30
_OPEN_FILES = 65_536
# Disk space that is held while the broker runs, so that it can save its queue when the disk is full.
_RESERVE_BYTES = 100_000_000

# Passwords are 128 random bits, so stretching them would add nothing.
_HASH_ROUNDS = 1

_CONFIGURATION = """\
# Written by `wirewatch monitor` at every start.
listener {port} {listen}
certfile server.pem
keyfile server.pem
# Otherwise a client could take the monitor's id, and with it the queued messages.
use_username_as_clientid true
allow_anonymous false
password_file passwords
acl_file acl
user {user}
persistence true
autosave_interval 30
max_queued_messages 10000000
max_queued_bytes 1000000000
max_packet_size {max_packet_bytes}
set_tcp_nodelay true
log_type error
log_type warning
# For failed TLS handshakes.
log_type notice
"""


class Broker:
    """A broker outlives a monitor that is killed, and queues messages until the next one takes over."""

    def __init__(self, data_dir: Path, options: BrokerOptions) -> None:
        self.deaths = 0
        self._folder = data_dir / "broker"
        self.log = BrokerLog(self._folder / "mosquitto.log")
        self._reserve = self._folder / "reserve"
        self._keys = Keys(data_dir)
        self._listen = check_host(options.listen)
        self._program = find_tool("mosquitto")
        self._process: subprocess.Popen | None = None
        self._started = 0.0
        self._admitted: tuple[Sequence[Login], Sequence[str]] | None = None
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._stop_predecessor()
        self._port = _free_port(self._listen, options.port)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._listen, self._listen)
        name, _, nonce = _MONITOR
        self.endpoint = Endpoint(
            host, self._port, True, self._keys.ca_pem, name, self._keys.password(name, nonce)
        )

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.poll() is None else None

    @property
    def is_admitting(self) -> bool:
        return self._admitted is not None

    def keep_running(self) -> None:
        self.log.follow()
        if self.pid is None and time.monotonic() >= self._started + _RESTART_PAUSE_S:
            if self._process is not None:
                self.deaths += 1
                _log.error("The broker stopped (%s). Starting it again.", self.log.last_error())
            self._started = time.monotonic()
            self._start()

    def admit(self, logins: Sequence[Login], names: Sequence[str]) -> None:
        """Let in these clients and no others. Call it only once the monitor has subscribed."""
        if (logins, names) != self._admitted and self._process is not None:
            self._write_access(logins, names)
            self._process.send_signal(signal.SIGHUP)
            self._admitted = (logins, names)

    def stop(self) -> None:
        if self._process is not None:
            if self.pid is not None:
                self._check_room(self.pid)
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_TIMEOUT_S)
            self._process.kill()
            self._process.wait()
        self._reserve.unlink(missing_ok=True)

    def _start(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        # A broker that has lost the monitor's subscription would accept readings and throw them away.
        self._write_access([], [])
        self._admitted = None
        user = next((entry.pw_name for entry in pwd.getpwall() if entry.pw_uid == os.geteuid()), "nobody")
        facts = {"port": self._port, "listen": self._listen, "max_packet_bytes": 2 * MAX_JSON_BYTES}
        self._write("mosquitto.conf", _CONFIGURATION.format(user=user, **facts).encode())
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # every device holds a connection open
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
        with (self._folder / "pid").open("w") as lock, self.log.start() as log:
            fcntl.flock(lock, fcntl.LOCK_EX)  # the broker inherits it, so the lock says that the pid is live
            command = [str(self._program), "-c", "mosquitto.conf"]
            self._process = subprocess.Popen(
                command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                umask=0o077,
                restore_signals=False,  # or a log that cannot grow would kill the broker
            )
            lock.write(str(self._process.pid))
        if shutil.disk_usage(self._folder).free > 2 * _RESERVE_BYTES:
            with suppress(OSError), self._reserve.open("wb") as reserve:
                self._reserve.chmod(0o600)
                os.posix_fallocate(reserve.fileno(), 0, _RESERVE_BYTES)

    def _stop_predecessor(self) -> None:
        """It saves its queue as it stops, and the new broker loads it."""
        with (self._folder / "pid").open("a+") as lock:
            deadline = time.monotonic() + _STOP_TIMEOUT_S
            lock.seek(0)
            if not try_lock(lock) and (pid := lock.read()).isdigit():
                self._check_room(int(pid))
                os.kill(int(pid), signal.SIGTERM)
            while not try_lock(lock):
                if time.monotonic() > deadline:
                    raise SetupError(f"the broker of an earlier monitor will not stop: see {lock.name}")
                time.sleep(0.05)

    def _check_room(self, pid: int) -> None:
        """The broker has acknowledged the messages in its memory, so it may stop only if it can save them."""
        self._reserve.unlink(missing_ok=True)
        memory_bytes = 0
        with suppress(OSError):
            memory_bytes = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
        try:
            with tempfile.TemporaryFile(dir=self._folder.parent, buffering=0) as probe:
                probe.write(b"?")
            if shutil.disk_usage(self._folder.parent).free < memory_bytes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            raise SetupError(
                f"the broker (process {pid}) cannot save its queue in {self._folder}: {error.strerror}. "
                "It is left running, and keeps the readings in its memory. Free some disk space and start "
                "the monitor again. Do not restart the computer before that."
            ) from error

    def _write_access(self, logins: Sequence[Login], names: Sequence[str]) -> None:
        everyone = [_MONITOR, *logins]
        hashes = (f"{name}:{_hash(self._keys.password(name, nonce))}\n" for name, _, nonce in everyone)
        self._write("passwords", "".join(hashes).encode())
        self._write(
            "acl", "".join(line + "\n" for name, role, _ in everyone for line in _rights(name, role)).encode()
        )
        hosts = sorted({"localhost", "127.0.0.1", "::1", self.endpoint.host, *names})
        self._write("server.pem", self._keys.server_pem(hosts))

    def _write(self, name: str, content: bytes) -> None:
        with replacing(self._folder / name, secret=True) as scratch:
            scratch.write_bytes(content)


def _rights(name: str, role: str) -> Iterable[str]:
    yield f"user {name}"
    if role == "monitor":
        yield "topic readwrite wirewatch/#"
    elif role == "reader":
        yield f"topic read {topic('+', ALARMS_CHANNEL)}"
    else:
        yield from (f"topic write {topic(name, channel)}" for channel in (READINGS, HEALTH))
        yield from (f"topic read {topic(name, channel)}" for channel in (REPLIES, PARAMETERS))


def _hash(password: str) -> str:
    """As `mosquitto_passwd` writes it."""
    salt = os.urandom(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _HASH_ROUNDS)
    return f"$7${_HASH_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def _free_port(listen: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in listen else socket.AF_INET
    try:
        with socket.create_server((listen, port), family=family) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise SetupError(
            f"the broker cannot listen on {listen}, port {port}: {os.strerror(error.errno or 0)}. "
            "Choose another with --broker-listen or --broker-port."
        ) from error

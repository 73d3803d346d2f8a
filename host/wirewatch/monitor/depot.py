"""A data folder and its database: all that is stored, and every operation on it."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any, Self

from pydantic import ValidationError

from wirewatch.errors import InputError, SetupError
from wirewatch.field_errors import explain_fields
from wirewatch.files import replacing
from wirewatch.monitor.notify.channels import Channels
from wirewatch.monitor.rollout.models import Models
from wirewatch.monitor.rollout.parameters import ParameterUpdate
from wirewatch.monitor.rollout.shipments import Shipments
from wirewatch.monitor.store import audit, schema
from wirewatch.monitor.store.alarms import Alarms
from wirewatch.monitor.store.boards import Boards
from wirewatch.monitor.store.credentials import KEYS_FILE, create_keys
from wirewatch.monitor.store.database import Clock, Database, sqlite_url
from wirewatch.monitor.store.history import ReadingHistory
from wirewatch.monitor.store.policy import Policy, read_policy
from wirewatch.monitor.store.rejects import Rejects
from wirewatch.monitor.store.sites import Sites
from wirewatch.monitor.store.work import WorkWindows
from wirewatch.monitor.updates.fleet import Updates
from wirewatch.monitor.updates.kinds import FirmwareUpdate, SettingsUpdate

SQLITE_FILE = "wirewatch.db"
_URL_FILE = "database.url"


class Depot:
    """Safe to use from several threads, and from other processes while a monitor runs.

    The folder remembers `database`. Naming a new, empty one moves everything into it.
    """

    def __init__(
        self, data_dir: Path, database: str | None = None, clock: Clock = time.time, create: bool = False
    ) -> None:
        self.data_dir = Path(data_dir).absolute()
        if create:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not holds_data(self.data_dir):
            raise InputError(f"{data_dir} holds no Wirewatch data. Start with `wirewatch sites import`.")
        with (self.data_dir / "opening.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.database = self._open(database, clock)
            if not (self.data_dir / KEYS_FILE).exists() and not self._has_enrolled():
                create_keys(self.data_dir)
        self.sites = Sites(self.database)
        self.work = WorkWindows(self.database)
        self.rejects = Rejects(self.database)
        self.boards = Boards(self.database, self.data_dir)
        self.alarms = Alarms(self.database)
        self.audit = audit.Audit(self.database)
        self.history = ReadingHistory(self.database)
        kinds = [kind(self.database) for kind in (ParameterUpdate, FirmwareUpdate, SettingsUpdate)]
        self.shipments = Shipments(self.database, kinds)
        self.updates = Updates(self.database, self.boards, self.shipments)
        self.models = Models(self.database, self.shipments)
        self.channels = Channels(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def now_s(self) -> int:
        return self.database.now_s()

    def policy(self) -> Policy:
        with self.database.reading() as connection:
            return read_policy(connection)

    def set_policy(self, *, by: str, **changes: Any) -> None:
        with self.database.operation() as connection:
            old = read_policy(connection).model_dump()
            try:
                new = Policy(**(old | changes)).model_dump()
            except ValidationError as error:
                raise InputError(explain_fields(error.errors())) from None
            connection.execute(schema.depot.update().values(policy=new))
            detail = ", ".join(
                f"{name} from {old[name]} to {new[name]}" for name in new if new[name] != old[name]
            )
            audit.record(connection, self.now_s(), by, "settings changed", detail)

    @contextmanager
    def only_monitor(self) -> Iterator[None]:
        with (self.data_dir / "monitor.lock").open("w") as lock:
            if not try_lock(lock):
                raise SetupError(f"a monitor is already running on {self.data_dir}")
            yield

    def _has_enrolled(self) -> bool:
        with self.database.reading() as connection:
            return connection.execute(schema.logins.select().limit(1)).first() is not None

    def _open(self, wanted_url: str | None, clock: Clock) -> Database:
        url_file, default_file = self.data_dir / _URL_FILE, self.data_dir / SQLITE_FILE
        url = url_file.read_text().strip() if url_file.exists() else sqlite_url(default_file)
        if wanted_url in (None, url):
            return Database(url, clock)
        database = Database(wanted_url, clock)
        with self.only_monitor():
            if database.is_empty() and (url_file.exists() or default_file.exists()):
                with closing(Database(url, clock)) as former:
                    database.replace_with(former)
            with replacing(url_file, secret=True) as scratch:
                scratch.write_text(wanted_url)
        return database


def holds_data(data_dir: Path) -> bool:
    return any((data_dir / name).exists() for name in (SQLITE_FILE, _URL_FILE))


def try_lock(file: IO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

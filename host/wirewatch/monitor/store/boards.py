"""Boards and other clients of the broker. A board has credentials, firmware, health and up to four sites."""

import logging
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from wirewatch.errors import InputError
from wirewatch.monitor.store import audit
from wirewatch.monitor.store.broker_address import TLS_PORT, check_host
from wirewatch.monitor.store.credentials import Keys
from wirewatch.monitor.store.database import Database, upsert
from wirewatch.monitor.store.records import BoardRecord, NotFoundError, Role, SiteRecord
from wirewatch.monitor.store.schema import boards, depot, logins, models, sites
from wirewatch.monitor.store.site_queries import find_sites
from wirewatch.sites import check_device_name
from wirewatch_core.health import of_channel
from wirewatch_core.reading import CHANNELS
from wirewatch_core.update import encode_update

_log = logging.getLogger("wirewatch.monitor")

_NAMED = boards.c.name == sa.bindparam("board")
_BOARD = boards.select().where(_NAMED)
_CHANGE_BOARD = boards.update().where(_NAMED)
_LOGIN = logins.select().where(logins.c.name == sa.bindparam("name"))


@dataclass(frozen=True)
class Login:
    """The password and the update key are derived from the name, the nonce and the depot's key."""

    name: str
    role: Role
    nonce: str
    revoked: bool
    replaced_by: str | None


@dataclass(frozen=True)
class Enrolment:
    """All that a client needs to reach the broker. The last three are for Wirewatch's own firmware."""

    device: str
    host: str
    port: int
    ca_pem: str | None  # None for an external broker that was given no CA
    username: str
    password: str = field(repr=False)
    key: bytes = field(repr=False)
    stacks: dict[int, str]  # the device on each channel
    updates: dict[int, bytes]  # each channel's parameters, as a signed message


class Boards:
    def __init__(self, database: Database, data_dir: Path) -> None:
        self._database = database
        self._data_dir = data_dir

    def all(self) -> list[BoardRecord]:
        """Those that read a site in service, by name."""
        with self._database.reading() as connection:
            records = find_sites(connection, self._database.now_s(), ~sites.c.retired)
        by_name = {record.board.name: record.board for record in records}
        return [by_name[name] for name in sorted(by_name)]

    def check_in_service(self, name: str) -> None:
        """Raise what `enrol` would for a board that reads no site, without enrolling it."""
        with self._database.reading() as connection:
            if all(record.retired for record in _sites_of(connection, name, self._database.now_s())):
                raise _no_site(name)

    def enrol(self, name: str, *, by: str, role: Role = "device", host: str | None = None) -> Enrolment:
        """Return a client's credentials: the same ones every time, until they are revoked.

        `host` is the name or address by which devices reach the broker. It is remembered.
        """
        keys = Keys(self._data_dir)
        now_s = self._database.now_s()
        with self._database.operation() as connection:
            records = _sites_of(connection, name, now_s)
            if role == "reader" and records:
                raise InputError(f"{name} is a device. Give the reader a name of its own.")
            records = [record for record in records if not record.retired]
            if role != "reader" and not records:
                raise _no_site(name)
            login = find_login(connection, name)
            nonce = secrets.token_hex(8)
            if login is not None and not login.revoked:
                # Asking for a flashed device's password must not stop it being sent parameters.
                nonce, role = login.nonce, "device" if login.role == "device" else role
            upsert(connection, logins, [vars(Login(name, role, nonce, False, None))])
            broker = remember_broker(connection, host)
            counter = next_update_counter(connection, name, now_s) if records else 0
            blocks = {
                record.channel: connection.scalar(sa.select(models.c.block).filter_by(id=record.model_id))
                for record in records
            }
            _record(connection, records, now_s, by, "enrolled", f"{name}, as a {role}")
        key = keys.update_key(name, nonce)
        return Enrolment(
            device=name,
            host=broker.get("address") or broker.get("host", "localhost"),
            port=broker.get("port", TLS_PORT),
            ca_pem=broker.get("ca_pem") if broker.get("external") else keys.ca_pem,
            username=name,
            password=keys.password(name, nonce),
            key=key,
            stacks={record.channel: record.site.device for record in records},
            updates={
                channel: encode_update(name, key, counter, block or b"", channel)
                for channel, block in blocks.items()
            },
        )

    def revoke(self, name: str, *, by: str) -> None:
        """Disconnect a client and refuse it from now on. Enrolling it again gives it new credentials."""
        self._set_revoked(name, True, by)

    def reinstate(self, name: str, *, by: str) -> None:
        """Undo a revocation, so that a mistake does not cost a visit to the mast."""
        self._set_revoked(name, False, by)

    def _set_revoked(self, name: str, revoked: bool, by: str) -> None:
        now_s = self._database.now_s()
        with self._database.operation() as connection:
            records = _sites_of(connection, name, now_s)
            if not records and find_login(connection, name) is None:
                raise NotFoundError(f"there is no device {name}")
            set_revoked(connection, name, revoked)
            _record(connection, records, now_s, by, "revoked" if revoked else "reinstated", name)


def add_board(connection: sa.Connection, name: str) -> None:
    if connection.execute(_BOARD, {"board": name}).first() is None:
        connection.execute(boards.insert(), {"name": name})


def find_login(connection: sa.Connection, name: str) -> Login | None:
    row = connection.execute(_LOGIN, {"name": name}).mappings().first()
    return None if row is None else Login(**row)


def set_revoked(connection: sa.Connection, name: str, revoked: bool, replaced_by: str | None = None) -> None:
    login = find_login(connection, name) or Login(name, "logger", secrets.token_hex(8), revoked, None)
    upsert(connection, logins, [vars(login) | {"revoked": revoked, "replaced_by": replaced_by}])


def next_update_counter(connection: sa.Connection, board: str, now_s: int) -> int:
    """Counting from the time keeps it growing even after an older backup is restored."""
    last = connection.execute(_BOARD, {"board": board}).one().update_counter
    counter = min(max(last + 1, now_s), 0xFFFFFFFF)
    connection.execute(_CHANGE_BOARD, {"board": board, "update_counter": counter})
    return counter


def save_health(connection: sa.Connection, record: SiteRecord, health: Mapping[str, Any], now_s: int) -> None:
    """Store the health report of a site's board."""
    name = record.board.name
    before = connection.execute(_BOARD, {"board": name}).one()
    report = {key: _storable(value) for key, value in health.items() if key != "token"}
    counters = (of_channel(report, channel)["update_counter"] or 0 for channel in CHANNELS)
    counter = max(*counters, before.update_counter)
    connection.execute(
        _CHANGE_BOARD, {"board": name, "health": report, "health_s": now_s, "update_counter": counter}
    )
    for action, detail in _warnings(before.health or {}, health):
        _log.warning("%s: %s, %s", name, action, detail)
        audit.record(connection, now_s, audit.MONITOR, action, detail, site_id=record.id)


def remember_broker(connection: sa.Connection, address: str | None, **facts: Any) -> dict[str, Any]:
    """Every address ever given stays in `names`, since devices that were flashed with it still use it."""
    broker = {**connection.execute(sa.select(depot.c.broker)).scalar_one(), **facts}
    if address is not None:
        broker.update(address=check_host(address), names=sorted({*broker.get("names", []), address}))
    connection.execute(depot.update().values(broker=broker))
    return broker


def _no_site(name: str) -> NotFoundError:
    return NotFoundError(f"no site has the device {name}. Add it with `wirewatch sites import`.")


def _storable(value: Any) -> Any:
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return audit.storable(value) if isinstance(value, str) else value


def _sites_of(connection: sa.Connection, board: str, now_s: int) -> list[SiteRecord]:
    records = find_sites(connection, now_s, sites.c.board == check_device_name(board))
    if not records and (other := connection.scalar(sa.select(sites.c.board).where(sites.c.device == board))):
        raise InputError(f"{board} is read by the board {other}. Give the board's name.")
    return sorted(records, key=lambda record: record.channel)


def _record(
    connection: sa.Connection, records: list[SiteRecord], now_s: int, by: str, action: str, detail: str
) -> None:
    for record in records:
        audit.record(connection, now_s, by, action, detail, site_id=record.id)
    if not records:
        audit.record(connection, now_s, by, action, detail)


def _warnings(before: Mapping[str, Any], health: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if health["supply_low"] and not before.get("supply_low"):
        yield "supply low", f"{health['supply_mv']} mV"
    if (lost := (health["dropped"] or 0) - (before.get("dropped") or 0)) > 0:
        yield "readings dropped", f"{lost} from the device's full queue"

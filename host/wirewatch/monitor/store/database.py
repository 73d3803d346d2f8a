"""Connections to SQLite or PostgreSQL, their transactions, and migrations."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError
from tqdm import tqdm

from wirewatch import sql
from wirewatch.errors import InputError, SetupError
from wirewatch.monitor.store import schema

Clock = Callable[[], float]

_MAX_CONNECTIONS = 50
_COPY_ROWS = 2000
_LOCK = sa.select(schema.depot.c.revision, schema.depot.c.generation).with_for_update()


class Database:
    """A database brought up to the current schema, and the clock that stamps what is written to it."""

    def __init__(self, url: str, clock: Clock) -> None:
        self._clock = clock
        self.engine = _create_engine(url)
        self.shown_url = self.engine.url.render_as_string(hide_password=True).partition("?")[0]
        try:
            sql.migrate(self.engine, __package__, self.shown_url, on_created=_add_first_row)
        except DBAPIError as error:
            raise SetupError(f"cannot open the database {self.shown_url}: {reason(error)}") from error

    def now_s(self) -> int:
        return int(self._clock())

    def close(self) -> None:
        self.engine.dispose()

    def reading(self) -> sa.Connection:
        return self.engine.connect()

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A connection that sees the database as it stood at one instant."""
        with self.engine.connect() as connection:
            if _is_sqlite(connection):
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that no other writer runs beside. `info["stamp"]` is (revision, generation)."""
        with sql.transaction(self.engine) as connection:
            connection.info["stamp"] = tuple(connection.execute(_LOCK).one())
            yield connection

    @contextmanager
    def operation(self) -> Iterator[sa.Connection]:
        """A transaction whose changes a running monitor must take notice of."""
        with self.writing() as connection:
            yield connection
            mark_changed(connection)

    def is_empty(self) -> bool:
        with self.reading() as connection:
            return connection.execute(sa.select(schema.events.c.id).limit(1)).first() is None

    def replace_with(self, source: "Database") -> None:
        """Make this database a copy of `source`, whole or not at all, while either is in use."""
        progress = tqdm(desc="Copying", unit=" rows", delay=2, disable=None, leave=False)
        with source.snapshot() as reader, self.operation() as writer, progress:
            for table in reversed(schema.metadata.sorted_tables):
                if table is not schema.depot:
                    writer.execute(table.delete())
            for table in schema.metadata.sorted_tables:
                rows = reader.execute(table.select().execution_options(yield_per=_COPY_ROWS)).mappings()
                if table is schema.depot:
                    writer.execute(table.update().values({**rows.one(), "generation": uuid.uuid4().hex}))
                    continue
                for part in rows.partitions():
                    writer.execute(table.insert(), [dict(row) for row in part])
                    progress.update(len(part))
                if "id" in table.c and not _is_sqlite(writer):
                    sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                    writer.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))


def _add_first_row(connection: sa.Connection) -> None:
    first = {"id": 1, "revision": 0, "generation": uuid.uuid4().hex, "policy": {}, "broker": {}}
    connection.execute(schema.depot.insert(), first)


class WritePacer:
    """For a long job of many transactions, which must not keep a running monitor from the database."""

    _WORK_S = 0.8
    _PAUSE_S = 0.11  # SQLite's waiting writers try again every 0.1 s

    def __init__(self) -> None:
        self._since = time.monotonic()

    def pause_if_due(self) -> None:
        """Call this between transactions."""
        if time.monotonic() > self._since + self._WORK_S:
            time.sleep(self._PAUSE_S)
            self._since = time.monotonic()


def sqlite_url(path: Path) -> str:
    return sa.URL.create("sqlite", database=str(path.absolute())).render_as_string()


def reason(error: Exception) -> str:
    """The driver's own first line, without the statement and its values."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    return str(cause).strip().partition("\n")[0] or type(cause).__name__


def mark_changed(connection: sa.Connection) -> None:
    connection.execute(schema.depot.update().values(revision=schema.depot.c.revision + 1))


def change(connection: sa.Connection, table: sa.Table, row_id: int, **values: Any) -> None:
    connection.execute(_update_by_id(table), {"row_id": row_id, **values})


def add(connection: sa.Connection, table: sa.Table, **values: Any) -> int:
    """Insert one row and return its id."""
    return connection.execute(table.insert().returning(table.c.id), values).scalar_one()


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert whole rows, replacing those that have the same primary key."""
    if rows:
        connection.execute(_upsert_statement(table, _is_sqlite(connection)), rows)


def has_id(column: sa.Column, number: int) -> sa.ColumnElement[bool]:
    """Compare with a number that a user gave, which may be too large for the database."""
    return column == number if 0 <= number < 1 << 63 else sa.false()


@cache
def _update_by_id(table: sa.Table) -> sa.Update:
    return table.update().where(table.c.id == sa.bindparam("row_id"))


@cache
def _upsert_statement(table: sa.Table, for_sqlite: bool) -> sa.Executable:
    insert = (sqlite if for_sqlite else postgresql).insert(table)
    others = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)


def _is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def _create_engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.get_backend_name() in ("postgresql", "postgres"):
        # The timeouts turn a server that has vanished into an error instead of a wait.
        timeouts = {"connect_timeout": 5, "tcp_user_timeout": 30_000, "keepalives_idle": 10}
        url = url.set(drivername="postgresql+psycopg")
        return sa.create_engine(
            url,
            pool_pre_ping=True,
            connect_args=timeouts,
            hide_parameters=True,
            max_overflow=_MAX_CONNECTIONS,
        )
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError("the database must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE")
    # FULL, because devices delete what the monitor has confirmed: a commit must survive a power cut.
    pragmas = ("journal_mode=WAL", "synchronous=FULL", "journal_size_limit=8000000")
    return sql.sqlite_engine(Path(str(url.database)), pragmas, max_overflow=_MAX_CONNECTIONS)

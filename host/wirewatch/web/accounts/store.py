"""Reading and changing the accounts of a data folder."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_urlsafe
from typing import Literal, Protocol

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from wirewatch import sql
from wirewatch.durations import DAY_S
from wirewatch.errors import InputError, SetupError
from wirewatch.web.accounts.passwords import hash_password, matches
from wirewatch.web.accounts.schema import secrets, users
from wirewatch.web.accounts.users import Role, Token, User, checked_name, folded

_log = logging.getLogger("wirewatch.monitor")

ACCOUNTS_FILE = "accounts.db"
SESSION_LIFETIME_S = 30 * DAY_S
LINK_LIFETIME_S = DAY_S
USED_LINK_MESSAGE = (
    "this link has been used, has expired or has been replaced. An administrator can make a new one."
)

_Kind = Literal["session", "token", "sign-in", "invitation", "first-operator"]

_MAX_LABEL_LENGTH = 200
_IS_GOOD = sa.and_(
    secrets.c.digest == sa.bindparam("digest"),
    secrets.c.kind == sa.bindparam("kind"),
    sa.or_(secrets.c.expires_s.is_(None), secrets.c.expires_s > sa.bindparam("now_s")),
)
_HOLDER = sa.select(users).join(secrets).where(_IS_GOOD)


class AuditTrail(Protocol):
    def record(self, action: str, detail: str = "", *, by: str) -> None: ...


class Accounts:
    """Safe to use from several threads and processes at once. Changes go into `audit`, if one is given."""

    def __init__(
        self, data_dir: Path, audit: AuditTrail | None = None, *, clock: Callable[[], float] = time.time
    ) -> None:
        self._path = Path(data_dir) / ACCOUNTS_FILE
        self._audit, self._clock = audit, clock
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._engine = sql.sqlite_engine(self._path, poolclass=sa.NullPool)
        with self._naming_the_file():
            sql.migrate(self._engine, __package__, str(self._path))

    def users(self) -> list[User]:
        with self._reading() as connection:
            return [_user(row) for row in connection.execute(users.select().order_by(users.c.folded_name))]

    def user(self, name: str) -> User:
        with self._reading() as connection:
            return _user(_known(connection, name))

    def has_administrator(self) -> bool:
        """Whether anyone who can manage users is able to sign in with a password."""
        return any(user.role == "administrator" and user.has_password for user in self.users())

    def has_had_users(self) -> bool:
        with self._reading() as connection:
            return bool(connection.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'users'")))

    def end_sessions_and_links(self) -> None:
        with self._writing() as connection:
            connection.execute(secrets.delete().where(secrets.c.kind != "token"))

    def add_user(self, name: str, role: Role, password: str | None = None, *, by: str = "monitor") -> User:
        password_hash = None if password is None else hash_password(password)
        with self._writing() as connection:
            user = _insert_user(connection, name, role, password_hash)
        self._record("user added", f"{user.name} as {role}", by)
        return user

    def set_role(self, name: str, role: Role, *, by: str = "monitor") -> None:
        with self._writing() as connection:
            row = _known(connection, name)
            connection.execute(users.update().where(users.c.id == row.id).values(role=role))
        self._record("role changed", f"{row.name} to {role}", by)

    def remove_user(self, name: str, *, by: str = "monitor") -> None:
        """Remove the user, and with them their sessions, tokens and links."""
        with self._writing() as connection:
            row = _known(connection, name)
            connection.execute(users.delete().where(users.c.id == row.id))
        self._record("user removed", row.name, by)

    def set_password(self, name: str, password: str, *, by: str = "monitor") -> None:
        """Set the password, which ends the user's sessions and voids their links."""
        password_hash = hash_password(password)
        with self._writing() as connection:
            row = _known(connection, name)
            _store_password(connection, row.id, password_hash)
        self._record("password set", f"for {row.name}", by)

    def check_password(self, name: str, password: str) -> User | None:
        with self._reading() as connection:
            row = _find(connection, name)
        return _user(row) if matches(row.password_hash if row else None, password) and row else None

    def open_session(self, name: str) -> str:
        return self._issue("session", name, SESSION_LIFETIME_S)

    def close_session(self, secret: str) -> None:
        with self._writing() as connection:
            connection.execute(secrets.delete().where(_IS_GOOD), self._presented("session", secret))

    def user_of(self, kind: _Kind, secret: str) -> User | None:
        """Return the user to whom a secret of this kind was issued, if it is still good."""
        with self._reading() as connection:
            row = connection.execute(_HOLDER, self._presented(kind, secret)).first()
        return _user(row) if row else None

    def create_token(self, name: str, label: str, *, by: str = "monitor") -> str:
        """Return a new API token, which acts with the user's role until it is revoked."""
        if len(label) > _MAX_LABEL_LENGTH:
            raise InputError(f"the label has {len(label)} characters; the limit is {_MAX_LABEL_LENGTH}")
        token = self._issue("token", name, None, label)
        self._record("token created", f"for {self.user(name).name}: {label}", by)
        return token

    def tokens(self) -> list[Token]:
        query = sa.select(secrets.c.id, users.c.name, secrets.c.label, secrets.c.created_s).join(users)
        with self._reading() as connection:
            rows = connection.execute(query.where(secrets.c.kind == "token").order_by(secrets.c.id))
            return [Token(*row) for row in rows]

    def revoke_token(self, token_id: int, *, by: str = "monitor") -> None:
        token = next((token for token in self.tokens() if token.id == token_id), None)
        if token is None:
            raise InputError(f"there is no token {token_id}")
        with self._writing() as connection:
            connection.execute(secrets.delete().where(secrets.c.id == token_id))
        self._record("token revoked", f"of {token.user}: {token.label}", by)

    def sign_in_path(self, name: str, role: Role | None = "administrator", *, by: str = "monitor") -> str:
        """Return a one-time link that signs the user in. Given a role, a new name becomes a user."""
        if role and folded(name) not in {folded(user.name) for user in self.users()}:
            self.add_user(name, role, by=by)
        secret = self._issue("sign-in", name, LINK_LIFETIME_S)
        self._record("sign-in link made", f"for {self.user(name).name}", by)
        return f"/welcome/{secret}"

    def redeem_sign_in(self, secret: str) -> str:
        """Use a sign-in link, and return its user's name."""
        with self._writing() as connection:
            return self._use_link(connection, "sign-in", secret).name

    def invitation_path(self, name: str, *, by: str = "monitor") -> str:
        """Return a one-time link at which the user chooses a password. It replaces any earlier one."""
        secret = self._issue("invitation", name, LINK_LIFETIME_S)
        self._record("password link made", f"for {self.user(name).name}", by)
        return f"/invitation/{secret}"

    def redeem_invitation(self, secret: str, password: str) -> str:
        """Use an invitation to set its user's password, and return their name."""
        password_hash = hash_password(password)
        with self._writing() as connection:
            row = self._use_link(connection, "invitation", secret)
            _store_password(connection, row.id, password_hash)
        self._record("password set", f"for {row.name}, at a link", row.name)
        return row.name

    def first_operator_path(self) -> str:
        """Return a one-time link at which somebody chooses a name and a password, as an administrator."""
        return f"/first-operator/{self._issue('first-operator', None, LINK_LIFETIME_S)}"

    def redeem_first_operator(self, secret: str, name: str, password: str) -> None:
        password_hash = hash_password(password)
        with self._writing() as connection:
            if self.has_administrator():  # links printed at earlier starts may linger in a log
                raise InputError(USED_LINK_MESSAGE)
            self._use_link(connection, "first-operator", secret)
            user = _insert_user(connection, name, "administrator", password_hash)
        self._record("user added", f"{user.name} as {user.role}", user.name)

    def _issue(self, kind: _Kind, name: str | None, lifetime_s: int | None, label: str = "") -> str:
        secret = f"ww_{token_urlsafe(24)}"
        now_s = int(self._clock())
        with self._writing() as connection:
            user_id = None if name is None else _known(connection, name).id
            connection.execute(secrets.delete().where(secrets.c.expires_s <= now_s))
            if kind == "invitation":
                connection.execute(secrets.delete().filter_by(kind=kind, user_id=user_id))
            values = {"digest": _digest(secret), "kind": kind, "user_id": user_id, "label": label}
            expires_s = None if lifetime_s is None else now_s + lifetime_s
            connection.execute(secrets.insert().values(**values, created_s=now_s, expires_s=expires_s))
        return secret

    def _use_link(self, connection: sa.Connection, kind: _Kind, secret: str) -> sa.Row:
        """Delete a one-time link, and return its user's id and name."""
        presented = self._presented(kind, secret)
        query = sa.select(users.c.id, users.c.name).select_from(secrets.outerjoin(users)).where(_IS_GOOD)
        row = connection.execute(query, presented).first()
        if row is None:
            raise InputError(USED_LINK_MESSAGE)
        connection.execute(secrets.delete().where(_IS_GOOD), presented)
        return row

    def _presented(self, kind: _Kind, secret: str) -> dict[str, object]:
        return {"digest": _digest(secret), "kind": kind, "now_s": self._clock()}

    def _record(self, action: str, detail: str, by: str) -> None:
        try:
            if self._audit:
                self._audit.record(action, detail, by=by)
        except SQLAlchemyError:  # a leaked token must be revocable during an outage too
            _log.error("The audit trail could not take this entry: %s, %s, by %s", action, detail, by)

    @contextmanager
    def _reading(self) -> Iterator[sa.Connection]:
        with self._naming_the_file(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        with self._naming_the_file(), sql.transaction(self._engine) as connection:
            yield connection

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise SetupError(f"cannot use {self._path}: {error.orig}") from error


def _user(row: sa.Row) -> User:
    return User(row.name, row.role, row.password_hash is not None)


def _find(connection: sa.Connection, name: str) -> sa.Row | None:
    """Two users of version 1 whose names differ only in case are told apart by the exact spelling."""
    rows = connection.execute(users.select().filter_by(folded_name=folded(name))).all()
    return next((row for row in rows if len(rows) == 1 or row.name == name), None)


def _known(connection: sa.Connection, name: str) -> sa.Row:
    row = _find(connection, name)
    if row is None:
        raise InputError(f"there is no user {name!r}")
    return row


def _insert_user(connection: sa.Connection, name: str, role: Role, password_hash: str | None) -> User:
    name = checked_name(name)
    if taken := connection.scalar(sa.select(users.c.name).filter_by(folded_name=folded(name))):
        raise InputError(f"there is already a user {taken!r}")
    values = {"name": name, "folded_name": folded(name), "role": role, "password_hash": password_hash}
    connection.execute(users.insert(), values)
    return User(name, role, password_hash is not None)


def _store_password(connection: sa.Connection, user_id: int, password_hash: str) -> None:
    connection.execute(users.update().where(users.c.id == user_id).values(password_hash=password_hash))
    connection.execute(secrets.delete().where(secrets.c.user_id == user_id, secrets.c.kind != "token"))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()

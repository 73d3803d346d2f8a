"""Users and what proves who they are: passwords, sessions, API tokens and one-time links.

They have a file of their own, so that people can still sign in and be told when the main database is down.
Only hashes are stored. Lifetimes run on the wall clock, since the monitor's own may be simulated.
"""

import hashlib
import re
import secrets
import sqlite3
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import argon2

from wirewatch.errors import InputError, SetupError

Role = Literal["viewer", "operator"]

FORMAT_VERSION = 1
SESSION_LIFETIME_S = 30 * 86400
LINK_LIFETIME_S = 86400
MIN_PASSWORD_LENGTH = 10
MAX_PASSWORD_LENGTH = 200

_NAME = re.compile(r"\w([\w .'@+-]{0,62}[\w.])?")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS users (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    role TEXT NOT NULL CHECK (role IN ('viewer', 'operator')),
    password_hash TEXT
);
CREATE TABLE IF NOT EXISTS secrets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,
    kind TEXT NOT NULL CHECK (kind IN ('session', 'token', 'sign-in', 'invitation', 'first-operator')),
    user TEXT COLLATE NOCASE REFERENCES users ON DELETE CASCADE,
    label TEXT NOT NULL,
    created_s INTEGER NOT NULL,
    expires_s INTEGER
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_USER_COLUMNS = "name, role, password_hash IS NOT NULL"
SPENT_LINK = "this link has been used or has expired. An operator can make a new one."

# OWASP's Argon2id profile. One hash runs at a time, so that a flood of sign-ins cannot exhaust memory.
_hasher = argon2.PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_hashing = threading.Lock()


@dataclass(frozen=True)
class User:
    name: str
    role: Role
    has_password: bool


@dataclass(frozen=True)
class Token:
    id: int
    user: str
    label: str
    created_s: int


class Accounts:
    """The accounts of one data folder. Safe to use from several threads and processes at once."""

    def __init__(self, data_dir: Path, *, clock: Callable[[], float] = time.time) -> None:
        self._path = Path(data_dir) / "accounts.db"
        self._clock = clock
        if not self._path.exists():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
        with self._transaction() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise SetupError(f"{self._path} is of version {version}, from a newer Wirewatch. Upgrade.")
            if version == 0:
                database.executescript(_SCHEMA)

    def users(self) -> list[User]:
        with self._transaction() as database:
            return [_user(row) for row in database.execute(f"SELECT {_USER_COLUMNS} FROM users ORDER BY 1")]

    def has_operator(self) -> bool:
        """Whether anyone who can manage users is able to sign in with a password."""
        return any(user.role == "operator" and user.has_password for user in self.users())

    def add_user(self, name: str, role: Role, password: str | None = None) -> None:
        password_hash = None if password is None else _hash_password(password)
        with self._transaction() as database:
            _insert_user(database, name, role, password_hash)

    def set_role(self, name: str, role: Role) -> None:
        with self._transaction() as database:
            database.execute("UPDATE users SET role = ? WHERE name = ?", (role, _known(database, name)))

    def remove_user(self, name: str) -> None:
        """Remove the user, and with them their sessions, tokens and links."""
        with self._transaction() as database:
            database.execute("DELETE FROM users WHERE name = ?", (_known(database, name),))

    def set_password(self, name: str, password: str) -> None:
        """Set the password, which ends the user's sessions and voids their links."""
        password_hash = _hash_password(password)
        with self._transaction() as database:
            _store_password(database, _known(database, name), password_hash)

    def check_password(self, name: str, password: str) -> User | None:
        with self._transaction() as database:
            query = f"SELECT {_USER_COLUMNS}, password_hash FROM users WHERE name = ?"
            row = database.execute(query, (name,)).fetchone()
        with _hashing:
            if row is None or row[3] is None:
                _hasher.hash(password)  # takes as long as a check, so that the delay gives no name away
                return None
            try:
                _hasher.verify(row[3], _normalised(password))
            except argon2.exceptions.VerificationError:
                return None
        return _user(row)

    def open_session(self, name: str) -> str:
        return self._issue("session", name, SESSION_LIFETIME_S)

    def close_session(self, secret: str) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM secrets WHERE digest = ?", (_digest(secret),))

    def holder(self, kind: Literal["session", "token", "invitation"], secret: str) -> User | None:
        """Return the user to whom a secret of this kind was issued, if it is still good."""
        with self._transaction() as database:
            row = database.execute(
                f"SELECT {_USER_COLUMNS} FROM secrets JOIN users ON name = user"
                " WHERE digest = ? AND kind = ? AND (expires_s IS NULL OR expires_s > ?)",
                (_digest(secret), kind, self._clock()),
            ).fetchone()
        return _user(row) if row else None

    def create_token(self, name: str, label: str) -> str:
        """Return a new API token, which acts with the user's role until it is revoked."""
        return self._issue("token", name, None, label)

    def tokens(self) -> list[Token]:
        with self._transaction() as database:
            query = "SELECT id, user, label, created_s FROM secrets WHERE kind = 'token' ORDER BY id"
            return [Token(*row) for row in database.execute(query)]

    def revoke_token(self, token_id: int) -> None:
        if token_id not in {token.id for token in self.tokens()}:
            raise InputError(f"there is no token {token_id}")
        with self._transaction() as database:
            database.execute("DELETE FROM secrets WHERE id = ?", (token_id,))

    def sign_in_path(self, name: str, role: Role | None = "operator") -> str:
        """Return a one-time link that signs the user in. Given a role, a new name becomes a user."""
        if role and name not in {user.name for user in self.users()}:
            self.add_user(name, role)
        return f"/welcome/{self._issue('sign-in', name, LINK_LIFETIME_S)}"

    def redeem_sign_in(self, secret: str) -> str:
        """Spend a sign-in link, and return its user's name."""
        with self._transaction() as database:
            return self._spend(database, "sign-in", secret)

    def invitation_path(self, name: str) -> str:
        """Return a one-time link at which the user chooses a password."""
        return f"/invitation/{self._issue('invitation', name, LINK_LIFETIME_S)}"

    def redeem_invitation(self, secret: str, password: str) -> str:
        """Spend an invitation on setting its user's password, and return their name."""
        password_hash = _hash_password(password)
        with self._transaction() as database:
            name = self._spend(database, "invitation", secret)
            _store_password(database, name, password_hash)
        return name

    def first_operator_path(self) -> str:
        """Return a one-time link at which somebody chooses a name and a password, as an operator."""
        return f"/first-operator/{self._issue('first-operator', None, LINK_LIFETIME_S)}"

    def redeem_first_operator(self, secret: str, name: str, password: str) -> None:
        password_hash = _hash_password(password)
        with self._transaction() as database:
            self._spend(database, "first-operator", secret)
            if self.has_operator():  # links printed at earlier starts may linger in a log
                raise InputError(SPENT_LINK)
            _insert_user(database, name, "operator", password_hash)

    def _issue(self, kind: str, name: str | None, lifetime_s: int | None, label: str = "") -> str:
        secret = f"ww_{secrets.token_urlsafe(24)}"
        now_s = int(self._clock())
        expires_s = None if lifetime_s is None else now_s + lifetime_s
        with self._transaction() as database:
            user = None if name is None else _known(database, name)
            database.execute("DELETE FROM secrets WHERE expires_s <= ?", (now_s,))
            database.execute(
                "INSERT INTO secrets VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                (_digest(secret), kind, user, label, now_s, expires_s),
            )
        return secret

    def _spend(self, database: sqlite3.Connection, kind: str, secret: str) -> str:
        match = "FROM secrets WHERE digest = ? AND kind = ? AND expires_s > ?"
        values = (_digest(secret), kind, self._clock())
        row = database.execute(f"SELECT user {match}", values).fetchone()
        if not database.execute(f"DELETE {match}", values).rowcount:
            raise InputError(SPENT_LINK)
        return row[0]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as database, database:
                database.execute("PRAGMA foreign_keys = ON")
                yield database
        except sqlite3.DatabaseError as error:
            raise SetupError(f"cannot use {self._path}: {error}") from error


def _user(row: tuple) -> User:
    return User(row[0], row[1], bool(row[2]))


def _known(database: sqlite3.Connection, name: str) -> str:
    """Return the name as it is stored, whatever its case here."""
    row = database.execute("SELECT name FROM users WHERE name = ?", (name,)).fetchone()
    if row is None:
        raise InputError(f"there is no user {name!r}")
    return row[0]


def _insert_user(database: sqlite3.Connection, name: str, role: Role, password_hash: str | None) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} is no user name: use up to 64 letters, digits, spaces and . ' @ + - _")
    try:
        database.execute("INSERT INTO users VALUES (?, ?, ?)", (name, role, password_hash))
    except sqlite3.IntegrityError as error:
        raise InputError(f"there is already a user {name!r}") from error


def _store_password(database: sqlite3.Connection, name: str, password_hash: str) -> None:
    database.execute("UPDATE users SET password_hash = ? WHERE name = ?", (password_hash, name))
    database.execute("DELETE FROM secrets WHERE user = ? AND kind != 'token'", (name,))


def _hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InputError(f"a password needs {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters")
    with _hashing:
        return _hasher.hash(_normalised(password))


def _normalised(password: str) -> str:
    """A phone and a PC may spell the same accented letter differently."""
    return unicodedata.normalize("NFKC", password)


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()

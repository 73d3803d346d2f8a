"""Backups: one zip file with the database in SQLite form, the keys and the accounts."""

import json
import sqlite3
import zipfile
import zlib
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from wirewatch.errors import InputError, SetupError
from wirewatch.files import replacing
from wirewatch.monitor.depot import SQLITE_FILE, Depot
from wirewatch.monitor.notify import outbox
from wirewatch.monitor.store import audit, schema
from wirewatch.monitor.store.credentials import KEYS_FILE, Keys
from wirewatch.monitor.store.database import Database, sqlite_url, upsert
from wirewatch.web.accounts import ACCOUNTS_FILE, Accounts
from wirewatch.web.accounts.users import Token

_VERSION = 1
_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Restoration:
    former: Path | None  # a backup of what the folder held before
    users: list[str] | None  # those taken from the backup. None if the folder kept its accounts.
    revoked_tokens: tuple[Token, ...] = ()


def back_up(depot: Depot, path: Path) -> None:
    with (
        replacing(path, secret=True) as scratch,
        TemporaryDirectory(prefix=".backup-", dir=path.parent) as folder,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_MANIFEST, json.dumps({"version": _VERSION, "time": audit.utc_text(depot.now_s())}))
        archive.write(depot.data_dir / KEYS_FILE, KEYS_FILE)
        with closing(Database(sqlite_url(Path(folder, SQLITE_FILE)), depot.now_s)) as copy:
            copy.replace_with(depot.database)
        if (depot.data_dir / ACCOUNTS_FILE).exists():
            _copy_sqlite(depot.data_dir / ACCOUNTS_FILE, Path(folder, ACCOUNTS_FILE))
        for file in Path(folder).glob("*.db"):
            archive.write(file, file.name)


def restore(depot: Depot, path: Path, *, by: str, with_accounts: bool = False) -> Restoration:
    """Make the depot as it was at the backup, but give nobody back the access that they have lost since.

    So the folder keeps its accounts, unless they are lost or another depot's, or `with_accounts` is given.
    Only `with_accounts` brings back tokens, since nobody may remember which were revoked after the backup.
    """
    with TemporaryDirectory(prefix=".restore-", dir=depot.data_dir) as name, ExitStack() as stack:
        folder = Path(name)
        time = _unpack(path, folder)
        saved = stack.enter_context(closing(Database(sqlite_url(folder / SQLITE_FILE), depot.now_s)))
        saved_accounts = Accounts(folder)
        has_keys = (depot.data_dir / KEYS_FILE).exists()
        is_same_depot = has_keys and Keys(folder).first_ca_pem == Keys(depot.data_dir).first_ca_pem
        if is_same_depot:
            _carry_over(depot.database, saved)
        else:
            stack.enter_context(depot.only_monitor())  # a running broker cannot change its CA
        keeps_accounts = _has_accounts(depot) and (is_same_depot or not has_keys) and not with_accounts
        former = None
        if has_keys and not depot.database.is_empty():
            former = _unused_path(depot.data_dir, f"before-restore-{depot.now_s()}")
            back_up(depot, former)
        with saved.writing() as connection:
            detail = f"from {time}, {'keeping the present' if keeps_accounts else 'with its'} accounts"
            audit.record(connection, depot.now_s(), by, "backup restored", detail)
        depot.database.replace_with(saved)
        if not is_same_depot or _has_later_ca(folder, depot.data_dir):
            (folder / KEYS_FILE).chmod(0o600)
            (folder / KEYS_FILE).replace(depot.data_dir / KEYS_FILE)
        if keeps_accounts:
            return Restoration(former, None)
        saved_accounts.end_sessions_and_links()
        revoked = () if with_accounts else tuple(saved_accounts.tokens())
        for token in revoked:
            saved_accounts.revoke_token(token.id)
        _copy_sqlite(folder / ACCOUNTS_FILE, depot.data_dir / ACCOUNTS_FILE)
        return Restoration(former, [user.name for user in saved_accounts.users()], revoked)


def _has_accounts(depot: Depot) -> bool:
    """A file that cannot be read is moved out of the way."""
    try:
        return Accounts(depot.data_dir).has_had_users()
    except SetupError:
        (depot.data_dir / ACCOUNTS_FILE).rename(depot.data_dir / f"damaged-{depot.now_s()}-{ACCOUNTS_FILE}")
        return False


def _unused_path(folder: Path, stem: str) -> Path:
    paths = (folder / f"{stem}{f'-{number}' * (number > 1)}.zip" for number in count(1))
    return next(path for path in paths if not path.exists())


def _has_later_ca(folder: Path, other: Path) -> bool:
    """Boards may already trust nothing but the newest CA."""
    return Keys(folder).renewal_step > Keys(other).renewal_step


def _unpack(path: Path, folder: Path) -> str:
    """Return when the backup was made."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] > _VERSION:
                raise InputError(
                    f"{path} is of version {manifest['version']}, from a newer Wirewatch. Upgrade."
                )
            archive.extractall(folder, {SQLITE_FILE, KEYS_FILE} | ({ACCOUNTS_FILE} & set(archive.namelist())))
            return manifest["time"]
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"{path} is not a whole Wirewatch backup: {error}") from error


def _carry_over(present: Database, saved: Database) -> None:
    """Devices flashed since the backup must not be locked out, nor revoked ones let back in.

    An urgent message that has reached nobody is still sent, though its alarm is gone.
    """
    with present.reading() as reader, saved.writing() as writer:
        already_owed = {notification.body for notification in outbox.owed(writer)}
        for notification in outbox.owed(reader):
            if notification.body not in already_owed:
                orphan = replace(notification, action="notified", alarm_ids=[])
                outbox.queue(writer, saved.now_s(), orphan, channel_ids=[])
        upsert(
            writer, schema.logins, [dict(row) for row in reader.execute(schema.logins.select()).mappings()]
        )
        if broker := reader.scalar(sa.select(schema.depot.c.broker)):
            writer.execute(schema.depot.update().values(broker=broker))


def _copy_sqlite(source: Path, target: Path) -> None:
    target.touch(mode=0o600)
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
        reader.backup(writer)

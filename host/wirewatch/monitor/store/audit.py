"""The audit trail: who did what, and when. Entries are only ever added."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

import sqlalchemy as sa

from wirewatch.errors import InputError
from wirewatch.monitor.store.database import Database, has_id
from wirewatch.monitor.store.records import AuditEntry
from wirewatch.monitor.store.schema import events, sites

MONITOR = "monitor"

_MAX_TEXT = 4000
_UTC_TIME = re.compile(r"(20\d\d-\d\d-\d\d)[ T](\d\d:\d\d)(?: UTC|:\d\dZ)")


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(
        self,
        site_id: int | None = None,
        alarm_id: int | None = None,
        limit: int | None = 200,
        offset: int = 0,
    ) -> list[AuditEntry]:
        """Newest first."""
        query = sa.select(events, sites.c.device).outerjoin(sites).order_by(events.c.id.desc())
        if site_id is not None:
            query = query.where(has_id(events.c.site_id, site_id))
        if alarm_id is not None:
            query = query.where(has_id(events.c.alarm_id, alarm_id))
        with self._database.reading() as connection:
            return [
                AuditEntry(**row) for row in connection.execute(query.limit(limit).offset(offset)).mappings()
            ]

    def record(self, action: str, detail: str = "", *, by: str) -> None:
        with self._database.writing() as connection:
            record(connection, self._database.now_s(), by, action, detail)


def record(
    connection: sa.Connection,
    time_s: int,
    by: str,
    action: str,
    detail: str = "",
    *,
    site_id: int | None = None,
    alarm_id: int | None = None,
) -> None:
    entry = {"time_s": time_s, "by": checked_text(by, "name"), "action": action, "detail": storable(detail)}
    connection.execute(events.insert(), {**entry, "site_id": site_id, "alarm_id": alarm_id})


def checked_text(text: str, what: str, *, required: bool = True) -> str:
    text = storable(text).strip()
    if required and not text:
        raise InputError(f"give a {what}")
    if len(text) > _MAX_TEXT:
        raise InputError(f"the {what} has {len(text)} characters; the limit is {_MAX_TEXT}")
    return text


def with_comment(detail: str, comment: str) -> str:
    return ": ".join(filter(None, [detail, checked_text(comment, "comment", required=False)]))


def storable(text: str) -> str:
    """PostgreSQL takes no NUL, and neither database takes a lone surrogate."""
    return text.encode(errors="replace").decode().replace("\0", "?")


def utc_text(time_s: int) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%SZ}"


def rewrite_times(text: str, spell: Callable[[float], str]) -> str:
    """Stored sentences have their times in UTC. People are shown every time in the depot's zone."""

    def convert(match: re.Match[str]) -> str:
        try:
            time = datetime.fromisoformat(f"{match[1]} {match[2]}").replace(tzinfo=UTC)
        except ValueError:  # a comment may hold anything
            return match[0]
        return spell(time.timestamp())

    return _UTC_TIME.sub(convert, text)

"""Reads sites, each with its board, its running model and any work on it."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING

import sqlalchemy as sa

from wirewatch.errors import InputError
from wirewatch.monitor.store.database import has_id
from wirewatch.monitor.store.records import BoardRecord, NotFoundError, SiteRecord
from wirewatch.monitor.store.schema import baselines, boards, logins, models, sites, work
from wirewatch.sites import Site

if TYPE_CHECKING:
    from wirewatch.model import StackModel

_past = work.alias("past_work")
_LATEST_BASELINE = sa.select(sa.func.max(baselines.c.since_s)).where(
    baselines.c.site_id == sites.c.id, ~baselines.c.from_training
)
_LATEST_RETENSIONING = sa.select(sa.func.max(_past.c.end_s)).where(
    _past.c.site_id == sites.c.id, _past.c.retensioning, _past.c.ended
)
_SITES = (
    sa.select(
        *(column for column in sites.c if column is not sites.c.description),
        sa.cast(sites.c.description, sa.Text).label("description"),
        models.c.version.label("model_version"),
        logins.c.role,
        logins.c.revoked,
        boards.c.health,
        boards.c.health_s,
        work.c.end_s.label("work_until_s"),
        work.c.retensioning,
        _LATEST_BASELINE.scalar_subquery().label("baseline_s"),
        _LATEST_RETENSIONING.scalar_subquery().label("retensioned_s"),
    )
    .select_from(sites)
    .join(boards, boards.c.name == sites.c.board)
    .outerjoin(logins, logins.c.name == sites.c.board)
    .outerjoin(models, models.c.id == sites.c.model_id)
    .outerjoin(work, sa.and_(work.c.site_id == sites.c.id, ~work.c.ended, work.c.end_s > sa.bindparam("now")))
    .order_by(sites.c.id)
)


@lru_cache(maxsize=20_000)
def parse_site(description: str) -> Site:
    """Cached, because a page reads every site, and descriptions seldom change."""
    return Site.from_json(json.loads(description))


def find_sites(
    connection: sa.Connection, now_s: int, *conditions: sa.ColumnElement[bool]
) -> list[SiteRecord]:
    # By id, since two windows of a site look open if the clock has been put back.
    found = {
        row["id"]: SiteRecord(
            id=row["id"],
            site=parse_site(row["description"]),
            board=BoardRecord(
                row["board"], row["role"], bool(row["revoked"]), row["health"], row["health_s"]
            ),
            channel=row["channel"],
            added_s=row["added_s"],
            retired=row["retired"],
            work_until_s=row["work_until_s"],
            retensioning=bool(row["retensioning"]),
            baseline_s=row["baseline_s"],
            retensioned_s=row["retensioned_s"],
            model_id=row["model_id"],
            model_version=row["model_version"],
            heard_s=row["heard_s"],
            device_version=row["device_version"],
            clock_error_s=row["clock_error_s"],
            evaluate_from_s=row["evaluate_from_s"],
            imported_from_s=row["imported_from_s"],
            imported_until_s=row["imported_until_s"],
            imports=row["imports"],
        )
        for row in connection.execute(_SITES.where(*conditions), {"now": now_s}).mappings().all()
    }
    return list(found.values())


def get_site(connection: sa.Connection, site_id: int, now_s: int) -> SiteRecord:
    for record in find_sites(connection, now_s, has_id(sites.c.id, site_id)):
        return record
    raise NotFoundError(f"there is no site {site_id}")


def load_model(connection: sa.Connection, model_id: int) -> "StackModel":
    from wirewatch.model import StackModel

    text = connection.scalar(sa.select(models.c.model).where(has_id(models.c.id, model_id)))
    if text is None:
        raise NotFoundError(f"there is no model {model_id}")
    return StackModel.from_json(text)


def site_in_service(connection: sa.Connection, site_id: int, now_s: int) -> SiteRecord:
    record = get_site(connection, site_id, now_s)
    if record.retired:
        raise InputError(f"{record.site.device} is retired. Reinstate it first.")
    return record

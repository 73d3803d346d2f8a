"""Sites. A site is one weight stack: it has readings, a model, baselines, work and alarms."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from wirewatch.errors import InputError
from wirewatch.monitor.store import audit, history, packing, rejects, work
from wirewatch.monitor.store.baselines import add_baseline, read_baselines
from wirewatch.monitor.store.boards import add_board, find_login, set_revoked
from wirewatch.monitor.store.database import Database, add, change, mark_changed
from wirewatch.monitor.store.records import FormerSite, NotFoundError, SiteRecord
from wirewatch.monitor.store.schema import deliveries, former_sites, logins, sites
from wirewatch.monitor.store.site_queries import find_sites, get_site, load_model, parse_site, site_in_service
from wirewatch.sites import Site, check_device_name


class Sites:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, retired: bool = False) -> list[SiteRecord]:
        """The sites in service, and with `retired` the others too."""
        return self._find(sa.true() if retired else ~sites.c.retired)

    def retired(self) -> list[SiteRecord]:
        return self._find(sites.c.retired)

    def former_names(self) -> dict[str, list[str]]:
        """By a board's name, those of the boards that were in its place before it, latest first."""
        replaced = sa.select(logins.c.replaced_by, logins.c.name).where(logins.c.replaced_by.is_not(None))
        with self._database.reading() as connection:
            before = {row.replaced_by: row.name for row in connection.execute(replaced)}
        found: dict[str, list[str]] = {}
        for board in before.keys() - before.values():
            name, found[board] = board, []
            while name in before:
                name = before[name]
                found[board].append(name)
        return found

    def get(self, site_id: int) -> SiteRecord:
        with self._database.reading() as connection:
            return get_site(connection, site_id, self._database.now_s())

    def former(self, since_s: int) -> dict[int, list[FormerSite]]:
        """What each site was before its changes from a time on, oldest first. Others get an empty list."""
        columns = former_sites.c
        query = sa.select(
            columns.site_id, columns.until_s, sa.cast(columns.description, sa.Text), columns.retired
        )
        query = query.where(columns.until_s >= since_s).order_by(columns.id)
        found = defaultdict(list)
        with self._database.reading() as connection:
            for site_id, until_s, description, retired in connection.execute(query).all():
                found[site_id].append(FormerSite(until_s, parse_site(description), retired))
        return found

    def of_device(self, name: str) -> SiteRecord:
        for record in self._find(sites.c.device == audit.storable(name)):
            return record
        raise NotFoundError(f"no site has the device {name}. Add it with `wirewatch sites import`.")

    def on_board(self, name: str) -> list[SiteRecord]:
        """The sites in service that a board reads, in order of channel."""
        found = self._find(sa.and_(sites.c.board == audit.storable(name), ~sites.c.retired))
        return sorted(found, key=lambda record: record.channel)

    def select(
        self,
        devices: Sequence[str] = (),
        line: str | None = None,
        tension_length: str | None = None,
        from_km: float | None = None,
        to_km: float | None = None,
    ) -> list[SiteRecord]:
        """The sites in service that meet every condition given. A range includes both of its ends."""
        has_range = from_km is not None or to_km is not None
        if not (devices or line or tension_length or has_range):
            raise InputError("name a device, a tension length, a line or a km range")
        low_km, high_km = sorted(
            (-math.inf if from_km is None else from_km, math.inf if to_km is None else to_km)
        )
        found = [
            record
            for record in (map(self.of_device, dict.fromkeys(devices)) if devices else self.all())
            if _is_named(record.site.line, line)
            and _is_named(record.site.tension_length, tension_length)
            and (not has_range or (record.site.km is not None and low_km <= record.site.km <= high_km))
        ]
        if not found:
            raise NotFoundError("no site in service is on that tension length, line or km range")
        lines = sorted({record.site.line or "(none)" for record in found})
        if len(lines) > 1 and not (devices or line):
            raise InputError(f"those sites are on several lines: {', '.join(lines[:10])}. Name the line too.")
        return found

    def import_(self, described: Mapping[str, Site], *, by: str) -> tuple[int, int]:
        """Add or update sites by their device's name. Return how many were added and how many changed."""
        with self._database.operation() as connection:
            return save_sites(connection, list(described.values()), self._database.now_s(), by)

    def retire(self, site_id: int, *, by: str) -> None:
        """Stop watching a site. Its history stays."""
        now_s = self._database.now_s()
        with self._database.operation() as connection:
            record = site_in_service(connection, site_id, now_s)
            _revise(connection, record, now_s, retired=True)
            supersede_deliveries(connection, site_id, now_s)
            audit.record(connection, now_s, by, "site retired", record.site.device, site_id=site_id)

    def reinstate(self, site_id: int, *, by: str) -> None:
        """Watch a retired site again, with the baselines that it had."""
        now_s = self._database.now_s()
        with self._database.operation() as connection:
            if (record := get_site(connection, site_id, now_s)).retired:
                _revise(connection, record, now_s, retired=False)
                _check_channels(connection)
                rejects.forget_known(connection)
                audit.record(connection, now_s, by, "site changed", "back in service", site_id=site_id)

    def replace_device(self, site_id: int, new_name: str, *, by: str) -> None:
        """Put another board in the place of a site's board, which is revoked. Its sites keep their history.

        A site that is named after its board takes the new name.
        """
        now_s = self._database.now_s()
        with self._database.operation() as connection:
            old_name = site_in_service(connection, site_id, now_s).board.name
            taken = sa.or_(sites.c.device == check_device_name(new_name), sites.c.board == new_name)
            if find_sites(connection, now_s, taken):
                raise InputError(f"{new_name} is already on a site")
            connection.execute(logins.update().where(logins.c.name == new_name).values(replaced_by=None))
            _check_free(connection, new_name)
            set_revoked(connection, old_name, True, replaced_by=new_name)
            for record in find_sites(connection, now_s, sites.c.board == old_name):
                site = record.site
                device = new_name if site.device == old_name else site.device
                site = replace(site, device=device, board=site.board and new_name)
                unheard = {"heard_s": None, "device_version": None, "clock_error_s": None}
                _revise(connection, record, now_s, **_columns(connection, site), **unheard)
                supersede_deliveries(connection, record.id, now_s)
                detail = f"{old_name} by {new_name}"
                audit.record(connection, now_s, by, "device replaced", detail, site_id=record.id)
                work.accept_new_zero(connection, record, now_s)
            rejects.forget_known(connection)

    def _find(self, condition: sa.ColumnElement[bool]) -> list[SiteRecord]:
        with self._database.reading() as connection:
            return find_sites(connection, self._database.now_s(), condition)


def save_sites(connection: sa.Connection, described: list[Site], now_s: int, by: str) -> tuple[int, int]:
    """Add sites, or replace their descriptions. Return how many were added and how many changed.

    A retired site stays retired.
    """
    known = {record.site.device: record for record in find_sites(connection, now_s)}
    added = updated = 0
    for site in described:
        record = known.get(site.device)
        if record is None or record.board.name != _board_name(site):
            _check_free(connection, _board_name(site))
        if record is None:
            site_id = add(connection, sites, added_s=now_s, **_columns(connection, site))
            audit.record(connection, now_s, by, "site added", site.device, site_id=site_id)
            added += 1
        elif record.site != site:
            _check_ground(connection, record, site)
            _revise(connection, record, now_s, **_columns(connection, site))
            old = record.site.to_json()
            detail = ", ".join(
                f"{name} from {old[name]} to {value}"
                for name, value in site.to_json().items()
                if old[name] != value
            )
            audit.record(connection, now_s, by, "site changed", detail, site_id=record.id)
            updated += 1
    _check_channels(connection)
    rejects.forget_known(connection)
    return added, updated


def set_model(connection: sa.Connection, site_id: int, model_id: int | None) -> None:
    """Judge a site by this model from now on. Nothing else may change a site's model.

    The first model gives a site its first baseline. Later ones never move it.
    """
    change(connection, sites, site_id, model_id=model_id)
    if model_id is not None and not read_baselines(connection, [site_id]):
        add_baseline(connection, site_id, load_model(connection, model_id).baseline, from_training=True)


def note_import(connection: sa.Connection, site_id: int, first_s: int, last_s: int) -> None:
    """Call this in the transaction that stores imported readings, so that their alarms count as history."""
    known = sa.select(sites.c.imported_from_s, sites.c.imported_until_s).where(sites.c.id == site_id)
    from_s, until_s = connection.execute(known).one()
    period = {
        "imported_from_s": min(first_s, from_s or first_s),
        "imported_until_s": max(last_s, until_s or 0),
    }
    change(connection, sites, site_id, **period)
    mark_changed(connection)


def supersede_deliveries(connection: sa.Connection, site_id: int, now_s: int) -> None:
    unfinished = deliveries.update().where(
        deliveries.c.site_id == site_id, deliveries.c.state.in_(["waiting", "sent"])
    )
    connection.execute(unfinished.values(state="superseded", changed_s=now_s))


def _revise(connection: sa.Connection, record: SiteRecord, now_s: int, **values: object) -> None:
    was = {"description": record.site.to_json(), "retired": record.retired}
    add(connection, former_sites, site_id=record.id, until_s=now_s, **was)
    change(connection, sites, record.id, **values)


def _is_named(name: str | None, wanted: str | None) -> bool:
    return not wanted or (name or "").casefold() == wanted.strip().casefold()


def _board_name(site: Site) -> str:
    return site.board or site.device


def _columns(connection: sa.Connection, site: Site) -> dict[str, object]:
    """The description, and the parts of it by which sites are looked up."""
    add_board(connection, _board_name(site))
    return {
        "description": site.to_json(),
        "device": site.device,
        "board": _board_name(site),
        "channel": site.channel or 1,
    }


def _check_free(connection: sa.Connection, name: str) -> None:
    login = find_login(connection, name)
    if login is not None and login.replaced_by:
        raise InputError(f"{name} was replaced by {login.replaced_by}. Put that name in its row.")
    if login is not None and login.role == "reader":
        raise InputError(f"{name} is the name of a reader of alarms")


def _check_ground(connection: sa.Connection, record: SiteRecord, site: Site) -> None:
    """Heights are stored as lengths, so a new ground level would look like a sudden movement."""
    if site.ground_mm == record.site.ground_mm or record.retensioning:
        return
    if (history.latest(connection, record.id)["flags"] & packing.FROM_HEIGHT).any():
        raise InputError(
            f"{site.device} is measured from the ground, so a new max_length_mm would look like a movement "
            "of its weights. Start work with re-tensioning, change it, and end the work."
        )


def _check_channels(connection: sa.Connection) -> None:
    in_service = sa.select(sites.c.board, sites.c.channel).where(~sites.c.retired)
    for (board, channel), count in Counter(connection.execute(in_service).all()).most_common(1):
        if count > 1:
            raise InputError(
                f"{count} sites are on channel {channel} of the board {board}. Give each its own channel."
            )

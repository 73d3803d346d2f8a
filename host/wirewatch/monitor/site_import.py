"""Applies a SITES table to a depot. Only the columns that the table has can change a site."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wirewatch.errors import InputError
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.store.site_queries import find_sites
from wirewatch.monitor.store.sites import save_sites
from wirewatch.sites import Site, read_sites
from wirewatch.tables import TableOptions


@dataclass(frozen=True)
class SiteChange:
    device: str
    column: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class SiteImport:
    added: list[str]
    changes: list[SiteChange]
    unchanged: int
    retired: list[str]  # in the table, and still retired

    @property
    def updated(self) -> int:
        return len({change.device for change in self.changes})

    def lines(self, most: int = 100) -> Iterator[str]:
        """What changes, with the erased values first."""
        changes = sorted(self.changes, key=lambda change: change.new is not None)
        for change in changes[:most]:
            what = " ".join(filter(None, (change.column, change.old)))
            yield f"{change.device}: {what} {'is erased' if change.new is None else f'becomes {change.new}'}"
        if len(changes) > most:
            yield f"and {len(changes) - most:,} more changes"
        for label, names in (("New", self.added), ("Retired, and not brought back", self.retired)):
            if names:
                more = f" and {len(names) - most:,} more" if len(names) > most else ""
                yield f"{label}: {', '.join(names[:most])}{more}"


class _PreviewedError(Exception):
    """Undoes the transaction, so that a preview meets every check that the import would."""


def import_sites(
    depot: Depot, path: Path, options: TableOptions | None = None, *, by: str, preview: bool = False
) -> SiteImport:
    records = {record.site.device: record for record in depot.sites.all(retired=True)}
    known = {device: record.site for device, record in records.items()}
    sites = read_sites(path, options, known)
    try:
        with depot.database.operation() as connection:
            now_s = depot.now_s()
            current = {record.site.device: record.site for record in find_sites(connection, now_s)}
            if any(current.get(device) != known.get(device) for device in sites):
                raise InputError(
                    "someone changed these sites while the table was being read. Import it again"
                )
            save_sites(connection, list(sites.values()), now_s, by)
            if preview:
                raise _PreviewedError
    except _PreviewedError:
        pass
    return SiteImport(
        added=[device for device in sites if device not in known],
        changes=[
            change for device in sites if device in known for change in _changes(known[device], sites[device])
        ],
        unchanged=sum(site == known.get(device) for device, site in sites.items()),
        retired=[device for device in sites if device in records and records[device].retired],
    )


def _changes(old: Site, new: Site) -> Iterator[SiteChange]:
    before, after = old.columns(), new.columns()
    for name in before | after:
        if before.get(name) != after.get(name):
            yield SiteChange(new.device, name, _text(before.get(name)), _text(after.get(name)))


def _text(value: object) -> str | None:
    return None if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)

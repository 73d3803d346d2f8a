"""Training sites on their stored readings, each beside its neighbours as `wirewatch train` does."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wirewatch.alarms.neighbours import choose_neighbours, line_of
from wirewatch.monitor.rollout.healthy_readings import healthy_readings
from wirewatch.monitor.rollout.model_checks import error_mm
from wirewatch.monitor.store.baselines import read_baselines
from wirewatch.monitor.store.database import Database, reason
from wirewatch.monitor.store.records import SiteRecord
from wirewatch.monitor.store.site_queries import load_model
from wirewatch.monitor.store.sites import Sites

if TYPE_CHECKING:
    from wirewatch.model import StackModel

_log = logging.getLogger("wirewatch.monitor")

# A line is trained a stretch at a time, since a fortnight of one site takes 2 MB.
_STRETCH_SITES = 48
_NO_READINGS = "the period has no readings, or only ones in alarm, under work or before its baseline"


@dataclass(frozen=True)
class TrainedSite:
    """Both errors are on the readings that the model was trained on."""

    record: SiteRecord
    model: "StackModel | None" = None
    failure: str | None = None
    error_mm: float | None = None
    running_error_mm: float | None = None


def train_sites(
    database: Database, records: Sequence[SiteRecord], start_s: int | None = None, end_s: int | None = None
) -> Iterator[TrainedSite]:
    in_service = Sites(database).all() if records else []
    for stretch in _stretches(records):
        try:
            yield from _train_stretch(database, stretch, _neighbours(stretch, in_service), start_s, end_s)
        except Exception as error:  # one stretch must not cost the others their models
            _log.exception("Training %s and its neighbours failed", stretch[0].site.device)
            yield from (TrainedSite(record, failure=reason(error)) for record in stretch)


def _stretches(records: Sequence[SiteRecord]) -> Iterator[list[SiteRecord]]:
    lines = defaultdict(list)
    for record in sorted(records, key=lambda record: record.site.km or 0):
        lines[line_of(record.site)].append(record)
    for line in lines.values():
        for first in range(0, len(line), _STRETCH_SITES):
            yield line[first : first + _STRETCH_SITES]


def _neighbours(stretch: list[SiteRecord], in_service: list[SiteRecord]) -> list[SiteRecord]:
    name = line_of(stretch[0].site)
    if name is None:
        return []
    line = {record.site.device: record for record in in_service + stretch if line_of(record.site) == name}
    chosen = choose_neighbours({device: record.site for device, record in line.items()})
    around = [chosen[record.site.device] for record in stretch]
    return [line[device] for each in around for device in each.nearest + each.others]


def _train_stretch(
    database: Database,
    stretch: list[SiteRecord],
    neighbours: list[SiteRecord],
    start_s: int | None,
    end_s: int | None,
) -> list[TrainedSite]:
    from wirewatch.training import train

    records = {record.site.device: record for record in neighbours + stretch}
    logs = {device: healthy_readings(database, each.id, start_s, end_s) for device, each in records.items()}
    with database.reading() as connection:
        baselines = read_baselines(connection, [each.id for each in records.values()])
        running = {
            each.site.device: load_model(connection, each.model_id) for each in stretch if each.model_id
        }
    training = train(
        {device: log for device, log in logs.items() if len(log)},
        {device: record.site for device, record in records.items()},
        running,
        baselines={device: baselines[each.id] for device, each in records.items() if each.id in baselines},
    )
    trained = []
    for record in stretch:
        device = record.site.device
        if model := training.models.get(device):
            errors_mm = (
                error_mm(each, logs[device], baselines[record.id]) if each else None
                for each in (model, running.get(device))
            )
            trained.append(TrainedSite(record, model, None, *errors_mm))
        else:
            trained.append(TrainedSite(record, failure=training.failures.get(device, _NO_READINGS)))
    return trained

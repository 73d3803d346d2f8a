"""Stored models, and what people do with them: train, add and ship."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import sqlalchemy as sa

from wirewatch.errors import InputError
from wirewatch.monitor.rollout.kinds import Target
from wirewatch.monitor.rollout.model_checks import misfit
from wirewatch.monitor.rollout.parameters import ParameterUpdate
from wirewatch.monitor.rollout.retraining import TrainedSite, train_sites
from wirewatch.monitor.rollout.shipments import TRIAL_S, Shipments
from wirewatch.monitor.store import audit
from wirewatch.monitor.store.database import Database, add, has_id
from wirewatch.monitor.store.records import NotFoundError, SiteRecord
from wirewatch.monitor.store.schema import deliveries, models, sites
from wirewatch.monitor.store.site_queries import load_model, site_in_service
from wirewatch.monitor.store.sites import Sites

if TYPE_CHECKING:
    from wirewatch.model import StackModel


@dataclass(frozen=True)
class Candidate:
    """A site's newest model that has not been shipped. Both errors are on the readings it was trained on."""

    id: int
    site_id: int
    device: str
    version: int
    trained_s: int
    error_mm: float | None
    running_error_mm: float | None
    warnings: list[str]


@dataclass(frozen=True)
class TrainingProgress:
    running: bool
    done: int
    total: int
    failures: dict[str, str]  # by device


class Models:
    def __init__(self, database: Database, shipments: Shipments) -> None:
        self._database, self._shipments = database, shipments
        self._sites = Sites(database)
        self._progress = TrainingProgress(False, 0, 0, {})
        self._starting = threading.Lock()

    def get(self, model_id: int) -> "StackModel":
        with self._database.reading() as connection:
            return load_model(connection, model_id)

    def running(self, site_id: int) -> "StackModel | None":
        with self._database.reading() as connection:
            model_id = connection.scalar(sa.select(sites.c.model_id).where(has_id(sites.c.id, site_id)))
            return None if model_id is None else load_model(connection, model_id)

    def candidates(self) -> list[Candidate]:
        names = ("id", "site_id", "version", "trained_s", "error_mm", "running_error_mm", "warnings")
        query = sa.select(*(models.c[name] for name in names), sites.c.device).join(sites)
        query = query.where(~models.c.shipped, ~sites.c.retired).order_by(sites.c.device)
        with self._database.reading() as connection:
            return [Candidate(**row) for row in connection.execute(query).mappings()]

    def add(self, trained: Mapping[str, "StackModel"], *, by: str) -> list[int]:
        """Store models that were trained elsewhere, as candidates."""
        records = {record.site.device: record for record in self._sites.all()}
        if unknown := sorted(set(trained) - set(records)):
            raise NotFoundError(
                f"no site has the device {', '.join(unknown[:5])}{' and others' * (len(unknown) > 5)}. "
                "Add sites with `wirewatch sites import`."
            )
        now_s = self._database.now_s()
        with self._database.writing() as connection:
            return [
                save_model(connection, TrainedSite(records[device], model), now_s, by, "model added")
                for device, model in trained.items()
            ]

    def ship(
        self, model_ids: Sequence[int], *, by: str, trial_s: int = TRIAL_S, unchecked: bool = False
    ) -> int:
        """Start a shipment. A model that misses its site's recent readings is skipped, unless `unchecked`."""
        if not model_ids:
            raise InputError("there is no model to ship")
        with self._database.reading() as connection:
            records = {each: self._site_awaiting(connection, each) for each in model_ids}
        targets: dict[Target, int | None] = {}
        held_back = {}
        for model_id, record in records.items():
            target = Target(record.board.name, record.id)
            if targets.setdefault(target, model_id) != model_id:
                raise InputError("two of the models are for the same site")
            if not unchecked and (
                why := misfit(self._database, record.id, self.get(model_id), record.model_id)
            ):
                held_back[target] = why
        with self._database.operation() as connection:
            for model_id in records:
                self._site_awaiting(connection, model_id)  # somebody may have acted during the checks
            shipment_id = self._shipments.start(
                connection, ParameterUpdate.name, targets, by=by, trial_s=trial_s, held_back=held_back
            )
            going = sa.select(deliveries.c.payload_id).filter_by(shipment_id=shipment_id)
            going = going.where(deliveries.c.state != "skipped")
            connection.execute(models.update().where(models.c.id.in_(going)).values(shipped=True))
        return shipment_id

    def train(
        self,
        site_ids: Sequence[int] | None = None,
        start_s: int | None = None,
        end_s: int | None = None,
        *,
        by: str,
        on_site: Callable[[], object] = lambda: None,
    ) -> dict[str, str]:
        """Give each site a candidate. Return why that failed, for each device where it did."""
        self._train(self._begin(site_ids, start_s, end_s), start_s, end_s, by, on_site)
        return self._progress.failures

    def start_training(
        self,
        site_ids: Sequence[int] | None = None,
        start_s: int | None = None,
        end_s: int | None = None,
        *,
        by: str,
    ) -> None:
        arguments = (self._begin(site_ids, start_s, end_s), start_s, end_s, by, lambda: None)
        threading.Thread(target=self._train, args=arguments, name="training", daemon=True).start()

    def progress(self) -> TrainingProgress:
        return self._progress

    def _begin(
        self, site_ids: Sequence[int] | None, start_s: int | None, end_s: int | None
    ) -> list[SiteRecord]:
        if start_s is not None and end_s is not None and end_s <= start_s:
            raise InputError("the training period must end after it starts")
        records = (
            self._sites.all() if site_ids is None else [self._sites.get(site_id) for site_id in site_ids]
        )
        with self._starting:
            if self._progress.running:
                raise InputError("training is already running")
            self._progress = TrainingProgress(True, 0, len(records), {})
        return records

    def _train(
        self,
        records: list[SiteRecord],
        start_s: int | None,
        end_s: int | None,
        by: str,
        on_site: Callable[[], object],
    ) -> None:
        try:
            for done, trained in enumerate(train_sites(self._database, records, start_s, end_s), 1):
                failures = self._progress.failures
                if trained.failure:
                    failures = {**failures, trained.record.site.device: trained.failure}
                else:
                    with self._database.writing() as connection:
                        save_model(connection, trained, self._database.now_s(), by, "model trained")
                self._progress = replace(self._progress, done=done, failures=failures)
                on_site()
        finally:
            self._progress = replace(self._progress, running=False)

    def _site_awaiting(self, connection: sa.Connection, model_id: int) -> SiteRecord:
        """The site of a model that can be shipped."""
        row = connection.execute(
            sa.select(models.c.site_id, models.c.shipped).where(has_id(models.c.id, model_id))
        ).first()
        if row is None:
            raise NotFoundError(f"there is no model {model_id}. It may have been trained again.")
        record = site_in_service(connection, row.site_id, self._database.now_s())
        on_its_way = sa.select(deliveries.c.id).filter_by(
            site_id=record.id, payload_id=model_id, state="waiting"
        )
        if row.shipped and (record.model_id == model_id or connection.scalar(on_its_way)):
            raise InputError(f"model {model_id} has already been shipped to {record.site.device}")
        return record


def save_model(
    connection: sa.Connection,
    trained: TrainedSite,
    now_s: int,
    by: str,
    action: str,
    automatic_days: int | None = None,
) -> int:
    """A person's model replaces the site's candidate. The monitor's own is shipped at once, and leaves it."""
    model, site_id = trained.model, trained.record.id
    assert model is not None
    if automatic_days is None:
        connection.execute(models.delete().where(models.c.site_id == site_id, ~models.c.shipped))
    audit.record(connection, now_s, by, action, f"version {model.version:08x}", site_id=site_id)
    return add(
        connection,
        models,
        site_id=site_id,
        version=model.version,
        trained_s=now_s,
        shipped=automatic_days is not None,
        automatic_days=automatic_days,
        error_mm=trained.error_mm,
        running_error_mm=trained.running_error_mm,
        warnings=list(model.warnings),
        block=model.block,
        model=model.to_json(),
    )

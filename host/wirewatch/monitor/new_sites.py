"""A new site gets its models unasked: one after a day, and a better one after a fortnight."""

import logging
from collections.abc import Callable, Iterator

import numpy as np
import sqlalchemy as sa

from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.rollout.healthy_readings import TRAINING_DAYS, healthy_readings
from wirewatch.monitor.rollout.kinds import Target
from wirewatch.monitor.rollout.model_checks import misfit
from wirewatch.monitor.rollout.models import save_model
from wirewatch.monitor.rollout.parameters import ParameterUpdate
from wirewatch.monitor.rollout.retraining import TrainedSite, train_sites
from wirewatch.monitor.store import audit
from wirewatch.monitor.store.audit import MONITOR
from wirewatch.monitor.store.records import SiteRecord
from wirewatch.monitor.store.schema import alarms, models, sites
from wirewatch.monitor.store.site_queries import find_sites

_log = logging.getLogger("wirewatch.monitor")

_RETRY_AFTER_S = 6 * HOUR_S  # of further readings
_LEAST_SHARE = 0.9  # of the period that the healthy readings must span

# A person who ships a model to a site, or rolls one back, has taken its models over.
_IS_FIRST_DAYS_AND_RUNS = sa.and_(
    sa.func.coalesce(models.c.automatic_days, 0) == 1, models.c.id == sa.func.coalesce(sites.c.model_id, 0)
)
_IS_DUE = ~sa.exists(
    sa.select(1)
    .where(models.c.site_id == sites.c.id, models.c.shipped, ~_IS_FIRST_DAYS_AND_RUNS)
    .correlate(sites)
)
_HAS_FAULT = sites.c.id.in_(
    sa.select(alarms.c.site_id).where(
        alarms.c.open == sa.true(), alarms.c.cleared_s.is_(None), alarms.c.kind != "offline"
    )
)


class NewSiteTrainer:
    def __init__(self, depot: Depot) -> None:
        self._depot = depot
        self._retry_s: dict[int, int] = {}  # by site: the time that its readings must reach first
        self._failed: set[int] = set()

    def train_those_due(self, is_stopping: Callable[[], bool] = lambda: False) -> None:
        if not self._depot.policy().train_automatically:
            return
        days = dict(self._due())
        fit = []
        for trained in train_sites(self._depot.database, [self._depot.sites.get(each) for each in days]):
            if is_stopping():
                return
            record = trained.record
            failure = trained.failure
            if trained.model:
                failure = misfit(self._depot.database, record.id, trained.model, record.model_id)
            if failure:
                self._note_failure(record, failure)
            else:
                fit.append(trained)
        if fit:
            self._ship(fit, days)

    def _waiting(self, connection: sa.Connection) -> list[SiteRecord]:
        now_s = self._depot.now_s()
        # A person who has just trained a site is about to ship it.
        just_trained = sa.select(models.c.site_id).where(
            ~models.c.shipped, models.c.trained_s > now_s - DAY_S
        )
        conditions = ~sites.c.retired, _IS_DUE, ~_HAS_FAULT, sites.c.id.not_in(just_trained)
        found = find_sites(connection, now_s, *conditions)
        return [record for record in found if record.work_until_s is None and not record.board.revoked]

    def _due(self) -> Iterator[tuple[int, int]]:
        """The sites to train now, each with the days that its model will stand for."""
        with self._depot.database.reading() as connection:
            records = self._waiting(connection)
        for record in records:
            least_days = TRAINING_DAYS if record.model_id else 1
            first_s, last_s = self._depot.history.span(record.id) or (0, 0)
            last_s = min(last_s, self._depot.now_s() + HOUR_S)
            if last_s - first_s <= least_days * DAY_S or last_s < self._retry_s.get(record.id, 0):
                continue
            self._retry_s[record.id] = last_s + _RETRY_AFTER_S
            times_s = healthy_readings(self._depot.database, record.id)["time_s"]
            spanned_days = np.ptp(times_s) / DAY_S / _LEAST_SHARE if len(times_s) else 0
            if spanned_days >= least_days:
                yield record.id, TRAINING_DAYS if spanned_days >= TRAINING_DAYS else 1

    def _ship(self, fit: list[TrainedSite], days: dict[int, int]) -> None:
        with self._depot.database.operation() as connection:
            # Training takes a while, and a person may have acted meanwhile.
            waiting = {record.id: record for record in self._waiting(connection)}
            now_s = self._depot.now_s()
            model_ids: dict[Target, int | None] = {
                Target(record.board.name, record.id): save_model(
                    connection, trained, now_s, MONITOR, "model trained", automatic_days=days[record.id]
                )
                for trained in fit
                if (record := waiting.get(trained.record.id)) and record.model_id == trained.record.model_id
            }
            if model_ids:
                self._depot.shipments.start(connection, ParameterUpdate.name, model_ids, by=MONITOR)
                _log.info("Shipping models to %d new site(s)", len(model_ids))

    def _note_failure(self, record: SiteRecord, failure: str) -> None:
        """Once a site, since it is tried again every few hours."""
        if record.id not in self._failed:
            self._failed.add(record.id)
            _log.warning("%s could not be trained: %s", record.site.device, failure)
            with self._depot.database.writing() as connection:
                audit.record(
                    connection, self._depot.now_s(), MONITOR, "not trained", failure, site_id=record.id
                )

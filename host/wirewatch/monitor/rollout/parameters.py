"""Models as a kind of shipment.

The monitor judges a site by its new model from the moment that its delivery is sent. Other makers'
loggers take no parameters, so theirs are simply applied.
"""

from collections.abc import Collection

import sqlalchemy as sa

from wirewatch.durations import HOUR_S
from wirewatch.monitor.rollout.healthy_readings import healthy_readings
from wirewatch.monitor.rollout.kinds import TAKEN, Delivery, ShipmentKind, Target
from wirewatch.monitor.rollout.model_checks import misfit, misfit_on
from wirewatch.monitor.store import audit
from wirewatch.monitor.store.baselines import read_baselines
from wirewatch.monitor.store.database import Database
from wirewatch.monitor.store.history import ReadingHistory
from wirewatch.monitor.store.records import BoardRecord
from wirewatch.monitor.store.schema import alarms, baselines, deliveries, models, sites
from wirewatch.monitor.store.site_queries import get_site, load_model
from wirewatch.monitor.store.sites import set_model


class ParameterUpdate(ShipmentKind):
    """A target is a site, and a payload is a model. None stands for the built-in parameters."""

    name = "parameters"
    stage_growth = None
    can_recall = False

    def __init__(self, database: Database) -> None:
        self._database = database

    def obstacle(self, connection: sa.Connection, board: BoardRecord, payload_id: int | None) -> str | None:
        return None

    def begin(self, connection: sa.Connection, target: Target, payload_id: int | None) -> None:
        assert target.site_id is not None
        if payload_id is None:
            self._forget_wrong_baseline(connection, target.site_id)
        set_model(connection, target.site_id, payload_id)

    def running_payload(self, connection: sa.Connection, target: Target) -> int | None:
        return connection.scalar(sa.select(sites.c.model_id).filter_by(id=target.site_id, retired=False))

    def trouble(self, delivery: Delivery) -> str | None:
        if delivery.site_id is None or delivery.payload_id is None:
            return None
        with self._database.reading() as connection:
            model = load_model(connection, delivery.payload_id)
        return misfit(self._database, delivery.site_id, model, delivery.previous_payload_id, delivery.sent_s)

    def versions(self, connection: sa.Connection, payload_ids: Collection[int | None]) -> dict:
        found = connection.execute(
            sa.select(models.c.id, models.c.version).where(models.c.id.in_(payload_ids))
        )
        return {None: 0, **dict(found.all())}

    def _forget_wrong_baseline(self, connection: sa.Connection, site_id: int) -> None:
        """A site's first model brings its baseline, which goes with it if it never fitted the site.

        That takes a failed trial, and first readings that disagree too: a real fault also fails a trial.
        """
        now_s = self._database.now_s()
        record = get_site(connection, site_id, now_s)
        failed = sa.select(deliveries.c.id).filter_by(site_id=site_id, payload_id=record.model_id)
        failed = failed.where(deliveries.c.state.in_(TAKEN), deliveries.c.detail != "")
        urgent = sa.select(alarms.c.id).filter_by(site_id=site_id, urgent=True, cleared_s=None)
        if record.model_id is None or not connection.scalar(failed) or connection.scalar(urgent):
            return
        model = load_model(connection, record.model_id)
        first_s, _ = ReadingHistory(self._database).span(site_id) or (0, 0)
        first = healthy_readings(self._database, site_id, first_s, first_s + HOUR_S, with_alarms=True)
        if read_baselines(connection, [site_id])[site_id] == [model.baseline] and (
            why := misfit_on(first, record.site, model, None, [])
        ):
            connection.execute(baselines.delete().filter_by(site_id=site_id))
            audit.record(connection, now_s, audit.MONITOR, "baseline removed", why, site_id=site_id)

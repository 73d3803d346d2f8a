"""All that the engine is told about a stack, apart from its readings."""

import logging
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from wirewatch.alarms import Engine, line_of
from wirewatch.baselines import Baseline
from wirewatch.errors import InputError
from wirewatch.model import StackModel
from wirewatch.monitor.store import audit
from wirewatch.monitor.store.baselines import add_baseline, read_baselines
from wirewatch.monitor.store.records import SiteRecord
from wirewatch.monitor.store.schema import sites
from wirewatch.monitor.store.site_queries import find_sites, load_model
from wirewatch.monitor.store.work import read_work
from wirewatch.work import Work

_log = logging.getLogger("wirewatch.monitor")


@dataclass(slots=True)
class StackFacts:
    record: SiteRecord
    model: StackModel | None
    baselines: list[Baseline]
    work: list[Work]

    @property
    def key(self) -> str:
        """The stack's name in an engine. It stays the same when the device is replaced."""
        return str(self.record.id)

    def judges_like(self, other: "StackFacts") -> bool:
        mine, theirs = (
            (each.record.site, each.record.model_id, each.baselines, each.work) for each in (self, other)
        )
        return mine == theirs

    def update(self, newer: "StackFacts") -> None:
        """In place, since a replay that is under way holds this object too."""
        self.record, self.model, self.baselines, self.work = (
            newer.record,
            newer.model,
            newer.baselines,
            newer.work,
        )

    def configure(self, engine: Engine) -> None:
        since_s = self.record.heard_s or self.record.added_s
        engine.configure(
            self.key, self.record.site, self.model, since_s, baselines=self.baselines, work=self.work
        )

    def add_baseline(self, connection: sa.Connection, baseline: Baseline, now_s: int) -> None:
        add_baseline(connection, self.record.id, baseline)
        self.baselines = read_baselines(connection, [self.record.id])[self.record.id]
        detail = (
            f"from {audit.utc_text(baseline.since_s)}; creep before it {baseline.earlier_creep_mm:.0f} mm"
        )
        audit.record(connection, now_s, audit.MONITOR, "new baseline", detail, site_id=self.record.id)


def read_facts(connection: sa.Connection, now_s: int, known: Mapping[int, StackFacts]) -> list[StackFacts]:
    """Those of every site in service. A model that `known` already holds is not read again."""
    baselines, work = read_baselines(connection), read_work(connection)
    found = []
    for record in find_sites(connection, now_s, ~sites.c.retired):
        old = known.get(record.id)
        model = old.model if old and old.record.model_id == record.model_id else _model(connection, record)
        found.append(
            StackFacts(record, model, baselines[record.id], [each.for_engine() for each in work[record.id]])
        )
    return found


def by_line(stacks: Iterable[StackFacts], alone: Collection[int] = ()) -> list[list[StackFacts]]:
    """Stacks of different groups cannot influence each other. Each site of `alone` is a group of its own."""
    lines = defaultdict(list)
    for stack in stacks:
        line = None if stack.record.id in alone else line_of(stack.record.site)
        lines[stack.record.id if line is None else line].append(stack)
    return list(lines.values())


def _compact(model: StackModel) -> StackModel:
    """Arrays take a quarter of the memory of tuples, which counts with thousands of models."""
    if model.learned is None:
        return model
    values = {name: array("d", each) for name, each in model.learned.values.items()}
    return model.model_copy(update={"learned": model.learned.model_copy(update={"values": values})})


def _model(connection: sa.Connection, record: SiteRecord) -> StackModel | None:
    try:
        return None if record.model_id is None else _compact(load_model(connection, record.model_id))
    except InputError as error:
        _log.error("%s is watched without its model: %s", record.site.device, error)
        return None

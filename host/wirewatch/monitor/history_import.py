"""Loads logged readings into a depot: trains the stacks without a model, stores, and finds past alarms.

Every step commits in small parts and leaves out what is already there, so it can be stopped and repeated.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import cast

import numpy as np
import sqlalchemy as sa

from wirewatch.durations import DAY_S, MINUTE_S
from wirewatch.errors import InputError
from wirewatch.monitor.depot import Depot, try_lock
from wirewatch.monitor.evaluation.imported import evaluate_history
from wirewatch.monitor.rollout.healthy_readings import TRAINING_DAYS
from wirewatch.monitor.rollout.kinds import Target
from wirewatch.monitor.rollout.models import save_model
from wirewatch.monitor.rollout.parameters import ParameterUpdate
from wirewatch.monitor.rollout.retraining import TrainedSite
from wirewatch.monitor.store import audit, history, packing
from wirewatch.monitor.store.database import WritePacer
from wirewatch.monitor.store.records import SiteRecord
from wirewatch.monitor.store.schema import alarms
from wirewatch.monitor.store.site_queries import get_site
from wirewatch.monitor.store.sites import note_import, set_model
from wirewatch.monitor.store.work import add_work, read_work
from wirewatch.readings import ReadingLog
from wirewatch.readings.log import FirstReadings
from wirewatch.sites import Site
from wirewatch.work import Work

_log = logging.getLogger(__name__)

_EARLIEST_S = int(datetime(1990, 1, 1, tzinfo=UTC).timestamp())
_CLOCK_SLACK_S = 10 * MINUTE_S
_TRANSACTION_READINGS = 20_000
_SEARCHED_S = 366 * DAY_S  # for a healthy stretch, so that memory does not grow with the years
_BOARD_FLAGS = 0xFF

# Takes the step's name, and the share of it that is done.
Progress = Callable[[str, float], object]


@dataclass
class StackImport:
    """What an import did with one stack."""

    device: str
    first_s: int
    last_s: int
    readings: int
    site_id: int | None = None
    left_out: str | None = None  # why none of its readings was taken
    stored: int = 0  # the others were there already, or are dated impossibly
    model: str = "kept"
    alarms: Counter[str] = field(default_factory=Counter)  # in the period of its readings, by kind
    standing: list[str] = field(default_factory=list)  # the kinds of those that have not cleared

    @property
    def alarms_text(self) -> str:
        return ", ".join(f"{count} {kind}" for kind, count in sorted(self.alarms.items())) or "none"


def known_sites(depot: Depot) -> dict[str, Site]:
    """The sites to read files with. A retired one's file must not be taken for another's."""
    sites = {record.site.device: record.site for record in depot.sites.all(retired=True)}
    if not sites:
        raise InputError("the depot has no sites yet. Give them with --sites, or `wirewatch sites import`")
    return sites


def check_stacks(depot: Depot, log: ReadingLog) -> None:
    if not any(record.site.device in log for record in depot.sites.all()):
        raise InputError(
            f"no site in service is named {', '.join(list(log)[:10])}. Add the sites first, "
            "or name the stack of a file with --device"
        )


def import_history(
    depot: Depot,
    log: ReadingLog,
    work: Mapping[str, Sequence[Work]] | None = None,
    *,
    by: str,
    progress: Progress = lambda step, share: None,
) -> list[StackImport]:
    check_stacks(depot, log)
    every = {record.site.device: record for record in depot.sites.all(retired=True)}
    records = {device: every[device] for device in log if device in every and not every[device].retired}
    results = {device: StackImport(device, *_extent(log, device)) for device in log}
    for device, result in results.items():
        result.site_id = every[device].id if device in every else None
        if device not in records:
            result.left_out = "its site is retired" if device in every else "it has no site"
    with _only_import(depot):
        _store_work(depot, every, work or {}, results)
        # Models come first, or a running monitor would train on the last fortnight, healthy or not.
        progress("Training", 0)
        _train(depot, log, records, results, by)
        _store(depot, log, records, results, progress)
        _record(depot, records, results, by)
        total, done = sum(results[device].readings for device in records), 0

        def on_readings(count: int) -> None:
            nonlocal done
            done += count
            progress("Finding alarms", min(done / total, 1))

        evaluate_history(depot, [record.id for record in every.values()], on_readings)
    _warn_of_retention(depot, min(results[device].first_s for device in records))
    with depot.database.reading() as connection:
        for device, record in records.items():
            result = results[device]
            faults = sa.select(alarms.c.kind, alarms.c.cleared_s).where(
                alarms.c.site_id == record.id,
                alarms.c.kind != "offline",
                alarms.c.raised_s.between(result.first_s, result.last_s),
            )
            for kind, cleared_s in connection.execute(faults):
                result.alarms[kind] += 1
                result.standing += [kind] * (cleared_s is None)
    return list(results.values())


def _warn_of_retention(depot: Depot, first_s: int) -> None:
    policy = depot.policy()
    if first_s < (keep_from_s := policy.keep_from_s(depot.now_s())):
        _log.warning(
            "retention_days is %s, so the monitor will delete the readings before %s, and keep their alarms "
            "and hourly summaries. To keep the readings too, run `wirewatch settings retention_days=` now",
            policy.retention_days,
            audit.utc_text(keep_from_s)[:10],
        )


def _extent(log: ReadingLog, device: str) -> tuple[int, int, int]:
    span = log.spans[device]
    return span.first_s, span.last_s, span.count


@contextmanager
def _only_import(depot: Depot) -> Iterator[None]:
    with (depot.data_dir / "import.lock").open("w") as lock:
        if not try_lock(lock):
            raise InputError("another import is running. Try again when it has ended")
        yield


def _store_work(
    depot: Depot,
    records: Mapping[str, SiteRecord],
    work: Mapping[str, Sequence[Work]],
    results: Mapping[str, StackImport],
) -> None:
    """Only work that is over is history. A window that is still to end would silence live alarms."""
    now_s = depot.now_s()
    if unfinished := sorted(device for device in work if any(each.end_s > now_s for each in work[device])):
        _log.warning(
            "left out work that has not ended, on %s. Use start-work for it", ", ".join(unfinished[:30])
        )
    with depot.database.operation() as connection:
        stored = read_work(connection)
        for device in work.keys() & records.keys():
            site_id = records[device].id
            known = {(each.start_s, each.end_s, each.retensioning) for each in stored[site_id]}
            for window in work[device]:
                if window.end_s <= now_s and (window.start_s, window.end_s, window.retensioning) not in known:
                    add_work(connection, site_id, window.start_s, window.end_s, window.retensioning)
                    if device in results and window.start_s <= results[device].last_s:
                        note_import(connection, site_id, window.start_s, min(results[device].last_s, now_s))


def _train(
    depot: Depot,
    log: ReadingLog,
    records: Mapping[str, SiteRecord],
    results: Mapping[str, StackImport],
    by: str,
) -> None:
    from wirewatch.training import train

    untrained = [device for device, record in records.items() if record.model_id is None]
    with depot.database.reading() as connection:
        windows = read_work(connection)
    work = {device: [each.for_engine() for each in windows[records[device].id]] for device in untrained}
    training = train(
        FirstReadings(log, untrained, _SEARCHED_S),
        {device: records[device].site for device in untrained},
        work=work,
    )
    for device, why in training.failures.items():
        results[device].model = f"none: {why}"
    with depot.database.operation() as connection:
        now_s, targets = depot.now_s(), dict[Target, int | None]()
        for device, model in training.models.items():
            record, result = get_site(connection, records[device].id, now_s), results[device]
            if record.model_id is not None:  # it got one meanwhile
                continue
            trained = TrainedSite(record, model)
            model_id = save_model(
                connection, trained, now_s, by, "model trained", automatic_days=TRAINING_DAYS
            )
            targets[Target(record.board.name, record.id)] = model_id
            if len(history.latest(connection, record.id)):  # what is stored has not been judged by this model
                note_import(connection, record.id, result.first_s, min(result.last_s, now_s))
            first, last = (
                audit.utc_text(each)[:10] for each in (model.summary.first_s, model.summary.last_s)
            )
            result.model = f"trained on {first} to {last}"
        # Our own boards filter with the model too. Other loggers take none, and need no shipment.
        own = {record.id for record in records.values() if record.board.role == "device"}
        if for_boards := {target: each for target, each in targets.items() if target.site_id in own}:
            depot.shipments.start(connection, ParameterUpdate.name, for_boards, by=by)
        for target, each in targets.items():
            set_model(connection, cast(int, target.site_id), each)


def _store(
    depot: Depot,
    log: ReadingLog,
    records: Mapping[str, SiteRecord],
    results: Mapping[str, StackImport],
    progress: Progress,
) -> None:
    total, done = sum(span.count for span in log.spans.values()), 0
    latest_s, misdated = depot.now_s() + _CLOCK_SLACK_S, Counter[str]()
    pacer = WritePacer()
    for stretch in log.stretches():
        for device, readings in stretch.items():
            done += len(readings)
            if device not in records:
                continue
            possible = (readings["time_s"] >= _EARLIEST_S) & (readings["time_s"] <= latest_s)
            misdated[device] += int((~possible).sum())
            stored = _as_stored(readings[possible], device in log.grounds_mm)
            for start in range(0, len(stored), _TRANSACTION_READINGS):
                with depot.database.writing() as connection:
                    history.merge_journal(connection, records[device].id)
                    new_s = history.merge(
                        connection, records[device].id, stored[start : start + _TRANSACTION_READINGS]
                    )
                    if len(new_s):
                        note_import(connection, records[device].id, int(new_s[0]), int(new_s[-1]))
                results[device].stored += len(new_s)
                pacer.pause_if_due()
            progress("Storing", done / total)
    for device, count in (+misdated).items():
        _log.warning(
            "%s: left out %d reading(s) dated before 1990 or in the future. Check --time-zone", device, count
        )


def _as_stored(readings: np.ndarray, from_heights: bool) -> np.ndarray:
    """An export keeps what its board had filtered. Anything else is filtered by the monitor."""
    readings["parameter_version"][np.isnan(readings["filtered_mm"])] = packing.UNFILTERED
    readings["flags"] = (
        readings["flags"] & (_BOARD_FLAGS | packing.FROM_HEIGHT) | from_heights * packing.FROM_HEIGHT
    )
    return packing.to_stored(readings)


def _record(
    depot: Depot, records: Mapping[str, SiteRecord], results: Mapping[str, StackImport], by: str
) -> None:
    with depot.database.operation() as connection:
        for device, record in records.items():
            if (result := results[device]).stored:
                period = f"{audit.utc_text(result.first_s)} to {audit.utc_text(result.last_s)}"
                detail = f"{result.stored:,} readings from {period}"
                audit.record(connection, depot.now_s(), by, "history imported", detail, site_id=record.id)

"""Separate boards from sites, and make baselines and work windows facts of a site."""

import json
import logging
import re
import statistics
import zlib
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa
from alembic import op

from wirewatch.baselines import Baseline
from wirewatch.errors import InputError
from wirewatch.model import StackModel
from wirewatch.sites import Site

revision = "2"
down_revision = "1"

_log = logging.getLogger("wirewatch.monitor")

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.rename_table("bulletins", "mqtt_outbox")
    op.rename_table("notices", "notification_outbox")
    op.create_table(
        "deferred_messages",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.Column("arrived_s", sa.BigInteger(), nullable=False),
    )
    _separate_boards()
    _move_baselines()
    _move_work()
    _extend_alarms()
    _replace_checkpoints()


def _extend_alarms() -> None:
    op.add_column("alarms", sa.Column("verdict", sa.Text(), nullable=False, server_default="unknown"))
    op.add_column("alarms", sa.Column("held_until_s", sa.BigInteger()))
    for name in ("imported", "withdrawn"):
        op.add_column("alarms", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    connection = op.get_bind()
    notes = [
        {"id": alarm_id, "evidence": json.dumps([{"what": "note", "time_s": raised_s, "text": text}])}
        for alarm_id, raised_s, text in connection.exec_driver_sql(
            "SELECT id, raised_s, evidence FROM alarms"
        )
    ]
    if notes:
        connection.execute(
            sa.text("UPDATE alarms SET evidence = :evidence, number = NULL WHERE id = :id"), notes
        )


def _replace_checkpoints() -> None:
    """The engine's state is not carried over. It is rebuilt from the readings."""
    op.drop_table("checkpoints")
    op.create_table(
        "snapshots",
        sa.Column("site_id", _ID, sa.ForeignKey("sites.id"), primary_key=True),
        sa.Column("time_s", sa.BigInteger(), primary_key=True),
        sa.Column("state", sa.LargeBinary(), nullable=False),
    )
    op.drop_column("journal", "late")
    for name in ("clock_error_s", "evaluate_from_s", "imported_from_s", "imported_until_s"):
        op.add_column("sites", sa.Column(name, sa.BigInteger()))
    op.add_column("sites", sa.Column("imports", sa.Integer(), nullable=False, server_default="0"))


def _separate_boards() -> None:
    op.create_table(
        "boards",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("update_counter", sa.BigInteger(), nullable=False),
        sa.Column("health", sa.JSON(none_as_null=True)),
        sa.Column("health_s", sa.BigInteger()),
    )
    op.execute("INSERT INTO boards SELECT device, update_counter, health, health_s FROM sites")
    op.add_column("sites", sa.Column("board", sa.Text(), nullable=False, server_default=""))
    op.add_column("sites", sa.Column("channel", sa.Integer(), nullable=False, server_default="1"))
    op.execute("UPDATE sites SET board = device")
    op.create_index("ix_sites_board", "sites", ["board"])
    _drop_from_sites("update_counter", "health", "health_s")


def _move_baselines() -> None:
    table = op.create_table(
        "baselines",
        sa.Column("site_id", _ID, sa.ForeignKey("sites.id"), primary_key=True),
        sa.Column("since_s", sa.BigInteger(), primary_key=True),
        sa.Column("temperature_c", sa.Double(), nullable=False),
        sa.Column("length_mm", sa.Double(), nullable=False),
        sa.Column("earlier_creep_mm", sa.Double(), nullable=False),
        sa.Column("error_mm", sa.Double(), nullable=False),
        sa.Column("from_training", sa.Boolean(), nullable=False),
    )
    described = sa.text(
        "SELECT sites.id, description, added_s, baseline_s, model "
        "FROM sites LEFT JOIN models ON models.id = model_id"
    ).columns(description=sa.JSON())
    for site in op.get_bind().execute(described).all():
        op.bulk_insert(table, [{"site_id": site.id, **row} for row in _baselines(site)])
    _drop_from_sites("baseline_s")


def _baselines(site: sa.Row) -> list[dict]:
    """The model held the level at commissioning, and the engine's state how far it had been moved since."""
    description = Site.from_json(site.description)
    first, rows = Baseline(site.added_s, 10.0, description.length_mm(10.0)), []
    if site.model is not None:
        try:
            first = StackModel.from_json(site.model).baseline
            rows.append({**vars(first), "from_training": True})
        except InputError as error:
            _log.error("The model of %s gives no baseline: %s", description.device, error)
    if site.baseline_s is None:
        return rows
    moved_mm, creep_mm = _saved_level(site.id) or _charted_level(site, first)
    if rows and not moved_mm and site.baseline_s <= first.since_s:
        return [rows[0] | {"earlier_creep_mm": creep_mm}]
    since_s = max(site.baseline_s, first.since_s + 1) if rows else site.baseline_s
    last = replace(first, since_s=since_s, length_mm=first.length_mm + moved_mm, earlier_creep_mm=creep_mm)
    return [*rows, {**vars(last), "from_training": False}]


def _saved_level(site_id: int) -> tuple[float, float] | None:
    """How far the level had been moved, and the creep before that."""
    states = sa.text("SELECT state FROM checkpoints WHERE site_id = :site ORDER BY day DESC")
    for state in op.get_bind().scalars(states, {"site": site_id}).all():
        with suppress(zlib.error, ValueError, KeyError, TypeError):
            reference = json.loads(zlib.decompress(state))["judge"]["reference"]
            return float(reference["accepted_mm"]), float(reference["accepted_creep_mm"])
    return None


def _charted_level(site: sa.Row, first: Baseline) -> tuple[float, float]:
    """A retired site had lost its state. Its charts still hold the level, and its audit trail the creep."""
    connection, values = op.get_bind(), {"site": site.id, "since": site.baseline_s}
    hours = sa.text(
        "SELECT temperature_c, expected_mm FROM hours WHERE site_id = :site AND time_s > :since "
        "AND temperature_c IS NOT NULL AND expected_mm IS NOT NULL ORDER BY time_s DESC LIMIT 48"
    )
    slope_mm_per_k = Site.from_json(site.description).slope_mm_per_k
    moved_mm = [
        expected_mm - first.length_mm - slope_mm_per_k * (temperature_c - first.temperature_c)
        for temperature_c, expected_mm in connection.execute(hours, values)
    ]
    logged = sa.text(
        "SELECT detail FROM events WHERE site_id = :site AND action = 'new baseline' ORDER BY id DESC"
    )
    creep = re.search(r"total creep (-?\d+) mm", connection.scalar(logged, values) or "")
    return statistics.median(moved_mm or [0.0]), float(creep[1]) if creep else 0.0


def _move_work() -> None:
    op.create_table(
        "work",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("site_id", _ID, sa.ForeignKey("sites.id"), nullable=False, index=True),
        sa.Column("start_s", sa.BigInteger(), nullable=False),
        sa.Column("end_s", sa.BigInteger(), nullable=False),
        sa.Column("retensioning", sa.Boolean(), nullable=False),
        sa.Column("ended", sa.Boolean(), nullable=False),
    )
    # Only a site's last window was kept. It counts as a re-tensioning if its baseline is still to be taken.
    op.execute(
        "INSERT INTO work (site_id, start_s, end_s, retensioning, ended) "
        "SELECT id, work_from_s, work_until_s, coalesce(baseline_due_s = work_until_s, false), work_ended "
        "FROM sites WHERE work_from_s IS NOT NULL"
    )
    # A due time of 0 stood for a level that a person had accepted, and the monitor had not yet taken.
    op.execute(
        "INSERT INTO work (site_id, start_s, end_s, retensioning, ended) "
        "SELECT site_id, max(time_s), max(time_s), true, true FROM events JOIN sites ON sites.id = site_id "
        "WHERE baseline_due_s = 0 AND action IN ('creep accepted', 'device replaced') GROUP BY site_id"
    )
    _drop_from_sites("working", "work_from_s", "work_until_s", "work_ended", "baseline_due_s")


def _drop_from_sites(*names: str) -> None:
    for name in names:
        op.drop_column("sites", name)

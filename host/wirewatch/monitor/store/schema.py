"""The tables. Times are Unix seconds. Changing one needs a migration in `migrations/versions`."""

from functools import lru_cache
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

from wirewatch.alarms import evidence

metadata = MetaData()
# Every page reads all open alarms, and a network outage opens one for each site.
_parse_evidence = lru_cache(maxsize=8192)(evidence.from_json)


class _EvidenceText(TypeDecorator):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Any) -> str:
        return evidence.to_json(value)

    def process_result_value(self, value: Any, dialect: Any) -> tuple[evidence.Evidence, ...]:
        return _parse_evidence(value)


def _id() -> Column:
    # SQLite numbers rows by itself only in a column of exactly this type.
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _site_id(*, primary_key: bool = False, index: bool = False) -> Column:
    return Column("site_id", ForeignKey("sites.id"), nullable=False, primary_key=primary_key, index=index)


# One row. Every writer locks it first, so writers take turns on both kinds of database.
depot = Table(
    "depot",
    metadata,
    _id(),
    Column(
        "revision", BigInteger, nullable=False
    ),  # counts operations, so the monitor sees that it must look
    Column("generation", Text, nullable=False),  # changes when a backup is restored
    Column("policy", JSON, nullable=False),
    Column("broker", JSON, nullable=False),
    Column("morning_list_s", BigInteger, nullable=False, default=0),
)

# A site is one weight stack. `device`, `board` and `channel` repeat the description, for looking it up.
sites = Table(
    "sites",
    metadata,
    _id(),
    Column("device", Text, nullable=False, unique=True),
    Column("board", Text, nullable=False, index=True),
    Column("channel", Integer, nullable=False),
    Column("description", JSON, nullable=False),
    Column("added_s", BigInteger, nullable=False),
    Column("retired", Boolean, nullable=False, default=False),
    Column("model_id", BigInteger),
    Column("heard_s", BigInteger),
    Column("device_version", BigInteger),
    Column("clock_error_s", BigInteger),
    Column("evaluate_from_s", BigInteger),  # readings from this time came late, and await a replay
    Column("imported_from_s", BigInteger),  # readings from this time were imported, and await a replay
    Column("imported_until_s", BigInteger),
    Column("imports", Integer, nullable=False, default=0),
)

# What a site was before each change, so that a report on a past month stays as it was.
former_sites = Table(
    "former_sites",
    metadata,
    _id(),
    _site_id(),
    Column("until_s", BigInteger, nullable=False),
    Column("description", JSON, nullable=False),
    Column("retired", Boolean, nullable=False),
)

boards = Table(
    "boards",
    metadata,
    Column("name", Text, primary_key=True),
    Column("update_counter", BigInteger, nullable=False, default=0),
    Column("health", JSON(none_as_null=True)),
    Column("health_s", BigInteger),
)

baselines = Table(
    "baselines",
    metadata,
    _site_id(primary_key=True),
    Column("since_s", BigInteger, primary_key=True),
    Column("temperature_c", Double, nullable=False),
    Column("length_mm", Double, nullable=False),
    Column("earlier_creep_mm", Double, nullable=False),
    Column("error_mm", Double, nullable=False),
    Column("from_training", Boolean, nullable=False),  # and not measured after work
)

work = Table(
    "work",
    metadata,
    _id(),
    _site_id(index=True),
    Column("start_s", BigInteger, nullable=False),
    Column("end_s", BigInteger, nullable=False),
    Column("retensioning", Boolean, nullable=False),
    Column("ended", Boolean, nullable=False),  # by a person, and not by expiry
)

# Holds no secret: passwords and keys are derived from the nonce and a key in the data folder.
logins = Table(
    "logins",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("nonce", Text, nullable=False),
    Column("revoked", Boolean, nullable=False),
    Column("replaced_by", Text),
)

# Readings as they arrived, until they are merged into `blocks`.
journal = Table(
    "journal",
    metadata,
    _id(),
    _site_id(index=True),
    Column("readings", LargeBinary, nullable=False),
)

blocks = Table(
    "blocks",
    metadata,
    _site_id(primary_key=True),
    Column("time_s", BigInteger, primary_key=True),
    Column("readings", LargeBinary, nullable=False),
)

hours = Table(
    "hours",
    metadata,
    _site_id(primary_key=True),
    Column("time_s", BigInteger, primary_key=True),
    Column("count", Integer, nullable=False),
    Column("temperature_c", Double),
    Column("displacement_mm", Double),
    Column("displacement_min_mm", Double),
    Column("displacement_max_mm", Double),
    Column("filtered_mm", Double),
    Column("expected_mm", Double),
    Column("band_mm", Double),
    Column("vibration_mm", Double),
    sqlite_with_rowid=False,
)

# The totals of `hours` for each UTC day.
days = Table(
    "days",
    metadata,
    _site_id(primary_key=True),
    Column("time_s", BigInteger, primary_key=True),
    Column("readings", Integer, nullable=False),
    Column("hours_with_readings", Integer, nullable=False),
    Column("first_s", BigInteger, nullable=False),
    Column("last_s", BigInteger, nullable=False),
    Column("deviation_sum_mm", Double, nullable=False),
    Column("deviation_hours", Integer, nullable=False),
    Column("lowest_mm", Double),
    Column("highest_mm", Double),
    sqlite_with_rowid=False,
)

# A cache of the alarm engine's state.
snapshots = Table(
    "snapshots",
    metadata,
    _site_id(primary_key=True),
    Column("time_s", BigInteger, primary_key=True),
    Column("state", LargeBinary, nullable=False),
)

alarms = Table(
    "alarms",
    metadata,
    _id(),
    _site_id(),
    Column("number", Integer),  # by which the running engine knows it
    Column("device", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("urgent", Boolean, nullable=False),
    Column("evidence", _EvidenceText, nullable=False),
    Column("raised_s", BigInteger, nullable=False, index=True),
    Column("recorded_s", BigInteger, nullable=False),
    Column("cleared_s", BigInteger),
    Column("during_work", Boolean, nullable=False),
    Column("open", Boolean, nullable=False, index=True),
    Column("acknowledged_s", BigInteger),
    Column("acknowledged_by", Text),
    Column("shelved_until_s", BigInteger),
    Column("closed_s", BigInteger, index=True),
    Column("closed_by", Text),
    Column("cause", Text),
    Column("held_until_s", BigInteger),  # it came in a backlog, and the neighbours' may yet explain it
    Column("withdrawn", Boolean, nullable=False, default=False),  # before anyone had heard of it
    Column("verdict", Text, nullable=False, default="unknown"),
    Column("imported", Boolean, nullable=False, default=False),  # found in imported history
    Column("notified_s", BigInteger),
    Column("escalated_s", BigInteger),
    Index("ix_alarms_number", "site_id", "number", unique=True),
)

events = Table(
    "events",
    metadata,
    _id(),
    Column("time_s", BigInteger, nullable=False),
    Column("by", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("site_id", ForeignKey("sites.id"), index=True),
    Column("alarm_id", ForeignKey("alarms.id"), index=True),
)

# Alarm changes that the broker has not yet accepted.
mqtt_outbox = Table(
    "mqtt_outbox",
    metadata,
    _id(),
    Column("topic", Text, nullable=False),
    Column("payload", Text, nullable=False),
)

models = Table(
    "models",
    metadata,
    _id(),
    _site_id(index=True),
    Column("version", BigInteger, nullable=False),
    Column("trained_s", BigInteger, nullable=False),
    Column("shipped", Boolean, nullable=False, default=False),
    Column("automatic_days", Integer),  # if the monitor trained it unasked: after a day, or a fortnight
    Column("error_mm", Double),
    Column("running_error_mm", Double),
    Column("warnings", JSON, nullable=False),
    Column("block", LargeBinary, nullable=False),
    Column("model", Text, nullable=False),
    sqlite_autoincrement=True,  # so that a page left open cannot ship another model under an old number
)

shipments = Table(
    "shipments",
    metadata,
    _id(),
    Column("kind", Text, nullable=False),
    Column("created_s", BigInteger, nullable=False),
    Column("by", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("detail", Text, nullable=False, default=""),
    Column("trial_s", Integer, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    _id(),
    Column("shipment_id", ForeignKey("shipments.id"), nullable=False, index=True),
    Column("kind", Text, nullable=False),  # the shipment's
    Column("board", Text, nullable=False, index=True),
    Column("site_id", ForeignKey("sites.id"), index=True),  # null for what concerns the whole board
    Column("payload_id", BigInteger),  # a model, or whatever else the kind ships
    Column("previous_payload_id", BigInteger),
    Column("stage", Integer, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("on_trial", Boolean, nullable=False, default=False, index=True),
    Column("counter", BigInteger),
    Column("progress", BigInteger, nullable=False, default=0),
    Column("sent_s", BigInteger),
    Column("changed_s", BigInteger, nullable=False),
    Column("detail", Text, nullable=False, default=""),
)

# Firmware images and changes of settings, as boards fetch them.
update_files = Table(
    "update_files",
    metadata,
    _id(),
    Column("kind", Text, nullable=False),
    Column("file_id", Text, nullable=False, unique=True),
    Column("label", Text, nullable=False),
    Column("hardware", Text, nullable=False),
    Column("added_s", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

channels = Table(
    "channels",
    metadata,
    _id(),
    Column("name", Text, nullable=False, unique=True),
    Column("url", Text, nullable=False),
    Column("shown_url", Text, nullable=False),
    Column("escalation", Boolean, nullable=False),
    Column("last_error", Text),
    Column("lines", JSON, nullable=False),
    Column("from_km", Double),
    Column("to_km", Double),
)

# Messages that are still to be delivered.
notifications = Table(
    "notifications",
    metadata,
    _id(),
    Column("queued_s", BigInteger, nullable=False),
    Column("urgent", Boolean, nullable=False),
    Column("title", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("action", Text, nullable=False),  # for the audit trail of its alarms
    Column("alarm_ids", JSON, nullable=False),
    Column("details", JSON, nullable=False),  # its alarms as data, for webhooks
    Column("taken", Boolean, nullable=False, default=False),  # by any channel
    sqlite_autoincrement=True,
)

# The channels that have yet to take each of them.
notification_outbox = Table(
    "notification_outbox",
    metadata,
    Column("notification_id", ForeignKey("notifications.id", ondelete="CASCADE"), primary_key=True),
    Column("channel_id", ForeignKey("channels.id", ondelete="CASCADE"), primary_key=True),
    Column("tries", Integer, nullable=False, default=0),
)

# Messages beyond their sender's limit, which have not yet been read.
deferred_messages = Table(
    "deferred_messages",
    metadata,
    _id(),
    Column("sender", Text, nullable=False),
    Column("topic", Text, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    Column("arrived_s", BigInteger, nullable=False),
)

rejects = Table(
    "rejects",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("device", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
    Column("last_s", BigInteger, nullable=False),
    Column("reason", Text, nullable=False),
)

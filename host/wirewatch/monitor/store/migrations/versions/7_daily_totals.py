"""Total the hourly summaries by day, so that a month's report does not read every hour."""

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"


def upgrade() -> None:
    op.create_table(
        "days",
        sa.Column(
            "site_id",
            sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
            sa.ForeignKey("sites.id"),
            primary_key=True,
        ),
        sa.Column("time_s", sa.BigInteger(), primary_key=True),
        sa.Column("readings", sa.Integer(), nullable=False),
        sa.Column("hours_with_readings", sa.Integer(), nullable=False),
        sa.Column("first_s", sa.BigInteger(), nullable=False),
        sa.Column("last_s", sa.BigInteger(), nullable=False),
        sa.Column("deviation_sum_mm", sa.Double(), nullable=False),
        sa.Column("deviation_hours", sa.Integer(), nullable=False),
        sa.Column("lowest_mm", sa.Double()),
        sa.Column("highest_mm", sa.Double()),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO days SELECT site_id, time_s / 86400 * 86400, sum(count), count(*), "
        "min(time_s), max(time_s), coalesce(sum(filtered_mm - expected_mm), 0), "
        "count(filtered_mm - expected_mm), min(filtered_mm), max(filtered_mm) FROM hours GROUP BY 1, 2"
    )

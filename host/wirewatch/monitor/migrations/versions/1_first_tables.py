"""Create the tables."""

from alembic import op

from wirewatch.monitor.schema import metadata

revision = "1"
down_revision = None


def upgrade() -> None:
    metadata.create_all(op.get_bind())

"""The step that a layer runs with its tasks, and each attempt's parameters and status."""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.execute("ALTER TABLE layers ADD COLUMN openjd TEXT, ADD COLUMN tasks JSONB")
    op.execute("ALTER TABLE attempts ADD COLUMN status TEXT, ADD COLUMN parameters JSONB")

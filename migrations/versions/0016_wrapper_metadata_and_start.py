"""A layer's wrapper, and a job's metadata and earliest start."""

from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.execute("ALTER TABLE layers ADD COLUMN wrapper TEXT[] NOT NULL DEFAULT '{}'")
    op.execute("ALTER TABLE layers ALTER COLUMN wrapper DROP DEFAULT")
    op.execute("ALTER TABLE jobs ADD COLUMN metadata JSONB NOT NULL DEFAULT '{}'")
    op.execute("ALTER TABLE jobs ALTER COLUMN metadata DROP DEFAULT")
    op.execute("ALTER TABLE job_progress ADD COLUMN start_at TIMESTAMP WITH TIME ZONE")

"""When a job is due, and whether it is likely to be late."""

from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE job_progress
            ADD COLUMN due TIMESTAMP WITH TIME ZONE,
            ADD COLUMN late BOOLEAN NOT NULL DEFAULT false
    """)
    op.execute("ALTER TABLE job_progress ALTER late DROP DEFAULT")

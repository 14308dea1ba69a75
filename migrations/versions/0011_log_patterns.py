"""Patterns for logs, the progress that they find, and skipping frames whose outputs exist."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE layers ADD COLUMN progress_pattern TEXT, ADD COLUMN fail_pattern TEXT,
            ADD COLUMN skip_existing BOOLEAN NOT NULL DEFAULT FALSE
    """)
    op.execute("ALTER TABLE layers ALTER COLUMN skip_existing DROP DEFAULT")
    op.execute("ALTER TABLE attempts ADD COLUMN progress DOUBLE PRECISION")

"""A job's targets, and the events that targets have yet to be told of."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.execute("ALTER TABLE job_progress ADD COLUMN notify TEXT[] NOT NULL DEFAULT '{}'")
    op.execute("ALTER TABLE job_progress ALTER COLUMN notify DROP DEFAULT")
    op.execute("ALTER TABLE job_progress ADD COLUMN has_failed BOOLEAN NOT NULL DEFAULT false")
    op.execute("ALTER TABLE job_progress ALTER COLUMN has_failed DROP DEFAULT")
    op.execute("""
        CREATE TABLE outbox (
            target TEXT NOT NULL,
            number BIGINT NOT NULL,
            at TIMESTAMP WITH TIME ZONE NOT NULL,
            kind TEXT NOT NULL,
            "user" TEXT,
            job_id UUID,
            host TEXT,
            text TEXT NOT NULL,
            job JSONB,
            refusals INTEGER NOT NULL,
            PRIMARY KEY (target, number)
        )
    """)

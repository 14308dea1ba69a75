"""The samples for the farm's plots, and whether a job is stuck."""

from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE samples (
            place INTEGER NOT NULL PRIMARY KEY,
            at TIMESTAMP WITH TIME ZONE NOT NULL,
            cores DOUBLE PRECISION NOT NULL,
            cores_booked DOUBLE PRECISION NOT NULL,
            gpus INTEGER NOT NULL,
            gpus_booked DOUBLE PRECISION NOT NULL,
            gpus_used DOUBLE PRECISION,
            frames_running INTEGER NOT NULL,
            frames_waiting BIGINT NOT NULL
        )
    """)
    op.execute("ALTER TABLE job_progress ADD COLUMN stuck BOOLEAN NOT NULL DEFAULT false")
    op.execute("ALTER TABLE job_progress ALTER stuck DROP DEFAULT")

"""Indexes for a host's cards and latest attempts, and for the jobs that finished lately."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index("attempts_by_host", "attempts", ["host", "ended_at"])
    op.create_index("jobs_by_end", "job_progress", ["finished_at"])
    op.create_index("cards_by_host", "cards", ["host"])

"""A job's minimums, and the order that a wrangler gave to layers and frames."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for column in ("min_millicores", "min_gpu_milli"):
        op.execute(f"ALTER TABLE job_progress ADD COLUMN {column} INTEGER NOT NULL DEFAULT 0")
        op.execute(f"ALTER TABLE job_progress ALTER COLUMN {column} DROP DEFAULT")
    op.execute("ALTER TABLE layers ADD COLUMN first TEXT, ADD COLUMN turn INTEGER")

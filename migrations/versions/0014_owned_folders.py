"""The folders that a job owns, and those of pruned jobs that are yet to be removed."""

from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.execute("ALTER TABLE jobs ADD COLUMN owned_folders TEXT[] NOT NULL DEFAULT '{}'")
    op.execute("ALTER TABLE jobs ALTER COLUMN owned_folders DROP DEFAULT")
    op.execute("CREATE INDEX jobs_by_folder ON jobs USING gin (owned_folders)")
    op.execute("CREATE TABLE expired_folders (owner TEXT, path TEXT, PRIMARY KEY (owner, path))")

"""Jobs that came as OpenCue specs."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("ALTER TABLE jobs ADD COLUMN opencue BOOLEAN NOT NULL DEFAULT false")
    op.execute("ALTER TABLE jobs ALTER COLUMN opencue DROP DEFAULT")

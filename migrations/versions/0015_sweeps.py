"""The group that a layer belongs to, and its combination of a sweep."""

from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.execute('ALTER TABLE layers ADD COLUMN "group" TEXT')
    op.execute("ALTER TABLE layers ADD COLUMN parameters JSONB NOT NULL DEFAULT '{}'")
    op.execute("ALTER TABLE layers ALTER COLUMN parameters DROP DEFAULT")

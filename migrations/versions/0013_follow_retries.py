"""Whether a layer runs again when a frame that it waits for is retried."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.execute("ALTER TABLE layers ADD COLUMN follow_retries BOOLEAN NOT NULL DEFAULT false")
    op.execute("ALTER TABLE layers ALTER COLUMN follow_retries DROP DEFAULT")

"""Whether a layer's outputs must be written anew."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.execute("ALTER TABLE layers ADD COLUMN fresh_outputs BOOLEAN NOT NULL DEFAULT FALSE")
    op.execute("ALTER TABLE layers ALTER COLUMN fresh_outputs DROP DEFAULT")

"""The field os."""

from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.execute("ALTER TABLE layers ADD COLUMN os TEXT")

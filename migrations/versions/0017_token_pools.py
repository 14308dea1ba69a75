"""The pool to which an agent's token is bound."""

from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.execute("ALTER TABLE tokens ADD COLUMN pool TEXT")

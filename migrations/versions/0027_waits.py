"""How long each layer has waited, and what each host is being drained for."""

from alembic import op

revision = "0027"
down_revision = "0026"


def upgrade() -> None:
    op.execute("ALTER TABLE layer_progress ADD COLUMN waiting_since TIMESTAMPTZ")
    op.execute("ALTER TABLE hosts ADD COLUMN drained_for TEXT")

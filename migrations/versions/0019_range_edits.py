"""How often a layer's frames have been edited, and the attempts of those that were taken out."""

from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE layers
            ADD COLUMN range_edits INTEGER NOT NULL DEFAULT 0,
            ADD COLUMN dropped JSONB NOT NULL DEFAULT '[]'
    """)
    op.execute("ALTER TABLE layers ALTER range_edits DROP DEFAULT, ALTER dropped DROP DEFAULT")

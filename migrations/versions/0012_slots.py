"""The commands that a layer runs before and after the frames of a slot."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE layers ADD COLUMN setup TEXT[] NOT NULL DEFAULT '{}',
            ADD COLUMN teardown TEXT[] NOT NULL DEFAULT '{}'
    """)
    op.execute("""
        ALTER TABLE layers ALTER COLUMN setup DROP DEFAULT, ALTER COLUMN teardown DROP DEFAULT
    """)

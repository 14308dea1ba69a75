"""Each host's system and capabilities."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for table, column, kind, default in (
        ("hosts", "os", "TEXT", "'linux'"),
        ("hosts", "capabilities", "TEXT[]", "'{}'"),
    ):
        op.execute(f"ALTER TABLE {table} ADD COLUMN {column} {kind} NOT NULL DEFAULT {default}")
        op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} DROP DEFAULT")

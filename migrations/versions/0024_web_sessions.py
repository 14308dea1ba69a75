"""The sessions of the web page, and the one-time links that begin them."""

from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE web_sessions (
            digest TEXT NOT NULL PRIMARY KEY,
            is_link BOOLEAN NOT NULL,
            login TEXT NOT NULL,
            expires_at TIMESTAMP WITH TIME ZONE NOT NULL
        )
    """)

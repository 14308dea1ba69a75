"""The field check_pictures, and the pictures' statistics, thumbnails and counts."""

from alembic import op

revision = "0021"
down_revision = "0020"

_LAYER = "job_id UUID NOT NULL, layer_index INTEGER NOT NULL"
_OF_LAYER = "FOREIGN KEY (job_id, layer_index) REFERENCES layers (job_id, layer_index)"


def upgrade() -> None:
    op.execute("ALTER TABLE layers ADD COLUMN check_pictures TEXT")
    op.execute(f"""
        CREATE TABLE pictures (
            {_LAYER}, output INTEGER NOT NULL, frame INTEGER NOT NULL,
            path TEXT NOT NULL, attempt INTEGER NOT NULL, host TEXT NOT NULL,
            problem TEXT, detail TEXT, width INTEGER, height INTEGER,
            mean DOUBLE PRECISION, peak DOUBLE PRECISION, is_matte BOOLEAN, signature BYTEA,
            PRIMARY KEY (job_id, layer_index, output, frame), {_OF_LAYER}
        )
    """)
    op.execute(f"""
        CREATE TABLE thumbnails (
            {_LAYER}, output INTEGER NOT NULL, frame INTEGER NOT NULL, jpeg BYTEA,
            PRIMARY KEY (job_id, layer_index, output, frame), {_OF_LAYER}
        )
    """)
    op.execute(f"""
        CREATE TABLE uncounted_pictures (
            {_LAYER}, changed_at TIMESTAMP WITH TIME ZONE NOT NULL,
            PRIMARY KEY (job_id, layer_index), {_OF_LAYER}
        )
    """)
    op.execute(f"""
        CREATE TABLE picture_counts (
            {_LAYER}, bad INTEGER NOT NULL, PRIMARY KEY (job_id, layer_index), {_OF_LAYER}
        )
    """)

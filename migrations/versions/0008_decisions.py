"""Wranglers' decisions as a byte for each frame, and ranges as their text alone."""

import base64
import zlib

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_CODES = {"succeeded": 2, "dead": 3, "eaten": 4}


def upgrade() -> None:
    op.execute("""
        CREATE TABLE decisions (
            job_id UUID NOT NULL,
            layer_index INTEGER NOT NULL,
            count INTEGER NOT NULL,
            states TEXT NOT NULL,
            PRIMARY KEY (job_id, layer_index),
            FOREIGN KEY (job_id, layer_index) REFERENCES layers (job_id, layer_index)
        )
    """)
    # `untouched` was the state of each frame without a row. A count of 0 overrides no row.
    connection = op.get_bind()
    decided = sa.text("SELECT * FROM layer_progress WHERE untouched <> 'waiting'")
    for layer in connection.execute(decided).all():
        states = bytes([_CODES[layer.untouched]]) * sum(layer.counts.values())
        connection.execute(
            sa.text("INSERT INTO decisions VALUES (:job, :index, 0, :states)"),
            {
                "job": layer.job_id,
                "index": layer.layer_index,
                "states": base64.b64encode(zlib.compress(states)).decode(),
            },
        )
    op.execute("ALTER TABLE layer_progress DROP COLUMN untouched")
    op.execute("ALTER TABLE frames ADD COLUMN decisions INTEGER NOT NULL DEFAULT 0")
    op.execute("ALTER TABLE frames ALTER COLUMN decisions DROP DEFAULT")
    op.execute("ALTER TABLE layers DROP COLUMN runs")

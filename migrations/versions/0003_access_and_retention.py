"""Tokens, the dispatchers' addresses, frames that are held, and usage that outlasts its jobs."""

from alembic import op

revision = "0003"
down_revision = "0002"

_SCHEMA = """
ALTER TABLE layers ADD COLUMN hold_if_lost BOOLEAN NOT NULL DEFAULT false;
ALTER TABLE layers ALTER COLUMN hold_if_lost DROP DEFAULT;
ALTER TABLE hosts ADD COLUMN boot TEXT NOT NULL DEFAULT '';
ALTER TABLE hosts ALTER COLUMN boot DROP DEFAULT;

CREATE TABLE dispatchers (
    holder TEXT PRIMARY KEY,
    addresses TEXT[] NOT NULL,
    tls BOOLEAN NOT NULL,
    authority TEXT,
    server_name TEXT,
    seen_at TIMESTAMP WITH TIME ZONE NOT NULL
);

CREATE TABLE tokens (
    digest TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    "user" TEXT,
    host TEXT,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    revoked_at TIMESTAMP WITH TIME ZONE
);

CREATE TABLE pruned_usage (
    show TEXT,
    owner TEXT,
    day DATE,
    core_hours_booked DOUBLE PRECISION,
    core_hours_used DOUBLE PRECISION,
    gpu_hours_booked DOUBLE PRECISION,
    gpu_hours_used DOUBLE PRECISION,
    PRIMARY KEY (show, owner, day)
);

CREATE TABLE expired_logs (host TEXT, folder TEXT, PRIMARY KEY (host, folder));
"""

_VIEWS = """
CREATE VIEW attempt_days AS
SELECT r.id, r.show, r.owner, midnight::date AS day,
    r.cores * part.seconds / 3600 AS core_hours_booked,
    r.cpu_seconds * part.seconds / part.whole / 3600 AS core_hours_used,
    r.gpus * part.seconds / 3600 AS gpu_hours_booked,
    r.gpu_seconds * part.seconds / part.whole / 3600 AS gpu_hours_used
FROM attempt_report r,
    LATERAL (
        SELECT r.started_at AT TIME ZONE 'UTC' AS began,
            greatest(coalesce(r.ended_at, now()), r.started_at + interval '1 microsecond')
                AT TIME ZONE 'UTC' AS ended
    ) span,
    generate_series(date_trunc('day', began), ended, interval '1 day') midnight,
    LATERAL (
        SELECT extract(epoch FROM ended - began)::float8 AS whole,
            extract(
                epoch FROM least(ended, midnight + interval '1 day') - greatest(began, midnight)
            )::float8 AS seconds
    ) part;

CREATE OR REPLACE VIEW usage_by_day AS
SELECT show, owner, day,
    sum(core_hours_booked) AS core_hours_booked, sum(core_hours_used) AS core_hours_used,
    sum(gpu_hours_booked) AS gpu_hours_booked, sum(gpu_hours_used) AS gpu_hours_used
FROM (
    SELECT show, owner, day, core_hours_booked, core_hours_used, gpu_hours_booked, gpu_hours_used
    FROM attempt_days
    UNION ALL
    SELECT * FROM pruned_usage
) parts
GROUP BY show, owner, day;
"""


def upgrade() -> None:
    op.execute(_SCHEMA + _VIEWS)

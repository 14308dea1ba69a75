"""Parking, and bills that leave out the time for which an attempt was parked."""

from alembic import op

revision = "0010"
down_revision = "0009"

_REQUIRED = [
    ("layers", "never_park", "BOOLEAN", "FALSE"),
    ("layer_progress", "parked", "BOOLEAN", "FALSE"),
    ("job_progress", "parked", "BOOLEAN", "FALSE"),
    ("job_progress", "frames_parked", "INTEGER", "0"),
]


def upgrade() -> None:
    for table, column, kind, value in _REQUIRED:
        op.execute(f"ALTER TABLE {table} ADD COLUMN {column} {kind} NOT NULL DEFAULT {value}")
        op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} DROP DEFAULT")
    op.execute("""
        ALTER TABLE attempts ADD COLUMN parked_at TIMESTAMP WITH TIME ZONE,
            ADD COLUMN parked_seconds DOUBLE PRECISION, ADD COLUMN parking JSONB
    """)
    op.execute("""
        CREATE OR REPLACE VIEW attempt_report AS
        SELECT a.id, a.job_id, j.name AS job, j.show, j.shot, j.owner, l.name AS layer, a.frame,
            a.number AS attempt, a.host, a.pool, a.started_at, a.ended_at, a.outcome, a.exit_code,
            a.millicores / 1000.0::float8 AS cores, a.memory_mib,
            (SELECT coalesce(sum(c.weight_milli), 0) FROM claims c WHERE c.attempt_id = a.id)
                / 1000.0::float8 AS gpus,
            a.cpu_seconds, a.gpu_seconds, a.max_memory_mib, a.max_gpu_memory_mib,
            (
                SELECT least(a.gpu_seconds / (a.run_seconds * count(*)), 1) FROM claims c
                WHERE c.attempt_id = a.id AND a.gpu_seconds IS NOT NULL AND a.run_seconds > 0
                HAVING count(*) > 0
            ) AS gpu_duty,
            a.gpu_joules, a.gpu_time_source,
            coalesce(a.parked_seconds, 0)
                + greatest(extract(epoch FROM now() - a.parked_at)::float8, 0) AS parked_seconds
        FROM attempts a
        JOIN jobs j ON j.id = a.job_id
        JOIN layers l ON (l.job_id, l.layer_index) = (a.job_id, a.layer_index)
    """)
    op.execute("""
        CREATE OR REPLACE VIEW attempt_days AS
        SELECT r.id, r.show, r.owner, midnight::date AS day,
            r.cores * part.seconds * billed.part / 3600 AS core_hours_booked,
            r.cpu_seconds * part.seconds / part.whole / 3600 AS core_hours_used,
            r.gpus * part.seconds * billed.part / 3600 AS gpu_hours_booked,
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
                        epoch FROM
                        least(ended, midnight + interval '1 day') - greatest(began, midnight)
                    )::float8 AS seconds
            ) part,
            LATERAL (SELECT greatest(1 - r.parked_seconds / part.whole, 0) AS part) billed
    """)

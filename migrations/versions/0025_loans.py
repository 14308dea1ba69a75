"""The loans of providers' hosts, and which hours were booked on them."""

from alembic import op

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE loans (
            token TEXT NOT NULL PRIMARY KEY,
            host TEXT NOT NULL REFERENCES hosts (name),
            pool TEXT NOT NULL,
            gpus INTEGER NOT NULL,
            asked_at TIMESTAMP WITH TIME ZONE NOT NULL,
            phase TEXT NOT NULL,
            is_confirmed BOOLEAN NOT NULL,
            joined_at TIMESTAMP WITH TIME ZONE,
            stopped_at TIMESTAMP WITH TIME ZONE,
            trouble TEXT
        );
        CREATE INDEX loans_by_host ON loans (host, asked_at);
        CREATE UNIQUE INDEX one_open_loan_per_host ON loans (host) WHERE stopped_at IS NULL;
        ALTER TABLE pruned_usage ADD COLUMN provider TEXT NOT NULL DEFAULT '',
            DROP CONSTRAINT pruned_usage_pkey, ADD PRIMARY KEY (show, owner, day, provider);
        ALTER TABLE pruned_usage ALTER provider DROP DEFAULT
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
                + greatest(extract(epoch FROM now() - a.parked_at)::float8, 0) AS parked_seconds,
            (
                SELECT CASE WHEN coalesce(n.stopped_at, 'infinity') > a.started_at THEN n.pool END
                FROM loans n WHERE n.host = a.host AND n.asked_at <= a.started_at
                ORDER BY n.asked_at DESC LIMIT 1
            ) AS provider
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
            r.gpu_seconds * part.seconds / part.whole / 3600 AS gpu_hours_used,
            coalesce(r.provider, '') AS provider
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

"""Each attempt's GPU energy, and how its GPU time was measured."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("ALTER TABLE attempts ADD COLUMN gpu_joules DOUBLE PRECISION")
    op.execute("ALTER TABLE attempts ADD COLUMN gpu_time_source TEXT")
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
            a.gpu_joules, a.gpu_time_source
        FROM attempts a
        JOIN jobs j ON j.id = a.job_id
        JOIN layers l ON (l.job_id, l.layer_index) = (a.job_id, a.layer_index)
    """)

"""Jobs, layers, frames and attempts; hosts and cards; settings; history; views for reports."""

from alembic import op

revision = "0001"
down_revision = None

_SCHEMA = """
CREATE TABLE history (
    number BIGINT NOT NULL,
    at TIMESTAMP WITH TIME ZONE NOT NULL,
    kind TEXT NOT NULL,
    "user" TEXT,
    job_id UUID,
    host TEXT,
    text TEXT NOT NULL,
    PRIMARY KEY (number)
);
CREATE INDEX history_by_host ON history (host, number);
CREATE INDEX history_by_job ON history (job_id, number);

CREATE TABLE hosts (
    name TEXT NOT NULL,
    identity TEXT NOT NULL,
    state TEXT NOT NULL,
    locked BOOLEAN NOT NULL,
    pool TEXT NOT NULL,
    tags TEXT[] NOT NULL,
    agent_pool TEXT NOT NULL,
    agent_tags TEXT[] NOT NULL,
    fault TEXT,
    reclaim JSONB,
    reclaimed_until TIMESTAMP WITH TIME ZONE,
    agent_reclaim JSONB,
    log_root TEXT NOT NULL,
    millicores_offered INTEGER NOT NULL,
    millicores_total INTEGER NOT NULL,
    millicores_booked INTEGER NOT NULL,
    memory_mib_offered INTEGER NOT NULL,
    memory_mib_total INTEGER NOT NULL,
    memory_mib_booked INTEGER NOT NULL,
    PRIMARY KEY (name),
    CONSTRAINT hosts_millicores_fits CHECK (millicores_booked BETWEEN 0 AND millicores_total),
    CONSTRAINT hosts_memory_mib_fits CHECK (memory_mib_booked BETWEEN 0 AND memory_mib_total)
);

CREATE TABLE jobs (
    id UUID NOT NULL,
    sequence BIGINT NOT NULL,
    name TEXT NOT NULL,
    show TEXT NOT NULL,
    shot TEXT,
    owner TEXT NOT NULL,
    env JSONB NOT NULL,
    cwd TEXT NOT NULL,
    cwd_stated BOOLEAN NOT NULL,
    submitted_at TIMESTAMP WITH TIME ZONE NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX jobs_by_name ON jobs (name, sequence);
CREATE UNIQUE INDEX jobs_in_order ON jobs (sequence);

CREATE TABLE leader (
    only_row BOOLEAN NOT NULL,
    epoch BIGINT NOT NULL,
    holder TEXT NOT NULL,
    expires_at TIMESTAMP WITH TIME ZONE NOT NULL,
    PRIMARY KEY (only_row),
    CONSTRAINT leader_is_one_row CHECK (only_row)
);

CREATE TABLE receipts (
    request_id TEXT NOT NULL,
    issued_at TIMESTAMP WITH TIME ZONE NOT NULL,
    job_id UUID,
    frames INTEGER NOT NULL,
    PRIMARY KEY (request_id)
);

CREATE TABLE settings (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    settings JSONB,
    PRIMARY KEY (kind, name)
);

CREATE TABLE cards (
    uuid TEXT NOT NULL,
    host TEXT NOT NULL,
    index INTEGER NOT NULL,
    model TEXT NOT NULL,
    declared BOOLEAN NOT NULL,
    mig BOOLEAN NOT NULL,
    shareable BOOLEAN NOT NULL,
    distances INTEGER[] NOT NULL,
    nics TEXT[] NOT NULL,
    missing BOOLEAN NOT NULL,
    locked BOOLEAN NOT NULL,
    fault TEXT,
    reported_fault TEXT,
    tenants INTEGER NOT NULL,
    capped_tenants INTEGER NOT NULL,
    gpu_milli_offered INTEGER NOT NULL,
    gpu_milli_total INTEGER NOT NULL,
    gpu_milli_booked INTEGER NOT NULL,
    memory_mib_offered INTEGER NOT NULL,
    memory_mib_total INTEGER NOT NULL,
    memory_mib_booked INTEGER NOT NULL,
    PRIMARY KEY (uuid),
    CONSTRAINT cards_gpu_milli_fits CHECK (gpu_milli_booked BETWEEN 0 AND gpu_milli_total),
    CONSTRAINT cards_memory_mib_fits CHECK (memory_mib_booked BETWEEN 0 AND memory_mib_total),
    FOREIGN KEY(host) REFERENCES hosts (name)
);

CREATE TABLE dependencies (
    job_id UUID NOT NULL,
    number INTEGER NOT NULL,
    state TEXT NOT NULL,
    layer TEXT,
    frames TEXT,
    on_job UUID,
    on_layer TEXT,
    on_frames TEXT,
    "when" TEXT NOT NULL,
    "offset" INTEGER NOT NULL,
    "on" TEXT NOT NULL,
    PRIMARY KEY (job_id, number),
    FOREIGN KEY(job_id) REFERENCES jobs (id),
    FOREIGN KEY(on_job) REFERENCES jobs (id)
);
CREATE INDEX dependencies_by_awaited_job ON dependencies (on_job);

CREATE TABLE job_progress (
    job_id UUID NOT NULL,
    state TEXT NOT NULL,
    priority INTEGER NOT NULL,
    paused BOOLEAN NOT NULL,
    killed BOOLEAN NOT NULL,
    max_millicores INTEGER,
    max_gpu_milli INTEGER,
    rush BOOLEAN NOT NULL,
    auto_eat BOOLEAN NOT NULL,
    millicores_held BIGINT NOT NULL,
    gpu_milli_held BIGINT NOT NULL,
    expected_at TIMESTAMP WITH TIME ZONE,
    finished_at TIMESTAMP WITH TIME ZONE,
    PRIMARY KEY (job_id),
    FOREIGN KEY(job_id) REFERENCES jobs (id)
);
CREATE INDEX jobs_unfinished ON job_progress (job_id) WHERE finished_at IS NULL;

CREATE TABLE layers (
    job_id UUID NOT NULL,
    layer_index INTEGER NOT NULL,
    name TEXT NOT NULL,
    command TEXT[] NOT NULL,
    shell BOOLEAN NOT NULL,
    frames TEXT NOT NULL,
    runs JSONB NOT NULL,
    chunk INTEGER NOT NULL,
    millicores INTEGER,
    whole_host BOOLEAN NOT NULL,
    memory_mib INTEGER,
    gpus INTEGER NOT NULL,
    gpu_milli INTEGER,
    gpu_memory_mib INTEGER,
    gpu_models TEXT[] NOT NULL,
    gpu_link TEXT,
    service TEXT,
    units INTEGER NOT NULL,
    pool TEXT,
    tags TEXT[] NOT NULL,
    limits TEXT[] NOT NULL,
    retries INTEGER NOT NULL,
    timeout_seconds INTEGER,
    log_timeout_seconds INTEGER,
    outputs TEXT[] NOT NULL,
    check_outputs BOOLEAN NOT NULL,
    sequential BOOLEAN NOT NULL,
    "order" TEXT NOT NULL,
    env JSONB NOT NULL,
    PRIMARY KEY (job_id, layer_index),
    FOREIGN KEY(job_id) REFERENCES jobs (id)
);

CREATE TABLE attempts (
    id TEXT NOT NULL,
    job_id UUID NOT NULL,
    layer_index INTEGER NOT NULL,
    position INTEGER NOT NULL,
    frame INTEGER NOT NULL,
    number INTEGER NOT NULL,
    host TEXT NOT NULL,
    millicores INTEGER NOT NULL,
    memory_mib INTEGER NOT NULL,
    capped BOOLEAN NOT NULL,
    pool TEXT NOT NULL,
    log_root TEXT NOT NULL,
    log_name TEXT NOT NULL,
    started_at TIMESTAMP WITH TIME ZONE NOT NULL,
    verdict TEXT,
    recall TEXT,
    ended_at TIMESTAMP WITH TIME ZONE,
    outcome TEXT,
    exit_code INTEGER,
    reason TEXT,
    log_tail TEXT,
    run_seconds DOUBLE PRECISION,
    cpu_seconds DOUBLE PRECISION,
    gpu_seconds DOUBLE PRECISION,
    max_memory_mib INTEGER,
    max_gpu_memory_mib INTEGER,
    flags TEXT[] NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(job_id, layer_index) REFERENCES layers (job_id, layer_index),
    FOREIGN KEY(host) REFERENCES hosts (name)
);
CREATE UNIQUE INDEX attempts_by_frame ON attempts (job_id, layer_index, frame, number);
CREATE UNIQUE INDEX one_open_attempt_per_frame ON attempts (job_id, layer_index, position) WHERE
        ended_at IS NULL;

CREATE TABLE frames (
    job_id UUID NOT NULL,
    layer_index INTEGER NOT NULL,
    position INTEGER NOT NULL,
    state TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    losses INTEGER NOT NULL,
    failed_on TEXT,
    PRIMARY KEY (job_id, layer_index, position),
    FOREIGN KEY(job_id, layer_index) REFERENCES layers (job_id, layer_index)
);

CREATE TABLE layer_progress (
    job_id UUID NOT NULL,
    layer_index INTEGER NOT NULL,
    paused BOOLEAN NOT NULL,
    untouched TEXT NOT NULL,
    counts JSONB NOT NULL,
    lessons JSONB NOT NULL,
    PRIMARY KEY (job_id, layer_index),
    FOREIGN KEY(job_id, layer_index) REFERENCES layers (job_id, layer_index)
);

CREATE TABLE claims (
    attempt_id TEXT NOT NULL,
    card_uuid TEXT NOT NULL,
    card_index INTEGER NOT NULL,
    gpu_milli INTEGER NOT NULL,
    memory_mib INTEGER NOT NULL,
    weight_milli INTEGER NOT NULL,
    exclusive BOOLEAN NOT NULL,
    released BOOLEAN NOT NULL,
    PRIMARY KEY (attempt_id, card_uuid),
    FOREIGN KEY(attempt_id) REFERENCES attempts (id)
);
CREATE UNIQUE INDEX one_exclusive_claim_per_card ON claims (card_uuid) WHERE exclusive AND NOT
        released;
"""


_VIEWS = """
CREATE VIEW attempt_report AS
SELECT a.id, a.job_id, j.name AS job, j.show, j.shot, j.owner, l.name AS layer, a.frame,
    a.number AS attempt, a.host, a.pool, a.started_at, a.ended_at, a.outcome, a.exit_code,
    a.millicores / 1000.0::float8 AS cores, a.memory_mib,
    (SELECT coalesce(sum(c.weight_milli), 0) FROM claims c WHERE c.attempt_id = a.id)
        / 1000.0::float8 AS gpus,
    a.cpu_seconds, a.gpu_seconds, a.max_memory_mib, a.max_gpu_memory_mib
FROM attempts a
JOIN jobs j ON j.id = a.job_id
JOIN layers l ON (l.job_id, l.layer_index) = (a.job_id, a.layer_index);

CREATE VIEW usage_by_day AS
SELECT r.show, r.owner, midnight::date AS day,
    sum(r.cores * part.seconds) / 3600 AS core_hours_booked,
    sum(r.cpu_seconds * part.seconds / part.whole) / 3600 AS core_hours_used,
    sum(r.gpus * part.seconds) / 3600 AS gpu_hours_booked,
    sum(r.gpu_seconds * part.seconds / part.whole) / 3600 AS gpu_hours_used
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
    ) part
GROUP BY r.show, r.owner, midnight;
"""


def upgrade() -> None:
    op.execute(_SCHEMA + _VIEWS)

"""Jobs, layers, frames and attempts; hosts and cards; settings; receipts; the leader."""

from alembic import op

revision = "0001"
down_revision = None

_SCHEMA = """
CREATE TABLE hosts (
    name TEXT NOT NULL,
    identity TEXT NOT NULL,
    state TEXT NOT NULL,
    locked BOOLEAN NOT NULL,
    pool TEXT NOT NULL,
    tags TEXT[] NOT NULL,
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

CREATE TABLE job_progress (
    job_id UUID NOT NULL,
    state TEXT NOT NULL,
    priority INTEGER NOT NULL,
    paused BOOLEAN NOT NULL,
    killed BOOLEAN NOT NULL,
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
    retries INTEGER NOT NULL,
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
    PRIMARY KEY (job_id, layer_index, position),
    FOREIGN KEY(job_id, layer_index) REFERENCES layers (job_id, layer_index)
);

CREATE TABLE layer_progress (
    job_id UUID NOT NULL,
    layer_index INTEGER NOT NULL,
    paused BOOLEAN NOT NULL,
    untouched TEXT NOT NULL,
    counts JSONB NOT NULL,
    raised_gpu_memory_mib INTEGER NOT NULL,
    outgrew_sharing BOOLEAN NOT NULL,
    PRIMARY KEY (job_id, layer_index),
    FOREIGN KEY(job_id, layer_index) REFERENCES layers (job_id, layer_index)
);

CREATE TABLE claims (
    attempt_id TEXT NOT NULL,
    card_uuid TEXT NOT NULL,
    card_index INTEGER NOT NULL,
    gpu_milli INTEGER NOT NULL,
    memory_mib INTEGER NOT NULL,
    exclusive BOOLEAN NOT NULL,
    released BOOLEAN NOT NULL,
    PRIMARY KEY (attempt_id, card_uuid),
    FOREIGN KEY(attempt_id) REFERENCES attempts (id)
);
CREATE UNIQUE INDEX one_exclusive_claim_per_card ON claims (card_uuid) WHERE exclusive AND NOT
        released;
"""


def upgrade() -> None:
    op.execute(_SCHEMA)

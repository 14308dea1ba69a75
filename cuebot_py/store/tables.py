"""The schema that the migrations must produce. It holds state and constraints, and no logic."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

metadata = MetaData()

_ID = Uuid(as_uuid=False)
_TIME = DateTime(timezone=True)


def _key(name: str, kind: Any, *more: Any) -> Column[Any]:
    return Column(name, kind, *more, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, *more: Any) -> Column[Any]:
    return Column(name, kind, *more, nullable=False)


def _stock(table: str, name: str) -> list[Any]:
    return [
        *(_required(f"{name}_{part}", Integer) for part in ("offered", "total", "booked")),
        CheckConstraint(f"{name}_booked BETWEEN 0 AND {name}_total", name=f"{table}_{name}_fits"),
    ]


def _of_layer() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["job_id", "layer_index"], ["layers.job_id", "layers.layer_index"])


leader = Table(
    "leader",
    metadata,
    _key("only_row", Boolean),
    _required("epoch", BigInteger),
    _required("holder", Text),
    _required("expires_at", _TIME),
    CheckConstraint("only_row", name="leader_is_one_row"),
)

# What was submitted is kept apart from progress, so that a frame's end rewrites only small rows.
jobs = Table(
    "jobs",
    metadata,
    _key("id", _ID),
    _required("sequence", BigInteger),
    _required("name", Text),
    _required("show", Text),
    Column("shot", Text),
    _required("owner", Text),
    _required("env", JSONB),
    _required("cwd", Text),
    _required("cwd_stated", Boolean),
    _required("submitted_at", _TIME),
    Index("jobs_in_order", "sequence", unique=True),
    Index("jobs_by_name", "name", "sequence"),
)

job_progress = Table(
    "job_progress",
    metadata,
    _key("job_id", _ID, ForeignKey("jobs.id")),
    _required("state", Text),
    _required("priority", Integer),
    _required("paused", Boolean),
    _required("killed", Boolean),
    Column("finished_at", _TIME),
    Index("jobs_unfinished", "job_id", postgresql_where=text("finished_at IS NULL")),
)

layers = Table(
    "layers",
    metadata,
    _key("job_id", _ID, ForeignKey("jobs.id")),
    _key("layer_index", Integer),
    _required("name", Text),
    _required("command", ARRAY(Text)),
    _required("shell", Boolean),
    _required("frames", Text),
    _required("runs", JSONB),
    _required("chunk", Integer),
    Column("millicores", Integer),
    _required("whole_host", Boolean),
    Column("memory_mib", Integer),
    _required("gpus", Integer),
    Column("gpu_milli", Integer),
    Column("gpu_memory_mib", Integer),
    _required("gpu_models", ARRAY(Text)),
    Column("gpu_link", Text),
    Column("service", Text),
    _required("units", Integer),
    Column("pool", Text),
    _required("tags", ARRAY(Text)),
    _required("retries", Integer),
    _required("env", JSONB),
)

layer_progress = Table(
    "layer_progress",
    metadata,
    _key("job_id", _ID),
    _key("layer_index", Integer),
    _required("paused", Boolean),
    _required("untouched", Text),
    _required("counts", JSONB),
    _required("raised_gpu_memory_mib", Integer),
    _required("outgrew_sharing", Boolean),
    _of_layer(),
)

# A frame without a row here is in its layer's `untouched` state.
frames = Table(
    "frames",
    metadata,
    _key("job_id", _ID),
    _key("layer_index", Integer),
    _key("position", Integer),
    _required("state", Text),
    _required("attempts", Integer),
    _required("failures", Integer),
    _required("losses", Integer),
    _of_layer(),
)

# Of pools and services, as they were typed. One that was deleted has NULL.
settings = Table(
    "settings",
    metadata,
    _key("kind", Text),
    _key("name", Text),
    Column("settings", JSONB),
)

hosts = Table(
    "hosts",
    metadata,
    _key("name", Text),
    _required("identity", Text),
    _required("state", Text),
    _required("locked", Boolean),
    _required("pool", Text),
    _required("tags", ARRAY(Text)),
    _required("log_root", Text),
    *_stock("hosts", "millicores"),
    *_stock("hosts", "memory_mib"),
)

cards = Table(
    "cards",
    metadata,
    _key("uuid", Text),
    _required("host", Text, ForeignKey("hosts.name")),
    _required("index", Integer),
    _required("model", Text),
    _required("declared", Boolean),
    _required("mig", Boolean),
    _required("shareable", Boolean),
    _required("distances", ARRAY(Integer)),
    _required("nics", ARRAY(Text)),
    _required("missing", Boolean),
    _required("locked", Boolean),
    Column("fault", Text),
    Column("reported_fault", Text),
    _required("tenants", Integer),
    _required("capped_tenants", Integer),
    *_stock("cards", "gpu_milli"),
    *_stock("cards", "memory_mib"),
)

attempts = Table(
    "attempts",
    metadata,
    _key("id", Text),
    _required("job_id", _ID),
    _required("layer_index", Integer),
    _required("position", Integer),
    _required("frame", Integer),
    _required("number", Integer),
    _required("host", Text, ForeignKey("hosts.name")),
    _required("millicores", Integer),
    _required("memory_mib", Integer),
    _required("capped", Boolean),
    _required("log_root", Text),
    _required("log_name", Text),
    _required("started_at", _TIME),
    Column("verdict", Text),
    Column("recall", Text),
    Column("ended_at", _TIME),
    Column("outcome", Text),
    Column("exit_code", Integer),
    Column("reason", Text),
    Column("log_tail", Text),
    Column("run_seconds", Double),
    Column("cpu_seconds", Double),
    Column("max_memory_mib", Integer),
    Column("max_gpu_memory_mib", Integer),
    _required("flags", ARRAY(Text)),
    _of_layer(),
    Index("attempts_by_frame", "job_id", "layer_index", "frame", "number", unique=True),
    Index(
        "one_open_attempt_per_frame",
        *("job_id", "layer_index", "position"),
        unique=True,
        postgresql_where=text("ended_at IS NULL"),
    ),
)

# These are history, so they outlive the card's row and do not refer to it.
claims = Table(
    "claims",
    metadata,
    _key("attempt_id", Text, ForeignKey("attempts.id")),
    _key("card_uuid", Text),
    _required("card_index", Integer),
    _required("gpu_milli", Integer),
    _required("memory_mib", Integer),
    _required("exclusive", Boolean),
    _required("released", Boolean),
    Index(
        "one_exclusive_claim_per_card",
        "card_uuid",
        unique=True,
        postgresql_where=text("exclusive AND NOT released"),
    ),
)

receipts = Table(
    "receipts",
    metadata,
    _key("request_id", Text),
    _required("issued_at", _TIME),
    Column("job_id", _ID),
    _required("frames", Integer),
)

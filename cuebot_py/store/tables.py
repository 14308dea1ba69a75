"""The schema that the migrations must produce. It holds state and constraints, and no logic."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

metadata = MetaData()

USAGE_HOURS = ("core_hours_booked", "core_hours_used", "gpu_hours_booked", "gpu_hours_used")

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


def _picture_key() -> list[Column[Any]]:
    return [_key("job_id", _ID), *(_key(x, Integer) for x in ("layer_index", "output", "frame"))]


leader = Table(
    "leader",
    metadata,
    _key("only_row", Boolean),
    _required("epoch", BigInteger),
    _required("holder", Text),
    _required("expires_at", _TIME),
    CheckConstraint("only_row", name="leader_is_one_row"),
)

# How each dispatcher is reached, for the configurations that `cuefarm token create` prints.
dispatchers = Table(
    "dispatchers",
    metadata,
    _key("holder", Text),
    _required("addresses", ARRAY(Text)),
    _required("tls", Boolean),
    Column("authority", Text),
    Column("server_name", Text),
    _required("seen_at", _TIME),
)

tokens = Table(
    "tokens",
    metadata,
    _key("digest", Text),
    _required("name", Text),
    _required("role", Text),
    Column("user", Text),
    Column("host", Text),
    _required("created_at", _TIME),
    Column("revoked_at", _TIME),
    Column("pool", Text),
)

# These are no part of the farm's state, so they are written outside the steps.
web_sessions = Table(
    "web_sessions",
    metadata,
    _key("digest", Text),
    _required("is_link", Boolean),
    _required("login", Text),
    _required("expires_at", _TIME),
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
    _required("opencue", Boolean),
    _required("owned_folders", ARRAY(Text)),
    _required("metadata", JSONB),
    Index("jobs_by_folder", "owned_folders", postgresql_using="gin"),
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
    Column("max_millicores", Integer),
    Column("max_gpu_milli", Integer),
    _required("rush", Boolean),
    _required("auto_eat", Boolean),
    _required("millicores_held", BigInteger),
    _required("gpu_milli_held", BigInteger),
    Column("expected_at", _TIME),
    Column("finished_at", _TIME),
    _required("min_millicores", Integer),
    _required("min_gpu_milli", Integer),
    _required("parked", Boolean),
    _required("frames_parked", Integer),
    Column("start_at", _TIME),
    _required("notify", ARRAY(Text)),
    _required("has_failed", Boolean),
    Column("due", _TIME),
    _required("late", Boolean),  # by its forecast, so false once it has finished
    _required("stuck", Boolean),
    Index("jobs_unfinished", "job_id", postgresql_where=text("finished_at IS NULL")),
    Index("jobs_by_end", "finished_at"),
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
    _required("limits", ARRAY(Text)),
    _required("retries", Integer),
    Column("timeout_seconds", Integer),
    Column("log_timeout_seconds", Integer),
    _required("outputs", ARRAY(Text)),
    _required("check_outputs", Boolean),
    _required("sequential", Boolean),
    _required("order", Text),
    _required("hold_if_lost", Boolean),
    _required("env", JSONB),
    Column("first", Text),
    Column("turn", Integer),
    _required("fresh_outputs", Boolean),
    _required("never_park", Boolean),
    Column("progress_pattern", Text),
    Column("fail_pattern", Text),
    _required("skip_existing", Boolean),
    _required("setup", ARRAY(Text)),
    _required("teardown", ARRAY(Text)),
    _required("follow_retries", Boolean),
    Column("group", Text),
    _required("parameters", JSONB),
    _required("wrapper", ARRAY(Text)),
    Column("openjd", Text),
    Column("tasks", JSONB),
    _required("range_edits", Integer),
    # The frames that those edits took out, as pairs of a number and a count of attempts.
    _required("dropped", JSONB),
    Column("check_pictures", Text),
    Column("os", Text),
)

layer_progress = Table(
    "layer_progress",
    metadata,
    _key("job_id", _ID),
    _key("layer_index", Integer),
    _required("paused", Boolean),
    _required("counts", JSONB),
    _required("lessons", JSONB),
    _required("parked", Boolean),
    Column("waiting_since", _TIME),
    _of_layer(),
)

# A row is a rule, and never an edge between two frames. A NULL `on_job` is the rule's own job.
dependencies = Table(
    "dependencies",
    metadata,
    _key("job_id", _ID, ForeignKey("jobs.id")),
    _key("number", Integer),
    _required("state", Text),
    Column("layer", Text),
    Column("frames", Text),
    Column("on_job", _ID, ForeignKey("jobs.id")),
    Column("on_layer", Text),
    Column("on_frames", Text),
    _required("when", Text),
    _required("offset", Integer),
    _required("on", Text),
    Index("dependencies_by_awaited_job", "on_job"),
)

# What wranglers have made of a layer's frames. `states` has a byte for each frame, which is its
# `FrameState` or 255 for none, compressed by zlib and written in base64.
decisions = Table(
    "decisions",
    metadata,
    _key("job_id", _ID),
    _key("layer_index", Integer),
    _required("count", Integer),
    _required("states", Text),
    _of_layer(),
)

# A frame's state is that of its row here, unless its layer has since had more `decisions` and they
# give it one. With neither it waits. One that a dependency blocks is stored as waiting too.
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
    Column("failed_on", Text),
    _required("decisions", Integer),
    _of_layer(),
)

# The settings of pools, services, shows, limits, targets, hosts and the farm, as typed. They are
# NULL once deleted.
settings = Table(
    "settings",
    metadata,
    _key("kind", Text),
    _key("name", Text),
    Column("settings", JSONB),
)

# For the farm's plots. A sample takes the place of the one that is twelve hours older.
samples = Table(
    "samples",
    metadata,
    _key("place", Integer),
    _required("at", _TIME),
    _required("cores", Double),
    _required("cores_booked", Double),
    _required("gpus", Integer),
    _required("gpus_booked", Double),
    Column("gpus_used", Double),
    _required("frames_running", Integer),
    _required("frames_waiting", BigInteger),
)

hosts = Table(
    "hosts",
    metadata,
    _key("name", Text),
    _required("identity", Text),
    _required("boot", Text),
    _required("state", Text),
    _required("locked", Boolean),
    _required("pool", Text),
    _required("tags", ARRAY(Text)),
    _required("agent_pool", Text),
    _required("agent_tags", ARRAY(Text)),
    Column("fault", Text),
    Column("reclaim", JSONB),
    Column("reclaimed_until", _TIME),
    Column("agent_reclaim", JSONB),
    _required("log_root", Text),
    *_stock("hosts", "millicores"),
    *_stock("hosts", "memory_mib"),
    _required("os", Text),
    _required("capabilities", ARRAY(Text)),
    Column("drained_for", Text),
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
    Index("cards_by_host", "host"),
)

# One row for each time that a host was borrowed. They stay for good, for the sake of `usage`.
loans = Table(
    "loans",
    metadata,
    _key("token", Text),
    _required("host", Text, ForeignKey("hosts.name")),
    _required("pool", Text),
    _required("gpus", Integer),
    _required("asked_at", _TIME),
    _required("phase", Text),
    _required("is_confirmed", Boolean),
    Column("joined_at", _TIME),
    Column("stopped_at", _TIME),
    Column("trouble", Text),
    Index("loans_by_host", "host", "asked_at"),
    Index(
        "one_open_loan_per_host", "host", unique=True, postgresql_where=text("stopped_at IS NULL")
    ),
)

attempts = Table(
    "attempts",
    metadata,
    _key("id", Text),
    _required("job_id", _ID),
    _required("layer_index", Integer),
    _required("position", Integer),  # negative once an edit has taken its frame out
    _required("frame", Integer),
    _required("number", Integer),
    _required("host", Text, ForeignKey("hosts.name")),
    _required("millicores", Integer),
    _required("memory_mib", Integer),
    _required("capped", Boolean),
    _required("pool", Text),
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
    Column("gpu_seconds", Double),
    Column("gpu_joules", Double),
    Column("gpu_time_source", Text),
    Column("max_memory_mib", Integer),
    Column("max_gpu_memory_mib", Integer),
    _required("flags", ARRAY(Text)),
    # These three are NULL for one that was never parked. The seconds are those before `parked_at`.
    Column("parked_at", _TIME),
    Column("parked_seconds", Double),
    Column("parking", JSONB),
    Column("progress", Double),
    Column("status", Text),
    Column("parameters", JSONB),
    _of_layer(),
    Index("attempts_by_frame", "job_id", "layer_index", "frame", "number", unique=True),
    Index("attempts_by_host", "host", "ended_at"),
    Index(
        "one_open_attempt_per_frame",
        *("job_id", "layer_index", "position"),
        unique=True,
        postgresql_where=text("ended_at IS NULL"),
    ),
)

# Claims are history, so they outlive the card's row and do not refer to it. They are released while
# their attempt is parked, and once it has ended.
claims = Table(
    "claims",
    metadata,
    _key("attempt_id", Text, ForeignKey("attempts.id")),
    _key("card_uuid", Text),
    _required("card_index", Integer),
    _required("gpu_milli", Integer),
    _required("memory_mib", Integer),
    _required("weight_milli", Integer),
    _required("exclusive", Boolean),
    _required("released", Boolean),
    Index(
        "one_exclusive_claim_per_card",
        "card_uuid",
        unique=True,
        postgresql_where=text("exclusive AND NOT released"),
    ),
)

# The newest inspection of each picture. It goes by the frame's number, which no edit changes, and
# `output` is an index into the layer's. The last six columns are NULL unless it could be read.
pictures = Table(
    "pictures",
    metadata,
    *_picture_key(),
    _required("path", Text),
    _required("attempt", Integer),
    _required("host", Text),
    Column("problem", Text),
    Column("detail", Text),
    Column("width", Integer),
    Column("height", Integer),
    Column("mean", Double),
    Column("peak", Double),
    Column("is_matte", Boolean),
    Column("signature", LargeBinary),
    _of_layer(),
)

# They are apart from the pictures, so that a comparison does not read them.
thumbnails = Table(
    "thumbnails", metadata, *_picture_key(), Column("jpeg", LargeBinary), _of_layer()
)

# The layers whose bad pictures are to be counted again, which happens off the dispatcher's loop.
uncounted_pictures = Table(
    "uncounted_pictures",
    metadata,
    _key("job_id", _ID),
    _key("layer_index", Integer),
    _required("changed_at", _TIME),
    _of_layer(),
)

picture_counts = Table(
    "picture_counts",
    metadata,
    _key("job_id", _ID),
    _key("layer_index", Integer),
    _required("bad", Integer),
    _of_layer(),
)

history = Table(
    "history",
    metadata,
    _key("number", BigInteger),
    _required("at", _TIME),
    _required("kind", Text),
    Column("user", Text),
    Column("job_id", _ID),
    Column("host", Text),
    _required("text", Text),
    Index("history_by_job", "job_id", "number"),
    Index("history_by_host", "host", "number"),
)

# A copy of a history entry for each target that has yet to be told of it, with its job as it was.
outbox = Table(
    "outbox",
    metadata,
    _key("target", Text),
    _key("number", BigInteger),
    _required("at", _TIME),
    _required("kind", Text),
    Column("user", Text),
    Column("job_id", _ID),
    Column("host", Text),
    _required("text", Text),
    Column("job", JSONB),
    _required("refusals", Integer),
)

receipts = Table(
    "receipts",
    metadata,
    _key("request_id", Text),
    _required("issued_at", _TIME),
    Column("job_id", _ID),
    _required("frames", Integer),
)

# What pruned attempts added to the view `usage_by_day`.
pruned_usage = Table(
    "pruned_usage",
    metadata,
    _key("show", Text),
    _key("owner", Text),
    _key("day", Date),
    *(Column(name, Double) for name in USAGE_HOURS),
    _key("provider", Text),  # empty for the farm's own hosts
)

# The log folders of pruned jobs, until their hosts have been told.
expired_logs = Table("expired_logs", metadata, _key("host", Text), _key("folder", Text))

# The folders that pruned jobs owned, until some host has been told.
expired_folders = Table("expired_folders", metadata, _key("owner", Text), _key("path", Text))

"""Lists attempts, and finds where each one's log is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import aggregate_order_by

from cuebot_py.core.jobs import Layer
from cuebot_py.store import tables as t
from cuebot_py.store.host_queries import list_hosts
from cuebot_py.store.queries import among, fetch, find_job
from cuebot_py.store.restore import from_row
from cuebot_py.store.rows import Row, flat
from cuefarm.errors import NotFound
from cuefarm.model.agent_messages import Readings, Usage
from cuefarm.model.records.frames import AttemptInfo
from cuefarm.values.units import MILLI


def _of_claims(column: str) -> sa.ScalarSelect[list[object]]:
    listed = sa.func.array_agg(aggregate_order_by(t.claims.c[column], t.claims.c.card_index))
    return sa.select(listed).where(t.claims.c.attempt_id == t.attempts.c.id).scalar_subquery()


_LATELY_PARKED = sa.cast(sa.extract("epoch", sa.func.now() - t.attempts.c.parked_at), sa.Double)
ATTEMPT_COLUMNS = (
    *t.attempts.c["id", "host", "exit_code", "reason", "started_at", "ended_at", "run_seconds"],
    *t.attempts.c["cpu_seconds", "max_memory_mib", "max_gpu_memory_mib", "flags"],
    *t.attempts.c["gpu_seconds", "gpu_joules", "gpu_time_source", "progress", "status"],
    t.attempts.c.parked_at.is_not(None).label("parked"),
    (t.attempts.c.parked_seconds + sa.func.greatest(_LATELY_PARKED, 0)).label("parked_seconds"),
    (t.attempts.c.log_root + "/" + t.attempts.c.log_name).label("log_path"),
    _of_claims("card_uuid").label("gpus"),
    _of_claims("card_index").label("gpu_indices"),
)
_ATTEMPTS = sa.select(
    *ATTEMPT_COLUMNS,
    *t.attempts.c["job_id", "frame", "number", "millicores", "memory_mib", "outcome", "parameters"],
    t.jobs.c.name.label("job"),
    t.layers.c.name.label("layer"),
).select_from(t.attempts.join(t.layers).join(t.jobs))


@dataclass(frozen=True, slots=True)
class LogPlace:
    """Where an attempt's log is, and what is needed to read it from its host."""

    host: str
    owner: str
    log_root: str
    present_log_root: str
    """The host's log root now, where `log_root` is the one that the attempt started with."""
    log_name: str
    ended: bool
    log_tail: str | None


def with_usage(row: Row, readings: Mapping[str, Readings]) -> Row:
    """Completes a row of `ATTEMPT_COLUMNS`, giving a running attempt its host's latest figures."""
    row |= {key: row[key] or () for key in ("gpus", "gpu_indices", "flags")}
    row["parked"] = bool(row["parked"])
    of_host = None if row["ended_at"] else readings.get(row["host"])
    usage = of_host and of_host.attempts.get(row["id"])
    row = row | flat(usage) if usage else row
    times = Usage(row["run_seconds"], gpu_seconds=row["gpu_seconds"])
    return row | {"gpu_duty": times.gpu_duty(len(row["gpus"]))}


def attempts_at(
    connection: sa.Connection,
    selected: Mapping[Layer, Sequence[int]],
    readings: Mapping[str, Readings],
) -> list[AttemptInfo]:
    """Lists every attempt of the frames at these positions of each layer."""
    rows = []
    for layer, positions in selected.items():
        query = _ATTEMPTS.where(
            t.attempts.c.job_id == layer.job.id, t.attempts.c.layer_index == layer.index
        )
        if len(positions) < len(layer.chunks):
            query = query.where(among(t.attempts.c.frame, [*map(layer.chunks.number, positions)]))
        rows += fetch(connection, query.order_by(*t.attempts.c["position", "number"]))
    return [_attempt(row, readings) for row in rows]


def attempts_on(
    connection: sa.Connection, host: str, ended: int, readings: Mapping[str, Readings]
) -> list[AttemptInfo]:
    """Lists a host's open attempts and the last `ended` that have ended, oldest first."""
    query = _ATTEMPTS.where(t.attempts.c.host == list_hosts(connection, host)[0].name)
    end = t.attempts.c.ended_at
    rows = fetch(connection, query.where(end.is_(None)))
    rows += fetch(connection, query.where(end.is_not(None)).order_by(end.desc()).limit(ended))
    return [_attempt(row, readings) for row in sorted(rows, key=lambda row: row["started_at"])]


def find_log(
    connection: sa.Connection, id_or_name: str, layer: str, frame: int, attempt: int
) -> LogPlace:
    query = (
        sa.select(t.attempts, t.attempts.c.ended_at.is_not(None).label("ended"))
        .add_columns(t.hosts.c.log_root.label("present_log_root"), t.jobs.c.owner)
        .select_from(t.attempts.join(t.layers).join(t.jobs).join(t.hosts))
        .where(t.attempts.c.job_id == find_job(connection, id_or_name), t.layers.c.name == layer)
        .where(t.attempts.c.frame == frame, t.attempts.c.number == attempt)
    )
    for row in fetch(connection, query):
        return from_row(LogPlace, row)
    raise NotFound(f"Frame {frame} of layer {layer!r} has had no attempt {attempt}.")


def _attempt(row: Row, readings: Mapping[str, Readings]) -> AttemptInfo:
    derived = {"cores": row["millicores"] / MILLI, "parameters": row["parameters"] or {}}
    return from_row(AttemptInfo, with_usage(row, readings) | derived)

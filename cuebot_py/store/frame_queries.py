"""Listings of a job's frames, most of which may have no row, and where an attempt's log is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import aggregate_order_by

from cuebot_py.core.jobs import Layer
from cuebot_py.store import tables as t
from cuebot_py.store.queries import fetch, find_job, job_rows
from cuebot_py.store.restore import from_row, jobs_from
from cuebot_py.store.rows import Row
from cuefarm.errors import NotFound
from cuefarm.link import Readings
from cuefarm.ranges import FrameRange
from cuefarm.records import FrameInfo


@dataclass(frozen=True, slots=True)
class LogPlace:
    host: str
    log_root: str
    present_log_root: str
    log_name: str
    ended: bool
    log_tail: str | None


def list_frames(
    connection: sa.Connection,
    id_or_name: str,
    layer_name: str | None,
    frames: FrameRange | None,
    readings: Mapping[str, Readings],
) -> Iterator[FrameInfo]:
    """Everything is read before this returns. The records are made as they are asked for."""
    job_id = find_job(connection, id_or_name)
    job = jobs_from(job_rows(connection, [job_id], frames=False))[job_id]
    selected: Mapping[Layer, Sequence[int]]
    if frames is None:
        selected = {layer: range(len(layer.chunks)) for layer in job.layers_named(layer_name)}
    else:
        selected = job.positions(layer_name, frames)
    rows = {layer: _touched(connection, layer, selected[layer]) for layer in selected}
    return (
        _frame(layer, position, rows[layer].get(position), readings)
        for layer, positions in selected.items()
        for position in positions
    )


def find_log(
    connection: sa.Connection, id_or_name: str, layer: str, frame: int, attempt: int
) -> LogPlace:
    query = (
        sa.select(t.attempts, t.attempts.c.ended_at.is_not(None).label("ended"))
        .add_columns(t.hosts.c.log_root.label("present_log_root"))
        .select_from(t.attempts.join(t.layers).join(t.hosts))
        .where(t.attempts.c.job_id == find_job(connection, id_or_name), t.layers.c.name == layer)
        .where(t.attempts.c.frame == frame, t.attempts.c.number == attempt)
    )
    for row in fetch(connection, query):
        return from_row(LogPlace, row)
    raise NotFound(f"Frame {frame} of layer {layer!r} has had no attempt {attempt}.")


def _touched(connection: sa.Connection, layer: Layer, positions: Sequence[int]) -> dict[int, Row]:
    """The frames that have a row, each with its latest attempt."""
    same_frame = (t.attempts.c[key] == t.frames.c[key] for key in t.frames.primary_key.c.keys())  # noqa: SIM118
    latest = sa.and_(*same_frame, t.attempts.c.number == t.frames.c.attempts)
    query = (
        sa.select(
            *t.frames.c["position", "state", "attempts"],
            *t.attempts.c["id", "host", "exit_code", "reason", "started_at", "run_seconds"],
            *t.attempts.c["cpu_seconds", "max_memory_mib", "max_gpu_memory_mib", "flags"],
            (t.attempts.c.log_root + "/" + t.attempts.c.log_name).label("log_path"),
            _of_claims("card_uuid").label("gpus"),
            _of_claims("card_index").label("gpu_indices"),
        )
        .select_from(t.frames.outerjoin(t.attempts, latest))
        .where(t.frames.c.job_id == layer.job.id, t.frames.c.layer_index == layer.index)
        .where(t.frames.c.position.between(positions[0], positions[-1]))
    )
    return {row["position"]: row for row in fetch(connection, query)}


def _of_claims(column: str) -> sa.ScalarSelect[list[object]]:
    listed = sa.func.array_agg(aggregate_order_by(t.claims.c[column], t.claims.c.card_index))
    return sa.select(listed).where(t.claims.c.attempt_id == t.attempts.c.id).scalar_subquery()


def _frame(
    layer: Layer, position: int, row: Row | None, readings: Mapping[str, Readings]
) -> FrameInfo:
    numbers = layer.chunks[position]
    name, chunk = layer.spec.name, str(FrameRange.of(numbers))
    if row is None:
        return FrameInfo(name, numbers[0], chunk, layer.untouched.word)
    row |= {"layer": name, "frame": numbers[0], "chunk": chunk}
    row |= {key: row[key] or () for key in ("gpus", "gpu_indices", "flags")}
    of_host = readings.get(row["host"]) if row["state"] == "running" else None
    if usage := of_host and of_host.attempts.get(row["id"]):
        row |= asdict(usage)
    return from_row(FrameInfo, row)

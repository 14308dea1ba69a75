"""Listings of a job's frames, most of which may have no row, of its failures, and of its logs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import aggregate_order_by

from cuebot_py.core.causes import KILLED, cause_of, common_text, group_id, pattern_of
from cuebot_py.core.jobs import FrameState, Layer
from cuebot_py.store import tables as t
from cuebot_py.store.queries import fetch, find_job, job_rows
from cuebot_py.store.restore import from_row, jobs_from
from cuebot_py.store.rows import Row
from cuefarm.errors import NotFound
from cuefarm.link import Readings
from cuefarm.ranges import FrameRange
from cuefarm.records import Failure, FrameInfo

_LATEST = sa.and_(
    *(t.attempts.c[key.name] == key for key in t.frames.primary_key),
    t.attempts.c.number == t.frames.c.attempts,
)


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
    job_id: str,
    layer_name: str | None,
    frames: FrameRange | None,
    readings: Mapping[str, Readings],
    states: Sequence[bytes] | None,
) -> Iterator[FrameInfo]:
    """Everything is read before this returns. The records are made as they are asked for.

    `states` has each layer's, if the job is in memory. Only they say which frames depend.
    """
    job = jobs_from(job_rows(connection, [job_id], frames=False))[job_id]
    selected: Mapping[Layer, Sequence[int]]
    if frames is None:
        selected = {layer: range(len(layer.chunks)) for layer in job.layers_named(layer_name)}
    else:
        selected = job.positions(layer_name, frames)
    rows = {layer: _touched(connection, layer, selected[layer]) for layer in selected}

    def record(layer: Layer, position: int) -> FrameInfo:
        frame = _frame(layer, position, rows[layer].get(position), readings)
        held_back = (
            states[layer.index][position] >= FrameState.DEPEND if states else job.finished_at
        )
        return replace(frame, state="depend") if frame.state == "waiting" and held_back else frame

    return (record(layer, each) for layer, positions in selected.items() for each in positions)


def list_failures(connection: sa.Connection, id_or_name: str) -> list[Failure]:
    job_id = find_job(connection, id_or_name)
    job = jobs_from(job_rows(connection, [job_id]))[job_id]
    query = (
        sa.select(*t.attempts.c["layer_index", "position", "exit_code", "reason", "log_tail"])
        .select_from(t.frames.join(t.attempts, _LATEST))
        .where(t.frames.c.job_id == job_id, t.frames.c.state == "dead", t.frames.c.failures > 0)
    )
    died = {(index, position): end for index, position, *end in connection.execute(query)}
    groups: dict[tuple[Layer, int | None, str], dict[int, str]] = defaultdict(dict)
    for layer in job.layers:
        for position in (n for n, state in enumerate(layer.states) if state == FrameState.DEAD):
            end = died.get((layer.index, position))
            cause = cause_of(*end) if end else KILLED
            groups[layer, end[0] if end else None, pattern_of(cause)][
                layer.chunks.number(position)
            ] = cause
    failures = [
        Failure(
            id=group_id(exit_code, pattern),
            layer=layer.spec.name,
            count=len(causes),
            frames=str(FrameRange.of(causes)),
            cause=common_text(causes.values()),
            exit_code=exit_code,
        )
        for (layer, exit_code, pattern), causes in groups.items()
    ]
    return sorted(failures, key=lambda failure: -failure.count)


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
    query = (
        sa.select(
            *t.frames.c["position", "state", "attempts"],
            *t.attempts.c["id", "host", "exit_code", "reason", "started_at", "run_seconds"],
            *t.attempts.c["cpu_seconds", "max_memory_mib", "max_gpu_memory_mib", "flags"],
            (t.attempts.c.log_root + "/" + t.attempts.c.log_name).label("log_path"),
            _of_claims("card_uuid").label("gpus"),
            _of_claims("card_index").label("gpu_indices"),
        )
        .select_from(t.frames.outerjoin(t.attempts, _LATEST))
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

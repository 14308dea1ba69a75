"""Lists a job's layers, its failures, and its frames, most of which may have no row."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import aggregate_order_by

from cuebot_py.core.card_lesson_text import lessons_text
from cuebot_py.core.causes import KILLED, cause_of, common_text, group_id, pattern_of
from cuebot_py.core.decisions import UNDECIDED, Decisions
from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.core.launches import outputs_of
from cuebot_py.store import tables as t
from cuebot_py.store.attempt_queries import ATTEMPT_COLUMNS, with_usage
from cuebot_py.store.queries import among, fetch, find_job, job_rows, needs_row
from cuebot_py.store.restore import decisions_from, from_row, jobs_from, lessons_from
from cuebot_py.store.rows import Row
from cuefarm.errors import pruned
from cuefarm.model.agent_messages import Readings
from cuefarm.model.needs import AUTO_SHARE, Needs
from cuefarm.model.records.frames import Failure, FrameInfo, Output
from cuefarm.model.records.jobs import FRAME_STATES, JobDetails, LayerDetails, LayerInfo
from cuefarm.model.spec import LINUX
from cuefarm.values.paths import joined
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import whole_units

Selection = Mapping[Layer, Sequence[int]]
"""The positions of the chosen frames in each layer."""

_NO_ATTEMPT = dict.fromkeys(column.name for column in ATTEMPT_COLUMNS)
_LATEST = sa.and_(
    *(t.attempts.c[key.name] == key for key in t.frames.primary_key),
    t.attempts.c.number == t.frames.c.attempts,
)


def load_job(connection: sa.Connection, job_id: str) -> Job:
    """Loads a job without the states of its frames."""
    if job := jobs_from(job_rows(connection, [job_id], frames=False)).get(job_id):
        return job
    raise pruned(job_id)


def select_frames(
    connection: sa.Connection, id_or_name: str, layer_name: str | None, frames: FrameRange | None
) -> Selection:
    job = load_job(connection, find_job(connection, id_or_name))
    if frames is None:
        return {layer: range(len(layer.chunks)) for layer in job.layers_named(layer_name)}
    return {layer: each.tolist() for layer, each in job.positions(layer_name, frames).items()}


def list_layers(connection: sa.Connection, job_id: str) -> list[LayerInfo]:
    shown = (each for each in t.layers.c if each.name not in ("openjd", "tasks", "dropped"))
    query = sa.select(*shown, *t.layer_progress.c["paused", "parked", "counts", "lessons"])
    query = query.join_from(t.layers, t.layer_progress).where(t.layers.c.job_id == job_id)
    return list(map(_layer, fetch(connection, query.order_by(t.layers.c.layer_index))))


def job_details(connection: sa.Connection, job_id: str, with_values: bool) -> JobDetails:
    """Returns what listings leave out of a job. Its variables may be secrets."""

    def with_env(row: Row) -> Row:
        return row if with_values else row | {"env": dict.fromkeys(row["env"], "")}

    jobs = fetch(connection, sa.select(*t.jobs.c["cwd", "env"]).where(t.jobs.c.id == job_id))
    if not jobs:
        raise pruned(job_id)
    query = sa.select(*(t.layers.c[field.name] for field in fields(LayerDetails)))
    query = query.where(t.layers.c.job_id == job_id).order_by(t.layers.c.layer_index)
    layers = tuple(from_row(LayerDetails, with_env(row)) for row in fetch(connection, query))
    return JobDetails(**with_env(jobs[0]), env_hidden=not with_values, layers=layers)


def frames_at(
    connection: sa.Connection,
    selected: Selection,
    readings: Mapping[str, Readings],
    states: Sequence[bytes] | None,
) -> Iterator[FrameInfo]:
    """Lists the selected frames.

    Everything is read before this returns, and the records are made as they are asked for.

    `states` has each layer's frame states, if the job is in memory. Only they say which frames
    depend.
    """
    rows = {layer: _touched(connection, layer, selected[layer]) for layer in selected}
    decisions = _decisions(connection, selected)
    if states and not _have_lengths_of(selected, states):
        states = None
    for layer, its_own in decisions.items():
        if len(its_own.states) != len(layer.chunks):  # they were edited since they were selected
            decisions[layer] = Decisions()

    def record(layer: Layer, position: int) -> FrameInfo:
        frame = _frame(layer, position, rows[layer].get(position), decisions[layer], readings)
        blocked = (
            states[layer.index][position] >= FrameState.DEPEND if states else layer.job.finished_at
        )
        return replace(frame, state="depend") if frame.state == "waiting" and blocked else frame

    return (record(layer, each) for layer, positions in selected.items() for each in positions)


def range_edits(connection: sa.Connection, job_id: str) -> int:
    """Counts the edits that have changed which frames a job has."""
    edits = sa.select(sa.func.sum(t.layers.c.range_edits)).where(t.layers.c.job_id == job_id)
    return connection.scalar(edits) or 0


def _have_lengths_of(layers: Iterable[Layer], states: Sequence[bytes]) -> bool:
    """Returns whether the states in memory suit saved layers, as they do not during an edit."""
    return all(len(states[layer.index]) == len(layer.chunks) for layer in layers)


def present_states(
    connection: sa.Connection, layers: Collection[Layer], in_memory: Sequence[bytes] | None
) -> Sequence[bytes]:
    """Returns the frame states of these layers' job: those in memory if they suit the layers."""
    if in_memory and _have_lengths_of(layers, in_memory):
        return in_memory
    return stored_states(connection, next(iter(layers)).job.id)


def stored_states(connection: sa.Connection, job_id: str) -> list[bytes]:
    """Returns each layer's frame states as they are stored, one byte for each frame.

    In a finished job, whatever still waits is blocked by a dependency.
    """
    job = load_job(connection, job_id)
    waiting = bytes([FrameState.DEPEND if job.finished_at else FrameState.WAITING])
    states = _stored_states(connection, job, _decisions(connection, job.layers))
    return [bytes(each).replace(bytes([FrameState.WAITING]), waiting) for each in states]


def attempted(connection: sa.Connection, job_id: str) -> list[tuple[int, int]]:
    """Returns the layer's index and the position of each frame that has run."""
    positions = sa.func.array_agg(aggregate_order_by(t.frames.c.position, t.frames.c.position))
    query = (
        sa.select(t.frames.c.layer_index, positions)
        .where(t.frames.c.job_id == job_id, t.frames.c.attempts > 0)
        .group_by(t.frames.c.layer_index)
        .order_by(t.frames.c.layer_index)
    )
    return [(index, each) for index, listed in connection.execute(query) for each in listed]


def outputs_at(selected: Selection) -> Iterator[Output]:
    for layer, positions in selected.items():
        for position in positions if layer.spec.outputs else ():
            for path, frame in outputs_of(layer, position).items():
                yield Output(layer.spec.name, frame, joined(layer.job.spec.cwd, path))


def list_failures(connection: sa.Connection, id_or_name: str) -> list[Failure]:
    """Groups a job's dead frames by layer, exit code and cause, the largest group first."""
    job = load_job(connection, find_job(connection, id_or_name))
    decisions, frames = _decisions(connection, job.layers), t.frames.c
    query = (
        sa.select(*frames["layer_index", "position", "decisions"])
        .add_columns(*t.attempts.c["exit_code", "reason", "log_tail"])
        .select_from(t.frames.join(t.attempts, _LATEST))
        .where(frames.job_id == job.id, frames.state == "dead", frames.failures > 0)
        .order_by(frames.layer_index, frames.position)
    )
    states = _stored_states(connection, job, decisions)
    killed = [np.frombuffer(each, np.uint8) == FrameState.DEAD for each in states]
    groups: dict[tuple[Layer, int | None, str], dict[int, str]] = defaultdict(dict)
    for row in fetch(connection, query):
        layer, position = job.layers[row["layer_index"]], row["position"]
        if not decisions[layer].overrides(position, row["decisions"]):
            killed[layer.index][position] = False
            cause = cause_of(row["exit_code"], row["reason"], row["log_tail"])
            groups[layer, row["exit_code"], pattern_of(cause)][layer.chunks.number(position)] = (
                cause
            )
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
    for layer, mask in zip(job.layers, killed, strict=True):
        if mask.any():
            numbers = FrameRange(array("q", layer.chunks.numbers()[mask].tobytes()))
            id, name = group_id(None, pattern_of(KILLED)), layer.spec.name
            failures.append(
                Failure(
                    id=id,
                    layer=name,
                    count=len(numbers),
                    frames=str(numbers),
                    cause=KILLED,
                    exit_code=None,
                )
            )
    places = {layer.spec.name: layer.index for layer in job.layers}
    return sorted(failures, key=lambda failure: (-failure.count, places[failure.layer]))


def _decisions(connection: sa.Connection, layers: Collection[Layer]) -> dict[Layer, Decisions]:
    """Reads the decisions about some layers of one job."""
    by_index, found = {layer.index: layer for layer in layers}, defaultdict(Decisions)
    for job_id in {layer.job.id for layer in layers}:
        theirs = t.decisions.c.job_id == job_id, among(t.decisions.c.layer_index, by_index)
        for row in fetch(connection, t.decisions.select().where(*theirs)):
            found[by_index[row["layer_index"]]] = decisions_from(row)
    return found


def _stored_states(
    connection: sa.Connection, job: Job, decisions: Mapping[Layer, Decisions]
) -> list[bytearray]:
    """Does for whole arrays what `jobs_from` does frame by frame."""
    states = [
        decisions[x].states.copy() or bytearray([UNDECIDED]) * len(x.chunks) for x in job.layers
    ]
    columns = t.frames.c.layer_index, t.frames.c.state, t.frames.c.decisions
    query = sa.select(*columns, sa.func.array_agg(t.frames.c.position)).group_by(*columns)
    for index, word, count, listed in connection.execute(query.where(t.frames.c.job_id == job.id)):
        positions = decisions[job.layers[index]].not_overridden(np.array(listed), count)
        np.frombuffer(states[index], np.uint8)[positions] = FrameState.of(word)
    return [each.replace(bytes([UNDECIDED]), bytes([FrameState.WAITING])) for each in states]


def _layer(row: Row) -> LayerInfo:
    lessons = lessons_from(row["lessons"])
    derived = {
        "range": row["frames"],
        "on_lost": "hold" if row["hold_if_lost"] else "requeue",
        "os": row["os"] or LINUX,
        "parkable": not row["never_park"],
        "frames": {state: row["counts"].get(state, 0) for state in FRAME_STATES},
        "mean_seconds": lessons.success_seconds / lessons.successes if lessons.successes else None,
        "learned_memory_mib": lessons.memory_mib or None,
        "gpu_lessons": None,
    }
    if row["gpu_milli"] == AUTO_SHARE:
        least_mib = max(row["gpu_memory_mib"] or 0, lessons.gpu_memory_mib)
        shares = (each.gpu_milli for each in lessons.cards.values() if each.tenants > 1)
        derived["gpu_share"] = whole_units(min(shares, default=None))
        derived["gpu_lessons"] = lessons_text(lessons, least_mib)
    return from_row(LayerInfo, row | needs_row(from_row(Needs, row)) | derived)


def _touched(connection: sa.Connection, layer: Layer, positions: Sequence[int]) -> dict[int, Row]:
    """Returns the rows of those frames that have one, by position, each with its latest attempt."""
    frames, latest = (
        t.frames.select().where(*of_layer(t.frames, layer)),
        of_layer(t.attempts, layer),
    )
    if len(positions) < len(layer.chunks):
        frames = frames.where(among(t.frames.c.position, positions))
        # Attempts are indexed by their frame's number.
        latest.append(among(t.attempts.c.frame, [*map(layer.chunks.number, positions)]))
    rows = {row["position"]: row | _NO_ATTEMPT for row in fetch(connection, frames)}
    columns = *t.attempts.c["position", "number"], *ATTEMPT_COLUMNS
    for attempt in fetch(connection, sa.select(*columns).where(*latest)):
        if (row := rows.get(attempt["position"])) and attempt["number"] == row["attempts"]:
            row |= attempt
    return rows


def of_layer(table: sa.Table, layer: Layer) -> list[sa.ColumnElement[bool]]:
    return [table.c.job_id == layer.job.id, table.c.layer_index == layer.index]


def _frame(
    layer: Layer,
    position: int,
    row: Row | None,
    decisions: Decisions,
    readings: Mapping[str, Readings],
) -> FrameInfo:
    numbers = layer.chunks[position]
    name, chunk = layer.spec.name, str(FrameRange.of(numbers) if numbers[1:] else numbers[0])
    state = row["state"] if row else "waiting"
    if decisions.overrides(position, row["decisions"] if row else -1):
        state = FrameState(decisions.states[position]).word
    parameters = layer.parameters_at(position)
    if row is None:
        return FrameInfo(name, numbers[0], chunk, state, parameters=parameters)
    row |= {"layer": name, "frame": numbers[0], "chunk": chunk, "state": state}
    row["parameters"] = parameters
    return from_row(FrameInfo, with_usage(row, readings))

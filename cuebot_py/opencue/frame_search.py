"""Which of a job's frames a search means, in OpenCue's order, and their messages."""

import heapq
import itertools
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from cuebot_py.core.jobs import FrameState, Layer
from cuebot_py.opencue.calls import Fields
from cuebot_py.opencue.layers import Part
from cuebot_py.opencue.searches import bookings_of
from cuebot_py.opencue.units import epoch, kib, resource
from cuebot_py.store import frame_queries
from cuebot_py.store.rows import Row
from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import Readings
from cuefarm.model.records.frames import FrameInfo
from cuefarm.opencue.names import frame_name, part_id
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import MILLI

_KIB_PER_GIB = 1 << 20
_PORTION = 1000
_NEVER_RAN = -1
_SIGNALLED = 128


class Live(NamedTuple):
    """What the dispatcher has in memory of one job."""

    readings: Mapping[str, Readings]
    states: Sequence[bytes] | None


def search(
    connection: sa.Connection, job_id: str, criteria: Any, live: Live, layer: str | None = None
) -> Iterator[Part]:
    """Yields the frames that match, by their place in their layer, and then by layer."""
    job = frame_queries.load_job(connection, job_id)
    states = live.states or frame_queries.stored_states(connection, job_id)
    known = criteria.states.DESCRIPTOR.fields_by_name["frame_states"].enum_type.values_by_number
    words = {known[number].name for number in criteria.states.frame_states if number in known}
    codes = {state for state in FrameState if not words or state_word(state.word) in words}
    numbers = FrameRange.parse(criteria.frame_range) if criteria.frame_range else None
    ids, names = set(criteria.ids), set(criteria.frames)

    def is_named(each: Layer, position: int) -> bool:
        return (not ids or part_id(job_id, each.index, position) in ids) and (
            not names or frame_name(each.chunks.number(position), each.spec.name) in names
        )

    def matches(each: Layer) -> Iterator[tuple[int, int, int, int]]:
        """Yields the layer's frames in their order, so that no millions need to be sorted."""
        places = _places(each)
        wanted = each.chunks.containing(numbers).tolist() if numbers else places
        if numbers and not isinstance(places, range):
            wanted = filter(set(wanted).__contains__, places)
        for position in wanted:
            if states[each.index][position] in codes and is_named(each, position):
                yield places[position], each.turn, each.index, position

    named = (
        x for x in job.layers_named(layer) if not criteria.layers or x.spec.name in criteria.layers
    )
    found = heapq.merge(*map(matches, named))
    parts = (Part(job.layers[index], position) for *_, index, position in found)
    if not (criteria.memory_range or criteria.duration_range or criteria.change_date):
        yield from parts
        return
    while portion := list(itertools.islice(parts, _PORTION)):
        frames = messages(connection, portion, live)
        yield from itertools.compress(portion, (_within(frame, criteria) for frame in frames))


def by_layer(parts: Sequence[Part]) -> dict[Layer, list[int]]:
    positions = defaultdict(list)
    for layer, position in parts:
        positions[layer].append(position or 0)
    return positions


def messages(connection: sa.Connection, parts: Sequence[Part], live: Live) -> list[Fields]:
    made = {}
    for layer, positions in by_layer(parts).items():
        frames = list(frame_queries.frames_at(connection, {layer: positions}, *live))
        ran = [frame.frame for frame in frames if frame.attempts]
        bookings = bookings_of(connection, layer.job.id, layer.index, ran)
        places = _places(layer)
        for position, frame in zip(positions, frames, strict=True):
            fields = _frame(layer, position, frame, bookings.get(frame.frame))
            made[layer, position] = fields | {"dispatch_order": places[position]}
    return [made[layer, position or 0] for layer, position in parts]


def state_word(state: str) -> str:
    return "RUNNING" if state == "held" else state.upper()


def _places(layer: Layer) -> Mapping[int, int] | range:
    """Returns each position's place in the order in which the layer's frames start."""
    if not layer.first.size and layer.spec.order == "forward":
        return range(len(layer.chunks))
    return {position: place for place, position in enumerate(layer.starting_order())}


def _frame(layer: Layer, position: int, frame: FrameInfo, booking: Row | None) -> Fields:
    code = _NEVER_RAN if frame.exit_code is None else frame.exit_code
    fields: Fields = {
        "id": part_id(layer.job.id, layer.index, position),
        "name": frame_name(frame.frame, frame.layer),
        "layer_name": frame.layer,
        "number": frame.frame,
        "state": state_word(frame.state),
        "retry_count": max(frame.attempts - 1, 0),
        "exit_status": _SIGNALLED - code if frame.exit_code and code < 0 else code,
        "submission_time": epoch(layer.job.submitted_at),
    }
    if not booking:
        return fields
    cores, seconds = booking["millicores"] / MILLI, frame.run_seconds or 0
    return fields | {
        "start_time": epoch(frame.started_at),
        "stop_time": epoch(booking["ended_at"]),
        "last_resource": resource(frame.host or "", cores, len(frame.gpus)),
        "reserved_memory": kib(booking["memory_mib"]),
        "reserved_gpu_memory": kib(layer.spec.gpu_memory_mib),
        "max_rss": kib(frame.max_memory_mib),
        "used_memory": kib(frame.max_memory_mib),
        "max_gpu_memory": kib(frame.max_gpu_memory_mib),
        "used_gpu_memory": kib(frame.max_gpu_memory_mib),
        "total_core_time": round(seconds * cores),
        "total_gpu_time": round(seconds * len(frame.gpus)),
    }


def _within(frame: Fields, criteria: Any) -> bool:
    start, stop = frame.get("start_time", 0), frame.get("stop_time", 0)
    hours = ((stop or time.time()) - start) / 3600 if start else 0
    return (
        _is_in(frame.get("max_rss", 0) / _KIB_PER_GIB, criteria.memory_range, "memory_range")
        and _is_in(hours, criteria.duration_range, "duration_range")
        and max(start, stop, frame["submission_time"]) >= criteria.change_date
    )


def _is_in(value: float, text: str, field: str) -> bool:
    number = r"(\d{1,12}(?:\.\d{0,9})?)"
    if not (match := re.fullmatch(rf"{number}(?:-{number})?", text.strip() or "0", re.ASCII)):
        raise InvalidInput(f"{field} {text!r} is not valid. Write it like 2-8, or 2 for at least.")
    return float(match[1]) <= value <= float(match[2] or "inf")

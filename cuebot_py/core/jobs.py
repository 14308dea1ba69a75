"""Jobs, layers, frames and attempts.

A frame is one byte in its layer until it runs. Only then does it get a `Tries`, and a row in the
database.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from cuebot_py.core.card_lessons import CardLesson
from cuebot_py.core.chunks import Chunks, Positions
from cuebot_py.core.decisions import Decisions, Mask
from cuebot_py.core.hosts import Amount, Booking, Host
from cuebot_py.core.parking_state import NEVER_PARKED, Parking
from cuefarm.errors import NotFound, suggestion
from cuefarm.model.agent_messages import Result
from cuefarm.model.needs import AUTO_SHARE, DEFAULT_MEMORY_MIB
from cuefarm.model.records.jobs import SHORT_ID, JobInfo
from cuefarm.model.spec import MAX_LAYERS, DependencySpec, JobSpec, LayerSpec
from cuefarm.opencue.names import log_folder
from cuefarm.values.ranges import FrameRange

Codes = NDArray[np.uint8]
"""A byte for each frame of a layer."""

_FRAMES_TRIED_FOR_A_HOST = 50
_FEW = 2000
"""Fewer frames than this are counted sooner without numpy."""
_NO_POSITIONS = np.zeros(0, np.int64)


class FrameState(IntEnum):
    """The state of a frame, as the one byte that its layer keeps for it."""

    WAITING = 0
    RUNNING = 1
    SUCCEEDED = 2
    DEAD = 3
    EATEN = 4
    HELD = 5
    """Its attempt is still open, on a host that is down, or was lost and must not be repeated."""
    # These two are worked out from the rules, and are stored as WAITING.
    DEPEND = 6
    STRANDED = 7
    """All that it still depends on is dead, or stranded too."""

    @functools.cached_property
    def word(self) -> str:
        return "depend" if self is FrameState.STRANDED else self.name.lower()

    @functools.cached_property
    def stored(self) -> str:
        return "waiting" if self in UNSTARTED else self.word

    @classmethod
    def of(cls, word: str) -> "FrameState":
        return cls[word.upper()]


UNSTARTED = frozenset({FrameState.WAITING, FrameState.DEPEND, FrameState.STRANDED})
_STATES = tuple(FrameState)
_UNFINISHED = FrameState.RUNNING, FrameState.WAITING, FrameState.DEPEND, FrameState.HELD


def by_state(value: Callable[[FrameState], int]) -> bytes:
    """Returns a table with which `translate` turns each state into its value."""
    return bytes(map(value, _STATES)).ljust(256, b"\0")


@dataclass(slots=True)
class Tries:
    """The counts of one frame's attempts, which decide whether it runs again."""

    attempts: int = 0
    failures: int = 0
    """The failures since it was submitted or last retried by hand. `losses` counts alike."""
    losses: int = 0
    failed_on: str | None = None
    """The host of its last failure."""
    decisions: int = 0
    """How many decisions its layer had had when this last changed."""


@dataclass(slots=True)
class Lessons:
    """What a layer's finished attempts have shown."""

    memory_mib: int = 0
    gpu_memory_mib: int = 0
    """The least that its frames now book, whatever it states."""
    outgrew_sharing: bool = False
    successes: int = 0
    success_seconds: float = 0
    cards: dict[str, CardLesson] = field(default_factory=dict)
    """By the model of card."""
    cannot_park: str | None = None
    """What went wrong when one of its frames was parked, so that no other is tried."""


class Layer:
    """One command over a range of frames, with the state of each.

    A frame is known by its position in the layer, which is not its number.
    """

    __slots__ = (
        "_first_states", "chunks", "counts", "decisions", "dropped", "first", "index", "is_in_loop",
        "job", "lessons", "parked", "paused", "range_edits", "rank", "refusals", "running", "spec",
        "states", "succeeded_on", "tries", "turn", "waiting_since",
    )  # fmt: skip

    def __init__(self, job: "Job", index: int, spec: LayerSpec, frames: FrameRange) -> None:
        self.job = job
        self.index = index
        self.rank = index
        """Its place in the order in which a change is passed on through the job's rules."""
        self.is_in_loop = False
        self.chunks = Chunks(spec, frames)
        self.spec = spec
        self.first = self.first_of(spec)
        self.paused = False
        self.parked = False
        self.waiting_since: datetime | None = None
        """When its wait for a host began. The scheduler notes it, for the next dispatcher."""
        self.lessons = Lessons()
        self.states = bytearray(len(self.chunks))
        self.counts = dict.fromkeys(_STATES, 0)
        self._count(FrameState.WAITING, len(self.chunks))
        self.tries: dict[int, Tries] = {}
        self.range_edits = 0
        self.dropped: dict[int, int] = {}
        """How many attempts each frame had had that an edit took out, by its number."""
        self.decisions = Decisions()
        self.running: dict[int, Attempt] = {}
        self.refusals: dict[str, str] = {}
        """By host, why it lately refused a frame. Not stored: the host would say it again."""
        self.succeeded_on: set[str] = set()
        """The hosts on which a frame has succeeded. They are not stored either."""

    def first_of(self, spec: LayerSpec) -> Positions:
        """Returns the positions that this spec starts before the others."""
        return (
            self.chunks.in_order_of(FrameRange.parse(spec.first)) if spec.first else _NO_POSITIONS
        )

    def respecify(self, spec: LayerSpec, first: Positions) -> None:
        self.spec = spec
        leader = self.job.layers_named(spec.group)[0] if spec.group else self
        self.turn = (spec.turn or leader.index + 1) * MAX_LAYERS + self.index
        """Its place among the job's layers. The lower goes first, and no two are equal."""
        self.first = first
        self._first_states: bytearray | None = None
        """The states of `first`, as last seen. It is dropped when a frame may wait again."""

    @property
    def alternates(self) -> bool:
        """Whether it goes frame by frame with the rest of its group, which would close a slot."""
        return self.spec.group is not None and not self.spec.runs_in_slots

    @property
    def place_in_line(self) -> tuple[int, int, int]:
        """Its sort key among the job's waiting layers of one shape.

        A group's layers keep level, so that what waits for each frame of them all can follow.
        """
        unstarted = self.counts[FrameState.WAITING] + self.counts[FrameState.DEPEND]
        started = len(self.states) - unstarted if self.alternates else 0
        return self.turn // MAX_LAYERS, started, self.index

    @property
    def has_auto_share(self) -> bool:
        return self.spec.gpu_milli == AUTO_SHARE

    @property
    def least_memory_mib(self) -> int:
        """What each frame needs of its host's memory, as it states or has turned out to."""
        return max(self.spec.memory_mib or DEFAULT_MEMORY_MIB, self.lessons.memory_mib)

    @property
    def least_gpu_memory_mib(self) -> int:
        """What each frame needs of a card, as it states or has turned out to."""
        return max(self.spec.gpu_memory_mib or 0, self.lessons.gpu_memory_mib)

    @property
    def codes(self) -> Codes:
        """The frames' states, as an array that shares their memory."""
        return np.frombuffer(self.states, np.uint8)

    @property
    def is_halted(self) -> bool:
        return self.paused or self.parked or self.job.paused or self.job.is_early

    @property
    def wants_hosts(self) -> bool:
        return self.counts[FrameState.WAITING] > 0 and not self.is_halted

    def parameters_at(self, position: int) -> dict[str, str]:
        """Returns a frame's parameters, which only a task of Open Job Description has."""
        return self.spec.tasks.at(position) if self.spec.tasks else {}

    def state(self, position: int) -> FrameState:
        return _STATES[self.states[position]]

    def next_waiting(self, host: str | None = None) -> int:
        """Returns the position to start next, passing over frames that last failed on `host`.

        If only such frames wait, it returns the first of them.
        """
        first = self._first_waiting()
        if host is None or first not in self.tries:
            return first
        for position in itertools.islice(self._waiting(), _FRAMES_TRIED_FOR_A_HOST):
            if position not in self.tries or self.tries[position].failed_on != host:
                return position
        return first

    def set_state(self, position: int, state: FrameState) -> Tries:
        for counts in (self.counts, self.job.counts):
            counts[_STATES[self.states[position]]] -= 1
            counts[state] += 1
        self.states[position] = state
        if state is FrameState.WAITING:
            self._first_states = None
        tries = self.tries.get(position) or self.tries.setdefault(position, Tries())
        if self.decisions.count and self.decisions.take_back(position):
            tries.failures = tries.losses = 0
        tries.decisions = self.decisions.count
        return tries

    def set_states(self, states: bytearray) -> None:
        """Changes the states of frames that are not running, and leaves their `Tries` alone."""
        self.states, self._first_states = states, None
        count = states.count if len(states) < _FEW else self._count_in
        for state in _STATES:
            if change := (count(state) if state in states else 0) - self.counts[state]:
                self._count(state, change)

    def take_chunks(self, chunks: Chunks, states: bytearray) -> None:
        """Changes which frames it has. `range_edits.py` does all that goes with that."""
        self.chunks, self.first = chunks, _NO_POSITIONS
        self.set_states(states)

    def decide(self, chosen: Mask, state: FrameState) -> None:
        """Gives frames that are not running a wrangler's state, and all their retries."""
        self.decisions.add(chosen, state)
        self.codes[chosen] = state
        self.set_states(self.states)

    def positions_in(self, state: FrameState) -> Positions:
        return np.flatnonzero(self.codes == state.value)

    def starting_order(self) -> list[int]:
        """Returns all positions in the order in which they would start, were they all waiting."""
        order = itertools.chain(self.first.tolist(), self._waiting_in(bytearray(len(self.states))))
        return list(FrameRange.of(order))

    def _count_in(self, state: FrameState) -> int:
        return int(np.count_nonzero(self.codes == state.value))

    def _count(self, state: FrameState, change: int) -> None:
        self.counts[state] += change
        self.job.counts[state] += change

    def _first_waiting(self) -> int:
        if self.first.size or self.spec.order != "forward":
            return next(self._waiting())
        return self.states.index(FrameState.WAITING)

    def _waiting(self) -> Iterator[int]:
        if self.first.size:
            seen = self._first_states = self._first_states or bytearray(self.codes[self.first].data)
            index = -1
            while (index := seen.find(FrameState.WAITING, index + 1)) >= 0:
                seen[index] = self.states[position := int(self.first[index])]
                if seen[index] == FrameState.WAITING:
                    yield position
        yield from self._waiting_in(self.states)

    def _waiting_in(self, states: bytearray) -> Iterator[int]:
        """Yields the positions that wait, in the layer's order."""
        waiting, count = FrameState.WAITING, len(states)
        if self.spec.order == "preview":
            yield from (each for each in (0, count // 2, count - 1) if states[each] == waiting)
        if self.spec.order == "reverse":
            while (count := states.rfind(waiting, 0, count)) >= 0:
                yield count
        else:
            position = -1
            while (position := states.find(waiting, position + 1)) >= 0:
                yield position


@dataclass(slots=True, eq=False)
class Rule:
    """One of a job's dependencies. In `spec`, `on_job` is an id, or None for the job itself."""

    job: "Job"
    number: int
    spec: DependencySpec
    state: str = "active"
    """One of `active`, `satisfied` and `dropped`."""


class Job:
    """A submitted job as the dispatcher keeps it, with its layers and dependencies.

    What an artist builds is `cuefarm.Job`, which arrives here as the `JobSpec` in `spec`.
    """

    __slots__ = (
        "_by_name", "booked", "counts", "expected_at", "finished_at", "frames_parked", "has_failed",
        "id", "is_early", "is_late", "is_stuck", "killed", "layers", "paused", "rules", "sequence",
        "spec", "submitted_at",
    )  # fmt: skip

    def __init__(
        self, id: str, sequence: int, spec: JobSpec, frames: Sequence[FrameRange], at: datetime
    ) -> None:
        self.id = id
        self.sequence = sequence
        """The order of submission, which no jump of the clock disturbs."""
        self.spec = spec
        self.submitted_at = at
        self.finished_at: datetime | None = None
        self.paused = spec.paused
        self.is_early = self.is_early_at(at)
        """Whether its `start_at` is yet to come. The farm keeps this up to date."""
        self.expected_at: datetime | None = None
        self.is_late = self.is_stuck = False
        """All three are from its latest forecast."""
        self.killed = False
        self.has_failed = False
        """Whether a frame has run out of retries, since the job began or last finished."""
        self.booked = Amount()
        self.frames_parked = 0
        self.rules: list[Rule] = []
        self.counts = dict.fromkeys(_STATES, 0)
        """The sums of its layers' counts, which they keep up."""
        self.layers = [
            Layer(self, index, *parts)
            for index, parts in enumerate(zip(spec.layers, frames, strict=True))
        ]
        self._by_name: dict[str, list[Layer]] = {}
        for layer in self.layers:
            for name in filter(None, (layer.spec.group, layer.spec.name)):
                self._by_name.setdefault(name, []).append(layer)
            layer.respecify(layer.spec, layer.first)

    @property
    def finished(self) -> bool:
        return not self._has(*_UNFINISHED)

    @property
    def state(self) -> str:
        if self.finished:
            if not self._has(FrameState.DEAD):
                return "succeeded"
            return "killed" if self.killed else "failed"
        if self.paused:
            return "paused"
        return "running" if self._has(FrameState.RUNNING, FrameState.HELD) else "queued"

    @property
    def awaited_ids(self) -> set[str]:
        """The ids of the other jobs that it depends on."""
        return {r.spec.on_job for r in self.rules if r.spec.on_job and r.state == "active"}

    def is_early_at(self, now: datetime) -> bool:
        return self.spec.start_at is not None and now < self.spec.start_at

    def layers_named(self, name: str | None) -> list[Layer]:
        """Returns the layer of this name in a list, or a group's layers, or for None all."""
        if name is None:
            return self.layers
        if name not in self._by_name:
            names = list(self._by_name)
            remedy = suggestion(name, names, f"It has {', '.join(names[:10])}.")
            raise NotFound(f"Job {self.spec.name!r} has no layer {name!r}. {remedy}", field="layer")
        return self._by_name[name]

    def positions(self, name: str | None, frames: FrameRange) -> dict[Layer, Positions]:
        """Returns the positions of these frames, in the named layer or in all."""
        layers = self.layers_named(name)
        found = {layer: layer.chunks.containing(frames) for layer in layers}
        if not (by_layer := {layer: each for layer, each in found.items() if each.size}):
            where = f"Layer {name!r}" if name else f"Job {self.spec.name!r}"
            has = ", ".join(dict.fromkeys(layer.chunks.frames.abridged(100) for layer in layers))
            raise NotFound(
                f"{where} has no frame {frames.abridged(60)}. It has {has[:100]}.", field="frames"
            )
        return by_layer

    def undo_cycles(self) -> None:
        """Lets go of the layers and rules, so that all is freed with no collection of garbage."""
        self.layers, self.rules, self._by_name = [], [], {}

    def _has(self, *states: FrameState) -> bool:
        return any(map(self.counts.__getitem__, states))


def job_log_folder(job: JobSpec | JobInfo, id: str, opencue: bool) -> str:
    """Returns the folder of a job's logs, below the log root."""
    if opencue:
        return log_folder(job.show, job.shot, job.name, id)
    return f"{job.show}/{job.name}-{id[:SHORT_ID]}"


@dataclass(slots=True, eq=False)
class Attempt:
    """One run of a frame on a host. `attempts.py` has its phases, and alone changes them."""

    layer: Layer
    position: int
    number: int
    host: Host
    booking: Booking
    """What it has of its host while it runs. `booked_now` allows for parking."""
    started_at: datetime
    log_root: str
    pool: str
    """The pool that its host was in at the start, in which its show is charged."""
    verdict: FrameState | None = None
    """What a wrangler made of the frame. It takes effect once the processes are gone."""
    recall: str | None = None
    """Why the farm is stopping it. Unless it succeeds first, it runs again for free."""
    parking: Parking = NEVER_PARKED
    result: Result | None = None
    ended_at: datetime | None = None
    waited_since: float = math.inf
    """When its frame began to wait, on the farm's clock. If the host refuses it, that wait goes
    on. It is not stored."""
    tenant_seconds: float | None = None
    """The `TenantTime` of its first card at its start, if it shares that. It is not stored."""
    mean_tenants: float | None = None
    """How many frames were on that card while it ran, once it has ended and if that is known."""
    id: str = field(init=False)
    frame: int = field(init=False)
    log_name: str = field(init=False)

    @property
    def must_stop(self) -> bool:
        return self.verdict is not None or self.recall is not None

    @property
    def is_leaving(self) -> bool:
        """Whether its cores and cards are about to be freed."""
        return self.must_stop or (self.parking.is_moving and self.parking.is_wanted)

    @property
    def booked_now(self) -> Booking:
        if self.parking is NEVER_PARKED:
            return self.booking
        if self.parking.is_parked:
            return Booking(0, self.parking.memory_mib)
        if self.parking.is_moving:
            return replace(self.booking, memory_mib=self.parking.memory_mib)
        return self.booking

    def seconds_run(self, now: datetime) -> float:
        """Returns the time since its start, less that for which it was parked."""
        return (now - self.started_at).total_seconds() - self.parking.seconds_until(now)

    def __post_init__(self) -> None:
        layer = self.layer
        self.id = f"{layer.job.id}.{layer.index}.{self.position}.{self.number}"
        if layer.range_edits:  # another frame may have had this position
            self.id += f".{layer.range_edits}"
        self.frame = layer.chunks.number(self.position)
        folder = job_log_folder(layer.job.spec, layer.job.id, layer.job.spec.opencue)
        self.log_name = f"{folder}/{layer.spec.name}.{self.frame:04}.{self.number}.log"

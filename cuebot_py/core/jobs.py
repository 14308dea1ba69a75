"""Jobs, layers, frames and attempts.

A frame is one byte in its layer until something happens to it alone. Only then does it get a
`Tries`, and a row in the database.
"""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum

from cuebot_py.core.chunks import Chunks
from cuebot_py.core.hosts import Amount, Booking, Host
from cuefarm.errors import NotFound, suggestion
from cuefarm.model.agent_messages import Result
from cuefarm.model.records import SHORT_ID, JobInfo
from cuefarm.model.spec import MAX_LAYERS, DependencySpec, JobSpec, LayerSpec
from cuefarm.opencue.names import log_folder
from cuefarm.values.ranges import FrameRange

_FRAMES_TRIED_FOR_A_HOST = 50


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


@dataclass(slots=True)
class Tries:
    """The counts of one frame's attempts, which decide whether it runs again."""

    attempts: int = 0
    failures: int = 0
    """The failures since it was submitted or last retried by hand. `losses` counts alike."""
    losses: int = 0
    failed_on: str | None = None
    """The host of its last failure."""


@dataclass(slots=True)
class Lessons:
    """What a layer's finished attempts have shown."""

    memory_mib: int = 0
    gpu_memory_mib: int = 0
    """The least that its frames now book, whatever it states."""
    outgrew_sharing: bool = False
    successes: int = 0
    success_seconds: float = 0


class Layer:
    """One command over a range of frames, with the state of each.

    A frame is known by its position in the layer, which is not its number.
    """

    __slots__ = (
        "chunks", "counts", "first", "index", "job", "lessons", "paused", "refusals", "running",
        "spec", "states", "succeeded_on", "tries", "turn", "untouched",
    )  # fmt: skip

    def __init__(self, job: "Job", index: int, spec: LayerSpec, frames: FrameRange) -> None:
        self.job = job
        self.index = index
        self.chunks = Chunks(spec, frames)
        self.respecify(spec)
        self.paused = False
        self.lessons = Lessons()
        self.states = bytearray(len(self.chunks))
        self.counts = dict.fromkeys(FrameState, 0) | {FrameState.WAITING: len(self.chunks)}
        self.tries: dict[int, Tries] = {}
        self.untouched = FrameState.WAITING
        """The stored state of every frame that has no `Tries`."""
        self.running: dict[int, Attempt] = {}
        self.refusals: dict[str, str] = {}
        """By host, why it lately refused a frame. Not stored: the host would say it again."""
        self.succeeded_on: set[str] = set()
        """The hosts on which a frame has succeeded. They are not stored either."""

    def respecify(self, spec: LayerSpec) -> None:
        self.spec = spec
        self.turn = (spec.turn or self.index + 1) * MAX_LAYERS + self.index
        """Its place among the job's layers. The lower goes first, and no two are equal."""
        first = self.chunks.in_order_of(FrameRange.parse(spec.first)) if spec.first else ()
        self.first = FrameRange.of(first).runs
        """The positions that go before the others, as runs."""

    @property
    def wants_hosts(self) -> bool:
        return self.counts[FrameState.WAITING] > 0 and not (self.paused or self.job.paused)

    def state(self, position: int) -> FrameState:
        return _STATES[self.states[position]]

    def next_waiting(self, host: str | None = None) -> int:
        """Returns the position to start next, passing over frames that last failed on `host`.

        If only such frames wait, it returns the first of them.
        """
        if not self.tries or host is None:
            return next(self._waiting_in(self.states))
        for position in itertools.islice(self._waiting_in(self.states), _FRAMES_TRIED_FOR_A_HOST):
            if position not in self.tries or self.tries[position].failed_on != host:
                return position
        return next(self._waiting_in(self.states))

    def set_state(self, position: int, state: FrameState) -> Tries:
        self.counts[_STATES[self.states[position]]] -= 1
        self.counts[state] += 1
        self.states[position] = state
        return self.tries.get(position) or self.tries.setdefault(position, Tries())

    def set_states(self, states: bytearray) -> None:
        self.states, self.counts = states, {state: states.count(state) for state in FrameState}

    def set_untouched(self, state: FrameState) -> int:
        """Moves all frames that have no `Tries` at once. Returns how many."""
        states = bytearray([state]) * len(self.states)
        for position in self.tries:
            states[position] = self.states[position]
        self.set_states(states)
        self.untouched = state
        return len(self.states) - len(self.tries)

    def touched_in(self, states: Collection[FrameState]) -> list[int]:
        """Returns the positions that have a `Tries`, and are in one of these states."""
        return sorted(position for position in self.tries if self.states[position] in states)

    def starting_order(self) -> list[int]:
        """Returns all positions in the order in which they would start, were they all waiting."""
        return list(dict.fromkeys(self._waiting_in(bytearray(len(self.states)))))

    def _waiting_in(self, states: bytearray) -> Iterator[int]:
        waiting, count = FrameState.WAITING, len(states)
        for run in self.first:
            theirs, index = states[run.start : None if run.stop < 0 else run.stop : run.step], -1
            while (index := theirs.find(waiting, index + 1)) >= 0:
                yield run[index]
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
        "booked",
        "finished_at",
        "id",
        "killed",
        "layers",
        "paused",
        "rules",
        "sequence",
        "spec",
        "submitted_at",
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
        self.killed = False
        self.booked = Amount()
        self.rules: list[Rule] = []
        self.layers = [
            Layer(self, index, *parts)
            for index, parts in enumerate(zip(spec.layers, frames, strict=True))
        ]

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

    def layers_named(self, name: str | None) -> list[Layer]:
        """Returns the layer of this name in a list or, for None, all the layers."""
        layers = [layer for layer in self.layers if name in (None, layer.spec.name)]
        if not layers:
            names = [layer.spec.name for layer in self.layers]
            remedy = suggestion(str(name), names, f"It has {', '.join(names[:10])}.")
            raise NotFound(f"Job {self.spec.name!r} has no layer {name!r}. {remedy}")
        return layers

    def positions(self, name: str | None, frames: FrameRange) -> dict[Layer, list[int]]:
        """Returns the positions of these frames, in the named layer or in all."""
        layers = self.layers_named(name)
        by_layer = {layer: found for layer in layers if (found := layer.chunks.containing(frames))}
        if not by_layer:
            where = f"Layer {name!r}" if name else f"Job {self.spec.name!r}"
            has = ", ".join(dict.fromkeys(str(layer.chunks.frames) for layer in layers))
            raise NotFound(f"{where} has no frame {str(frames)[:60]}. It has {has[:100]}.")
        return by_layer

    def _has(self, *states: FrameState) -> bool:
        return any(layer.counts[state] for layer in self.layers for state in states)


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
    started_at: datetime
    log_root: str
    pool: str
    """The pool that its host was in at the start, in which its show is charged."""
    verdict: FrameState | None = None
    """What a wrangler made of the frame. It takes effect once the processes are gone."""
    recall: str | None = None
    """Why the farm is stopping it. Unless it succeeds first, it runs again for free."""
    result: Result | None = None
    ended_at: datetime | None = None
    waited_since: float = math.inf
    """When its frame began to wait, on the farm's clock. If the host refuses it, that wait goes
    on. It is not stored."""
    id: str = field(init=False)
    frame: int = field(init=False)

    @property
    def must_stop(self) -> bool:
        return self.verdict is not None or self.recall is not None

    @property
    def log_name(self) -> str:
        job = self.layer.job
        folder = job_log_folder(job.spec, job.id, job.spec.opencue)
        return f"{folder}/{self.layer.spec.name}.{self.frame:04}.{self.number}.log"

    def __post_init__(self) -> None:
        self.id = f"{self.layer.job.id}.{self.layer.index}.{self.position}.{self.number}"
        self.frame = self.layer.chunks.number(self.position)

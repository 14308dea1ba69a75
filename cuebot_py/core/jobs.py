"""Jobs, layers, frames and attempts.

A frame is one byte in its layer until something happens to it alone. Only then does it get a
`Tries`, and a row in the database.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum

from cuebot_py.core.chunks import Chunks
from cuebot_py.core.hosts import Booking, Host
from cuefarm.errors import NotFound, suggestion
from cuefarm.link import Result
from cuefarm.ranges import FrameRange
from cuefarm.spec import JobSpec, LayerSpec


class FrameState(IntEnum):
    WAITING = 0
    RUNNING = 1
    SUCCEEDED = 2
    DEAD = 3
    EATEN = 4

    @property
    def word(self) -> str:
        return self.name.lower()

    @classmethod
    def of(cls, word: str) -> "FrameState":
        return cls[word.upper()]


@dataclass(slots=True)
class Tries:
    attempts: int = 0
    failures: int = 0
    """Since it was submitted or last retried by hand, as is `losses`."""
    losses: int = 0


class Layer:
    __slots__ = (
        "_first_waiting", "chunks", "counts", "index", "job", "outgrew_sharing", "paused",
        "raised_gpu_memory_mib", "refusals", "running", "spec", "states", "tries", "untouched",
    )  # fmt: skip

    def __init__(self, job: "Job", index: int, spec: LayerSpec, frames: FrameRange) -> None:
        self.job = job
        self.index = index
        self.spec = spec
        self.chunks = Chunks(spec, frames)
        self.paused = False
        self.raised_gpu_memory_mib = 0
        """What its frames book since one of them was evicted from a shared card."""
        self.outgrew_sharing = False
        self.states = bytearray(len(self.chunks))
        self.counts = dict.fromkeys(FrameState, 0) | {FrameState.WAITING: len(self.chunks)}
        self.tries: dict[int, Tries] = {}
        self.untouched = FrameState.WAITING
        """The state of every frame that has no `Tries`."""
        self.running: dict[int, Attempt] = {}
        self.refusals: dict[str, str] = {}
        """By host, why it lately refused a frame. Not stored: the host would say it again."""
        self._first_waiting = 0

    @property
    def wants_hosts(self) -> bool:
        return self.counts[FrameState.WAITING] > 0 and not (self.paused or self.job.paused)

    def state(self, position: int) -> FrameState:
        return FrameState(self.states[position])

    def next_waiting(self) -> int:
        self._first_waiting = self.states.index(FrameState.WAITING, self._first_waiting)
        return self._first_waiting

    def set_state(self, position: int, state: FrameState) -> Tries:
        self.counts[self.state(position)] -= 1
        self.counts[state] += 1
        self.states[position] = state
        if state is FrameState.WAITING:
            self._first_waiting = min(self._first_waiting, position)
        return self.tries.setdefault(position, Tries())

    def set_untouched(self, state: FrameState) -> int:
        """Moves all frames that have no `Tries` at once. Returns how many."""
        moved = len(self.states) - len(self.tries)
        states = bytearray([state]) * len(self.states)
        for position in self.tries:
            states[position] = self.states[position]
        self.counts[self.untouched] -= moved
        self.counts[state] += moved
        self.states, self.untouched, self._first_waiting = states, state, 0
        return moved

    def touched_in(self, states: Collection[FrameState]) -> list[int]:
        return sorted(position for position in self.tries if self.states[position] in states)


class Job:
    __slots__ = (
        "finished_at", "id", "killed", "layers", "paused", "sequence", "spec", "submitted_at",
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
        self.layers = [
            Layer(self, index, *parts)
            for index, parts in enumerate(zip(spec.layers, frames, strict=True))
        ]

    @property
    def finished(self) -> bool:
        return not (self._has(FrameState.RUNNING) or self._has(FrameState.WAITING))

    @property
    def state(self) -> str:
        if self.finished:
            if not self._has(FrameState.DEAD):
                return "succeeded"
            return "killed" if self.killed else "failed"
        if self.paused:
            return "paused"
        return "running" if self._has(FrameState.RUNNING) else "queued"

    def layers_named(self, name: str | None) -> list[Layer]:
        """All of them, for None."""
        layers = [layer for layer in self.layers if name in (None, layer.spec.name)]
        if not layers:
            names = [layer.spec.name for layer in self.layers]
            remedy = suggestion(str(name), names, f"It has {', '.join(names[:10])}.")
            raise NotFound(f"Job {self.spec.name!r} has no layer {name!r}. {remedy}")
        return layers

    def positions(self, name: str | None, frames: FrameRange) -> dict[Layer, list[int]]:
        """Where these frames are, in one layer or in all."""
        layers = self.layers_named(name)
        found = {layer: held for layer in layers if (held := layer.chunks.holding(frames))}
        if not found:
            where = f"Layer {name!r}" if name else f"Job {self.spec.name!r}"
            has = ", ".join(dict.fromkeys(str(layer.chunks.frames) for layer in layers))
            raise NotFound(f"{where} has no frame {str(frames)[:60]}. It has {has[:100]}.")
        return found

    def _has(self, state: FrameState) -> bool:
        return any(layer.counts[state] for layer in self.layers)


@dataclass(slots=True, eq=False)
class Attempt:
    layer: Layer
    position: int
    number: int
    host: Host
    booking: Booking
    started_at: datetime
    log_root: str
    verdict: FrameState | None = None
    """What a wrangler made of the frame. It takes effect once the processes are gone."""
    recall: str | None = None
    """Why the farm is stopping it. Unless it succeeds first, it runs again for free."""
    result: Result | None = None
    ended_at: datetime | None = None
    id: str = field(init=False)

    @property
    def must_stop(self) -> bool:
        return self.verdict is not None or self.recall is not None

    def __post_init__(self) -> None:
        self.id = f"{self.layer.job.id}.{self.layer.index}.{self.position}.{self.number}"

"""What one play keeps track of: jobs, their tickets, groups of hosts, and what runs on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from cuebot_py.core.hosts import Amount
from cuebot_py.core.jobs import Job, Layer
from cuebot_py.forecast.backlog import Bundle
from cuebot_py.forecast.capacity import Kind, Room
from cuebot_py.scheduling.queues import Rank
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.uses import Use
from cuefarm.model.spec import JobSpec


@dataclass(eq=False, slots=True)
class PlayedJob:
    """A job within one play."""

    job: Job
    spec: JobSpec
    """With the change, in a what-if."""
    booked: Amount = field(default_factory=Amount)
    tickets: dict[int, "PlayedTicket"] = field(default_factory=dict)
    bundles_left: int = 0
    end: float = math.inf


@dataclass(eq=False, slots=True)
class PlayedTicket:
    """A job's bundles of one shape that are free to start."""

    job: PlayedJob
    index: int
    """Of its shape."""
    shape: Shape
    layer: Layer
    """The first of its layers."""
    ready: list[Bundle] = field(default_factory=list)
    """A heap."""
    is_bounded: bool = False
    """Whether a cap, a ceiling or a limit applies to it."""
    rank: Rank | None = None
    """None while it is in no queue."""
    since: float = 0


@dataclass(eq=False, slots=True)
class Group:
    """Some hosts of one kind, played as one."""

    kind: Kind
    hosts: int
    slowness: Sequence[float]
    """Without cards, and with."""
    free: list[float]
    """The `Room` that each has."""
    runs: dict["Run", None] = field(default_factory=dict)
    kept_for: PlayedTicket | None = None
    """The ticket for which it is being drained."""

    def fits(self, use: Use) -> bool:
        free = self.free
        return free[2] >= use[2] and free[0] >= use[0] and free[1] >= use[1]

    def take(self, room: Room | Use, times: float) -> None:
        free = self.free
        free[0] -= room[0] * times
        free[1] -= room[1] * times
        free[2] -= room[2] * times


@dataclass(eq=False, slots=True)
class Run:
    """A bundle that has started."""

    bundle: Bundle
    ticket: PlayedTicket
    group: Group
    use: Use
    width: int
    """How many frames it has booked."""
    start: float
    release: float
    """When it frees them, which is when they would end if all were as long."""
    end: float
    is_evicted: bool = False

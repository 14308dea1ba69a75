"""Makes up nights of work from a seed, and knows how long each frame really takes in them.

None of this is shown to the forecast, and it is not the model that the forecast assumes.
"""

import math
import random
from dataclasses import dataclass
from typing import Any, NamedTuple

import cuefarm

HOUR = 3600
_SHOWS = ("dune", "reef", "orbit")
_FAMILIES = (("new", 8, "L40S", 1.0), ("mid", 9, "A40", 1.4), ("old", 7, "V100", 2.2))
"""Of hosts with four cards: a name, how many, their model, and how long they take."""
_CPU_HOSTS = 8
_JOBS = 16
_STRAGGLERS = 0.03


class Machine(NamedTuple):
    """A host, with how long it takes."""

    name: str
    cores: int
    cards: list[tuple[str, int]]
    slowness: float


@dataclass(frozen=True)
class Pace:
    """How long a layer's frames take: a trend, a swell and perhaps a cut along its range."""

    frames: int
    seconds: float
    trend: float
    swell: tuple[float, float, float]
    cut: tuple[float, float]
    spread: float
    failing: float

    @classmethod
    def made_up(cls, luck: random.Random, frames: int, seconds: float) -> "Pace":
        swell = luck.uniform(0, 0.25), luck.uniform(0.5, 2), luck.random()
        cut = luck.random(), luck.gauss(0, 0.3) * (luck.random() < 0.4)
        noise = luck.uniform(0.08, 0.3), luck.choice([0, 0, 0.02, 0.08])
        return cls(frames, seconds, luck.gauss(0, 0.35), swell, cut, *noise)

    def of_frame(self, luck: random.Random, frame: int) -> float:
        place, (height, waves, phase) = frame / self.frames, self.swell
        drift = self.trend * place + height * math.sin(math.tau * (waves * place + phase))
        drift += self.cut[1] * (place > self.cut[0])
        tail = 1.5 * luck.paretovariate(2) if luck.random() < _STRAGGLERS else 1
        return self.seconds * math.exp(luck.gauss(drift, self.spread)) * tail


class Night:
    """Hosts, and jobs that are all submitted in the evening. Some have had an earlier version."""

    def __init__(self, seed: int) -> None:
        self.luck = luck = random.Random(seed)
        self._changes = random.Random(-1 - seed)
        self.machines = [
            Machine(f"{name}{n}", 32, [(model, 48)] * 4, slowness * luck.lognormvariate(0, 0.08))
            for name, count, model, slowness in _FAMILIES
            for n in range(count)
        ]
        self.machines += [
            Machine(f"cpu{n}", 32, [], luck.lognormvariate(0, 0.08)) for n in range(_CPU_HOSTS)
        ]
        ailing = luck.randrange(len(self.machines))
        self.machines[ailing] = (each := self.machines[ailing])._replace(slowness=each.slowness * 2)
        self.paces: dict[tuple[str, str], Pace] = {}
        """By the names of the job and the layer."""
        self.earlier: dict[str, tuple[float, float]] = {}
        """By job: how long its earlier version took beside it, and by what trend that differed."""
        self.delays: dict[str, float] = {}
        """By job: its `start_at`, in seconds from the evening."""
        self.jobs = [self._job(number) for number in range(_JOBS)]
        self._phase = luck.random()

    def storage(self, seconds: float) -> float:
        """Returns how much the whole farm is slowed at some time of the night."""
        return 1 + 0.1 * math.sin(math.tau * (seconds / (6 * HOUR) + self._phase))

    def _job(self, number: int) -> cuefarm.Job:
        luck, name = self.luck, f"sh{number:02}"
        job = cuefarm.Job(name, show=luck.choice(_SHOWS), shot=name, user="ann", cwd="/")
        job.priority = luck.choice([40, 50, 50, 50, 50, 70])
        job.max_gpus = luck.choice([6, 10]) if luck.random() < 0.2 else None
        if luck.random() < 0.15:
            self.delays[name] = luck.uniform(0.5, 2) * HOUR
        if luck.random() < 0.7:
            self.earlier[name] = luck.lognormvariate(0, 0.25), self._changes.gauss(0, 0.2)
        frames, seconds = luck.randrange(60, 400), luck.lognormvariate(math.log(360), 0.6)
        needs: dict[str, Any] = luck.choice(
            [{"gpus": 1, "cores": 4}] * 4 + [{"gpus": 0.5, "cores": 2}, {"cores": 16}]
        )
        if luck.random() < 0.3:
            needs = needs | {"progress_pattern": r"(\d+)%"}
        render = job.add_layer("render", "render {frame}", frames=f"1-{frames}", **needs)
        self.paces[name, "render"] = Pace.made_up(luck, frames, seconds)
        if luck.random() < 0.5:
            needs = {"cores": 4, "limits": "nuke", "after": render.each_frame()}
            job.add_layer("comp", "comp {frame}", frames=f"1-{frames}", **needs)
            self.paces[name, "comp"] = Pace.made_up(luck, frames, luck.uniform(20, 90))
        return job

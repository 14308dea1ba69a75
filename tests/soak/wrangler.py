"""The work that the farm is given while the faults strike, and what a wrangler does with it."""

import itertools
import time
from pathlib import Path

import cuefarm
from rqd_py.gpus import exercise
from tests.soak.farm import GUARANTEED_CARDS
from tests.soak.record import kind_of

_JOBS_AT_ONCE = 7
_FRAME = ["sh", str(Path(__file__).with_name("frame.sh"))]
_SLOT = ["sh", str(Path(__file__).with_name("slot.sh"))]
_NEEDS = [{}, {"gpus": 1}, {"gpus": 2}, {"gpus": 0.5}, {"gpus": 0.25}, {"gpus": 0.25}]


# Each kind of job gives its number of frames, their steps of 0.1 s, and more fields of its layer.
def _plain(rng):
    return rng.randint(20, 40), rng.choice([2, 10, 20]), rng.choice(_NEEDS)


def _short(rng):
    return rng.randint(60, 120), 0, rng.choice(_NEEDS)


def _cuda(rng):
    command = _FRAME + exercise.command(idle=1.6, work=0.4, rounds=10)
    return rng.randint(6, 12), 20, {"command": command, "gpus": 1}


def _auto(rng):
    command = _FRAME + exercise.command(idle=0.8, work=0.1)
    return rng.randint(20, 30), 10, {"command": command, "gpu_share": "auto"}


def _slots(rng):
    fields = {"setup": [*_SLOT, "setup"], "teardown": [*_SLOT, "teardown"]}
    return rng.randint(20, 40), rng.choice([1, 3, 8]), fields | rng.choice(_NEEDS)


def _rush(rng):
    # Cards seldom fall free four at a time, so such a frame has to park others.
    return rng.randint(2, 5), rng.choice([3, 8]), {"gpus": 4}


def _held(rng):
    frames, steps = rng.choice([(3, 80), (20, 2), (20, 5)])
    return frames, steps, {"on_lost": "hold"} | rng.choice(_NEEDS)


_KINDS = [_plain, _plain, _short, _short, _cuda, _auto, _slots, _slots, _rush, _rush, _held]
_NEVER_RECALLED = "rush", "held"
"""These are rush jobs, and are never parked. A recall would let a held frame run again."""


def dealt(rng, choices):
    """Yields all the choices in a random order, again and again, so that none is left to luck."""
    while True:
        yield from rng.sample(choices, len(choices))


class Wrangler:
    """Keeps the farm full, retries held frames, and parks and unparks jobs."""

    def __init__(self, farm, rng):
        self.jobs = {}
        """Each job and its number of frames, by its name."""
        self._farm, self._rng = farm, rng
        self._kinds, self._shows = dealt(rng, _KINDS), dealt(rng, [*GUARANTEED_CARDS])
        self._parked, self._seen_parked, self._unpark_at = None, set(), 0

    @property
    def frames(self):
        return sum(count for _, count in [*self.jobs.values()])

    def work(self):
        unfinished = self._farm.studio.farm.jobs()
        self._retry_held(unfinished)
        if self._parked:
            self._note_parked()
            if time.monotonic() >= self._unpark_at:
                self._unpark()
        else:
            self._park_one(unfinished)
        for kind in itertools.islice(self._kinds, max(_JOBS_AT_ONCE - len(unfinished), 0)):
            self._submit(kind)

    def finish(self):
        """Lets the jobs run out, and returns those that have yet to."""
        if self._parked:
            self._unpark()
        self._retry_held(unfinished := self._farm.studio.farm.jobs())
        return unfinished

    def _submit(self, kind):
        name = f"{kind.__name__.strip('_')}-{len(self.jobs)}"
        frames, steps, fields = kind(self._rng)
        job = cuefarm.Job(
            name,
            show=next(self._shows),
            rush=kind_of(name) in _NEVER_RECALLED,
            cwd=self._farm.studio.folder,
            env={"STEPS": steps},
        )
        job.add_layer("main", **{"command": _FRAME, "frames": f"1-{frames}", "retries": 1} | fields)
        self.jobs[name] = self._farm.studio.farm.submit(job), frames

    def _retry_held(self, unfinished):
        for job in (self.jobs[info.name][0] for info in unfinished if info.frames["held"]):
            up = {host.name for host in self._farm.studio.farm.hosts() if host.state == "up"}
            # A host that is down may yet bring the result.
            for frame in job.frames():
                if frame.state == "held" and frame.reason and frame.host in up:
                    self._farm.note("retry", f"{job.name}/{frame.frame}")
                    job.retry(frames=frame.frame)

    def _park_one(self, unfinished):
        busy = [info.name for info in unfinished if info.frames["running"]]
        if names := [name for name in busy if kind_of(name) not in _NEVER_RECALLED]:
            job = self.jobs[name := self._rng.choice(names)][0]
            self._farm.note("park", name)
            try:
                job.park()
            except cuefarm.Refused:
                assert job.info().finished
            else:
                self._parked, self._seen_parked = job, set()
                self._unpark_at = time.monotonic() + self._rng.uniform(0, 3)

    def _note_parked(self):
        listed = {(each.frame, each.number) for each in self._parked.attempts() if each.parked}
        for frame, number in listed - self._seen_parked:
            self._farm.note("parked", f"{self._parked.name}/{frame}", number)
        self._seen_parked |= listed

    def _unpark(self):
        self._farm.note("unpark", self._parked.name)
        self._parked.unpark()
        self._parked = None

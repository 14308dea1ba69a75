"""Plays nights of long frames and rush jobs, in pools that wait, that kill and that park.

The dispatcher's own engine decides everything, on a simulated clock, since a frame takes hours. The
hosts are a model, whose cards empty and fill as fast as a real one was seen to.
"""

import heapq
import itertools
import random
import statistics
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import click
import numpy as np

import cuefarm
from benchmarks.harness import percentile
from cuebot_py.core import events
from cuebot_py.engine import Engine, Outside
from cuefarm.authoring.job import job_spec
from cuefarm.model.agent_messages import (
    CardOffer,
    CardReading,
    Hello,
    Inventory,
    Launch,
    Move,
    MoveMade,
    Outcome,
    Result,
)
from cuefarm.model.capabilities import GPU_PARKING, PROVIDED
from cuefarm.model.spec_checks import check_job

_HOUR = 3600
_SEEDS = 3
_HOSTS, _CARDS = 16, 4
_NIGHT_SECONDS = 12 * _HOUR
_SECONDS_BETWEEN_RUSHES = 40 * 60
_SECONDS_TO_KILL = 0.15
_SEEN_GB, _SEEN_SECONDS_OUT, _SEEN_SECONDS_IN = (1.5, 8.5, 24.5), (1.6, 8.4, 24.4), (1, 4.6, 11.6)
"""How long an H100 took to move so much to the host's memory, and back."""


class _Farm(NamedTuple):
    title: str
    preempt: str
    host_gib: int = 256
    failing: float = 0
    """The part of the jobs whose frames the driver turns out not to checkpoint."""


_KILLING = _Farm("Killing", "yes")
_OTHERS = (
    _Farm("No preemption", "no"),
    _Farm("Parking", "park"),
    _Farm("Parking, where the driver refuses one job in four", "park", failing=0.25),
    _Farm("Parking, on hosts of 192G, where one parked frame fits", "park", host_gib=192),
)


class _Job(NamedTuple):
    at: float
    seconds: list[float]
    """How long each frame needs its card."""
    gpu_gb: float
    rush: bool = False
    is_refused: bool = False


@dataclass(eq=False)
class _Frame:
    """An attempt on a host."""

    id: str
    host: int
    card: str
    job: _Job
    seconds: float
    running_since: float | None = None
    seconds_done: float = 0
    free_at: float = 0
    """When the driver will have made the moves that it has been asked for."""
    turn: int = 0
    """It is raised by each order, which so cancels what was planned before."""


def _jobs_of(farm: _Farm, seed: int) -> list[_Job]:
    """Returns enough long frames to fill the night, and the rush jobs that come during it."""
    rng, jobs = random.Random(seed), list[_Job]()
    while sum(sum(job.seconds) for job in jobs) < _HOSTS * _CARDS * _NIGHT_SECONDS:
        usual = rng.uniform(1, 6) * _HOUR
        seconds = [usual * rng.lognormvariate(0, 0.2) for _ in range(rng.randint(10, 30))]
        is_refused = int((len(jobs) + 1) * farm.failing) > int(len(jobs) * farm.failing)
        jobs.append(_Job(0, seconds, rng.uniform(4, 24), is_refused=is_refused))
    at = 0.0
    while (at := at + rng.expovariate(1 / _SECONDS_BETWEEN_RUSHES)) < _NIGHT_SECONDS:
        usual = rng.uniform(2, 10) * 60
        seconds = [usual * rng.lognormvariate(0, 0.2) for _ in range(rng.randint(4, 24))]
        jobs.append(_Job(at, seconds, rng.uniform(4, 24), rush=True))
    return jobs


class _Night:
    """One farm, from the first submission until every frame has succeeded."""

    def __init__(self, farm: _Farm, seed: int) -> None:
        self.lost_seconds = 0.0
        """The cards' time that went into attempts that were stopped, and into moves."""
        self.parked = self.requeued = 0
        self.waits: list[float] = []
        """For each frame of a rush job, the time from its submission until its start."""
        self._now, self._jobs = 0.0, _jobs_of(farm, seed)
        self._left = sum(len(job.seconds) for job in self._jobs)
        self._rush_frames_left = 0
        self._frames: dict[str, _Frame] = {}
        self._planned: list[tuple[float, int, Callable[[], events.Event | None]]] = []
        self._numbers = itertools.count()
        self._engine = Engine(defaultdict(list), 0, 0)
        self._step(events.ChangeSettings("pool", "pool", "default", {"preempt": farm.preempt}))
        for host in range(1, _HOSTS + 1):
            cards = tuple(CardOffer(f"{host}-{n}", n, "card", 48 * 1024) for n in range(_CARDS))
            offer = Inventory(64_000, farm.host_gib * 1024, (), cards, "/logs")
            hello = Hello(f"h{host}", f"h{host}", offer, (), "", None, (*PROVIDED, GPU_PARKING))
            self._step(events.HostJoined(host, hello))
        for number in range(len(self._jobs)):
            self._plan_submission(number)

    def play(self) -> "_Night":
        ticked_at = 0
        while self._left:
            # The dispatcher's ticks of a second are run together while they have nothing to do.
            is_calm = not (self._rush_frames_left or self._engine.farm.booked.returning)
            tick = max(ticked_at + 1, int(self._planned[0][0]) if is_calm else 0)
            while self._planned and self._planned[0][0] < tick:
                self._now, _, happen = heapq.heappop(self._planned)
                if event := happen():
                    self._step(event)
            self._now = tick
            self._step(events.TimePassed(tick - ticked_at))
            ticked_at = tick
        return self

    def _plan(self, at: float, happen: Callable[[], events.Event | None]) -> None:
        heapq.heappush(self._planned, (at, next(self._numbers), happen))

    def _plan_submission(self, number: int) -> None:
        work = self._jobs[number]
        job = cuefarm.Job(f"j{number}", user="bench", cwd="/", rush=work.rush)
        frames = f"0-{len(work.seconds) - 1}"
        job.add_layer("main", "render {frame}", frames=frames, gpus=1, cores=8, memory="32G")
        spec, id = job_spec(job), str(uuid.UUID(int=number))

        def submit() -> events.Event:
            self._rush_frames_left += work.rush * len(work.seconds)
            return events.SubmitJob(id, id, spec, check_job(spec))

        self._plan(work.at, submit)

    def _step(self, event: events.Event) -> None:
        now = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=self._now)
        step = self._engine.step([event], now, Outside(lambda *_: {}))
        for host, orders in step.effects.orders.items():
            for launch in orders.launches:
                self._start(host, launch)
            for frame in filter(None, map(self._frames.get, orders.stops)):
                self._halt(frame)
                self._give_up(frame, Outcome.STOPPED)
            for move in orders.moves:
                self._move(self._frames[move.attempt_id], move)

    def _start(self, host: int, launch: Launch) -> None:
        job, [card] = self._jobs[int(launch.env["CUE_JOB"][1:])], launch.claims
        seconds = job.seconds[int(launch.env["CUE_IFRAME"])]
        frame = self._frames[launch.attempt_id] = _Frame(
            launch.attempt_id, host, card, job, seconds
        )
        if job.rush:
            self.waits.append(self._now - job.at)
        self._then(frame, 0, lambda: self._run(frame))

    def _then(self, frame: _Frame, seconds: float, happen: Callable[[], events.Event]) -> None:
        """Plans what happens next to a frame, unless an order comes first."""
        turn = frame.turn
        self._plan(self._now + seconds, lambda: happen() if frame.turn == turn else None)

    def _run(self, frame: _Frame) -> events.HostReported:
        frame.running_since = self._now
        result = Result(frame.id, Outcome.SUCCEEDED, 0)
        self._then(frame, frame.seconds - frame.seconds_done, lambda: self._end(frame, result))
        reading = CardReading(95, _mib(frame), memory_unbooked_mib=0)
        return events.HostReported(frame.host, readings={frame.card: reading})

    def _halt(self, frame: _Frame) -> None:
        frame.turn += 1
        if frame.running_since is not None:
            frame.seconds_done += self._now - frame.running_since
            frame.running_since = None

    def _move(self, frame: _Frame, move: Move) -> None:
        self._halt(frame)
        parks = move.number % 2 == 1
        seen = _SEEN_SECONDS_OUT if parks else _SEEN_SECONDS_IN
        seconds = float(np.interp(frame.job.gpu_gb, _SEEN_GB, seen))
        self.lost_seconds += seconds
        frame.free_at = max(frame.free_at, self._now) + seconds
        made = (MoveMade(frame.id, move.number, 24 * 1024, _mib(frame)),)

        def finish() -> events.Event:
            if parks and frame.job.is_refused:
                self._give_up(frame, Outcome.RECALLED)
                return events.HostReported(frame.host)
            self.parked += parks
            return replace(
                events.HostReported(frame.host) if parks else self._run(frame), moves=made
            )

        self._then(frame, frame.free_at - self._now, finish)

    def _give_up(self, frame: _Frame, outcome: Outcome) -> None:
        self.requeued += 1
        self.lost_seconds += frame.seconds_done + _SECONDS_TO_KILL
        result = Result(frame.id, outcome, reason="it was refused", unparkable=frame.job.is_refused)
        self._then(frame, _SECONDS_TO_KILL, lambda: self._end(frame, result))

    def _end(self, frame: _Frame, result: Result) -> events.Event:
        self._left -= result.outcome is Outcome.SUCCEEDED
        self._rush_frames_left -= frame.job.rush
        del self._frames[frame.id]
        return events.HostReported(frame.host, (result,))


def _mib(frame: _Frame) -> int:
    return int(frame.job.gpu_gb * 1e9) >> 20


def _report(farm: _Farm) -> tuple[float, float]:
    """Returns the GPU-hours that a night loses, and a rush frame's wait, on average."""
    nights = [_Night(farm, seed).play() for seed in range(_SEEDS)]
    waits = [wait for night in nights for wait in night.waits]
    lost = statistics.mean(night.lost_seconds for night in nights) / _HOUR
    click.echo(
        f"{farm.title}\n  A night loses {lost:.1f} GPU-hours, with "
        f"{statistics.mean(night.requeued for night in nights):.0f} frames requeued and "
        f"{statistics.mean(night.parked for night in nights):.0f} parked. A rush frame waits "
        f"{statistics.mean(waits):.1f} s on average, and {percentile(waits, 99):.1f} s at p99."
    )
    return lost, statistics.mean(waits)


def parking() -> None:
    click.echo(f"{_SEEDS} nights, on {_HOSTS} modelled hosts with {_CARDS} cards and 256G each")
    lost_by_killing, wait_with_killing = _report(_KILLING)
    for farm in _OTHERS:
        lost, wait = _report(farm)
        click.echo(
            f"  That is {lost / lost_by_killing:.1%} of what killing loses, and "
            f"{wait - wait_with_killing:.1f} s longer."
        )

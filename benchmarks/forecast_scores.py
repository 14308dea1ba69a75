"""Scores the forecast against what then happens, on made-up nights that the real engine runs."""

import heapq
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import click

from benchmarks.harness import percentile
from benchmarks.nights import Night
from cuebot_py.core.events import Event, HostReported, TimePassed
from cuebot_py.core.jobs import Attempt, FrameState, Job
from cuebot_py.forecast.forecasts import Question, forecast
from cuebot_py.forecast.scenario import Scenario
from cuebot_py.store.run_queries import Runs
from cuefarm.model.agent_messages import Outcome, Result
from tests.support.forecasting import scenario_of
from tests.support.rig import Rig

_TICK_SECONDS = 10
_LOADING = 0.1
"""The part of a frame's time that passes before its progress begins to rise."""


class Score(NamedTuple):
    """One job's seconds left once a fifth of it was done: really, and as they were foreseen."""

    left: float
    p50: float | None
    p90: float | None
    by_pace: float | None


@dataclass
class Moment:
    """What the forecast is given when a fifth of a job is done."""

    job_id: str
    scenario: Scenario
    by_pace: float | None


def left_by_pace(job: Job, now: datetime) -> float | None:
    """The estimate that the forecast replaced: the mean times, at the frames that run now."""
    successes = sum(layer.lessons.successes for layer in job.layers)
    running = sum(len(layer.running) for layer in job.layers)
    if not (successes and running):
        return None
    usual = sum(layer.lessons.success_seconds for layer in job.layers) / successes
    work = longest = 0.0
    for layer in job.layers:
        lessons, counts, left = layer.lessons, layer.counts, 0.0
        each = lessons.success_seconds / lessons.successes if lessons.successes else usual
        unstarted = counts[FrameState.WAITING] + counts[FrameState.DEPEND]
        if ages := [attempt.seconds_run(now) for attempt in layer.running.values()]:
            left = max(each - (ages[0] + ages[-1]) / 2, each * 0.05)
        work += unstarted * each + len(ages) * left
        longest = max(longest, left + each * min(unstarted, 1))
    return max(work / running, longest)


class PlayedNight:
    """A night on the dispatcher's engine, with hosts that end frames when the night says."""

    def __init__(self, seed: int) -> None:
        self._night, self._rig = Night(seed), Rig(check=False)
        night, rig = self._night, self._rig
        self._began = rig.now
        self._slowness = {each.name: each.slowness for each in night.machines}
        self._endings: list[tuple[datetime, str, Outcome]] = []
        self._lengths: dict[str, float] = {}
        self._earlier = {key: self._earlier_runs(*key) for key in night.paces}
        self.finishes: dict[str, datetime] = {}
        for each in night.machines:
            rig.join(each.name, cores=each.cores, memory_gib=256, cards=each.cards)
        rig.configure("nuke", "limit", seats=6)
        for show, gpus in ("dune", 40), ("reef", 24), ("orbit", 16):
            rig.share(show, gpus=gpus)
        for job in night.jobs:
            if job.name in night.delays:
                job.start_at = rig.now + timedelta(seconds=night.delays[job.name])
            rig.submit(job=job)

    def moments(self) -> Iterator[Moment]:
        """Runs the night to its end, and stops whenever a fifth of a job has just been done."""
        rig, unscored = self._rig, list(self._rig.farm.jobs.values())
        jobs = unscored[:]
        while rig.farm.jobs:
            self._tick()
            for job in unscored[:]:
                if job.counts[FrameState.SUCCEEDED] * 5 >= sum(job.counts.values()):
                    unscored.remove(job)
                    yield Moment(job.id, self._scenario(), left_by_pace(job, rig.now))
        self.finishes = {job.id: job.finished_at for job in jobs}

    def _tick(self) -> None:
        rig, results = self._rig, defaultdict(list)
        for launch in rig.launched:
            self._begin(rig.farm.attempts[launch.attempt_id])
        rig.launched.clear()
        rig.now += timedelta(seconds=_TICK_SECONDS)
        while self._endings and self._endings[0][0] <= rig.now:
            _, id, outcome = heapq.heappop(self._endings)
            results[rig.farm.attempts[id].host.stream_id].append(Result(id, outcome))
        reports: list[Event] = [HostReported(host, (*each,)) for host, each in results.items()]
        rig.step(*reports, TimePassed(_TICK_SECONDS))

    def _begin(self, attempt: Attempt) -> None:
        night, layer = self._night, attempt.layer
        pace, outcome = night.paces[layer.job.spec.name, layer.spec.name], Outcome.SUCCEEDED
        seconds = pace.of_frame(night.luck, attempt.frame) * self._slowness[attempt.host.name]
        seconds *= night.storage((attempt.started_at - self._began).total_seconds())
        self._lengths[attempt.id] = seconds
        if night.luck.random() < pace.failing:
            seconds, outcome = seconds * night.luck.random(), Outcome.FAILED
        end = attempt.started_at + timedelta(seconds=seconds)
        heapq.heappush(self._endings, (end, attempt.id, outcome))

    def _earlier_runs(self, job: str, layer: str) -> Runs | None:
        night, luck = self._night, self._night.luck
        if job not in night.earlier:
            return None
        pace, hosts = night.paces[job, layer], [x.name for x in night.machines if x.cards]
        factor, trend = night.earlier[job]
        where = luck.choices(hosts, k=pace.frames)
        seconds = [
            pace.of_frame(luck, frame)
            * self._slowness[host]
            * factor
            * math.exp(trend * frame / pace.frames)
            for frame, host in enumerate(where, 1)
        ]
        return Runs(range(1, pace.frames + 1), seconds, where, earlier_chunk=1)

    def _scenario(self) -> Scenario:
        def progress(attempt: Attempt) -> float:
            if not (attempt.layer.spec.progress_pattern and attempt.id in self._lengths):
                return 0
            part = attempt.seconds_run(self._rig.now) / self._lengths[attempt.id]
            return (part - _LOADING) / (1 - _LOADING)

        scenario: Scenario = scenario_of(
            self._rig, lambda layer: self._earlier[layer.job.spec.name, layer.spec.name], progress
        )
        return scenario


def scores_of(seed: int) -> list[Score]:
    night, foreseen = PlayedNight(seed), []
    for moment in night.moments():
        [found] = forecast(moment.scenario, Question(moment.job_id))
        foreseen.append((found, moment.scenario.farm.now, moment.by_pace))
    return [
        Score(
            (night.finishes[found.id] - now).total_seconds(),
            seconds_until(found.finish_p50, now),
            seconds_until(found.finish_p90, now),
            by_pace,
        )
        for found, now, by_pace in foreseen
    ]


def seconds_until(moment: datetime | None, now: datetime) -> float | None:
    return (moment - now).total_seconds() if moment else None


def report_scores(scores: list[Score]) -> None:
    """A forecast with no time counts as wrong. An estimate by pace with none is left out."""
    ours = _errors(scores, (math.inf if each.p50 is None else each.p50 for each in scores))
    theirs = _errors(scores, (each.by_pace for each in scores))
    held = statistics.fmean(each.left <= (each.p90 or 0) for each in scores)
    middle = statistics.median(ours)
    click.echo(f"  The median error, over {len(scores)} jobs: {middle:.1%} of the time left")
    click.echo(f"  One job in ten is off by over {percentile(ours, 90):.0%}")
    if theirs:
        ratio = f"the forecast's is {middle / statistics.median(theirs):.2f} times that"
        click.echo(f"  By the present pace: {statistics.median(theirs):.1%}; {ratio}")
    click.echo(f"  The 90th percentile held for {held:.1%} of the jobs")


def _errors(scores: list[Score], foreseen: Iterable[float | None]) -> list[float]:
    pairs = zip(foreseen, scores, strict=True)
    return [abs(left - score.left) / score.left for left, score in pairs if left is not None]

"""Makes the forecasts from a scenario: plays it many times, and explains the jobs that are late."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from cuebot_py.core.jobs import Job
from cuebot_py.forecast import notes
from cuebot_py.forecast.bottlenecks import find_bottlenecks
from cuebot_py.forecast.play import Change, Play
from cuebot_py.forecast.remedies import Search, kind_to_add
from cuebot_py.forecast.sampler import Floats
from cuebot_py.forecast.scenario import Draw, Scenario
from cuefarm.errors import Refused
from cuefarm.model.forecast import Forecast, is_late
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.values.units import MAX_SECONDS, counted

_EFFORT, _COARSE_EFFORT = 64_000, 44_000
"""How many bundles are played for the times, over all plays. A large farm takes longer to read."""
_SEARCH_EFFORT = 20_000
_FEWEST_PLAYS, _MOST_PLAYS = 5, 50
_TRIAL_QUANTILES = (0.8, 0.6, 0.4)
"""A remedy must work in the plays in which the job ended later than so many of the others."""
_MIDDLE = (0.35, 0.45, 0.55, 0.65)
"""The mean of these quantiles stands for the median, since it wavers less over a few plays."""
_STANDARD_ERRORS = 2.5
_ENDLESS = 10.0 * MAX_SECONDS


class Question(NamedTuple):
    """What is asked. With a job alone, only it is answered for."""

    job_id: str | None = None
    priority: int | None = None
    add_hosts: int | None = None

    @property
    def is_what_if(self) -> bool:
        return self.priority is not None or bool(self.add_hosts)


def forecast(scenario: Scenario, question: Question) -> list[Forecast]:
    asked = [job for job in scenario.jobs if question.job_id in (None, job.id)]
    if not asked:
        return []
    effort = _COARSE_EFFORT if scenario.is_coarse else _EFFORT
    plays = effort // (len(scenario.backlog.blockers) * (1 + question.is_what_if))
    draws = [scenario.draw() for _ in range(min(max(plays, _FEWEST_PLAYS), _MOST_PLAYS))]
    change, changed = _change(scenario, question, asked)
    ends = _ends(scenario, draws, Change())
    found = _summaries(scenario, ends)
    if not question.is_what_if:
        return _explained(scenario, draws, ends, {job: found[job] for job in asked})
    new_ends = {
        job: its if job in asked or _differs_beyond_luck(ends[job], its) else ends[job]
        for job, its in _ends(scenario, draws, change).items()
    }
    return [
        replace(
            after,
            note=" ".join(filter(None, [after.note, changed if job in asked else ""])) or None,
            unchanged_p50=found[job].finish_p50,
            unchanged_on_time=found[job].on_time,
        )
        for job, after in _summaries(scenario, new_ends).items()
    ]


def _differs_beyond_luck(before: Floats, after: Floats) -> bool:
    """Returns whether a change moves a job's end the same way from play to play.

    Any change sends some frames to other hosts, which moves a job either way by chance.
    """
    gains = before - after
    return bool(abs(gains.mean()) > _STANDARD_ERRORS * gains.std(ddof=1) / math.sqrt(len(gains)))


def _change(scenario: Scenario, question: Question, asked: list[Job]) -> tuple[Change, str]:
    """Returns the change that is asked about, and words for the hosts that it adds."""
    change = Change()
    if question.priority is not None:
        change.specs[asked[0]] = replace(asked[0].spec, priority=question.priority)
    if not question.add_hosts:
        return change, ""
    if not (kind := kind_to_add(scenario, asked)):
        raise Refused(
            "No host that is up can run the frames, so there is none to add more of. "
            "`cuefarm why JOB` says what a job lacks."
        )
    change.hosts[kind] = question.add_hosts
    return change, f"With {counted(question.add_hosts, 'more host')} like {kind.hosts[0].name}."


def _ends(scenario: Scenario, draws: Sequence[Draw], change: Change) -> dict[Job, Floats]:
    """Returns when each job ends in each play."""
    ends = []
    for draw in draws:
        (play := Play(scenario, draw, change)).run()
        ends.append([job.end for job in play.jobs.values()])
    return dict(zip(scenario.jobs, np.minimum(ends, _ENDLESS).T, strict=True))


def _summaries(scenario: Scenario, ends: dict[Job, Floats]) -> dict[Job, Forecast]:
    now, unknown, found = scenario.farm.now, notes.unknown_jobs(scenario), {}
    # By this method a further play ends before the 90th percentile nine times in ten.
    quantiles = np.quantile([*ends.values()], [*_MIDDLE, 0.9], axis=1, method="weibull").T.tolist()
    for (job, its_ends), (*middle, p90) in zip(ends.items(), quantiles, strict=True):
        p50 = statistics.fmean(middle) if middle[-1] < _ENDLESS else _ENDLESS
        due, note = job.spec.due, notes.cautions(scenario, job)
        on_time = float(np.mean(its_ends <= (due - now).total_seconds())) if due else None
        if stuck := p50 >= _ENDLESS:
            note = notes.why_it_never_ends(scenario, job)
        elif job in unknown:
            is_hopeless = due and due <= max(now, job.spec.start_at or now)
            p50, p90, on_time, note = math.inf, math.inf, 0.0 if is_hopeless else None, unknown[job]
        times = _moment(now, p50), _moment(now, p90)
        found[job] = Forecast(
            job.id,
            job.spec.name,
            *times,
            due,
            on_time,
            note=note,
            coarse=scenario.is_coarse,
            stuck=stuck,
        )
    return found


def _moment(now: datetime, seconds: float) -> datetime | None:
    return now + timedelta(seconds=seconds) if seconds < _ENDLESS else None


def _explained(
    scenario: Scenario, draws: Sequence[Draw], ends: dict[Job, Floats], found: dict[Job, Forecast]
) -> list[Forecast]:
    """Adds the bottleneck of each late job and, as far as the effort goes, its remedy."""
    now = scenario.farm.now
    late = {job: each for job, each in found.items() if is_late(each.on_time)}
    left = {job: (x.finish_p50 - now).total_seconds() for job, x in late.items() if x.finish_p50}
    bottlenecks = find_bottlenecks(scenario, draws[0], left) if left else {}
    search = Search(scenario, _SEARCH_EFFORT)
    trials = _TRIAL_QUANTILES[: 1 if scenario.is_coarse else None]
    # Those that are newly late come first, since their alerts are about to be written.
    for job in sorted(late, key=lambda job: (job.is_late, job.spec.due)):
        if job not in bottlenecks:
            found[job] = replace(late[job], bottleneck=late[job].note)
            continue
        by_end = np.argsort(ends[job])
        chosen = [draws[by_end[int(quantile * len(draws))]] for quantile in trials]
        remedy: str | None = f"`cuefarm edit {job.id[:SHORT_ID]} --due TIME` gives it a new time."
        if job.spec.due and job.spec.due > now:
            remedy = search.remedy(job, bottlenecks[job], chosen)
        found[job] = replace(late[job], bottleneck=bottlenecks[job].text, remedy=remedy)
    return [*found.values()]

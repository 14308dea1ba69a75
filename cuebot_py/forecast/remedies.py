"""Looks for the smallest change that would have a late job finish in time."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cuebot_py.core.jobs import Job
from cuebot_py.forecast.bottlenecks import Bottleneck, Cause
from cuebot_py.forecast.capacity import Kind
from cuebot_py.forecast.play import Change, Play
from cuebot_py.forecast.scenario import Draw, Scenario
from cuebot_py.scheduling.shares import subscription
from cuefarm.model.forecast import MAX_ADDED_HOSTS
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.model.spec import MAX_PRIORITY
from cuefarm.values.units import MILLI, counted

_FACTORS = (1.1, 1.25, 1.5, 2, 3, 4, 6, 10)
"""By which a cap, a limit or a number of hosts is raised."""
_CAPS = {"max_cores": "max_millicores", "max_gpus": "max_gpu_milli"}
_NONE_FOUND = (
    "No one change of priority would save it, nor ten times its cap, its seats or the hosts."
)


class _Remedy(NamedTuple):
    """A change, and words that go before "would save it"."""

    change: Change
    text: str


class Search:
    """Tries changes on a scenario, until it has played so many bundles."""

    def __init__(self, scenario: Scenario, effort: int) -> None:
        self._scenario, self._effort = scenario, effort

    def remedy(self, job: Job, bottleneck: Bottleneck, draws: Sequence[Draw]) -> str | None:
        """Words a change that saves a job in all these draws. None means that it could not look."""
        for remedies in filter(None, _ladders(self._scenario, job, bottleneck)):
            if self._effort <= 0:
                return None
            if self._saves(job, remedies[-1].change, draws):
                too_small, enough = -1, len(remedies) - 1
                while enough - too_small > 1 and self._effort > 0:
                    if self._saves(
                        job, remedies[middle := (too_small + enough) // 2].change, draws
                    ):
                        enough = middle
                    else:
                        too_small = middle
                return f"{remedies[enough].text} would save it."
        return _NONE_FOUND

    def _saves(self, job: Job, change: Change, draws: Sequence[Draw]) -> bool:
        assert job.spec.due
        due = (job.spec.due - self._scenario.farm.now).total_seconds()
        for draw in draws:
            (play := Play(self._scenario, draw, change)).run(due, job)
            self._effort -= play.starts + len(draw.work) // 4
            if play.jobs[job].end > due:
                return False
        return True


def kind_to_add(scenario: Scenario, jobs: Sequence[Job]) -> Kind | None:
    """Returns the kind of host that now has the most room for these jobs' remaining frames."""
    wanted, layers = Counter[int](), {layer for job in jobs for layer in job.layers}
    for bundle in scenario.backlog.bundles.values():
        wanted[scenario.shape_of[bundle.layer]] += bundle.layer in layers

    def worth(kind: Kind) -> tuple[int, int]:
        served = sum(wanted[shape] for shape in kind.uses)
        return served, len(kind.hosts) * sum(wanted[x] * use.seats for x, use in kind.uses.items())

    return max((kind for kind in scenario.kinds if worth(kind)[0]), key=worth, default=None)


def _ladders(scenario: Scenario, job: Job, bottleneck: Bottleneck) -> Iterator[list[_Remedy]]:
    """Yields each sort of change, the mildest first, with its sizes in order."""
    farm, (cause, _, name) = scenario.farm, bottleneck
    if job.is_early:
        yield [_edit([job], "--start-at now", start_at=None)]
    if cause is Cause.CAP:
        raised = _raised(getattr(job.spec, _CAPS[name]) / MILLI)
        option = name.replace("_", "-")
        yield [_edit([job], f"--{option} {n}", **{_CAPS[name]: n * MILLI}) for n in raised]
    jobs = [farm.jobs[name], job] if cause is Cause.DEPENDENCY else [job]
    shows, least = {each.spec.show for each in jobs}, min(each.spec.priority for each in jobs)
    rivals = {x.spec.priority for x in scenario.jobs if x.spec.show in shows and x not in jobs}
    priorities = sorted(each + 1 for each in rivals if least <= each < MAX_PRIORITY)
    yield [
        _edit([x for x in jobs if x.spec.priority < n], f"--priority {n}", priority=n)
        for n in priorities
    ]
    if cause is Cause.LIMIT:
        command = f"cuefarm limit set {shlex.quote(name)} --seats"
        seats = _raised(farm.usable_seats(farm.limits[name]))
        yield [_Remedy(Change(seats={name: n}), f"`{command} {n}`") for n in seats]
    if cause is Cause.CEILING:
        yield from _ceilings(scenario, job.spec.show, name)
    if (usual := [each for each in jobs if not each.spec.rush]) and scenario.jobs != jobs:
        yield [_edit(usual, "--rush", rush=True)]
    if kind := kind_to_add(scenario, jobs):
        hosts = sum(len(each.hosts) for each in scenario.kinds)
        counts = {1, 2, 3, *(n - hosts for n in _raised(hosts)), hosts // 50 + 1, hosts // 20 + 1}
        # Backticks mark a command, which the GUI offers to run.
        like = "like " + kind.hosts[0].name.replace("`", "'")
        yield [
            _Remedy(Change(hosts={kind: n}), f"{counted(n, 'more host')} {like}")
            for n in sorted(counts)
            if n <= MAX_ADDED_HOSTS
        ]


def _ceilings(scenario: Scenario, show: str, pool: str) -> Iterator[list[_Remedy]]:
    share, others = subscription(scenario.farm, show, pool), scenario.farm.shows[show]
    for key, attribute in _CAPS.items():
        if (most := getattr(share, attribute)) is not None:
            place = f"{shlex.quote(show)} --pool {shlex.quote(pool)}"
            yield [
                _Remedy(
                    Change(shows={show: others | {pool: replace(share, **{attribute: n * MILLI})}}),
                    f"`cuefarm show set {place} --{key.replace('_', '-')} {n}`",
                )
                for n in _raised(most / MILLI)
            ]


def _edit(jobs: Sequence[Job], options: str, **fields: Any) -> _Remedy:
    change = Change(specs={job: replace(job.spec, **fields) for job in jobs})
    return _Remedy(
        change, " and ".join(f"`cuefarm edit {job.id[:SHORT_ID]} {options}`" for job in jobs)
    )


def _raised(number: float) -> list[int]:
    return sorted({max(math.ceil(number * factor), 1) for factor in _FACTORS})

"""Runs a command on each of the jobs that are named, and on each layer that `--layer` names."""

import functools
from collections.abc import Callable, Iterable
from typing import TypeVar

from cuefarm.cli.options import jobs_argument, layers_option
from cuefarm.client.farm import connect
from cuefarm.client.submitted import SubmittedJob
from cuefarm.errors import NotFound, suggestion

_T = TypeVar("_T")
_Part = TypeVar("_Part")

Layers = tuple[str | None, ...]
"""What `--layer` gives a command. None stands for the whole job."""


def each_job(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command several jobs and `--layer`, and calls it with each job and the layers.

    They are all found first, so that a slip in one name changes no other job.
    """

    @functools.wraps(command)
    def run(job: tuple[str, ...], layers: Layers, **options: object) -> None:
        with connect() as farm:
            found = {each.id: each for each in map(farm.job, job)}.values()
            for each in found:
                checked_layers(each, layers, is_alone=len(found) == 1)
            for each in found:
                command(each, layers, **options)

    return jobs_argument(layers_option(run))


def checked_layers(job: SubmittedJob, layers: Layers, is_alone: bool = True) -> Layers:
    """Returns the layers once all are known to exist, so that a slip in one changes no other."""
    if len(layers) > 1 or not (is_alone or None in layers):
        known = [name for each in job.layers() for name in (each.name, each.group) if name]
        for name in (name for name in layers if name not in known):
            remedy = suggestion(str(name), known, f"`cuefarm frames {job.id}` lists them.")
            raise NotFound(f"Job {job.name!r} has no layer {name!r}. {remedy}", field="layer")
    return layers


def where_found(parts: Iterable[_Part], act: Callable[[_Part], _T]) -> list[_T]:
    """Acts on each part of a job, and passes over those that lack the frames that were named.

    As with a whole job, it is an error only if all of them do.
    """
    results, misses = [], []
    for part in parts:
        try:
            results.append(act(part))
        except NotFound as miss:
            misses.append(miss)
    if misses and not results:
        raise misses[0]
    return results

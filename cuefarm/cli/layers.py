"""Runs a command on each of the layers that `--layer` names."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from cuefarm.client.submitted import SubmittedJob
from cuefarm.errors import NotFound, suggestion

_T = TypeVar("_T")
_Part = TypeVar("_Part")

Layers = tuple[str | None, ...]
"""What `--layer` gives a command. None stands for the whole job."""


def checked_layers(job: SubmittedJob, layers: Layers) -> Layers:
    """Returns the layers once all are known to exist, so that a slip in one changes no other."""
    if len(layers) > 1:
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

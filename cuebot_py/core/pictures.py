"""Which pictures an attempt should make, and what is saved of its host's look at them."""

import math
from dataclasses import replace

from cuebot_py.core.farm import Farm, Inspected
from cuebot_py.core.jobs import Attempt
from cuefarm.model.agent_messages import Outcome, Result
from cuefarm.model.capabilities import PICTURES
from cuefarm.model.pictures import (
    HOST_PROBLEMS,
    LONGEST_DETAIL,
    MOST_THUMBNAIL_BYTES,
    SIGNATURE_BYTES,
    Inspection,
    PictureFile,
    is_picture,
)
from cuefarm.values.templates import expand_for_each


def picture_files(attempt: Attempt) -> tuple[PictureFile, ...]:
    """Returns an attempt's pictures. One that its whole chunk shares belongs to the last frame."""
    chunk, spec = attempt.layer.chunks[attempt.position], attempt.layer.spec
    files = {
        path: PictureFile(frame, output, path)
        for frame, paths in zip(
            chunk, expand_for_each(spec.outputs, chunk, spec.cards), strict=True
        )
        for output, path in enumerate(paths)
        if is_picture(path)
    }
    return tuple(files.values())


def take(farm: Farm, attempt: Attempt, result: Result) -> None:
    """Has an attempt's pictures saved in place of the earlier ones, if its command finished."""
    if not (result.pictures or result.outcome is Outcome.SUCCEEDED):
        return
    found = {(x.frame, x.output): x for x in (result.pictures.items if result.pictures else ())}
    why_not = "its host was not asked to check it"
    if PICTURES not in attempt.host.capabilities:
        why_not = "its host's agent lacks the pictures extra"
    for file in picture_files(attempt):
        unchecked = Inspection(file.frame, file.output, detail=why_not)
        inspection = _storable(found.get((file.frame, file.output), unchecked))
        key = attempt.layer, file.output, file.frame
        farm.changes.pictures[key] = Inspected(attempt, file.path, inspection)


def _storable(found: Inspection) -> Inspection:
    """Returns an inspection without whatever a faulty agent, or a later one, may have put in it."""
    if (statistics := found.statistics) and not (
        len(statistics.signature) == SIGNATURE_BYTES
        and math.isfinite(statistics.mean + statistics.peak)
    ):
        statistics = None
    return replace(
        found,
        problem=found.problem if found.problem in HOST_PROBLEMS else None,
        detail=found.detail and found.detail[:LONGEST_DETAIL].replace("\0", ""),
        statistics=statistics,
        thumbnail=found.thumbnail if len(found.thumbnail) <= MOST_THUMBNAIL_BYTES else b"",
    )

"""What can be done to chosen frames."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import cuefarm
from cuegui_py import words
from cuegui_py.live.frames import Indices
from cuegui_py.live.job import LiveJob
from cuegui_py.verbs import edits
from cuegui_py.verbs.jobs import EDIT_LAYER, GIVEN_UP, MAY_BE_REQUEUED, UNFINISHED, Part
from cuegui_py.verbs.verb import Kind, Verb

_AT_ONCE = 8000
"""The most frames in one command, so that the longest numbers, scattered, fit in one range."""
_OPEN = ("running", "parked")
"""The states of a frame that has work to lose."""


class Batch(NamedTuple):
    """The selected frames of one layer that are in one state, which a verb takes as one target."""

    layer: Part[cuefarm.LayerInfo]
    state: str
    numbers: NDArray[np.int64]


def batches(job: LiveJob, indices: Indices) -> list[Batch]:
    """Groups the frames with these indices by layer and state."""
    frames = job.frames
    if not (job.id and indices.size):
        return []
    kinds = frames.layer[indices] * len(words.FRAME_STATES) + frames.state[indices]
    order = np.argsort(kinds, kind="stable")
    groups = np.split(indices[order], np.flatnonzero(np.diff(kinds[order])) + 1)
    firsts = (frames[int(group[0])] for group in groups)
    return [
        Batch(Part(job.id, job.layers[first.layer]), first.state, frames.number[group])
        for first, group in zip(firsts, groups, strict=True)
    ]


def _call(method: str, **options: object) -> Callable[[cuefarm.Farm, Batch], int]:
    def run(farm: cuefarm.Farm, batch: Batch) -> int:
        act, numbers = getattr(farm.job(batch.layer.job_id), method), np.sort(batch.numbers)
        parts = (numbers[at : at + _AT_ONCE].tolist() for at in range(0, len(numbers), _AT_ONCE))
        return sum(act(layer=batch.layer.info.name, frames=part, **options) for part in parts)

    return run


def _name(batch: Batch) -> str:
    first, last, layer = batch.numbers.min(), batch.numbers.max(), batch.layer.info.name
    if first == last:
        return f"frame {first} of {layer}"
    return f"{len(batch.numbers):,} {batch.state} of {layer}, from {first} to {last}"


def _among(*states: str) -> Callable[[Batch], bool]:
    return lambda batch: batch.state in states


def _lost(targets: Sequence[Batch], *states: str) -> str:
    counts = {s: sum(len(each.numbers) for each in targets if each.state == s) for s in states}
    lost = words.frame_counts(counts)
    return lost and f"The work of these frames is thrown away: {lost}."


def _warning(text: str) -> Callable[[Sequence[Batch]], str]:
    return lambda targets: f"{text} {_lost(targets, *_OPEN)}".strip()


def _on_retry(targets: Sequence[Batch], warning: str) -> str:
    if held := sum(len(each.numbers) for each in targets if each.state == "held"):
        warning += (
            f" {words.counted(held, 'held frame')} may run twice: how the last attempt ended is "
            "not known, and it may still be running on its lost host. Make sure that it is not."
        )
    return warning.strip()


_WITH_DEPENDANTS = _warning("They run again, and so does every frame that was made from them.")
_STARTED = _among(*_OPEN, "held", "succeeded", "dead", "eaten")

FRAMES: Kind[Batch] = Kind(
    "frame",
    _name,
    [
        Verb(
            "Retry",
            "Retrying",
            _call("retry"),
            "R",
            _STARTED,
            lambda targets: _on_retry(targets, _lost(targets, *_OPEN, "succeeded")),
            is_main=True,
        ),
        Verb(
            "Retry with dependants",
            "Retrying",
            _call("retry", dependants=True),
            "Shift+R",
            _STARTED,
            lambda targets: _on_retry(targets, _WITH_DEPENDANTS(targets)),
        ),
        Verb(
            "Eat",
            "Ate",
            _call("eat"),
            "E",
            _among(*UNFINISHED, "parked", "dead"),
            _warning(f"They {GIVEN_UP}"),
            is_main=True,
            is_harmful=True,
        ),
        Verb(
            "Kill",
            "Killed",
            _call("kill"),
            "K",
            _among(*UNFINISHED, "parked"),
            _warning("They will be dead until someone retries them."),
            is_main=True,
            is_harmful=True,
        ),
        # Parking a frame that the farm has parked keeps it so until it is unparked.
        Verb("Park", "Parking", _call("park"), "Z", _among(*_OPEN), lambda _: MAY_BE_REQUEUED),
        Verb("Unpark", "Unparking", _call("unpark"), "Shift+Z", _among("parked")),
        Verb(
            "Mark as done",
            "Marked as done",
            _call("mark_done"),
            applies=lambda batch: batch.state != "succeeded",
            warning=_warning("They will count as succeeded, without being rendered."),
        ),
        Verb(
            "Resources of the layer",
            "Changed the layer of",
            lambda farm, batch, **values: EDIT_LAYER.run(farm, batch.layer, **values),
            "F2",
            fields=lambda batch: edits.layer_fields(batch.layer.info),
            advice=EDIT_LAYER.advice,
            is_edit=True,
            check=lambda farm, chosen, values: edits.check_layers(
                farm, [(x.layer.job_id, x.layer.info.name) for x in chosen], values
            ),
            subject=lambda batch: batch.layer.info.name,
        ),
    ],
    count=lambda batch: len(batch.numbers),
)

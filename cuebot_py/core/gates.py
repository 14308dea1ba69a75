"""What a dependency rule means for one layer. Each question is put to all its frames at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cuebot_py.core.jobs import UNSTARTED, FrameState, Job, Layer, Rule
from cuefarm.errors import InvalidInput
from cuefarm.values.ranges import FrameRange

Codes = NDArray[np.uint8]
Positions = NDArray[np.intp]
StatesOf = Callable[[Layer], Codes]

# How an awaited frame stands, and so a gate. Of several, the highest counts.
OPEN, FAILED, PENDING = 0, 1, 2

_STATUS = np.full(len(FrameState), PENDING, np.uint8)
_STATUS[[FrameState.SUCCEEDED, FrameState.EATEN]] = OPEN
_STATUS[[FrameState.DEAD, FrameState.STRANDED]] = FAILED
_IS_UNSTARTED = np.array([state in UNSTARTED for state in FrameState])
_STATE_BEHIND = np.array([FrameState.WAITING, FrameState.STRANDED, FrameState.DEPEND], np.uint8)


def states_of(layer: Layer) -> Codes:
    return np.frombuffer(layer.states, np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Gate:
    """What one dependency means for one layer: which of its frames wait for which others."""

    rule: Rule | None
    """None for that of a sequential layer."""
    layer: Layer
    awaited: Sequence[Layer]
    gated: Positions | None = None
    """The frames behind it, if not all."""
    on: Positions | None = None
    """The frames that they wait for, if not all."""
    paired: bool = False
    """Each of `gated` waits only for the one beside it in `on`."""

    def status(self, states: StatesOf = states_of) -> Codes:
        """Returns whether the gate is OPEN, FAILED or PENDING for each frame of the layer."""
        result = np.zeros(len(self.layer.states), np.uint8)
        if self.rule is None:
            result[1:] = _STATUS[states(self.layer)[:-1]]
            return result
        theirs = self.awaited_status(states)
        if self.rule.spec.on == "any":
            theirs[theirs == FAILED] = OPEN
        elif self.rule.spec.on_job:  # another job can be mended, so this one stays in the queue
            theirs[theirs == FAILED] = PENDING
        if self.paired:
            assert self.gated is not None
            for level in (FAILED, PENDING):
                result[self.gated[theirs == level]] = level
        elif not (self.rule.spec.when == "any_frame" and theirs.min() == OPEN):
            result[slice(None) if self.gated is None else self.gated] = theirs.max()
        return result

    def awaited_status(self, states: StatesOf = states_of) -> Codes:
        theirs = np.concatenate([states(layer) for layer in self.awaited])
        return _STATUS.take(theirs if self.on is None else theirs[self.on])

    def reached_from(self, layer: Layer, positions: Positions) -> Positions:
        """Returns the frames behind it that depend on these frames of an awaited layer."""
        everything = np.arange(len(self.layer.states))
        if self.rule is None:
            return everything[positions.min() + 1 :]
        hit = np.ones(1, bool) if self.on is None else np.isin(self.on, positions)
        gated = everything if self.gated is None else self.gated
        return gated[hit] if self.paired else gated if hit.any() else gated[:0]


def gated_states(layer: Layer, gates: Sequence[Gate], states: StatesOf = states_of) -> Codes:
    """Returns the layer's states, with its unstarted frames as these gates leave them."""
    own = states(layer)
    status = np.zeros(len(own), np.uint8)
    for gate in gates:
        if gate.rule:
            np.maximum(status, gate.status(states), out=status)
    if layer.spec.sequential:
        status = _in_sequence(own, status)
    return np.where(_IS_UNSTARTED[own], _STATE_BEHIND[status], own)


def _in_sequence(own: Codes, status: Codes) -> Codes:
    """Adds to a status the rule that each frame waits for the one before it.

    A run of unstarted frames goes as its first does, so that no news moves frame by frame.
    """
    positions, started = np.arange(len(own)), ~_IS_UNSTARTED[own]
    firsts = np.maximum.accumulate((positions + 1) * started).clip(max=len(own) - 1)
    of_first = np.maximum(status[firsts], _STATUS[own[firsts - 1]] * (firsts > 0))
    pending = np.cumsum(status == PENDING)
    stranded = (of_first == FAILED) & (pending == pending[firsts])
    return np.where(stranded | (positions == firsts), of_first, PENDING).astype(np.uint8)


def gates_for_rule(rule: Rule, awaited_job: Job) -> Iterator[Gate]:
    """Yields a rule's gates. Raises if it names what is not there, or could never block a frame."""
    spec = rule.spec
    awaited, on = awaited_job.layers_named(spec.on_layer), None
    if spec.on_frames is not None:
        on = np.array(
            awaited_job.positions(spec.on_layer, FrameRange.parse(spec.on_frames))[awaited[0]]
        )
    gated: dict[Layer, Positions | None] = dict.fromkeys(rule.job.layers_named(spec.layer))
    if spec.frames is not None:
        found = rule.job.positions(spec.layer, FrameRange.parse(spec.frames))
        gated = {layer: np.array(positions) for layer, positions in found.items()}
    if spec.when != "each_frame":
        yield from (Gate(rule, layer, awaited, only, on) for layer, only in gated.items())
        return
    gates = [_paired(rule, layer, awaited[0], only, on) for layer, only in gated.items()]
    if not any(gate.gated is not None and gate.gated.size for gate in gates):
        mine = ", ".join(str(layer.chunks.frames) for layer in gated)[:60]
        raise InvalidInput(
            f"each_frame with offset {spec.offset} matches none of frames {mine} to those of "
            f"{spec.on_layer!r}, which are {str(awaited[0].chunks.frames)[:60]}. Change the offset."
        )
    yield from gates


def _paired(
    rule: Rule, layer: Layer, awaited: Layer, only: Positions | None, on: Positions | None
) -> Gate:
    (numbers, mine), (their_numbers, theirs) = (
        _frames_and_chunks(layer),
        _frames_and_chunks(awaited),
    )
    _, left, right = np.intersect1d(numbers + rule.spec.offset, their_numbers, True, True)
    mine, theirs = mine[left], theirs[right]
    keep = np.ones(len(mine), bool)
    for positions, wanted in ((mine, only), (theirs, on)):
        keep &= True if wanted is None else np.isin(positions, wanted)
    return Gate(rule, layer, [awaited], mine[keep], theirs[keep], paired=True)


def _frames_and_chunks(layer: Layer) -> tuple[Positions, Positions]:
    """Returns every frame number, and the position of the chunk that renders each."""
    chunks = layer.chunks
    numbers = np.concatenate([np.arange(r.start, r.stop, r.step) for r in chunks.frames.runs])
    indices = np.arange(len(numbers))
    if isinstance(chunks.starts, range):
        return numbers, indices // chunks.starts.step
    return numbers, np.searchsorted(chunks.starts, indices, "right") - 1

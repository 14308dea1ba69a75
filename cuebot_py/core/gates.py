"""What a dependency rule means for the frames behind it. They are all asked about at once."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cuebot_py.core.chunks import Positions
from cuebot_py.core.decisions import Mask
from cuebot_py.core.jobs import UNSTARTED, Codes, FrameState, Job, Layer, Rule, by_state
from cuefarm.errors import InvalidInput
from cuefarm.values.ranges import FrameRange

Side = Layer | Job
"""What waits, or is waited for. A whole job is one side, so that its layers do not multiply."""

# How an awaited frame stands, and so a gate. Of several, the highest counts.
LEVELS = OPEN, FAILED, PENDING = 0, 1, 2

_DONE = {FrameState.SUCCEEDED, FrameState.EATEN}
_HOPELESS = {FrameState.DEAD, FrameState.STRANDED}
_STATUS = by_state(lambda s: OPEN if s in _DONE else FAILED if s in _HOPELESS else PENDING)

STATE_BEHIND = FrameState.WAITING, FrameState.STRANDED, FrameState.DEPEND
"""The state of an unstarted frame behind a gate of each level."""

_BEHIND = [bytes.maketrans(bytes(UNSTARTED), bytes([new] * len(UNSTARTED))) for new in STATE_BEHIND]
_STATES = len(FrameState)
_BEHIND_EACH = b"".join(table[:_STATES] for table in _BEHIND).ljust(256)
"""Translates a level times the number of states, plus a state, into the state behind that level."""
_IS_UNSTARTED = by_state(UNSTARTED.__contains__)


def layers_of(side: Side) -> list[Layer]:
    return side.layers if isinstance(side, Job) else [side]


def job_of(side: Side) -> Job:
    return side if isinstance(side, Job) else side.job


@dataclass(frozen=True, slots=True, eq=False)
class Gate:
    """What one rule means for one side: which of its frames wait for which others."""

    rule: Rule
    behind: Side
    awaited: Side
    gated: Positions | None = None
    """The frames behind it, if they are only some of a layer's."""
    on: Positions | None = None
    """The frames that they wait for, if they are only some of a layer's."""
    paired: bool = False
    """Each of `gated` waits only for the one beside it in `on`."""
    spans: tuple[slice, slice] | None = None
    """The same pairs, if both sides are unbroken. Slices are several times as fast."""

    def tally(self) -> list[int]:
        """Counts the awaited frames that are OPEN, FAILED and PENDING."""
        if self.on is not None:
            codes, on = self._codes(), self.on
            if self.paired:  # a chunk is there once for each of its frames
                (is_awaited := np.zeros(len(codes), bool))[on] = True
                on = np.flatnonzero(is_awaited)
            return [*map(codes.take(on).tobytes().translate(_STATUS).count, LEVELS)]
        tally = [0] * len(LEVELS)
        for state, count in self.awaited.counts.items():
            tally[_STATUS[state]] += count
        return tally

    def level(self) -> int:
        """Returns how the gate stands. If it is paired, that is the highest of its pairs."""
        levels = [*itertools.compress(self._ruled(), self.tally())]
        return OPEN if OPEN in levels and self.rule.spec.when == "any_frame" else max(levels)

    def raise_levels(self, levels: Codes, own: int) -> None:
        """Raises the levels of the frames that it gates: to its `own`, or each to its pair's."""
        assert self.gated is not None
        if not self.paired:
            _raise(levels, self.gated, own)
            return
        ruled = _STATUS.translate(bytes(self._ruled()).ljust(256))
        if self.spans:
            mine, theirs_in_order = levels[self.spans[0]], self._codes()[self.spans[1]]
            np.maximum(mine, _translated(theirs_in_order, ruled), out=mine)
            return
        theirs = self._codes()[self.on].tobytes().translate(ruled)
        for level in (FAILED, PENDING):
            if level in theirs:
                _raise(levels, self.gated[np.frombuffer(theirs, np.uint8) == level], level)

    def pending_in(self, layer: Layer) -> Mask:
        """Returns which frames of an awaited layer would keep it closed, and not just failed."""
        ruled = _STATUS.translate(bytes(self._ruled()).ljust(256))
        return np.equal(_translated(layer.codes, ruled), PENDING)

    def _codes(self) -> Codes:
        assert isinstance(self.awaited, Layer)
        return self.awaited.codes

    def _ruled(self) -> tuple[int, int, int]:
        """Returns what each level of an awaited frame counts as under the rule."""
        if self.rule.spec.on == "any":
            return OPEN, OPEN, PENDING
        # Another job can be mended, so this one stays in the queue.
        return OPEN, PENDING if self.rule.spec.on_job else FAILED, PENDING


def states_behind(layer: Layer, level: int) -> bytearray:
    """Returns the layer's states, with all its unstarted frames behind one level."""
    return layer.states.translate(_BEHIND[level])


def states_behind_each(layer: Layer, levels: Codes) -> bytearray:
    """Returns the layer's states, with each unstarted frame behind its own level."""
    if layer.spec.sequential:
        levels = _in_sequence(layer.codes, levels)
    return bytearray((levels * np.uint8(_STATES) + layer.codes).data).translate(_BEHIND_EACH)


def waits_in_sequence(layer: Layer, frames: Mask) -> bool:
    """Returns whether any of these frames comes after one that is not done."""
    return bool(_translated(layer.codes[:-1], _STATUS)[frames[1:]].any())


def _raise(levels: Codes, positions: Positions, level: int) -> None:
    levels[positions] = level if level == PENDING else np.maximum(levels[positions], level)


def _translated(codes: Codes, table: bytes) -> Codes:
    # For bytes this is several times as fast as indexing an array.
    return np.frombuffer(bytearray(codes.data).translate(table), np.uint8)


def _in_sequence(own: Codes, levels: Codes) -> Codes:
    """Adds to each frame's level the rule that it waits for the frame before it."""
    is_unstarted = _translated(own, _IS_UNSTARTED).view(bool)
    before = _translated(own[:-1], _STATUS)
    before[is_unstarted[:-1]] = PENDING
    result = levels.copy()
    np.maximum(result[1:], before, out=result[1:])
    # A failure strands the whole run of unstarted frames after it, and not one frame at a time.
    if (firsts := (is_unstarted & (result == FAILED)).nonzero()[0]).size:
        is_stop = np.append(~is_unstarted | (levels == PENDING), True)
        stops = np.flatnonzero(is_stop[1:] & ~is_stop[:-1]) + 1
        toggles = np.zeros(len(own) + 1, bool)
        toggles[firsts] = toggles[stops[np.searchsorted(stops, firsts, "right")]] = True
        result[np.logical_xor.accumulate(toggles)[:-1]] = FAILED
    return result


def gates_for(rules: Iterable[Rule], jobs: Mapping[str, Job]) -> list[Gate]:
    """Returns the gates of those rules that are active. `jobs` has the others that they await.

    It raises if a rule names what is not there, or could never block a frame.
    """
    return [
        gate
        for rule in rules
        if rule.state == "active"
        for gate in _gates(rule, jobs[rule.spec.on_job] if rule.spec.on_job else rule.job)
    ]


def side_named(job: Job, layer: str | None) -> Side:
    return job if layer is None else job.layers_named(layer)[0]


def _gates(rule: Rule, awaited_job: Job) -> Iterator[Gate]:
    spec, on = rule.spec, None
    awaited, behind = side_named(awaited_job, spec.on_layer), side_named(rule.job, spec.layer)
    if spec.on_frames is not None:
        [on] = awaited_job.positions(spec.on_layer, FrameRange.parse(spec.on_frames)).values()
    named: Mapping[Layer, Positions] = {}
    if spec.frames is not None:
        named = rule.job.positions(spec.layer, FrameRange.parse(spec.frames))
    if spec.when != "each_frame":
        yield from (Gate(rule, each, awaited, named[each], on) for each in named)
        yield from () if named else [Gate(rule, behind, awaited, None, on)]
        return
    assert isinstance(awaited, Layer)
    layers = list(named or layers_of(behind))
    if not (
        gates := [*filter(None, (_paired(rule, x, awaited, named.get(x), on) for x in layers))]
    ):
        mine = ", ".join(layer.chunks.frames.abridged(60) for layer in layers)[:60]
        raise InvalidInput(
            f"each_frame with offset {spec.offset} matches none of frames {mine} to those of "
            f"{spec.on_layer!r}, which are {awaited.chunks.frames.abridged(60)}. Change the offset."
        )
    yield from gates


def _paired(
    rule: Rule, layer: Layer, awaited: Layer, only: Positions | None, on: Positions | None
) -> Gate | None:
    mine, theirs = layer.chunks.paired_with(awaited.chunks, rule.spec.offset)
    keep = np.ones(len(mine), bool)
    for positions, wanted in ((mine, only), (theirs, on)):
        keep &= True if wanted is None else np.isin(positions, wanted)
    if not keep.any():
        return None
    pairs = mine, theirs = mine[keep], theirs[keep]
    is_unbroken = all((np.diff(side) == 1).all() for side in pairs)
    spans = slice(mine[0], mine[-1] + 1), slice(theirs[0], theirs[-1] + 1)
    return Gate(rule, layer, awaited, mine, theirs, True, spans if is_unbroken else None)

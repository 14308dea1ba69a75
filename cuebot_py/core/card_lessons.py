"""What a layer's frames have shown of one model of card, and so how many should share one.

Every layer with cards learns. Only one with `gpu_share="auto"` books by it.
"""

from dataclasses import dataclass
from typing import NamedTuple

from cuefarm.values.units import MILLI

STEPS = (1, 2, 3, 4, 5, 6, 8, 12)
"""The numbers of frames that may share a card. They are few, since each is a queue of its own."""
MEMORY_MARGIN = 1.25
MARGIN_TO_RISE = 1.4
"""A share has this much more memory than the peak: the first at least, and the second before a
share that is in use gets smaller."""

_ENOUGH_BUSY = 0.75
"""The part of its time for which a card's tenants should keep it busy."""
_DUTY_SLACK = 1.25
"""A step is kept while a duty that is off by this factor would choose it."""
_SHRINKAGE = 1.01
"""Shares are rounded down, to whole thousandths."""
_PEAK_KEPT = 0.995
_GUESS_KEPT = 0.98
"""Of the peak and of a guess, with each frame that succeeds."""
_WEIGHT_OF_LATEST = 0.25
_ALONE = 1.1
_SHARED = 1.5
"""A frame ran alone below the first mean number of tenants, and tests sharing above the second."""
_LEAST_TRIED = 3
_WORTH_SHARING = 1.1
_HARMFUL = 0.9
_OTHER_WORK = 1.3
"""Frames whose time alone has changed by this factor get a new try at sharing."""


class Measured(NamedTuple):
    """What one successful attempt showed, for each of its cards of one model."""

    seconds: float
    busy_seconds: float
    peak_mib: int
    card_mib: int
    """What frames can book of the card."""
    gpu_milli: int
    tenants: float | None
    """The mean number of frames on the card while it ran, if that is known."""
    host_room: int
    short_of: str
    """How many such frames its host has room for on each card, and which of its amounts or its
    pool's settings allows no more."""
    auto_cards: int
    """How many cards it had, or 0 if its layer's share is not `auto`."""


@dataclass(slots=True)
class CardLesson:
    """One layer's figures for one model of card. Times are means that favour recent frames."""

    frames: int = 0
    alone_seconds: float = 0
    idle_seconds: float = 0
    """The part of a frame's time alone in which it leaves the card idle."""
    busy_seconds: float = 0
    """It is the same with neighbours as alone, so shared frames keep it up to date."""
    peak_mib: int = 0
    guessed_mib: int = 0
    """What a frame that ran short is guessed to need. It fades, as the peak does."""
    card_mib: int = 0
    """The least of any card that was measured. A model can come in several sizes, and a pool can
    keep some memory back."""
    host_room: int = 0
    short_of: str = ""
    tenants: int = 1
    """The step that is booked now."""
    tried: int = 0
    gain: float = 1
    """How many frames have shared at this step, and their frames a card-second against alone."""
    most_tenants: int = STEPS[-1]
    judged_seconds: float = 0
    """The highest step that has not failed to pay, and `alone_seconds` when one last did fail."""
    saved_seconds: float = 0
    """The card-seconds that measured shares have saved."""

    @property
    def duty(self) -> float:
        """The part of its time in which a frame that is alone keeps the card busy."""
        return self.busy_seconds / ((self.busy_seconds + self.idle_seconds) or 1)

    @property
    def gpu_milli(self) -> int:
        return MILLI // self.tenants

    @property
    def by_duty(self) -> int:
        return _filling(self.duty)

    def by_memory(self, least_mib: int, margin: float = MEMORY_MARGIN) -> int:
        """Returns the highest step whose share has room for the peak, and for `least_mib`."""
        return _at_most(
            self.card_mib / max(self.peak_mib * margin, self.guessed_mib, least_mib * _SHRINKAGE, 1)
        )

    def learn(self, frame: Measured, least_mib: int) -> None:
        """Takes in a frame that succeeded, and chooses the step for those that follow."""
        is_alone = frame.tenants is not None and frame.tenants < _ALONE
        if not (self.frames or is_alone):
            return
        self._note_times(frame, is_alone)
        self.frames += 1
        # Frames from before a guess must not wear it down while the one that ran short waits.
        if frame.gpu_milli >= self.gpu_milli:
            self.guessed_mib = int(self.guessed_mib * _GUESS_KEPT)
        self.peak_mib = max(frame.peak_mib, int(self.peak_mib * _PEAK_KEPT))
        self.card_mib = min(frame.card_mib, self.card_mib or frame.card_mib)
        self.host_room, self.short_of = frame.host_room, frame.short_of
        if frame.tenants and not is_alone:
            self._check_gain(frame, frame.tenants)
        elif (
            is_alone
            and not 1 / _OTHER_WORK < self.judged_seconds / self.alone_seconds < _OTHER_WORK
        ):
            self.most_tenants = STEPS[-1]
        self.choose(least_mib)

    def choose(self, least_mib: int) -> None:
        """Chooses the step, given that each frame needs at least so much of a card's memory."""
        fewest, most = _filling(self.duty * _DUTY_SLACK), _filling(self.duty / _DUTY_SLACK)
        wanted = (
            self.tenants if self.tenants > 1 and fewest <= self.tenants <= most else self.by_duty
        )
        if wanted > self.tenants and self.frames > 1:
            wanted = max(min(wanted, self.by_memory(least_mib, MARGIN_TO_RISE)), self.tenants)
        wanted = min(wanted, self.by_memory(least_mib), self.most_tenants)
        if wanted != self.tenants:
            self.tenants, self.tried, self.gain = wanted, 0, 1

    def _note_times(self, frame: Measured, is_alone: bool) -> None:
        weight = max(1 / (self.frames + 1), _WEIGHT_OF_LATEST)
        busy = min(frame.busy_seconds, frame.seconds)
        self.busy_seconds += weight * (busy - self.busy_seconds)
        # Neighbours only slow a frame, so one that was quicker with them shows something too. That
        # corrects a first frame that had to compile its kernels.
        if is_alone or frame.seconds - busy < self.idle_seconds:
            self.idle_seconds += weight * (frame.seconds - busy - self.idle_seconds)
        if is_alone or frame.seconds < self.alone_seconds:
            self.alone_seconds += weight * (frame.seconds - self.alone_seconds)

    def _check_gain(self, frame: Measured, tenants: float) -> None:
        """Compares a shared frame with one alone, and goes back a step if sharing does not pay.

        Heavier frames look like a loss too. They end up alone, where `learn` sees the difference.
        """
        alone = min(self.alone_seconds, self.idle_seconds + frame.busy_seconds)
        self.saved_seconds += (alone - frame.seconds / tenants) * frame.auto_cards
        if tenants < _SHARED or self.tenants == 1 or frame.gpu_milli < self.gpu_milli:
            return  # it says nothing of the present step
        self.tried += 1
        weight = max(1 / self.tried, _WEIGHT_OF_LATEST / 2)
        # Smaller neighbours, of other layers, do not make its own share any smaller.
        sharers = min(tenants, MILLI / max(frame.gpu_milli, 1))
        self.gain += weight * (alone * sharers / frame.seconds - self.gain)
        if self.tried >= max(self.tenants, _LEAST_TRIED) and self.gain < _WORTH_SHARING:
            fewer = self.tenants // 2 if self.gain < _HARMFUL else self.tenants - 1
            self.most_tenants, self.judged_seconds = _at_most(fewer), self.alone_seconds


def _filling(duty: float) -> int:
    """Returns the lowest step at which frames of this duty keep a card busy enough.

    Frames that start together load together, and then wait for each other's turns. So duties that
    merely add up to a whole leave the card idle for much of the time.
    """
    enough = (n for n in STEPS if n * duty >= _ENOUGH_BUSY * (1 - duty + n * duty))
    return next(enough, STEPS[-1])


def _at_most(tenants: float) -> int:
    return max((step for step in STEPS if step <= tenants), default=1)

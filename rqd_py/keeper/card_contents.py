"""Moves what one frame has on its cards to the host's memory, and back, where there is room."""

import mmap
import pickle
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

from rqd_py.keeper import checkpoints, host_limits
from rqd_py.keeper.card_memory import CardMemory, read_cards
from rqd_py.keeper.checkpoints import CannotMove
from rqd_py.keeper.platforms import Chore
from rqd_py.keeper.run import Run

_T = TypeVar("_T")
Steps = Generator[None, None, _T]
"""Work that yields whenever it must wait, so that the keeper can tend its other frames."""

_CALL_SECONDS = 30.0
_SECONDS_PER_GIB = 5.0
"""Five times what an H100 was seen to take."""
_ANSWER_BYTES = 1 << 20
_LINGER_SECONDS = 3.0
"""How long the driver may go on counting memory that has left."""
_LOOK_SECONDS = 0.2
_MARGIN_MIB = 128
_STRAY_MIB = 400
"""What a card may hold for no process, such as a display's picture. A context takes more."""


@dataclass(slots=True)
class Traffic:
    """The MiB that are on their way, which no reading shows in full yet. A host has one."""

    to_host: int = 0
    to_cards: Counter[str] = field(default_factory=Counter)


class CardContents:
    """What one frame has on its cards, from when it leaves them until it is back."""

    def __init__(self, run: Run, traffic: Traffic, sysroot: Path) -> None:
        self.mib = 0
        """How much has left."""
        self._run, self._traffic, self._sysroot = run, traffic, sysroot
        self._pids: set[int] = set()
        self._room_needed: Counter[str] = Counter()
        self._is_unnamed = False
        """Whether the driver does not say which memory is the frame's, as in some containers."""

    @property
    def has_left(self) -> bool:
        """Whether any process has been taken off the cards."""
        return bool(self._pids)

    def move_out(self) -> Steps[bool]:
        """Takes the processes that still use CUDA off the cards. Returns whether there were any."""
        lock = partial(checkpoints.lock, self._run.processes.members.keys() - self._pids)
        locked = yield from self._call(lock, _CALL_SECONDS + checkpoints.LOCK_SECONDS)
        # Only now, since until it was locked the frame could take more.
        cards = yield from self._read({*self._run.meter.claims, *self._run.meter.cards_used})
        if not any(card.own_mib for card in cards.values()):
            self._is_unnamed |= bool(locked) or not all(card.legible for card in cards.values())
        if not locked:
            return False
        held = {uuid: self._held(card) for uuid, card in cards.items()}
        yield from self._await_host_memory(mib := sum(held.values()))
        self._pids.update(locked)
        self._run.processes.has_held_gpu_memory = True
        self._traffic.to_host += mib
        try:
            yield from self._call(partial(checkpoints.checkpoint, locked), _seconds_for(mib))
        finally:
            self._traffic.to_host -= mib
        self.mib += mib
        for uuid in filter(held.get, held):
            # A frame that had filled its card could never have the margin.
            self._room_needed[uuid] += held[uuid] + min(cards[uuid].free_mib, _MARGIN_MIB)
        return True

    def remainder(self) -> Steps[CannotMove | None]:
        """Waits briefly for the frame's cards to empty. Returns the trouble if they do not."""
        deadline = time.monotonic() + _LINGER_SECONDS
        while True:
            cards = yield from self._read(self._run.meter.claims)
            if not (mib := sum(map(self._held, cards.values()))):
                return None
            if time.monotonic() < deadline:
                yield from rest(_LOOK_SECONDS)
            elif self._is_unnamed:
                return CannotMove(f"{mib} MiB stayed on its GPU, and the driver does not say whose")
            else:
                cause = f"{mib} MiB of it stayed on its GPU, as the memory of graphics does"
                return CannotMove(cause, lies_in_frame=True)

    def shortfall(self) -> Steps[int]:
        """Returns how many MiB the cards lack for the frame to come back."""
        if not self._room_needed:
            return 0
        # What arrives during the reading may be in neither the reading nor the later traffic.
        before = self._traffic.to_cards.copy()
        cards = yield from self._read(self._room_needed)
        wanted = self._room_needed + (before | self._traffic.to_cards)
        return sum(max(wanted[uuid] - card.free_mib, 0) for uuid, card in cards.items())

    def move_in(self) -> Steps[None]:
        # The number of a process that has died may be anyone's by now.
        restore = partial(checkpoints.restore, self._pids & self._run.processes.members.keys())
        self._traffic.to_cards += self._room_needed
        try:
            yield from self._call(restore, _seconds_for(self.mib))
        finally:
            self._traffic.to_cards -= self._room_needed

    def _held(self, card: CardMemory) -> int:
        is_suspect = self._is_unnamed and card.unnamed_mib > _STRAY_MIB
        return card.own_mib + card.unnamed_mib * is_suspect

    def _await_host_memory(self, mib: int) -> Steps[None]:
        """Waits while it depends on other frames' moves whether the host has room, or raises."""
        while (spare := host_limits.spare_mib(self._sysroot)) is not None:
            if mib > spare:
                raise CannotMove(f"its GPU holds {mib} MiB, and its host can spare only {spare}")
            if mib + self._traffic.to_host <= spare:
                return
            yield

    def _read(self, uuids: Collection[str]) -> Steps[dict[str, CardMemory]]:
        return self._call(partial(read_cards, uuids, self._run.processes.members), _CALL_SECONDS)

    def _call(self, work: Callable[[], _T], seconds: float) -> Steps[_T]:
        """Calls the driver in a child, and returns or raises what the work does."""

        def answer() -> None:
            try:
                shared.write(pickle.dumps(work()))
            except CannotMove as trouble:
                shared.write(pickle.dumps(trouble))

        with mmap.mmap(-1, _ANSWER_BYTES) as shared:
            chore = self._run.processes.chore = Chore(answer, seconds)
            try:
                while not chore.is_over:
                    yield
            finally:
                trouble, self._run.processes.chore = chore.finish(), None
            if trouble or not shared[0]:
                raise CannotMove(f"the driver did not answer ({trouble or 'the call crashed'})")
            if isinstance(result := pickle.loads(shared), CannotMove):
                raise result
            return cast(_T, result)


def rest(seconds: float) -> Steps[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield


def _seconds_for(mib: int) -> float:
    return round(_CALL_SECONDS + _SECONDS_PER_GIB * mib / 1024)

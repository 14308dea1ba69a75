"""Works out what one frame would book of each card that it fits, and how that leaves the card."""

from typing import NamedTuple

import numpy as np

from cuebot_py.scheduling.fit import (
    fitting_cards,
    memory_free,
    memory_to_share,
    milli_to_book,
    open_hosts,
)
from cuebot_py.scheduling.packing import room
from cuebot_py.scheduling.shape import Shape, Tenancy, side_by_side
from cuebot_py.scheduling.table import CardState, HostRow, Numbers, Table, Traits, View
from cuefarm.values.units import MILLI

_MOST_KEPT = 50_000
_CROWDED = 4
"""A card is crowded if more than one part in this of its memory is used outside any booking."""


class Offer(NamedTuple):
    """What one frame would book of a card in some state, and the card's state after that."""

    milli: int
    booked_mib: int
    memory_mib: int
    room: int
    crowded: bool
    """Whether a program outside the farm uses much of its memory, and so may want more."""
    after: CardState


class Offers:
    """Works out offers and remembers them.

    A call to NumPy is slow, so the arrays are asked only once about each state of a card.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._open: dict[tuple[Shape, Traits], bool] = {}
        self._known: dict[tuple[Shape, Traits, CardState], Offer | None] = {}

    def on(self, shape: Shape, host: HostRow) -> dict[CardState, Offer] | None:
        """Returns the offers of the host's cards that fit, by their state.

        Returns None if the host is closed to the shape, or has too few such cards.
        """
        if len(self._known) + len(self._open) > _MOST_KEPT:
            self._known, self._open = {}, {}
        traits, known = host.traits, self._known
        if (is_open := self._open.get((shape, traits))) is None:
            is_open = open_hosts(side_by_side(shape), self._table.imagine(traits, ())).item()
            self._open[shape, traits] = is_open
        if not (is_open and shape.gpus):
            return {} if is_open else None
        states = dict.fromkeys(host.cards)
        if new := [state for state in states if (shape, traits, state) not in known]:
            made = _work_out(shape, self._table.imagine(traits, new))
            known.update(zip(((shape, traits, state) for state in new), made, strict=True))
        offers = {state: offer for state in states if (offer := known[shape, traits, state])}
        return offers if sum(map(offers.__contains__, host.cards)) >= shape.gpus else None


def _work_out(shape: Shape, host: View) -> list[Offer | None]:
    shapes, cards = side_by_side(shape), host.cards
    if not any(fits := fitting_cards(shapes, host).ravel().tolist()):
        return [None] * len(fits)
    milli = np.broadcast_to(milli_to_book(shapes, host)[0], cards.model.shape)
    booked = _memory_to_book(shape, host, milli)
    after = cards._replace(
        tenants=cards.tenants + 1,
        milli_free=cards.milli_free - milli,
        memory_booked=cards.memory_booked + booked,
    )
    crowded = cards.memory_unbooked * _CROWDED > cards.memory_mib
    figures = np.hstack([milli, booked, cards.memory_mib, room(host), crowded, *after]).tolist()
    return [
        Offer(milli, booked, memory_mib, its_room, bool(crowded), tuple(state)) if fit else None
        for fit, (milli, booked, memory_mib, its_room, crowded, *state) in zip(
            fits, figures, strict=True
        )
    ]


def _memory_to_book(shape: Shape, host: View, milli: Numbers) -> Numbers:
    """Returns the memory that a frame would book of each card, out of what the pool allows."""
    if shape.tenancy is Tenancy.ALONE:
        return host.cards.memory_mib
    if shape.tenancy is Tenancy.STATED_MEMORY:
        return np.full_like(host.cards.memory_mib, shape.gpu_memory_mib)
    by_share = np.minimum(memory_to_share(host) * milli // MILLI, memory_free(host))
    if not shape.model_shares:
        return by_share
    # Outside use shrinks a share, but not below what the layer states.
    return np.where(milli == MILLI, host.cards.memory_mib, by_share.clip(shape.gpu_memory_mib))

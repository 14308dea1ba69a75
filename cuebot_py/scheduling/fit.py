"""Decides whether a frame fits a host, for placement, packing and explanations alike.

Each condition is a mask over (shapes, cards, hosts), with a 1 for each axis that it ignores.
"""

import functools
import operator
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

import numpy as np

from cuebot_py.core.hosts import has_tags, is_model
from cuebot_py.scheduling.shape import SLICE_SLACK_MILLI, Shape, Shapes
from cuebot_py.scheduling.table import Amounts, HostColumns, Mask, Numbers, View
from cuebot_py.scheduling.topology import tightest_distance
from cuefarm.model.systems import runs_on
from cuefarm.values.units import MILLI

_TENTHS_SPREAD = 1
"""The tenths of a card's memory up to which outside use shrinks every share alike.

A desktop is such a use.
"""
_TENTHS_ENOUGH = 9
"""The tenths of a share's memory that must be free.

Outside use wavers, and the last share of a card must still fit.
"""
_ENOUGH_ALONE = MILLI // 2 * 100 // ((10 - _TENTHS_SPREAD) * _TENTHS_ENOUGH)
"""The share that comes to half of a card, which must be free for a frame to take it whole."""
_SAME_SIZE = 0.95
"""A card with less than this of a measured card's memory is not shared until it is measured too."""


class Misfit(Enum):
    """A reason why a host cannot take a frame.

    A host is blamed for the first that applies, so lasting reasons come before temporary ones.
    The names are public, in lower case, as the `kind` of a `Wait`.
    """

    POOL = auto()
    OS = auto()
    TAGS = auto()
    CAPABILITY = auto()
    GPU_COUNT = auto()
    GPU_MODEL = auto()
    GPU_MEMORY = auto()
    GPU_SHARING = auto()
    GPU_LINK = auto()
    CORES = auto()
    MEMORY = auto()
    AWAY = auto()
    LOCKED = auto()
    QUARANTINED = auto()
    RECLAIMED = auto()
    STRAYS = auto()
    REFUSED = auto()
    GPUS_OUT = auto()
    JOB_CAP = auto()
    CEILING = auto()
    LIMIT = auto()
    RESERVED = auto()
    GPUS_BUSY = auto()
    GPU_MEMORY_BUSY = auto()
    GPU_LINK_BUSY = auto()
    CORES_BUSY = auto()
    MEMORY_BUSY = auto()
    HEADROOM = auto()

    @property
    def lasting(self) -> bool:
        """Whether the host lacks something for good, so that waiting will not help."""
        return self.value < Misfit.AWAY.value


Condition = tuple[Misfit, Mask]
"""A misfit, and a mask that is true where it does not apply."""


def fitting_cards(shapes: Shapes, view: View) -> Mask:
    return _all(card_conditions(shapes, view))


def fitting_hosts(shapes: Shapes, view: View, cards: Mask) -> Mask:
    """Returns which hosts fit each shape, as (shapes, 1, hosts), given the cards that fit."""
    return open_hosts(shapes, view) & have_enough(shapes, view, cards)


def open_hosts(shapes: Shapes, view: View) -> Mask:
    """Returns which hosts would fit each shape if cards did not matter, as (shapes, 1, hosts)."""
    return _for_each(shapes, _all(host_conditions(shapes, view)))


def misfits(shapes: Shapes, view: View) -> Iterator[Condition]:
    """Yields each misfit with the hosts that are free of it. It is slower than `fitting_hosts`."""
    yield from host_conditions(shapes, view)
    cards = np.ones((1, 1, 1), bool)
    for misfit, mask in card_conditions(shapes, view):
        cards = cards & mask
        yield misfit, cards.sum(axis=1, keepdims=True) >= shapes.gpus
        if misfit is Misfit.GPU_SHARING:
            yield Misfit.GPU_LINK, have_enough(shapes, view, cards)
    yield Misfit.GPU_LINK_BUSY, have_enough(shapes, view, cards)


def suited_hosts(shape: Shape, view: View) -> Mask:
    """Returns which hosts have no lasting misfit for the shape, however busy they are now."""
    suited = np.ones(len(view), bool)
    for misfit, mask in misfits(Shapes([shape]), view):
        if misfit.lasting:
            suited &= mask.ravel()
    return suited


def first_lasting_misfit(shape: Shape, one_host: View) -> Misfit | None:
    unmet = (misfit for misfit, mask in misfits(Shapes([shape]), one_host) if not mask.all())
    return min((each for each in unmet if each.lasting), key=lambda x: x.value, default=None)


def host_conditions(shapes: Shapes, view: View) -> Iterator[Condition]:
    """Yields the conditions that a host must meet, apart from those on its cards."""
    hosts, table = view.hosts, view.table
    yield Misfit.POOL, table.pool_names.answers(_is_pool, shapes.pools)[:, None, hosts.pool]
    yield Misfit.TAGS, table.tag_sets.answers(has_tags, shapes.tags)[:, None, hosts.tags]
    yield Misfit.OS, table.systems.answers(runs_on, shapes.systems)[:, None, hosts.system]
    if any(shapes.capabilities):
        able = table.capability_sets.answers(frozenset.issubset, shapes.capabilities)
        yield Misfit.CAPABILITY, able[:, None, hosts.capabilities]
    yield Misfit.CORES, hosts.millicores >= shapes.millicores
    yield Misfit.MEMORY, hosts.memory_mib >= shapes.memory_mib
    yield Misfit.AWAY, hosts.up == 1
    yield Misfit.LOCKED, hosts.locked == 0
    yield Misfit.QUARANTINED, hosts.quarantined == 0
    yield Misfit.RECLAIMED, hosts.reclaimed == 0
    yield Misfit.STRAYS, hosts.strays == 0
    if shapes.refused:
        willing = np.ones((len(shapes.each), 1, len(view)), bool)
        for index in shapes.refused:
            rows = [table.rows.get(name, -1) for name in shapes.each[index].refused_by]
            willing[index] = np.isin(hosts.row, rows, invert=True)
        yield Misfit.REFUSED, willing
    millicores, memory_mib = left_over(shapes, hosts)
    yield Misfit.CORES_BUSY, millicores >= 0
    yield Misfit.MEMORY_BUSY, memory_mib >= 0


def left_over(shapes: Shape | Shapes, hosts: Amounts | HostColumns) -> tuple[Any, Any]:
    """Returns the millicores and memory that a frame would leave free, as numbers or arrays."""
    taken = shapes.millicores + shapes.whole_host * (hosts.millicores - shapes.millicores)
    return hosts.millicores_free - taken, hosts.memory_free - shapes.memory_mib


def card_conditions(shapes: Shapes, view: View) -> Iterator[Condition]:
    """Yields the conditions that a card must meet.

    A host needs enough cards that meet them all, and each card must have the memory by itself.
    """
    cards, alone = view.cards, _milli_wanted(shapes, view) == MILLI
    countable = cards.present[None] == 1
    if cards.mig.any():  # CUDA gives a process only one instance
        countable = countable & ((cards.mig == 0) | (shapes.gpus <= 1))
    yield Misfit.GPU_COUNT, countable
    yield Misfit.GPU_MODEL, view.table.models.answers(is_model, shapes.gpu_models)[:, cards.model]
    yield Misfit.GPU_MEMORY, cards.memory_mib >= shapes.gpu_memory_mib
    shareable = cards.shareable == cards.present
    yield Misfit.GPU_SHARING, shareable if shareable.all() else shareable | alone
    yield Misfit.GPUS_OUT, cards.healthy == 1

    milli, empty = milli_to_book(shapes, view), cards.tenants == 0
    # A share that rounds up to a whole card needs an empty one too.
    taken_whole = (cards.tenants == 1) & (cards.milli_free == 0)
    has_seat = (cards.tenants < view.hosts.max_tenants) & ~taken_whole
    most = np.where(has_seat, np.minimum(cards.milli_free, MILLI - 1 + empty), -1)
    yield Misfit.GPUS_BUSY, most.astype(np.int16) >= milli.astype(np.int16)

    if cards.memory_mib.any():
        free = memory_free(view)
        # For frames that state no memory: the largest share whose memory is free.
        covered = free * 10 * MILLI // np.maximum(memory_to_share(view) * _TENTHS_ENOUGH, 1)
        by_share = shapes.gpu_memory_mib == 0
        if shapes.measured:  # whose stated memory is only the least
            is_measured = np.array([bool(each.model_shares) for each in shapes.each])
            by_share = by_share | (is_measured[:, None, None] & ~alone)
        unstated = by_share * np.where(milli == MILLI, _ENOUGH_ALONE, milli)
        enough = np.where(cards.memory_mib, covered, MILLI) >= unstated
        yield Misfit.GPU_MEMORY_BUSY, enough & (memory_to_state(view) >= shapes.gpu_memory_mib)


def have_enough(shapes: Shapes, view: View, cards: Mask) -> Mask:
    """Returns which hosts have as many of these cards as a shape needs, close enough together."""
    enough: Mask = cards.sum(axis=1, keepdims=True, dtype=np.int16) >= shapes.gpus
    if shapes.linked:
        enough, cards = _for_each(shapes, enough).copy(), _for_each(shapes, cards)
    for index in shapes.linked:
        shape = shapes.each[index]
        for host in np.flatnonzero(enough[index]):
            candidates = view.table.cards[view.hosts.row[host]]
            distance = tightest_distance(candidates, cards[index, :, host], shape.gpus)
            enough[index, 0, host] = distance <= shape.distance
    return enough


def seats_on_cards(shapes: Shapes, view: View) -> Numbers:
    """Counts the frames that each host's cards have room for, as (shapes, hosts)."""
    view = view.plentiful()
    cards = fitting_cards(shapes, view)
    by_share = view.cards.milli_free // np.maximum(milli_to_book(shapes, view), 1)
    by_memory = memory_to_state(view) // shapes.gpu_memory_mib.clip(1)
    per_card = np.minimum(by_share, np.where(shapes.gpu_memory_mib, by_memory, by_share))
    per_card = np.clip(per_card, 1, view.hosts.max_tenants - view.cards.tenants)
    seats: Numbers = (per_card * cards).sum(axis=1, keepdims=True) // shapes.gpus
    return (seats * fitting_hosts(shapes, view, cards))[:, 0]


def milli_to_book(shapes: Shapes, view: View) -> Numbers:
    """Returns the thousandths that a frame books of each card, rounded up to the pool's slices."""
    slices, wanted = view.hosts.slices, _milli_wanted(shapes, view)
    if not slices.any():
        return wanted
    count = np.maximum(-((SLICE_SLACK_MILLI - 1 - wanted) * slices // MILLI), 1)
    return np.where(slices, count * MILLI // np.maximum(slices, 1), wanted)


def _milli_wanted(shapes: Shapes, view: View) -> Numbers:
    """Returns the thousandths that each shape asks for. A measured share goes by the card."""
    if not shapes.measured:
        return shapes.gpu_milli
    cards = view.cards
    wanted = np.broadcast_to(shapes.gpu_milli, (len(shapes.each), *cards.model.shape)).copy()
    size = (cards.memory_mib - cards.memory_reserved) * cards.shareable
    for index in shapes.measured:
        wanted[index] = MILLI
        for share in shapes.each[index].model_shares:
            is_its_model = view.table.models.answers(operator.eq, (share.model,))[0][cards.model]
            wanted[index][is_its_model & (size >= share.card_mib * _SAME_SIZE)] = share.gpu_milli
    return wanted


def memory_free(view: View) -> Numbers:
    cards = view.cards
    taken = cards.memory_booked + cards.memory_unbooked + cards.memory_reserved
    return np.maximum(cards.memory_mib - taken, 0)


def memory_to_state(view: View) -> Numbers:
    """Returns the most memory that a frame can ask of each card.

    On an empty card that includes the driver's reserve, so that the card's nominal size fits.
    """
    return memory_free(view) + np.where(view.cards.tenants, 0, view.cards.memory_reserved)


def memory_to_share(view: View) -> Numbers:
    """Returns the memory of each card of which a frame that states none books its share."""
    whole: Numbers = view.cards.memory_mib - view.cards.memory_reserved
    return whole - np.minimum(view.cards.memory_unbooked, whole * _TENTHS_SPREAD // 10)


def _all(conditions: Iterator[Condition]) -> Mask:
    """Combines the conditions' masks, the small ones first, which spares most of the work."""
    return functools.reduce(np.logical_and, sorted((mask for _, mask in conditions), key=np.size))


def _for_each(shapes: Shapes, mask: Mask) -> Mask:
    """Repeats a mask that all the shapes share, so that it has an entry for each."""
    return mask if len(mask) == len(shapes.each) else mask.repeat(len(shapes.each), axis=0)


def _is_pool(wanted: str | None, pool: str) -> bool:
    return wanted in (None, pool)

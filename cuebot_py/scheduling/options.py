"""The ways in which one frame could be placed, and what each would book."""

from dataclasses import dataclass, replace

import numpy as np

from cuebot_py.scheduling.fit import memory_free, memory_to_share, milli_to_book
from cuebot_py.scheduling.shape import Shape, Shapes, Tenancy
from cuebot_py.scheduling.table import Numbers, View
from cuefarm.units import MILLI


@dataclass(frozen=True, slots=True)
class Options:
    shapes: Shapes
    """Only the frame's."""
    view: View
    hosts: Numbers
    """(options,): positions in the view."""
    cards: Numbers
    """(the frame's cards, options): positions among the host's cards."""

    @property
    def shape(self) -> Shape:
        return self.shapes.each[0]

    def __len__(self) -> int:
        return len(self.hosts)

    def compact(self) -> "Options":
        """The same, on a view of its own that has one host for each option."""
        return replace(self, view=self.view.take(self.hosts), hosts=np.arange(len(self)))

    def milli(self) -> Numbers:
        """(options,): booked on each card."""
        by_host = milli_to_book(self.shapes, self.view).ravel()
        return np.broadcast_to(by_host, len(self.view))[self.hosts]

    def memory_mib(self) -> Numbers:
        """Like `cards`: what it books of the memory that the pool allows."""
        chosen = self.cards, self.hosts
        if self.shape.tenancy is Tenancy.ALONE:
            return self.view.cards.memory_mib[chosen]
        if self.shape.tenancy is Tenancy.STATED_MEMORY:
            return np.full_like(self.cards, self.shape.gpu_memory_mib)
        share = memory_to_share(self.view)[chosen] * self.milli() // MILLI
        return np.minimum(share, memory_free(self.view)[chosen])

    def outcomes(self) -> View:
        """Each option's host, as it would be with the frame on it."""
        mine, shape = self.compact(), self.shape
        hosts, cards, chosen = mine.view.hosts, mine.view.cards, (mine.cards, mine.hosts)
        milli, memory_mib = mine.milli(), mine.memory_mib()
        cards.milli_free[chosen] -= milli
        cards.memory_booked[chosen] += memory_mib
        cards.tenants[chosen] += 1
        hosts.millicores_free[:] -= hosts.millicores if shape.whole_host else shape.millicores
        hosts.memory_free[:] -= shape.memory_mib
        return mine.view

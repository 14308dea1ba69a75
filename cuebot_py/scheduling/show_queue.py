"""Merges one show's queues into one, for a round of placement."""

import bisect
from collections.abc import Mapping, Sequence

from cuebot_py.scheduling.placement import Ranking
from cuebot_py.scheduling.queues import Queues, Rank, Ticket, rank_of
from cuebot_py.scheduling.shape import Shape


class ShowQueue:
    """Finds a show's next ticket, over all of its shapes.

    While frames only start, tickets only fall back and a queue that cannot be served stays so. Each
    search therefore goes on from where the last one stopped.
    """

    def __init__(self, queues: Queues, show: str, rankings: Mapping[Shape, Ranking]) -> None:
        self.passed: set[Ticket | Shape] = set()
        """The tickets, and whole shapes, that were turned away in this round."""
        self._queues, self._show, self._rankings = queues, show, rankings
        self._closed_to: Rank | tuple[()] = ()
        """The rank at which a search begins. No queue with an earlier head can be served."""

    def head(self, due: Sequence[bool]) -> Ticket | None:
        """Returns the first ticket that may still start a frame, or None.

        `due` says whether to serve frames without cards, and whether those with.
        """
        best: Ticket | None = None
        without_cards, with_cards = due
        heads, passed = self._queues.heads_by_show.get(self._show, []), self.passed
        for index in range(bisect.bisect_left(heads, self._closed_to, key=rank_of), len(heads)):
            head, shape = heads[index], heads[index].shape
            if best and rank_of(best) < rank_of(head):
                break
            is_due = with_cards if shape.gpus else without_cards
            if not (is_due and self._rankings[shape].is_hopeful) or shape in passed:
                continue
            if not best:
                self._closed_to = rank_of(head)
            if head not in passed:
                return head
            queue = self._queues.by_show[self._show][shape]
            ticket = next((each for each in queue if each not in passed), None)
            best = min(filter(None, (best, ticket)), key=rank_of, default=None)
        return best

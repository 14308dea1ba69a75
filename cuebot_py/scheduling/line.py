"""One show's queues as one line, for a round of placement."""

import heapq
from collections.abc import Mapping, Sequence

from cuebot_py.scheduling.placement import Ranking
from cuebot_py.scheduling.queues import Queues, Ticket, rank_of
from cuebot_py.scheduling.shape import Shape


class Line:
    """While frames only start, a queue's head can only fall back. So it is looked at lazily."""

    def __init__(self, all_queues: Queues, show: str, rankings: Mapping[Shape, Ranking]) -> None:
        self.passed: set[Ticket | Shape] = set()
        self._by_show, self._show, self._rankings = all_queues.by_show, show, rankings
        queues = self._by_show[show]
        # No two queues' heads have one rank, so shapes are never compared.
        self._heap = [(rank_of(q[0]), s) for s, q in queues.items() if rankings[s].is_hopeful]
        heapq.heapify(self._heap)

    def head(self, due: Sequence[bool]) -> Ticket | None:
        """`due` says whether to serve frames without cards, and with."""
        queues = self._by_show.get(self._show, {})
        while self._heap:
            rank, shape = self._heap[0]
            is_open = due[shape.gpus > 0] and self._rankings[shape].is_hopeful
            queue = queues.get(shape, ()) if is_open and shape not in self.passed else ()
            ticket = next((each for each in queue if each not in self.passed), None)
            if not ticket:
                heapq.heappop(self._heap)
            elif ticket.rank != rank:
                heapq.heapreplace(self._heap, (rank_of(ticket), shape))
            else:
                return ticket
        return None

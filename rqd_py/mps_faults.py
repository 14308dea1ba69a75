"""Tells which capped frames failed under a fault that MPS spreads to all its clients on a card.

MPS does not name the culprit, so none of them spends a retry. A frame that was alone does.
"""

import asyncio
from collections.abc import Collection
from dataclasses import replace

from rqd_py.keeper.messages import Ending, News
from rqd_py.keeper.mps_control import has_faulted_server, pipe_folder

_REASON = "a fault under MPS struck every capped frame on its GPU, and may have been another's"


class MpsFaults:
    """Follows the capped frames, and remembers those that shared a card when it had a fault."""

    def __init__(self) -> None:
        self._cards: dict[str, set[str]] = {}
        """The cards of each capped attempt that runs, or whose failure is yet to be judged."""
        self._struck: set[str] = set()

    def follow(self, news: News) -> None:
        meters = news.running | {ending.attempt_id: ending.meter for ending in news.ended}
        self._cards |= {id: set(meter.claims) for id, meter in meters.items() if meter.capped}

    def forget(self, attempt_id: str) -> None:
        self._cards.pop(attempt_id, None)
        self._struck.discard(attempt_id)

    async def judge(self, failures: list[Ending], xid_cards: Collection[str]) -> list[Ending]:
        """Returns the failures, with those that a shared fault explains turned into losses.

        A server recovers once its last client is gone, so an Xid counts as a sign of a fault too.
        """
        self._struck |= self._sharing(xid_cards)
        # One with a reason of its own, such as a timeout, did not die of the fault.
        unexplained = {each.attempt_id for each in failures if not each.reason}
        cards = {card for id in unexplained - self._struck for card in self._cards.get(id, ())}
        sharing = self._sharing(cards)
        is_faulted = bool(sharing) and await asyncio.to_thread(has_faulted_server, pipe_folder())
        if is_faulted:
            self._struck |= sharing & self._cards.keys()  # some may have ended meanwhile
        lost = unexplained & self._struck
        return [
            replace(each, outcome="lost", reason=_REASON) if each.attempt_id in lost else each
            for each in failures
        ]

    def _sharing(self, cards: Collection[str]) -> set[str]:
        """Returns the capped attempts that have one of these cards together with another."""
        tenants = ([id for id, own in self._cards.items() if card in own] for card in cards)
        return {id for ids in tenants if len(ids) > 1 for id in ids}

"""Tracks the attempts that this host answers for. It is pure, so the simulation runs it too.

An attempt is entered when it is launched, and struck out only when its result is acknowledged. In
between, a repeated launch does nothing.
"""

from collections.abc import Iterable
from dataclasses import replace

from cuefarm.model.agent_messages import Hello, Inventory, MoveMade, Orders, Report, Result, Usage
from cuefarm.model.capabilities import PROVIDED
from cuefarm.model.spec import LINUX


class Ledger:
    """The attempts that are running here, and the results that are not yet acknowledged."""

    def __init__(self, running: Iterable[str], results: Iterable[Result]) -> None:
        self.running = dict.fromkeys(running, Usage())
        self.results = {result.attempt_id: result for result in results}
        self._moves: dict[str, MoveMade] = {}

    def greeting(
        self,
        name: str,
        identity: str,
        boot: str,
        inventory: Inventory,
        capabilities: tuple[str, ...] = PROVIDED,
        system: str = LINUX,
    ) -> Report:
        """Returns the first report of a stream, which lists every attempt, result and move."""
        known = (*self.running, *self.results)
        hello = Hello(name, identity, inventory, known, boot, system, capabilities)
        return Report(hello=hello, results=[*self.results.values()], moves=[*self._moves.values()])

    def accept(self, orders: Orders) -> Orders:
        """Enters the orders, and returns the part of them that is still to be carried out."""
        launches = []
        for launch in orders.launches:
            if launch.attempt_id not in self.running and launch.attempt_id not in self.results:
                self.running[launch.attempt_id] = Usage()
                launches.append(launch)
        stops = [id for id in orders.stops if id in self.running or self._has_open_slot(id)]
        acknowledged = [id for id in orders.acknowledged if self.results.pop(id, None)]
        moves = [move for move in orders.moves if move.attempt_id in self.running]
        return replace(
            orders, launches=launches, stops=stops, acknowledged=acknowledged, moves=moves
        )

    def note_move(self, made: MoveMade) -> bool:
        """Enters an attempt's last completed move, and returns whether it is yet to be reported."""
        is_new = made != self._moves.get(made.attempt_id)
        self._moves[made.attempt_id] = made
        return is_new

    def record(self, result: Result) -> None:
        self.running.pop(result.attempt_id, None)
        self._moves.pop(result.attempt_id, None)
        self.results[result.attempt_id] = result

    def _has_open_slot(self, attempt_id: str) -> bool:
        return attempt_id in self.results and self.results[attempt_id].slot_open

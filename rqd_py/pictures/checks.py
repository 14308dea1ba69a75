"""Holds an attempt's ending back until its pictures are inspected, and adds them to its result.

The keeper knows nothing of this. It keeps the ending until the result is acknowledged, so an agent
that restarts meanwhile only inspects the pictures again.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NoReturn

from cuefarm.model.agent_messages import Launch, Outcome, Result
from cuefarm.model.pictures import (
    MOST_THUMBNAIL_BYTES_PER_RESULT,
    Inspection,
    Inspections,
    PictureCheck,
)
from rqd_py.keeper.log import Log
from rqd_py.keeper.messages import KEEPER_FOLDER, Ending, Task
from rqd_py.pictures.inspectors import Inspectors
from rqd_py.pictures.messages import Question, unchecked
from rqd_py.pictures.orders import Order, OrderBook, order_for
from rqd_py.settings import Settings

_LONGEST_PATH = 1000
_MOST_NOTED = 10
_WORDS = {"missing": "is missing", "unreadable": "cannot be read: {}", "nan": "has {}"}


class PictureChecks:
    """The checks of this host's attempts: those that are ordered, under way and done."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._orders = OrderBook(settings.data / KEEPER_FOLDER / "pictures")
        self._inspectors = Inspectors()
        self._held: dict[str, Ending] = {}
        """The newest ending of each attempt under way. A slot's is told again as it closes."""
        self._due: asyncio.Queue[str] = asyncio.Queue()
        self._found: dict[str, Inspections] = {}

    def recover(self, known: Collection[str]) -> None:
        """Starts afresh with a keeper that knows these attempts."""
        self._orders.recover(known)
        self._found = {id: found for id, found in self._found.items() if id in known}
        self._held, self._due = {}, asyncio.Queue()

    def expect(self, launches: Sequence[Launch], tasks: Sequence[Task]) -> None:
        for launch, task in zip(launches, tasks, strict=True):
            if launch.pictures:
                self._orders.add(task.attempt_id, order_for(launch, task, self._settings.path_map))

    def forget(self, attempt_ids: Collection[str]) -> None:
        self._orders.remove(attempt_ids)
        for attempt_id in attempt_ids:
            self._found.pop(attempt_id, None)

    def is_checking(self, attempt_id: str) -> bool:
        return attempt_id in self._held

    def hold(self, ending: Ending) -> bool:
        """Takes an ending whose pictures are yet to be inspected, and returns whether it did."""
        id = ending.attempt_id
        has_finished = ending.exit_code == 0 and ending.outcome in ("succeeded", "failed")
        if not (self._orders.get(id) and has_finished) or id in self._found:
            return False
        if id not in self._held:
            self._due.put_nowait(id)
        self._held[id] = ending
        return True

    def completed(self, result: Result) -> Result:
        """Returns a result with its pictures. With "fail", a problem makes a failure of it."""
        order, found = self._orders.get(result.attempt_id), self._found.get(result.attempt_id)
        if not (order and found):
            return result
        complaints = _complaints(order.check, found.items) if order.check.fails else []
        if complaints and result.outcome is Outcome.SUCCEEDED:
            reason = f"its {complaints[0]}"
            # A frame that was skipped has yet to run, so it must not spend a retry.
            outcome, never_ran = Outcome.LOST if result.skipped else Outcome.FAILED, result.skipped
            result = replace(
                result, outcome=outcome, reason=reason, skipped=False, never_started=never_ran
            )
        return replace(result, pictures=found)

    async def run(self, release: Callable[[Ending], None]) -> NoReturn:
        """Inspects the pictures of the endings that are held, and then releases each."""
        checks: dict[asyncio.Task[Inspections], str] = {}
        next_due = asyncio.create_task(self._due.get())
        try:
            while True:
                await asyncio.wait([next_due, *checks], return_when=asyncio.FIRST_COMPLETED)
                if next_due.done():
                    id, next_due = next_due.result(), asyncio.create_task(self._due.get())
                    order = self._orders.get(id)
                    assert order
                    checks[asyncio.create_task(self._inspect(order))] = id
                for check in [each for each in checks if each.done()]:
                    id = checks.pop(check)
                    self._found[id] = check.result()
                    release(self._held.pop(id))
        finally:
            for task in (next_due, *checks):
                task.cancel()
            await asyncio.wait([next_due, *checks])

    async def close(self) -> None:
        await self._inspectors.close()

    async def _inspect(self, order: Order) -> Inspections:
        seconds, memory_mib = self._settings.picture_seconds, self._settings.picture_memory_mib
        found: list[Inspection] = []
        has_hung = False
        for file in order.check.files:
            if has_hung:  # the storage may be away, and each would take as long
                found.append(unchecked(file, "the check of an earlier picture took too long"))
                continue
            began = time.monotonic()
            one = await self._inspectors.ask(Question(file, order.rights, seconds, memory_mib))
            has_hung = time.monotonic() - began >= seconds and not (one.problem or one.statistics)
            found.append(one)
        if complaints := _complaints(order.check, found):
            await asyncio.to_thread(_note_in_log, order, complaints[:_MOST_NOTED])
        return Inspections(within_budget(found))


def within_budget(found: Sequence[Inspection]) -> tuple[Inspection, ...]:
    """Thins out the thumbnails of a long chunk evenly. Those of bad pictures are kept first."""
    stride = sum(len(each.thumbnail) for each in found) // MOST_THUMBNAIL_BYTES_PER_RESULT + 1
    room, kept = MOST_THUMBNAIL_BYTES_PER_RESULT, list(found)
    for index in sorted(range(len(found)), key=lambda at: (not found[at].problem, at % stride)):
        if (room := room - len(found[index].thumbnail)) < 0:
            kept[index] = replace(found[index], thumbnail=b"")
    return tuple(kept)


def _complaints(check: PictureCheck, found: Iterable[Inspection]) -> list[str]:
    return [
        f"picture {file.path[-_LONGEST_PATH:]!r} {_WORDS[each.problem].format(each.detail)}"
        for file, each in zip(check.files, found, strict=True)
        if each.problem
    ]


def _note_in_log(order: Order, complaints: list[str]) -> None:
    if log := Log.reopen(order.log_root, order.log_path, None):
        with closing(log):
            for complaint in complaints:
                log.note(f"Its {complaint}.")

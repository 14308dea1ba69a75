"""Keeps a courier for each target, while this dispatcher leads."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import sqlalchemy as sa

from cuebot_py.dispatch.notifications.courier import Courier, Pace
from cuebot_py.dispatch.notifications.delivery import deliver_test
from cuebot_py.dispatch.notifications.errors import Undelivered
from cuebot_py.dispatch.notifications.links import WebPage
from cuebot_py.store.lease import Lease
from cuebot_py.store.outbox import targets_in
from cuebot_py.store.rows import Rows
from cuefarm.model.targets import Target

_CONNECTIONS = 3
"""For all couriers together, so that the writer, whose pool they use, never waits for one."""
_TEST_SECONDS = 20
"""Less than a client waits for an answer, after which it would ask again."""
_USUAL_PACE = Pace()


class Notifier:
    """The couriers, by their targets' names. Only the event loop calls it.

    It learns of targets from committed rows. A leader's first step saves all the settings.
    """

    def __init__(
        self, lease: Lease, alert: Callable[[str], None], pace: Pace = _USUAL_PACE
    ) -> None:
        """`alert` adds an alert to the history, and is called from the couriers' threads."""
        self.page: WebPage | None = None
        """What messages link to. The server sets it before this dispatcher leads."""
        self._lease = lease
        self._alert = alert
        self._pace = pace
        self._couriers: dict[str, Courier] = {}
        self._connections = threading.Semaphore(_CONNECTIONS)

    def committed(self, rows: Rows) -> None:
        if "settings" in rows:
            for name, target in targets_in(rows["settings"]).items():
                self._serve(name, target)
        for row in rows.get("outbox", ()):
            if courier := self._couriers.get(row["target"]):
                courier.wake()

    def stand_down(self) -> None:
        for name in [*self._couriers]:
            self._serve(name, None)

    def trouble_of(self, name: str) -> str | None:
        return courier.trouble if (courier := self._couriers.get(name)) else None

    async def test(self, target: Target, user: str) -> None:
        """Sends a message now, past the outbox. Raises `Undelivered` if it does not arrive."""
        sent: Future[None] = Future()
        sent.set_running_or_notify_cancel()

        def send() -> None:
            try:
                deliver_test(target, user)
                sent.set_result(None)
            except Exception as error:
                sent.set_exception(error)

        # Not in the loop's own threads, which listings need, and which would delay an exit.
        threading.Thread(target=send, name="test message", daemon=True).start()
        try:
            await asyncio.wait_for(asyncio.wrap_future(sent), _TEST_SECONDS)
        except TimeoutError:
            raise Undelivered(f"it took over {_TEST_SECONDS} s") from None
        if courier := self._couriers.get(target.name):
            courier.retry_now()

    def _serve(self, name: str, target: Target | None) -> None:
        """Gives a target a new courier if its URL is new, or with None takes its courier away."""
        earlier = self._couriers.get(name)
        if earlier and target and earlier.target.url == target.url:
            return
        if earlier:
            self._couriers.pop(name).stop()
        if target:
            courier = Courier(target, self._transaction, self._alert, self._pace, self.page)
            self._couriers[name] = courier
            courier.start(earlier)

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._connections, self._lease.checked() as connection:
            yield connection

"""Works off one target's events, in a thread of its own, so that no other target waits for it.

An event leaves the outbox only after its receiver has taken it. So it arrives at least once.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from cuebot_py.dispatch.notifications.delivery import deliver
from cuebot_py.dispatch.notifications.errors import Undelivered
from cuebot_py.dispatch.notifications.links import WebPage
from cuebot_py.store import outbox
from cuebot_py.store.database import OUTAGES
from cuebot_py.store.frame_queries import list_failures
from cuebot_py.store.lease import NotLeading
from cuebot_py.store.outbox import Notification
from cuebot_py.store.picture_queries import current_counts
from cuefarm.errors import NotFound
from cuefarm.model.records.frames import Failure
from cuefarm.model.targets import FARM_WEBHOOK, Target

_MOST_IN_A_POST = 500
_MOST_IN_A_DIGEST = 10_000
_HURRY_ABOVE = 100
"""With more waiting, the farm's own webhook is not spaced, so that it can catch up."""
_BURST = 5
"""How many messages people get at once, before `Pace.between_messages` applies."""
_FAILURES_BEFORE_ALERT = 3
_ALERT_AFTER = timedelta(minutes=5)
_KEPT_FOR = timedelta(days=7)

_log = logging.getLogger(__name__)

Transaction = Callable[[], AbstractContextManager[sa.Connection]]
"""Opens a transaction, or raises `NotLeading`."""


class Pace(NamedTuple):
    """A courier's waits, in seconds."""

    quiet: float = 2
    """Events are gathered until none has come for this long."""
    longest_gathering: float = 20
    between_messages: float = 60
    between_posts: float = 1
    """For the farm's own webhook, which may be Slack's, and that takes one a second."""
    first_retry: float = 1
    """It doubles with each failure in a row."""
    longest_retry: float = 60


class Courier:
    """The thread that serves one target for as long as its settings and the leader stay."""

    def __init__(
        self,
        target: Target,
        transaction: Transaction,
        alert: Callable[[str], None],
        pace: Pace,
        page: WebPage | None,
    ) -> None:
        self._page = page
        self.target = target
        self.trouble: str | None = None
        """What went wrong with the last message."""
        self._transaction = transaction
        self._alert = alert
        self._pace = pace
        self._is_for_people = target.kind != "webhook"
        self._full_batch = _MOST_IN_A_DIGEST if self._is_for_people else _MOST_IN_A_POST
        self._most = self._full_batch
        self._failures = 0
        self._has_alerted = False
        self._next_message_at = -float("inf")
        self._news = threading.Event()
        self._has_stopped = False
        self._interruption = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="courier", daemon=True)

    def start(self, predecessor: "Courier | None" = None) -> None:
        """Begins with what is in the outbox. It takes over the alert of the target's last URL."""
        self._has_alerted = predecessor is not None and predecessor._has_alerted
        self._news.set()
        self._thread.start()

    def wake(self) -> None:
        """Says that the outbox has a new event for it."""
        self._news.set()

    def retry_now(self) -> None:
        """Says that the target has just taken a test, so that a pause after a failure can end."""
        self.trouble = None
        if self._failures:
            self._interruption.set()

    def stop(self) -> None:
        """Has it begin no more messages. It does not wait for one that is under way."""
        self._has_stopped = True
        self._interruption.set()
        self._news.set()

    def _serve(self) -> None:
        while not self._has_stopped:
            self._news.wait()
            try:
                self._gather()
                if self._send_next():
                    self._news.set()
            except (NotLeading, *OUTAGES):  # which the dispatcher reports
                self._pause(self._pace.first_retry)
                self._news.set()
            except Exception as error:
                # Without its text, which could hold the URL.
                self._note_trouble(f"sending raised {type(error).__name__}, which is a bug")
                self._pause(self._pace.longest_retry)
                self._news.set()

    def _gather(self) -> None:
        """Waits for a storm to pass, so that it becomes one message."""
        if self.target.name == FARM_WEBHOOK or self._failures:
            self._news.clear()
            return
        if self._is_for_people:
            self._pause(self._next_message_at - time.monotonic())
        deadline = time.monotonic() + self._pace.longest_gathering
        while not self._has_stopped:
            self._news.clear()
            if time.monotonic() > deadline or not self._news.wait(self._pace.quiet):
                return

    def _send_next(self) -> bool:
        """Tries to send one message. Returns whether the outbox is to be looked at again."""
        is_farms = self.target.name == FARM_WEBHOOK
        most = _HURRY_ABOVE + 2 if is_farms else self._most
        with self._transaction() as connection:
            waiting = outbox.waiting(connection, self.target.name, most)
        if self._has_stopped:
            return False
        if not waiting:
            self._failures = 0
            self._end_alert()
            return False
        fresh = [each for each in waiting if not each.is_set_aside]
        batch = waiting[:1] if is_farms or not fresh else fresh
        try:
            deliver(self.target, self._with_bad_pictures(batch), self._failures_of, self._page)
            self.trouble = None
        except Undelivered as error:
            self._note_trouble(str(error))
            if not error.final:
                self._back_off(batch, error)
                return True
        self._finish(batch)
        if is_farms and len(waiting) < most:
            self._pause(self._pace.between_posts)
        return True

    def _finish(self, batch: Sequence[Notification]) -> None:
        self._failures, self._most = 0, self._full_batch
        spacing = self._pace.between_messages
        earliest = time.monotonic() - (_BURST - 1) * spacing
        self._next_message_at = max(self._next_message_at, earliest) + spacing
        with self._transaction() as connection:
            outbox.remove(connection, self.target.name, [each.entry.number for each in batch])

    def _back_off(self, batch: Sequence[Notification], error: Undelivered) -> None:
        name, now = self.target.name, datetime.now(UTC)
        self._failures += 1
        with self._transaction() as connection:
            if error.refused and len(batch) == 1:
                outbox.count_refusal(connection, name, batch[0].entry.number)
            if lost := outbox.give_up(connection, name, now - _KEPT_FOR):
                _log.warning("Target %s has missed %d events for good.", name, lost)
            following = outbox.waiting(connection, name, 1)
        if error.refused:
            # This finds the one event that it cannot handle, which then holds up no other.
            self._most = max(len(batch) // 2, 1)
        if self._failures >= _FAILURES_BEFORE_ALERT and now - batch[0].entry.at > _ALERT_AFTER:
            self._raise_alert(error)
        doubled = self._pace.first_retry * 2 ** min(self._failures - 1, 20)
        seconds = max(min(doubled, self._pace.longest_retry), error.pause)
        if error.refused and not error.pause and following and following[0].is_set_aside:
            self._news.wait(seconds)  # a new event need not wait behind those
        else:
            self._pause(seconds)

    def _note_trouble(self, trouble: str) -> None:
        if trouble != self.trouble:
            _log.warning("A message to target %s failed: %s.", self.target.name, trouble)
        self.trouble = trouble

    def _raise_alert(self, error: Undelivered) -> None:
        if not self._has_alerted:
            self._has_alerted = True
            self._alert(
                f"Messages to target {self.target.name!r} are not arriving: {error}. They are kept "
                f"for {_KEPT_FOR.days} days. Have an admin mend it, and see `cuefarm target list`."
            )

    def _end_alert(self) -> None:
        if self._has_alerted:
            self._has_alerted = False
            self._alert(f"No message is waiting for target {self.target.name!r} any more.")

    def _with_bad_pictures(self, batch: Sequence[Notification]) -> Sequence[Notification]:
        """Brings finished jobs' counts up to date, since each ended before its last was made."""
        ended = {x.job["id"] for x in batch if x.job and x.entry.kind == "job_finished"}
        counts: dict[str, int] = {}
        if ended:
            with suppress(NotFound), self._transaction() as connection:  # one was just pruned
                counts = current_counts(connection, ended)
        return [
            x._replace(job=x.job | {"bad_pictures": counts[x.job["id"]]})
            if x.job and x.job["id"] in counts
            else x
            for x in batch
        ]

    def _failures_of(self, job_id: str) -> list[Failure]:
        try:
            with self._transaction() as connection:
                return list_failures(connection, job_id)
        except NotFound:  # it has been pruned
            return []

    def _pause(self, seconds: float) -> None:
        if seconds > 0 and not self._has_stopped and self._interruption.wait(seconds):
            self._interruption.clear()

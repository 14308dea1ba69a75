"""Decides which dispatcher leads, by one row with an expiry and an epoch that takeovers raise.

Safety rests on the epoch alone. Every write begins by renewing the row under its own epoch, and
holds the row's lock to its commit, so no write of a deposed leader can land. The expiry, which is
on the database's clock, only decides when a standby may try.
"""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

import sqlalchemy as sa
from psycopg.errors import LockNotAvailable
from sqlalchemy.dialects.postgresql import insert

from cuebot_py.store import tables as t
from cuebot_py.store.database import OUTAGES
from cuebot_py.store.schema import revision_of

LEASE_SECONDS = 5
"""How long a leader that has stopped writing is waited for."""

RENEWAL_SECONDS = 0.9

_LONGEST_WORK_SECONDS = 120
_LEASE = timedelta(seconds=LEASE_SECONDS)
_NOW = sa.func.clock_timestamp()
# An expiry that lies too far ahead counts too: the database's clock has been set back.
_IS_EXPIRED = ~t.leader.c.expires_at.between(_NOW, _NOW + 2 * _LEASE)
# A leader that froze or was cut off in a transaction would keep the row's lock for minutes.
_EVICT = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE relation = 'leader'::regclass AND mode = 'RowExclusiveLock'
        AND datname = current_database() AND wait_event_type = 'Client'
        AND state_change < clock_timestamp() - :lease
""").bindparams(lease=_LEASE)
# The name must match too, since a database that was restored or lost commits repeats old epochs.
_IF_OURS = t.leader.update().where(
    t.leader.c.epoch == sa.bindparam("own_epoch"), t.leader.c.holder == sa.bindparam("own_name")
)
# Matching the expiry that was last written detects a failover of the database that lost commits.
_RENEW = f"""
    UPDATE leader SET expires_at = clock_timestamp() + interval '{LEASE_SECONDS} s'
    WHERE epoch = %(own_epoch)s AND holder = %(own_name)s AND expires_at = %(own_expiry)s
    RETURNING expires_at
"""
IF_RENEWED = "WHERE EXISTS (SELECT FROM renewed)"
"""The condition that each write of `Lease.commit_at_once` must have."""


class NotLeading(Exception):
    """Another dispatcher has the lead."""


class Lease:
    """One dispatcher's claim to the leader row, which it takes, renews and writes under."""

    def __init__(self, database: sa.Engine, holder: str) -> None:
        self.epoch = 0
        self._expiry: datetime | None = None
        self._database = database
        self._holder = holder
        self._writing = threading.Lock()
        self._busy_since: float | None = None
        self._renewer: threading.Thread | None = None

    def take(self) -> None:
        """Takes the lead under a new epoch, or raises NotLeading.

        It waits on the row's lock, so any commit that was in doubt is settled when this returns.
        """
        mine = {"holder": self._holder, "expires_at": _NOW + _LEASE}
        is_free = (t.leader.c.holder == self._holder) | _IS_EXPIRED
        claim = insert(t.leader).values(only_row=True, epoch=1, **mine)
        claim = claim.on_conflict_do_update(
            index_elements=["only_row"], set_={"epoch": t.leader.c.epoch + 1, **mine}, where=is_free
        )
        with self._writing, self._database.begin() as connection:
            if connection.scalar(sa.select(is_free)) is False:  # a look takes no lock
                raise NotLeading
            connection.execute(_EVICT)
            connection.execute(sa.text("SET LOCAL lock_timeout = '1s'"))
            try:
                won = connection.execute(
                    claim.returning(*t.leader.c["epoch", "expires_at"])
                ).first()
            except sa.exc.OperationalError as error:
                if isinstance(error.orig, LockNotAvailable):
                    raise NotLeading from None
                raise
            if won is None:
                raise NotLeading
            revision_of(connection)  # raises if another upgraded the schema while this one stood by
            self.epoch, self._expiry = won

    @contextmanager
    def fenced(self) -> Iterator[sa.Connection]:
        """Yields a transaction that only the leader can commit, and renews the lease with it.

        Whether it committed is unknown if it raises.
        """
        with self._writing, self._database.begin() as connection:
            self._renew(connection)
            began = time.monotonic()
            yield connection
            if time.monotonic() - began > RENEWAL_SECONDS:  # or it would commit an expired lease
                self._renew(connection)

    def commit_at_once(self, writes: str, values: Mapping[str, object]) -> None:
        """Does what `fenced` does in one exchange with the database, where that takes four.

        The writes are the parts of a WITH clause. They must be quick, since the lease is not
        renewed after them.
        """
        statement = f"WITH renewed AS ({_RENEW}), {writes} SELECT expires_at FROM renewed"
        with self._writing, self._database.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            self._renew(connection, statement, values)

    @contextmanager
    def checked(self) -> Iterator[sa.Connection]:
        """Yields a transaction if this dispatcher leads as it begins, or raises NotLeading.

        It takes no lock, so it holds up no step, and suits only what may safely happen twice.
        """
        is_ours = (t.leader.c.epoch == self.epoch) & (t.leader.c.holder == self._holder)
        with self._database.begin() as connection:
            if not connection.scalar(sa.select(is_ours)):
                raise NotLeading
            yield connection

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        """Renews the lease from a thread, during work that can outlast it.

        Loading a large farm is such work, and so is one huge command. A standby would take over, be
        given the same work, and lose the lead in its turn. Work that goes on for minutes is a hang,
        and is left to the standby.
        """
        if not self._renewer:
            self._renewer = threading.Thread(target=self._renew_while_busy, daemon=True)
            self._renewer.start()
        self._busy_since = time.monotonic()
        try:
            yield
        finally:
            self._busy_since = None

    def resign(self) -> None:
        with self._database.begin() as connection:
            connection.execute(_IF_OURS.values(expires_at=sa.func.now()), self._own())

    def _renew(
        self, connection: sa.Connection, statement: str = _RENEW, values: Mapping[str, object] = {}
    ) -> None:
        expiry = connection.exec_driver_sql(statement, {**values, **self._own()}).scalar()
        if expiry is None:
            raise NotLeading
        self._expiry = expiry

    def _renew_while_busy(self) -> None:
        while True:
            threading.Event().wait(RENEWAL_SECONDS)  # under libfaketime, sleep fails
            since = self._busy_since
            if since and RENEWAL_SECONDS / 2 < time.monotonic() - since < _LONGEST_WORK_SECONDS:
                with suppress(NotLeading, *OUTAGES), self.fenced():  # the next write will say so
                    pass

    def _own(self) -> dict[str, object]:
        return {"own_epoch": self.epoch, "own_name": self._holder, "own_expiry": self._expiry}

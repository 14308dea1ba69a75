"""Loads the farm, and saves each step in a transaction that checks the lead."""

import functools
from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from cuebot_py.store import outbox
from cuebot_py.store import tables as t
from cuebot_py.store.database import snapshot
from cuebot_py.store.lease import IF_RENEWED, Lease
from cuebot_py.store.queries import among, fetch, job_rows, last_entry, settings_rows
from cuebot_py.store.rows import DROPPED_CARDS, RENUMBERINGS, Rows

_MOST_BYTES_AT_ONCE = 100_000
_NEED_MORE_STATEMENTS = frozenset({RENUMBERINGS, DROPPED_CARDS, *outbox.COMPLETED_TABLES})
_OF_LAYER = "job_id = %(job_id)s AND layer_index = %(layer_index)s"
_LEFT = "position IN (SELECT unnest(%(left)s::int[]))"
_RENUMBER = (
    f"DELETE FROM frames WHERE {_OF_LAYER} AND {_LEFT}",
    # By way of negative positions, since no two open attempts may share one even for a moment.
    f"UPDATE attempts SET position = -1 - position WHERE {_OF_LAYER} AND {_LEFT}",
    "UPDATE attempts SET position = moved.position"
    " FROM unnest(%(frames)s::int[], %(positions)s::int[]) moved (frame, position)"
    f" WHERE {_OF_LAYER} AND attempts.frame = moved.frame",
)


class Writer:
    """The leading dispatcher's one way to load and save the farm."""

    def __init__(self, database: sa.Engine, holder: str) -> None:
        self.lease = Lease(database, holder)
        self._database = database

    def lead(self) -> None:
        self.lease.take()

    def load(self) -> tuple[Rows, int, int]:
        """Reads the arguments of `restore_farm`. The rows include the tokens."""
        with snapshot(self._database) as connection:
            saved = farm_rows(connection) | {
                "tokens": fetch(connection, t.tokens.select()),
                "receipts": fetch(connection, t.receipts.select()),
            }
            last_sequence = connection.scalar(sa.select(sa.func.max(t.jobs.c.sequence))) or 0
            return saved, last_sequence, last_entry(connection)

    def load_jobs(self, job_ids: Sequence[str], with_dependants: Sequence[str] = ()) -> Rows:
        """Reads the rows of some jobs, and of all the jobs that they depend on.

        They are `job_ids`, and the finished jobs that are or depend on `with_dependants`.
        """
        progress, rules = t.job_progress.c, t.dependencies.c
        below = _closure(
            sa.select(progress.job_id).where(progress.job_id.in_(with_dependants)),
            rules.on_job,
            rules.job_id,
        )
        finished = progress.job_id.in_(below) & progress.finished_at.is_not(None)
        wanted = sa.select(progress.job_id).where(progress.job_id.in_(job_ids) | finished)
        with snapshot(self._database) as connection:
            return job_rows(connection, connection.scalars(_with_awaited(wanted)).all())

    def save(self, rows: Rows, expired_receipts: Sequence[str] = ()) -> None:
        """Commits a step's rows and renews the lease. If it raises, the commit is in doubt."""
        tables = [table for table in rows if table in t.metadata.tables]
        texts = {table: orjson.dumps(rows[table]).decode() for table in tables}
        is_small = 0 < sum(map(len, texts.values())) <= _MOST_BYTES_AT_ONCE
        if is_small and not expired_receipts and _NEED_MORE_STATEMENTS.isdisjoint(rows):
            self.lease.commit_at_once(_upserts(IF_RENEWED, *texts), texts)
            return
        with self.lease.fenced() as connection:
            for moves in rows.get(RENUMBERINGS, ()):
                for statement in _RENUMBER:
                    connection.exec_driver_sql(statement, moves)
            if dropped := [row["uuid"] for row in rows.get(DROPPED_CARDS, ())]:
                connection.execute(t.cards.delete().where(among(t.cards.c.uuid, dropped)))
            if texts:
                connection.exec_driver_sql(f"WITH {_upserts('', *texts)} SELECT", texts)
            outbox.complete(connection, rows)
            if expired_receipts:
                expired = t.receipts.c.request_id == sa.any_(sa.literal(list(expired_receipts)))
                connection.execute(t.receipts.delete().where(expired))


def farm_rows(connection: sa.Connection, *, frames: bool = True) -> Rows:
    """Reads the settings, the hosts, the open attempts, and the jobs that a farm has in memory."""
    unfinished = sa.select(t.job_progress.c.job_id).where(t.job_progress.c.finished_at.is_(None))
    is_open = t.attempts.c.ended_at.is_(None)
    return job_rows(connection, _with_awaited(unfinished), frames=frames) | {
        "settings": settings_rows(connection),
        "hosts": fetch(connection, t.hosts.select()),
        "cards": fetch(connection, t.cards.select()),
        "loans": fetch(connection, t.loans.select().where(t.loans.c.stopped_at.is_(None))),
        "attempts": fetch(connection, t.attempts.select().where(is_open)),
        "claims": fetch(connection, t.claims.select().join(t.attempts).where(is_open)),
    }


def _with_awaited(jobs: sa.Select[Any]) -> sa.Select[Any]:
    return _closure(jobs, t.dependencies.c.job_id, t.dependencies.c.on_job)


def _closure(
    jobs: sa.Select[Any], source: sa.Column[Any], target: sa.Column[Any]
) -> sa.Select[Any]:
    """Selects these jobs, and all that active dependencies lead to from them."""
    found = jobs.cte(recursive=True)
    step = sa.select(target).join(found, source == found.c.job_id)
    step = step.where(t.dependencies.c.state == "active", target.is_not(None))
    return sa.select(found.union(step).c.job_id)


@functools.cache
def _upserts(condition: str, *tables: str) -> str:
    """Returns a WITH clause's parts that upsert into these tables, each from a JSON parameter."""
    return ", ".join(f"into_{x} AS ({_upsert(t.metadata.tables[x], condition)})" for x in tables)


def _upsert(table: sa.Table, condition: str) -> str:
    keys = ", ".join(f'"{column.name}"' for column in table.primary_key)
    others = (column.name for column in table.columns if not column.primary_key)
    updates = ", ".join(f'"{name}" = excluded."{name}"' for name in others)
    return (
        f"INSERT INTO {table.name}"
        f" SELECT * FROM json_populate_recordset(NULL::{table.name}, %({table.name})s::json)"
        f" {condition} ON CONFLICT ({keys}) DO UPDATE SET {updates}"
    )

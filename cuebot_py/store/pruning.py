"""Deletes old jobs a portion at a time. What they used is added to totals that stay."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from cuebot_py.store import tables as t
from cuebot_py.store.queries import among
from cuefarm.model.agent_messages import ExpiredFolder

_JOBS = 200
_ATTEMPTS = 2000
_LARGE_TABLES = (t.frames, 20_000), (t.pictures, 10_000), (t.thumbnails, 2000)
"""Those with a row for each frame, and how many of their rows go at once."""
_FOLDERS = 2000
_KEYS = ("show", "owner", "day", "provider")
_DAYS = sa.table("attempt_days", sa.column("id", sa.Text), *map(sa.column, _KEYS + t.USAGE_HOURS))


def prune(connection: sa.Connection, before: datetime, spared: Collection[str]) -> bool:
    """Deletes a portion of the jobs that finished before then. Returns whether more may be left."""
    progress = t.job_progress.c
    old = sa.select(progress.job_id).where(
        progress.finished_at < before, ~among(progress.job_id, spared)
    )
    jobs = connection.scalars(old.order_by(progress.finished_at).limit(_JOBS)).all()
    if not jobs:
        return False
    of_jobs = sa.select(t.attempts.c.id).where(among(t.attempts.c.job_id, jobs))
    attempts = connection.scalars(of_jobs.limit(_ATTEMPTS)).all()
    _delete_attempts(connection, attempts)
    if len(attempts) < _ATTEMPTS and not any(
        _delete_some(connection, table, jobs, most) == most for table, most in _LARGE_TABLES
    ):
        _delete_jobs(connection, jobs)
    return True


def take_expired_logs(connection: sa.Connection, hosts: Mapping[str, str]) -> dict[str, list[str]]:
    """Takes some log folders of pruned jobs off the list, grouped by the host to delete them.

    `hosts` maps the host that wrote a log to the one that deletes it. Other hosts' folders wait.
    """
    logs = t.expired_logs.c
    some = sa.select(*logs).where(among(logs.host, hosts)).limit(_FOLDERS)
    taken = t.expired_logs.delete().where(sa.tuple_(*logs).in_(some)).returning(*logs)
    folders = defaultdict(list)
    for host, folder in connection.execute(taken):
        folders[hosts[host]].append(folder)
    return folders


def take_expired_folders(connection: sa.Connection) -> list[ExpiredFolder]:
    """Takes some folders of pruned jobs off the list, and returns those that no other job owns.

    Such a job is a copy, and puts them on the list again when it is pruned itself.
    """
    expired, owned = t.expired_folders.c, t.jobs.c.owned_folders
    some = sa.select(*expired).limit(_FOLDERS)
    taken = t.expired_folders.delete().where(sa.tuple_(*expired).in_(some)).returning(*expired)
    if not (folders := [ExpiredFolder(*row) for row in connection.execute(taken)]):
        return []
    still_owned = sa.select(sa.func.unnest(owned)).where(owned.overlap([x.path for x in folders]))
    needed = set(connection.scalars(still_owned))
    return [folder for folder in folders if folder.path not in needed]


def _delete_attempts(connection: sa.Connection, ids: Collection[str]) -> None:
    """Deletes attempts, after adding their usage to the totals and listing their log folders."""
    keys, chosen = [_DAYS.c[key] for key in _KEYS], among(t.attempts.c.id, ids)
    sums = sa.select(*keys, *(sa.func.sum(_DAYS.c[name]) for name in t.USAGE_HOURS))
    totals = insert(t.pruned_usage).from_select(
        _KEYS + t.USAGE_HOURS, sums.where(among(_DAYS.c.id, ids)).group_by(*keys)
    )
    pairs = {name: (t.pruned_usage.c[name], totals.excluded[name]) for name in t.USAGE_HOURS}
    added = {name: sa.func.coalesce(old + new, old, new) for name, (old, new) in pairs.items()}
    connection.execute(totals.on_conflict_do_update(index_elements=_KEYS, set_=added))
    folder = sa.func.regexp_replace(t.attempts.c.log_name, "/[^/]*$", "")
    places = sa.select(t.attempts.c.host, folder).where(chosen).distinct()
    expired = insert(t.expired_logs).from_select(["host", "folder"], places)
    connection.execute(expired.on_conflict_do_nothing())
    connection.execute(t.claims.delete().where(among(t.claims.c.attempt_id, ids)))
    connection.execute(t.attempts.delete().where(chosen))


def _delete_some(
    connection: sa.Connection, table: sa.Table, jobs: Collection[str], most: int
) -> int:
    """Deletes a portion of these jobs' rows, and returns how many."""
    key = table.primary_key
    some = sa.select(*key).where(among(table.c.job_id, jobs)).limit(most)
    return connection.execute(table.delete().where(sa.tuple_(*key).in_(some))).rowcount


def _delete_jobs(connection: sa.Connection, ids: Collection[str]) -> None:
    # Only finished jobs can still name them. A rule keeps its row, which keeps its number taken.
    naming = t.dependencies.update().where(among(t.dependencies.c.on_job, ids))
    connection.execute(naming.values(state="dropped", on_job=None))
    newest = sa.select(sa.func.max(t.history.c.number)).scalar_subquery()
    # The newest entry stays, since the next one is numbered from it.
    entries = among(t.history.c.job_id, ids), t.history.c.number < newest
    connection.execute(t.history.delete().where(*entries))
    of_layers = t.decisions, t.layer_progress, t.picture_counts, t.uncounted_pictures
    for table in (*of_layers, t.dependencies, t.layers, t.job_progress):
        connection.execute(table.delete().where(among(table.c.job_id, ids)))
    jobs = t.jobs.c
    owned = sa.select(jobs.owner, sa.func.unnest(jobs.owned_folders)).where(among(jobs.id, ids))
    expired = insert(t.expired_folders).from_select(["owner", "path"], owned)
    connection.execute(expired.on_conflict_do_nothing())
    connection.execute(t.jobs.delete().where(among(t.jobs.c.id, ids)))

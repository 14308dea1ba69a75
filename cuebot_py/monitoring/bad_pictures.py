"""Keeps each job's count of bad pictures up to date, in a thread, while this dispatcher leads."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from typing import NoReturn

import sqlalchemy as sa

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.store import picture_queries
from cuebot_py.store.database import OUTAGES, snapshot
from cuebot_py.store.frame_queries import load_job
from cuebot_py.store.lease import Lease, NotLeading
from cuebot_py.store.picture_queries import Uncounted
from cuefarm.errors import NotFound

_PAUSE_SECONDS = 0.5
_REST = 4
"""After each count it rests for so many times as long, which bounds its part of the process."""
_JOB_REST = 30
"""One job waits for longer, so that a huge one leaves time for the others."""

_log = logging.getLogger(__name__)


async def count_bad_pictures(dispatcher: Dispatcher, database: sa.Engine) -> NoReturn:
    changed = dispatcher.watchers.pictures_changed
    changed.set()  # by an earlier leader, for all that is known
    due_at: dict[str, float] = {}
    while True:
        await changed.wait()
        if dispatcher.is_serving:
            changed.clear()
            try:
                await _count_those_due(dispatcher, database, due_at)
            except (NotLeading, *OUTAGES):
                changed.set()
            except Exception:
                _log.exception("The bad pictures could not be counted.")
        await asyncio.sleep(_PAUSE_SECONDS)


async def _count_those_due(
    dispatcher: Dispatcher, database: sa.Engine, due_at: dict[str, float]
) -> None:
    for job_id in [id for id, at in due_at.items() if at <= time.monotonic()]:
        del due_at[job_id]
    for job_id, layers in (await asyncio.to_thread(_uncounted, database)).items():
        if job_id in due_at:
            dispatcher.watchers.pictures_changed.set()
            continue
        began = time.monotonic()
        if await asyncio.to_thread(_count, database, dispatcher.lease, job_id, layers):
            dispatcher.watchers.job_changed(job_id)
        took = time.monotonic() - began
        due_at[job_id] = began + _JOB_REST * took
        await asyncio.sleep(_REST * took)


def _uncounted(database: sa.Engine) -> dict[str, list[Uncounted]]:
    by_job = defaultdict(list)
    with snapshot(database) as connection:
        for each in picture_queries.uncounted(connection):
            by_job[each.job_id].append(each)
    return by_job


def _count(database: sa.Engine, lease: Lease, job_id: str, layers: list[Uncounted]) -> bool:
    """Counts some layers' bad pictures, and returns whether the job's count may have changed."""
    with suppress(NotFound):  # it has been pruned
        with snapshot(database) as connection:
            job = load_job(connection, job_id)
            counts = {
                each: picture_queries.count_bad(connection, job.layers[each.layer_index])
                for each in layers
            }
        with lease.fenced() as connection:
            return picture_queries.save_counts(connection, job_id, counts)
    return False

"""A step that is worked out during the last one's commit."""

import asyncio
import threading

import pytest
import sqlalchemy as sa

import cuefarm
from cuebot_py.core.work import at_once
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.store.lease import NotLeading
from cuebot_py.store.tables import jobs
from cuebot_py.store.writer import Writer
from cuefarm.errors import NotReady
from tests.support.rig import submission

BATCH, JOBS = 300, 550


class HeldWriter(Writer):
    """Holds up the first commit that has jobs."""

    def __init__(self, database, fails):
        super().__init__(database, "test")
        self.fails, self.entered, self.released = fails, threading.Event(), threading.Event()

    def save(self, rows, expired_receipts=()):
        if "jobs" in rows and not self.entered.is_set():
            self.entered.set()
            assert self.released.wait(60)
            if self.fails:
                raise NotLeading
        super().save(rows, expired_receipts)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def overlap(writer):
    dispatcher = Dispatcher(writer, lambda: None)
    running = asyncio.create_task(dispatcher.run())
    (job := cuefarm.Job("job", user="ann", cwd="/")).add_layer("main", "render")
    asks = [dispatcher.ask(submission(job, number + 1)) for number in range(JOBS)]
    try:
        await until(lambda: dispatcher.is_serving)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("cuebot_py.dispatch.dispatcher._MAX_BATCH", BATCH)
            # So that two steps finish all the submissions.
            patch.setattr("cuebot_py.core.work.SLICE_SECONDS", 60)
            patch.setattr(dispatcher, "_compute", at_once)
            asked = [*map(asyncio.create_task, asks)]
            await until(lambda: len(dispatcher.farm.jobs) == len(asks))
        await until(writer.entered.is_set)
        assert not any(each.done() for each in asked)
        writer.released.set()
        answers = await asyncio.gather(*asked, return_exceptions=True)
        await until(lambda: dispatcher.is_serving)
        return answers, len(dispatcher.farm.jobs)
    finally:
        writer.released.set()
        running.cancel()
        await asyncio.wait([running])


def stored_jobs(database):
    with database.connect() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(jobs))


def test_it_is_answered_only_after_both_commits(database):
    answers, in_memory = asyncio.run(overlap(HeldWriter(database, fails=False)))
    assert len({answer.receipt.job_id for answer in answers}) == JOBS
    assert stored_jobs(database) == in_memory == JOBS


def test_it_is_never_saved_if_that_commit_fails(database):
    answers, in_memory = asyncio.run(overlap(HeldWriter(database, fails=True)))
    assert {type(answer) for answer in answers} == {NotReady}
    assert stored_jobs(database) == in_memory == 0

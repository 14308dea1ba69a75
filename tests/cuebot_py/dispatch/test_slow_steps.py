"""A step that holds up booking is logged, and a request that fails off the loop fails alone."""

import asyncio
from contextlib import asynccontextmanager

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.store.writer import Writer
from cuefarm.errors import NotReady
from tests.cuebot_py.dispatch.test_overlap import until
from tests.support.rig import submission


@asynccontextmanager
async def serving(database):
    dispatcher = Dispatcher(Writer(database, "test"), lambda: None)
    running = asyncio.create_task(dispatcher.run())
    try:
        await until(lambda: dispatcher.is_serving)
        yield dispatcher
    finally:
        running.cancel()
        await asyncio.wait([running])


async def repeated(dispatcher, request):
    """Asks as a client does."""
    while True:
        try:
            return await dispatcher.ask(request)
        except NotReady:
            await until(lambda: dispatcher.is_serving)


def job_named(name, layers=1):
    job = cuefarm.Job(name, user="ann", cwd="/")
    for number in range(layers):
        job.add_layer(f"l{number}", "render")
    return submission(job, 1)


def test_a_slow_step_is_logged_with_its_cause(database, monkeypatch, caplog):
    async def submit():
        async with serving(database) as dispatcher:
            monkeypatch.setattr("cuebot_py.dispatch.slow_steps.SLOW_SECONDS", 0)
            await dispatcher.ask(job_named("wide", layers=7))

    asyncio.run(submit())
    working, saving = (line for line in caplog.messages if "Submitted job 'wide'." in line)
    assert working.startswith("Working out a step held up booking for")
    assert saving.endswith("in the database. It changed 7 rows of layers. Submitted job 'wide'.")


def test_a_request_that_raises_off_the_loop_is_found_and_the_farm_goes_on(database, monkeypatch):
    async def submit():
        async with serving(database) as dispatcher:
            with pytest.raises(cuefarm.Error, match="failed on this request"):
                await repeated(dispatcher, job_named("bad"))
            return await repeated(dispatcher, events.ChangeSettings("r", "pool", "desks", {}))

    monkeypatch.setattr("cuebot_py.core.submission.checked_gates", lambda *_: 1 / 0)
    assert asyncio.run(submit()).request_id == "r"

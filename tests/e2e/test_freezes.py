"""Parts that neither answer nor die."""

from contextlib import contextmanager

import psutil
import pytest

import cuefarm
from tests.support.studio import gated
from tests.support.waiting import number_in, until

pytestmark = pytest.mark.e2e


@contextmanager
def frozen(*processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def test_a_host_whose_keeper_is_stuck_leaves_the_farm_and_returns_with_its_frames(studio):
    agent = studio.add_agent()
    job = studio.submit(gated())
    with frozen(psutil.Process(number_in(studio.folder / "pid.1")).parent()):
        until(lambda: studio.host_state() == "silent")
        until(lambda: "Waiting for the keeper" in agent.output())
    (studio.folder / "open").touch()
    assert (job.wait(60).state, job.frames()[0].attempts) == ("succeeded", 1)


def test_a_frozen_database_is_named_and_does_not_keep_the_server_from_stopping(studio):
    job = studio.submit(["true"])
    postgres = psutil.Process(studio.postgres_pid())
    with frozen(postgres, *postgres.children()):
        with pytest.raises(cuefarm.Unreachable, match="its database does not answer"):
            job.info()
        studio.server.stop()
    studio.server.start()
    assert job.info().state == "queued"

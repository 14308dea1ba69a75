"""A release's agents and clients on a farm that parks frames."""

import json

import pytest

from tests.support.parking import ONLY_ONCE, assert_fell_back, park
from tests.support.studio import gated
from tests.support.waiting import number_in

pytestmark = pytest.mark.e2e


def test_a_released_agents_frame_is_stopped_for_a_rush_job_and_runs_again(release, studio):
    studio.add_agent("a", "--cores", "1", program=release.program)
    studio.cli("pool", "set", "default", "--preempt", "park")
    job = studio.submit(ONLY_ONCE + gated(), retries=0)
    number_in(studio.folder / "pid.1")
    (rush := studio.submit(["true"], name="rush")).edit(rush=True)
    assert rush.wait(60).state == "succeeded"
    assert_fell_back(studio, job, "too old to park frames")


def test_a_released_client_sees_a_parked_frame_as_running_and_can_kill_it(release, studio):
    studio.add_agent()
    job = studio.submit(gated())
    number_in(studio.folder / "pid.1")
    park(job)
    for listing in (["jobs"], ["frames", "job"]):
        [row] = json.loads(studio.cli(*listing, "--json", program=release.program).stdout)
        assert row["state"] == "running"
    studio.cli("kill", "job", program=release.program)
    assert job.wait(60).state == "killed"

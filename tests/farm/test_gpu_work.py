"""Each frame's own GPU time, energy and memory, with real processes on scripted cards."""

import shlex
from statistics import mean

import pytest

from rqd_py.gpus import exercise
from tests.support import nvml
from tests.support.studio import Studio


@pytest.fixture(scope="module")
def host(tmp_path_factory, nvml_library):
    """A farm with four cards, and an agent that reports no more often than it does by default."""
    folder = tmp_path_factory.mktemp("work")
    with Studio(folder) as studio:
        studio.driver = nvml.FakeDriver(nvml_library, folder / "cards", 4)
        studio.driver.cards[0].name = "Shared"
        studio.driver.cards[1].name = "Mute"
        studio.driver.cards[1].failures = {"samples": nvml.NOT_SUPPORTED}
        studio.driver.apply()
        studio.add_agent("a", *nvml.PASS_DRIVER, "--report-interval", "5", driver=studio.driver)
        yield studio


def frames_of(*jobs):
    assert all(job.wait(60).state == "succeeded" for job in jobs)
    return [frame for job in jobs for frame in job.frames()]


def busy_seconds(frame):
    return frame.gpu_duty * frame.run_seconds


def test_tenants_are_billed_by_their_own_work_where_the_driver_tells_it(host):
    heavy = exercise.command(idle=1.02, work=4.98, rounds=23)
    light = exercise.command(idle=5.82, work=0.18, rounds=37)
    jobs = [
        host.submit(command, gpus=0.5, gpu_model=model, show=f"{model}-{name}")
        for model in ("Shared", "Mute")
        for name, command in (("heavy", heavy), ("light", light))
    ]
    told_heavy, told_light, *untold = frames = frames_of(*jobs)
    assert [frame.gpu_time_source for frame in frames] == ["process"] * 2 + ["card"] * 2
    billed = {row.show: row.gpu_hours_used * 3600 for row in host.farm.usage("show")}
    assert billed["Shared-heavy"] == pytest.approx(4.98, rel=0.2)
    assert 0.05 < billed["Shared-light"] < 0.5
    assert sum(map(busy_seconds, untold)) == pytest.approx(5.16, rel=0.2)
    assert min(map(busy_seconds, untold)) > 1.5
    card = host.driver.cards[0]
    drawn = card.working_w * 5.16 + card.power_w * told_light.run_seconds
    assert told_heavy.gpu_joules + told_light.gpu_joules == pytest.approx(drawn, rel=0.2)
    assert told_heavy.gpu_joules > 4 * told_light.gpu_joules


def test_short_frames_are_measured_whether_they_work_first_or_last(host):
    work = shlex.join(exercise.command(mib=2000, work=0.6))
    # Each frame meets the readings at another moment.
    commands = f"sleep 2.{{frame}}; {work}", f"sleep 0.{{frame}}; {work}; sleep 2.3"
    jobs = [host.submit(each, frames="10-25x5", gpus=1) for each in commands]
    for job in jobs:
        frames = frames_of(job)
        assert mean(map(busy_seconds, frames)) == pytest.approx(0.6, rel=0.35)
        assert max(frame.max_gpu_memory_mib or 0 for frame in frames) == 2000 + nvml.CONTEXT_MIB
    row, attempt = host.json("frames", jobs[0].id)[0], jobs[0].attempts()[0]
    assert (row["gpu_duty"], row["gpu_joules"]) == (attempt.gpu_duty, attempt.gpu_joules)
    assert f" {attempt.gpu_duty:.0%} " in host.cli("frames", jobs[0].id).stdout

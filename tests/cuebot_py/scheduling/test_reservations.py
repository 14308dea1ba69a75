"""Hosts that are cleared for a large frame, which smaller ones keep overtaking."""

import pytest

import cuefarm
from cuebot_py.core import events
from cuefarm.model.agent_messages import Outcome
from tests.support.rig import START, Rig

ENDLESS = "1-100000"
TICK = 10


def seconds_until_a_large_frame_starts(small_frame_seconds, meanwhile=lambda rig, job: None):
    """It needs all of host a, where small frames end one at a time. Any other host refuses it."""
    rig = Rig(check=False)
    rig.join("a", cores=4, tags=["small"])
    rig.submit(frames=ENDLESS, tags="small", priority=90)
    large = rig.submit(name="large", cores=4)
    for seconds in range(TICK, 7200, TICK):
        rig.pass_time(TICK)
        meanwhile(rig, large)
        for host, launch in list(rig.running.values()):
            if host != "a":
                rig.finish(launch, Outcome.REFUSED, reason="it has no such account")
        if seconds % (small_frame_seconds // 4) == 0:
            rig.finish()
        if rig.count("CUE_JOB")["large"]:
            return seconds
    pytest.fail("The large frame has not started after two hours.")


@pytest.mark.parametrize("small_frame_seconds", [120, 1200])
def test_a_host_that_refuses_a_large_frame_does_not_delay_it_elsewhere(small_frame_seconds):
    def add_refusing_host(rig, job):
        if "b" not in rig.stream_ids:
            rig.join("b", cores=4)

    alone = seconds_until_a_large_frame_starts(small_frame_seconds)
    beside = seconds_until_a_large_frame_starts(small_frame_seconds, add_refusing_host)
    assert beside <= alone + small_frame_seconds // 4


def test_a_large_frames_wait_survives_changes_of_its_shape():
    def edit_now_and_then(rig, job):
        if rig.farm.clock in (200, 400):
            rig.edit(job, memory=f"{rig.farm.clock:.0f}M")

    alone = seconds_until_a_large_frame_starts(120)
    assert seconds_until_a_large_frame_starts(120, edit_now_and_then) == alone


def test_hosts_that_have_left_do_not_count_towards_the_tenth_that_may_be_drained(rig):
    for number in range(30):
        stream_id = rig.join(f"lent{number}", cores=4)
        rig.step(events.HostReported(stream_id, leaving=True))
    for name in "abc":
        rig.join(name, cores=4)
    rig.submit(frames=ENDLESS, priority=90)
    for gib in (1, 2, 3):
        rig.submit(cores=4, memory=f"{gib}G")
    rig.pass_time(400)
    for _ in range(12):
        rig.finish()
    rig.pass_time(400)
    assert len(rig.engine.scheduler.reservations.by_row) == 1


def restart_and_rejoin(rig, **resources):
    rig.restart()
    rig.pass_time(0.001)  # a tick comes before the host does
    rig.join("a", cores=4, **resources)


@pytest.mark.parametrize("restarts_at", [[300], [650], [*range(100, 2000, 100)]])
def test_a_large_frames_wait_and_its_drain_survive_a_restart(restarts_at):
    def restart(rig, job):
        if round((rig.now - START).total_seconds()) in restarts_at:
            restart_and_rejoin(rig, tags=["small"])

    alone = seconds_until_a_large_frame_starts(120)
    assert seconds_until_a_large_frame_starts(120, restart) == alone


def draining(rig):
    """Returns a large job, for which host a is drained and has one core free."""
    rig.join("a", cores=4)
    rig.submit(frames=ENDLESS, priority=90)
    large = rig.submit(name="large", cores=4)
    rig.pass_time(300)
    rig.finish()
    rig.pass_time(301)
    rig.finish()
    assert (len(rig.running), rig.farm.hosts["a"].drained_for) == (3, f"{large}.0")
    return large


def test_a_saved_drain_ends_with_its_job_while_the_host_is_away(rig):
    large = draining(rig)
    rig.restart()
    rig.pause(large)
    assert rig.farm.hosts["a"].drained_for is None
    rig.join("a", cores=4)
    assert len(rig.running) == 4


def test_a_host_that_does_not_return_after_a_restart_gives_up_its_drain(rig):
    draining(rig)
    rig.restart()
    rig.pass_time(rig.farm.own_settings.lost_after_seconds - 1)
    assert rig.farm.hosts["a"].drained_for
    rig.pass_time(2)
    rig.join("b", cores=1)
    assert rig.farm.hosts["a"].drained_for is None


def test_a_restart_does_not_date_a_wait_from_before_the_last_start_of_a_like_layer(rig):
    rig.join("a", cores=4)
    job = cuefarm.Job("two", user="ann", cwd="/show")
    for name in ("first", "second"):
        job.add_layer(name, "render", frames="1-2", cores=4)
    rig.submit(job=job)
    rig.pass_time(500)
    rig.finish()
    rig.pass_time(20)
    rig.restart()
    [ticket] = rig.engine.scheduler.queues.tickets()
    assert rig.farm.clock - ticket.since == 20

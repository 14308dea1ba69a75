"""What the forecast learns of run times, and what it says of late jobs."""

import shlex
from dataclasses import replace
from datetime import timedelta

import pytest

import cuefarm
from cuebot_py.core import events
from cuefarm.model.agent_messages import Outcome


def due_in(rig, job, seconds):
    rig.edit(job, due=rig.now + timedelta(seconds=seconds))
    return job


def started(rig, seconds=300):
    """Has the farm run for a while, so that layers go by their own frames."""
    rig.run_for(seconds)


def test_a_job_that_nothing_is_known_of_has_no_time_and_nor_has_one_that_waits_for_it(rig):
    rig.join()
    first = due_in(rig, rig.submit(name="new", frames="1-50"), 1000)
    job = cuefarm.Job("then", user="ann")
    job.add_layer("main", "x", env={"SECONDS": 100})
    rig.submit(job=rig.after(job, first))
    new, then = rig.foresee().values()
    assert (new.finish_p50, new.finish_p90, new.on_time, then.finish_p50) == (None,) * 4
    assert "none of its frames has finished" in new.note
    assert "waits for job 'new'" in then.note


def test_an_earlier_job_gives_a_time_with_a_wide_margin_and_its_own_frames_a_narrow_one(rig):
    rig.join(cores=4)
    rig.timed(frames="1-200")
    before = rig.foresee()["job"]
    assert "earlier job" in before.note
    assert rig.left(before.finish_p50) == pytest.approx(5000, rel=0.2)
    assert rig.left(before.finish_p90) > 1.2 * rig.left(before.finish_p50)
    started(rig, 3000)
    after = rig.foresee()["job"]
    assert after.note is None
    assert rig.left(after.finish_p50) == pytest.approx(2000, rel=0.05)
    assert rig.left(after.finish_p90) < 1.15 * rig.left(after.finish_p50)


def test_frames_go_by_their_neighbours_in_the_range(rig):
    rig.join(cores=4)
    rig.submit(frames="1-160")
    rig.run_for(3000, lambda attempt: 20 if attempt.frame < 100 else 400)
    left = rig.job(next(iter(rig.farm.jobs))).counts[0]
    assert rig.left(rig.foresee()["job"].finish_p50) == pytest.approx(left * 100 + 200, rel=0.3)


def test_frames_that_still_run_show_that_the_first_to_end_were_the_quick_ones(rig):
    rig.join(cores=40)
    rig.submit(frames="1-400")
    rig.run_for(500, lambda attempt: 100 if attempt.frame % 10 == 0 else 10**6)
    assert rig.left(rig.foresee()["job"].finish_p50) > 9 * 500


def test_the_speed_of_a_kind_of_host_carries_over_to_other_layers(rig):
    rig.join("quick", cards=[("L40S", 48)] * 4)
    rig.join("slow", cards=[("T4", 16)] * 4, tags=["slow"])
    rig.submit(name="everywhere", gpus=1, frames="1-100")
    pinned = rig.submit(name="pinned", gpus=1, gpu_model="L40S", frames="1-60")
    rig.run_for(900, lambda attempt: 100 if attempt.host.name == "quick" else 300)
    rig.edit(pinned, gpu_model="T4", priority=99)
    waiting = rig.job(pinned).counts[0]
    assert rig.left(rig.foresee()["pinned"].finish_p50) == pytest.approx(
        waiting * 75 + 200, rel=0.25
    )


def test_progress_gives_a_time_before_any_frame_has_finished(rig):
    rig.join(cores=4)
    rig.submit(frames="1-4")
    rig.pass_time(300)
    found = rig.foresee(progress=lambda attempt: 0.25)["job"]
    assert 900 < rig.left(found.finish_p50) < 1400


def test_failures_add_their_time(rig):
    rig.join(cores=1)
    rig.submit(frames="1-130", retries=9)
    for outcome in [Outcome.FAILED, Outcome.SUCCEEDED] * 30:
        rig.pass_time(100)
        rig.finish(outcome=outcome)
    assert rig.left(rig.foresee()["job"].finish_p50) == pytest.approx(20_000, rel=0.25)


def test_a_job_that_cannot_end_says_why_and_is_late(rig):
    rig.join()
    due_in(rig, rig.timed(name="huge", cores=64), 1000)
    rig.pause(rig.timed(name="paused", frames="1-50"))
    huge, paused = rig.foresee().values()
    assert (huge.finish_p50, huge.on_time, paused.note) == (None, 0, "It is paused.")
    assert "No host can run its layer 'main'" in huge.bottleneck


def test_an_agent_that_restarts_makes_no_job_late_and_one_that_stays_away_does(rig):
    rig.join()
    due_in(rig, rig.timed(), 5000)
    rig.leave()
    rig.pass_time(20)
    assert rig.foresee()["job"].on_time == 1
    rig.pass_time(rig.farm.own_settings.lost_after_seconds)
    rig.step(events.ForecastMade((rig.foresee()["job"],)))
    [alert] = [row["text"] for row in rig.store.rows("history") if row["kind"] == "late"]
    assert ("No host can run" in alert, "remedy" in alert) == (True, False)


def test_a_what_if_shows_who_gains_and_who_is_pushed_past_due(rig):
    rig.join(cores=4)
    first = rig.timed(name="first", priority=60, frames="1-80")
    second = rig.timed(name="second", frames="1-80")
    started(rig, 1000)
    due_in(rig, first, 1600), due_in(rig, second, 2800)
    found = rig.foresee(second, priority=70)
    assert (found["first"].unchanged_on_time, found["first"].on_time) == pytest.approx(
        (1, 0), abs=0.2
    )
    assert found["second"].finish_p50 < found["second"].unchanged_p50
    more = rig.foresee(add_hosts=3)["second"]
    assert rig.left(more.finish_p50) < rig.left(more.unchanged_p50) / 2.5
    assert "3 more hosts like a" in more.note


def behind_others(rig):
    rig.timed(name="ahead", priority=70, frames="1-400")
    rig.timed(name="further ahead", priority=80, frames="1-4")
    return rig.timed(frames="1-40")


def at_its_cap(rig):
    return rig.timed(frames="1-100", max_cores=2)


def at_a_limit(rig):
    rig.configure("nuke", "limit", seats=2)
    return rig.timed(frames="1-100", limits="nuke")


def at_a_ceiling(rig):
    rig.share("dune", max_cores=2)
    return rig.timed(frames="1-100", show="dune")


def behind_another_show(rig):
    for show in "abcdef":
        rig.timed(name=show, show=show, frames="1-100")
    return rig.timed(frames="1-80")


def starting_late(rig):
    job = cuefarm.Job("job", user="ann", start_at=rig.now + timedelta(seconds=5000))
    job.add_layer("main", "x {frame}", frames="1-8", env={"SECONDS": 100})
    return rig.submit(job=job)


@pytest.mark.parametrize(
    ("set_up", "bottleneck", "remedy"),
    [
        (behind_others, "Other jobs", "--priority 71` would"),
        (at_its_cap, "max_cores of 2", "--max-cores 6` would"),
        (at_a_limit, "'nuke' has only 2 seats", "`cuefarm limit set nuke --seats 6` would"),
        (at_a_ceiling, "dune is at its ceiling", "set dune --pool default --max-cores 6` would"),
        (behind_another_show, "Other jobs", "--rush` would"),
        (starting_late, "start_at", "--start-at now` would"),
        (lambda rig: rig.timed(frames="1-240"), "only 1 host", "1 more host like a would"),
        (lambda rig: rig.timed(frames="1-2", seconds=9000), "too slow", "No one change"),
    ],
)
def test_a_late_job_gets_its_bottleneck_and_the_smallest_remedy(rig, set_up, bottleneck, remedy):
    rig.join(cores=8)
    job = set_up(rig)
    started(rig)
    found = rig.foresee(due_in(rig, job, 2100))["job"]
    assert found.on_time < 0.2
    assert bottleneck in found.bottleneck
    assert remedy in found.remedy


def test_a_remedy_that_is_followed_saves_the_job(rig):
    rig.join(cores=8)
    job = due_in(rig, behind_others(rig), 2000)
    *_, option, value = shlex.split(rig.foresee(job)["job"].remedy.split("`")[1])
    rig.edit(job, **{option.removeprefix("--"): value})
    rig.run_for(2000)
    assert rig.job(job).finished


def test_a_job_raises_one_alert_until_it_is_safe_again_or_has_a_new_due(rig):
    def alerts_after(on_time):
        rig.step(events.ForecastMade((replace(found, on_time=on_time),)))
        return [row["text"] for row in rig.store.rows("history") if row["kind"] == "late"]

    rig.check = True
    rig.join(cores=8)
    job = due_in(rig, at_its_cap(rig), 1000)
    found = rig.foresee()["job"]
    [alert] = alerts_after(0.1)
    assert all(part in alert for part in ("likely to miss", "max_cores of 2", "would save it"))
    assert rig.job(job).expected_at == found.finish_p50
    rig.restart()
    assert [len(alerts_after(chance)) for chance in (0.6, 0.4, 0.9, 0.4)] == [1, 1, 1, 2]
    due_in(rig, job, 900)
    assert (len(alerts_after(0)), rig.job(job).is_late) == (2, False)


def test_a_copy_keeps_a_due_that_is_to_come_and_drops_one_that_has_passed(rig):
    job = due_in(rig, rig.submit(), 100)
    assert rig.step(events.ReadJob(job, as_copy=True)).due == rig.job(job).spec.due
    rig.pass_time(200)
    assert rig.step(events.ReadJob(job, as_copy=True)).due is None

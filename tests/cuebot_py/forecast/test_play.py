"""A play with the true run times must end each job when the dispatcher's engine does."""

import math
from dataclasses import replace
from datetime import timedelta

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.forecast.backlog import positions_to_start
from cuebot_py.forecast.play import Change, Play
from cuebot_py.forecast.scenario import Draw
from cuefarm.model.agent_messages import OwnerTime, Reclaim
from cuefarm.model.spec import DependencySpec
from tests.support.rig import inventory


def played(rig, **options):
    """When each job ends, by name, if each frame takes just its layer's SECONDS."""
    scenario = rig.scenario(**options)
    backlog = scenario.backlog
    work, longest = ([0.0] * len(backlog.blockers) for _ in range(2))
    for layer in scenario.shape_of:
        seconds = float(layer.spec.env["SECONDS"])
        nodes = backlog._nodes[layer]
        frames = [(nodes[position], seconds) for position in positions_to_start(layer)]
        frames += [(nodes[p], seconds - x.seconds_run(rig.now)) for p, x in layer.running.items()]
        for node, left in frames:
            work[node] += left
            longest[node] = work[node] if layer.spec.sequential else left
    play = Play(scenario, Draw(work, longest, [[1, 1]] * len(scenario.groups), []), Change())
    play.run()
    return {job.spec.name: each.end for job, each in play.jobs.items()}


def happened(rig):
    jobs, began = list(rig.farm.jobs.values()), rig.now
    rig.run_for(20_000)
    return {
        job.spec.name: (job.finished_at - began).total_seconds() if job.finished_at else math.inf
        for job in jobs
    }


def job_of(name, **fields):
    return cuefarm.Job(name, user="ann", cwd="/", **fields)


def layer_of(job, name, seconds, frames, **fields):
    return job.add_layer(name, "x {frame}", frames=frames, env={"SECONDS": seconds}, **fields)


def priorities(rig):
    rig.join(cores=4)
    for name, priority in ("low", 10), ("high", 90), ("same", 90):
        rig.timed(name=name, priority=priority, frames="1-20")


def guarantees_and_a_ceiling(rig):
    rig.join(cores=12)
    rig.share("big", cores=8)
    rig.share("small", cores=2, max_cores=3)
    for show in ("small", "big", "none"):
        rig.timed(name=show, show=show, frames="1-60")


def a_cap_and_a_rush(rig):
    rig.join(cores=8)
    rig.timed(name="capped", max_cores=2, priority=99, frames="1-20")
    rig.timed(name="usual", frames="1-60")
    rig.timed(name="rush", show="other", rush=True, frames="1-30")


def limits(rig):
    for name in "abc":
        rig.join(name, cores=4)
    rig.configure("nuke", "limit", seats=3)
    rig.timed(name="first", limits="nuke", priority=60, frames="1-21")
    rig.timed(name="second", limits="nuke", frames="1-21")


def a_limit_by_host(rig):
    for name in "abc":
        rig.join(name, cores=4)
    rig.configure("houdini", "limit", seats=2, per="host")
    rig.timed(name="first", limits="houdini", priority=60, frames="1-80")
    rig.timed(name="second", limits="houdini", cores=2, frames="1-40")


def pools_tags_and_cards(rig):
    rig.configure("night")
    rig.join("a", cards=[("A100", 80)] * 2, tags=["big"])
    rig.join("b", cards=[("T4", 16)] * 4, pool="night")
    rig.join("c", cores=2)
    rig.timed(name="large", gpus=1, gpu_memory="40G", frames="1-20")
    rig.timed(name="shares", gpus=0.5, pool="night", cores=0.5, frames="1-40")
    rig.timed(name="tagged", tags="big", cores=2, frames="1-15")
    rig.timed(name="nowhere", gpus=1, gpu_model="H100", frames="1-2")


def cores_left_for_cards(rig):
    rig.join(cores=8, cards=[24, 24])
    rig.timed(name="cards", gpus=1, cores=2, priority=10, frames="1-20")
    rig.timed(name="cores", cores=2, priority=90, frames="1-30", seconds=70)


def dependencies(rig):
    rig.join(cores=6)
    job = job_of("shot")
    sim = layer_of(job, "sim", 30, "1-20", sequential=True)
    render = layer_of(job, "render", 200, "1-20", after=sim.each_frame())
    layer_of(job, "movie", 300, 1, after=render)
    first = rig.submit(job=job)
    layer_of(job := job_of("later"), "main", 100, "1-12")
    rig.submit(job=rig.after(job, first))


def a_later_start_and_a_pause(rig):
    rig.join(cores=2)
    layer_of(job := job_of("late", start_at=rig.now + timedelta(seconds=2000)), "main", 100, "1-4")
    rig.submit(job=job)
    rig.timed(name="now", frames="1-10")
    rig.pause(rig.timed(name="paused", frames="1-10"))


def a_large_frame_among_small_ones(rig):
    rig.join(cores=8)
    for name, seconds in ("small", 70), ("other", 110):
        rig.timed(name=name, frames="1-200", seconds=seconds)
    rig.run_for(300)
    rig.timed(name="large", cores=8, priority=90, seconds=500)


def preemption(rig):
    rig.configure(preempt="yes")
    rig.join(cores=4)
    rig.timed(name="long", frames="1-4", seconds=2000)
    rig.run_for(500)
    layer_of(
        job := job_of("rush", rush=True, start_at=rig.now + timedelta(seconds=600)), "a", 500, "1-4"
    )
    rig.submit(job=job)


RULES = [
    priorities,
    guarantees_and_a_ceiling,
    a_cap_and_a_rush,
    limits,
    a_limit_by_host,
    pools_tags_and_cards,
    cores_left_for_cards,
    dependencies,
    a_later_start_and_a_pause,
    a_large_frame_among_small_ones,
    preemption,
]


@pytest.mark.parametrize("set_up", RULES)
def test_a_play_ends_each_job_when_the_dispatcher_does(rig, set_up):
    set_up(rig)
    foreseen = played(rig)
    # A play begins a drain only at a start, and the dispatcher at any tick.
    tolerance = 0.15 if set_up is a_large_frame_among_small_ones else 0.08
    assert foreseen == pytest.approx(happened(rig), rel=tolerance)


def test_jobs_that_take_turns_still_end_in_a_coarse_play(rig):
    def each_frame(job, offset):
        return DependencySpec("main", on_job=job, on_layer="main", when="each_frame", offset=offset)

    a, b = (rig.timed(name=name, frames="1-10") for name in "ab")
    rig.command(events.AddDependencies, b, (each_frame(a, 0),))
    rig.command(events.AddDependencies, a, (each_frame(b, -1),))
    rig.join()
    assert played(rig, most_bundles=4) == {"a": 1900, "b": 2000}


def test_a_coarse_play_comes_near_the_exact_one(rig):
    for number in range(64):
        rig.join(f"h{number}", cores=8, cards=[24, 24])
    rig.configure("nuke", "limit", seats=10)
    rig.timed(name="capped", gpus=1, max_gpus=7, priority=90, frames="1-140")
    rig.timed(name="tiny", gpus=1, priority=80, frames="1-3", seconds=600)
    rig.timed(name="low", gpus=1, priority=10, frames="1-2000")
    render = layer_of(job := job_of("comp"), "render", 100, "1-2000", gpus=1)
    layer_of(job, "comp", 10, "1-2000", limits="nuke", after=render.each_frame())
    rig.submit(job=job)
    assert rig.scenario(most_bundles=1000).width > 1
    assert played(rig, most_bundles=1000) == pytest.approx(played(rig, most_bundles=10**4), rel=0.2)


@pytest.mark.parametrize(
    ("cards", "start", "reclaimed", "expected"),
    [((), 250, False, 2200), ((), -50, True, 2400), (("GPU-a-0",), 250, False, 600)],
)
def test_owners_hours_take_the_host_or_its_cards_away(rig, cards, start, reclaimed, expected):
    hours = OwnerTime(*(rig.now + timedelta(seconds=s) for s in (start, 2000)), cards)
    offer = inventory("a", cards=[24, 24], owner_times=(hours,))
    rig.join(offering=replace(offer, reclaim=Reclaim("hours") if reclaimed else None))
    rig.timed(gpus=1, frames="1-8")
    assert played(rig)["job"] == pytest.approx(expected, abs=60)


def test_a_host_that_its_owner_has_for_a_time_returns_and_one_taken_for_good_does_not(rig):
    rig.join(cores=1)
    rig.command(events.ReclaimHost, "a", True, (), 3600)
    rig.timed(frames="1-2")
    assert played(rig) == {"job": 3800}
    rig.command(events.ReclaimHost, "a", True, (), None)
    assert played(rig) == {"job": math.inf}

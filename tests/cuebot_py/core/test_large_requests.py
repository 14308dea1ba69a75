"""What large requests cost the loop, in lines of Python run, and what may happen in between."""

import itertools
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.core.events import EatFrames, KillFrames, MarkFramesDone, RetryFrames
from cuefarm.model.agent_messages import Outcome
from cuefarm.model.capabilities import PARKING
from cuefarm.model.spec import DependencySpec
from cuefarm.values.ranges import FrameRange
from tests.support.memory_store import Threads, run_step
from tests.support.rig import Rig, submission


def draft(layers, frames="1", link=lambda previous: None, **fields):
    job, previous = cuefarm.Job("job", user="ann", paused=True, **fields), None
    for number in range(layers):
        after = previous and link(previous)
        previous = job.add_layer(f"l{number}", "x {frame}", frames=frames, after=after)
    return job


def on(**spec):
    return cuefarm.Dependency(DependencySpec(**spec))


@contextmanager
def counting_lines():
    counter = itertools.count()

    def trace(*_):
        next(counter)
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield counter
    finally:
        sys.settrace(earlier)


def cost_of(rig, request):
    """Returns the lines run plus the rows written, for each of a request's steps."""
    threads, costs, happened = Threads(), [], [request]
    while happened or rig.engine.unfinished:
        with counting_lines() as lines:  # and a line counts as a microsecond
            outside = {"compute": threads.compute, "clock": lambda: next(lines) / 1e6}
            step = run_step(rig.engine, rig.store, happened, rig.now, **outside)
        rig.store.save(step.rows)
        costs.append(next(lines) + sum(map(len, step.rows.values())))
        happened = []
        while threads.due:
            threads.finish()
    [(_, answer)] = step.answers
    assert not isinstance(answer, Exception), answer
    return costs


def named(command, dependants=False):
    return lambda job, frames: command("r", job, None, FrameRange.parse(frames), dependants)


BY_RANGE = {
    "kill": named(KillFrames),
    "eat": named(EatFrames),
    "done": named(MarkFramesDone),
    "retry": named(RetryFrames),
    "redo": named(RetryFrames, dependants=True),
    "first": lambda job, frames: events.EditJob("r", job, None, {"first": f"{frames}:10"}),
    "depend": lambda job, frames: events.AddDependencies(
        "r", job, (DependencySpec("l1", frames, on_layer="l0"),)
    ),
}


@pytest.mark.parametrize("what", BY_RANGE)
@pytest.mark.parametrize("layers_are_long", [False, True])
def test_the_number_of_frames_costs_the_loop_nothing(what, layers_are_long):
    def cost(count):
        rig = Rig(check=False)
        job = rig.submit(job=draft(3, f"1-{count if layers_are_long else 10}"))
        if what in ("retry", "redo"):
            rig.wrangle(KillFrames, job)
        return sum(cost_of(rig, BY_RANGE[what](job, f"1-{count}")))

    few = cost(3000)
    assert cost(100_000) < 1.05 * few


def test_many_running_frames_are_parked_over_several_steps():
    def longest_step(count):
        rig = Rig(check=False)
        rig.join(cores=200, memory_gib=512, can=[PARKING])
        job = rig.submit("x {frame}", frames=f"1-{count}", cores=0.1)
        costs = cost_of(rig, events.ParkFrames("r", job))
        assert sum(each.parking.by_hand for each in rig.farm.attempts.values()) == count
        return max(costs)

    assert longest_step(1000) < 1.2 * longest_step(200)


def test_a_submission_is_warned_of_a_hundred_shapes_and_why_has_them_all():
    rig, job = Rig(check=False), cuefarm.Job("job", user="ann")
    rig.join()
    for number in range(120):
        job.add_layer(f"l{number}", "x", memory=f"{600_000 + number}M")
    job_id = rig.submit(job=job)
    assert (len(rig.warnings), len(rig.why(job_id))) == (100, 120)


def linked(layers, what):
    """Returns a farm with a chain and two jobs that wait for it, and a request."""
    rig = Rig(check=False)
    chain = rig.submit(job=draft(layers, link=lambda previous: previous))
    as_a_whole = draft(layers, after=on(on_job=chain))
    other = rig.submit(job=as_a_whole)
    rig.submit(job=draft(layers, link=lambda previous: on(on_job=chain)))
    if what == "redo":
        rig.wrangle(MarkFramesDone, chain, "1")
    one = FrameRange.parse("1")
    return rig, {
        "chain": submission(draft(layers, link=lambda previous: previous), 99),
        "job after job": submission(as_a_whole, 99),
        "one frame ends": MarkFramesDone("r", chain, "l0", one),
        "a failure spreads": KillFrames("r", chain, "l0"),
        "all end": MarkFramesDone("r", chain, None, one),
        "redo": RetryFrames("r", chain, None, one, True),
        "why": events.ExplainJob(other),
    }[what]


@pytest.mark.parametrize(
    "what", ["chain", "job after job", "one frame ends", "a failure spreads", "all end", "redo"]
)
def test_the_cost_of_layers_that_wait_for_layers_grows_no_faster_than_they_do(what):
    few, many = (sum(cost_of(*linked(layers, what))) for layers in (20, 200))
    assert many < 10.5 * few


def backward_chain(layers):
    job = cuefarm.Job("job", user="ann", paused=True)
    for n in range(layers):
        after = on(on_layer=f"l{n + 1}", when="each_frame", offset=-1) if n + 1 < layers else None
        job.add_layer(f"l{n}", "x {frame}", frames="1-300", after=after)
    return job, None


def loop_with_followers(layers):
    job = cuefarm.Job("job", user="ann", paused=True)
    before = on(on_layer="b", when="each_frame", offset=-1)
    a = job.add_layer("a", "x {frame}", frames=f"1-{layers}", after=before)
    for name in [*(f"l{n}" for n in range(layers)), "b"]:
        job.add_layer(name, "x {frame}", frames=f"1-{layers}", after=a.each_frame())
    return job, "a"


@pytest.mark.parametrize("shaped", [backward_chain, loop_with_followers])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_failure_reaches_each_layer_once_however_they_are_listed(shaped, is_loaded):
    def cost(layers):
        rig, (job, layer) = Rig(check=False), shaped(layers)
        job_id = rig.submit(job=job)
        if is_loaded:
            rig.restart()
        return sum(cost_of(rig, KillFrames("r", job_id, layer, FrameRange.parse("1"))))

    assert cost(100) < 10.5 * cost(10)


def test_why_is_answered_in_steps_that_do_not_grow_with_the_job():
    few, many = (cost_of(*linked(layers, "why")) for layers in (30, 150))
    assert len(many) > 3 * len(few)
    assert max(many) < 1.2 * max(few)


def test_every_layer_has_its_reason_although_only_the_first_get_advice(rig):
    rig.join(memory_gib=8)
    job = cuefarm.Job("job", user="ann")
    for number in range(30):
        job.add_layer(f"l{number}", "x", memory=f"{10 + number}G")
    waits = rig.why(rig.submit(job=job))
    assert [wait.never_fits for wait in waits] == [True] * 30 == [True] * len(rig.warnings)
    assert "With 8G of memory it would start now." in waits[0].reason
    assert "would start now" not in waits[-1].reason


def test_a_decision_about_frames_that_have_run_writes_none_of_their_rows(rig):
    rig.join()
    job = rig.submit("x {frame}", frames="1-3", retries=1)
    while rig.running:
        rig.finish(outcome=Outcome.FAILED)
    rig.lock("a")
    before = rig.store.rows("frames")
    assert rig.wrangle(RetryFrames, job, "1-2") == 2
    assert rig.wrangle(EatFrames, job) == 1
    assert rig.store.rows("frames") == before
    rig.restart()
    rig.join()
    rig.lock("a", False)
    rig.end("main.1", Outcome.FAILED)
    assert rig.states(job) == ["running", "running", "eaten"], "its retries start afresh"


def test_large_launches_are_spread_over_steps(rig):
    rig.join()
    rig.engine.scheduler._effort = 3000
    rig.submit(["x", "{frame}", *["word"] * 100_000], frames="1-8")
    assert len(rig.launched) == 2
    assert rig.engine.scheduler.is_behind


def test_a_long_loop_of_layers_is_no_cycle_and_one_past_the_limit_is_told_the_limit(rig):
    rig.check, back = False, (DependencySpec("l0", on_layer="l14", when="each_frame", offset=-1),)
    short = rig.submit(job=draft(15, "1-20", cuefarm.Layer.each_frame))
    rig.command(events.AddDependencies, short, back)
    assert rig.states(short) == ["waiting"] + ["depend"] * 19
    long = rig.submit(job=draft(15, "1-100000", cuefarm.Layer.each_frame))
    with pytest.raises(cuefarm.InvalidInput, match="limit of 20,000,000") as refusal:
        rig.command(events.AddDependencies, long, back)
    assert "cycle" not in str(refusal.value)


@pytest.fixture
def threads(rig, monkeypatch):
    monkeypatch.setattr("cuebot_py.core.submission._FEW_LAYERS", 0)  # so that every job is large
    threads = Threads()

    def begin(*requests):
        rig.outside, rig.answers = {"compute": threads.compute}, []
        rig.step(*requests)
        assert threads.due

    def run_out():
        while rig.engine.unfinished:
            while threads.due:
                threads.finish(-1)
            rig.step()
        return rig.answers

    threads.begin, threads.run_out = begin, run_out
    return threads


def test_frames_are_booked_while_a_request_is_off_the_loop(rig, threads):
    rig.join(cores=1)
    rig.submit("x {frame}", frames="1-2")
    threads.begin(submission(draft(2), 99))
    rig.finish()
    assert (rig.frames_running(), len(rig.farm.jobs)) == (["main.2"], 1)
    [answer] = threads.run_out()
    assert answer.receipt.job_id in rig.farm.jobs


@pytest.mark.parametrize(
    ("layers", "frames", "is_small"), [(4, "1-500", True), (5, "1", False), (1, "1-2001", False)]
)
def test_only_a_small_job_starts_in_the_step_that_takes_it(rig, layers, frames, is_small):
    rig.join(cores=1)
    rig.outside = {"compute": Threads().compute}
    (job := draft(layers, frames)).paused = False
    rig.step(submission(job, 99))
    assert bool(rig.frames_running()) == is_small


@pytest.mark.parametrize("slow", [{"first": "1-1000000:9"}, {"command": ("x {frame}" * 9000,)}])
def test_a_job_of_few_frames_that_is_slow_to_build_is_built_off_the_loop(rig, slow):
    rig.outside = {"compute": Threads().compute}
    request = submission(draft(1), 99)
    layers = (replace(request.spec.layers[0], **slow),)
    rig.step(replace(request, spec=replace(request.spec, layers=layers)))
    assert not rig.farm.jobs


def test_a_submission_that_is_repeated_meanwhile_makes_one_job(rig, threads):
    first, again = (submission(draft(1), number) for number in (98, 99))
    threads.begin(first, events.SubmitJob(first.request_id, again.new_id, again.spec, again.frames))
    assert [answer.receipt.job_id for answer in threads.run_out()] == [*rig.farm.jobs] * 2


def test_a_submission_is_refused_if_its_pool_is_deleted_meanwhile(rig, threads):
    rig.configure("desks")
    (job := cuefarm.Job("job", user="ann")).add_layer("a", "x", pool="desks")
    threads.begin(submission(job, 99))
    rig.command(events.DeleteSettings, "pool", "desks")
    refusal = threads.run_out()[-1]
    assert (type(refusal), refusal.field, refusal.layer) == (cuefarm.NotFound, "pool", "a")


def test_two_new_rules_cannot_close_a_cycle_between_them(rig, threads):
    one, other = rig.submit(), rig.submit()
    threads.begin(
        events.AddDependencies("r1", one, (DependencySpec(on_job=other),)),
        events.AddDependencies("r2", other, (DependencySpec(on_job=one),)),
    )
    receipt, refusal = threads.run_out()
    assert (receipt.job_id, "cycle" in str(refusal)) == (one, True)


def test_two_edits_of_a_job_both_count(rig, threads):
    job = rig.submit()
    edits = {"retries": "7"}, {"tags": "maya"}
    threads.begin(*(events.EditJob(f"r{n}", job, None, edits[n]) for n in range(2)))
    threads.run_out()
    spec = rig.job(job).layers[0].spec
    assert (spec.retries, spec.tags) == (7, ("maya",))


def test_a_job_that_finishes_meanwhile_stays_for_the_request_and_then_leaves(rig, threads):
    rig.join()
    job = rig.submit()
    threads.begin(EatFrames("r", job, None, FrameRange.parse("1")))
    rig.finish()
    assert job in rig.farm.jobs
    assert [answer.frames for answer in threads.run_out()] == [0]
    assert rig.farm.jobs == {}


def test_what_is_being_loaded_never_replaces_a_job_that_has_changed_meanwhile(rig, threads):
    rig.join()
    awaited = rig.submit()
    killed = rig.submit(after=on(on_job=awaited))
    rig.wrangle(KillFrames, killed)
    threads.begin(RetryFrames("r", killed))
    function, future = threads.due.pop()
    loaded = function()  # in which the awaited job still runs
    rig.finish()
    future.set_result(loaded)
    threads.run_out()
    assert (rig.states(awaited), rig.states(killed)) == (["succeeded"], ["running"])

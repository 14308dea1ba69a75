"""The dispatcher's three answers to a result whose slot is open."""

import pytest

from cuebot_py.core import events
from cuebot_py.engine import Engine
from cuefarm.model.agent_messages import Hello, Outcome, Result
from cuefarm.model.capabilities import PROVIDED
from tests.support.memory_store import run_step
from tests.support.rig import inventory


def answer_to(rig, launch, *more):
    """The orders for the host `a`, after a frame there has left its slot open."""
    result = Result(launch.attempt_id, Outcome.SUCCEEDED, slot_open=True)
    return orders_after(rig, events.HostReported(rig.stream_ids["a"], (result,)), *more)


def orders_after(rig, *happened):
    step = run_step(rig.engine, rig.store, happened, rig.now)
    return step.effects.orders.get(rig.stream_ids["a"])


def test_the_next_frame_gets_the_slots_card_where_the_policy_would_choose_another(rig):
    rig.join("a", cards=[24, 24], can=PROVIDED)
    rig.configure(policy="spread")
    other = rig.submit(name="other", gpus=1)
    rig.submit(frames="1-9", gpus=1, setup="serve", sequential=True)
    earlier, launch = rig.launched
    rig.finish(earlier)
    rig.join("b", cards=[24, 24], can=PROVIDED)
    orders = answer_to(rig, launch)
    assert rig.states(other) == ["succeeded"]
    assert [(x.slot, x.claims) for x in orders.launches] == [(launch.slot, launch.claims)]
    assert orders.acknowledged == [launch.attempt_id]


def test_the_last_frame_keeps_its_booking_and_its_job_open_until_its_slot_has_closed(rig):
    rig.join("a", can=PROVIDED)
    job = rig.submit(setup="serve")
    orders = answer_to(rig, launch := rig.launched[0])
    assert (orders.stops, orders.acknowledged) == ([launch.attempt_id], [])
    assert rig.states(job) == ["running"]
    rig.finish(launch)
    assert rig.states(job) == ["succeeded"]


@pytest.mark.parametrize(("edit", "is_kept"), [({"retries": 5}, True), ({"memory": "1G"}, False)])
def test_an_edit_of_what_the_setup_saw_makes_a_new_slot(rig, edit, is_kept):
    rig.join("a", cores=1, can=PROVIDED)
    job = rig.submit(frames="1-2", setup="serve")
    rig.edit(job, "main", **edit)
    [following] = answer_to(rig, rig.launched[0]).launches
    assert (following.slot.key == rig.launched[0].slot.key) == is_kept


def test_a_slot_stays_idle_while_the_scheduler_is_behind(rig):
    rig.engine = Engine(*rig.store.load(), effort=1)
    rig.join("a", cores=1, can=PROVIDED)
    rig.submit(frames="1-2", setup="serve")
    rig.join("b", cores=2, tags=["b"])
    rig.submit(name="first", frames="1-2", priority=90, tags="b")
    assert answer_to(rig, launch := rig.launched[0]) is None
    orders = orders_after(rig)
    assert (orders.launches[0].slot, orders.acknowledged) == (launch.slot, [launch.attempt_id])


def test_a_host_whose_agent_keeps_no_slots_gets_no_such_frame(rig):
    rig.join("a")
    job = rig.submit(teardown="clean")
    assert (rig.launched, "slots" in rig.why(job)[0].reason) == ([], True)


def test_a_launch_that_is_sent_again_comes_with_the_acknowledgement_that_frees_its_room(rig):
    rig.join("a", cores=1, can=PROVIDED)
    rig.submit(frames="1-2", setup="serve")
    last = rig.launched[0].attempt_id
    lost = answer_to(rig, rig.launched[0])
    hello = Hello("a", "a", inventory("a", cores=1), (last,), "", None, PROVIDED)
    rig.stream_ids["a"] = 99
    orders = orders_after(rig, events.HostJoined(99, hello, ended=(last,)))
    assert (orders.launches, orders.acknowledged, orders.stops) == (lost.launches, [last], [])

"""How many hosts the farm asks its providers for, and what `why` then says."""

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.scheduling.borrowing import MOST_AT_ONCE, REJOIN_SECONDS
from cuebot_py.scheduling.prospects import BAR_SECONDS
from cuefarm.model.agent_messages import Outcome, Usage
from tests.support.borrowing import BorrowingRig, provider
from tests.support.rig import submission

TWO_CARDS = [("L4", 24)] * 2


@pytest.fixture
def rig():
    (made := BorrowingRig()).provide(provider(cards=TWO_CARDS, tags=("spot",)))
    return made


def asked_after(rig, ticks=4):
    rig.tick(ticks)
    return len(rig.asked())


@pytest.mark.parametrize(
    ("layer", "hosts"),
    [
        ({"frames": "1"}, 1),
        ({"frames": "1-8"}, 2),
        ({"frames": "1-9"}, 3),
        ({"frames": "1-12", "chunk": 3}, 1),
        ({"frames": "1-1000"}, 10),
        ({"frames": "1-3", "cores": 3}, 3),
        ({"frames": "1-3", "cores": "all"}, 3),
        ({"frames": "1-4", "memory": "7G"}, 2),
        ({"frames": "1-5", "gpus": 1}, 3),
        ({"frames": "1-6", "gpus": 0.6, "cores": 0.5}, 3),
        ({"frames": "1-12", "gpus": 0.3, "cores": 0.5}, 2),
        ({"frames": "1-4", "gpu_memory": "20G", "gpu_model": "l*"}, 2),
        ({"frames": "1-4", "tags": "spot", "pool": "cloud"}, 1),
        ({"frames": "1-100", "sequential": True}, 1),
        ({"frames": "1-100", "max_cores": 6}, 2),
        ({"frames": "1-100", "gpus": 1, "max_gpus": 3}, 2),
    ],
)
def test_it_asks_for_just_the_hosts_that_the_frames_then_fill(rig, layer, hosts):
    rig.submit(**layer)
    assert rig.warnings == []
    assert asked_after(rig) == hosts
    names = rig.borrow(cards=TWO_CARDS)
    assert set(rig.hosts_used()) == set(names)
    assert asked_after(rig) == 0


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({"cores": 5}, "it needs 5 cores, and the most is 4"),
        ({"memory": "17G"}, "it needs 17G of memory, and the most is 16G"),
        ({"gpus": 3}, "it needs 3 GPUs, and the most is 2"),
        ({"gpu_memory": "40G"}, "it needs 40G on a card, and the largest has 24G"),
        ({"gpus": 1, "gpu_model": "A100"}, "the models are L4"),
        ({"tags": "maya"}, "it needs the tag maya"),
    ],
)
def test_frames_that_would_not_fit_get_no_host_and_are_told_why(rig, layer, words):
    rig.join(cores=1, memory_gib=1)
    [wait] = rig.why(rig.submit(**layer))
    assert asked_after(rig) == 0
    assert wait.never_fits
    assert words in wait.reason.partition("Pool 'cloud' borrows no host for it")[2]


def test_cards_that_are_only_counted_promise_no_model_or_memory(rig):
    rig.provide(provider(cards=[("", 0)]))
    [wait] = rig.why(rig.submit(gpu_memory="1G"))
    assert "does not state the cards' model and memory" in wait.reason
    rig.submit(gpus=1, frames="1-2")
    assert asked_after(rig) == 2


def test_frames_of_another_pool_or_that_its_own_hosts_take_get_none(rig):
    rig.join(cores=4)
    rig.submit(frames="1-4")
    rig.submit(frames="1-50", pool="default")
    assert asked_after(rig) == 0


def test_frames_that_are_paused_early_or_blocked_get_none_until_they_are_free(rig):
    rig.pause(paused := rig.submit(frames="1-4"))
    rig.submit(job=_job("later", start_at="2031-01-01 00:00"))
    job = cuefarm.Job("after", user="ann", cwd="/")
    job.add_layer("b", "x", frames="1-40", after=job.add_layer("a", "x", tags="nowhere"))
    rig.submit(job=job)
    assert asked_after(rig) == 0
    rig.pause(paused, False)
    assert asked_after(rig) == 1


def _job(name, frames="1", cores=1, memory=None, **fields):
    job = cuefarm.Job(name, user="ann", cwd="/", **fields)
    job.add_layer("main", "x", frames=frames, cores=cores, memory=memory)
    return job


@pytest.mark.parametrize(
    ("per", "seats", "hosts"), [("frame", 7, 1), ("frame", 8, 2), ("host", 3, 2)]
)
def test_it_asks_only_for_what_a_limits_free_seats_can_use(rig, per, seats, hosts):
    rig.configure("nuke", "limit", seats=seats, per=per)
    rig.join(cores=3)
    jobs = [rig.submit(frames="1-100", limits="nuke", memory=size) for size in ("1G", "2G")]
    assert len(rig.borrow()) == hosts
    assert asked_after(rig) == 0
    assert "borrows no host for it now: limit 'nuke' has no seat left" in rig.why(jobs[0])[0].reason


def test_it_asks_only_for_what_a_shows_ceiling_in_that_pool_allows(rig):
    rig.share("dune", "cloud", max_cores=5)
    for memory in ("1G", "2G"):
        rig.submit(frames="1-100", show="dune", memory=memory)
    assert len(rig.borrow()) == 2
    assert asked_after(rig) == 0


def test_jobs_share_hosts_and_those_on_their_way_are_counted(rig):
    rig.submit(frames="1-2", cores=1)
    rig.submit(frames="1-2", cores=3)
    assert asked_after(rig) == 2
    rig.submit(frames="1-4")
    assert asked_after(rig, 20) == 3


def test_providers_are_asked_in_order_but_cards_last_for_frames_that_need_none(rig):
    rig.provide(provider("gpu", cards=TWO_CARDS), provider("slurm", 2), provider("My Cloud!"))
    rig.submit(frames="1-2", gpus=1)
    rig.submit(frames="1-14")
    rig.tick()
    assert rig.asked() == ["gpu-1", "slurm-1", "slurm-2", "my-cloud-1"]


def test_no_name_of_the_farms_own_hosts_is_taken(rig):
    rig.join("cloud-1", cores=1)
    rig.submit(cores=2)
    assert rig.borrow() == ["cloud-2"]


def test_only_so_many_starts_run_at_once(rig):
    rig.provide(provider(max_hosts=MOST_AT_ONCE + 3))
    rig.submit(frames="1-1000")
    assert asked_after(rig) == MOST_AT_ONCE
    rig.answer()
    assert asked_after(rig) == 3


def test_after_a_takeover_its_own_hosts_get_time_to_return(rig):
    rig.join()
    rig.restart()
    rig.submit()
    assert asked_after(rig, REJOIN_SECONDS - 1) == 0
    assert asked_after(rig) == 1


def test_it_asks_for_none_where_the_frames_will_be_done_before_one_could_join(rig):
    rig.submit()
    rig.tick()
    rig.answer()
    rig.pass_time(100)
    rig.join("cloud-1", cores=4)
    rig.finish()
    job = rig.submit(frames="1-30")
    rig.finish(usage=Usage(run_seconds=10))
    assert asked_after(rig) == 0
    assert "before one could join" in rig.why(job)[0].reason
    rig.pass_time(60)  # so they are not that quick after all
    assert asked_after(rig) > 0


def test_why_tells_of_hosts_on_their_way_and_of_max_hosts(rig):
    rig.provide(provider(max_hosts=2))
    job = rig.submit(frames="1-100")
    assert [(x.kind, x.stuck) for x in rig.why(job)] == [("provider", False)]
    rig.tick(5)
    [wait] = rig.why(job)
    assert (wait.kind, wait.never_fits) == ("host_starting", False)
    assert wait.summary == "2 hosts of pool 'cloud' are on their way, the first asked for 3.0s ago."
    rig.borrow()
    [wait] = rig.why(job)
    assert wait.kind == "cores_busy"
    assert "Pool 'cloud' has borrowed its max_hosts of 2." in wait.reason


def test_hosts_that_turn_out_too_small_are_not_asked_for_again_and_again(rig):
    job = rig.submit(memory="16G")
    assert rig.borrow(memory_gib=15) == ["cloud-1"]
    rig.tick()
    rig.pass_time(61)
    rig.answer("stop")
    assert (asked_after(rig), rig.phases()) == (0, {})
    [alert] = rig.alerts()
    assert "it needs 16G of memory, and the most is 15G" in alert
    assert "going by those that came" in rig.why(job)[0].reason
    rig.pass_time(BAR_SECONDS)
    assert asked_after(rig) == 1


def test_nor_are_hosts_that_refuse_a_job_though_other_jobs_still_get_them(rig):
    rig.submit(user="nobody")
    rig.borrow()
    rig.finish(outcome=Outcome.REFUSED, reason="it has no account")
    rig.tick()
    rig.pass_time(61)
    assert (rig.answer("stop"), asked_after(rig)) == (["cloud-1"], 0)
    assert "they refuse it, as it has no account" in rig.alerts()[0]
    rig.submit()
    assert asked_after(rig) == 1


def test_a_review_looks_at_a_bounded_part_of_a_varied_queue_and_comes_to_the_rest():
    (rig := BorrowingRig(check=False)).provide()
    rig.step(*(submission(_job("big", memory=f"{20_000 + n}M"), 1000 + n) for n in range(100)))
    rig.submit(priority=1)
    assert asked_after(rig, 2) == 0
    assert asked_after(rig, 2) == 1


def test_a_pool_with_a_provider_cannot_be_deleted(rig):
    with pytest.raises(cuefarm.Refused, match="has a provider"):
        rig.command(events.DeleteSettings, "pool", "cloud")

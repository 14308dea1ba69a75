"""`gpu_share="auto"`, on cards whose frames take turns, in the rig's own time."""

from collections import Counter
from dataclasses import replace

import pytest

import cuefarm
from cuebot_py.core.card_lesson_text import lessons_text
from cuefarm.model.agent_messages import Mps, Outcome, Usage
from tests.support.rig import inventory

GIB = 1024


@pytest.fixture
def rig(rig):
    rig.check = False
    return rig


def auto(rig, frames=200, **fields):
    return rig.submit("x {frame}", frames=f"1-{frames}", gpu_share="auto", **fields)


def tenants(rig):
    """The number of frames on each card that has any, by UUID."""
    return Counter(rig.visible_cards())


def play(rig, rounds=1, idle=8, busy=2, gib=3, slowed=lambda tenants: 1):
    """Ends all running frames, `rounds` times. A card's frames share its busy time."""
    for _ in range(rounds):
        crowd, launches = tenants(rig), [launch for _, launch in rig.running.values()]
        times = {card: max(idle + busy, n * busy) * slowed(n) for card, n in crowd.items()}
        rig.pass_time(max(times.values()))
        for launch in launches:
            seconds, cards = times[launch.env["CUDA_VISIBLE_DEVICES"]], len(launch.claims)
            usage = Usage(seconds, max_gpu_memory_mib=gib * GIB * cards, gpu_seconds=busy * cards)
            rig.finish(launch, usage=usage)
    return sorted(tenants(rig).values())


def run_short(rig):
    """Has the oldest running frame fail for lack of GPU memory, and returns its attempt's row."""
    attempt_id = next(iter(rig.running))
    rig.finish(outcome=Outcome.FAILED, exit_code=1, out_of_gpu_memory=True)
    return rig.store.tables["attempts"][attempt_id,]


def text(rig, job):
    layer = rig.job(job).layers[0]
    return lessons_text(layer.lessons.cards, layer.least_gpu_memory_mib)


@pytest.mark.parametrize(("busy", "sharing"), [(0.5, 12), (3, 8), (5, 3), (7, 2), (9, 1)])
def test_first_frames_take_whole_cards_and_then_as_many_share_as_fill_one(rig, busy, sharing):
    rig.join(cores=64, cards=[24, 24])
    auto(rig)
    assert sorted(tenants(rig).values()) == [1, 1]
    assert play(rig, 4, idle=10 - busy, busy=busy, gib=1) == [sharing] * 2


def test_one_whole_card_stays_whole_and_a_wrangler_can_switch_it_at_once(rig):
    rig.join(cores=64, cards=[24])
    job = cuefarm.Job("job", user="ann")
    job.add_layer("render", "x {frame}", frames="1-99", gpus=1)
    job.add_layer("movie", "x", tags="absent")
    job_id = rig.submit(job=job)
    assert play(rig, 2) == [1]
    rig.edit(job_id, gpu_share="auto")
    assert play(rig) == [6]
    assert rig.job(job_id).layers[1].spec.cards == 0
    rig.edit(job_id, "render", gpus=1)
    assert play(rig) == [1]


def test_what_was_learned_is_said_and_outlives_the_dispatcher(rig):
    rig.check = True
    rig.join(cores=64, cards=[24])
    job = auto(rig)
    assert "take whole cards until one has finished" in rig.why(job)[0].reason
    play(rig, 3)
    assert rig.why(job)[0].reason.endswith(
        "On RTX, 13 frames kept the card busy 20% of the time and used up to 3G, so 6 share one, "
        "which gives 5.0 times the frames of a whole card; the card's memory has no room for more."
    )
    assert rig.job(job).layers[0].lessons.cards["RTX"].saved_seconds == pytest.approx(12 * 8)
    rig.restart()
    rig.join(cores=64, cards=[24])
    assert play(rig) == [6]


def test_each_model_of_card_is_measured_by_itself(rig):
    rig.join(cores=64, cards=[("fast", 24)])
    auto(rig)
    play(rig)
    rig.join("b", cores=64, cards=[("slow", 24), ("fast", 24)])
    assert tenants(rig) == {"GPU-a-0": 6, "GPU-b-0": 1, "GPU-b-1": 6}


def test_a_frame_whose_host_saw_nothing_teaches_nothing(rig):
    rig.join(cores=64, cards=[24])
    auto(rig)
    rig.finish(usage=Usage(10))
    rig.finish(usage=Usage(10, gpu_seconds=0))
    assert len(rig.running) == 1


@pytest.mark.parametrize(("gib", "stated", "sharing"), [(5, None, 3), (10, None, 1), (1, "7G", 3)])
def test_every_share_has_room_for_the_peak_and_for_what_is_stated(rig, gib, stated, sharing):
    rig.join(cores=64, cards=[24])
    job = auto(rig, gpu_memory=stated)
    assert play(rig, 2, gib=gib) == [sharing]
    booked = {sum(launch.claims.values()) for _, launch in rig.running.values()}
    assert booked == {24 * GIB * (1000 // sharing) // 1000}
    assert "the card's memory has no room for more" in text(rig, job)


def test_a_share_is_never_less_than_the_memory_that_is_stated(rig):
    rig.join(cores=64, cards=[24])
    auto(rig, gpu_memory="8G")
    play(rig, 2, gib=1)
    assert min(sum(launch.claims.values()) for _, launch in rig.running.values()) >= 8 * GIB


def test_it_goes_back_to_whole_cards_if_sharing_gains_nothing_and_tries_again_on_other_work(rig):
    rig.join(cores=64, cards=[24])
    job = auto(rig)
    history = [play(rig, slowed=lambda n: n * 1.2 if n > 1 else 1) for _ in range(20)]
    assert history[0] == [6]
    assert history[-12:] == [[1]] * 12
    assert "more were tried, and gained nothing" in text(rig, job)
    assert play(rig, 4, idle=30, busy=6) >= [4]


def test_it_follows_a_shot_that_gets_heavier(rig):
    rig.join(cores=64, cards=[24])
    auto(rig)
    assert play(rig, 2) == [6]
    assert play(rig, 8, busy=12) == [3]
    assert play(rig, 3, busy=12, gib=11) == [1]


def test_a_duty_that_wavers_does_not_move_the_step(rig):
    rig.join(cores=64, cards=[24])
    auto(rig)
    assert {play(rig, busy=busy)[0] for busy in [2, 2.4, 1.9, 2.5, 2, 2.4]} == {6}


def test_the_last_frames_get_a_card_each_unless_a_cap_would_then_hold_them_back(rig):
    rig.join(cores=64, cards=[24])
    job = auto(rig, frames=4)
    rig.pause(job)
    play(rig)
    rig.join("b", cores=64, cards=[24] * 3)
    rig.pause(job, False)
    assert sorted(tenants(rig).values()) == [1, 1, 1]
    assert {launch.env["CUE_GPU_SHARE"] for _, launch in rig.running.values()} == {"1"}
    rig.finish_all()
    auto(rig, frames=4, max_gpus=1)
    assert sum(play(rig)) == 3


def test_it_says_when_cores_run_out_first(rig):
    rig.join(cores=16, cards=[24, 24])
    job = auto(rig, cores=4)
    assert sum(play(rig, 2)) == 4
    assert "has the cores for only 2 to a card. Lower the layer's cores" in text(rig, job)


def test_a_card_that_allows_one_process_is_taken_whole(rig):
    offering = inventory("a", cores=64, cards=[24, 24])
    cards = offering.cards[0], replace(offering.cards[1], shareable=False)
    rig.join(offering=replace(offering, cards=cards))
    auto(rig)
    assert play(rig, 2) == [1, 6]


def test_a_service_can_measure_its_share(rig):
    rig.join(cores=64, cards=[24, 24])
    rig.configure("cycles", "service", cores=2, gpu_share="auto")
    rig.submit("x {frame}", frames="1-99", service="cycles", units=2)
    assert rig.launched[0].env["CUE_GPUS"] == "2"
    assert play(rig) == [6]


def test_running_short_leads_to_a_larger_share_and_then_a_larger_card_for_no_retry(rig):
    rig.join(cores=64, cards=[("small", 24)])
    job = auto(rig, retries=0)
    play(rig)
    rig.join("b", cores=64, cards=[("large", 48)], tags=["b"])
    rig.lock("b")
    rig.finish(rig.launched[-1], usage=Usage(10))
    shares = []
    while rig.running:
        shares.append(next(iter(rig.running.values()))[1].env["CUE_GPU_SHARE"])
        assert run_short(rig)["outcome"] == "evicted"
    assert (shares[0], shares[-1], len(set(shares))) == ("0.166", "1", 3)
    rig.lock("b", False)
    assert rig.hosts_used() == ["b"]
    assert "dead" not in rig.states(job)
    assert run_short(rig)["reason"] == (
        "it ran out of GPU memory on a whole card of 48G; no card that it may use is larger, so "
        "make the scene lighter"
    )
    assert rig.states(job).count("dead") == 1


def test_a_capped_share_is_healed_too(rig):
    rig.join(cores=64, cards=[24], mps=Mps("/pipes", None, one_user=True))
    rig.join("b", cards=[48])
    rig.lock("b")
    job, booked = rig.submit(gpus=0.125, retries=0), []
    while rig.running:
        booked.append(round(sum(rig.launched[-1].claims.values()) / GIB))
        assert run_short(rig)["outcome"] == "evicted"
    assert (booked, rig.states(job)) == ([3, 6, 12, 24], ["waiting"])
    assert "26.3G (going by its earlier frames)" in rig.why(job)[0].reason


@pytest.mark.parametrize(
    ("gpus", "reason"),
    [
        (1, "a whole card of 24G; ask for more with gpu_memory"),
        (0.5, "its share of 12G; ask for more with gpu_memory, or set gpu_share to auto"),
    ],
)
def test_what_the_layer_chose_and_nothing_capped_fails_with_its_cause(rig, gpus, reason):
    rig.join(cards=[24])
    rig.join("b", cards=[48])
    job = rig.submit(gpus=gpus, retries=0)
    assert run_short(rig)["reason"] == f"it ran out of GPU memory on {reason}"
    assert rig.states(job) == ["dead"]


def test_of_equals_a_layer_that_is_yet_to_be_measured_gets_the_first_card(rig):
    rig.join(cores=64, cards=[24])
    measured = auto(rig)
    rig.pause(measured)
    unmeasured = auto(rig)
    rig.pause(unmeasured)
    play(rig)
    rig.lock("a")
    rig.pause(measured, False)
    rig.pause(unmeasured, False)
    rig.lock("a", False)
    assert rig.states(unmeasured).count("running") == 1
    assert len(rig.running) == 1

"""`gpu_share="auto"`, on cards whose frames take turns, in the rig's own time."""

from collections import Counter
from dataclasses import replace

import pytest

import cuefarm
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


def booked_gib(rig):
    return [sum(launch.claims.values()) / GIB for _, launch in rig.running.values()]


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
    [wait] = rig.why(job)
    return wait.reason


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
    assert "take whole cards until one has succeeded" in rig.why(job)[0].reason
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
    job = auto(rig)
    rig.finish(usage=Usage(10))
    rig.finish(usage=Usage(10, gpu_seconds=0))
    assert len(rig.running) == 1
    assert "since none that succeeded was seen to use one alone" in text(rig, job)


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
    job = auto(rig, gpu_memory="8G")
    play(rig, 2, gib=1)
    assert min(booked_gib(rig)) >= 8
    assert text(rig, job).endswith("no room for more, since each frame books at least 8G.")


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


def test_it_says_how_to_get_smaller_cards_back_after_one_frame_outgrew_them(rig):
    rig.join(cores=64, cards=[("small", 24)])
    job = auto(rig)
    play(rig, busy=90)
    rig.join("b", cards=[("large", 48)])
    run_short(rig)
    assert rig.hosts_used() == ["b"]
    assert text(rig, job).endswith(
        "so each takes a whole one, if it has 26.3G. A frame that ran short raised its GPU memory. "
        "Setting gpu_share again undoes that."
    )
    rig.edit(job, gpu_share="auto")
    assert rig.hosts_used() == ["b", "a"]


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


def test_a_frame_that_ran_short_gets_more_however_many_older_frames_end_first(rig):
    rig.join(cores=64, cards=[24] * 8)
    job = auto(rig)
    assert play(rig, 2) == [6] * 8
    rig.pause(job)
    run_short(rig)
    play(rig)
    rig.pause(job, False)
    assert min(booked_gib(rig)) > 7.9


def test_a_frame_that_ran_short_gets_more_on_every_model(rig):
    rig.join(cores=64, cards=[("fast", 24), ("slow", 24)])
    job = auto(rig)
    assert play(rig, 2) == [6, 6]
    rig.pause(job)
    run_short(rig)
    rig.finish_all()
    rig.pause(job, False)
    assert list(tenants(rig).values()) == [3, 3]


def test_editing_a_gpu_field_undoes_what_was_raised(rig):
    rig.join(cores=64, cards=[24])
    job = auto(rig)
    play(rig)
    run_short(rig)
    assert text(rig, job).endswith(
        "so 3 share one; the card's memory has no room for more, since a frame ran out of it."
    )
    rig.edit(job, gpu_share="auto", priority=70)
    assert "so 6 share one" in text(rig, job)


def test_a_whole_job_can_be_switched_along_with_fields_of_its_own(rig):
    job = cuefarm.Job("job", user="ann")
    job.add_layer("render", "x", gpus=1)
    job.add_layer("movie", "x")
    rig.edit(job_id := rig.submit(job=job), gpu_share="auto", priority=70)
    assert [layer.has_auto_share for layer in rig.job(job_id).layers] == [True, False]


def test_a_smaller_card_of_the_same_model_is_measured_before_it_is_shared(rig):
    rig.join(cores=64, cards=[24])
    auto(rig)
    play(rig)
    rig.join("b", cores=64, cards=[12])
    assert tenants(rig) == {"GPU-a-0": 6, "GPU-b-0": 1}
    for _ in range(3):
        play(rig)
        assert min(booked_gib(rig)) >= 3 * 1.25
    assert tenants(rig)["GPU-b-0"] == 3


def test_a_desktop_does_not_shrink_a_share_below_the_memory_that_is_stated(rig):
    rig.join(cores=64, cards=[24])
    rig.read("a", 0, unbooked_gib=2)
    auto(rig, gpu_memory="7.5G")
    play(rig, 2, gib=1)
    assert booked_gib(rig) == [7.5, 7.5]


def test_a_frame_of_several_cards_teaches_the_model_of_each(rig):
    rig.join(cores=64, cards=[("fast", 24), ("slow", 24)])
    auto(rig, gpus=2)
    assert play(rig) == [6]


def test_a_frame_with_a_whole_card_and_a_share_is_healed_by_its_share(rig):
    offering = inventory("a", cores=64, cards=[24, 24])
    cards = replace(offering.cards[0], shareable=False), offering.cards[1]
    rig.join(offering=replace(offering, cards=cards))
    auto(rig, gpus=2)
    play(rig)
    assert run_short(rig)["reason"].endswith("its share of 3.9G, and runs again with more")


@pytest.mark.parametrize("setting", ["slices", "max_tenants"])
def test_it_says_when_the_pool_allows_fewer_to_a_card(rig, setting):
    rig.join(cores=64, cards=[24])
    rig.configure(**{setting: 2})
    job = auto(rig)
    assert play(rig, 2) == [2]
    assert f"But its pool's {setting} setting allows only 2 to a card." in text(rig, job)

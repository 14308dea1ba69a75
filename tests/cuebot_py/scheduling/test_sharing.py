from dataclasses import replace

import pytest

from cuefarm.model.agent_messages import Mps, Outcome, Shortage
from tests.support.rig import inventory

GIB = 1024
ROOTS_MPS = Mps("/tmp/mps", user=None, one_user=False)
LIMIT, PIPE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "CUDA_MPS_PIPE_DIRECTORY"


def booked(launch):
    return float(launch.env["CUE_GPU_SHARE"]), int(launch.env["CUE_GPU_MEMORY"]) // 1024


def test_three_frames_of_10g_that_share_a_24g_card_run_two_at_a_time(rig):
    rig.join(cards=[24])
    job = rig.submit(frames="1-3", gpu_share="memory", gpu_memory="10G")
    assert rig.states(job) == ["running", "running", "waiting"]
    assert "less than 10G of a card's memory is free" in rig.why(job)[0].reason


@pytest.mark.parametrize(
    ("share", "count"), [(0.25, 4), (1 / 3, 3), ("1/6", 6), (0.29, 3), ("50%", 2), (0.6, 1)]
)
def test_a_card_takes_as_many_shares_as_make_it_whole(rig, share, count):
    rig.join(cards=[24])
    rig.submit(frames="1-8", gpus=share)
    assert len(rig.running) == count


def test_a_share_books_that_part_of_the_memory_unless_it_states_some(rig):
    rig.join(cards=[24])
    rig.submit(gpus=0.25)
    rig.submit(gpus=0.25, gpu_memory="15G")
    assert list(map(booked, rig.launched)) == [(0.25, 6 * GIB), (0.25, 15 * GIB)]
    assert rig.states(rig.submit(gpus=0.25)) == ["waiting"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("sharer", [{"gpus": 0.01}, {"gpu_share": "memory", "gpu_memory": "1M"}])
def test_an_exclusive_frame_never_shares(rig, sharer, order):
    rig.join(cards=[24])
    for needs in [{"gpu_memory": "1G"}, sharer][::order]:
        rig.submit(**needs)
    assert len(rig.running) == 1


def test_a_share_of_several_cards_is_booked_on_each(rig):
    rig.join(cards=[24, 24])
    rig.submit(frames="1-3", gpus=2, gpu_share=0.5)
    assert rig.visible_cards() == ["GPU-a-0,GPU-a-1"] * 2


def test_a_pool_limits_the_tenants_of_a_card(rig):
    rig.configure(max_tenants=2)
    rig.join(cards=[24])
    job = rig.submit(frames="1-4", gpus=0.1)
    assert (len(rig.running), "max_tenants" in rig.why(job)[0].reason) == (2, True)
    rig.configure(max_tenants=None)
    assert len(rig.running) == 4


@pytest.mark.parametrize(
    ("share", "milli"),
    [(0.01, 333), (0.33, 333), (1 / 3, 333), (0.34, 666), (0.67, 666), (0.7, 1000)],
)
def test_a_time_sliced_pool_rounds_up_to_whole_slices(rig, share, milli):
    rig.configure(slices=3)
    rig.join(cards=[24])
    rig.submit(frames="1-4", gpus=share)
    assert (booked(rig.launched[0])[0], len(rig.running)) == (milli / 1000, 1000 // milli)


def test_a_pool_limits_the_memory_that_a_card_gives(rig):
    rig.configure(card_memory="20G")
    rig.join(cards=[24])
    rig.read("a", 0, unbooked_gib=4)
    assert (
        "20G that its pool's card_memory allows" in rig.why(rig.submit(gpu_memory="22G"))[0].reason
    )
    rig.submit(frames="1-3", gpus=0.5)
    assert list(map(booked, rig.launched)) == [(0.5, 10 * GIB)] * 2


def test_memory_that_a_viewport_uses_is_not_bookable(rig):
    rig.join(cards=[24])
    rig.read("a", 5, unbooked_gib=10)
    job = rig.submit(gpu_memory="20G")
    assert "up to 10G in use outside any booking" in rig.why(job)[0].reason
    rig.read("a", 5, unbooked_gib=4)
    assert rig.states(job) == ["running"]


def test_a_desktops_small_and_wavering_use_costs_no_share(rig):
    rig.join(cards=[24])
    for used in (0.6, 0.7, 0.9):
        rig.read("a", 0, unbooked_gib=used)
        rig.submit(gpus=1 / 3)
    assert len(rig.running) == 3
    assert sum(booked(launch)[1] for launch in rig.launched) <= 24 * GIB - 0.9 * GIB + 1


def test_an_evicted_frame_runs_again_with_more_and_spends_no_retry(rig):
    rig.join(cards=[24])
    job = rig.submit(gpus=0.25, gpu_memory="4G", retries=0)
    rig.finish(outcome=Outcome.EVICTED, shortage=Shortage(12 * GIB))
    assert booked(rig.launched[-1]) == (0.25, 15 * GIB)
    rig.finish(outcome=Outcome.EVICTED, shortage=Shortage(21 * GIB))
    assert (booked(rig.launched[-1])[0], rig.states(job)) == (1, ["running"])


def test_a_frame_gets_one_mig_instance_and_never_two(rig):
    offering = inventory("a", cards=[10, 10])
    instances = tuple(replace(card, index=0, mig=True) for card in offering.cards)
    rig.join(offering=replace(offering, cards=instances))
    assert "only one MIG instance" in rig.why(rig.submit(gpus=2))[0].reason
    rig.submit(frames="1-3", gpus=1)
    assert rig.visible_cards() == ["GPU-a-0", "GPU-a-1"]


def test_a_card_in_exclusive_process_mode_is_not_shared(rig):
    offering = inventory("a", cards=[24])
    rig.join(offering=replace(offering, cards=(replace(offering.cards[0], shareable=False),)))
    assert "exclusive-process mode" in rig.why(rig.submit(gpus=0.5))[0].reason
    assert rig.try_out(gpus=1) == "GPU-a-0"


def test_a_fixed_share_is_capped_where_mps_runs(rig):
    rig.join(cards=[24, 48], mps=ROOTS_MPS)
    rig.submit(gpus=2, gpu_share=0.25)
    env = rig.launched[0].env
    assert (env[PIPE], env[LIMIT]) == ("/tmp/mps", "25")
    assert env["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] == "GPU-a-0=6144M,GPU-a-1=12288M"


def test_only_frames_on_the_daemons_cards_are_capped(rig):
    rig.join(cards=[24, 24], mps=replace(ROOTS_MPS, unserved=("GPU-a-1",)))
    rig.submit(gpus=0.75, frames="1-2")
    pipes = {launch.env["CUE_GPU_CORES"]: launch.env[PIPE] for launch in rig.launched}
    assert pipes == {"0": "/tmp/mps", "1": "/nonexistent"}


@pytest.mark.parametrize(
    ("layer", "card_memory", "mib"),
    [
        ({"gpus": 1}, None, [23 * GIB]),
        ({"gpus": 0.25}, None, [23 * GIB // 4] * 4),
        ({"gpus": 0.25}, "20G", [5 * GIB] * 4),
        ({"gpu_share": "memory", "gpu_memory": "8G"}, None, [8 * GIB] * 2),
        ({"gpu_memory": "24G"}, None, [23 * GIB]),
        ({"gpu_share": "memory", "gpu_memory": "24G"}, None, [23 * GIB]),
    ],
)
def test_the_drivers_reserve_is_not_given_out_but_the_nominal_size_fits(
    rig, layer, card_memory, mib
):
    offering = inventory("a", cards=[24])
    rig.configure(card_memory=card_memory)
    rig.join(offering=replace(offering, cards=(replace(offering.cards[0], reserved_mib=GIB),)))
    rig.submit(frames="1-5", **layer)
    assert [booked(launch)[1] for launch in rig.launched] == mib


def test_a_second_user_keeps_away_from_the_daemon_instead_of_queueing_behind_the_first(rig):
    rig.join(cards=[24], mps=ROOTS_MPS)
    for user in ("ann", "bob", "ann"):
        rig.submit(gpus=0.25, user=user)
    assert [LIMIT in launch.env for launch in rig.launched] == [True, False, True]
    assert rig.launched[1].env[PIPE] != "/tmp/mps"


@pytest.mark.parametrize(
    ("compute", "mps", "gpus", "capped"),
    [
        ("burst", ROOTS_MPS, 0.5, False),
        ("fixed-share", None, 0.5, False),
        ("fixed-share", ROOTS_MPS, 1, False),
        ("fixed-share", Mps("/tmp/mps", "bob", one_user=False), 0.5, False),
        ("fixed-share", Mps("/tmp/mps", "bob", one_user=True), 0.5, True),
    ],
)
def test_whether_a_share_is_capped(rig, compute, mps, gpus, capped):
    rig.configure(compute=compute)
    rig.join(cards=[24], mps=mps)
    rig.submit(gpus=gpus)
    assert (LIMIT in rig.launched[0].env) == capped


def test_a_share_that_rounds_up_to_the_whole_card_needs_an_empty_one(rig):
    rig.join(cards=[24])
    rig.submit(gpu_share="memory", gpu_memory="2G")
    rig.configure(slices=3)
    assert rig.states(rig.submit(gpus=0.75)) == ["waiting"]


def test_sharing_by_memory_needs_none_of_the_compute(rig):
    rig.join(cards=[24])
    rig.submit(frames="1-2", gpus=0.5, gpu_memory="2G")
    assert rig.states(rig.submit(gpu_share="memory", gpu_memory="2G")) == ["running"]


@pytest.mark.parametrize("policy", ["pack", "spread"])
def test_a_frame_that_states_no_memory_keeps_off_a_card_that_a_viewport_fills(rig, policy):
    rig.configure(policy=policy)
    rig.join("a", cards=[24])
    rig.join("b", cards=[48])
    rig.read("a", 0, unbooked_gib=8)
    assert rig.try_out(gpus=1) == "GPU-b-0"
    rig.read("a", 0, unbooked_gib=13)
    job = rig.submit(frames="1-2", gpus=1)
    assert "less than half of a card's memory" in rig.why(job)[0].reason
    rig.read("a", 0, unbooked_gib=8)
    assert booked(rig.launched[-1]) == (1, 16 * GIB)


@pytest.mark.parametrize("mps", [None, ROOTS_MPS])
@pytest.mark.parametrize(("compute", "threads"), [("fixed-share", "25"), ("burst", None)])
def test_an_agent_that_caps_by_itself_caps_every_users_share_and_no_whole_card(
    rig, mps, compute, threads
):
    rig.configure(compute=compute)
    rig.join(cards=[24, 24], mps=mps, cap_method="private-mps")
    for user, gpus in ("ann", 0.25), ("bob", 0.25), ("ann", 1):
        rig.submit(user=user, gpus=gpus)
    assert [launch.cap_gpu_memory for launch in rig.launched] == [True, True, False]
    sent = [launch.env.get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") for launch in rig.launched]
    assert sent == [threads, threads, None]
    assert all(launch.env.get(PIPE) != ROOTS_MPS.pipe_folder for launch in rig.launched)

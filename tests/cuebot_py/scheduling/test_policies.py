from dataclasses import replace

import pytest

import cuefarm
from cuebot_py.core.events import LoadMeasured
from cuebot_py.core.load import FRESH_SECONDS, RECENT_SECONDS
from cuebot_py.scheduling.host_costs import CostCache
from cuebot_py.scheduling.packing import Mix
from cuebot_py.scheduling.placement import Ranking
from cuebot_py.scheduling.policies import risk_score, target_load_score
from cuebot_py.scheduling.shape import Shape


def test_target_load_scores_as_trimaran_does():
    loads = [0, 20, 40, 41, 70, 10 + 100 / 3, 80 + 100 / 3]
    assert [round(target_load_score(load, 40)) for load in loads] == [40, 70, 100, 39, 20, 38, 0]


def test_risk_balance_scores_as_trimaran_does():
    loads = [(50, 10), (50, 30), (10 + 100 / 3, 0), (100, 0)]
    assert [round(risk_score(*load, 1)) for load in loads] == [70, 60, 78, 50]


@pytest.mark.parametrize("policy", ["pack", "spread", "risk-balance"])
def test_the_next_slice_goes_to_the_less_loaded_of_two_equally_booked_hosts(rig, policy):
    rig.configure(slices=3, policy=policy)
    for host in "ab":
        rig.join(host, cards=[24], tags=[host])
        rig.submit(gpus=1 / 3, tags=host)
    for load_a, load_b, expected in [(10, 80, "GPU-a-0"), (80, 10, "GPU-b-0")]:
        rig.read("a", load_a)
        rig.read("b", load_b)
        assert rig.try_out(gpus=1 / 3) == expected


@pytest.mark.parametrize(("policy", "cards"), [("pack", 1), ("spread", 2)])
@pytest.mark.parametrize("shares", [(0.5, 0.3), (0.4, 0.4), (0.3, 0.3, 0.3)])
def test_pack_stacks_shares_and_spread_separates_them(rig, policy, cards, shares):
    rig.configure(policy=policy)
    rig.join(cards=[24, 24])
    for share in shares:
        rig.submit(gpus=share)
    assert len(set(rig.visible_cards())) == cards


@pytest.mark.parametrize(
    ("policy", "card_policy", "cards"),
    [
        ("pack", "pack", ["a-0", "a-0"]),
        ("pack", "spread", ["a-0", "a-1"]),
        ("spread", "pack", ["a-0", "b-0", "a-0"]),
        ("spread", "spread", ["a-0", "b-0", "a-1"]),
    ],
)
def test_hosts_and_cards_can_have_policies_of_their_own(rig, policy, card_policy, cards):
    rig.configure(policy=policy, card_policy=card_policy)
    for host in "ab":
        rig.join(host, cards=[24, 24])
    rig.submit(frames=range(len(cards)), gpus=0.25)
    assert rig.visible_cards() == [f"GPU-{card}" for card in cards]


def test_pack_keeps_room_for_the_work_that_is_queued(rig):
    rig.join("a", cards=[24], tags=["a"])
    rig.join("b", cards=[24], tags=["b"])
    rig.submit(gpus=0.5, tags="a")
    rig.submit(gpus=0.25, tags="b")
    assert rig.try_out(gpus=0.2) == "GPU-a-0"
    job = cuefarm.Job("both", user="ann")
    job.add_layer("small", "x", gpus=0.2)
    job.add_layer("halves", "x", gpus=0.5, frames="1-20")
    rig.submit(job=job)
    assert rig.visible_cards()[2:] == ["GPU-b-0", "GPU-a-0", "GPU-b-0"]


def test_target_load_prefers_the_busier_card_below_the_target_and_the_idler_above(rig):
    rig.configure(policy="target-load")
    rig.join(cards=[24] * 3)
    rig.read("a", 0, 25, 60)
    assert rig.try_out(gpus=0.1) == "GPU-a-1"
    assert rig.try_out(gpus=0.5) == "GPU-a-0"
    rig.configure(target_load=75)
    assert rig.try_out(gpus=0.1) == "GPU-a-2"


def test_risk_balance_avoids_a_load_that_swings(rig):
    rig.configure(policy="risk-balance")
    for host in "ab":
        rig.join(host, cards=[24])
    for swinging in [0, 60] * 20 + [25]:
        rig.pass_time(5)
        rig.read("a", swinging)
        rig.read("b", 35)
    assert rig.try_out(gpus=0.1) == "GPU-b-0"
    rig.configure(risk_margin=0)
    assert rig.try_out(gpus=0.1) == "GPU-a-0"


def test_work_that_was_just_placed_counts_until_it_has_had_time_to_show(rig):
    rig.configure(policy="risk-balance")
    for host, load in [("a", 0), ("b", 20)]:
        rig.join(host, cards=[24])
        rig.read(host, load)
    rig.submit(gpus=0.3)
    assert (rig.hosts_used(), rig.try_out(gpus=0.3)) == (["a"], "GPU-b-0")
    rig.pass_time(RECENT_SECONDS)
    rig.read("a", 0)
    rig.read("b", 20)
    assert rig.try_out(gpus=0.3) == "GPU-a-0"


def test_bookings_stand_in_for_readings_that_are_stale(rig):
    rig.configure(policy="risk-balance")
    rig.join(cards=[24, 24])
    rig.submit(gpus=0.2)
    rig.read("a", 0, 90)
    assert rig.try_out(gpus=0.2) == "GPU-a-0"
    rig.pass_time(FRESH_SECONDS + 1)
    assert rig.try_out(gpus=0.2) == "GPU-a-1"


def test_a_pool_with_a_prometheus_goes_by_that_one_alone(rig):
    rig.configure(prometheus="http://ours")
    rig.join(cards=[24, 24])
    rig.step(LoadMeasured("http://ours", {"GPU-a-0": 90, "GPU-a-1": 10}, {}))
    rig.step(LoadMeasured("http://theirs", {"GPU-a-0": 0, "GPU-a-1": 100}, {}))
    rig.read("a", 0, 100)
    assert rig.try_out(gpus=1) == "GPU-a-1"


def test_each_pool_places_by_its_own_policy_and_a_layer_can_name_one(rig):
    rig.configure("wide", policy="spread")
    for host, pool in [("a", "default"), ("b", "default"), ("c", "wide"), ("d", "wide")]:
        rig.join(host, pool=pool)
    for pool in ("default", "wide"):
        rig.submit(frames="1-2", pool=pool)
    assert rig.hosts_used() == ["a", "a", "c", "d"]


def test_pack_leaves_a_scarce_model_to_the_frames_that_need_it(rig):
    scarce, common = Shape(1000, 256, gpus=1, gpu_models=("T4",)), Shape(1000, 256, gpus=1)
    needs_common = replace(common, gpu_models=("A10",))
    rig.join("few", cards=[("T4", 16)])
    rig.join("many", cards=[("A10", 16)] * 16, cores=64)
    table = rig.engine.scheduler.table
    # More frames name the common model, and they have sixteen times as many cards.
    mix = Mix({scarce: 10, needs_common: 20}, table)
    (ranking := Ranking(common, table)).catch_up(CostCache(table, mix))
    assert table.hosts[ranking.best()].name == "many"

import itertools
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from cuebot_py.core.events import LockGpu
from cuebot_py.core.hosts import Card
from cuebot_py.scheduling.topology import best_connected
from cuefarm.model.needs import FAR
from tests.support.rig import inventory


def pairs_in_fours(a, b):
    """NVLink joins 0 to 2 and 1 to 3. A switch has four cards, and a NUMA node eight."""
    return 0 if a ^ b == 2 else 1 if a // 4 == b // 4 else 2 if a // 8 == b // 8 else FAR


def indices(rig):
    return [launch.env["CUE_GPU_CORES"] for _, launch in rig.running.values()]


def test_a_frame_gets_the_closest_cards_that_are_free(rig):
    rig.join(cards=[24] * 8, distance=pairs_in_fours)
    rig.submit(gpus=2)
    rig.submit(gpus=4)
    rig.submit(gpus=2)
    assert indices(rig) == ["0,2", "4,5,6,7", "1,3"]


def test_single_cards_break_up_as_few_pairs_as_they_can(rig):
    rig.join(cards=[24] * 4, distance=pairs_in_fours)
    rig.submit(frames="1-2", gpus=1)
    assert indices(rig) == ["0", "2"]


def test_the_host_with_the_better_link_wins_although_it_is_emptier(rig):
    rig.join("a", cards=[24] * 2, distance=lambda a, b: 2)
    rig.join("b", cards=[24] * 4, distance=pairs_in_fours)
    assert rig.try_out(gpus=2) == "GPU-b-0,GPU-b-2"


def test_a_layer_that_requires_a_link_waits_for_it(rig):
    rig.join(cards=[24] * 4, distance=pairs_in_fours)
    for uuid in ("GPU-a-0", "GPU-a-1"):
        rig.command(LockGpu, uuid, True)
    [wait] = rig.why(rig.submit(gpus=2, gpu_link="nvlink"))
    assert ("no 2 GPUs joined by NVLink free" in wait.reason, wait.never_fits) == (True, False)
    assert rig.try_out(gpus=2, gpu_link="switch") == "GPU-a-2,GPU-a-3"
    assert rig.why(rig.submit(gpus=3, gpu_link="nvlink"))[0].never_fits
    rig.command(LockGpu, "GPU-a-1", False)
    assert indices(rig) == ["1,3"]


def test_cards_whose_links_are_unknown_meet_no_requirement(rig):
    rig.join(cards=[24] * 2)
    assert "no such set is known" in rig.why(rig.submit(gpus=2, gpu_link="numa"))[0].reason


def test_a_frame_is_told_the_nics_of_its_cards(rig):
    offering = inventory("a", cards=[24] * 8, distance=pairs_in_fours)
    cards = tuple(replace(card, nics=(f"mlx5_{card.index // 2}",)) for card in offering.cards)
    rig.join(offering=replace(offering, cards=cards))
    rig.submit(gpus=4)
    rig.submit()
    with_cards, without = (launch.env for launch in rig.launched)
    assert (with_cards["CUE_RDMA_NICS"], with_cards["NCCL_IB_HCA"]) == (
        "mlx5_0,mlx5_1",
        "=mlx5_0,mlx5_1",
    )
    assert "CUE_RDMA_NICS" not in without


def cube_mesh(a, b):
    """A DGX-1: two fully linked fours, and a link across from each card."""
    return 0 if a // 4 == b // 4 or a ^ b == 4 else FAR


@given(st.sampled_from([pairs_in_fours, cube_mesh]), st.permutations(range(8)), st.data())
def test_no_other_set_is_closer_than_the_one_chosen(distance, order, data):
    free = order[: data.draw(st.integers(2, 8))]
    count = data.draw(st.integers(2, len(free)))
    cards = [Card(str(a), a, distances=tuple(distance(a, b) for b in range(8))) for a in free]

    def spread(chosen):
        return max(distance(a.index, b.index) for a, b in itertools.combinations(chosen, 2))

    chosen = [cards[position] for position in best_connected(cards, count)]
    assert spread(chosen) == min(map(spread, itertools.combinations(cards, count)))


def linked_pair(a, b):
    return 0 if {a, b} == {0, 1} else 3


def test_links_do_not_override_the_policy_for_a_frame_that_takes_one_card(rig):
    rig.join(cards=[24, 24, 80], distance=linked_pair)
    assert rig.try_out(gpus=1) == "GPU-a-0"
    rig.configure(policy="spread")
    rig.submit(gpus=0.25, frames="1-3")
    assert len({uuid for launch in rig.launched[-3:] for uuid in launch.claims}) == 3

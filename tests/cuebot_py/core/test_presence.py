from dataclasses import replace

import pytest

import cuefarm
from cuebot_py.core.events import HostReported, KillFrames, RemoveHost
from cuebot_py.core.outcomes import FREE_LOSSES
from cuebot_py.core.presence import REFUSAL_SECONDS
from cuefarm.model.agent_messages import Outcome, Result
from tests.support.rig import inventory

GRACE_SECONDS = cuefarm.FarmSettings().lost_after_seconds


def test_a_host_that_returns_in_time_keeps_its_frames(rig):
    rig.join()
    job = rig.submit()
    rig.leave()
    rig.pass_time(GRACE_SECONDS - 1)
    rig.join()
    rig.finish()
    assert (rig.states(job), len(rig.launched), rig.stops) == (["succeeded"], 1, [])


def test_a_hello_that_was_overtaken_frees_nothing_that_has_started_since(rig):
    current = rig.join(made_at=2)
    job = rig.submit()
    rig.step(KillFrames("kill", job))
    rig.join(made_at=1, knows=[])
    assert rig.states(job) == ["running"]
    assert rig.farm.hosts["a"].stream_id == current


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_host_whose_clock_went_back_joins_once_it_is_down_or_removed(rig, is_removed):
    rig.join(made_at=100)
    rig.leave()
    rig.pass_time(GRACE_SECONDS)
    if is_removed:
        rig.step(RemoveHost("remove", "a"))
    streams = [(rig.join(made_at=at), rig.farm.hosts["a"].stream_id) for at in (1, 2)]
    assert [ours == accepted for ours, accepted in streams] == [False, True]


@pytest.mark.parametrize("hello", [{"made_at": 0}, {"made_at": 1, "boot": "another"}])
def test_an_earlier_release_and_a_rebooted_host_join_at_once(rig, hello):
    rig.join(made_at=100)
    rig.leave()
    assert rig.join(**hello) == rig.farm.hosts["a"].stream_id


def test_a_late_result_never_overwrites_the_new_attempt(rig):
    rig.join("a")
    job = rig.submit(retries=0)
    rig.join("b")
    rig.leave("a")
    rig.pass_time(GRACE_SECONDS)
    old, new = rig.launched
    assert rig.running[new.attempt_id][0] == "b"
    rig.join("a")
    assert rig.stops == [old.attempt_id]
    rig.finish(old)
    assert rig.states(job) == ["running"]


def test_nothing_is_booked_on_a_returned_host_until_its_old_frames_are_gone(rig):
    rig.join(cards=[24])
    job = rig.submit(gpus=1)
    rig.leave()
    rig.pass_time(GRACE_SECONDS)
    rig.join(cards=[24])
    assert "still being stopped" in rig.why(job)[0].reason
    rig.finish(outcome=Outcome.STOPPED)
    assert rig.states(job) == ["running"]


def test_a_result_that_is_sent_twice_counts_once(rig):
    stream_id = rig.join()
    job = rig.submit(retries=1)
    report = HostReported(stream_id, (Result(rig.launched[0].attempt_id, Outcome.FAILED),))
    rig.step(report, report)
    rig.step(report)
    assert (rig.states(job), len(rig.launched)) == (["running"], 2)


def test_a_launch_that_never_arrived_is_sent_again_under_the_same_id(rig):
    rig.join()
    rig.submit()
    rig.restart()
    rig.join(knows=[])
    first, second = rig.launched
    assert first == second


def test_a_kill_reaches_a_host_that_was_away(rig):
    rig.join()
    job = rig.submit()
    rig.leave()
    rig.wrangle(KillFrames, job)
    rig.restart()
    rig.join()
    assert rig.stops == [rig.launched[0].attempt_id]


def test_lost_attempts_spend_no_retry_but_not_for_ever(rig):
    rig.join()
    job = rig.submit(retries=0)
    while rig.running:
        rig.finish(outcome=Outcome.LOST)
    assert (rig.states(job), len(rig.launched)) == (["dead"], FREE_LOSSES + 1)


def test_a_lock_stands_through_restarts_of_both_sides(rig):
    rig.join()
    rig.lock("a")
    rig.restart()
    rig.join()
    job = rig.submit()
    assert rig.states(job) == ["waiting"]
    rig.lock("a", False)
    assert rig.states(job) == ["running"]


def test_bookings_follow_the_uuid_when_cards_change_order(rig):
    offering = inventory("a", cards=[24, 24])
    rig.join(offering=offering)
    rig.submit(gpus=1)
    swapped = tuple(replace(card, index=1 - card.index) for card in offering.cards)
    rig.join(offering=replace(offering, cards=swapped))
    rig.submit(gpus=1)
    assert rig.visible_cards() == ["GPU-a-0", "GPU-a-1"]
    assert rig.launched[1].env["CUE_GPU_CORES"] == "0"


def test_a_host_that_comes_back_smaller_keeps_its_frames_and_shrinks_as_they_end(rig):
    rig.join(cores=4)
    rig.submit(frames="1-6")
    rig.join(cores=2)
    sizes = []
    for _ in range(3):
        rig.finish()
        sizes.append((len(rig.running), rig.store.rows("hosts")[0]["millicores_total"]))
    assert sizes == [(3, 3000), (2, 2000), (2, 2000)]


def test_two_agents_on_one_machine_cannot_both_offer_a_card(rig):
    rig.join("a", offering=inventory("machine", cards=[24]))
    rig.join("b", offering=inventory("machine", cards=[24]))
    rig.submit(frames="1-2", gpus=1)
    assert rig.hosts_used() == ["a"]


def test_a_card_can_move_to_another_host(rig):
    rig.join("a", offering=inventory("x", cards=[24]))
    rig.join("a")
    rig.join("b", offering=inventory("x", cards=[24]))
    rig.submit(gpus=1)
    assert rig.hosts_used() == ["b"]


def test_a_second_agent_with_the_same_name_is_refused(rig):
    first = rig.join()
    second = rig.join(identity="another")
    assert isinstance(rig.dismissals[second], cuefarm.Refused)
    assert rig.farm.hosts["a"].stream_id == first


def test_a_new_data_folder_waits_until_the_old_ones_frames_are_given_up(rig):
    rig.join()
    rig.submit()
    rig.leave()
    stream_id = rig.join(identity="another", knows=[])
    assert isinstance(rig.dismissals[stream_id], cuefarm.Unreachable)
    rig.pass_time(GRACE_SECONDS)
    rig.join(identity="another", knows=[])
    assert [launch.env["CUE_ATTEMPT"] for launch in rig.launched] == ["1", "2"]


def test_a_renamed_host_keeps_its_cards_but_may_not_abandon_its_frames(rig):
    offering = inventory("x", cards=[24])
    rig.join("old", offering=offering)
    rig.submit(gpus=1)
    rig.leave("old")
    stream_id = rig.join("new", identity="old", offering=offering, knows=[*rig.running])
    assert "--name old" in str(rig.dismissals[stream_id])
    rig.join("old", offering=offering)
    rig.finish()
    rig.leave("old")
    rig.join("new", identity="old", offering=offering)
    rig.submit(gpus=1)
    assert (rig.hosts_used(), rig.stops) == (["new"], [])


def test_a_card_that_two_hosts_offer_moves_once_its_owner_lets_go(rig):
    for host in "ab":
        rig.join(host, offering=inventory("machine", cards=[24]))
    rig.leave("a")
    rig.submit(gpus=1)
    rig.pass_time(1)
    assert rig.hosts_used() == ["b"]


def test_a_refusal_spends_no_retry_and_keeps_only_that_layer_off_for_a_while(rig):
    rig.join(cores=1)
    refused = rig.submit(retries=0)
    rig.finish(outcome=Outcome.REFUSED)
    assert "refused" in rig.why(refused)[0].reason
    assert rig.states(rig.submit(retries=0)) == ["running"]
    rig.finish()
    for relief in (lambda: rig.pass_time(REFUSAL_SECONDS), rig.join):
        assert rig.states(refused) == ["waiting"]
        relief()
        rig.finish(outcome=Outcome.REFUSED)
    assert len(rig.launched) == 4

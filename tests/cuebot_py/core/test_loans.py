"""A borrowed host's way back, and what becomes of it when something fails."""

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.core.loans import CHECK_SECONDS, DOUBT_SECONDS, PROOF_SECONDS
from cuebot_py.dispatch.keyring import Keyring
from cuefarm.model.agent_messages import Outcome, Reclaim
from cuefarm.model.capabilities import PARKING
from tests.support.borrowing import BorrowingRig, provider


@pytest.fixture
def rig():
    (made := BorrowingRig()).provide()
    return made


def live_tokens(rig):
    return [(x["host"], x["pool"]) for x in rig.store.rows("tokens") if not x["revoked_at"]]


def failures(rig, job):
    return sum(tries.failures for tries in rig.job(job).layers[0].tries.values())


def test_an_idle_host_loses_its_token_and_its_stream_before_it_is_stopped(rig):
    rig.submit()
    rig.borrow(cards=[24])
    assert live_tokens(rig) == [("cloud-1", "cloud")]
    rig.pass_time(1000)
    rig.finish()
    rig.pass_time(59)
    assert rig.phases() == {"cloud-1": "joined"}
    rig.tick()
    assert (rig.asked("stop"), live_tokens(rig)) == (["cloud-1"], [])
    assert rig.dismissals.keys() == {rig.stream_ids["cloud-1"]}
    job = rig.submit()
    assert rig.join("cloud-1") in rig.dismissals
    assert rig.states(job) == ["waiting"]
    rig.answer("stop")
    assert (rig.farm.hosts["cloud-1"].state, rig.store.rows("cards")) == ("removed", [])


def test_a_trickle_of_short_frames_keeps_a_host(rig):
    rig.submit()
    rig.borrow()
    for _ in range(5):
        rig.finish()
        rig.pass_time(40)
        rig.submit()
    assert rig.phases() == {"cloud-1": "joined"}


def test_a_host_with_a_parked_frame_is_kept(rig):
    job = rig.submit()
    rig.borrow(can=[PARKING])
    rig.wrangle(events.ParkFrames, job)
    rig.obey_moves()
    rig.pass_time(10_000)
    assert (rig.farm.jobs[job].frames_parked, rig.phases()) == (1, {"cloud-1": "joined"})


def test_a_host_on_its_way_is_stopped_once_no_frame_has_needed_it_for_as_long(rig):
    job = rig.submit(frames="1-8")
    rig.tick()
    rig.answer()
    rig.wrangle(events.EatFrames, job, "5-8")
    rig.pass_time(59)
    assert rig.asked("stop") == []
    rig.tick()
    assert (rig.asked("stop"), rig.alerts()) == (["cloud-2"], [])


def test_hosts_that_are_taken_away_together_cost_no_retry_and_pause_nothing(rig):
    job = rig.submit(frames="1-4", cores=4, retries=0)
    names = rig.borrow()
    rig.pass_time(PROOF_SECONDS)
    for name in names:
        rig.leave(name)
    rig.pass_time(300)
    assert rig.answer("stop") == names
    assert (rig.states(job), failures(rig, job), rig.alerts()) == (["waiting"] * 4, 0, [])
    rig.tick()
    assert rig.asked() == [f"cloud-{n}" for n in (5, 6, 7, 8)]


@pytest.mark.parametrize(
    ("result", "state"),
    [
        ({"exit_code": -15}, "running"),
        ({"exit_code": 137}, "running"),
        ({"exit_code": -11}, "dead"),
        ({"exit_code": -15, "reason": "it ran for longer than its timeout"}, "dead"),
    ],
)
def test_nor_does_a_frame_that_such_a_host_ends_before_its_agent(rig, result, state):
    job = rig.submit(retries=0)
    rig.borrow()
    rig.finish(outcome=Outcome.FAILED, **result)
    assert rig.states(job) == [state]


def test_a_frame_that_must_not_run_twice_is_held_and_its_silent_host_is_still_stopped(rig):
    job = rig.submit(on_lost="hold")
    rig.borrow()
    rig.leave("cloud-1")
    rig.pass_time(300)
    assert (rig.states(job), rig.asked("stop")) == (["held"], ["cloud-1"])


def test_a_host_that_never_joins_is_stopped(rig):
    rig.submit()
    rig.tick()
    rig.answer()
    rig.pass_time(599)
    assert rig.asked("stop") == []
    rig.tick(1)
    assert (rig.asked("stop"), live_tokens(rig)) == (["cloud-1"], [])
    assert "did not join within 10m" in rig.alerts()[0]


def test_a_failing_provider_is_tried_ever_less_often_with_one_host_and_one_alert(rig):
    job, tries = rig.submit(frames="1-12"), []
    for second in range(90):
        rig.tick(1)
        if names := rig.answer(trouble="its start command ended with status 1"):
            tries.append((second, len(names)))
        rig.answer("stop")
    assert tries == [(1, 3), (7, 1), (18, 1), (39, 1), (80, 1)]
    assert "status 1. It is tried again in 1m11s." in rig.why(job)[0].reason
    assert len(rig.alerts()) == 1
    rig.pass_time(80)
    assert len(rig.borrow()) == 1
    rig.finish()
    assert rig.alerts()[1:] == ["The provider of pool 'cloud' works again."]
    assert len(rig.borrow()) == 2


def test_hosts_that_join_and_leave_at_once_count_as_failures_too(rig):
    rig.submit()
    rig.borrow()
    rig.step(events.HostReported(rig.stream_ids["cloud-1"], leaving=True))
    rig.tick(4)
    assert (rig.asked("stop"), rig.asked(), len(rig.alerts())) == (["cloud-1"], [], 1)


def test_a_stop_is_repeated_until_it_works_and_the_host_counts_until_then(rig):
    rig.provide(provider(max_hosts=1))
    rig.submit()
    rig.borrow()
    rig.finish()
    rig.pass_time(61)
    job = rig.submit()
    for wait in (5, 10):
        assert rig.answer("stop", "its stop command took over 3m") == ["cloud-1"]
        rig.pass_time(wait - 1)
        assert rig.calls == []
        rig.tick(1)
    assert "counting 1 that could not be stopped" in rig.why(job)[0].reason
    rig.restart()
    rig.tick(1)
    assert (rig.answer("stop"), rig.borrow(), len(rig.alerts())) == (["cloud-1"], ["cloud-1"], 1)


def test_a_restart_neither_repeats_a_start_nor_forgets_one(rig):
    rig.submit(frames="1-4")
    rig.tick()
    rig.answer()
    rig.submit(frames="1-8")
    rig.tick()
    rig.restart()  # while the commands for two hosts run
    rig.pass_time(DOUBT_SECONDS - 1)
    rig.join("cloud-2", cores=4)
    assert rig.calls == []
    rig.tick(1)
    assert rig.phases() == {"cloud-1": "starting", "cloud-2": "joined", "cloud-3": "stopping"}
    assert (rig.asked("stop"), rig.alerts()) == (["cloud-3"], [])


def test_a_start_that_fails_after_its_host_has_joined_raises_an_alert_and_takes_nothing_away(rig):
    job = rig.submit()
    rig.tick()
    rig.join("cloud-1")
    rig.answer(trouble="its start command took over 3m")
    assert (rig.states(job), rig.phases()) == (["running"], {"cloud-1": "joined"})
    [alert] = rig.alerts()
    assert "leave the agent in the background" in alert


def test_a_place_in_a_providers_queue_is_kept_and_a_job_that_is_gone_is_given_up_at_once(rig):
    rig.provide(provider(can_check=True))
    job = rig.submit()
    rig.tick()
    rig.answer()
    token = rig.farm.loans["cloud-1"].token
    for _ in range(5):
        rig.pass_time(500)
        rig.step(events.HostsChecked("cloud", {token: "Resources"}, {}))
    assert "gives the reason Resources" in rig.why(job)[0].reason
    rig.join("cloud-1")
    rig.calls.clear()
    rig.pass_time(CHECK_SECONDS)
    assert rig.calls == []
    rig.leave("cloud-1")
    rig.tick(1)
    assert rig.asked("check") == ["cloud-1"]
    rig.step(events.HostsChecked("cloud", {}, {token: "its Slurm job has ended as PREEMPTED"}))
    assert (rig.states(job), failures(rig, job)) == (["waiting"], 0)


def test_a_server_without_the_provider_lets_frames_end_and_still_wants_the_host_stopped(rig):
    rig.submit()
    rig.borrow()
    rig.providers = ()
    rig.restart()
    rig.join("cloud-1")
    rig.pass_time(100)
    assert rig.phases() == {"cloud-1": "joined"}
    rig.finish()
    rig.tick(1)
    assert rig.asked("stop") == ["cloud-1"]
    assert "no provider for its pool" in rig.store.rows("history")[-1]["text"]


def test_a_wrangler_gives_an_empty_host_back_and_ends_a_loan_whose_stop_fails(rig):
    def remove():
        rig.command(events.RemoveHost, "cloud-1")

    rig.submit()
    rig.borrow()
    with pytest.raises(cuefarm.Refused, match="has frames"):
        remove()
    rig.finish()
    remove()
    with pytest.raises(cuefarm.Refused, match="is being stopped"):
        remove()
    rig.tick(1)
    rig.answer("stop", "its stop command ended with status 1")
    remove()
    assert rig.phases() == {}


def test_a_locked_host_does_not_keep_the_farm_from_asking_for_another(rig):
    rig.submit()
    rig.borrow()
    rig.lock("cloud-1")
    rig.finish()
    rig.submit()
    assert (rig.borrow(), rig.phases()["cloud-1"], rig.alerts()) == (["cloud-2"], "joined", [])


def test_a_quarantined_host_is_replaced_as_soon_as_frames_wait_for_it(rig):
    rig.submit()
    rig.borrow()
    rig.finish()
    rig.command(events.QuarantineHost, "cloud-1")
    rig.tick()
    assert rig.phases() == {"cloud-1": "joined"}
    rig.submit()
    rig.tick(1)
    assert (rig.asked("stop"), rig.borrow()) == (["cloud-1"], ["cloud-2"])


def test_hosts_that_take_none_of_the_waiting_frames_are_tried_singly_and_ever_less_often(rig):
    rig.provide(provider(idle_seconds=2 * PROOF_SECONDS))
    rig.submit(frames="1-12")
    waves = []
    for _ in range(120):
        if names := rig.borrow(reclaim=Reclaim("someone is at it")):
            waves.append(len(names))
        rig.answer("stop")
        rig.pass_time(8)
    [alert] = rig.alerts()
    assert "it took none of the waiting frames" in alert
    assert waves == [3, 1, 1, 1, 1, 1, 1]


def test_only_the_latest_token_of_a_borrowed_name_is_listed(rig):
    rig.provide(provider(max_hosts=1))
    for _ in range(3):
        rig.submit()
        rig.borrow()
        rig.finish()
        rig.pass_time(61)
        rig.answer("stop")
    (keyring := Keyring()).merge(rig.store.rows("tokens"))
    assert keyring.listed() == [keyring.tokens[rig.store.rows("loans")[-1]["token"]]]
    assert len(keyring.tokens) == 3


def test_hosts_beyond_a_lowered_max_hosts_end_their_frames_and_go_though_more_wait(rig):
    rig.provide(provider(max_hosts=3))
    job = rig.submit(frames="1-100", cores=4)
    names = rig.borrow()
    rig.provide(provider(max_hosts=1))
    for name in names:
        rig.join(name, cores=4, memory_gib=16)
    rig.tick(1)
    assert rig.hosts_used() == names
    for _, launch in [*rig.running.values()]:
        rig.finish(launch)
    rig.pass_time(61)
    assert (rig.answer("stop"), rig.borrow()) == (["cloud-2", "cloud-3"], [])
    assert (rig.hosts_used(), failures(rig, job), rig.alerts()) == (["cloud-1"], 0, [])

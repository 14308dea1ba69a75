"""Parking by hand, by preemption and for an owner, in the rig's own time."""

import pytest

from cuebot_py.core import events
from cuebot_py.core.attempts import phase_of
from cuebot_py.core.events import ParkFrames, UnparkFrames
from cuefarm.errors import InvalidInput, Refused
from cuefarm.model.agent_messages import CardReading, MoveMade, Outcome, Reclaim, Usage
from cuefarm.model.capabilities import GPU_PARKING, OWNER_PARKING, PARKING

GIB = 1024
HOUR = 3600
ABLE = PARKING, GPU_PARKING


def join(rig, host="a", can=ABLE, **resources):
    rig.join(host, can=can, **{"cards": [24]} | resources)


def phases(rig, job):
    """Of the job's open attempts, oldest first."""
    return [phase_of(x).name.lower() for x in rig.farm.attempts.values() if x.layer.job.id == job]


def using(rig, *gib, host="a"):
    """Gives the host's cards readings of the memory in use."""
    readings = {f"GPU-{host}-{n}": CardReading(50, each * GIB) for n, each in enumerate(gib)}
    rig.step(events.HostReported(rig.stream_ids[host], readings=readings))


def end(rig, job, outcome=Outcome.SUCCEEDED, **more):
    launch = next(x for _, x in rig.running.values() if x.env["CUE_JOB_ID"] == job)
    rig.finish(launch, outcome, **more)
    return rig.store.tables["attempts"][launch.attempt_id,]


def booked(rig, host="a"):
    """Cores, GiB of memory, and frames on cards."""
    found = rig.farm.hosts[host]
    tenants = sum(card.tenants for card in found.cards.values())
    return found.millicores.booked / 1000, found.memory_mib.booked / GIB, tenants


def history(rig):
    return [row["text"] for row in rig.store.rows("history") if row["kind"] == "parking"]


def rush(rig, **needs):
    job = rig.submit("x {frame}", name="urgent", rush=True, **{"gpus": 1} | needs)
    rig.pass_time(1)
    return job


@pytest.fixture
def preempted(rig):
    """A job whose only frame has run for an hour, and is parked for a rush job that now runs."""
    rig.configure(preempt="park")
    join(rig)
    job = rig.submit(gpus=1, cores=4)
    rig.pass_time(HOUR)
    rig.rush = rush(rig)
    rig.obey_moves(gpu_gib=10)
    assert (phases(rig, job), phases(rig, rig.rush)) == (["parked"], ["running"])
    return job


def test_memory_is_booked_first_and_the_card_is_free_only_once_the_host_confirms(rig):
    join(rig)
    job = rig.submit(gpus=1, cores=4, memory="8G")
    other = rig.submit(gpus=1, memory="1G")
    using(rig, 10)
    assert rig.wrangle(ParkFrames, job) == 1
    assert (booked(rig), phases(rig, other)) == ((4, 18, 1), [])
    rig.obey_moves(gpu_gib=11)
    assert (booked(rig), phases(rig, other)) == ((1, 20, 1), ["running"])
    assert (rig.states(job), rig.job(job).state) == (["running"], "running")

    assert rig.wrangle(UnparkFrames, job) == 1
    assert rig.why(job)[0].reason.endswith("It waits for other frames to leave its cards.")
    end(rig, other)
    assert (booked(rig), phases(rig, job)) == ((4, 19, 1), ["unparking"])
    rig.obey_moves()
    assert booked(rig) == (4, 8, 1)
    assert end(rig, job)["number"] == 1


def test_a_parked_job_starts_nothing_and_neither_resume_nor_unpark_undoes_the_other(rig):
    join(rig, cores=2)
    job = rig.submit("x {frame}", frames="1-9")
    rig.pause(job)
    assert rig.wrangle(ParkFrames, job) == 2
    assert rig.wrangle(ParkFrames, job) == 0
    rig.obey_moves()
    rig.pause(job, False)
    assert phases(rig, job) == ["parked"] * 2
    assert [(w.kind, w.frames) for w in rig.why(job)] == [("parked", 2), ("parked", 7)]
    assert all("`cuefarm unpark 0000000" in wait.reason for wait in rig.why(job))
    rig.pause(job)
    rig.wrangle(UnparkFrames, job)
    rig.obey_moves()
    rig.finish_all()
    assert rig.states(job).count("waiting") == 7


def test_named_frames_are_parked_alone_and_the_job_goes_on(rig):
    join(rig, cores=2)
    job = rig.submit("x {frame}", frames="1-9")
    assert rig.wrangle(ParkFrames, job, "2,7") == 1
    rig.obey_moves()
    assert phases(rig, job) == ["running", "parked", "running"]


def test_a_finished_job_is_refused(rig):
    join(rig)
    job = rig.submit()
    rig.finish()
    with pytest.raises(Refused, match="has finished"):
        rig.wrangle(ParkFrames, job)


def test_a_parked_frame_keeps_its_licence(rig):
    rig.configure("nuke", "limit", seats=1)
    join(rig)
    job, other = rig.submit(limits="nuke"), rig.submit(limits="nuke")
    rig.wrangle(ParkFrames, job)
    rig.obey_moves()
    [wait] = rig.why(other)
    assert wait.kind == "limit"
    assert "no seat left of its 1, one to a frame, counting 1 parked frame" in wait.reason


def test_what_it_uses_beyond_its_booking_stays_booked(rig):
    join(rig)
    rig.wrangle(ParkFrames, rig.submit())
    rig.obey_moves(memory_gib=40)
    assert booked(rig) == (0, 40, 0)


def test_a_frame_with_a_whole_host_gives_up_the_memory_that_it_does_not_use(rig):
    join(rig)
    first, second = rig.submit(cores="all"), rig.submit(cores="all")
    rig.wrangle(ParkFrames, first)
    rig.obey_moves(memory_gib=10)
    assert (phases(rig, second), booked(rig)) == (["running"], (8, 64, 0))
    rig.wrangle(UnparkFrames, first)
    end(rig, second)
    assert phases(rig, first) == ["unparking"]


@pytest.mark.parametrize(
    ("host", "layer", "why"),
    [
        ({}, {"parkable": False}, "its layer is not parkable"),
        ({"can": ()}, {}, "its host's agent is too old to park frames"),
        ({"can": [PARKING]}, {}, "its host needs NVIDIA's driver 570 or newer for that"),
        ({"memory_gib": 16}, {}, "its host has no 24G of memory free for what is on its cards"),
    ],
)
def test_what_cannot_be_parked_is_requeued_for_no_retry_and_the_history_says_why(
    rig, host, layer, why
):
    join(rig, **host)
    job = rig.submit(gpus=1, retries=0, **layer)
    assert rig.wrangle(ParkFrames, job) == 0
    reason = f"a wrangler parked it, and it could not be parked: {why}"
    assert (end(rig, job, Outcome.STOPPED)["reason"], rig.moves) == (reason, [])
    assert history(rig) == [f"Requeued frame 1 of layer 'main', since {reason}."]
    assert rig.states(job) == ["waiting"]


def test_it_is_requeued_if_its_cards_held_more_than_the_host_has_free(rig):
    join(rig, memory_gib=16)
    job = rig.submit(gpus=1)
    using(rig, 2)
    rig.wrangle(ParkFrames, job)
    rig.obey_moves(gpu_gib=20)
    assert (phases(rig, job), booked(rig)[2]) == (["stopping"], 1)
    assert "no 20G of memory free" in history(rig)[0]


@pytest.mark.parametrize("unparkable", [True, False])
def test_a_layer_remembers_a_failure_of_its_own_until_it_is_told_to_try_again(rig, unparkable):
    join(rig)
    job = rig.submit(gpus=1, retries=0)
    rig.wrangle(ParkFrames, job, "1")
    end(rig, job, Outcome.RECALLED, reason="the driver refused", unparkable=unparkable)
    assert history(rig)[0].endswith("a wrangler parked it, and the driver refused.")
    assert rig.wrangle(ParkFrames, job, "1") == (not unparkable)
    end(rig, job, Outcome.RECALLED, reason="again")
    rig.edit(job, parkable=True)
    assert rig.wrangle(ParkFrames, job, "1") == 1


def test_a_pool_preempts_by_stopping_or_by_parking(rig):
    for text, preempt, by in [("park", True, "park"), ("yes", True, "stop"), ("no", False, None)]:
        rig.configure(preempt=text)
        pool = rig.farm.pools["default"]
        assert (pool.preempt, pool.preempt_by) == (preempt, by)
    with pytest.raises(InvalidInput, match="must be yes, no or park"):
        rig.configure(preempt="freeze")


def test_a_preempted_frame_goes_on_before_new_frames_of_its_rank(rig, preempted):
    other = rig.submit(gpus=1, show="other")
    end(rig, rig.rush)
    assert (phases(rig, preempted), phases(rig, other)) == (["unparking"], [])
    assert (rig.stops, history(rig)) == ([], [])


@pytest.mark.parametrize("better", [{"rush": True}, {"priority": 90}, {"show": "owed"}])
def test_a_frame_of_higher_rank_goes_first(rig, preempted, better):
    rig.share("owed", gpus=1)
    other = rig.submit(gpus=1, **better)
    end(rig, rig.rush)
    assert (phases(rig, preempted), phases(rig, other)) == (["parked"], ["running"])


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("rival", [{"gpus": 1, "priority": 90}, {"cores": 1}])
def test_one_that_is_overtaken_for_long_has_its_host_drained(rig, preempted, rival, restarts):
    other = rig.submit("x {frame}", frames="1-99", **rival)
    end(rig, rig.rush)
    for _ in range(5):
        end(rig, other)
    assert phases(rig, preempted) == ["parked"]
    rig.pass_time(601)
    if restarts:
        cores = rig.farm.hosts["a"].millicores.offered / 1000
        rig.restart()
        rig.pass_time(1)
        join(rig, cores=cores)
    for _ in range(4):
        if phases(rig, preempted) == ["parked"]:
            end(rig, other)
    assert phases(rig, preempted) == ["unparking"]


def test_other_cards_stay_in_use_while_it_waits_for_its_own(rig):
    rig.configure(preempt="park")
    join(rig, cards=[24, 24], cores=2)
    job = rig.submit("x {frame}", gpus=1, frames="1-99")
    rig.pass_time(HOUR)
    rush(rig)
    rig.obey_moves()
    for _ in range(3):
        [running] = [x for id, (_, x) in rig.running.items() if id.startswith(job)][-1:]
        rig.finish(running)
        rig.pass_time(601)
        assert sorted(phases(rig, job)) == ["parked", "running"]


def test_room_is_kept_for_it_under_its_jobs_cap(rig):
    rig.configure(preempt="park")
    join(rig)
    job = rig.submit("x {frame}", gpus=1, frames="1-9", max_gpus=1)
    rig.pass_time(HOUR)
    urgent = rush(rig)
    rig.obey_moves()
    join(rig, "b")
    assert "1 GPU against max_gpus 1, with its parked frames" in rig.why(job)[1].reason
    end(rig, urgent)
    assert phases(rig, job) == ["unparking"]


def test_room_that_is_kept_for_it_under_a_ceiling_goes_to_a_rush_job_and_to_no_other(rig):
    rig.share("dune", max_gpus=1)
    join(rig, can=(*ABLE, OWNER_PARKING))
    rig.submit(gpus=1, show="dune")
    rig.pass_time(HOUR)
    rig.command(events.ReclaimHost, "a", True)
    rig.obey_moves()
    join(rig, "b")
    other, urgent = rig.submit(gpus=1, show="dune", priority=90), rush(rig, show="dune")
    assert (phases(rig, other), phases(rig, urgent)) == ([], ["running"])


def test_one_that_a_wrangler_parked_leaves_its_shows_ceiling_to_others_and_then_waits_for_it(rig):
    rig.share("dune", max_gpus=1)
    join(rig, cards=[24])
    first = rig.submit(gpus=1, show="dune")
    rig.wrangle(ParkFrames, first)
    rig.lock("a")
    rig.obey_moves()
    join(rig, "b")
    second = rig.submit("x {frame}", gpus=1, show="dune", frames="1-9")
    rig.wrangle(UnparkFrames, first)
    assert rig.why(first)[0].reason.endswith("room under its show's ceiling.")
    end(rig, second)
    assert (phases(rig, first), phases(rig, second)) == (["unparking"], [])


def test_it_starts_again_once_it_would_have_fitted_elsewhere_for_longer_than_it_had_run(
    rig, preempted
):
    for _ in range(3):
        rig.pass_time(HOUR)
    join(rig, "b")
    rig.pass_time(HOUR - 10)
    assert phases(rig, preempted) == ["parked"]
    rig.pass_time(20)
    rig.obey_stops()
    assert rig.hosts_used() == ["a", "b"]
    assert history(rig)[0].endswith("and it then waited for longer than it had run.")


@pytest.mark.parametrize("bound", ["cap", "ceiling"])
def test_one_that_waits_for_a_cap_does_not_start_again_however_many_cards_are_idle(rig, bound):
    join(rig, cards=[24] * 3)
    rig.share("dune", max_gpus=1 if bound == "ceiling" else 9)
    most = 1 if bound == "cap" else 9
    job = rig.submit("x {frame}", gpus=1, frames="1-9", show="dune", max_gpus=most)
    rig.wrangle(ParkFrames, job, "1")
    rig.obey_moves()
    rig.wrangle(UnparkFrames, job, "1")
    for _ in range(3):
        rig.pass_time(HOUR)
    assert phases(rig, job) == ["parked", "running"]


def test_frames_of_several_jobs_do_not_all_start_again_for_one_free_card(rig):
    rig.configure(preempt="park")
    join(rig, cards=[24] * 3, memory_gib=256)
    jobs = [rig.submit(gpus=1) for _ in range(3)]
    rig.pass_time(HOUR)
    rush(rig, gpus=3)
    rig.obey_moves()
    rig.pass_time(1)
    join(rig, "b")
    for _ in range(3):
        rig.pass_time(HOUR)
    rig.obey_stops()
    rig.pass_time(HOUR)
    assert sorted(phases(rig, job) for job in jobs) == [["parked"], ["parked"], ["running"]]


def test_one_that_is_held_does_not_start_again_elsewhere(rig):
    rig.configure(preempt="park")
    join(rig)
    job = rig.submit(gpus=1, on_lost="hold")
    rig.pass_time(HOUR)
    urgent = rush(rig)
    rig.obey_moves()
    rig.pause(urgent)
    join(rig, "b")
    rig.leave("a")
    for _ in range(30):
        rig.pass_time(300)
    join(rig, knows=[rig.launched[0].attempt_id])
    assert (phases(rig, job), history(rig)) == (["unparking"], [])


def test_on_a_busy_farm_it_starts_again_only_if_its_own_card_is_of_no_use(rig, preempted):
    join(rig, "b")
    rig.submit(gpus=1)
    for _ in range(3):
        rig.pass_time(HOUR)
    assert phases(rig, preempted) == ["parked"]
    rig.command(events.LockGpu, "GPU-a-0", True)
    rig.pass_time(HOUR + 10)
    assert phases(rig, preempted) == ["stopping"]


def test_it_waits_while_a_program_outside_the_farm_has_its_cards_memory(rig, preempted):
    rig.read("a", 0, unbooked_gib=20)
    end(rig, rig.rush)
    assert "programs outside the farm" in rig.why(preempted)[0].reason
    rig.read("a", 0, unbooked_gib=13)
    assert phases(rig, preempted) == ["unparking"]


def test_preemption_parks_what_leaves_soonest_and_prefers_that_to_stopping_anything(rig):
    rig.configure(preempt="park")
    join(rig, cards=[24] * 3)
    small = rig.submit(gpus=1)
    rig.pass_time(HOUR)
    large, fixed = rig.submit(gpus=1), rig.submit(gpus=1, parkable=False)
    using(rig, 2, 20, 1)
    rush(rig)
    assert [phases(rig, x) for x in (small, large, fixed)] == [
        ["parking"],
        ["running"],
        ["running"],
    ]


def test_preemption_stops_a_frame_if_the_host_lacks_the_memory_for_both(rig):
    rig.configure(preempt="park")
    join(rig)
    job = rig.submit(gpus=1, memory="30G")
    using(rig, 10)
    urgent = rush(rig, memory="30G")
    rig.obey_stops()
    assert (rig.states(job), phases(rig, urgent)) == (["waiting"], ["running"])
    assert history(rig)[0].endswith("its host has too little memory for both.")


def test_a_frame_that_turns_out_larger_than_it_seemed_is_parked_only_once(rig):
    rig.configure(preempt="park")
    join(rig)
    job = rig.submit(gpus=1)
    using(rig, 1)
    urgent = rush(rig, memory="30G")
    for _ in range(3):
        rig.obey_moves(memory_gib=50)
        rig.obey_moves()
        rig.pass_time(1)
    rig.obey_stops()
    assert (rig.states(job), phases(rig, urgent)) == (["waiting"], ["running"])


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_parked_frame_is_stopped_for_its_memory_unless_a_wrangler_parked_it(
    rig, preempted, by_hand
):
    if by_hand:
        rig.wrangle(ParkFrames, preempted)
    rush(rig, gpus=None, memory="60G")
    assert phases(rig, preempted) == ["parked" if by_hand else "stopping"]


@pytest.mark.parametrize(
    ("can", "phase"), [((*ABLE, OWNER_PARKING), "parking"), (ABLE, "stopping")]
)
def test_an_owners_return_parks_frames_only_where_the_agent_was_told_to(rig, can, phase):
    join(rig, can=can)
    job = rig.submit(gpus=1)
    rig.offer("a", cards=[24], reclaim=Reclaim("someone is at it"))
    assert phases(rig, job) == [phase]


def test_they_go_on_when_the_owner_leaves_and_are_requeued_when_the_agent_does(rig):
    join(rig, can=(*ABLE, OWNER_PARKING))
    job = rig.submit(gpus=1)
    rig.command(events.ReclaimHost, "a", True)
    rig.obey_moves()
    assert rig.why(job)[0].reason.endswith("its host's owner to lend it again.")
    rig.command(events.ReclaimHost, "a", False)
    assert phases(rig, job) == ["unparking"]
    rig.command(events.ReclaimHost, "a", True)
    rig.obey_moves()
    assert phases(rig, job) == ["parked"]
    rig.offer("a", cards=[24], reclaim=Reclaim("its agent is leaving", for_good=True))
    assert phases(rig, job) == ["stopping"]


def test_a_restart_repeats_the_order_that_is_not_confirmed(rig):
    join(rig)
    job = rig.submit(gpus=1)
    rig.wrangle(ParkFrames, job)
    for number in (1, 2):
        rig.moves.clear()
        rig.restart()
        join(rig)
        assert [move.number for move in rig.moves] == [number]
        rig.obey_moves()
        rig.wrangle(UnparkFrames, job)
    assert phases(rig, job) == ["running"]


def test_a_host_that_is_ahead_of_a_restored_database_or_has_an_older_agent_gives_the_frame_up(rig):
    join(rig)
    ahead, parked = rig.submit(), rig.submit()
    made = MoveMade(rig.launched[0].attempt_id, 1)
    rig.step(events.HostReported(rig.stream_ids["a"], moves=(made,)))
    rig.wrangle(ParkFrames, parked)
    rig.obey_moves()
    assert (phases(rig, ahead), phases(rig, parked)) == (["stopping"], ["parked"])
    join(rig, can=())
    assert phases(rig, parked) == ["stopping"]


def test_time_parked_is_in_no_frames_time(rig):
    join(rig, cores=1)
    job = rig.submit("x {frame}", frames="1-2")
    rig.finish(usage=Usage(run_seconds=100))
    rig.pass_time(40)
    rig.wrangle(ParkFrames, job)
    rig.obey_moves()
    rig.pass_time(HOUR)
    rig.wrangle(UnparkFrames, job)
    end(rig, job)
    assert rig.job(job).layers[0].lessons.success_seconds == 140

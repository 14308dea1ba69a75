import itertools
from dataclasses import replace

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.scheduling.scheduler import Scheduler
from cuefarm.model.agent_messages import Outcome, Result
from tests.support.rig import Rig, inventory, submission


def test_nine_frames_on_eight_cards_get_one_each_and_one_waits(rig):
    rig.join(cores=64, cards=[24] * 8)
    job = rig.submit(frames="1-9", gpus=1)
    assert sorted(rig.visible_cards()) == [f"GPU-a-{i}" for i in range(8)]
    assert rig.states(job)[8] == "waiting"
    rig.finish(rig.launched[3])
    assert rig.launched[8].env["CUDA_VISIBLE_DEVICES"] == "GPU-a-3"


def test_gpu_memory_is_matched_per_card_and_never_pooled(rig):
    rig.join("two-16s", cards=[16, 16])
    rig.join("mixed", cards=[8, 48])
    rig.submit(frames="1-2", gpu_memory="24G")
    assert rig.visible_cards() == ["GPU-mixed-1"]


def test_every_card_of_a_frame_must_match_the_model(rig):
    rig.join(cards=[("NVIDIA A100", 40), ("RTX 4090", 24), ("NVIDIA A100", 40), ("NVIDIA L40", 48)])
    rig.submit(frames="1-2", gpus=2, gpu_model="*a100*")
    assert rig.visible_cards() == ["GPU-a-0,GPU-a-2"]


def test_large_cards_are_kept_for_frames_that_need_them(rig):
    rig.join(cards=[48, 16])
    rig.submit(gpus=1)
    rig.submit(gpu_memory="40G")
    assert rig.visible_cards() == ["GPU-a-1", "GPU-a-0"]


def test_cores_memory_and_cards_are_booked_independently(rig):
    rig.join(cores=8, memory_gib=50, cards=[24, 24])
    rig.submit(cores=2, memory="20G")
    host = rig.farm.hosts["a"]
    assert (host.millicores.free, host.memory_mib.free) == (6000, 30 * 1024)
    rig.submit(cores=0.5, gpus=2)
    assert rig.visible_cards() == ["", "GPU-a-0,GPU-a-1"]
    assert (host.millicores.free, host.memory_mib.free) == (5500, 30 * 1024 - 256)


def test_memory_limits_how_many_frames_run(rig):
    rig.join(cores=8, memory_gib=10)
    rig.submit(frames="1-8", memory="4G")
    assert len(rig.running) == 2


def test_cpu_frames_prefer_hosts_without_idle_cards(rig):
    rig.join("gpu", cores=2, cards=[24])
    rig.join("plain", cores=2)
    rig.submit(frames="1-3")
    assert rig.hosts_used() == ["plain", "plain", "gpu"]


def test_a_whole_host_frame_runs_alone(rig):
    rig.join(cores=4)
    rig.submit(cores=0.1)
    rig.submit(cores="all")
    assert len(rig.running) == 1
    rig.finish()
    rig.submit(cores=0.1)
    assert [launch.env["CUE_THREADS"] for _, launch in rig.running.values()] == ["4"]


def test_a_host_needs_every_tag_and_either_of_two_alternatives(rig):
    rig.join("a", cores=1, tags=["linux"])
    rig.join("b", cores=1, tags=["linux", "maya"])
    rig.join("c", cores=1, tags=["houdini"])
    rig.submit(frames="1-3", tags=["linux", "maya|houdini"])
    assert rig.hosts_used() == ["b"]


def test_higher_priority_goes_first_then_the_older_job(rig):
    low, old, new = (rig.submit(priority=priority) for priority in (10, 50, 50))
    rush = rig.submit(priority=90, memory="1G")
    rig.join(cores=1)
    rig.finish_all()
    assert [launch.env["CUE_JOB_ID"] for launch in rig.launched] == [rush, old, new, low]


def test_a_job_that_cannot_fit_holds_up_no_other(rig):
    rig.join(cores=2)
    rig.submit(priority=99, gpus=1)
    job = rig.submit()
    assert rig.states(job) == ["running"]


def test_a_job_cannot_override_its_pinning(rig):
    rig.join(cards=[24])
    job = cuefarm.Job("job", env={"CUDA_VISIBLE_DEVICES": "0", "A": "job", "B": "job"})
    job.add_layer("main", "render", env={"CUDA_VISIBLE_DEVICES": "0", "B": "layer"})
    rig.submit(job=job)
    env = rig.launched[0].env
    assert (env["CUDA_VISIBLE_DEVICES"], env["A"], env["B"]) == ("", "job", "layer")


def test_declared_cards_are_pinned_by_index(rig):
    offering = inventory("a", cards=[8, 24])
    declared = tuple(replace(card, declared=True) for card in offering.cards)
    rig.join(offering=replace(offering, cards=declared))
    rig.submit(["render", "{gpus}"], gpu_memory="20G")
    assert rig.visible_cards() == ["1"]
    assert rig.launched[0].command == ("render", "0")


def test_only_whole_stated_cores_are_pinned(rig):
    rig.join()
    for cores in (None, 0.5, 1.5, 2):
        rig.submit(cores=cores)
    assert [launch.pinned_cores for launch in rig.launched] == [0, 0, 0, 2]


def test_a_step_that_runs_out_of_effort_leaves_the_rest_to_the_next():
    rig = Rig()
    rig.engine.scheduler = Scheduler(effort=30)
    rig.join("a", cores=10)
    job = rig.submit(frames="1-12")
    started = len(rig.running)
    assert 0 < started < 5
    [wait] = rig.step(events.ExplainJob(job))
    assert "being started first" in wait.reason
    while rig.engine.scheduler.is_behind:
        rig.step()
    assert len(rig.running) == 10


def test_a_step_that_runs_out_of_time_leaves_the_rest_to_the_next():
    rig = Rig()
    rig.submit(frames="1-12")
    rig.outside["clock"] = itertools.count(step=0.02).__next__
    rig.join("a", cores=10)
    assert len(rig.running) == 3
    while rig.engine.scheduler.is_behind:
        rig.step()
    assert len(rig.running) == 10


@pytest.fixture
def behind_with_a_rush_job():
    """A rush job waits for a full host, while each step starts one of 20 frames on another."""
    rig = Rig()
    rig.configure(preempt=True)
    rig.join("a", cores=1, tags=["rare"])
    rig.submit()
    rig.submit(tags=["rare"], rush=True)
    rig.submit(frames="1-20")
    rig.outside["clock"] = itertools.count().__next__
    rig.join("b", cores=20)
    return rig


def test_a_tick_that_comes_while_placement_is_behind_is_made_up_for(behind_with_a_rush_job):
    rig = behind_with_a_rush_job
    rig.pass_time(1)
    assert not rig.stops
    while rig.engine.scheduler.is_behind:
        rig.step()
    assert rig.stops == [rig.launched[0].attempt_id]


def test_a_rush_job_preempts_although_placement_never_catches_up(behind_with_a_rush_job):
    rig = behind_with_a_rush_job
    for _ in range(10):
        rig.pass_time(1)
        assert rig.engine.scheduler.is_behind
    assert rig.stops == [rig.launched[0].attempt_id]
    rig.obey_stops()
    assert rig.hosts_used().count("a") == 1


@pytest.fixture
def in_turns(monkeypatch):
    """30 hosts, and the results that free them all in one step, among many shapes."""
    monkeypatch.setattr("cuebot_py.scheduling.scheduler._MOST_PAIRS", 1)
    rig = Rig()
    for number in range(30):
        rig.join(f"h{number}", cores=1)
    rig.submit(frames="1-30")
    jobs = [rig.submit(frames="1-4", memory=f"{n + 1}G", priority=n + 1) for n in range(12)]
    results = [
        events.HostReported(rig.stream_ids[host], (Result(id, Outcome.SUCCEEDED),))
        for id, (host, _) in rig.running.items()
    ]
    return rig, jobs, results


def test_hosts_that_are_offered_in_turns_are_all_filled_in_order_of_priority(in_turns):
    rig, jobs, results = in_turns
    rig.step(*results)
    assert [rig.states(job).count("running") for job in jobs] == [0] * 4 + [2] + [4] * 7


def test_hosts_are_offered_in_order_of_priority_when_each_step_starts_one_frame(in_turns):
    rig, jobs, results = in_turns
    rig.outside["clock"] = itertools.count().__next__
    rig.step(*results)
    while rig.engine.scheduler.is_behind:
        rig.step()
    assert [rig.states(job).count("running") for job in jobs] == [0] * 4 + [2] + [4] * 7


def test_a_new_shape_gets_no_host_that_the_others_have_yet_to_be_offered(in_turns):
    rig, _, results = in_turns
    late = cuefarm.Job("late", priority=0, user="ann", cwd="/")
    late.add_layer("main", "render", frames="1-30", memory="20G")
    job = rig.step(*results, submission(late, 1000)).receipt.job_id
    assert set(rig.states(job)) == {"waiting"}

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.core.causes import cause_of
from cuebot_py.core.outcomes import FREE_LOSSES
from cuefarm.model.agent_messages import Hello, Outcome, Reclaim, Result, Shortage, Usage
from tests.support.rig import inventory

GIB = 1024


def fail_on(rig, host, times):
    for _ in range(times):
        if launch := next((each for on, each in rig.running.values() if on == host), None):
            rig.finish(launch, Outcome.FAILED, usage=Usage(run_seconds=1))


def memory_gib(launch):
    return launch.memory_mib / GIB


def test_a_retry_goes_to_another_host_and_the_first_gets_another_frame(rig):
    rig.join("a", cores=1)
    rig.submit(frames="1-2")
    fail_on(rig, "a", 1)
    assert rig.frames_running() == ["main.2"]
    rig.lock("a")
    rig.finish()
    rig.lock("a", False)
    assert rig.hosts_used() == ["a"], "with no other, the same host will do"
    rig.join("b", cores=8)
    fail_on(rig, "a", 1)
    assert rig.hosts_used() == ["b"]


def test_a_host_that_fails_every_frame_in_a_second_is_taken_out_and_the_retries_come_back(rig):
    jobs = [rig.submit(frames="1-10", retries=0) for _ in range(2)]
    rig.join("good", cores=2)
    rig.join("hole", cores=2)
    fail_on(rig, "hole", 100)
    assert rig.states(jobs[0]).count("dead") == 9, "nothing shows yet that the jobs are sound"
    rig.pass_time(31)
    assert "hole is quarantined" in rig.store.rows("history")[-1]["text"]
    assert "quarantined (hole)" in rig.why(jobs[0])[0].reason
    rig.finish_all()
    assert [rig.job(job).state for job in jobs] == ["succeeded"] * 2
    rig.command(events.ClearHost, "hole")
    rig.submit(frames="1-4")
    assert "hole" in rig.hosts_used()


def test_small_jobs_of_several_people_are_brought_back_too(rig):
    rig.join("good", cores=1)
    rig.submit()
    rig.join("hole", cores=1)
    jobs = [rig.submit(user=user, retries=0) for user in ("ann", "bob", "cy", "di", "ed")]
    fail_on(rig, "hole", 5)
    assert {rig.job(job).state for job in jobs} == {"queued"}


def test_broken_jobs_take_no_host_out(rig):
    for host in "ab":
        rig.join(host, cores=2)
    for _ in range(4):
        rig.submit(frames="1-10")
    while rig.running:
        rig.finish(outcome=Outcome.FAILED)
    assert not any(host.fault for host in rig.farm.hosts.values())


def test_a_fault_that_all_hosts_have_takes_out_only_a_few(rig):
    for host in "abc":
        rig.join(host, cores=2)
    for user in ("ann", "bob", "cy"):
        rig.submit(frames="1-20", user=user, retries=0)
    while rig.running:
        rig.finish(outcome=Outcome.FAILED)
    assert sum(bool(host.fault) for host in rig.farm.hosts.values()) == 1


def test_a_frame_killed_for_memory_gets_more_until_no_host_has_more(rig):
    rig.join(memory_gib=16)
    job = rig.submit(memory="4G", retries=0)
    while rig.running:
        rig.finish(outcome=Outcome.EVICTED, shortage=Shortage(8 * GIB, on_card=False))
    assert list(map(memory_gib, rig.launched)) == [4, 10, 13, 16]
    assert rig.states(job) == ["dead"]


@pytest.mark.parametrize(("stated", "later"), [(None, 11), ("2G", 2)])
def test_only_a_layer_that_states_no_memory_learns_it(rig, stated, later):
    rig.join(cores=1)
    rig.submit(frames="1-3", memory=stated)
    for peak in (10, 1):
        rig.finish(usage=Usage(max_memory_mib=peak * GIB))
    assert list(map(memory_gib, rig.launched[1:])) == [later, later]


def test_auto_eat_gives_up_a_frame_that_would_die(rig):
    rig.join()
    job = rig.submit(auto_eat=True, retries=0)
    rig.finish(outcome=Outcome.FAILED)
    assert (rig.states(job), rig.job(job).state) == (["eaten"], "succeeded")


def test_an_owner_takes_back_one_card_or_the_host_and_no_retry_is_ever_spent(rig):
    rig.join(cards=[24, 24])
    job = rig.submit(frames="1-2", gpus=1, retries=0)
    rig.command(events.ReclaimHost, "a", True, (1,), 600)
    rig.obey_stops()
    assert rig.visible_cards() == ["GPU-a-0"]
    rig.pass_time(600)
    for _ in range(FREE_LOSSES + 2):
        assert len(rig.running) == 2
        rig.offer("a", cards=[24, 24], reclaim=Reclaim("busy"))
        rig.obey_stops()
        assert "its owner is using it" in rig.why(job)[0].reason
        rig.offer("a", cards=[24, 24])


def test_a_wranglers_pool_and_tags_stand_through_restarts_of_both_sides(rig):
    rig.join(tags=["own"])
    rig.configure("gpu")
    rig.configure("a", "host", pool="gpu", tags="extra")
    rig.restart()
    rig.join(tags=["own"])
    assert rig.states(rig.submit(pool="gpu", tags="own,extra")) == ["running"]
    rig.configure("a", "host", pool=None)
    rig.finish()
    assert rig.farm.booked.of_shows["default"]["gpu"].millicores == 0


def test_a_host_is_removed_only_once_it_is_away_and_can_come_back(rig):
    rig.join(cards=[24])
    job = rig.submit(gpus=1, retries=0)
    with pytest.raises(cuefarm.Refused, match="Stop its agent"):
        rig.command(events.RemoveHost, "a")
    rig.leave()
    rig.command(events.RemoveHost, "a")
    assert "no host" in rig.why(job)[0].reason
    rig.join(cards=[24], knows=[])
    assert rig.states(job) == ["running"]


def test_edits_apply_to_the_frames_that_start_afterwards(rig):
    rig.join(cores=1, cards=[24], tags=["x"])
    job = rig.submit(frames="1-9", gpu_memory="80G")
    rig.edit(job, gpu_memory="8G", gpu_share=0.5, tags="x", order="preview")
    for _ in range(3):
        rig.finish()
    rig.edit(job, gpus=0, order="reverse")
    rig.finish()
    started = [(int(each.env["CUE_IFRAME"]), each.env["CUE_GPU_SHARE"]) for each in rig.launched]
    assert started == [(1, "0.5"), (5, "0.5"), (9, "0.5"), (2, "0.5"), (8, "0")]


def test_a_wrangler_says_which_layers_and_frames_start_first(rig):
    job = cuefarm.Job("job")
    job.add_layer("sim", "render", frames="1-2")
    job.add_layer("beauty", "render {frames}", frames="11-20", chunk=2)
    job_id = rig.submit(job=job)
    rig.edit(job_id, "sim", turn=3)
    rig.edit(job_id, "beauty", first="20-17,13")
    rig.restart()
    rig.join(cores=1)
    rig.finish_all()
    assert [int(each.env["CUE_IFRAME"]) for each in rig.launched] == [19, 17, 13, 11, 15, 1, 2]


def test_a_job_below_its_minimum_goes_before_higher_priorities(rig):
    urgent, modest = rig.submit(frames="1-9"), rig.submit(frames="1-9")
    rig.edit(urgent, priority=90)
    rig.edit(modest, min_cores=2)
    rig.restart()
    rig.join(cores=5)
    assert [rig.states(job).count("running") for job in (urgent, modest)] == [3, 2]


@pytest.mark.parametrize(
    ("edits", "problem"),
    [
        ({"prority": 1}, "Did you mean 'priority'"),
        ({"priority": 1, "retries": -1}, "retries -1"),
        ({"priority": 1, "pool": "x"}, "no pool 'x'"),
        ({"gpus": 1}, "the job has several"),
        ({}, "Nothing was given"),
    ],
)
def test_a_wrong_edit_changes_nothing(rig, edits, problem):
    job = cuefarm.Job("job")
    for name in "ab":
        job.add_layer(name, "x")
    job_id = rig.submit(job=job)
    with pytest.raises(cuefarm.Error, match=problem):
        rig.edit(job_id, **edits)
    assert rig.job(job_id).spec.priority == 50


@pytest.mark.parametrize(
    ("exit_code", "tail", "cause"),
    [
        (
            1,
            "load\n\x1b[31mERROR: cannot open wood.tx\x1b[0m\nbye\n[cuefarm] failed",
            "ERROR: cannot open wood.tx",
        ),
        (-11, "rendering\n", "signal 11 (Segmentation fault)"),
        (1, "using default camera\nthe scene has no light", "the scene has no light"),
        (1, "no licence: denied\nRender finished with 1 errors", "no licence: denied"),
        (1, "Error: no wood.tx\nWarning: failed to remove a folder", "Error: no wood.tx"),
        (1, "Warning: missing plugin foo\nNo licence for arnold", "No licence for arnold"),
        (1, "No licence\n00:01 [WARN] cannot tidy up", "No licence"),
        (
            1,
            "/warner/a.tx: not found, see the warning\nbye",
            "/warner/a.tx: not found, see the warning",
        ),
        (1, "Warning: nothing to render", "Warning: nothing to render"),
        (3, "", "exit code 3, and it printed nothing"),
    ],
)
def test_a_cause_is_the_last_complaint_or_else_the_exit(exit_code, tail, cause):
    assert cause_of(exit_code, None, tail) == cause


def test_a_lone_job_keeps_off_a_host_that_fails_it_and_gets_its_retries_back(rig):
    job = rig.submit(frames="1-30", retries=0)
    rig.join("good", cores=1)
    rig.finish()
    rig.join("hole", cores=1)
    fail_on(rig, "hole", 100)
    assert ("dead" in rig.states(job), "work elsewhere" in rig.why(job)[0].reason) == (False, True)
    assert rig.farm.hosts["hole"].fault is None


def test_memory_is_not_raised_beyond_the_hosts_that_the_layer_can_use(rig):
    rig.join("gpu", memory_gib=64, cards=[24])
    rig.join("large", memory_gib=512)
    rig.submit(gpus=1)
    rig.finish(outcome=Outcome.EVICTED, shortage=Shortage(60 * GIB, on_card=False))
    assert memory_gib(rig.launched[1]) == 64


def test_memory_is_not_raised_to_that_of_a_host_whose_cards_lack_the_link(rig):
    rig.join("linked", memory_gib=16, cards=[24, 24], distance=lambda a, b: 0)
    rig.join("large", memory_gib=256, cards=[24, 24])
    job = rig.submit(gpus=2, gpu_link="nvlink", memory="8G", retries=0)
    while rig.running:
        rig.finish(outcome=Outcome.EVICTED, shortage=Shortage(int(15.4 * GIB), on_card=False))
    assert list(map(memory_gib, rig.launched)) == [8, 16]
    assert rig.states(job) == ["dead"]
    assert rig.store.rows("attempts")[-1]["reason"] == "no host has the memory for it"


def test_an_eviction_that_comes_with_its_hosts_hello_still_raises_the_memory(rig):
    rig.join(memory_gib=16)
    rig.submit(memory="4G", retries=0)
    rig.restart()
    [attempt_id] = rig.running
    hello = Hello("a", "a", inventory("a", memory_gib=16), (attempt_id,))
    result = Result(attempt_id, Outcome.EVICTED, shortage=Shortage(8 * GIB, on_card=False))
    rig.step(events.HostJoined(99, hello), events.HostReported(99, (result,)))
    assert list(map(memory_gib, rig.launched)) == [4, 10]


def test_an_owners_second_command_never_gives_back_what_the_first_took(rig):
    rig.join(cards=[24, 24])
    rig.command(events.ReclaimHost, "a", True)
    rig.command(events.ReclaimHost, "a", True, (1,), 60)
    rig.pass_time(100)
    assert rig.states(rig.submit()) == ["waiting"]

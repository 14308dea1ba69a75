import pytest

import cuefarm
from cuebot_py.core.events import CheckJob
from cuefarm.model.spec import DependencySpec
from tests.support.rig import submission


@pytest.mark.parametrize(
    ("needs", "lack"),
    [
        ({"gpu_memory": "80G"}, "it needs 80G on a card, and the largest has 48G"),
        ({"gpus": 2, "gpu_memory": "24G"}, "it needs 2 cards of 24G, and the best set has 8G each"),
        ({"gpus": 3}, "it needs 3 GPUs, and the most is 2"),
        ({"gpu_model": "*H100*"}, "it needs 1 GPU matching '*H100*', and the models are RTX"),
        ({"cores": 9}, "it needs 9 cores, and the most is 8"),
        ({"memory": "1T"}, "it needs 1T of memory, and the most is 64G"),
        ({"tags": "maya"}, "it needs the tag maya"),
    ],
)
def test_a_layer_that_can_never_fit_says_what_is_lacking(rig, needs, lack):
    rig.join("render01", cards=[8, 48])
    [wait] = rig.why(rig.submit(frames="1-5", **needs))
    assert wait.reason.startswith(f"It can never fit: {lack}")
    assert "render01" in wait.reason
    assert (wait.frames, wait.never_fits) == (5, True)


def test_the_largest_card_is_the_largest_of_the_whole_farm(rig):
    rig.join("a", cards=[16])
    rig.join("b", cards=[48])
    rig.join("c")
    assert "the largest has 48G" in rig.why(rig.submit(gpu_memory="80G"))[0].reason


def test_a_wait_counts_the_hosts_for_each_cause_and_says_what_would_start_now(rig):
    for host in ("s1", "s2", "s3", "s4"):
        rig.join(host, cards=[24])
    for host in ("busy", "locked", "away"):
        rig.join(host, cards=[48])
    rig.lock("locked")
    rig.leave("away")
    [wait] = rig.why(rig.submit(frames="1-3", gpu_memory="40G"))
    assert wait.reason == (
        "No host can take it now: not connected (away); locked (locked); other frames leave less "
        "than 1 GPU free (busy); it needs 40G on a card, and the largest has 24G (4 hosts: s1, s2, "
        "s3, ...). With 24G of GPU memory it would start now. Check its agent. `cuefarm host "
        "unlock` puts a host back. It takes its turn as frames end."
    )
    assert (wait.frames, wait.never_fits) == (2, False)


def test_submission_warns_of_a_layer_that_can_never_fit_even_behind_a_dependency(rig):
    rig.join(cards=[48])
    job = cuefarm.Job("job")
    job.add_layer("huge", "x", gpu_memory="80G", after=job.add_layer("fine", "x"))
    job_id = rig.submit(job=job)
    assert [(w.layer, "largest has 48G" in w.reason) for w in rig.warnings] == [("huge", True)]
    [wait] = rig.why(job_id)
    assert ("waits for layer 'fine'" in wait.reason, wait.never_fits) == (True, True)


def test_a_full_farm_says_how_much_of_higher_priority_is_ahead(rig):
    rig.join(cores=1)
    rig.submit(frames="1-8", priority=90)
    assert "7 frames of higher priority" in rig.why(rig.submit())[0].reason


def test_an_empty_farm_and_a_pause_are_reasons_too(rig):
    job = rig.submit()
    assert "no host" in rig.why(job)[0].reason
    rig.pause(job)
    assert "paused" in rig.why(job)[0].reason


def test_a_show_that_shares_put_behind_another_is_told_so(rig):
    rig.share("a", cores=8)
    rig.join(cores=4)
    rig.submit(show="a", frames="1-99")
    reason = rig.why(rig.submit(show="b", priority=99))[0].reason
    assert "Shares put show 'a' first: it has booked 4 cores with 8 guaranteed" in reason


def test_a_frame_larger_than_its_jobs_cap_is_warned_of(rig):
    rig.join()
    rig.submit(cores=4, max_cores=2)
    assert "against max_cores 2" in rig.warnings[0].reason


def test_a_dry_run_names_the_job_that_it_would_wait_for(rig):
    rig.join()
    awaited = cuefarm.Dependency(DependencySpec(on_job=rig.submit(name="first")))
    job = cuefarm.Job("second", after=awaited)
    job.add_layer("a", "x")
    command = submission(job, 99)
    [wait] = rig.step(CheckJob(command.spec, command.frames))
    assert ("waits for job 'first'" in wait.reason, len(rig.store.rows("jobs"))) == (True, 1)


def test_a_wait_names_its_chief_cause_in_one_word_for_programs(rig):
    def kinds(job_id):
        return [wait.kind for wait in rig.why(job_id)]

    first = rig.submit(gpus=1, on_lost="hold")
    assert kinds(first) == ["no_host"]
    rig.join(cards=[24])
    assert kinds(rig.submit(gpu_memory="80G")) == ["gpu_memory"]
    job = cuefarm.Job("two")
    job.add_layer("later", "x", after=job.add_layer("sooner", "x", gpus=1))
    second = rig.submit(job=job)
    assert kinds(second) == ["gpus_busy", "depend"]
    rig.pause(second)
    assert kinds(second) == ["paused", "depend"]
    rig.leave()
    rig.pass_time(3600)
    assert kinds(first) == ["held"]

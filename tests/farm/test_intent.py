"""A user gets what they meant, or a message that says why not."""

import json
import warnings

import pytest

import cuefarm
from tests.cuefarm.authoring.test_job import Index


def paused(shared, name, **frames_by_layer):
    job = cuefarm.Job(name, paused=True, cwd=shared.folder)
    for layer, frames in (frames_by_layer or {"main": 1}).items():
        job.add_layer(layer, "exit {frame}", frames=frames, retries=0)
    return shared.farm.submit(job)


def dead(job):
    return [(frame.layer, frame.frame) for frame in job.frames() if frame.state == "dead"]


def test_every_layer_that_is_named_counts_and_a_slip_in_one_changes_none(shared):
    job = paused(shared, "three", key="1-2", fill="2-3", rim="1-2")
    slip = shared.cli("kill", job.id, "--layer", "key", "--layer", "fil", status=1)
    assert ("Did you mean 'fill'" in slip.stderr, dead(job)) == (True, [])
    both = job.id, "--layer", "key", "--layer", "fill"
    shared.cli("kill", *both, "--frames", "1")
    assert dead(job) == [("key", 1)]
    assert "3 frames of layers 'key', 'fill'" in shared.cli("kill", *both).stderr
    assert [frame["state"] for frame in shared.json("frames", *both)] == ["dead"] * 4
    shared.cli("edit", *both, "--first", "3", "--first", "2", "--retries", "5")
    shared.cli("pause", *both)
    assert [(each.first, each.retries, each.paused) for each in job.layers()] == [
        ("3,2", 5, True),
        ("3,2", 5, True),
        (None, 0, False),
    ]


def test_a_job_waits_for_every_job_that_is_named_or_for_none(shared):
    first, second, comp = (paused(shared, name) for name in ("first", "second", "comp"))
    shared.cli("depend", "add", comp.id, "--on-job", first.id, "--on-job", "nothing", status=1)
    shared.cli("depend", "add", comp.id, "--on-job", first.id, "--on-job", second.id)
    assert [rule.on_job for rule in comp.dependencies()] == ["first", "second"]


def test_a_show_is_set_in_every_pool_that_is_named(shared):
    shared.farm.pool("heavy").set()
    shared.cli("show", "set", "dune", "--pool", "default", "--pool", "heavy", "--cores", "2")
    assert {each.pool: each.cores for each in shared.farm.show("dune").info()} == {
        "default": 2,
        "heavy": 2,
    }


def test_every_cause_that_is_named_is_retried(shared):
    (job := paused(shared, "causes", main="1-3")).resume()
    job.wait(60)
    job.pause()
    ids = {group.exit_code: group.id for group in job.failures()}
    shared.cli("retry", job.id, "--cause", ids[1], "--cause", "nothing", status=1)
    said = shared.cli("retry", job.id, "--cause", ids[1], "--cause", ids[3]).stderr
    assert (dead(job), "Retries start afresh" in said) == ([("main", 2)], True)


def test_a_failure_is_told_with_its_attempts_and_is_counted_below_the_unfinished_jobs(shared):
    job = shared.submit("exit 3", name="bad")
    said = shared.cli("wait", job.id, status=1).stderr
    assert "Frame 1 died after 3 attempts, with no retry left" in said
    table, failed = (
        shared.cli("jobs"),
        [j for j in shared.farm.jobs(all=True) if j.state == "failed"],
    )
    assert f"{len(failed)} job" in table.stderr
    assert "failed in the last day. --all" in table.stderr
    as_json = shared.cli("jobs", "--json")
    assert ("bad" in table.stdout.split(), job.id in as_json.stdout, as_json.stderr) == (
        False,
        False,
        "",
    )


def test_a_copy_starts_with_a_warning_of_the_lost_pause_or_is_paused_on_request(shared):
    job = paused(shared, "resting", main=0)
    started = shared.cli("resubmit", job.id)
    assert "pause was not copied" in started.stderr
    copy = shared.farm.job(started.stdout.strip())
    assert copy.wait(60).state == "succeeded"
    resting = shared.cli("resubmit", job.id, "--paused")
    assert (shared.farm.job(resting.stdout.strip()).info().state, resting.stderr) == ("paused", "")
    with warnings.catch_warnings(action="error"):
        copy.resubmit()
    copy.pause(layer="main")
    with pytest.warns(cuefarm.MistakeWarning, match="pause was not copied"):
        copy.resubmit()


def test_python_job_files_and_run_warn_alike_and_store_the_job_as_it_is(shared, tmp_path):
    command, variable = "source env.sh | tee log\r\n", "$PATH:/opt/bin"
    job = cuefarm.Job("doubtful", paused=True, env={"PATH": variable})
    job.add_layer("main", command)
    job.prioirty = 5
    with pytest.warns(cuefarm.MistakeWarning) as caught:
        submitted = shared.farm.submit(job)
    attribute, *others = (str(each.message) for each in caught)
    assert ("'prioirty'" in attribute, len(others)) == (True, 4)
    assert {each.filename for each in caught} == {__file__}
    assert submitted.layers()[0].command == (command,)

    options = "--name", "doubtful", "--paused", "--env", f"PATH={variable}"
    assert shared.cli("run", *options, "--", command).stderr.splitlines() == others
    filed = {"name": "filed", "paused": True, "layers": [{"name": "main", "command": command[:-2]}]}
    (path := tmp_path / "job.json").write_text(json.dumps(filed))
    assert shared.cli("submit", path).stderr.splitlines() == others[2:]


def test_a_handle_takes_any_integer_and_warns_of_an_attribute_that_is_set(shared):
    job, one = shared.submit(["true"], name="numbers"), Index(1)
    job.wait(Index(60))
    job.edit(priority=Index(70), retries=one)
    assert (job.info().priority, len(job.history(one))) == (70, 1)
    assert job.read_log("main", one, one, offset=one, length=one).data == b"c"
    assert "[cuefarm]" in "".join(job.log(frame=one, attempt=one))
    for handle in (job, shared.farm.host("a"), shared.farm.pool("default")):
        with pytest.warns(cuefarm.MistakeWarning, match="'priority' .* changes nothing"):
            handle.priority = 80

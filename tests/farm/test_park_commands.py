"""Parking as a wrangler meets it: the commands, the Python API and the listings."""

import re
import subprocess

import pytest

import cuefarm
from tests.releases.samples import WRITERS
from tests.support.scripted_host import ScriptedHost
from tests.support.studio import CUEFARM, Studio
from tests.support.waiting import until


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with (
        Studio(tmp_path_factory.mktemp("parking")) as started,
        ScriptedHost(started, cards=[24] * 2),
    ):
        yield started


@pytest.fixture
def start(studio):
    """Submits a job with these layers, and waits until so many of its frames run."""

    def submit(running, **layers):
        job = cuefarm.Job("shot", cwd=studio.folder)
        for name, fields in layers.items():
            job.add_layer(name, "render {frame}", **fields)
        submitted = studio.farm.submit(job)
        until(lambda: submitted.info().frames["running"] == running)
        return submitted

    yield submit
    for info in studio.farm.jobs():
        (job := studio.farm.job(info.id)).kill()
        job.wait(60)


def until_parked(job, *frames):
    until(lambda: tuple(each.frame for each in job.frames() if each.parked) == frames)


def test_python_parks_a_job_and_its_frames_go_on_as_the_same_attempts(start):
    job = start(2, main={"frames": "1-3", "gpus": 1})
    assert job.park() == 2
    until_parked(job, 1, 2)
    info = job.info()
    assert (info.parked, info.frames_parked, info.gpus_booked) == (True, 2, 0)
    assert job.unpark() == 2
    until_parked(job)
    assert [(x.state, x.attempts) for x in job.frames()] == [("running", 1)] * 2 + [("waiting", 0)]


def test_parking_some_frames_lets_others_start(studio, start):
    job = start(2, main={"frames": "1-3", "gpus": 1})
    said = studio.cli("park", "shot", "--frames", "2").stderr
    assert "Parking 1 frame of job 'shot'." in said
    assert "starts nothing" not in said
    until(lambda: job.info().frames["running"] == 3)
    assert "Only frames that are running" in studio.cli("park", "shot", "--frames", "2").stderr
    assert "Unparking 1 frame" in studio.cli("unpark", "shot", "--frames", "2").stderr


def test_park_says_what_it_halted_and_what_it_had_to_requeue(studio, start):
    job = start(3, main={}, licensed={"parkable": False}, other={})
    said = studio.cli("park", "shot", "--layer", "main", "--layer", "licensed").stderr
    assert "Parking 1 frame of layers 'main', 'licensed'" in said
    assert f"nothing until `cuefarm unpark {job.id[:8]} --layer main --layer licensed`" in said
    assert "Requeued frame 1 of layer 'licensed'" in said
    assert "its layer is not parkable" in said
    until(lambda: job.frames(layer="licensed")[0].state == "waiting")
    assert "Requeued" not in studio.cli("park", "shot", "--layer", "other").stderr


def test_resume_and_unpark_each_say_what_the_other_has_left_to_undo(studio, start):
    job = start(2, main={}, other={})
    job.pause()
    job.park()
    said = studio.cli("resume", "shot").stderr
    assert (
        f"Still parked: job 'shot'. Nothing starts there until `cuefarm unpark {job.id[:8]}`"
        in said
    )
    job.pause(layer="main")
    said = studio.cli("unpark", "shot", "--layer", "main").stderr
    assert "Still paused: layer 'main'" in said
    assert "Still parked" not in said
    assert "Still parked: layer 'other'" in studio.cli("resume", "shot").stderr
    assert "Still" not in studio.cli("unpark", "shot").stderr


def test_a_finished_job_and_an_unknown_layer_are_refused(studio, start):
    job = start(1, main={})
    assert "has no layer 'mian'" in studio.cli("park", "shot", "--layer", "mian", status=1).stderr
    job.kill()
    job.wait(60)
    assert "nothing to park" in studio.cli("park", job.id, status=1).stderr


def table(studio, *command):
    """The lines of a listing after its heading, with one space between words."""
    return [" ".join(line.split()) for line in studio.cli(*command).stdout.splitlines()[1:]]


def test_the_tables_show_what_is_parked_and_json_keeps_its_states(studio, start):
    job = start(2, main={"frames": "1-2", "gpus": 1})
    job.park(frames=1)
    until_parked(job, 1)
    assert "running 50 0/2 1 (+1 parked) 0 1 1 " in table(studio, "jobs")[0]
    parked, running = table(studio, "frames", "shot")
    assert re.fullmatch(r"main 1 parked 1 a - .* parked for \S+", parked)
    assert re.match(r"main 2 running 1 a \d ", running)
    assert "It is parked on a" in table(studio, "why", "shot")[0]
    frames = studio.json("frames", "shot")
    assert [(x["state"], x["parked"]) for x in frames] == [("running", True), ("running", False)]
    job.park()
    until_parked(job, 1, 2)
    assert " parked 50 0/2 0 (+2 parked) 0 0 0 " in table(studio, "jobs")[0]
    job.pause()
    assert " paused, parked 50 " in table(studio, "jobs")[0]
    job.kill()
    job.wait(60)
    assert " killed 50 " in table(studio, "jobs", "--all")[-1]
    assert all(re.match(r"main \d dead 1 a \d ", x) for x in table(studio, "frames", job.id))


def test_wait_says_why_a_parked_job_gets_no_further(studio, start):
    (job := start(1, main={})).park()
    until_parked(job, 1)
    command = [*CUEFARM, "wait", "shot"]
    with subprocess.Popen(command, env=studio.env, stderr=subprocess.PIPE, text=True) as waiting:
        try:
            assert next(waiting.stderr) == "shot: 1 parked\n"
            assert f"waits for `cuefarm unpark {job.id[:8]}`" in next(waiting.stderr)
        finally:
            waiting.kill()


@pytest.mark.usefixtures("start")
def test_parkable_is_true_unless_said_and_is_edited_and_copied(studio):
    def parkable(done):
        return studio.farm.job(done.stdout.strip()).layers()[0].parkable

    assert parkable(studio.cli("run", "--", "true"))
    run = studio.cli("run", "--no-parkable", "--", "true")
    assert not parkable(run)
    studio.cli("edit", job_id := run.stdout.strip(), "--retries", "1")
    assert not parkable(studio.cli("resubmit", job_id))
    studio.cli("edit", job_id, "--parkable")
    assert parkable(run)
    studio.cli("edit", job_id, "--no-parkable")
    assert not parkable(run)
    studio.farm.job(job_id).edit(parkable=None)
    assert parkable(run)
    with pytest.raises(cuefarm.InvalidInput, match="parkable"):
        studio.farm.job(job_id).edit(parkable="never")


@pytest.mark.usefixtures("start")
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_job_file_says_which_layers_are_not_parkable(studio, suffix):
    given = {"a": {}, "b": {"parkable": False}, "c": {"parkable": "no"}, "d": {"parkable": True}}
    layers = [{"name": name, "command": "true", **more} for name, more in given.items()]
    file = studio.folder / f"job.{suffix}"
    file.write_text(WRITERS[suffix]({"name": "filed", "layers": layers}))
    job = studio.farm.job(studio.cli("submit", file).stdout.strip())
    assert [layer.parkable for layer in job.layers()] == [True, False, False, True]


@pytest.mark.parametrize(
    ("typed", "preempt", "by"), [("park", True, "park"), ("yes", True, "stop"), ("no", False, None)]
)
def test_a_pool_lists_its_preemption_as_it_was_typed(studio, typed, preempt, by):
    assert table(studio, "pool", "set", "night", "--preempt", typed)[0].endswith(f" {typed} agents")
    [pool] = (each for each in studio.json("pool", "list") if each["name"] == "night")
    assert (pool["preempt"], pool["preempt_by"]) == (preempt, by)


def test_a_host_with_only_parked_frames_is_not_called_empty(studio, start):
    job = start(1, main={})
    job.park()
    until_parked(job, 1)
    [host] = studio.farm.hosts()
    try:
        said = studio.cli("host", "drain", host.name).stderr
        assert "It has 1 parked frame," in said
        assert said.endswith("is draining.\n")
        assert "is empty" in studio.cli("host", "drain", host.name, "--now", "--wait").stderr
    finally:
        studio.farm.host(host.name).unlock()

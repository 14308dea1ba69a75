"""Parking as a wrangler meets it: the commands, the Python API and the listings."""

import pytest

import cuefarm
from tests.support.scripted_host import ScriptedHost
from tests.support.studio import Studio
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

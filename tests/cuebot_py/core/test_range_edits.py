import random

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.core.events import EatFrames, KillFrames, RetryFrames
from cuebot_py.store import attempt_queries, frame_queries
from cuebot_py.store.writer import Writer
from cuefarm.authoring.job import amend_layer
from cuefarm.model.agent_messages import Outcome
from cuefarm.model.spec import DependencySpec
from tests.support.memory_store import Threads
from tests.support.rig import Rig, submission


def chunks(rig, job_id, index=0):
    """Each chunk's state, by its frames."""
    layer = rig.job(job_id).layers[index]
    return {(*layer.chunks[n],): layer.state(n).word for n in range(len(layer.chunks))}


def test_frames_that_stay_keep_their_state_and_one_that_goes_is_stopped(rig):
    rig.join(cores=2)
    job = rig.submit("x {frame}", frames="3-7")
    rig.end("main.3")
    rig.wrangle(EatFrames, job, "6")
    rig.edit(job, frames="1-4,6")
    assert rig.states(job) == ["waiting", "waiting", "succeeded", "running", "eaten"]
    rig.restart()
    rig.join(cores=2)
    rig.obey_stops()
    assert rig.frames_running() == ["main.4", "main.1"]
    rig.finish_all()
    assert rig.job(job).state == "succeeded"

    rig.edit(job, frames="5-6")
    assert [(x.env["CUE_IFRAME"], x.env["CUE_ATTEMPT"]) for x in rig.launched[-1:]] == [("5", "2")]
    assert rig.job(job).state == "running"


def test_a_chunk_that_is_divided_anew_is_done_only_if_all_its_frames_were(rig):
    rig.join(cores=1)
    job = rig.submit("x {frames}", frames="1-8", chunk=3)
    rig.finish()
    with pytest.raises(cuefarm.Refused, match="running chunk 4"):
        rig.edit(job, frames="2-9")
    rig.pause(job)
    rig.finish()
    rig.edit(job, frames="2-9")
    assert chunks(rig, job) == {(2, 3, 4): "succeeded", (5, 6, 7): "waiting", (8, 9): "waiting"}


def test_a_command_that_spans_its_chunk_gets_chunks_without_gaps(rig):
    job = rig.submit("x {frames}", frames="1,2,5", chunk=3)
    rig.edit(job, command=["y", "{start}", "{end}"])
    assert list(chunks(rig, job)) == [(1, 2), (5,)]


@pytest.mark.parametrize("text", ['["sleep", 1]', "['sleep', '1']"])
def test_a_mistyped_list_of_arguments_is_not_taken_for_a_shell_line(rig, text):
    job = rig.submit()
    with pytest.raises(cuefarm.InvalidInput, match="no list of texts in JSON"):
        rig.edit(job, command=text)
    rig.edit(job, command='[ "$A" = 1 ]')


def test_a_job_that_is_one_sweep_is_edited_without_naming_it(rig):
    job = rig.submit("x {frame} {eye}", frames="1", sweep={"eye": "L,R"})
    rig.edit(job, frames="2-3")
    assert [list(chunks(rig, job, index)) for index in (0, 1)] == [[(2,), (3,)]] * 2


def test_the_cuts_of_a_scene_are_not_all_given_the_same_frames(rig):
    job = cuefarm.Job("j", user="ann", cwd="/")
    for number, frames in enumerate(("1-2", "3-4"), 1):
        amend_layer(job.add_layer(f"render-{number}", "x {frame}", frames=frames), group="render")
    job_id = rig.submit(job=job)
    for layer in (None, "render"):
        with pytest.raises(
            cuefarm.InvalidInput, match=r"own frames\. Name one, such as 'render-1'"
        ):
            rig.edit(job_id, layer, frames="1-5")
    rig.edit(job_id, "render-2", frames="3-5")


def test_dependencies_follow_the_frames_in_this_job_and_in_others(rig):
    job = cuefarm.Job("j", user="ann", cwd="/")
    a = job.add_layer("a", "x {frame}", frames="2-3")
    job.add_layer("b", "x {frame}", frames="1-3", after=a.each_frame())
    first = rig.submit(job=job)
    rule = DependencySpec(on_job=first, on_layer="a", on_frames="3")
    second = rig.submit(after=cuefarm.Dependency(rule))
    assert rig.states(first, 1) == ["waiting", "depend", "depend"]
    rig.edit(first, "a", frames="1,3-4")
    assert rig.states(first, 1) == ["depend", "waiting", "depend"]
    rig.edit(first, "b", frames="3-4")
    rig.wrangle(EatFrames, first, "3", "a")
    assert (rig.states(first, 1), rig.states(second)) == (["waiting", "depend"], ["waiting"])
    with pytest.raises(cuefarm.Refused, match=r"Dependency 1 of job 'job'.*depend drop"):
        rig.edit(first, "a", frames="4")
    rig.wrangle(EatFrames, second, "1")
    rig.edit(first, "a", frames="4")
    assert rig.job(second).state == "succeeded"


def test_layers_that_take_turns_keep_their_frames(rig):
    job = cuefarm.Job("j", user="ann", cwd="/")
    a = job.add_layer("a", "x {frame}", frames="1-3")
    job.add_layer("b", "x {frame}", frames="1-3", after=a.each_frame())
    job_id = rig.submit(job=job)
    rule = DependencySpec("a", on_layer="b", when="each_frame", offset=-1)
    rig.command(events.AddDependencies, job_id, (rule,))
    with pytest.raises(cuefarm.Refused, match="takes turns"):
        rig.edit(job_id, "a", frames="3-1")


@pytest.mark.parametrize("edit_first", [True, False])
def test_an_edit_and_a_submission_that_waits_for_its_frames_never_overlap(rig, edit_first):
    first = rig.submit("x {frame}", frames="1-9")
    job = cuefarm.Job("later", user="ann", cwd="/")
    rule = DependencySpec(on_job=first, on_layer="main", when="each_frame")
    job.add_layer("b", "x {frame}", frames="8-9", after=cuefarm.Dependency(rule))
    requests = [events.EditJob("edit", first, None, {"frames": "9"}), submission(job, 99)]
    rig.outside = {"compute": (threads := Threads()).compute}
    rig.step(*(requests if edit_first else requests[::-1]))
    while rig.engine.unfinished:
        if threads.due:
            threads.finish(-1)
        rig.step()
    assert rig.states(requests[1].new_id) == ["waiting", "depend"]


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_keep_each_frames_state_and_attempts_in_postgresql(database, seed):
    (writer := Writer(database, "test")).lead()
    rig, rng = Rig(writer), random.Random(seed)
    rig.join(cores=2)
    job = rig.submit("x {frames}", frames="1-6", chunk=1 + seed % 2, retries=1)
    for _ in range(60):
        before, some = chunks(rig, job), sorted(rng.sample(range(9), rng.randint(1, 8)))
        if (luck := rng.random()) < 0.4:
            try:
                rig.edit(job, frames=some if luck < 0.3 else some[::-1])
            except cuefarm.Refused:
                assert chunks(rig, job) == before
            for chunk, state in chunks(rig, job).items():
                assert before.get(chunk, "waiting") in ("waiting", state)
        elif luck < 0.55:
            frame = str(rng.choice(list(before))[0])
            rig.wrangle(rng.choice([KillFrames, RetryFrames, EatFrames]), job, frame)
        elif rig.running:
            rig.finish(outcome=rng.choice([Outcome.SUCCEEDED, Outcome.FAILED]))
        with database.connect() as connection:
            selected = frame_queries.select_frames(connection, job, None, None)
            listed = list(frame_queries.frames_at(connection, selected, {}, None))
            attempts = attempt_queries.attempts_at(connection, selected, {})
        ran = [(int(x.env["CUE_IFRAME"]), int(x.env["CUE_ATTEMPT"])) for x in rig.launched]
        assert sorted((each.frame, each.number) for each in attempts) == sorted(ran)
        assert [each.state for each in listed] == list(chunks(rig, job).values())
        for each in listed:
            assert each.attempts == dict(ran).get(each.frame, 0)
            assert (each.log_path or "").endswith(f"{each.frame:04}.{each.attempts}.log") == bool(
                each.attempts
            )

"""Submits, follows and wrangles jobs through the Python API, and checks each answer.

It wants the host `a` with two cards. Its argument is the client.toml of a viewer.
"""

import sys
import warnings
from contextlib import contextmanager
from pathlib import Path

import cuefarm


@contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"{kind.__name__} was not raised")


def submit_and_follow(farm):
    job = cuefarm.Job("shot", show="dune", shot="010", priority=70, paused=True, env={"A": "é"})
    beauty = job.add_layer("beauty", "echo {frame} $A $CUE_GPUS", frames="1-3", gpus=2, memory="1G")
    job.add_layer("denoise", ["echo", "{frame}"], frames="1-3", gpus=0.5, after=beauty.each_frame())
    of_the_farm = farm.watch()
    assert "a" in [host.name for host in next(of_the_farm).hosts]
    of_the_job = (shot := farm.submit(job)).watch()
    states = {(each.layer, each.state, each.frames) for each in next(of_the_job).states}
    assert states == {("beauty", "waiting", (1, 2, 3)), ("denoise", "depend", (1, 2, 3))}, states
    assert "paused" in shot.why()[0].reason
    with raises(cuefarm.Timeout):
        shot.wait(0)

    shot.resume()
    info = shot.wait(60)
    assert (info.state, info.show, info.shot, info.priority) == ("succeeded", "dune", "010", 70)
    assert next(each.job for each in of_the_job if each.job.finished).frames["succeeded"] == 6
    assert next(j for each in of_the_farm for j in each.jobs if j.finished).id == shot.id
    assert "\n2 é 2\n" in "".join(shot.log(layer="beauty", frame=2))
    needs = [(layer.gpus, layer.gpu_share, layer.memory_mib) for layer in shot.layers()]
    assert needs == [(2, None, 1024), (1, 0.5, None)], needs
    assert [len(attempt.gpus) for attempt in shot.attempts(layer="beauty")] == [2] * 3


def wrangle(farm):
    job = cuefarm.Job("broken")
    job.add_layer("main", "test -e mended.{frame} || exit 3", frames="1-3", retries=0)
    broken = farm.submit(job)
    assert broken.wait(60).state == "failed"
    assert [(each.count, each.exit_code) for each in broken.failures()] == [(3, 3)]
    Path("mended.1").touch()
    assert broken.eat(frames="2") == broken.mark_done(frames="3") == broken.retry() == 1
    assert broken.wait(60).state == "succeeded"
    frames = [(frame.state, frame.attempts) for frame in broken.frames()]
    assert frames == [("succeeded", 2), ("eaten", 1), ("succeeded", 1)], frames
    broken.comment("Mended.")
    assert "Mended." in broken.history()[-1].text

    job = cuefarm.Job("huge")
    job.add_layer("main", ["true"], gpus=9)
    with warnings.catch_warnings(record=True) as caught:
        huge = farm.submit(job)
    assert [each.category for each in caught] == [cuefarm.NeverFitsWarning]
    assert huge.why()[0].never_fits
    huge.edit(priority=5)
    assert (huge.kill(), huge.wait(60).state, huge.info().priority) == (1, "killed", 5)

    (card := farm.gpu("a", 1)).lock()
    assert card.info().state == "locked"
    card.unlock()
    farm.limit("nuke").set(seats=3)
    assert farm.limit("nuke").info().seats == 3


def make_mistakes(farm, viewers_config):
    """Only the server can find these, so each error has crossed the wire."""
    with raises(cuefarm.NotFound):
        farm.job("no-such-job")
    with raises(cuefarm.InvalidInput):
        farm.pool("default").set(policy="no-such-policy")
    with raises(cuefarm.Refused):
        farm.host("a").remove()
    with raises(cuefarm.Unauthorized):
        cuefarm.connect(token="no-such-token")
    with cuefarm.connect(config=viewers_config) as viewer, raises(cuefarm.Unauthorized):
        viewer.host("a").lock()


with cuefarm.connect() as farm:
    submit_and_follow(farm)
    wrangle(farm)
    make_mistakes(farm, sys.argv[1])

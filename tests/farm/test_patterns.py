"""Progress and failure that are read from a frame's log, and frames that are skipped."""

import subprocess
from pathlib import Path

import pytest

import cuefarm
from tests.support.studio import CUEFARM
from tests.support.waiting import until

BACKTRACKS = r"(a+)+$"
BAIT = "a" * 50 + "!"


def waiting(gate):
    return f"until [ -e {gate} ]; do sleep 0.02; done"


@pytest.mark.parametrize(
    ("printed", "pattern", "progress"),
    [
        (r"Sample 1/8\nSample 2/8\nwriting\n", r"Sample (\d+)/(\d+)", 0.25),
        (r"\r10%%\r\033[1m12.5\033[0m%%", r"([\d.]+)%", 0.125),
        (r"3/4\n1/0\n?/?\n\377\n", r"^(.)/(.)$", 0.75),
    ],
)
def test_progress_shows_while_a_frame_runs(shared, tmp_path, printed, pattern, progress):
    command = f"printf '{printed}'; {waiting(tmp_path / 'go')}"
    job = shared.submit(command, progress_pattern=pattern)
    until(lambda: job.frames()[0].progress == progress)
    assert f"{progress:.0%}" in shared.cli("frames", job.id).stdout
    (tmp_path / "go").touch()
    assert job.wait(60).state == "succeeded"
    assert job.frames()[0].progress == job.attempts()[0].progress == 1


def test_wait_shows_how_far_a_frame_has_come(shared, tmp_path):
    job = shared.submit(f"echo 40%; {waiting(tmp_path / 'go')}", progress_pattern=r"(\d+)%")
    options = {"env": shared.env, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*CUEFARM, "wait", job.id], **options) as wait:
        try:
            assert any("1 running (at 40%)" in line for line in wait.stderr)
        finally:
            (tmp_path / "go").touch()
            wait.communicate()


@pytest.mark.parametrize(
    "command",
    [
        "echo fine; echo ERROR: no texture",
        "printf 'ERROR: no texture' > /dev/stderr",
        "echo ERROR: no texture; exit 3",
        "echo ERROR: no texture; sleep 1000",
        "seq 100000; printf 'ERR'; sleep 0.1; echo OR: no texture; sleep 1000 &",
    ],
)
def test_a_matching_line_fails_the_frame_whatever_it_does_next(shared, command):
    frame, printed = shared.run(command, fail_pattern="^ERROR")
    assert (frame.state, frame.reason) == ("dead", "its fail_pattern matched: ERROR: no texture")
    assert printed[-1] == "ERROR: no texture"


def test_a_frame_with_patterns_keeps_its_whole_log_and_its_exit_code(shared, tmp_path):
    last_words = (
        f"(trap 'echo bye; exit' TERM; touch {tmp_path}/up; while :; do sleep 9 & wait; done) &"
    )
    command = f"seq 100000; {last_words} {waiting(tmp_path / 'up')}; exit 7 # ERROR"
    frame, printed = shared.run(command, fail_pattern="ERROR", progress_pattern="(x)")
    assert (frame.exit_code, frame.reason, frame.progress) == (7, None, None)
    assert printed == [*map(str, range(1, 100_001)), "bye"]


def test_a_pattern_that_backtracks_costs_only_its_own_frame(shared):
    failing = shared.submit(f"echo {BAIT}", fail_pattern=BACKTRACKS, retries=0, cores=0.5)
    going_on = shared.submit(f"echo {BAIT}", progress_pattern=BACKTRACKS, cores=0.5)
    until(lambda: failing.frames()[0].run_seconds)  # so the keeper and the agent are at work
    assert (failing.wait(60).state, going_on.wait(60).state) == ("failed", "succeeded")
    assert "fail_pattern took over" in failing.frames()[0].reason
    assert "No more progress is shown" in Path(going_on.frames()[0].log_path).read_text()


def test_only_frames_that_lack_an_output_run_and_a_retry_runs_any(shared, tmp_path):
    for name, text in {"1.a": "old", "1.b": "old", "2.a": "old", "3.a": "old", "3.b": ""}.items():
        (tmp_path / name).write_text(text)
    fields = {"outputs": ["{frame}.a", "{frame}.b"], "skip_existing": True, "fresh_outputs": True}
    command = "sleep 0.2; printf new | tee {frame}.a > {frame}.b"
    job = shared.submit(command, cwd=tmp_path, frames="1-3", **fields)
    assert job.wait(60).state == "succeeded"
    assert [(tmp_path / f"{n}.a").read_text() for n in "123"] == ["old", "new", "new"]
    skipped, *ran = job.frames()
    assert (skipped.reason, ran[0].reason) == ("its outputs were already there", None)
    assert job.layers()[0].mean_seconds == pytest.approx(sum(x.run_seconds for x in ran) / 2)
    job.retry(frames=1)
    assert (job.wait(60).state, (tmp_path / "1.a").read_text()) == ("succeeded", "new")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"progress_pattern": r"\d+%"}, "needs one group"),
        ({"progress_pattern": "(a)(b)(c)"}, "needs one group"),
        ({"fail_pattern": "[ERROR"}, "not a regular expression"),
        ({"fail_pattern": "\bERROR\b"}, "backspace"),
        ({"fail_pattern": ""}, "is empty"),
        ({"fail_pattern": "x" * 1001}, "over 1,000"),
        ({"fail_pattern": ["a", "b"]}, "must be text"),
        ({"skip_existing": True}, "List the files in outputs"),
        ({"skip_existing": True, "outputs": "out", "frames": "1-2"}, "would skip every frame"),
    ],
)
def test_what_cannot_work_is_refused(fields, complaint):
    with pytest.raises(cuefarm.InvalidInput, match=complaint) as refusal:
        cuefarm.Job("job").add_layer("main", "render {frame}", **fields)
    assert refusal.value.field == next(iter(fields))

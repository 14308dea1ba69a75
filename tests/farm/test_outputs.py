"""A frame that succeeds has written its outputs where they are expected, or says otherwise."""

import os
import re
import shutil
from pathlib import Path

import pytest

import cuefarm

YEAR = 365 * 86400


@pytest.fixture(params=[-5, 5], ids=["years old", "from a clock that is ahead"])
def old(request, tmp_path):
    (path := tmp_path / "old.1.exr").write_text("pixels")
    os.utime(path, (0, path.stat().st_mtime + request.param * YEAR))
    return path


@pytest.fixture
def run_in_scratch(shared, tmp_path, monkeypatch):
    """Runs a frame that was submitted from a folder that is then gone."""
    folders = []

    def run(command, **fields):
        job = cuefarm.Job("job", paused=True)
        job.add_layer("main", command, retries=0, **fields)
        (gone := tmp_path / "gone").mkdir()
        with monkeypatch.context() as patch:
            patch.chdir(gone)
            submitted = shared.farm.submit(job)
        gone.rmdir()
        submitted.resume()
        submitted.wait(60)
        folders.append(re.search(r"scratch folder (\S+),", "".join(submitted.log()))[1])
        return submitted, Path(folders[-1])

    yield run
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def test_an_unchanged_output_is_named_in_the_log(shared, old):
    fields = {"outputs": "old.{frame}.exr", "check_outputs": True}
    frame, printed = shared.run("printf skipped", cwd=old.parent, **fields)
    assert (frame.state, printed) == ("succeeded", ["skipped"])
    assert re.search(r"^\[cuefarm\].*old.1.exr.*unchanged", Path(frame.log_path).read_text(), re.M)


def test_with_fresh_outputs_one_unchanged_file_fails_the_chunk(shared, old):
    fields = {"outputs": "old.{frame}.exr", "fresh_outputs": True, "frames": "1-2", "chunk": 2}
    frame, _ = shared.run("echo {start} > old.{end}.exr", cwd=old.parent, **fields)
    assert (frame.state, "old.1.exr' is unchanged" in frame.reason) == ("dead", True)


@pytest.mark.parametrize("write", ["cp -p copy old.1.exr", "mv copy old.1.exr"])
def test_a_rewritten_file_is_fresh_whatever_its_date_and_size(shared, old, write):
    shutil.copy2(old, old.with_name("copy"))
    frame, _ = shared.run(write, cwd=old.parent, outputs=old.name, fresh_outputs=True)
    assert frame.state == "succeeded"
    assert "unchanged" not in Path(frame.log_path).read_text()


@pytest.mark.parametrize(
    ("command", "state"),
    [("touch out/lock; rm out/lock", "dead"), ("echo new > out/deep/a", "succeeded")],
)
def test_a_folder_is_fresh_if_a_file_below_it_was_written(shared, tmp_path, command, state):
    (tmp_path / "out/deep").mkdir(parents=True)
    (tmp_path / "out/deep/a").write_text("old\n")
    assert shared.run(command, cwd=tmp_path, outputs="out", fresh_outputs=True)[0].state == state


def test_a_checked_output_in_the_scratch_folder_fails_the_frame(run_in_scratch, tmp_path):
    job, scratch = run_in_scratch("echo x > out.txt", outputs="out.txt", check_outputs=True)
    [frame] = job.frames()
    assert (frame.state, f"only in the scratch folder {scratch}" in frame.reason) == ("dead", True)
    elsewhere = str(tmp_path / "out.txt")
    job, _ = run_in_scratch(f"echo x > {elsewhere}", outputs=elsewhere, check_outputs=True)
    assert (job.frames()[0].state, job.frames()[0].reason) == ("succeeded", None)


def test_files_left_in_the_scratch_folder_are_noted(shared, run_in_scratch):
    job, scratch = run_in_scratch("echo x > out.txt")
    assert (job.info().state, (scratch / "out.txt").exists()) == ("succeeded", True)
    assert f"scratch folder {scratch}" in shared.cli("frames", job.id).stdout

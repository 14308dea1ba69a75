"""Checking pictures, on a farm of real processes."""

import io
import os
import pwd
import shutil
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import cuefarm
from tests.support.pictures import cut_short, landscape, write_picture
from tests.support.waiting import is_alive, until

NAN = np.where(np.arange(96)[:, None] < 48, landscape(), np.nan)


def problems(job, **options):
    return {each.frame: each.problems for each in job.pictures(bad=True, **options)}


def inspectors_of(agent):
    children = psutil.Process(agent.process.pid).children(recursive=True)
    return [each for each in children if "rqd_py.pictures" in each.cmdline()]


def test_warnings_are_listed_counted_drawn_and_gone_after_a_retry(shared, tmp_path):
    planted = {3: landscape() * 0, 6: NAN, 9: landscape(colour=(1, 0, 1)), 12: landscape()[:20]}
    for frame in range(1, 15):
        write_picture(tmp_path / f"a.{frame}.exr", planted.get(frame, landscape(frame / 4)))
        write_picture(tmp_path / f"b.{frame}.png", landscape() * 0, "uint8")
    cut_short(tmp_path / "a.13.exr")
    (tmp_path / "a.14.exr").unlink()
    fields = {"outputs": ["notes.txt", "a.{frame}.exr", "b.{frame}.png"], "frames": "1-14"}
    job = shared.submit(": {frames}", cwd=tmp_path, chunk=5, check_pictures="warn", **fields)
    said = shared.cli("wait", job.id).stderr
    assert ("has 6 bad pictures" in said, "black: frame 3 of 'main'" in said) == (True, True)
    words = {3: "black", 6: "nan", 9: "jump", 12: "size", 13: "unreadable", 14: "missing"}
    rows = shared.json("pictures", job.id)
    assert [(row["layer"], row["frame"], row["path"], row["problems"]) for row in rows[:14]] == [
        ("main", n, f"{tmp_path}/a.{n}.exr", [words[n]] if n in words else []) for n in range(1, 15)
    ]
    assert [(row["checked"], row["problems"]) for row in rows[14:]] == [(True, [])] * 14
    assert problems(job, frames="9-11") == {9: ("jump",)}
    until(lambda: job.info().bad_pictures == 6)
    assert "6 bad" in shared.cli("info", job.id).stdout

    shutil.copy(tmp_path / "a.2.exr", tmp_path / "mended.exr")
    (tmp_path / "a.6.exr").unlink()  # since a thumbnail needs no storage
    with Image.open(io.BytesIO(next(job.thumbnails(frames=6)).jpeg)) as thumbnail:
        assert thumbnail.size == (96, 54)
        assert np.allclose(thumbnail.getpixel((80, 20)), (0, 255, 0), atol=8)
    shared.cli("pictures", job.id, "--sheet", tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as sheet:
        red = (np.array(sheet) == (0xE5, 0x30, 0x2F)).all(axis=2)
    assert 6 * 3000 < red.sum() < 7 * 5500

    (tmp_path / "mended.exr").rename(tmp_path / "a.3.exr")
    job.retry(frames=3)
    job.wait(60)
    assert ([*problems(job)], job.pictures(frames=3)[0].attempt) == ([6, 9, 12, 13, 14], 2)
    until(lambda: job.info().bad_pictures == 5)
    job.edit(frames="1-10")
    assert [*problems(job)] == [6, 9]
    until(lambda: job.info().bad_pictures == 2)


@pytest.mark.parametrize("slot", [{}, {"setup": "echo >> set-up", "teardown": "echo >> torn-down"}])
def test_fail_runs_a_frame_again_until_its_picture_is_sound(shared, tmp_path, slot):
    write_picture(tmp_path / "1.1.exr", NAN)
    for name in ("1.4.exr", "2.1.exr"):
        write_picture(tmp_path / name, landscape())
    (tmp_path / "1.2.exr").touch()
    command = "rm -f a.{frame}.exr; cp {frame}.$CUE_ATTEMPT.exr a.{frame}.exr; true"
    fields = {"outputs": "a.{frame}.exr", "frames": "1-2", "retries": 3, "cores": "all", **slot}
    job = shared.submit(command, cwd=tmp_path, check_pictures="fail", **fields)
    assert job.wait(60).state == "succeeded"
    start = f"its picture '{tmp_path}/a.1.exr' "
    assert [each.reason and each.reason.removeprefix(start) for each in job.attempts(frames=1)] == [
        "has NaN or infinite pixels: 2,592",
        "cannot be read: it is empty",
        "is missing",
        None,
    ]
    assert [(each.checked, each.problems) for each in job.pictures()] == [(True, ())] * 2
    assert f"Its picture '{tmp_path}/a.1.exr' is missing." in "".join(job.log(frame=1, attempt=3))
    if slot:
        assert (tmp_path / "torn-down").read_text() == (tmp_path / "set-up").read_text() >= "\n" * 4


def test_a_bad_picture_is_not_skipped_and_a_missing_output_is_listed(shared, tmp_path):
    write_picture(tmp_path / "a.1.exr", NAN)
    write_picture(tmp_path / "a.2.exr", landscape())
    fields = {"cwd": tmp_path, "outputs": "a.{frame}.exr", "check_pictures": "fail"}
    command, fields["retries"] = "cp a.2.exr a.{frame}.exr", 0
    job = shared.submit(command, frames="1-2", skip_existing=True, **fields)
    assert job.wait(60).state == "succeeded"
    assert [(each.attempt, each.problems) for each in job.pictures()] == [(2, ()), (1, ())]
    fields |= {"check_pictures": "warn", "check_outputs": True}
    job = shared.submit("true", frames=3, **fields)
    assert (job.wait(60).state, problems(job)) == ("failed", {3: ("missing",)})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_a_picture_is_read_with_the_rights_of_the_frame(shared):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        for frame, mode in ((1, 0o644), (2, 0o600)):
            write_picture(folder / f"{frame}.exr", landscape())
            (folder / f"{frame}.exr").chmod(mode)
        fields = {"outputs": "{frame}.exr", "frames": "1-2", "check_pictures": "warn"}
        job = shared.submit(": {frame}", cwd=folder, user=pwd.getpwuid(65534).pw_name, **fields)
        job.wait(60)
    assert [each.detail for each in job.pictures()] == [None, "Permission denied"]
    assert [each.frame for each in job.thumbnails()] == [1]


def test_a_check_survives_its_agent_and_its_limits_lose_no_frame(studio):
    agent, folder = studio.add_agent("a", "--picture-timeout", "1h"), studio.folder
    os.mkfifo(folder / "a.exr")  # which hangs its reader, as a file server may
    fields = {"outputs": "a.exr", "check_pictures": "fail", "retries": 0}
    job = studio.submit("echo >> ran", **fields)
    children = until(lambda: len(found := inspectors_of(agent)) == 2 and found)
    assert job.info().state == "running"
    agent.kill()
    until(lambda: not any(is_alive(each.pid) for each in children))
    (folder / "a.exr").rename(folder / "hangs.exr")
    write_picture(folder / "a.exr", landscape())
    agent.arguments += ["--picture-timeout", "2s", "--picture-memory", "8M"]
    agent.start()
    assert (job.wait(60).state, (folder / "ran").read_text()) == ("succeeded", "\n")
    assert job.pictures()[0].checked

    write_picture(folder / "large.png", np.zeros((256, 8192, 3)), "uint8")
    job = studio.submit("true", **fields | {"outputs": ["large.png", "hangs.exr", "a.exr"]})
    assert job.wait(60).state == "succeeded"
    assert [(each.checked, each.detail) for each in job.pictures()] == [
        (False, "the check needed over 8M of memory"),
        (False, "the check took over 2 s"),
        (False, "the check of an earlier picture took too long"),
    ]
    until(lambda: not any((agent.data / "agent/pictures").iterdir()))
    children = inspectors_of(agent)
    agent.stop()
    assert not any(is_alive(each.pid) for each in children)


def test_mistakes_are_refused_in_words(shared):
    with pytest.raises(cuefarm.InvalidInput, match="List the pictures in outputs"):
        shared.submit("true", check_pictures="warn")
    job = shared.submit("true")
    with pytest.raises(cuefarm.InvalidInput, match="List the pictures in outputs"):
        job.edit(check_pictures="fail")
    assert "--check-pictures warn" in shared.cli("pictures", job.id).stderr
    assert "nothing to put" in shared.cli("pictures", job.id, "--sheet", "a.png", status=1).stderr
    assert ".png" in shared.cli("pictures", job.id, "--sheet", "a.exr", status=2).stderr
    job.wait(60)

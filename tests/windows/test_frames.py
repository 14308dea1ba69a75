"""What a frame gets on a Windows host, and what is said of it."""

import json
import os
import re
import subprocess

import pytest

from tests.support.pictures import landscape, write_picture
from tests.support.waiting import until
from tests.windows.conftest import FRAME, SHARE
from tests.windows.wine import wine_processes

PYTHON = FRAME[0]
SHOW_ARGUMENTS = PYTHON, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"
LOW_PRIORITY = 0x40


@pytest.fixture(scope="module", autouse=True)
def agent(site):
    options = "--frame-tmp", r"S:\tmp", "--pass-env", "ocio_*", "--map-path", f"/share={SHARE}"
    with site.agent("desk", *options, env={"OCIO_A": "1", "PRIVATE": "1"}) as agent:
        yield agent


@pytest.fixture
def submit(site, folder):
    return lambda command, **layer: site.studio.submit(command, cwd=folder, os="windows", **layer)


@pytest.fixture
def run(site, folder):
    return lambda command, **layer: site.studio.run(
        command, **{"cwd": folder, **layer}, os="windows"
    )


def test_a_list_reaches_the_program_unchanged(run):
    words = [
        "",
        "a b",
        'say "hi"',
        "dir\\",
        "a b\\",
        '\\"',
        "%PATH%",
        "a&b|c>d^",
        "*",
        "é日本",
        "a\nb",
    ]
    frame, [printed] = run([*SHOW_ARGUMENTS, *words])
    assert (frame.state, json.loads(printed)) == ("succeeded", words)


def test_a_string_runs_in_cmd(run, folder):
    frame, printed = run('echo "%CUE_LAYER% & {frame}"&& echo saved> out.txt&& exit /b 3', frames=7)
    assert (frame.exit_code, printed) == (3, ['"main & 7"'])
    assert (folder / "out.txt").read_text() == "saved\n"


def test_a_batch_file_takes_its_arguments_for_text(run, folder):
    (folder / "show.bat").write_text("@echo %1 %2 %3\r\n")
    assert run(["show", "plain", "a&echo b", "(c)"])[1] == ['plain "a&echo b" "(c)"']
    assert "cannot be given" in run(["show.bat", '"&calc'])[0].reason


def test_a_batch_file_can_pass_on_a_word_that_ends_in_a_backslash(run, folder):
    (folder / "pass.bat").write_text(f"@{subprocess.list2cmdline(SHOW_ARGUMENTS)} %*\r\n")
    [printed] = run(["pass", "a b\\", "next"])[1]
    assert json.loads(printed) == ["a b\\", "next"]


def test_a_wrapper_goes_before_the_call_of_cmd(run):
    wrapper = (
        PYTHON,
        "-c",
        "import subprocess, sys; print('wrapped', flush=True); subprocess.run(sys.argv[1:])",
    )
    assert run("echo one two", wrapper=wrapper)[1] == ["wrapped", "one two"]
    frame, printed = run('echo "a b" "c & echo run"', wrapper=wrapper)
    assert (printed, "cannot pass the quotes" in (frame.reason or "")) == ([], True)


def test_the_environment_is_clean_and_has_what_windows_needs(run, site):
    code = "import json, os, socket; socket.socket(); print(json.dumps({**os.environ}), 'é日')"
    _, [line] = run([PYTHON, "-c", code], env={"Path": r"C:\mine"})
    printed, _, text = line.rpartition(" ")
    env = json.loads(printed)
    assert {"SYSTEMROOT", "COMSPEC", "PATHEXT", "APPDATA", "USERPROFILE", "OCIO_A"} <= env.keys()
    assert not {"PRIVATE", "CUEFARM_CONFIG"} & env.keys()
    assert (env["PATH"], env["CUDA_VISIBLE_DEVICES"], text) == (r"C:\mine", "-1", "é日")
    assert env["TEMP"] == env["TMP"] == env["TMPDIR"]
    assert env["TEMP"].startswith("S:\\tmp\\")


def test_its_temporary_folder_goes_with_it(run, site):
    frame, _ = run(r"mkdir %TEMP%\a&& echo x> %TEMP%\a\b&& attrib +r %TEMP%\a\b")
    assert (frame.state, [*(site.show / "tmp").iterdir()]) == ("succeeded", [])


def test_a_crash_is_named(submit, run):
    job = submit([*FRAME, "crash"], retries=0)
    job.wait(60)
    [failure] = job.failures()
    assert failure.exit_code == 0xC0000005 - 2**32
    assert failure.cause == "it ended with 0xC0000005 (an access violation)"
    assert run([PYTHON, "-c", "raise SystemExit(-1)"])[0].exit_code == 255


def test_what_cannot_start_says_why(run, folder):
    (folder / "render.py").write_text("print(1)")
    assert "'nuke' was not found on this host" in run(["/opt/nuke"])[0].reason
    assert "name the program that runs it" in run(["render.py"])[0].reason
    assert "cannot be entered" in run("echo", cwd="/nowhere")[0].reason
    assert "over the 8,191 characters" in run("echo " + "x" * 9000)[0].reason


def test_frames_keep_to_their_own_cores_at_low_priority(submit, folder):
    count = min(len(os.sched_getaffinity(0)), 2)
    job = submit([*FRAME, "gate", "limits"], cores=1, frames=range(count))
    until(lambda: len([*folder.glob("started.*")]) == count)
    measured = [frame.run_seconds or 0 for frame in job.frames()]
    until(
        lambda: all(
            (x.run_seconds or 0) > at + 1 for x, at in zip(job.frames(), measured, strict=True)
        )
    )
    (folder / "open").touch()
    job.wait(60)
    logs = ("".join(job.log(frame=number)) for number in range(count))
    masks, priorities = zip(
        *(map(int, re.search(r"^(\d+) (\d+)", x, re.M).groups()) for x in logs), strict=True
    )
    assert [mask.bit_count() for mask in set(masks)] == [1] * count
    assert set(priorities) == {LOW_PRIORITY}


def test_a_whole_tree_is_measured_and_killed(submit, folder):
    # The child starts a grandchild and ends, so nothing but the job leads to that.
    job = submit([*FRAME, "spawn=spawn=gate", "spawn=memory=200+gate", "memory=200", "gate"])
    until(lambda: (job.frames()[0].max_memory_mib or 0) > 400)
    until(
        lambda: (
            (folder / "started.1").exists() and len((folder / "started.1").read_text().split()) == 3
        )
    )
    assert len(wine_processes("frame.py")) >= 3
    job.kill()
    assert job.wait(60).state == "killed"
    until(lambda: job.attempts()[0].ended_at)
    until(lambda: not wine_processes("frame.py"))


def test_what_a_frame_leaves_behind_is_ended(run):
    assert run([*FRAME, "spawn=gate"])[0].state == "succeeded"
    until(lambda: not wine_processes("frame.py"))


def test_a_timeout_ends_it(run):
    assert "timeout of 1 s" in run([*FRAME, "gate"], timeout="1s")[0].reason


def test_patterns_and_outputs_work_as_on_linux(submit, run, folder):
    job = submit(f"echo 40%& {' '.join(FRAME)} gate", progress_pattern=r"(\d+)", name="slow")
    until(lambda: job.frames()[0].progress == 0.4)
    job.kill()
    assert "ERROR: no licence" in run("echo ERROR: no licence", fail_pattern="^ERROR")[0].reason
    assert "simplify it" in run("echo " + "a" * 60, fail_pattern="(a+)+b")[0].reason
    checked = {"outputs": "a.{frame}.txt", "check_outputs": True, "skip_existing": True}
    assert "is missing" in run("rem", **checked)[0].reason
    assert run([*FRAME, "write=a.1.txt"], **checked)[0].state == "succeeded"
    assert "already there" in run("exit 1", **checked)[0].reason


def test_pictures_are_checked(submit, folder):
    write_picture(folder / "a.1.exr", landscape())
    (folder / "a.2.exr").write_text("not a picture")
    job = submit("rem {frame}", frames="1-2", outputs="a.{frame}.exr", check_pictures="warn")
    job.wait(60)
    assert [(x.width, x.problems) for x in job.pictures()] == [(96, ()), (None, ("unreadable",))]


def test_a_slot_keeps_its_server_from_frame_to_frame(submit, folder):
    setup = f"echo PORT=77> %CUE_ENV%&& {' '.join(FRAME)} spawn=tick"
    job = submit(
        "echo port %PORT% for {frame}",
        frames="1-3",
        cores="all",
        setup=setup,
        teardown="echo closed> closed.txt",
        fail_pattern="ERROR",
    )
    assert job.wait(60).state == "succeeded"
    log = "".join(job.log(frame=3))
    assert ("port 77 for 3" in log, "already set up" in log) == (True, True)
    until((folder / "closed.txt").exists)
    until(lambda: not wine_processes("frame.py"))


def test_a_setups_variables_are_read_in_any_case_and_spare_the_farms(run):
    setup = "echo Port=77> %CUE_ENV%&& echo cuda_visible_devices=0 >> %CUE_ENV%"
    assert "77 on -1" in run("echo %PORT% on %CUDA_VISIBLE_DEVICES%", setup=setup)[1]


def test_a_frame_without_a_card_is_parked(submit, folder):
    job = submit([*FRAME, "tick"])
    until((ticks := folder / "ticks").exists)
    job.park()
    until(lambda: job.frames()[0].parked and "is parked" in "".join(job.log()))
    size = ticks.stat().st_size
    assert submit("rem", name="meanwhile").wait(60).state == "succeeded"
    assert ticks.stat().st_size == size
    job.unpark()
    until(lambda: ticks.stat().st_size > size)
    (folder / "open").touch()
    assert (job.wait(60).state, job.frames()[0].attempts) == ("succeeded", 1)


def test_a_share_with_a_space_is_a_folder_and_an_argument(run, folder):
    (folder / "in.txt").write_text("read\n")
    assert run(f"type /share/{folder.name}/in.txt")[1] == ["read"]
    _, [printed] = run([PYTHON, "-c", "import os; print(os.getcwd())"], cwd=f"/share/{folder.name}")
    assert printed == rf"{SHARE}\{folder.name}"


def test_any_name_has_a_log(submit):
    job = submit("echo logged", name='a: "b"?*\\' + "c" * 140, show="nul")
    assert job.wait(60).state == "succeeded"
    assert "\nlogged" in "".join(job.log())

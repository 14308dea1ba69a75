"""The agent on Windows: its cards, its restarts, its owner and its service."""

import json
import shutil
import signal
import socket
import subprocess

import pytest

from cuefarm.model.spec import OWNED_MARKER
from tests.support.waiting import until
from tests.windows import wine
from tests.windows.conftest import FRAME, QUICK, SHARE
from tests.windows.wine import DRIVE_C, OVERRIDES, wine_processes

WITH_COUNTERS = {"WINEDLLOVERRIDES": f"{OVERRIDES};pdh=n"}
WITHOUT_COUNTERS = {"WINEDLLOVERRIDES": f"{OVERRIDES};pdh=b"}
MOVE_MOUSE = FRAME[0], "-c", "import ctypes; ctypes.windll.user32.mouse_event(1, 5, 5, 0, 0)"
PRUNE = """
import pathlib, sys, types
from cuefarm.model.agent_messages import ExpiredFolder
from rqd_py.logs import delete_logs
from rqd_py.owned_folders import remove_folders
delete_logs(pathlib.Path("logs"), ["job", "other"])
settings = types.SimpleNamespace(path_map={sys.argv[1]: "S:"})
remove_folders([ExpiredFolder("ann", sys.argv[2])], settings)
"""


@pytest.fixture
def submit(site, folder):
    return lambda *steps, **layer: site.studio.submit(
        [*FRAME, *steps], cwd=folder, os="windows", **layer
    )


def starts(folder):
    """How often frame 1 has reached its gate."""
    return len(path.read_text().split()) if (path := folder / "started.1").exists() else 0


def gpu_memory(job):
    return [frame.max_gpu_memory_mib for frame in job.frames()]


def test_frames_are_pinned_to_cards_and_measured_by_windows_counters(site, submit, folder):
    with site.agent("cards", "--cores", "8", env=WITH_COUNTERS):
        whole = submit("gpu=5000", "gate", gpus=1)
        shares = submit("gpu={frame}000", "gate", gpus=0.5, frames="2-3")
        until(lambda: gpu_memory(whole) + gpu_memory(shares) == [5000, 2000, 3000])
        whole.park()
        until(
            lambda: any(
                "cannot move a frame off its card" in (x.reason or "") for x in whole.attempts()
            )
        )
        whole.unpark()
        (folder / "open").touch()
        assert [job.wait(60).state for job in (whole, shares)] == ["succeeded"] * 2
        for job in (whole, shares):
            for frame in job.frames():
                [index] = frame.gpu_indices
                assert f"\nGPU-windows-{index}" in "".join(job.log(frame=frame.frame))
        assert whole.attempts()[0].gpu_indices != shares.frames()[0].gpu_indices
        overcounted = submit("overcount=90000", "gpu=1000", "stay", gpus=1)
        assert until(lambda: gpu_memory(overcounted)[0]) <= 1700  # with the desktop's
        overcounted.kill()
        until(lambda: overcounted.attempts()[0].ended_at)
    site.farm.host("cards").remove()


def test_without_counters_a_cards_own_figure_counts_for_a_frame_that_is_alone(site, submit, folder):
    with site.agent("plain", "--cores", "8", env=WITHOUT_COUNTERS):
        shares = submit("gate", "gpu=1000", "stay", gpus=0.5, frames="2-3")
        until(lambda: len([*folder.glob("started.*")]) == 2)
        until(lambda: all((frame.run_seconds or 0) > 2 for frame in shares.frames()))
        (folder / "open").touch()
        until(lambda: 2700 in [gpu.memory_used_mib for gpu in site.farm.gpus()])
        whole = submit("gpu=5000", "stay", gpus=1)
        until(lambda: gpu_memory(whole) == [5000])  # and not the desktop's 700 too
        assert gpu_memory(shares) == [None, None]


def test_the_probe_ends_quietly_if_its_agent_is_killed_before_an_answer(windows):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = "wine", wine.PYTHON, "-m", "rqd_py.gpus.probe"
    with subprocess.Popen(command, env=wine.ENV, cwd=DRIVE_C, **pipes) as probe:
        probe.stdin.write(b"count\n")
        probe.stdin.flush()
        assert json.loads(probe.stdout.readline()) == {"count": 2}
        probe.stdout.close()
        probe.stdin.write(b"count\n")
        probe.stdin.close()
        assert probe.wait(60) == 0, probe.stderr.read1().decode()


def test_doctor_says_what_windows_cannot_do(site):
    done = site.cuefarm("doctor", "--json", "--cap-gpu-memory", env=WITHOUT_COUNTERS, status=1)
    found = {each["subject"]: (each["state"], each["detail"]) for each in json.loads(done.stdout)}
    assert "GPU-windows-1" in found["GPU 1"][1]
    assert (found["Caps"][0], "neither CUDA MPS" in found["Caps"][1]) == ("problem", True)
    assert "only CPU frames" in found["Parking"][1]
    assert "alone" in found["GPU memory"][1]
    assert "agent's own account" in found["Account"][1]
    assert "--umask cannot be used here" in site.cuefarm("agent", "--umask", "002", status=2).stderr
    assert "only on Linux" in site.cuefarm("doctor", "--gpu-trial", status=2).stderr
    assert "only on Linux" in site.cuefarm("server", status=1).stderr


def test_a_frame_outlives_its_agent_and_is_adopted(site, submit, folder):
    with site.agent("restarts", "--gpus", "none") as agent:
        assert "Another agent" in site.cuefarm("agent", "--data", agent.data, status=1).stderr
        job = submit("gate", "write=done")
        until(lambda: starts(folder))
        agent.kill()
        agent.start()
        address = json.loads((site.show / "agent-restarts/agent/keeper.json").read_text())
        with socket.create_connection(("127.0.0.1", address["port"]), 60) as stranger:
            stranger.sendall(b"x" * 32)
            assert stranger.recv(100) == b""
        wine_processes(f"agent --name {agent.name}")[-1].send_signal(signal.SIGINT)
        until(lambda: any("Leaving 1 frame running" in line for line in agent.lines))
        agent.kill()
        (folder / "open").touch()
        until(lambda: (folder / "done").exists() and not agent.keepers())
        agent.start()
        assert (job.wait(60).state, job.frames()[0].attempts, starts(folder)) == ("succeeded", 1, 1)


def test_a_killed_keeper_takes_its_frames_with_it_and_they_run_again(site, submit, folder):
    with site.agent("keeper", "--gpus", "none") as agent:
        job = submit("gate", retries=0)
        until(lambda: starts(folder))
        for keeper in agent.keepers():
            keeper.kill()
        until(lambda: starts(folder) == 2)
        assert len(wine_processes("frame.py")) == 1
        (folder / "open").touch()
        assert job.wait(60).state == "succeeded"
        assert [attempt.outcome for attempt in job.attempts()] == ["lost", "succeeded"]


def test_the_mouse_takes_the_host_back(site, submit, folder):
    with site.agent("owned", "--gpus", "none", "--owner-idle", "2s"):
        job = submit("gate", retries=0)
        until(lambda: starts(folder))
        wine.run(*MOVE_MOUSE)
        until(lambda: starts(folder) == 2)
        assert "its owner was at it lately" in job.attempts()[0].reason
        (folder / "open").touch()
        assert job.wait(60).state == "succeeded"


def test_the_owners_hours_are_kept(site):
    with site.agent("hours", "--gpus", "none", "--owner-hours", "0-24"):
        assert "owner's hours" in site.farm.host("hours").info().reclaimed


def test_a_pruned_jobs_logs_and_folder_are_removed(site, folder):
    for name in ("logs/job/a.log", "logs/other/a.log", "logs/other/notes.txt", "copy/cache/a"):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o444 if name.startswith("copy") else 0o644)
    (folder / "copy" / OWNED_MARKER).write_text(str(folder / "copy"))
    wine.run(wine.PYTHON, "-c", PRUNE, str(site.show), str(folder / "copy"), cwd=folder)
    assert [path.name for path in sorted(folder.rglob("*"))] == ["logs", "other", "notes.txt"]


def test_one_command_installs_a_service_and_its_frames_outlive_it(site, submit, folder):
    install = "agent", "--install-service", "--name", "service", "--gpus", "none", *QUICK
    install += "--map-path", f"{site.show}={SHARE}", "--owner-idle", "1s", "--tags", "é"
    shutil.rmtree(home := DRIVE_C / "ProgramData/Cuefarm", ignore_errors=True)
    assert "Name the share" in site.cuefarm(*install, "--map-path", "/a=Q:", status=1).stderr
    assert "--allow-root" in site.cuefarm(*install, "--service-account", "SYSTEM", status=2).stderr
    try:
        assert "NetworkService" in site.cuefarm(*install).stderr
        job = submit("gate")
        until(lambda: starts(folder))
        wine_processes("-m cuefarm agent")[-1].kill()
        until(lambda: (home / "data/agent.log").read_text().count("Joined the farm") == 2)
        site.cuefarm(*install, "--tags", "again")
        until(lambda: set(site.farm.host("service").info().tags) == {"é", "again"})
        [agent, *_] = wine_processes("-m cuefarm agent")
        refused = site.cuefarm(*install, "--data", rf"{wine.PYTHON}\data", status=1)
        assert agent in wine_processes("-m cuefarm agent")
        assert "Change --data" in refused.stderr
        relayed = until(lambda: next(home.glob("input/*.txt"), None))
        told = relayed.read_text()
        (folder / "open").touch()
        assert job.wait(60).state == "succeeded"
        wine.run(*MOVE_MOUSE)
        until(lambda: relayed.read_text() not in ("", told))
    finally:
        (folder / "open").touch()
        print(*(log.read_text() for log in home.rglob("*.log")))
        site.cuefarm("agent", "--remove-service")
    until(lambda: not any(map(wine_processes, ("supervisor", "input_relay", "rqd_py.keeper"))))
    assert "No service is installed" in site.cuefarm("agent", "--remove-service", status=1).stderr

"""OpenCue's unmodified RQD as a host, with a stand-in for nvidia-smi."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.cuebot_py.opencue.conftest import CLIENTS, OpenCue
from tests.cuefarm.opencue.test_job_spec import job, layer, spec
from tests.support.postgres import free_port
from tests.support.studio import Studio
from tests.support.waiting import is_alive, number_in, until

pytestmark = pytest.mark.e2e

SETTINGS = """[Override]
OVERRIDE_CUEBOT = 127.0.0.1
CUEBOT_GRPC_PORT = {}
RQD_GRPC_PORT = {}
RQD_NETWORK_INTERFACE = lo
OVERRIDE_HOSTNAME = old01
OVERRIDE_NIMBY = False
OVERRIDE_CORES = 4
OVERRIDE_PROCS = 1
RQD_TAGS = old
GPU = True
"""
CARDS = "#!/bin/sh\nfor card in 0 1; do echo '24576 MiB, 24576 MiB, 2'; done\n"


@pytest.fixture
def opencue(tmp_path):
    own, theirs = free_port(), free_port()
    options = "--opencue", f"127.0.0.1:{own}", "--opencue-rqd-port", str(theirs)
    with Studio(tmp_path, *options, "--opencue-rqd-logs", tmp_path / "logs") as studio:
        clients = OpenCue(studio)
        (tmp_path / "rqd.conf").write_text(SETTINGS.format(own, theirs))
        (tmp_path / "nvidia-smi").write_text(CARDS)
        (tmp_path / "nvidia-smi").chmod(0o755)
        env = clients.env | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
        rqd = subprocess.Popen([CLIENTS / "rqd", "-c", tmp_path / "rqd.conf"], env=env)
        try:
            until(lambda: studio.host_state("old01") == "up")
            yield clients
        finally:
            rqd.send_signal(signal.SIGSTOP)
            for process in psutil.Process(rqd.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            rqd.kill()
            rqd.wait()


def on_rqd(studio, command, **fields):
    return studio.submit(command, user="nobody", tags="old", **{"retries": 0} | fields)


def test_it_renders_pinned_beside_an_agent_and_its_frames_can_be_killed(opencue):
    studio = opencue.studio
    studio.add_agent("new01", "--gpus", "RTX:24G*2", "--log-root", studio.folder / "logs")
    assert [(g.host, g.memory_mib) for g in studio.farm.gpus()][2:] == [("old01", 24576)] * 2
    command = "echo #FRAME# on $CUDA_VISIBLE_DEVICES as $$.; exec sleep 600"
    both = opencue.submit(spec(job(layer("beauty", cmd=command, gpus=1)), user="nobody"))
    until(lambda: all(f"{n:04}-beauty on" in "".join(both.log(frame=n)) for n in range(1, 5)))
    frames = both.frames()
    places = sorted((frame.host, *frame.gpu_indices) for frame in frames)
    assert places == [("new01", 0), ("new01", 1), ("old01", 0), ("old01", 1)]

    [folder] = (studio.folder / "logs/film/s01/logs").iterdir()
    pids = {}
    for frame in frames:
        text = Path(folder, f"{both.name}.{frame.frame:04}-beauty.rqlog").read_text()
        said = text.rpartition(f"{frame.frame:04}-beauty on {frame.gpu_indices[0]} as ")[2]
        pids[frame.frame] = int(said.partition(".")[0])
    victim = next(frame.frame for frame in frames if frame.host == "old01")
    both.kill(frames=victim)
    until(lambda: both.frames()[victim - 1].state == "dead")
    until(lambda: not is_alive(pids[victim]))
    assert sum(map(is_alive, pids.values())) == 3
    both.kill()
    assert both.wait(60).state == "killed"

    shared = on_rqd(studio, "echo $CUDA_VISIBLE_DEVICES >> cards", frames="1-4", gpus=0.25)
    failing = on_rqd(studio, "exit {frame}", frames="3")
    idle = on_rqd(studio, "true", outputs=["it's.exr"], check_outputs=True)
    slow = on_rqd(studio, "sleep 600", timeout="1s")
    assert shared.wait(60).state == "succeeded"
    assert (studio.folder / "cards").read_text().split() == ["0"] * 4
    assert [each.wait(60).state for each in (failing, idle, slow)] == ["failed"] * 3
    assert [each.frames()[0].exit_code for each in (failing, idle, slow)] == [3, 1, -9]
    assert slow.frames()[0].reason == "it ran for over 1.0s"
    studio.assert_nothing_booked()


def test_a_result_dropped_in_an_outage_costs_a_rerun_and_running_frames_go_on(opencue):
    studio = opencue.studio
    command = "echo $$ >> pid.{frame}; until [ -e open.{frame} ]; do sleep 0.05; done"
    submitted = on_rqd(studio, command, frames="1-2")
    ending, lasting = (number_in(studio.folder / f"pid.{frame}") for frame in (1, 2))
    studio.server.stop()
    (studio.folder / "open.1").touch()
    until(lambda: not is_alive(ending))
    [log] = studio.folder.glob("logs/*/*/main.0001.1.log")
    until(lambda: "Job Complete" in log.read_text())
    studio.server.start()

    until(lambda: studio.host_state("old01") == "up")
    until(lambda: submitted.frames()[0].state == "succeeded")
    assert is_alive(lasting)
    (studio.folder / "open.2").touch()
    assert submitted.wait(60).state == "succeeded"
    assert [frame.attempts for frame in submitted.frames()] == [2, 1]

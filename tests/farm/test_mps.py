"""Frames that CUDA MPS caps: which ones it does, how they are stopped, and their shared faults."""

import os
import time

import pytest

from cuefarm.model.agent_messages import CardOffer
from rqd_py.gpus.mps import find_mps
from rqd_py.keeper.platforms import Chore
from tests.support.mps import SERVER, FakeMps
from tests.support.nvml import FakeDriver
from tests.support.studio import Studio, gated
from tests.support.waiting import is_alive, number_in, until

SHOW_CAP = "echo $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE,$CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"
CLIENT = (
    "cd $CUDA_MPS_PIPE_DIRECTORY; echo $$ >> clients; "
    "trap 'echo signalled $$ >> $CUDA_MPS_PIPE_DIRECTORY/events; exit' TERM; cd -; "
)


@pytest.fixture
def mps(tmp_path):
    yield (made := FakeMps(tmp_path / "mps"))
    made.stop()


@pytest.fixture(scope="module")
def host(tmp_path_factory, nvml_library):
    """A farm with one card and a daemon. Its agent finds processes by descent, the harder way."""
    folder = tmp_path_factory.mktemp("mps")
    with Studio(folder) as studio:
        studio.mps, studio.driver = (
            FakeMps(folder / "mps"),
            FakeDriver(nvml_library, folder / "n", 1),
        )
        studio.mps.start()
        try:
            studio.add_agent("a", "--no-cgroups", driver=studio.driver, env=studio.mps.env)
            yield studio
        finally:
            studio.mps.stop()


def start_clients(host, folder, count, then="true"):
    (host.mps.folder / "events").write_text("")
    job = host.submit(CLIENT + gated(then), frames=f"1-{count}", gpus=0.25, cwd=folder, retries=0)
    return job, [number_in(folder / f"pid.{n + 1}") for n in range(count)]


def test_gpus_says_when_a_share_is_enforced(studio, make_driver, mps):
    mps.start()
    studio.add_agent(driver=(driver := make_driver(1)), env=mps.env)
    [card] = driver.cards
    quarter = (card.memory_mib - card.reserved_mib) // 4
    assert studio.run(SHOW_CAP, gpus=0.25)[1] == [f"25,{card.uuid}={quarter}M"]
    studio.submit(gated(), gpus=0.25)
    assert " enforced " in studio.cli("gpus").stdout
    studio.cli("pool", "set", "default", "--compute", "burst")
    studio.submit(gated(), gpus=0.25)
    assert " booked only " in studio.cli("gpus").stdout
    studio.farm.pool("default").set(compute=None)
    mps.start(CUDA_VISIBLE_DEVICES="GPU-another")
    until(lambda: studio.run(SHOW_CAP, gpus=0.25)[1] == [","])
    mps.stop()
    until(lambda: studio.run("echo $CUDA_MPS_PIPE_DIRECTORY.", gpus=0.25)[1] == ["."])


@pytest.mark.parametrize(
    ("env", "models", "unserved"),
    [
        ({}, "AB", ()),
        ({"CUDA_VISIBLE_DEVICES": "0"}, "AA", ("GPU-1",)),
        ({"CUDA_VISIBLE_DEVICES": "GPU-1"}, "AB", ("GPU-0",)),
        ({"CUDA_VISIBLE_DEVICES": "0"}, "AB", ("GPU-0", "GPU-1")),
        ({"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "AB", ("GPU-0",)),
    ],
)
def test_a_daemon_serves_the_cards_that_it_was_started_with(
    mps, monkeypatch, env, models, unserved
):
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(mps.folder))
    mps.start(**env)
    cards = [CardOffer(f"GPU-{n}", n, model, 1000) for n, model in enumerate(models)]
    until(lambda: find_mps(cards, [0, 1]).unserved == unserved)


def test_a_client_gets_no_signal_until_the_daemon_has_ended_its_work(host, tmp_path):
    job, (victim, neighbour) = start_clients(host, tmp_path, 2)
    (hold := host.mps.folder / "hold").touch()
    job.kill(frames=1)
    until(host.mps.events)
    assert host.run(["true"])[0].state == "succeeded", "the keeper goes on meanwhile"
    hold.unlink()
    until(lambda: job.frames()[0].state == "dead")
    expected = [f"terminating {SERVER} {victim}", f"terminated {victim}", f"signalled {victim}"]
    assert (host.mps.events(), is_alive(neighbour)) == (expected, True)

    host.agents["agent-0"].keeper().kill()
    until(lambda: f"signalled {neighbour}" in host.mps.events())
    assert host.mps.events()[-2] == f"terminated {neighbour}"
    job.kill()
    job.wait(60)


def test_a_frame_is_stopped_all_the_same_if_the_daemon_cannot_be_asked(host, tmp_path):
    job, _ = start_clients(host, tmp_path, 1)
    (control := host.mps.folder / "bin/nvidia-cuda-mps-control").chmod(0o644)
    job.kill()
    job.wait(60)
    control.chmod(0o755)
    assert "MPS did not confirm" in "".join(job.log())


def test_work_that_hangs_is_given_up_at_its_time_limit():
    chore = Chore(lambda: time.sleep(600), 0)
    assert (chore.is_over, chore.finish()) == (True, "it took over 0 s")
    assert os.waitstatus_to_exitcode(os.waitpid(chore.pid, 0)[1]) < 0


@pytest.mark.parametrize(
    ("sign", "count", "outcome"),
    [("xid", 2, "lost"), ("status", 2, "lost"), ("xid", 1, "failed"), (None, 2, "failed")],
)
def test_frames_that_fail_together_under_a_fault_keep_their_retries(
    host, tmp_path, sign, count, outcome
):
    job, _ = start_clients(host, tmp_path, count, "test $CUE_ATTEMPT = 2")
    until(lambda: all(frame.run_seconds for frame in job.frames()))
    host.driver.xids += [(0, 31)] * (sign == "xid")
    host.driver.apply()
    (host.mps.folder / "status").write_text("FAULT\n" if sign == "status" else "ACTIVE\n")
    (tmp_path / "open").touch()
    assert job.wait(60).state == ("succeeded" if outcome == "lost" else "failed")
    assert [each.outcome for each in job.attempts() if each.number == 1] == [outcome] * count

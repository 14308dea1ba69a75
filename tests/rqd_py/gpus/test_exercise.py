"""The small CUDA program, and the scripted cards that it runs on in the other tests."""

import asyncio
import shutil
import subprocess

import pytest

from rqd_py.gpus import exercise
from rqd_py.gpus.monitor import Monitor
from tests.support.nvml import CONTEXT_MIB


@pytest.fixture
def driver(make_driver, monkeypatch):
    made = make_driver(2)
    for name, value in (made.env | {"CUDA_VISIBLE_DEVICES": made.cards[1].uuid}).items():
        monkeypatch.setenv(name, value)
    return made


def run(**arguments):
    return subprocess.run(exercise.command(**arguments), capture_output=True, text=True)


def start(**arguments):
    return subprocess.Popen(exercise.command(**arguments), stdout=subprocess.PIPE, text=True)


async def polled():
    await (monitor := Monitor()).poll()
    await monitor.close()
    return monitor


def test_memory_is_held_until_its_process_dies_and_a_full_card_refuses_more(driver):
    uuid = driver.cards[1].uuid
    with start(mib=20_000, idle=600) as holder:
        try:
            assert holder.stdout.readline() == f"cards: {uuid}\n"
            assert holder.stdout.readline() == "allocated: 20000 MiB\n"
            monitor, refused = asyncio.run(polled()), run(mib=5000)
        finally:
            holder.kill()
    assert monitor.processes[uuid] == {holder.pid: 20_000 + CONTEXT_MIB}
    assert monitor.readings[uuid].memory_used_mib == 20_000 + CONTEXT_MIB
    assert (refused.returncode, "CUDA error: out of memory" in refused.stderr) == (1, True)
    assert run(mib=5000).returncode == 0


def test_work_takes_longer_beside_another_process(driver):
    with start(work=600) as neighbour:
        try:
            assert neighbour.stdout.readline() and neighbour.stdout.readline()  # noqa: PT018
            printed = run(work=0.5).stdout
        finally:
            neighbour.kill()
    assert float(printed.split()[-2]) > 0.6


def test_it_says_what_is_wrong(driver, monkeypatch):
    assert "must be 0 or more" in run(work=-1).stderr
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "no card" in run().stderr


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA toolkit's ptxas")
def test_nvidias_assembler_takes_the_kernel(tmp_path):
    (tmp_path / "work.ptx").write_text(exercise.PTX)
    done = subprocess.run(["ptxas", "-arch=sm_80", "work.ptx"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")

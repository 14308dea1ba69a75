"""Parking frames whose real processes use scripted cards."""

import os
import shlex
import signal

import psutil
import pytest

from rqd_py.gpus import exercise
from tests.support import nvml
from tests.support.parking import (
    MIB,
    assert_fell_back,
    assert_nothing_left,
    assert_ran_once_intact,
    await_call,
    await_line,
    log_of,
    on_card,
    park,
    script,
    start_on_card,
    unpark,
)
from tests.support.studio import Studio, gated
from tests.support.sysroot import Sysroot
from tests.support.waiting import number_in, until

HELD = MIB + nvml.CONTEXT_MIB
TOTAL_MIB = 64_000


def leave_available(host, mib):
    """So much is left above what the agent keeps spare."""
    figures = {"MemTotal": TOTAL_MIB, "MemAvailable": mib + TOTAL_MIB // 20}
    host.root.write("proc/new", "\n".join(f"{k}: {v << 10} kB" for k, v in figures.items()))
    (host.root.path / "proc/new").replace(host.root.path / "proc/meminfo")


@pytest.fixture(scope="module")
def farm(tmp_path_factory, nvml_library):
    with Studio(folder := tmp_path_factory.mktemp("parking")) as studio:
        studio.driver = nvml.FakeDriver(nvml_library, folder / "cards", 1)
        studio.root = Sysroot(folder / "root")
        options = *nvml.PASS_DRIVER, *studio.root.option, "--cores", "64"
        studio.agent = studio.add_agent("a", *options, driver=studio.driver)
        studio.cli("pool", "set", "default", "--preempt", "park")
        yield studio


@pytest.fixture
def host(farm):
    leave_available(farm, 50_000)
    script(farm.driver, failures={}, used_mib=0, graphics={})
    farm.calls_before = len(farm.driver.calls())
    return farm


def calls(host):
    return [call for call, _ in host.driver.calls()[host.calls_before :]]


def hold_at(host, call):
    script(host.driver, failures={call: nvml.HANG})


def test_every_process_leaves_the_card_and_the_frame_is_charged_for_none_of_it(host, tmp_path):
    command = f"{on_card(400)} & {on_card()}; wait $!"
    job = start_on_card(host, tmp_path, command, processes=2)
    park(job)
    assert f"{400 + nvml.CONTEXT_MIB + HELD} MiB have moved" in log_of(job)
    until(lambda: host.farm.gpus()[0].memory_used_mib == 0)
    processes = (psutil.Process(pid) for _, pid in host.driver.calls()[-2:])
    assert sum(process.memory_info().rss for process in processes) >> 20 > 400
    until(lambda: (job.frames()[0].parked_seconds or 0) > 1)
    unpark(job)
    steps = "lock", "checkpoint", "restore", "unlock"
    assert calls(host) == [step for step in steps for _ in range(2)]
    (tmp_path / "open").touch()
    assert_ran_once_intact(host, job, processes=2)
    assert job.frames()[0].max_memory_mib < 200


def test_a_rush_frame_starts_only_once_the_card_is_empty(host, tmp_path):
    job = start_on_card(host, tmp_path)
    bystander = host.submit(gated(), cwd=tmp_path)
    number_in(tmp_path / "pid.1")
    hold_at(host, "checkpoint")
    rush = host.submit(exercise.command(mib=23_500), gpus=1, retries=0)
    rush.edit(rush=True)
    await_call(host.driver, "checkpoint", host.calls_before)
    # The call hangs, and holds up nothing else.
    (tmp_path / "open.1").touch()
    assert bystander.wait(60).state == "succeeded"
    assert (rush.attempts(), job.frames()[0].parked) == ([], False)
    script(host.driver, failures={})
    assert rush.wait(60).state == "succeeded"
    (tmp_path / "open").touch()
    assert_ran_once_intact(host, job)


@pytest.mark.e2e
def test_a_process_that_comes_onto_the_card_meanwhile_is_parked_too(host, tmp_path):
    latecomer = gated(shlex.join(exercise.command(mib=MIB, idle=600)))
    job = start_on_card(host, tmp_path, f"({latecomer}) & {on_card()}")
    hold_at(host, "checkpoint")
    job.park()
    await_call(host.driver, "checkpoint", host.calls_before)
    (tmp_path / "open.1").touch()
    await_line(job, "allocated:", 2)
    script(host.driver, failures={})
    await_line(job, f"{2 * HELD} MiB have moved")
    (tmp_path / "open").touch()
    job.unpark()
    assert_ran_once_intact(host, job)
    assert calls(host).count("unlock") == 2


def test_a_restore_waits_for_room_and_gives_way_to_the_next_order_to_park(host, tmp_path):
    job = start_on_card(host, tmp_path)
    park(job)
    host.agent.signal(signal.SIGSTOP)  # so that the dispatcher does not learn of the outsider
    try:
        job.unpark()
        until(lambda: not job.frames()[0].parked)
        script(host.driver, used_mib=24_000)
    finally:
        host.agent.signal(signal.SIGCONT)
    until(lambda: host.farm.gpus()[0].memory_used_mib == 24_000)
    park(job)
    assert calls(host) == ["lock", "checkpoint"]
    script(host.driver, used_mib=0)
    (tmp_path / "open").touch()
    job.unpark()
    assert_ran_once_intact(host, job)


def test_an_order_to_park_that_overtakes_a_restore_parks_it_again(host, tmp_path):
    job = start_on_card(host, tmp_path)
    park(job)
    hold_at(host, "restore")
    job.unpark()
    await_call(host.driver, "restore", host.calls_before)
    job.park()
    script(host.driver, failures={})
    until(lambda: job.frames()[0].parked)
    assert calls(host) == ["lock", "checkpoint", "restore", "unlock", "lock", "checkpoint"]
    (tmp_path / "open").touch()
    job.unpark()
    assert_ran_once_intact(host, job)


@pytest.mark.parametrize("step", ["lock", "checkpoint", "parked", "restore"])
def test_a_frame_can_be_killed_at_any_step(host, tmp_path, step):
    job = start_on_card(host, tmp_path, f"trap '' TERM; {on_card()}")
    hold_at(host, step)
    park(job) if step in ("parked", "restore") else job.park()
    if step == "restore":
        job.unpark()
    if step != "parked":
        await_call(host.driver, step, host.calls_before)
    job.kill()
    assert job.wait(60).state == "killed"
    assert calls(host)[-1] == step.replace("parked", "checkpoint")
    assert_nothing_left(host)
    until(lambda: not host.agent.keeper().children())


def test_a_frame_that_finishes_on_the_way_out_has_succeeded(host, tmp_path):
    job = start_on_card(host, tmp_path)
    hold_at(host, "lock")
    job.park()
    await_call(host.driver, "lock", host.calls_before)
    (tmp_path / "open").touch()
    assert_ran_once_intact(host, job)


@pytest.mark.parametrize(
    ("code", "is_remembered"), [(nvml.CUDA_UNSUPPORTED, True), (nvml.CUDA_OUT_OF_MEMORY, False)]
)
def test_a_refused_checkpoint_falls_back_and_the_layer_learns_if_it_is_to_blame(
    host, tmp_path, code, is_remembered
):
    job = host.submit(on_card(), cwd=tmp_path, gpus=1, retries=0)
    await_line(job, "allocated:")
    script(host.driver, failures={"checkpoint": code})
    job.park(frames=1)
    until(lambda: len(job.attempts()) == 2)
    assert f"gave CUDA error {code}" in job.attempts()[0].reason
    assert any(f"error {code}" in entry.text for entry in job.history())
    await_line(job, "allocated:")
    script(host.driver, failures={})
    job.park(frames=1)
    until(lambda: job.frames()[0].parked or len(job.attempts()) == 3)
    assert len(job.attempts()) == 2 + is_remembered
    job.kill()
    job.wait(60)


@pytest.mark.e2e
def test_a_frame_whose_memory_stays_on_the_card_falls_back(host, tmp_path):
    job = start_on_card(host, tmp_path, f"echo $$ > pid; {on_card()}; true")
    script(host.driver, graphics={number_in(tmp_path / "pid"): 90})
    job.park()
    assert_fell_back(host, job, "it could not be parked: 90 MiB of it stayed on its GPU")


@pytest.mark.parametrize("limit", ["machine", "cgroup"])
def test_nothing_is_checkpointed_that_the_host_has_no_memory_for(host, tmp_path, limit):
    job = start_on_card(host, tmp_path)
    if limit == "machine":
        leave_available(host, 500)
    else:
        host.root.write("proc/self/cgroup", "0::/farm")
        figures = {"max": 2000 << 20, "current": 1700 << 20, "stat": f"inactive_file {300 << 20}"}
        for name, text in figures.items():
            host.root.write(f"sys/fs/cgroup/farm/memory.{name}", text)
    job.park()
    assert_fell_back(host, job, f"its GPU holds {HELD} MiB, and its host can spare only 500")
    assert calls(host) == ["lock"]
    host.root.write("proc/self/cgroup", "0::/")


def test_two_frames_do_not_count_on_the_same_memory(host, tmp_path):
    first, second = (start_on_card(host, tmp_path, gpus=0.5) for _ in range(2))
    leave_available(host, HELD + 100)
    hold_at(host, "checkpoint")
    first.park()
    await_call(host.driver, "checkpoint", host.calls_before)
    second.park()
    until(lambda: calls(host).count("lock") == 2)
    assert host.run("sleep 0.3")[0].state == "succeeded"
    leave_available(host, 100)
    until(lambda: second.attempts()[0].outcome)
    assert calls(host) == ["lock", "checkpoint", "lock"]
    script(host.driver, failures={})
    (tmp_path / "open").touch()
    first.unpark()
    assert (first.wait(60).state, len(first.attempts())) == ("succeeded", 1)
    assert_fell_back(host, second, "can spare only 100")


def test_a_failed_restore_falls_back(host, tmp_path):
    park(job := start_on_card(host, tmp_path))
    script(host.driver, failures={"restore": nvml.CUDA_OUT_OF_MEMORY})
    job.unpark()
    assert_fell_back(host, job, "it could not be restored: Restore of")


def test_a_frame_that_crashes_soon_after_a_restore_spends_no_retry(host, tmp_path):
    park(job := start_on_card(host, tmp_path))
    unpark(job)
    os.kill(host.driver.calls()[-1][1], signal.SIGKILL)
    assert_fell_back(host, job, "it could not be restored: it failed soon afterwards")


@pytest.mark.e2e
def test_a_driver_that_lists_no_processes_is_judged_by_the_cards_memory(host, tmp_path):
    script(
        host.driver, failures=dict.fromkeys(["processes_v2", "processes_v3"], nvml.NOT_SUPPORTED)
    )
    park(job := start_on_card(host, tmp_path))
    assert f"{HELD} MiB have moved" in log_of(job)
    unpark(job)
    script(host.driver, used_mib=1000)
    job.park()
    assert_fell_back(host, job, "1000 MiB stayed on its GPU, and the driver does not say whose")

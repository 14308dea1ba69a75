"""Bad cards, frames on the wrong card, and the agent's own state going bad."""

import os

import psutil
import pytest

from rqd_py.keeper.platforms.linux import machine
from rqd_py.keeper.platforms.linux.cgroups import own_cgroup
from tests.support import nvml
from tests.support.needs import as_root
from tests.support.studio import gated
from tests.support.sysroot import Sysroot
from tests.support.waiting import is_alive, number_in, until

FIRST_ATTEMPT_WAITS = "test $CUE_ATTEMPT = 1 || exit 0; " + gated("exit 1")


def states(studio):
    return [gpu.state for gpu in studio.farm.gpus()]


def test_a_serious_xid_quarantines_one_card_until_a_wrangler_clears_it(studio, make_driver):
    driver = make_driver(2)
    studio.add_agent(driver=driver)
    job = studio.submit(FIRST_ATTEMPT_WAITS, gpus=1, retries=0)
    pid = number_in(studio.folder / "pid.1")
    driver.xids.append((0, 48))
    driver.apply()
    assert (job.wait(60).state, job.frames()[0].gpu_indices) == ("succeeded", (1,))
    assert (is_alive(pid), states(studio)) == (False, ["quarantined", "ok"])
    assert "GPU 0 of a is quarantined: Xid 48" in studio.cli("gpus").stderr

    assert "is now locked" in studio.cli("gpu", "lock", driver.cards[1].uuid).stderr
    waiting = studio.submit(["true"], gpus=1)
    assert "locked or quarantined" in waiting.why()[0].reason
    assert "is now ok" in studio.cli("gpu", "clear", "a", "0").stderr
    assert (waiting.wait(60).state, waiting.frames()[0].gpu_indices) == ("succeeded", (0,))
    assert "no GPU 2 on 'a'" in studio.cli("gpu", "unlock", "a", "2", status=1).stderr


def test_a_frame_that_crashes_with_its_card_before_the_next_reading_spends_no_retry(
    studio, make_driver
):
    driver = make_driver(2)
    studio.add_agent("a", "--report-interval", "15", driver=driver)
    job = studio.submit(FIRST_ATTEMPT_WAITS, gpus=1, retries=0)
    pid = number_in(studio.folder / "pid.1")
    driver.cards[0].failures = {"any": nvml.GPU_LOST}
    driver.apply()
    psutil.Process(pid).kill()
    assert (job.wait(60).state, sorted(states(studio))) == ("succeeded", ["ok", "quarantined"])
    studio.farm.gpu(driver.cards[0].uuid).clear()
    assert sorted(states(studio)) == ["missing", "ok"]


def test_frames_are_flagged_for_the_wrong_card_and_for_an_unused_one(studio, make_driver):
    driver = make_driver(3)
    studio.add_agent(driver=driver)
    job = studio.submit(gated(), frames="1-3", gpus=1)
    good, astray, _ = (number_in(studio.folder / f"pid.{n}") for n in (1, 2, 3))
    for mib in (100, 200, 300):  # each is a sample
        driver.cards[0].compute, driver.cards[0].graphics = {good: mib}, {astray: 50}
        driver.cards[1].compute = {astray: None}
        driver.apply()
        until(lambda mib=mib: job.frames()[0].max_gpu_memory_mib == mib)
    assert [frame.flags for frame in job.frames()] == [(), ("unbooked_gpu",), ()]
    (studio.folder / "open").touch()
    job.wait(60)
    assert [f["flags"] for f in studio.json("frames", job.id)] == [
        [],
        ["unbooked_gpu"],
        ["unused_gpu"],
    ]
    assert "never used its GPU" in studio.cli("frames", job.id).stdout


def test_a_frame_gets_linked_cards_with_the_cpus_and_the_nic_near_them(
    studio, make_driver, tmp_path
):
    driver, root = make_driver(4), Sysroot(tmp_path / "root")
    cpus = [cpu for cpu in machine.usable_cpus() if cpu < 63]
    for index, card in enumerate(driver.cards):
        card.more["cpus"] = 1 << cpus[-(index % 2)]
        root.add_card(16 + index, numa=index % 2)
    driver.wire(lambda a, b: nvml.NUMA_NODE if a % 2 == b % 2 else nvml.SYSTEM, nvlinks=[(1, 3)])
    for numa, name in enumerate(["mlx5_0", "mlx5_1", "storage"]):
        root.add_nic(name, 64 + numa, numa=min(numa, 1))
    options = ["--cores", str(len(cpus)), "--rdma-nics", "mlx5_*", *root.option]
    studio.add_agent("a", *options, driver=driver)
    report = "echo $CUE_GPU_CORES $CUE_RDMA_NICS $(grep Cpus_allowed_list /proc/self/status)"
    assert studio.run(report, gpus=2, cores=1)[1] == [f"1,3 mlx5_1 Cpus_allowed_list: {cpus[-1]}"]


def test_mig_instances_and_another_vendors_cards_are_pinned_each_in_their_way(studio, make_driver):
    driver = make_driver(1)
    driver.cards[0].instances = [nvml.Card("MIG-a", "1g", 9728), nvml.Card("MIG-b", "3g", 40192)]
    driver.apply()
    studio.add_agent("a", driver=driver)
    studio.add_agent(
        "b",
        "--gpus",
        "W7900:8G,MI300:192G",
        "--gpu-variable",
        "HIP_VISIBLE_DEVICES",
        "--tags",
        "amd",
    )
    show = 'echo "$CUDA_VISIBLE_DEVICES;$HIP_VISIBLE_DEVICES"'
    assert studio.run(show, gpu_memory="20G")[1] == ["MIG-b;"]
    assert studio.run(show, gpu_memory="100G")[1] == [";1"]
    assert studio.run(show, tags="amd")[1] == [";-1"]
    assert "MIG-a, MIG-b" in studio.cli("gpu", "lock", "a", "0", status=1).stderr


@as_root
@pytest.mark.parametrize("controller", ["", "devices"], ids=["cgroup v2", "cgroup v1"])
def test_a_frame_cannot_open_another_cards_device_files(studio, make_driver, tmp_path, controller):
    root = Sysroot(tmp_path / "root")
    try:
        for name, minor in [
            ("nvidia0", 7),
            ("nvidia1", 8),
            ("dri/renderD129", 9),
            ("nvidiactl", 5),
        ]:
            root.add_node(name, minor)
        (root.path / "dev/nvidia0").open().close()
    except PermissionError:
        pytest.skip("device files cannot be made here")
    if not ((parent := own_cgroup(controller)) and os.access(parent, os.W_OK)):
        pytest.skip("this machine lacks that kind of cgroup")
    root.add_card(16)
    root.add_card(17, render_node="renderD129")
    options = ["--deny-other-gpus", *root.option, *(["--no-cgroups"] if controller else [])]
    studio.add_agent("a", *options, driver=make_driver(2))
    try_each = "for f in nvidia* dri/*; do head -c1 $f >/dev/null 2>&1 && echo $f; done; true"

    def can_open(gpus):
        return " ".join(studio.run(try_each, cwd=root.path / "dev", gpus=gpus)[1])

    assert can_open(0) == "nvidiactl"
    assert can_open(1) == "nvidia0 nvidiactl"
    assert can_open(2) == "nvidia0 nvidia1 nvidiactl dri/renderD129"
    cgroups = studio.run(["cat", "/proc/self/cgroup"])[1]
    [line] = (line for line in cgroups if "cuefarm-" in line)
    assert line.split(":")[1] == controller
    assert not (parent / line.rpartition("/")[2]).exists()


@as_root
def test_a_frame_is_denied_the_other_mig_instances_of_its_card(studio, make_driver, tmp_path):
    root, driver = Sysroot(tmp_path / "root"), make_driver(1)
    minors = {"gi1": 3, "gi1/ci0": 5, "gi1/ci1": 7, "gi2": 8, "gi2/ci0": 9}
    try:
        for minor in minors.values():
            root.add_node(f"nvidia-caps/nvidia-cap{minor}", minor)
        (root.path / "dev/nvidia-caps/nvidia-cap5").open().close()
    except PermissionError:
        pytest.skip("device files cannot be made here")
    table = "\n".join(f"gpu0/{name}/access {minor}" for name, minor in minors.items())
    root.write("proc/driver/nvidia-caps/mig-minors", f"config 1\nmonitor 2\n{table}")
    driver.cards[0].instances = [
        nvml.Card(f"MIG-{gi}{ci}", f"{gi}.{ci}", more={"gpu_instance": gi, "compute_instance": ci})
        for gi, ci in [(1, 0), (1, 1), (2, 0)]
    ]
    driver.apply()
    studio.add_agent("a", "--deny-other-gpus", *root.option, driver=driver)
    try_each = "for n in 3 5 7 8 9; do head -c1 nvidia-cap$n >out 2>&1 && echo $n; done; true"

    def can_open(model):
        folder = root.path / "dev/nvidia-caps"
        return studio.run(try_each, cwd=folder, gpu_model=model)[1]

    assert (can_open("1.1"), can_open("2.0")) == (["3", "7"], ["8", "9"])


def corrupt(path):
    path.write_bytes(b"garbage")


@pytest.mark.parametrize("damaged", ["agent/spool/*", "agent.id"])
def test_corrupt_state_stops_the_agent_unless_it_may_rebuild_around_a_live_frame(studio, damaged):
    agent = studio.add_agent("a", "--gpus", "RTX:24G")
    job = studio.submit(gated(), frames="1-2", gpus=1)
    pid = number_in(studio.folder / "pid.1")
    agent.kill()
    corrupt(path := next(agent.data.glob(damaged)))
    agent.start()
    assert agent.process.wait(60) == 1
    assert f"the checksum of {path} fails" in agent.output()
    assert "--skip-corrupt-state" in agent.output()

    agent.arguments.append("--skip-corrupt-state")
    agent.start()
    until(lambda: agent.output().count("Joined") == 2)
    assert (is_alive(pid), [f.state for f in job.frames()]) == (True, ["running", "waiting"])
    assert [kept.read_bytes() for kept in agent.data.glob("corrupt/*")] == [b"garbage"]
    (studio.folder / "open").touch()
    assert (job.wait(60).state, [f.attempts for f in job.frames()]) == ("succeeded", [1, 1])


@pytest.mark.parametrize("damage", [corrupt, os.unlink])
def test_with_keeper_and_spool_both_gone_a_card_is_still_not_booked_twice(studio, damage):
    agent = studio.add_agent("a", "--gpus", "RTX:24G", "--no-cgroups", "--skip-corrupt-state")
    job = studio.submit(["flock", "-n", "card", "sh", "-c", FIRST_ATTEMPT_WAITS], gpus=1, retries=0)
    pid = number_in(studio.folder / "pid.1")
    agent.kill()
    agent.keeper().kill()
    damage(next(agent.data.glob("agent/spool/*")))
    agent.start()
    assert (job.wait(60).state, is_alive(pid)) == ("succeeded", False)

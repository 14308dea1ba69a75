"""What a host offers, as `cuefarm doctor` tells it. The agent uses the same survey."""

import json
import os

import pytest

from rqd_py.gpus.monitor import Device
from rqd_py.gpus.sysfs import Sysfs
from tests.support import nvml
from tests.support.studio import run_cli
from tests.support.sysroot import Sysroot


@pytest.fixture
def root(tmp_path):
    return Sysroot(tmp_path / "root")


@pytest.fixture
def driver(make_driver):
    return make_driver(3)


@pytest.fixture
def doctor(driver, root, tmp_path):
    def examine(*options, status=0, **env):
        driver.apply()
        env |= driver.env | {"PATH": os.defpath, "CUEFARM_CONFIG": str(tmp_path / "none")}
        options = ["--json", "--data", tmp_path, *root.option, *options]
        findings = json.loads(run_cli("doctor", *options, status=status, env=env).stdout)
        return {finding["subject"]: finding["detail"] for finding in findings}

    return examine


def offered(findings):
    return [name for name, detail in findings.items() if "24G, GPU-" in detail]


def test_each_missing_card_has_its_cause(doctor, driver, root):
    driver.cards[0].failures = {"any": nvml.GPU_LOST}
    driver.cards[1].instances = []
    root.add_card(99, driver="vfio-pci")
    findings = doctor("--rdma-nics", "mlx5_*", status=1)
    assert offered(findings) == ["GPU 2"]
    assert "fell off the bus" in findings["GPU 0"]
    assert "MIG is on, and it has no instance" in findings["GPU 1"]
    assert "the vfio-pci driver has it" in findings["0000:63:00.0"]
    assert "nothing in /sys/class/infiniband" in findings["RDMA"]
    assert findings["Shares"].startswith("booked only")


def test_a_missing_driver_is_a_problem_only_where_there_is_a_card(doctor, driver, root):
    driver.failures = {"init": nvml.DRIVER_NOT_LOADED}
    assert "no card on the bus" in doctor()["GPUs"]
    root.add_card(16, driver="nouveau")
    assert "modprobe" in doctor(status=1)["Driver"]


def test_in_slurm_only_the_allocation_is_offered(doctor):
    job = {"SLURM_JOB_ID": "7", "SLURM_CPUS_ON_NODE": "1", "SLURM_MEM_PER_CPU": "512"}
    findings = doctor(**job, CUDA_VISIBLE_DEVICES="2,GPU-00000000")
    assert (findings["Cores"][:2], findings["Memory"]) == (
        "1,",
        "512M, going by its Slurm allocation",
    )
    assert offered(findings) == ["GPU 0", "GPU 2"]
    assert "was given only '2,GPU-00000000'" in findings["GPU 1"]
    assert offered(doctor(**job)) == offered(doctor(CUDA_VISIBLE_DEVICES="")) == []


def test_numbers_count_only_the_cards_that_a_confined_agent_may_open(doctor, driver):
    driver.cards[0].failures = driver.cards[2].failures = {"handle": nvml.NO_PERMISSION}
    assert offered(doctor(CUDA_VISIBLE_DEVICES="0", status=1)) == ["GPU 1"]


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/agent",
            "sys/fs/cgroup/pod/agent/cpu.max": "max 100000",
            "sys/fs/cgroup/pod/cpu.max": "50000 100000",
            "sys/fs/cgroup/pod/agent/memory.max": 1 << 30,
            "sys/fs/cgroup/pod/memory.max": "max",
        },
        {
            "proc/self/cgroup": "3:memory:/docker/1\n2:cpu,cpuacct:/docker/1",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": 50000,
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 1 << 30,
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_in_a_container_only_its_limits_are_offered(doctor, root, files):
    for name, text in files.items():
        root.write(name, text)
    findings = doctor()
    assert findings["Cores"] == "0.5, going by its cgroup's CPU quota"
    assert findings["Memory"] == "1G, going by its cgroup's memory limit"


def test_four_of_eight_cards_bring_two_of_four_nics(root):
    for index in range(8):
        root.add_card(index, bridge=index // 2 if index < 4 else "flat", numa=index // 4)
    for index, bridge in enumerate([1, 0, "other", "other"]):
        root.add_nic(f"n{index}", 64 + index, bridge=bridge, numa=index // 2)
    devices = [Device(str(index), index, [], f"0000:{index:02x}:00.0") for index in range(8)]
    nearest = Sysfs(root.path).nearest_nics(devices, ["n0", "n1", "n2", "n3"])
    assert " ".join("+".join(nearest[each.uuid]) for each in devices) == "n1 n1 n0 n0 n2 n2 n3 n3"


def test_a_corrupt_identity_is_a_problem(doctor, tmp_path):
    (tmp_path / "agent.id").write_text("garbage")
    assert "--skip-corrupt-state" in doctor(status=1)["State"]


def test_slurm_can_give_memory_by_the_card_and_another_vendors_cards(doctor):
    job = {"SLURM_JOB_ID": "7", "SLURM_MEM_PER_GPU": "512", "SLURM_GPUS_ON_NODE": "1"}
    options = ["--gpus", "MI300:192G*3", "--gpu-variable", "HIP_VISIBLE_DEVICES"]
    findings = doctor(*options, **job, ROCR_VISIBLE_DEVICES="2")
    assert [name for name, detail in findings.items() if "declared" in detail] == ["GPU 2"]
    assert findings["Memory"].startswith("512M")

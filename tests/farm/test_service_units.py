"""What the systemd units must say for the farm to work as documented."""

from pathlib import Path

DEPLOY = Path(__file__).parents[2] / "deploy"


def values(unit, key):
    lines = (DEPLOY / f"cuefarm-{unit}.service").read_text().splitlines()
    return [line.removeprefix(f"{key}=") for line in lines if line.startswith(f"{key}=")]


def test_the_servers_home_is_a_folder_that_its_sandbox_lets_libpq_read():
    [state] = values("server", "StateDirectory")
    assert f"HOME=/var/lib/{state}" in values("server", "Environment")


def test_frames_may_lock_as_much_memory_as_rdma_needs():
    assert values("agent", "LimitMEMLOCK") == ["infinity"]

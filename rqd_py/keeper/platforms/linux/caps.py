"""Caps one frame's GPU memory, with the driver's limit for its cgroup or an MPS daemon of its own.

The frame's first process sets both up before its exec, so the keeper never waits for the driver.
The daemon is thus one of the frame's processes: it outlives an agent, and whatever ends the frame
ends it too.
"""

import ctypes
import os
import shutil
import time
from collections.abc import Collection, Mapping

from rqd_py.keeper.mps_control import PIPE_VARIABLE, PROGRAM
from rqd_py.keeper.platforms.linux.cgroups import Cgroup

SETUP_SECONDS = 30.0
"""How long either may take. Without persistence mode, the driver takes seconds to start."""

_TRIAL_MIB = 256
_ERRORS = {3: "the driver does not support it", 4: "it needs root", 17: "the cgroup is unusable"}


class _Limits(ctypes.Structure):
    """NVML's nvmlSetMemoryLimits_v1_t."""

    _fields_ = (("cgroup", ctypes.c_char_p), ("soft", ctypes.c_uint64), ("hard", ctypes.c_uint64))


def limit_cgroup(cgroup: Cgroup, mib_by_card: Mapping[str, int]) -> str | None:
    """Has the driver hold a cgroup to so much memory on each card, and returns any trouble.

    The soft limit stays 0, so no reservation has to be undone before the cgroup is removed.
    """
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        set_limits = nvml.nvmlDeviceSetMemoryLimits_v1
    except (OSError, AttributeError):
        return "it needs driver r615 or later"
    code, card = nvml.nvmlInit_v2(), ctypes.c_void_p()
    for uuid, mib in mib_by_card.items():
        limits = _Limits(os.fsencode(cgroup.path), 0, mib << 20)
        if mib and not code:
            code = nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(card))
            code = code or set_limits(card, ctypes.byref(limits))
    nvml.nvmlShutdown()
    return _ERRORS.get(code, f"NVML gave error {code}") if code else None


def try_cgroup_limits(uuids: Collection[str]) -> str | None:
    """Limits an empty cgroup on these cards, and returns why that cannot be done, if it cannot."""
    if not (cgroup := Cgroup.create(f"cuefarm-limits-{os.getpid()}")):
        return "this user cannot make a cgroup of version 2"
    try:
        return limit_cgroup(cgroup, dict.fromkeys(uuids, _TRIAL_MIB))
    finally:
        cgroup.remove()


def new_mps_folder() -> str:
    """Returns a path for a daemon's pipes and logs. It must be short, and on a local disk."""
    return f"/tmp/cuefarm-mps-{os.urandom(6).hex()}"


def start_daemon(env: Mapping[str, str]) -> str | None:
    """Starts an MPS daemon for the frame with this environment, and returns any trouble.

    The daemon takes the frame's cards and caps from it, so the frame cannot loosen them.
    """
    if not (program := shutil.which(PROGRAM)):
        return f"{PROGRAM} is not on the agent's PATH"
    folder = env[PIPE_VARIABLE]
    path = f"{os.path.dirname(program)}:{os.defpath}"  # where it finds its server
    own = {**env, "CUDA_MPS_LOG_DIRECTORY": folder, "PATH": path}
    status = os.waitpid(os.posix_spawn(program, [program, "-d"], own), 0)[1]
    if code := os.waitstatus_to_exitcode(status):
        return f"{PROGRAM} exited with code {code}"
    # A program that started before the daemon would go around it.
    while not os.path.exists(f"{folder}/{PROGRAM}.pid"):
        time.sleep(0.005)
    return None

"""Finds whether a CUDA MPS daemon runs on this host, and for whom."""

import os
import pwd
from pathlib import Path

from cuefarm.model.agent_messages import Mps

_PROGRAM = "nvidia-cuda-mps-control"
_NAME_LENGTH = 15  # of a process's name in /proc


def find_mps() -> Mps | None:
    """Returns this host's MPS daemon, or None if there is none that this agent's frames can use."""
    folder = Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY") or "/tmp/nvidia-mps").absolute()
    try:
        process = Path("/proc", str(int((folder / f"{_PROGRAM}.pid").read_text())))
        name, owner = (process / "comm").read_text().strip(), process.stat().st_uid
        # Root's daemon serves anyone, a user at a time. Any other serves only its owner.
        user = pwd.getpwuid(owner).pw_name if owner else None
    except (OSError, ValueError, KeyError):
        return None
    one_user = os.geteuid() != 0
    if name != _PROGRAM[:_NAME_LENGTH] or (one_user and owner not in (0, os.geteuid())):
        return None
    return Mps(str(folder), user, one_user)

"""How an agent was told to run."""

from dataclasses import dataclass
from pathlib import Path

from cuefarm.model.agent_messages import CardOffer
from rqd_py.owner import Hours


@dataclass(frozen=True, slots=True)
class Settings:
    """The agent's options, parsed and checked."""

    data: Path
    name: str
    millicores: int | None
    """The cores to offer. None, here and for memory and cards, means whatever the machine has."""
    memory_mib: int | None
    cards: tuple[CardOffer, ...] | None
    tags: tuple[str, ...]
    allow_root: bool
    pass_env: tuple[str, ...]
    thread_env: tuple[str, ...]
    umask: int | None
    frame_tmp: Path | None
    log_root: Path
    log_limit_mib: int
    kill_grace_seconds: float
    report_seconds: float
    use_cgroups: bool
    pool: str
    gpu_variable: str
    rdma_nics: tuple[str, ...]
    serious_xids: tuple[int, ...]
    deny_other_gpus: bool
    cap_gpu_memory: bool
    skip_corrupt_state: bool
    owner_hours: tuple[Hours, ...]
    owner_idle_seconds: int | None
    owner_gpus: tuple[int, ...]
    park_for_owner: bool
    exit_when_idle_seconds: int | None
    path_map: dict[str, str]
    sysroot: Path
    """Where /sys, /dev and the machine's figures in /proc are read from."""
    picture_seconds: int
    picture_memory_mib: int
    """Both are limits for the check of one picture."""

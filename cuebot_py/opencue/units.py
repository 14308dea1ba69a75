"""OpenCue's units and names, where they are not the native ones."""

import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime

from cuefarm.errors import NotFound
from cuefarm.model.agent_messages import DEFAULT_POOL

FACILITY = "local"
_DEFAULT_ALLOCATION = "general"
_KIB_PER_MIB = 1024
_NAMESPACE = uuid.UUID("6f7c1f0e-52a4-4c59-9d0c-8e1b7a3d2c41")


def kib(mib: int | None) -> int:
    return (mib or 0) * _KIB_PER_MIB


def size_of(kib: int) -> str | None:
    """Returns a size in KiB as an edit takes it."""
    return f"{-(-kib // _KIB_PER_MIB)}M" if kib else None


def epoch(moment: datetime | None) -> int:
    return int(moment.timestamp()) if moment else 0


def frame_counts(frames: Mapping[str, int]) -> dict[str, int]:
    """Returns a job's or a layer's counts in OpenCue's states.

    A held frame's attempt is still open, so it counts as running.
    """
    counts = {f"{state}_frames": count for state, count in frames.items() if state != "held"}
    return counts | {
        "running_frames": frames["running"] + frames["held"],
        "pending_frames": frames["waiting"] + frames["depend"],
        "total_frames": sum(frames.values()),
    }


def resource(host: str, cores: float, gpus: int) -> str:
    return f"{host}/{cores:.2f}/{gpus}"


def allocation_tag(pool: str) -> str:
    return _DEFAULT_ALLOCATION if pool == DEFAULT_POOL else pool


def allocation_name(pool: str) -> str:
    return f"{FACILITY}.{allocation_tag(pool)}"


def id_of(kind: str, name: str) -> str:
    """Makes up a lasting id for what has only a name here."""
    return str(uuid.uuid5(_NAMESPACE, f"{kind}/{name}"))


def name_with(kind: str, id: str, names: Iterable[str]) -> str:
    for name in names:
        if id_of(kind, name) == id:
            return name
    raise NotFound(f"No {kind} has the id {id[:60]!r}.")

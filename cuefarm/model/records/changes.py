"""What a watch of the farm, or of one job, yields."""

from dataclasses import dataclass, field

from cuefarm.model.records.frames import FrameInfo
from cuefarm.model.records.hosts import (
    GpuInfo,
    GpuReading,
    HostInfo,
)
from cuefarm.model.records.jobs import (
    JobInfo,
    LayerInfo,
)
from cuefarm.model.records.reports import HistoryEntry
from cuefarm.model.tasks import Tasks


@dataclass(frozen=True, slots=True)
class Changes:
    """The present state of whatever has changed on the farm since the watch last yielded."""

    snapshot: bool
    """It has every unfinished job, host and card, and replaces all that came before."""
    jobs: tuple[JobInfo, ...]
    hosts: tuple[HostInfo, ...]
    gpus: tuple[GpuInfo, ...]
    history: tuple[HistoryEntry, ...]
    last_entry: int
    """The number of the newest history entry so far."""
    readings: tuple[GpuReading, ...] = ()


@dataclass(frozen=True, slots=True)
class FramesInState:
    """The frames of one layer that are in one state."""

    layer: str
    state: str
    frames: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class JobChanges:
    """The present state of whatever changed in one job."""

    snapshot: bool
    """It has every layer and every frame's state, and replaces all that came before."""
    job: JobInfo
    layers: tuple[LayerInfo, ...]
    states: tuple[FramesInState, ...]
    frames: tuple[FrameInfo, ...]
    """The figures of frames that have run. After a snapshot they come a few at a time."""
    tasks: dict[str, Tasks] = field(default_factory=dict)
    """In a snapshot, the parameters of each layer whose frames have any. Its numbers ascend."""

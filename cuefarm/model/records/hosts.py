"""Records of hosts and their cards."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, slots=True)
class HostInfo:
    """A host, with what it offers and how much of that is booked."""

    name: str
    pool: str
    state: str
    locked: bool
    draining: bool
    """Locked, with frames still on it, even if they are parked."""
    fault: str | None
    """Why it is quarantined."""
    reclaimed: str | None
    """Why its owner has it, or some of its cards."""
    cores: float
    cores_booked: float
    memory_mib: int
    memory_booked_mib: int
    gpus: int
    gpus_booked: float
    tags: tuple[str, ...]
    frames: int = 0
    """How many run or are parked on it."""
    agent_tags: tuple[str, ...] = ()
    """Those of `tags` that its agent gives, which no setting removes."""
    loan: str | None = None
    """For a borrowed host: `starting`, `joined` or `stopping`. In the first and the last its state
    is `down`, and while it is starting its figures are those that its provider states."""
    loan_trouble: str | None = None
    """Why it could not be stopped, so that it may still be running."""
    os: str | None = None
    """`linux` or `windows`. An older server does not say."""


def shown_state(host: HostInfo) -> str:
    """Returns a host's state for people, to whom one that is on its way is not down."""
    return host.loan if host.loan and host.state == "down" else host.state


def loan_note(host: HostInfo) -> str | None:
    if host.loan_trouble:
        return f"it may still be running, since {host.loan_trouble}"
    notes = {"starting": "on its way from its pool's provider", "stopping": "being given back"}
    return host.loan and notes.get(host.loan, "borrowed")


@dataclass(frozen=True, slots=True)
class GpuFrame:
    """A running frame, and what it has booked of one card."""

    job_id: str
    job: str
    layer: str
    frame: int
    share: float
    memory_mib: int
    started_at: datetime
    parameters: dict[str, str] = field(default_factory=dict)
    capped: bool = False
    """Whether it is held to that memory."""


@dataclass(frozen=True, slots=True)
class GpuReading:
    """One card's figures at one moment."""

    uuid: str
    at: datetime
    utilization: int | None
    memory_used_mib: int | None
    temperature_c: int | None
    power_w: int | None
    memory_unbooked_mib: int | None


@dataclass(frozen=True, slots=True)
class GpuInfo:
    """A card, with its bookings, its latest reading and the frames on it."""

    host: str
    index: int
    uuid: str
    model: str
    state: str
    declared: bool
    """Stated with `cuefarm agent --gpus`, and so not measured."""
    mig: bool
    locked: bool
    fault: str | None
    """Why it is quarantined."""
    nics: tuple[str, ...]
    tenants: int
    sharing: str | None
    """`exclusive`; `enforced`, if every tenant is capped; `booked`, if not; None while idle."""
    share_booked: float
    memory_mib: int | None
    memory_booked_mib: int
    memory_used_mib: int | None
    utilization: int | None
    temperature_c: int | None
    power_w: int | None
    memory_unbooked_mib: int | None
    """In use outside any booking, as by an artist's viewport, and so not bookable."""
    load: int | None
    """The utilisation that placement assumes, in percent. Work that was just placed counts."""
    load_source: str | None
    """`nvml`, `prometheus` or `bookings`."""
    frames: tuple[GpuFrame, ...] = ()
    """Its tenants."""
    intruders: tuple[GpuFrame, ...] = ()
    """Frames that are using it without having booked it."""
    cap_method: str | None = None
    """What caps shares on its host: `cgroup`, `private-mps` or `site-mps`."""

"""Records of what wranglers and admins set up: pools, services, shows, limits and tokens."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class PoolInfo:
    """A set of hosts, and how frames are placed on them."""

    name: str
    policy: str = "pack"
    card_policy: str = "pack"
    compute: str = "fixed-share"
    max_tenants: int = 16
    slices: int | None = None
    card_memory_mib: int | None = None
    target_load: int = 40
    risk_margin: float = 1.0
    prometheus: str | None = None
    preempt: bool = False
    preempt_by: str | None = None
    """`stop` or `park`, if it preempts."""


@dataclass(frozen=True, slots=True)
class ServiceInfo:
    """A named set of resources that layers can ask for."""

    name: str
    cores: float | None
    memory_mib: int | None
    gpus: int
    gpu_share: float | None
    """0 where it shares by memory alone."""
    gpu_memory_mib: int | None
    gpu_models: tuple[str, ...]
    gpu_link: str | None
    tags: tuple[str, ...]
    gpu_share_auto: bool = False
    wrapper: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ShowInfo:
    """A show in one pool: what it is guaranteed there, its ceiling, and what it has booked."""

    name: str
    pool: str
    cores: float
    gpus: float
    max_cores: float | None
    max_gpus: float | None
    cores_booked: float
    gpus_booked: float


@dataclass(frozen=True, slots=True)
class LimitInfo:
    """A number of seats, such as licences, that frames or hosts take."""

    name: str
    seats: int
    per: str = "frame"
    seats_used: int = 0
    seats_free: int | None = None
    """What the server's `--free-seats` command last said, if the limit has one."""
    seats_usable: int | None = None
    """With such a command, how many of `seats` the farm may have now."""
    trouble: str | None = None
    """Why the command has given no number, so that no new seat is taken."""


@dataclass(frozen=True, slots=True)
class FarmSettings:
    """The settings of the whole farm."""

    new_shows: bool = True
    reserve_after_seconds: int = 600
    webhook: str | None = None
    """Clients get only its server's name."""
    lost_after_seconds: int = 300
    mass_silence: int = 33
    """Requeueing pauses while more than this percentage of the hosts are silent with frames."""
    retention_seconds: int | None = None
    artist_priority: int | None = None
    """The highest that an artist may give. While it is set, rush and minimums are refused too."""


@dataclass(frozen=True, slots=True)
class TokenInfo:
    """A token's name, role and bounds. The token itself is never stored."""

    name: str
    role: str
    user: str | None
    """The login that it acts as. None for an admin's, which acts as whoever holds it."""
    host: str | None
    """A pattern: the hosts that an agent may join as, or that an artist may take back."""
    created_at: datetime
    revoked_at: datetime | None = None
    pool: str | None = None
    """The pool that an agent's hosts are in, whatever they ask for."""

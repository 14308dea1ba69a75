"""How a server was told to run."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Settings:
    """The options that `cuefarm server` was started with."""

    data: Path
    listen: str
    database: str | None = field(repr=False)
    advertise: str | None
    plaintext: bool
    tls_cert: Path | None
    tls_key: Path | None
    tls_ca: Path | None
    http: str | None
    http_url: str | None
    metrics: str | None
    opencue: str | None
    opencue_role: str
    opencue_allow: tuple[str, ...]
    opencue_rqd_logs: Path | None
    opencue_rqd_port: int
    policy: Path | None
    providers: Path | None
    free_seats: tuple[str, ...]
    free_seats_every: str
    max_rate: int
    max_watchers: int

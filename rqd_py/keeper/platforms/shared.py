"""The values that both systems hand to the rest of the agent."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol


class Feature(StrEnum):
    """What one system has and the other may lack. `cuefarm doctor` shows the values."""

    CAPS = "Caps"
    GPU_PARKING = "Parking"
    GPU_TRIAL = "--gpu-trial"
    OPENJD = "Templates"
    FILE_MODES = "--umask"
    DENYING_GPUS = "--deny-other-gpus"
    RDMA = "--rdma-nics"


class Account(NamedTuple):
    """The account that a frame runs as."""

    env: dict[str, str]
    uid: int | None = None
    """None if the agent runs every frame as itself."""
    gids: Sequence[int] = ()
    """The groups to change to, the primary one first. There are none unless the user changes."""


class Exit(NamedTuple):
    """A process of a frame that has ended, and what it used."""

    pid: int
    code: int
    cpu_seconds: float
    peak_bytes: int


class Service(Protocol):
    """The agent as a service of the system. Its errors are OSErrors with a cause and a remedy."""

    folder: Path
    """Where its settings are."""

    def check_path(self, path: str) -> None:
        """Refuses a path that a service would not see."""

    def is_root(self, account: str) -> bool:
        """Returns whether an account is the system's own."""

    def needs_password(self, account: str) -> bool: ...

    def prepare(self, account: str | None, data: Path) -> None:
        """Makes its folders, and only then stops the service if it runs."""

    def start(self, account: str | None, password: str | None, data: Path, idle: bool) -> str:
        """Installs and starts it, and returns its account. `idle` says that it needs OwnerInput."""

    def remove(self) -> None: ...

"""Reads how much memory the host has left, and the limits of this process's cgroups.

Each function takes the root below which /proc and /sys are found.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

SHORT = 0.05
"""With less than this part of its memory available, a host is short of it."""

_CGROUP_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
"""For versions 2 and 1: the limit, the use, and the prefix of the figures in memory.stat."""


def spare_mib(root: Path) -> int | None:
    """Returns how much more can be used before the host runs short, or None if that is unknown."""
    pools = [*_cgroup_pools(root)]
    available, total = (figure(root / "proc/meminfo", f"Mem{k}:") for k in ("Available", "Total"))
    if total:
        pools.append((available << 10, total << 10))
    return min((max(int(left - whole * SHORT), 0) >> 20 for left, whole in pools), default=None)


def figure(path: Path, name: str) -> int:
    """Returns the number that follows a name in one of the kernel's lists, or else 0."""
    try:
        found = re.search(rf"^{name}\s+(\d+)", path.read_text(), re.M)
    except OSError:
        return 0
    return int(found[1]) if found else 0


def cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yields this process's cgroup and each above it, since any of them can set the limit."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = root / "sys/fs/cgroup" / (controllers and controller)
                own = Path(path.lstrip("/"))
                yield from (top / part for part in (own, *own.parents))


def numbers(path: Path) -> list[int]:
    """Reads the numbers in a cgroup's file. There are none for no limit, which is "max" or -1."""
    try:
        words = path.read_text().split()
    except OSError:
        return []
    return list(map(int, words)) if all(map(str.isdecimal, words)) else []


def _cgroup_pools(root: Path) -> Iterator[tuple[int, int]]:
    """Yields the bytes that are available under each cgroup's limit, and that limit."""
    for folder in cgroups(root, "memory"):
        for limit_file, use_file, prefix in _CGROUP_FILES:
            for limit in numbers(folder / limit_file):
                names = (f"{prefix}{kind}_file" for kind in ("active", "inactive"))
                cache = sum(figure(folder / "memory.stat", name) for name in names)
                yield limit - sum(numbers(folder / use_file)) + cache, limit

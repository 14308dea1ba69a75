"""Reads what Linux knows of the cards and NVML does not: near NICs, device files, hidden cards."""

import fnmatch
import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from rqd_py.gpus.monitor import Device

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


class Sysfs:
    """Reads /sys and /dev below a root, which tests replace."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._pci = root / "sys/bus/pci/devices"

    def nics(self, patterns: Collection[str]) -> list[str]:
        names = (path.name for path in self._root.glob("sys/class/infiniband/*"))
        return sorted(n for n in names if any(fnmatch.fnmatchcase(n, each) for each in patterns))

    def nearest_nics(
        self, devices: Sequence[Device], nics: Sequence[str]
    ) -> dict[str, tuple[str, ...]]:
        """Returns each card's nearest NICs, by its UUID.

        Cards that are equally near the same NICs divide them up.
        """
        groups = defaultdict(list)
        for device in devices:
            if device.bus_id and nics:
                nearness = {nic: self._nearness(device.bus_id, nic) for nic in nics}
                nearest = tuple(nic for nic in nics if nearness[nic] == max(nearness.values()))
                groups[nearest].append(device.uuid)
        return {
            uuid: _portion(nearest, position, len(uuids))
            for nearest, uuids in groups.items()
            for position, uuid in enumerate(uuids)
        }

    def other_cards_files(
        self, own: Collection[Device], booked: Collection[str]
    ) -> list[list[int]]:
        """Returns the major and minor numbers of the device files of all other NVIDIA cards.

        They include the files of the MIG instances on its own cards whose UUIDs are not booked.
        """
        spared = {f"nvidia{device.minor}" for device in own}
        names = (path.name for path in self._root.glob("dev/nvidia[0-9]*"))
        files = [name for name in names if re.fullmatch(r"nvidia\d+", name) and name not in spared]
        for bus_id in self.nvidia_cards().keys() - {device.bus_id for device in own}:
            files += [f"dri/{path.name}" for path in self._pci.glob(f"{bus_id}/drm/*")]
        files += self._other_instances_files(own, booked)
        numbers = []
        for name in sorted(files):
            with suppress(OSError):
                if stat.S_ISCHR((status := (self._root / "dev" / name).stat()).st_mode):
                    numbers.append([os.major(status.st_rdev), os.minor(status.st_rdev)])
        return numbers

    def nvidia_cards(self) -> dict[str, str | None]:
        """Returns the bus id of each NVIDIA card, with the kernel driver that has it."""
        return {
            path.name: (path / "driver").resolve().name if (path / "driver").exists() else None
            for path in sorted(self._pci.glob("*"))
            if _read(path / "vendor") == _NVIDIA
            and _read(path / "class").startswith(_DISPLAY_CLASS)
        }

    def _other_instances_files(self, own: Collection[Device], booked: Collection[str]) -> list[str]:
        """Returns the capability files that guard the other instances, and none that is shared."""
        mine: set[str] = set()
        others: set[str] = set()
        for device in own:
            for uuid, (gpu_instance, compute_instance) in device.instances.items():
                name = f"gpu{device.minor}/gi{gpu_instance}"
                capabilities = f"{name}/access", f"{name}/ci{compute_instance}/access"
                (mine if uuid in booked else others).update(capabilities)
        table = _read(self._root / "proc/driver/nvidia-caps/mig-minors") if others else ""
        minors = dict(re.findall(r"(\S+) +(\d+)", table))
        return [f"nvidia-caps/nvidia-cap{minors[name]}" for name in others - mine if name in minors]

    def _nearness(self, bus_id: str, nic: str) -> tuple[bool, int]:
        """Rates a NIC's nearness to a card: the same NUMA node, then the most shared bridges."""
        card = (self._pci / bus_id).resolve()
        adapter = (self._root / "sys/class/infiniband" / nic / "device").resolve()
        shared = os.path.commonpath([card, adapter])
        return _read(card / "numa_node") == _read(adapter / "numa_node"), shared.count("/")


def _portion(items: tuple[str, ...], position: int, takers: int) -> tuple[str, ...]:
    """Returns one taker's even part of the items. If there are too few, takers share one."""
    start = position * len(items) // takers
    return items[start : max((position + 1) * len(items) // takers, start + 1)]


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""

"""A made-up /sys, /dev and /proc/self/cgroup, for `--sysroot`."""

import os
import stat


class Sysroot:
    def __init__(self, path):
        self.path = path
        self.option = ["--sysroot", str(path)]

    def write(self, name, text):
        (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    def add_card(self, bus, bridge="0", numa=0, driver="nvidia", render_node=None):
        device = self._add_device(bus, bridge, numa)
        self.write(device / "vendor", "0x10de")
        self.write(device / "class", "0x030000")
        self.write(f"sys/bus/pci/drivers/{driver}/bind", "")
        self._link(device / "driver", self.path / "sys/bus/pci/drivers" / driver)
        if render_node:
            self.write(device / "drm" / render_node / "dev", "")

    def add_nic(self, name, bus, bridge="0", numa=0):
        self._link(f"sys/class/infiniband/{name}/device", self._add_device(bus, bridge, numa))

    def add_node(self, name, minor):
        """One of the kernel's harmless memory devices: 5 is zero, 7 full and 8 random."""
        (path := self.path / "dev" / name).parent.mkdir(parents=True, exist_ok=True)
        os.mknod(path, stat.S_IFCHR | 0o666, os.makedev(1, minor))

    def _add_device(self, bus, bridge, numa):
        bus_id = f"0000:{bus:02x}:00.0"
        device = self.path / f"sys/devices/pci0000:0{numa}/bridge{bridge}" / bus_id
        self.write(device / "numa_node", numa)
        self._link(f"sys/bus/pci/devices/{bus_id}", device)
        return device

    def _link(self, name, target):
        (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)

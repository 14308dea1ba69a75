"""A machine of a test's own: mounts and a network that vanish with it. It takes root."""

import functools
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need_program


class Box:
    def __init__(self, *, network=False):
        self._kinds = ["--mount", *["--net"] * network]

    def __enter__(self):
        command = [need_program("unshare"), *self._kinds, "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not self._holder.stdout.readline():
            self.__exit__()
            pytest.skip("this user may not make namespaces")
        self.enter = ["nsenter", *self._kinds, "--target", str(self._holder.pid)]
        return self

    def __exit__(self, *exception):
        self._holder.communicate()

    def run(self, *command):
        subprocess.run([*self.enter, *command], check=True)

    def inside(self, path):
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def mount_disk(self, path, size="1m"):
        path.mkdir(parents=True, exist_ok=True)
        self.run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", path)

    def fill(self, path):
        with pytest.raises(OSError, match="No space"):
            self.inside(path / "ballast").write_bytes(bytes(8 << 20))

    def new_boot_id(self, folder):
        (path := folder / f"boot-{os.urandom(8).hex()}").write_text(path.name)
        self.run("mount", "--bind", path, "/proc/sys/kernel/random/boot_id")

    def plug_in(self):
        """From inside `in_own_network`. The box becomes 198.18.0.2, and has no other way out."""
        _ip("link", "set", "far", "netns", str(self._holder.pid))
        self.run("ip", "address", "add", "198.18.0.2/30", "dev", "far")
        self.run("ip", "link", "set", "far", "up")


def in_own_network(test):
    """Runs it anew, in a pytest whose network has only loopback, and a cable at 198.18.0.1.

    gRPC's threads stay in the network that they began in, so this process cannot go there.
    """

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        if os.environ.get("TEST_HAS_OWN_NETWORK"):
            _ip("link", "add", "near", "type", "veth", "peer", "name", "far")
            _ip("address", "add", "198.18.0.1/30", "dev", "near")
            for device in ("lo", "near"):
                _ip("link", "set", device, "up")
            return test(*arguments, **fixtures)
        with Box(network=True) as box:
            name = f"{inspect.getfile(test)}::{test.__name__}"
            command = [*box.enter, sys.executable, "-m", "pytest", "-p", "no:cacheprovider", name]
            env = os.environ | {"TEST_HAS_OWN_NETWORK": "1"}
            assert subprocess.run(command, env=env).returncode == 0
        return None

    return run


def _ip(*arguments):
    subprocess.run([need_program("ip"), *arguments], check=True)

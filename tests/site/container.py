"""A machine that systemd has booted, with this one's /usr, and Cuefarm in /opt."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil

from tests.support.namespaces import Box
from tests.support.needs import need_program
from tests.support.paths import ROOT
from tests.support.waiting import until

_ACCOUNTS = {"root": 0, "cuefarm": 990, "ann": 1500, "nobody": 65534}
_CGROUPS = Path("/sys/fs/cgroup")
# Its cgroup is a new one below the test's own, in a view that has only version 2. With
# version 1, a container is not told when a unit's last process has gone.
_BOOT = """
mount -t cgroup2 cgroup2 /sys/fs/cgroup && mount -t tmpfs tmpfs /run &&
mkdir "$0" && echo $$ > "$0/cgroup.procs" && SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 exec "$@"
"""


class Container:
    def __init__(self, root):
        self.root = root
        own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        self._cgroup = _CGROUPS / own / f"cuefarm-test-{os.getpid()}"
        self._box = Box()
        self._lay_out()

    def __enter__(self):
        binds = {
            "/usr": "/usr",
            ROOT: "/opt/source",
            sysconfig.get_path("purelib"): "/opt/packages",
        }
        binds |= {"/etc/alternatives": "/etc/alternatives"}
        options = ["--boot", "--quiet", "--register=no", "--keep-unit", "--private-network"]
        options += [
            "--console=pipe",
            "--link-journal=no",
            "--machine=farm",
            "--directory",
            self.root,
        ]
        options += [f"--bind-ro={Path(ours).resolve()}:{its}" for ours, its in binds.items()]
        options += [f"--bind-ro={sys.base_prefix}:/opt/python"]  # since the unit hides any home
        nspawn = [need_program("systemd-nspawn"), *options, "--", "--unit=basic.target"]
        command = [*self._box.__enter__().enter, "sh", "-c", _BOOT, self._cgroup, *nspawn]
        self._nspawn = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        try:
            self._init = until(self._find_init)
            until(
                lambda: self.run("systemctl", "is-active", "basic.target", check=False) == "active"
            )
            self.run("ldconfig", "-X")
        except BaseException:
            self._shut_down()
            raise
        return self

    def __exit__(self, *exception):
        print(self.run("journalctl", "--no-pager", "--lines=40", "--unit=cuefarm-*", check=False))
        self._shut_down()

    def run(self, *command, check=True):
        enter = ["nsenter", "--all", "--target", str(self._init.pid)]
        env = {"PATH": "/opt/cuefarm/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}
        env["CUEFARM_CONFIG"] = "/var/lib/cuefarm/client.toml"
        done = subprocess.run([*enter, *command], env=env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def unit(self, name, key):
        return self.run("systemctl", "show", "--value", f"--property={key}", f"cuefarm-{name}")

    def write(self, path, text, mode=0o644):
        (file := self.root / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)

    def _find_init(self):
        assert self._nspawn.poll() is None, "systemd-nspawn has ended"
        children = psutil.Process(self._nspawn.pid).children()
        return next((each for each in children if each.is_running() and _is_systemd(each)), None)

    def _shut_down(self):
        """Kills its first process, with which the kernel ends all the others."""
        if self._nspawn.poll() is None:
            for child in psutil.Process(self._nspawn.pid).children():
                child.send_signal(signal.SIGKILL)
        self._nspawn.wait(60)
        remove = [*self._box.enter, "find", self._cgroup, "-depth", "-type", "d", "-delete"]
        until(lambda: not self._box.inside(self._cgroup).exists() or not subprocess.call(remove))
        self._box.__exit__()

    def _lay_out(self):
        (self.root / "usr").mkdir(parents=True)
        self.root.chmod(0o755)
        for name in ("bin", "sbin", "lib", "lib64"):
            (self.root / name).symlink_to(f"usr/{name}")
        users = (f"{name}:x:{id}:{id}::/var/lib/{name}:/bin/sh\n" for name, id in _ACCOUNTS.items())
        self.write("/etc/passwd", "".join(users))
        self.write("/etc/group", "".join(f"{name}:x:{id}:\n" for name, id in _ACCOUNTS.items()))
        self.write("/etc/hosts", "127.0.0.1 localhost farm\n")
        self.write("/etc/machine-id", f"{os.urandom(16).hex()}\n")
        self.write("/etc/ld.so.conf", "/opt/python/lib\n")
        shutil.copyfile("/etc/os-release", self.root / "etc/os-release")
        for unit in (ROOT / "deploy").glob("*.service"):
            self.write(f"/etc/systemd/system/{unit.name}", unit.read_text())
        self.write("/etc/cuefarm/settings.toml", (ROOT / "deploy/settings.toml").read_text())
        self.write("/opt/cuefarm/pyvenv.cfg", "home = /opt/python/bin\n")
        packages = sysconfig.get_path("purelib", "venv", {"base": "/opt/cuefarm"})
        self.write(f"{packages}/cuefarm.pth", "/opt/source\n/opt/packages\n")
        script = "#!/opt/cuefarm/bin/python\nfrom cuefarm.cli import main\nmain()\n"
        self.write("/opt/cuefarm/bin/cuefarm", script, 0o755)
        python = f"/opt/python/bin/python{sysconfig.get_python_version()}"
        (self.root / "opt/cuefarm/bin/python").symlink_to(python)


def _is_systemd(process):
    try:
        return process.name() == "systemd"
    except psutil.NoSuchProcess:
        return False

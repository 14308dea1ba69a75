"""The releases that today's code must work with, and installing one from git history."""

import fcntl
import io
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import psutil

RELEASES = [
    "d2b777b",
]
"""Commits, oldest first."""

ROOT = Path(__file__).resolve().parents[2]

_FIND_PACKAGES = """
from importlib.util import find_spec
for package in ("cuefarm", "cuebot_py", "rqd_py"):
    print(find_spec(package).origin)
"""


@dataclass(frozen=True)
class Version:
    """A Cuefarm that can be run: today's, or a release."""

    python: tuple[str, ...]
    """The command that starts an interpreter which has it."""
    source: Path
    installed_in: Path

    @property
    def program(self):
        return [*self.python, "-m", "cuefarm"]

    def assert_runs_in(self, pid):
        """Asks a `python -m` process's interpreter, in its environment and folder, for the code."""
        process = psutil.Process(pid)
        words = process.cmdline()
        self.assert_found_by(words[: words.index("-m")], env=process.environ(), cwd=process.cwd())

    def assert_found_by(self, python, **options):
        found = subprocess.check_output([*python, "-c", _FIND_PACKAGES], text=True, **options)
        paths = [Path(line).resolve() for line in found.splitlines()]
        assert paths
        assert all(path.is_relative_to(self.installed_in) for path in paths), paths


TODAY = Version((sys.executable,), ROOT, ROOT)


def is_in_history(commit):
    """A source archive has no history, and a shallow clone may stop short of the commit."""
    ask = ["git", "cat-file", "-e", f"{commit}^{{commit}}"]
    return bool(shutil.which("git")) and not (
        subprocess.run(ask, cwd=ROOT, capture_output=True).returncode
    )


def install_release(commit, folder):
    """Gives the commit an environment of its own below `folder`, with the libraries that it pinned.

    Processes that name the same folder share one install.
    """
    (home := folder.resolve() / f"release-{commit}").mkdir(exist_ok=True)
    source, venv, ready = home / "source", home / "venv", home / "ready"
    # Otherwise PYTHONPATH or the current folder could give it today's code. These are variables,
    # and not Python's flags, so that they hold for an agent's keeper and probe too.
    python = "env", "-u", "PYTHONPATH", "PYTHONSAFEPATH=1", str(venv / "bin/python")
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ready.exists():
            _unpack(commit, source)
            subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
            wanted = "--constraint", source / "constraints.txt", f"{source}[server,agent]"
            subprocess.run([*python, "-m", "pip", "install", "--quiet", *wanted], check=True)
            ready.touch()
    return Version(python, source, venv)


def _unpack(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        # The `filter` argument came only with Python 3.11.4.
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(folder)

"""Runs a private PostgreSQL in the data folder, for farms that bring no database of their own.

It listens only on a socket in a folder that is closed to other users. The caller must hold the data
folder's lock, so a server that is found running there was left by a crash, and is adopted.
"""

import logging
import os
import pwd
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import sqlalchemy as sa

from cuebot_py.store.programs import find_programs
from cuefarm.errors import Error

_ROLE = "cuefarm"
_ACCOUNTS = ("cuefarm", "postgres", "nobody")
_START_SECONDS = 600  # recovery after a crash replays the write-ahead log
_STOP_SECONDS = 60
_RUN_POSTGRES = """
import os, sys
uid, gid, program = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
try:
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(gid)
        os.setuid(uid)
    os.execve(program, sys.argv[3:], {"LC_ALL": "C", "PATH": os.defpath})
except OSError as error:
    sys.exit(
        f"FATAL: Cannot run {program}: {error.strerror}. Set CUEFARM_POSTGRES to a bin folder "
        "that every user can run, or to conda"
    )
"""
"""Changes the account, and becomes one of PostgreSQL's programs.

`Popen(user=...)` would make a full fork of the dispatcher, in which gRPC's fork handlers can hang
or crash the child. Without that option it uses vfork, which runs no handlers.
"""

_log = logging.getLogger(__name__)


class EmbeddedPostgres:
    """Creates, starts or adopts, and stops the PostgreSQL server in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._cluster = folder / "cluster"
        self._log_path = folder / "server.log"
        self._child: subprocess.Popen[bytes] | None = None
        folder.mkdir(mode=0o700, exist_ok=True)
        self._account = _account_for(folder)
        # Reaching the folder through a descriptor gets an unprivileged account past root's home,
        # and keeps the socket's path under the limit of 107 bytes.
        self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._short_path = f"/proc/self/fd/{self._descriptor}"
        # By this process's number, so that its children can use the URL too.
        host = f"{Path('/proc/self').resolve()}/fd/{self._descriptor}"
        self.url = sa.URL.create(
            "postgresql", _ROLE, port=5432, database="postgres", query={"host": host}
        )

    def ensure_running(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        started = False
        while not self._answers():
            if time.monotonic() > deadline:
                raise Error(f"PostgreSQL does not answer. See {self._log_path}.")
            if not self._child_runs() and not self._server_pid():
                # A killed server's helpers take a moment to notice, and block a new one till then.
                if started and "is still in use" not in self._last_complaint():
                    raise Error(f"PostgreSQL did not start: {self._last_complaint()}")
                self._start()
                started = True
            time.sleep(0.05)

    def stop(self) -> None:
        # A child that is still starting has not written its pid yet.
        if pid := self._child.pid if self._child and self._child_runs() else self._server_pid():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGINT)  # "fast shutdown"
            if not _ends_within(pid, _STOP_SECONDS):
                _log.warning("PostgreSQL is still stopping, as process %d.", pid)
        self._child_runs()
        os.close(self._descriptor)

    def _start(self) -> None:
        version = self._cluster / "PG_VERSION"
        programs = find_programs(int(version.read_text()) if version.exists() else None)
        if not version.exists():
            self._create(programs)
        # No server is running, but PostgreSQL would believe these if their pid was used again.
        (self._cluster / "postmaster.pid").unlink(missing_ok=True)
        (self._folder / ".s.PGSQL.5432.lock").unlink(missing_ok=True)
        self._spawn(
            programs / "postgres",
            *("-D", f"{self._short_path}/cluster", "-k", self._short_path, "-p", "5432"),
            *("-c", "listen_addresses=", "-c", "log_checkpoints=off"),
        )

    def _create(self, programs: Path) -> None:
        """Creates the cluster under another name first, so that a crash leaves no half of one."""
        draft = self._folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        options = ["--username", _ROLE, "--auth", "trust", "--encoding", "UTF8", "--locale", "C"]
        if self._spawn(programs / "initdb", *options, f"{self._short_path}/draft").wait():
            raise Error(f"PostgreSQL could not create its files: {self._last_complaint()}")
        draft.rename(self._cluster)
        os.fsync(self._descriptor)

    def _spawn(self, program: Path, *arguments: str) -> subprocess.Popen[bytes]:
        runner = [sys.executable, "-IS", "-c", _RUN_POSTGRES, *map(str, self._account)]
        with self._log_path.open("ab") as log, _uninterrupted():
            try:
                self._child = subprocess.Popen(
                    [*runner, program, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    pass_fds=[self._descriptor],
                    start_new_session=True,  # Ctrl-C is for the dispatcher, which stops it in turn
                )
            except OSError as error:
                raise Error(f"Cannot start {program}: {error.strerror}.") from None
        return self._child

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url.render_as_string(), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def _child_runs(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def _server_pid(self) -> int | None:
        """Returns the pid of the server that is running on this cluster, if one is.

        A server works in its cluster's folder, which tells it from a process that reuses its pid.
        """
        try:
            pid = int((self._cluster / "postmaster.pid").read_text().partition("\n")[0])
            process = Path(f"/proc/{pid}")
            try:
                return pid if (process / "cwd").samefile(self._cluster) else None
            except PermissionError:  # root in a container may not look into other users' processes
                return pid if b"/cluster\0-k\0" in (process / "cmdline").read_bytes() else None
        except (OSError, ValueError):
            return None

    def _last_complaint(self) -> str:
        lines = self._log_path.read_text(errors="replace").splitlines()[-20:]
        errors = [line for line in lines if "FATAL" in line or "error" in line] or lines or [""]
        return f"{errors[-1].strip()}. See {self._log_path}."


def _ends_within(pid: int, seconds: float) -> bool:
    """Waits for a process that need not be a child. It polls, since some Pythons lack pidfds."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
        except OSError:
            return True
        if state == b"Z":
            return True
        time.sleep(0.01)
    return False


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Delays stop signals until the block ends.

    One that was raised between a fork and its return would lose us the child.
    """
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()  # no other is interrupted
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    earlier = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


def _account_for(folder: Path) -> tuple[int, int]:
    """Returns the user and the group of the folder, as which root runs PostgreSQL.

    PostgreSQL refuses to run as root, so root hands the folder to another account.
    """
    if os.geteuid() == 0 and folder.stat().st_uid == 0:
        accounts = {account.pw_name: account for account in pwd.getpwall()}
        account = next((accounts[name] for name in _ACCOUNTS if name in accounts), None)
        if not account:
            raise Error("PostgreSQL cannot run as root. Make an account: useradd --system cuefarm")
        os.chown(folder, account.pw_uid, account.pw_gid)
    owner = folder.stat()
    return owner.st_uid, owner.st_gid

"""Starts very short frames without a fork from Python, which would be most of their cost.

`posix_spawn` is three times as cheap, but it cannot change the user or enter a cgroup, and a dead
file server can hang it. So a launcher calls it: a child of the keeper that is already that user and
in a cgroup, which it lends to one frame after another.
"""

import errno
import marshal
import mmap
import os
import signal
import socket
import time
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from rqd_py.keeper.messages import Task
from rqd_py.keeper.platforms.linux import accounts, child, machine
from rqd_py.keeper.platforms.linux.cgroups import Cgroup, own_cgroup
from rqd_py.keeper.platforms.shared import Exit
from rqd_py.keeper.spawn import CANNOT_RUN, CANNOT_START, REPORT_BYTES, Complaint, Report, get_ready

_SHORT_SECONDS = 0.5
_IDLE_SECONDS = 2.0
_MOST_BYTES = 1 << 16
"""The longest order. A frame with more in its command and variables is forked."""
_ORDERED = "command", "env", "cwd", "cwd_stated", "umask"
"""The fields of a task that a launcher needs anew for each frame."""
_ORDERS, _WAKE_UP = 3, 4
"""The only descriptors that a launcher keeps, besides the standard ones."""

_Owner = tuple[int | None, ...]
_Layer = tuple[str | None, str | None]


class Launcher:
    """The keeper's hold on one launcher. It stands for a frame's first process until that ends."""

    def __init__(self, task: Task, cgroup: Cgroup) -> None:
        self.owner, self.cgroup = _owner_of(task), cgroup
        self.report = Report(mmap.mmap(-1, REPORT_BYTES))
        self.is_fit = True
        """Whether it may start another frame. If not, it is a process of its frame like any."""
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.pid = os.fork()
            if self.pid == 0:
                _serve(task, cgroup, theirs, self.report)
        self._socket.setblocking(False)

    def start(self, task: Task, surroundings: child.Surroundings) -> bool:
        """Orders a frame to be started, and returns whether the launcher could take the order."""
        fields = {name: getattr(task, name) for name in _ORDERED}
        order = marshal.dumps((fields, surroundings.cpus, surroundings.scratch))
        output = surroundings.pipe.open_for_frame()
        try:
            return len(order) <= _MOST_BYTES and bool(
                socket.send_fds(self._socket, [order], [output])
            )
        except OSError:
            return False
        finally:
            os.close(output)

    def ending(self) -> Exit | None:
        """Returns how its frame's command has ended, once."""
        try:
            return Exit(self.pid, *marshal.loads(self._socket.recv(_MOST_BYTES)))
        except (OSError, EOFError):  # it has nothing to say yet, or it is dead and will be reaped
            return None

    def kill(self) -> None:
        if self.is_fit:
            self.is_fit = False
            os.kill(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self._socket.close()
        self.cgroup.remove()


class Launchers:
    """A keeper's launchers, and the layers whose last frame was short enough to get one."""

    def __init__(self) -> None:
        self.by_pid: dict[int, Launcher] = {}
        self.most = 0
        """How many there may be, since each takes one of the keeper's open files."""
        self._idle: dict[Launcher, float] = {}
        self._short: dict[_Layer, float] = {}
        """Both have when their last frame ended."""
        self._ending: set[Launcher] = set()
        """Those that no frame has, and that have been killed."""

    def take(self, task: Task) -> Launcher | None:
        """Returns a launcher for a task, or None if it is to be forked."""
        if _layer_of(task) not in self._short or not _is_plain(task):
            return None
        if launcher := next((x for x in self._idle if x.owner == _owner_of(task)), None):
            del self._idle[launcher]
            launcher.report.tell("")
        return launcher or (self._make(task) if len(self.by_pid) < self.most else None)

    def note_end(self, task: Task, seconds: float, launcher: Launcher | None) -> None:
        """Notes how long a frame took, and takes back its launcher."""
        if seconds < _SHORT_SECONDS:
            self._short[_layer_of(task)] = time.monotonic()
        else:
            self._short.pop(_layer_of(task), None)
        if launcher and launcher.is_fit:
            self._idle[launcher] = time.monotonic()
        elif launcher:
            launcher.close()

    def note_reaped(self, pid: int) -> None:
        if launcher := self.by_pid.pop(pid, None):
            launcher.is_fit = False
            if self._idle.pop(launcher, None) or launcher in self._ending:
                self._ending.discard(launcher)
                launcher.close()

    def end_idle(self) -> None:
        long_ago = time.monotonic() - _IDLE_SECONDS
        self._short = {layer: at for layer, at in self._short.items() if at > long_ago}
        for launcher in [each for each, since in self._idle.items() if since < long_ago]:
            del self._idle[launcher]
            self._ending.add(launcher)
            launcher.kill()

    def _make(self, task: Task) -> Launcher | None:
        if not self.by_pid:
            _remove_abandoned_cgroups()
        if not (cgroup := Cgroup.create(f"cuefarm-launcher-{os.getpid()}-{os.urandom(6).hex()}")):
            return None
        try:
            launcher = Launcher(task, cgroup)
        except OSError:
            cgroup.remove()
            raise
        self.by_pid[launcher.pid] = launcher
        return launcher


LAUNCHERS = Launchers()
"""Those of this process, whose children they are."""


def _remove_abandoned_cgroups() -> None:
    """Removes those of a killed keeper's idle launchers, which are in no entry of the spool."""
    for folder in parent.glob("cuefarm-launcher-*-*") if (parent := own_cgroup()) else ():
        if not os.path.exists(f"/proc/{folder.name.split('-')[2]}"):
            Cgroup(folder).remove()


def _is_plain(task: Task) -> bool:
    """Returns whether a task needs nothing of its first process but to become the command."""
    is_watched = task.has_patterns or task.required_files or task.skipping_files
    is_confined = task.denied_devices or task.limit_cgroup or task.private_mps or task.mps_folder
    return task.use_cgroup and not (task.slot or is_watched or is_confined)


def _owner_of(task: Task) -> _Owner:
    return task.uid, *task.gids


def _layer_of(task: Task) -> _Layer:
    return task.env.get("CUE_JOB_ID"), task.env.get("CUE_LAYER")


def _serve(first: Task, cgroup: Cgroup, orders: socket.socket, report: Report) -> NoReturn:
    """Runs in the launcher, until the keeper kills it or has gone."""
    try:
        orders = _settle(first, cgroup, orders)
        all_cpus, umask = os.sched_getaffinity(0), os.umask(0)
        while True:
            order, [output], *_ = socket.recv_fds(orders, _MOST_BYTES, 1)
            fields, cpus, scratch = marshal.loads(order)
            task = replace(first, **fields)
            os.umask(umask if task.umask is None else task.umask)
            machine.confine_to(cpus or [*all_cpus])
            orders.send(marshal.dumps(_run(task, output, scratch, report)))
            with suppress(BlockingIOError):
                os.write(_WAKE_UP, b"\0")
    finally:
        os._exit(CANNOT_RUN)


def _settle(task: Task, cgroup: Cgroup, orders: socket.socket) -> socket.socket:
    """Enters the cgroup, lets go of the keeper's files, and becomes the user."""
    os.setsid()
    cgroup.enter()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    wake_up = os.dup(signal.set_wakeup_fd(-1))  # which tells the keeper that a child has ended
    os.dup2(os.dup(orders.fileno()), _ORDERS, inheritable=False)
    os.dup2(wake_up, _WAKE_UP, inheritable=False)
    child.close_files_from(_WAKE_UP + 1)
    child.become_owner(task)
    return socket.socket(fileno=_ORDERS)


def _run(task: Task, output: int, scratch: str, report: Report) -> tuple[int, float, int]:
    """Runs a task's command to its end, and returns its exit code, CPU time and peak memory."""
    for standard in (1, 2):
        os.dup2(output, standard)
    os.close(output)
    try:
        get_ready(task, scratch, report, accounts.variable_name)
        pid = child.execute(task, _spawn)
    except Exception as error:
        return report.tell_failure(error), 0, 0
    finally:
        os.chdir("/")
    return child.figures_of(*os.wait4(pid, 0)[1:])


def _spawn(program: str, command: list[str], env: dict[str, str]) -> int:
    try:
        return os.posix_spawn(program, command, env, setsid=True)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.ENOMEM):  # with which a fork would have failed
            raise Complaint(f"{CANNOT_START}: {error.strerror}") from None
        raise

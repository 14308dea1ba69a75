"""The service's own process. It runs `cuefarm agent`, and starts that again if it ends.

Its arguments are the Python that has Cuefarm, and the data folder. To stop, it kills the agent,
which keeps no state that matters. The keeper and its frames carry on.
"""

import ctypes
import os
import subprocess
import sys
import threading
from contextlib import suppress
from ctypes import byref, c_void_p
from ctypes.wintypes import DWORD, HANDLE
from pathlib import Path

from rqd_py.keeper.platforms.windows import machine, services
from rqd_py.keeper.platforms.windows.owner_input import SERVICE_FOLDER
from rqd_py.keeper.platforms.windows.services import Status, advapi32
from rqd_py.keeper.platforms.windows.win32 import checked

_LOOK_SECONDS = 0.2
_RESTART_SECONDS = 5.0
_MOST_LOG_BYTES = 16 << 20
_ACCEPTS_STOP = 1

_must_stop = threading.Event()


def _on_control(control: int) -> None:
    if control == services.STOP:
        _must_stop.set()


def _serve(count: int, arguments: int) -> None:
    handle = HANDLE(checked(advapi32.RegisterServiceCtrlHandlerW(services.NAME, _CONTROL)))
    advapi32.SetServiceStatus(handle, byref(Status.of(services.RUNNING, _ACCEPTS_STOP)))
    try:
        while not _must_stop.is_set():
            _run_agent(sys.argv[1], Path(sys.argv[2], "agent.log"))
            _must_stop.wait(_RESTART_SECONDS)
    finally:
        advapi32.SetServiceStatus(handle, byref(Status.of(services.STOPPED)))


def _run_agent(python: str, log_path: Path) -> None:
    """Runs an agent until it ends or the service stops."""
    with suppress(OSError):
        if log_path.stat().st_size > _MOST_LOG_BYTES:
            log_path.replace(log_path.with_suffix(".old.log"))
    env = os.environ | {
        "CUEFARM_CONFIG": str(SERVICE_FOLDER / "client.toml"),
        "CUEFARM_SETTINGS": str(SERVICE_FOLDER / "settings.toml"),
    }
    with log_path.open("ab") as log:
        agent = subprocess.Popen(
            [python, "-X", "utf8", "-m", "cuefarm", "agent"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=env,
            **machine.detached(),
        )
    while agent.poll() is None:
        if _must_stop.wait(_LOOK_SECONDS):
            agent.kill()
            agent.wait()


_CONTROL = ctypes.WINFUNCTYPE(None, DWORD)(_on_control)
_SERVE = ctypes.WINFUNCTYPE(None, DWORD, c_void_p)(_serve)

if __name__ == "__main__":
    name = ctypes.create_unicode_buffer(services.NAME)
    table = (c_void_p * 4)(ctypes.addressof(name), ctypes.cast(_SERVE, c_void_p).value)
    checked(advapi32.StartServiceCtrlDispatcherW(table))

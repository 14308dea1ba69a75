"""Calls Windows' service manager and its security policy about the agent's one service."""

import ctypes
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_size_t, c_void_p
from ctypes.wintypes import DWORD, HANDLE, LPWSTR, USHORT

from rqd_py.keeper.platforms.windows.win32 import checked, kernel32

NAME = "CuefarmAgent"
STOPPED, STOPPING, RUNNING = 1, 3, 4
STOP = 1
DOES_NOT_EXIST = 1060

advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
for _name in ("OpenSCManagerW", "OpenServiceW", "CreateServiceW", "RegisterServiceCtrlHandlerW"):
    getattr(advapi32, _name).restype = HANDLE

_SHOWN_NAME = "Cuefarm agent"
_MANAGE_SERVICES, _MANAGE_SERVICE = 0x3, 0xF01FF
_OWN_PROCESS, _AT_BOOT, _LOG_ERRORS = 0x10, 2, 1
_CHANGE_POLICY = 0x810
_FILE, _OWNER = 1, 1
_PATIENCE_SECONDS = 30


class Status(ctypes.Structure):
    """SERVICE_STATUS."""

    _fields_ = (("kind", DWORD), ("state", DWORD), ("accepted", DWORD), ("rest", DWORD * 4))

    @classmethod
    def of(cls, state: int, accepted: int = 0) -> "Status":
        return cls(_OWN_PROCESS, state, accepted)


class _Text(ctypes.Structure):
    """LSA_UNICODE_STRING."""

    _fields_ = (("bytes", USHORT), ("room", USHORT), ("text", LPWSTR))


def register(command_line: str, account: str, password: str | None) -> None:
    """Makes the service, or changes it, so that it starts with Windows."""
    how = _OWN_PROCESS, _AT_BOOT, _LOG_ERRORS, command_line, None, None, None, account, password
    with _manager() as manager:
        if exists():
            with _service() as service:
                checked(advapi32.ChangeServiceConfigW(service, *how, _SHOWN_NAME))
        else:
            made = advapi32.CreateServiceW(manager, NAME, _SHOWN_NAME, _MANAGE_SERVICE, *how)
            advapi32.CloseServiceHandle(HANDLE(checked(made)))


def exists() -> bool:
    try:
        with _service():
            return True
    except OSError as error:
        if error.winerror != DOES_NOT_EXIST:
            raise
        return False


def start() -> None:
    with _service() as service:
        checked(advapi32.StartServiceW(service, 0, None))
        _await(service, RUNNING)


def stop() -> None:
    with _service() as service:
        advapi32.ControlService(service, STOP, byref(Status()))  # which fails if it has stopped
        _await(service, STOPPED)


def delete() -> None:
    with _service() as service:
        checked(advapi32.DeleteService(service))


def allow_logon(account: str) -> None:
    """Gives an account the right to log on as a service."""
    sid, domain = ctypes.create_string_buffer(256), ctypes.create_unicode_buffer(256)
    room = byref(DWORD(len(sid))), domain, byref(DWORD(len(domain))), byref(DWORD())
    checked(advapi32.LookupAccountNameW(None, account, sid, *room))
    name, policy = "SeServiceLogonRight", HANDLE()
    right = _Text(2 * len(name), 2 * len(name) + 2, name)
    status = advapi32.LsaOpenPolicy(None, (c_size_t * 6)(), _CHANGE_POLICY, byref(policy))
    status = status or advapi32.LsaAddAccountRights(policy, sid, byref(right), 1)
    advapi32.LsaClose(policy)
    if status:
        raise ctypes.WinError(advapi32.LsaNtStatusToWinError(status))


def owner_of(path: str) -> str:
    """Returns the id of a file's owner, such as S-1-5-18."""
    owner, whole, text = c_void_p(), c_void_p(), LPWSTR()
    parts = byref(owner), None, None, None, byref(whole)
    if error := advapi32.GetNamedSecurityInfoW(path, _FILE, _OWNER, *parts):
        raise ctypes.WinError(error)
    checked(advapi32.ConvertSidToStringSidW(owner, byref(text)))
    found = text.value or ""
    kernel32.LocalFree(text)
    kernel32.LocalFree(whole)
    return found


def _await(service: HANDLE, state: int) -> None:
    deadline, status = time.monotonic() + _PATIENCE_SECONDS, Status()
    while checked(advapi32.QueryServiceStatus(service, byref(status))) and status.state != state:
        if time.monotonic() > deadline:
            verb = "start" if state == RUNNING else "stop"
            raise TimeoutError(f"The service {NAME} did not {verb}. See Windows' Event Viewer.")
        time.sleep(0.1)


@contextmanager
def _manager() -> Iterator[HANDLE]:
    manager = HANDLE(checked(advapi32.OpenSCManagerW(None, None, _MANAGE_SERVICES)))
    try:
        yield manager
    finally:
        advapi32.CloseServiceHandle(manager)


@contextmanager
def _service() -> Iterator[HANDLE]:
    with _manager() as manager, ExitStack() as stack:
        service = HANDLE(checked(advapi32.OpenServiceW(manager, NAME, _MANAGE_SERVICE)))
        stack.callback(advapi32.CloseServiceHandle, service)
        yield service

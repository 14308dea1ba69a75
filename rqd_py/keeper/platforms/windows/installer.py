"""Installs and removes the agent's service, with its folders and the relay of its owner's input."""

import os
import subprocess
import sys
import tempfile
import winreg
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rqd_py.keeper.messages import KEEPER_FOLDER
from rqd_py.keeper.platforms.windows import files, machine, services
from rqd_py.keeper.platforms.windows.owner_input import RELAY_FOLDER, SERVICE_FOLDER
from rqd_py.keeper.platforms.windows.win32 import ACCESS_DENIED, kernel32, own_python

# Accounts go by their ids, since Windows translates their names.
_SYSTEM, _ADMINISTRATORS, _USERS = "*S-1-5-18", "*S-1-5-32-544", "*S-1-5-32-545"
_BUILT_IN = {
    "networkservice": (r"NT AUTHORITY\NetworkService", "*S-1-5-20"),
    "localservice": (r"NT AUTHORITY\LocalService", "*S-1-5-19"),
    "localsystem": ("LocalSystem", _SYSTEM),
    "system": ("LocalSystem", _SYSTEM),
}
_AT_LOGON = winreg.HKEY_LOCAL_MACHINE, r"SOFTWARE\Microsoft\Windows\CurrentVersion\Run"
_LOCAL_DRIVES = (2, 3, 6)
_REMEDIES = {
    ACCESS_DENIED: "Run it in a terminal that was opened as administrator.",
    1057: "Check --service-account, which is written like STUDIO\\render.",
    1069: "Check the account's password.",
    1072: "Close Windows' list of services, and try again.",
    1332: "Check --service-account, which is written like STUDIO\\render.",
}


class Installer:
    """The `Service` of Windows. Its account can read its settings, and change only its data."""

    folder = SERVICE_FOLDER

    def check_path(self, path: str) -> None:
        drive = os.path.splitdrive(path)[0]
        if drive.endswith(":") and kernel32.GetDriveTypeW(f"{drive}\\") not in _LOCAL_DRIVES:
            raise OSError(
                f"A service would not see {path}, since mapped drives belong to whoever has logged "
                "on. Name the share instead, like \\\\nas\\show."
            )

    def is_root(self, account: str) -> bool:
        return _names_of(account)[1] == _SYSTEM

    def needs_password(self, account: str) -> bool:
        """Returns False for one that is built in, and for one that its domain manages."""
        return not (_is_built_in(account) or account.endswith("$"))

    def prepare(self, account: str | None, data: Path) -> None:
        _check_installation()
        trustee = _names_of(account)[1]
        with _explained():
            is_installed = services.exists()  # first, since it fails for all but administrators
            self.folder.mkdir(exist_ok=True)
            _check_owner(self.folder)
            _make_data_folder(data)
            _restrict(self.folder, {trustee: "RX"})
            _restrict(data, {trustee: "M"})
            if is_installed:
                services.stop()

    def start(self, account: str | None, password: str | None, data: Path, idle: bool) -> str:
        name, trustee = _names_of(account)
        command = subprocess.list2cmdline([*own_python("supervisor"), sys.executable, str(data)])
        with _explained():
            if _is_built_in(account):
                password = ""  # since None would keep an earlier account's
            else:
                services.allow_logon(trustee)
            if idle:
                _start_relays(trustee)
            else:
                _end_relays()
            services.register(command, name, password)
            services.start()
        return name

    def remove(self) -> None:
        with _explained():
            if not services.exists():
                raise OSError("No service is installed. --install-service installs it.")
            services.stop()
            services.delete()
            _end_relays()


def _names_of(account: str | None) -> tuple[str, str]:
    """Returns an account's name for the service manager, and its name in a folder's rights."""
    account = account or "NetworkService"
    domain, _, user = account.rpartition("\\")
    if built_in := _BUILT_IN.get(user.lower().replace(" ", "")):
        return built_in
    if domain in ("", ".") and "@" not in user:
        return f".\\{user}", f"{os.environ['COMPUTERNAME']}\\{user}"
    return account, account


def _is_built_in(account: str | None) -> bool:
    return _names_of(account) in _BUILT_IN.values()


def _make_data_folder(data: Path) -> None:
    """Makes the keeper's folder too, which the agent would close to the service's next account."""
    try:
        (data / KEEPER_FOLDER).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = (error.strerror or "").rstrip(".")
        raise OSError(f"Cannot make {data}: {cause}. Change --data.") from None


def _check_installation() -> None:
    """Refuses a Python that the service could not read, and that one user could change."""
    profiles = Path(os.environ["PUBLIC"]).parent
    for path in (sys.executable, sys.base_prefix, __file__):
        if Path(path).is_relative_to(profiles):
            raise OSError(
                f"A service cannot run {path}, which is in a user's own folder. "
                "Install Python for all users, and Cuefarm under Program Files."
            )


def _check_owner(folder: Path) -> None:
    """Refuses a folder that another user has made, as anyone may in ProgramData."""
    with tempfile.TemporaryDirectory() as own:
        trusted = _SYSTEM, _ADMINISTRATORS, f"*{services.owner_of(own)}"
    if f"*{services.owner_of(str(folder))}" not in trusted:
        raise OSError(f"{folder} was made by another user, who could change it. Remove it first.")


def _restrict(folder: Path, rights: dict[str, str]) -> None:
    """Leaves a folder to the system, its administrators and these accounts."""
    everyone = rights | {_SYSTEM: "F", _ADMINISTRATORS: "F"}
    grants = [f"{trustee}:(OI)(CI){letters}" for trustee, letters in everyone.items()]
    icacls = os.path.join(os.environ["SYSTEMROOT"], "System32", "icacls.exe")
    done = subprocess.run(
        [icacls, str(folder), "/inheritance:r", "/grant:r", *grants],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="oem",
    )
    if done.returncode:
        raise OSError(f"The rights of {folder} cannot be set. icacls says: {done.stderr.strip()}")


def _start_relays(trustee: str) -> None:
    """Has each user's session start `input_relay.py` at logon, and starts one in this session."""
    RELAY_FOLDER.mkdir(exist_ok=True)
    _restrict(RELAY_FOLDER, {trustee: "RX", _USERS: "(RX,W)"})
    windowless = str(Path(sys.executable).with_name("pythonw.exe"))
    command = [windowless, "-I", "-m", f"{__package__}.input_relay"]
    with winreg.CreateKey(*_AT_LOGON) as key:
        winreg.SetValueEx(key, services.NAME, 0, winreg.REG_SZ, subprocess.list2cmdline(command))
    none = subprocess.DEVNULL
    subprocess.Popen(command, stdin=none, stdout=none, stderr=none, **machine.detached())


def _end_relays() -> None:
    with suppress(FileNotFoundError), winreg.CreateKey(*_AT_LOGON) as key:
        winreg.DeleteValue(key, services.NAME)
    files.remove_tree(str(RELAY_FOLDER))


@contextmanager
def _explained() -> Iterator[None]:
    """Adds the remedy to an error of Windows."""
    try:
        yield
    except OSError as error:
        if not getattr(error, "winerror", None):
            raise
        cause, remedy = (error.strerror or "").rstrip("."), _REMEDIES.get(error.winerror, "")
        raise OSError(f"The service cannot be changed: {cause}. {remedy}".strip()) from None

"""Every frame runs as the agent's own account, since another's would need its password."""

import os

from rqd_py.keeper.platforms.shared import Account

PASSED = (
    "PATH", "PATHEXT", "COMSPEC", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "OS", "DRIVERDATA",
    "TEMP", "TMP", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "PUBLIC",
    "ALLUSERSPROFILE", "PROGRAMDATA", "PROGRAMFILES*", "PROGRAMW6432", "COMMONPROGRAM*",
    "PSMODULEPATH", "USERNAME", "USERDOMAIN", "COMPUTERNAME", "NUMBER_OF_PROCESSORS", "PROCESSOR_*",
    "TZ",
)  # fmt: skip
"""The agent's variables that every frame gets. Without SYSTEMROOT, not even a socket opens."""


def variable_name(name: str) -> str:
    return name.upper()


def is_root() -> bool:
    return False


def account_for(user: str) -> Account | None:
    # Python would print in the system's code page, and logs are read as UTF-8.
    return Account({"PYTHONIOENCODING": "utf-8"})


def describe() -> str:
    return f"the agent's own account ({os.environ.get('USERNAME')} here), whoever submits them"


def become(rights: list[int]) -> None:
    assert not rights, "no account of this system has a uid"

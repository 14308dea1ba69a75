"""Finds the account that a frame runs as: its owner's if the agent is root, or else the agent's."""

import os
import pwd

from rqd_py.keeper.platforms.shared import Account

PASSED = ("PATH", "LANG", "LANGUAGE", "LC_*", "TZ")
"""The agent's variables that every frame gets."""


def variable_name(name: str) -> str:
    """Returns the one spelling of all those that name the same variable."""
    return name


def is_root() -> bool:
    """Returns whether the agent runs each frame as its owner."""
    return os.geteuid() == 0


def account_for(user: str) -> Account | None:
    """Returns the account for a user's frames, or None if they need one and have none here."""
    as_root = is_root()
    try:
        entry = pwd.getpwnam(user) if as_root else pwd.getpwuid(os.geteuid())
    except KeyError:
        return None if as_root else Account({})
    env = {"HOME": entry.pw_dir, "USER": entry.pw_name, "LOGNAME": entry.pw_name}
    if not as_root:
        return Account(env)
    return Account(env, entry.pw_uid, _groups(entry) if entry.pw_uid else [])


def describe() -> str:
    """Returns whom frames run as, for `cuefarm doctor`."""
    return "each job's owner" if is_root() else "the agent's own user, whoever submits them"


def become(rights: list[int]) -> None:
    """Takes on a uid and the groups that follow it. With none, the process stays as it is."""
    if rights:
        uid, *gids = rights
        os.setgroups(gids)
        os.setgid(gids[0])
        os.setuid(uid)


def _groups(entry: pwd.struct_passwd) -> list[int]:
    return list(dict.fromkeys([entry.pw_gid, *os.getgrouplist(entry.pw_name, entry.pw_gid)]))

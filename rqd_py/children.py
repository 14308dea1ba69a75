"""What every child of the agent has in common."""

import os


def own_environment() -> dict[str, str]:
    """Returns the agent's environment without CUEFARM_ variables, which could reveal its token."""
    return {name: value for name, value in os.environ.items() if not name.startswith("CUEFARM_")}


def become(rights: list[int]) -> None:
    """Takes on a uid and the groups that follow it. With none, the process stays as it is."""
    if rights:
        uid, *gids = rights
        os.setgroups(gids)
        os.setgid(gids[0])
        os.setuid(uid)

"""Everything in which the agent and the keeper differ between Linux and Windows.

Each system has these modules, with the same names in them. Nothing else tests for the system, and
mypy checks the shared code once against each.

    machine      Its name, what it lacks, its cores, memory and processes, and its service
    accounts     The account that a frame runs as, and the variables that it is given
    files        Logs, locks and the folders of pruned jobs
    sockets      How an agent reaches its keeper, and what the keeper waits on
    Processes    The processes of one frame or slot, which `census` finds and reaps
    Child        The first process of a command, which prints to a `LogPipe`
    Chore        Work that may hang, done beside the keeper's loop
    confinement  Work within limits of time and memory, for the check of a picture
    OwnerInput   Whether a person has touched the keyboard or the mouse

They import no part of the keeper that imports them.
"""

import sys

if sys.platform == "win32":
    from rqd_py.keeper.platforms.windows import (
        accounts,
        census,
        confinement,
        files,
        machine,
        sockets,
    )
    from rqd_py.keeper.platforms.windows.child import Child
    from rqd_py.keeper.platforms.windows.chore import Chore
    from rqd_py.keeper.platforms.windows.log_pipe import LogPipe
    from rqd_py.keeper.platforms.windows.owner_input import OwnerInput
    from rqd_py.keeper.platforms.windows.processes import Processes
else:
    from rqd_py.keeper.platforms.linux import accounts, census, confinement, files, machine, sockets
    from rqd_py.keeper.platforms.linux.child import Child
    from rqd_py.keeper.platforms.linux.chore import Chore
    from rqd_py.keeper.platforms.linux.log_pipe import LogPipe
    from rqd_py.keeper.platforms.linux.owner_input import OwnerInput
    from rqd_py.keeper.platforms.linux.processes import Processes

__all__ = [
    "Child",
    "Chore",
    "LogPipe",
    "OwnerInput",
    "Processes",
    "accounts",
    "census",
    "confinement",
    "files",
    "machine",
    "sockets",
]

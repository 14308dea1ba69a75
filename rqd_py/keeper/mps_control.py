"""Talks to a CUDA MPS daemon through NVIDIA's control program. Every call may block."""

import os
from collections.abc import Collection, Sequence
from functools import partial

PROGRAM = "nvidia-cuda-mps-control"
PIPE_VARIABLE = "CUDA_MPS_PIPE_DIRECTORY"
ANSWER_SECONDS = 10.0
_NAME_LENGTH = 15


def pipe_folder() -> str:
    """Returns where the site's daemon has its pipes."""
    return os.path.abspath(os.environ.get(PIPE_VARIABLE) or "/tmp/nvidia-mps")


def is_mps(process_name: str) -> bool:
    """Returns whether a name from /proc is a daemon's or a server's, which both are cut short."""
    return process_name == PROGRAM[:_NAME_LENGTH]


def terminate_clients(
    pipe_folder: str, pids: Collection[int], owner: Sequence[int] | None = None
) -> str | None:
    """Ends the GPU work of those of these processes that are clients, and returns any trouble.

    A signal to a client with work in flight can hang the server, or spoil its other clients' work.
    `owner` is that of a private daemon's folder. Such a daemon is told to quit if it has no client.
    """
    ask = partial(_ask, pipe_folder, owner=owner or ())
    rows = (line.split() for line in ask("ps").splitlines())
    # The columns begin with the client's pid, an id and the server's pid.
    clients = {(row[2], row[0]) for row in rows if row[2:] and row[0] in map(str, pids)}
    troubles = []
    for server, client in sorted(clients):
        if (answer := ask(f"terminate_client {server} {client}")) != "0":
            troubles.append(f"the answer for process {client} was {answer!r}")
    if owner is not None and not clients:
        ask("quit")
    return "; ".join(troubles) or None


def has_faulted_server(pipe_folder: str) -> bool:
    """Returns whether a server is known to be in the state that follows a client's fatal fault."""
    try:
        servers = filter(str.isdigit, _ask(pipe_folder, "get_server_list").split())
        return any(_ask(pipe_folder, f"get_server_status {pid}") == "FAULT" for pid in servers)
    except OSError:
        return False


def _ask(pipe_folder: str, command: str, owner: Sequence[int] = ()) -> str:
    """Returns the daemon's answer to a command, or raises `OSError`.

    Given a uid and a gid, it asks as that user, who is not shown the agent's environment.
    """
    import subprocess  # only here, since whatever the keeper has loaded slows each of its forks

    try:
        done = subprocess.run(
            [PROGRAM],
            input=f"{command}\n",
            env=({"PATH": os.environ.get("PATH", os.defpath)} if owner else os.environ)
            | {PIPE_VARIABLE: pipe_folder},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=ANSWER_SECONDS,
            user=owner[0] if owner else None,
            group=owner[1] if owner else None,
            extra_groups=[] if owner else None,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{PROGRAM} did not answer") from None
    if done.returncode and not done.stdout.strip().isdigit():
        raise OSError(f"{PROGRAM} failed: {done.stdout.strip()}")
    return done.stdout.strip()

"""Talks to a CUDA MPS daemon through NVIDIA's control program. Every call may block."""

import os
from collections.abc import Collection

PROGRAM = "nvidia-cuda-mps-control"
PIPE_VARIABLE = "CUDA_MPS_PIPE_DIRECTORY"
ANSWER_SECONDS = 10.0
_NAME_LENGTH = 15


def is_mps(process_name: str) -> bool:
    """Returns whether a name from /proc is a daemon's or a server's, which both are cut short."""
    return process_name == PROGRAM[:_NAME_LENGTH]


def terminate_clients(pipe_folder: str, pids: Collection[int]) -> str | None:
    """Ends the GPU work of those of these processes that are clients, and returns any trouble.

    A signal to a client with work in flight can hang the server, or spoil its other clients' work.
    """
    rows = (line.split() for line in _ask(pipe_folder, "ps").splitlines())
    # The columns begin with the client's pid, an id and the server's pid.
    clients = {(row[2], row[0]) for row in rows if row[2:] and row[0] in map(str, pids)}
    troubles = []
    for server, client in sorted(clients):
        if (answer := _ask(pipe_folder, f"terminate_client {server} {client}")) != "0":
            troubles.append(f"the answer for process {client} was {answer!r}")
    return "; ".join(troubles) or None


def has_faulted_server(pipe_folder: str) -> bool:
    """Returns whether a server is known to be in the state that follows a client's fatal fault."""
    try:
        servers = filter(str.isdigit, _ask(pipe_folder, "get_server_list").split())
        return any(_ask(pipe_folder, f"get_server_status {pid}") == "FAULT" for pid in servers)
    except OSError:
        return False


def _ask(pipe_folder: str, command: str) -> str:
    """Returns the daemon's answer to a command, or raises `OSError`."""
    import subprocess  # only here, since whatever the keeper has loaded slows each of its forks

    try:
        done = subprocess.run(
            [PROGRAM],
            input=f"{command}\n",
            env=os.environ | {PIPE_VARIABLE: pipe_folder},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=ANSWER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{PROGRAM} did not answer") from None
    if done.returncode and not done.stdout.strip().isdigit():
        raise OSError(f"{PROGRAM} failed: {done.stdout.strip()}")
    return done.stdout.strip()

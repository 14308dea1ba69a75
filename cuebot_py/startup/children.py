"""Runs programs for the server, so that none of their processes outlives the server."""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

LOW_PRIORITY = 10

_POLL_SECONDS = 0.01
# The server never writes to the shell's input, so `read` returns only once the server is gone.
_END_WITH_SERVER = """
exec 3<&0 </dev/null
{ read -r _ <&3; kill -KILL 0; } >/dev/null 2>&1 &
nice -n "$@" 3<&-
status=$?
{ kill $!; wait; } 2>/dev/null
exit $status
"""


class Child:
    """A program in a process group of its own, by default at a low priority.

    Its output and its standard error are pipes, unless a descriptor is given for them.
    """

    def __init__(
        self,
        command: Sequence[str],
        stdout: int = subprocess.PIPE,
        stderr: int = subprocess.PIPE,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        *,
        niceness: int = LOW_PRIORITY,
        detached: bool = True,
    ) -> None:
        """A `detached` one has its own session, so that it fails rather than asks on a terminal.

        Linux may share the cores evenly between sessions, whatever their niceness.
        """
        # Not the event loop's own subprocesses, whose fork is unsafe beside gRPC's threads.
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _END_WITH_SERVER, "sh", str(niceness), *command],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            env=env,
            cwd=cwd,
            start_new_session=detached,
            process_group=None if detached else 0,
        )
        self._transports: list[asyncio.BaseTransport] = []

    async def output(self) -> asyncio.StreamReader:
        return await self._reader_of(self._process.stdout)

    async def errors(self) -> asyncio.StreamReader:
        return await self._reader_of(self._process.stderr)

    async def status(self) -> int:
        """Waits for the exit status. The process stays unreaped, so that its id is not reused."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        while not (ended := os.waitid(os.P_PID, self._process.pid, flags)):
            await asyncio.sleep(_POLL_SECONDS)
        return ended.si_status if ended.si_code == os.CLD_EXITED else 128 + ended.si_status

    def end(self, spare_rest: bool = False) -> None:
        """Kills the program and all that it has started. Call it once.

        `spare_rest` is for a program that has ended, and lets what it has left running go on.
        """
        if not spare_rest:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for transport in self._transports:
            transport.close()
        for pipe in filter(None, (self._process.stdin, self._process.stdout, self._process.stderr)):
            pipe.close()
        threading.Thread(target=self._process.wait, daemon=True).start()

    async def _reader_of(self, pipe: IO[bytes] | None) -> asyncio.StreamReader:
        assert pipe
        reader = asyncio.StreamReader()
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(os.dup(pipe.fileno()), "rb", 0)
        )
        self._transports.append(transport)
        return reader

"""Runs a provider's commands, and has the kind of provider that is only a pair of them."""

import asyncio
import logging
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuebot_py.core.providers import Provider
from cuebot_py.startup.children import Child
from cuefarm.client.config import default_data_folder
from cuefarm.model.tokens import without_tokens
from cuefarm.values.units import format_duration

_HOST_TOKEN = re.compile(r"(?<!\$)\{host\}")
_OWN_VARIABLE = re.compile(r"CUEFARM_(?!AGENT_)|PG[A-Z]+$")
_JOB_FILTERS = ("SQUEUE_", "SCANCEL_")
"""The variables with which these programs would pass over a host's job, and still succeed."""
_MOST_BYTES = 16 << 20
_LOGGED_CHARACTERS = 1000

_log = logging.getLogger(__name__)


class CallFailed(Exception):
    """A command has failed. Anyone may see the message, so what it printed goes only to the log."""


@dataclass(frozen=True, slots=True)
class Runner:
    """Runs commands in the providers file's folder, and for a limited time."""

    pool: str
    folder: Path
    seconds: int

    async def run(self, title: str, command: Sequence[str], **variables: str) -> str:
        """Returns what a command printed, or raises `CallFailed`. `variables` are defaults.

        One that ends by itself may leave processes behind, such as an agent on this machine. So
        its output goes to a file, which unlike a pipe they can go on writing to.
        """
        # The server's own settings would give away its database, and override the host's token.
        env = {name: value for name, value in os.environ.items() if not _OWN_VARIABLE.match(name)}
        env = {name: value for name, value in env.items() if not name.startswith(_JOB_FILTERS)}
        with tempfile.TemporaryFile() as output:
            child = Child(command, output.fileno(), output.fileno(), variables | env, self.folder)
            status = None
            try:
                status = await asyncio.wait_for(child.status(), self.seconds)
            except TimeoutError:
                pass
            finally:
                child.end(spare_rest=status is not None)
            size = os.fstat(output.fileno()).st_size
            last = os.pread(output.fileno(), _MOST_BYTES, max(size - _MOST_BYTES, 0))
        text = without_tokens(last.decode(errors="replace"))
        if status == 0:
            return text
        took = f"took over {format_duration(self.seconds)}"
        trouble = f"{title} {took if status is None else f'ended with status {status}'}"
        said = text.strip()[-_LOGGED_CHARACTERS:]
        _log.warning("In pool %r, %s.%s", self.pool, trouble, said and f" It said: {said}")
        raise CallFailed(trouble)


@dataclass(frozen=True, slots=True)
class Commands:
    """A provider that is an admin's own commands."""

    provider: Provider
    runner: Runner
    start_words: tuple[str, ...]
    stop_words: tuple[str, ...]

    @property
    def programs(self) -> list[str]:
        return [self.start_words[0], self.stop_words[0]]

    async def start(self, token: str, host: str, config: Path) -> None:
        await self._run("its start command", self.start_words, host, config)

    async def stop(self, token: str, host: str, config: Path) -> None:
        await self._run("its stop command", self.stop_words, host, config)

    async def _run(self, title: str, words: Sequence[str], host: str, config: Path) -> None:
        command = [_HOST_TOKEN.sub(host, word) for word in words]
        # Agents that are started on this machine cannot share the default data folder.
        data = default_data_folder() / "borrowed-hosts" / host
        await self.runner.run(
            title, command, CUEFARM_CONFIG=str(config), CUEFARM_AGENT_DATA=str(data)
        )

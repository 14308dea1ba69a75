"""Runs the `cuefarm` command in child processes, and never waits for one."""

import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from . import preferences

_QUESTION_SECONDS = 90
_NOT_FOUND = (
    "The cuefarm command is not found. Install Cuefarm on this machine, and choose the command in "
    "the add-on's preferences."
)


class Answer(NamedTuple):
    """How a call ended."""

    data: Any
    """The JSON that it printed, or None."""
    error: str | None
    """What it said, unless it succeeded."""


class _Call:
    """One run of the command. It writes to files, since a full pipe would stall it."""

    def __init__(self, then: Callable[[Answer], None], is_question: bool) -> None:
        self.then = then
        self.is_question = is_question
        self._deadline = time.monotonic() + (_QUESTION_SECONDS if is_question else math.inf)
        self._process: subprocess.Popen[bytes] | None = None
        self._files: list[IO[bytes]] = []
        self._trouble = ""

    def start(self, arguments: Sequence[str], folder: Path | None, kept_in: Path | None) -> None:
        if not (command := preferences.command()):
            self._trouble = _NOT_FOUND
            return
        try:
            self._files = [_file(kept_in), _file(None)]
            self._process = subprocess.Popen(
                [command, *arguments],
                cwd=folder,
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=self._files[0],
                stderr=self._files[1],
                start_new_session=True,  # so that it outlasts the terminal that Blender came from
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            self._trouble = f"{command} cannot be run: {error}. Check the add-on's preferences."

    def answer(self) -> Answer | None:
        """Returns None while it is still running."""
        if self._process and self._process.poll() is None:
            if time.monotonic() > self._deadline:
                self._trouble = f"cuefarm gave no answer in {_QUESTION_SECONDS} s. Check the farm."
                self._process.kill()
            return None
        printed = [_read(file) for file in self._files]
        if self._trouble or not self._process:
            return Answer(None, self._trouble)
        data = None
        with suppress(ValueError):
            data = json.loads(printed[0])
        status = self._process.returncode
        return Answer(data, _complaint(printed[1], status) if status else None)

    def abandon(self) -> None:
        """Ends a question. Anything else is left to finish, so that it is not half done."""
        if self._process and self.is_question:
            self._process.kill()
            self._process.wait()
        for file in self._files:
            file.close()


_open: list[_Call] = []


def ask(arguments: Sequence[str], then: Callable[[Answer], None]) -> None:
    """Starts a command that only reads."""
    _open.append(call := _Call(then, is_question=True))
    call.start([*arguments, "--json"], None, None)


def order(
    arguments: Sequence[str],
    then: Callable[[Answer], None],
    folder: Path | None = None,
    kept_in: Path | None = None,
) -> None:
    """Starts a command that may change the farm, and may take as long as it needs.

    It runs in `folder`, and what it prints stays in the file `kept_in`.
    """
    _open.append(call := _Call(then, is_question=False))
    call.start(arguments, folder, kept_in)


def are_open() -> bool:
    return bool(_open)


def collect() -> bool:
    """Hands over the answers that have come, and returns whether there were any."""
    has_news = False
    for call in list(_open):
        if answer := call.answer():
            has_news = True
            _open.remove(call)
            call.then(answer)
    return has_news


def abandon_all() -> None:
    while _open:
        _open.pop().abandon()


def _environment() -> dict[str, str]:
    env = os.environ | {"PYTHONIOENCODING": "utf-8"}
    if config := preferences.config():
        env["CUEFARM_CONFIG"] = config
    return env


def _file(path: Path | None) -> IO[bytes]:
    if not path:
        return tempfile.TemporaryFile()
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("w+b")


def _read(file: IO[bytes]) -> str:
    with file:
        file.seek(0)
        return file.read().decode(errors="replace")


def _complaint(said: str, status: int) -> str:
    lines = said.strip().splitlines() or [f"The cuefarm command ended with status {status}."]
    return lines[-1].removeprefix("cuefarm: ")

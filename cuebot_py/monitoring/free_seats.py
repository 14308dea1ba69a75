"""Reads limits' free seats, from the commands that `--free-seats` names."""

import asyncio
import logging
import re
import time
from collections.abc import Iterable
from typing import NoReturn

from cuebot_py.core.events import SeatsRead
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.startup.children import Child
from cuefarm.errors import InvalidInput
from cuefarm.model.spec import SHELL
from cuefarm.values.checks import check_name

_TIME_LIMIT_SECONDS = 10
_CHECK_SECONDS = 0.1
_MOST_BYTES = 1_000_000
_LOGGED_CHARACTERS = 500
_ANSWER = re.compile(r"(-?\d{1,7})((?:[ \t\r]*\n\s*[\w.-]+)*)", re.ASCII)

_log = logging.getLogger(__name__)


class _NoReading(Exception):
    """A command has given no number. Anyone may see the trouble, and only the log has `said`."""

    def __init__(self, trouble: str, said: bytes = b"") -> None:
        super().__init__(trouble)
        self.said = said.decode(errors="replace").strip()[:_LOGGED_CHARACTERS]


def seat_commands(options: Iterable[str]) -> dict[str, str]:
    """Returns the shell lines by limit."""
    commands: dict[str, str] = {}
    for option in options:
        name, _, command = (part.strip() for part in option.partition("="))
        if not (name and command):
            raise InvalidInput(
                f"--free-seats {option!r} is not LIMIT=COMMAND. Write it like "
                "'nuke=rlm-free nuke_r', and in a settings file as a list.",
                field="free_seats",
            )
        if name in commands:
            raise InvalidInput(f"--free-seats names {name!r} twice. Drop one.", field="free_seats")
        commands[check_name(name, "--free-seats")] = command
    return commands


def not_yet_read(limits: Iterable[str]) -> list[SeatsRead]:
    """Returns the readings with which a dispatcher begins to lead."""
    return [SeatsRead(name, None, trouble="has not answered yet") for name in limits]


async def poll_seats(dispatcher: Dispatcher, limit: str, command: str, seconds: float) -> NoReturn:
    """Runs the command every so often while this dispatcher leads, and at once at a takeover."""
    last_trouble, last_farm, due = None, None, 0.0
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        farm = dispatcher.farm
        if farm is not last_farm:
            last_farm, due = farm, 0.0
            if farm and limit not in farm.limits:
                _log.warning(
                    "--free-seats waits for a limit %r. `cuefarm limit set` makes it.", limit
                )
        if not farm or limit not in farm.limits or time.monotonic() < due:
            continue
        try:
            reading = SeatsRead(limit, *await _read(command))
            if last_trouble:
                _log.info("The free seats of limit %r are known again.", limit)
        except _NoReading as failure:
            reading = SeatsRead(limit, None, trouble=str(failure))
            if reading.trouble != last_trouble:
                said = failure.said and f" It said: {failure.said}"
                _log.warning(
                    "Limit %r gives no new seat: its --free-seats command %s.%s",
                    limit,
                    failure,
                    said,
                )
        dispatcher.tell(reading)
        last_trouble, due = reading.trouble, time.monotonic() + seconds


async def _read(command: str) -> tuple[int, tuple[str, ...]]:
    """Returns the free seats, and the host of each seat in use if the command lists them."""
    try:
        child = Child([*SHELL, command])
    except OSError as error:
        raise _NoReading(f"could not start ({error.strerror})") from None
    try:
        async with asyncio.timeout(_TIME_LIMIT_SECONDS):
            pipes = await child.output(), await child.errors()
            output, errors = await asyncio.gather(*map(_all_of, pipes))
            status = await child.status()
    except TimeoutError:
        raise _NoReading(f"took over {_TIME_LIMIT_SECONDS} s") from None
    finally:
        child.end()
    if status:
        raise _NoReading(f"ended with status {status}", errors or output)
    if not (answer := _ANSWER.fullmatch(output.decode(errors="replace").strip())):
        raise _NoReading("did not print a number of seats", output or errors)
    return max(int(answer[1]), 0), tuple(answer[2].split())


async def _all_of(pipe: asyncio.StreamReader) -> bytes:
    try:
        await pipe.readexactly(_MOST_BYTES + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    raise _NoReading(f"printed over {_MOST_BYTES:,} bytes")

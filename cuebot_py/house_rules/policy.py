"""Puts requests to the studio's policy, and shares its processes among the callers."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from cuebot_py.house_rules.messages import (
    Accepted,
    Change,
    Failed,
    Outdated,
    Rejected,
    Reply,
    Request,
    described,
)
from cuebot_py.house_rules.worker import PolicyWorker
from cuefarm.errors import InvalidInput, NotFound, Refused
from cuefarm.values.display import inert

_MOST_AT_ONCE = 16
_MOST_FOR_A_USER = 4
_MOST_IDLE = 4
_QUEUE_SECONDS = 8
"""With the time to load and to answer, this is about as long as a client waits."""

_log = logging.getLogger(__name__)


class PolicyError(Exception):
    """Carries the traceback from a policy's process into the log."""


class Policy:
    """The file that `--policy` names. Whatever goes wrong with it refuses the request."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._idle: list[PolicyWorker] = []
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)
        self._users_turns = WeakValueDictionary[str, asyncio.Semaphore]()

    async def check(self) -> None:
        """Raises unless the file loads."""
        worker = PolicyWorker(self.path)
        try:
            reply = await worker.load()
        finally:
            worker.end()
        if isinstance(reply, Failed):
            cause = "".join(f" ({line})" for line in reply.details.splitlines()[-1:])
            raise InvalidInput(
                f"--policy {self.path} cannot be used. {reply.summary}{cause}. Correct it.",
                field="policy",
            )

    async def apply(self, request: Request) -> Accepted:
        """Returns what the policy makes of a request, or raises its refusal."""
        own = self._users_turns.setdefault(request.user, asyncio.Semaphore(_MOST_FOR_A_USER))
        async with AsyncExitStack() as turns:
            try:
                async with asyncio.timeout(_QUEUE_SECONDS):
                    await turns.enter_async_context(own)
                    await turns.enter_async_context(self._turns)
            except TimeoutError:
                raise Refused("The house rules are busy with other requests. Try again.") from None
            reply = await self._ask(request)
            if isinstance(reply, Outdated):
                _log.info("The policy %s has changed, and is loaded again.", self.path)
                self.end_idle_workers()
                reply = await self._ask(request)
        match reply:
            case Accepted():
                return reply
            case Rejected():
                error = InvalidInput if reply.is_invalid else Refused
                raise error(reply.message, field=reply.field, layer=reply.layer)
            case Failed():
                raise _fault(reply, request)
        raise Refused("The house rules are being changed. Try again.")

    def end_idle_workers(self) -> None:
        while self._idle:
            self._idle.pop().end()

    async def _ask(self, request: Request) -> Reply:
        while self._idle and self._idle[-1].has_ended:
            self._idle.pop().end()
        try:
            worker = self._idle.pop() if self._idle else PolicyWorker(self.path)
        except OSError as error:
            return Failed(f"its process could not start: {error.strerror}")
        reply = None
        try:
            if not worker.is_usable and isinstance(reply := await worker.load(), Failed):
                return reply
            return (reply := await worker.ask(request))
        finally:
            if worker.is_usable and reply != Outdated() and len(self._idle) < _MOST_IDLE:
                self._idle.append(worker)
            else:
                worker.end()


@contextmanager
def blaming_policy(changes: Sequence[Change], request: Request) -> Iterator[None]:
    """Makes the farm's refusal of a value that the policy gave be the policy's fault."""
    try:
        yield
    except (InvalidInput, NotFound) as error:
        layers = {each.layer for each in changes if each.key == error.field}
        if layers and (error.layer is None or layers & {None, error.layer}):
            failure = Failed(f"they set {error.field}, and the farm said: {error}".rstrip("."))
            raise _fault(failure, request) from None
        if changes and error.field is None:  # so it may be anyone's
            error.args = (f"{error} {described(changes)}",)
        raise


def _fault(failure: Failed, request: Request) -> Refused:
    """Logs a failure of the policy, and returns the error for the caller."""
    details = "\n".join(map(inert, failure.details.splitlines()))
    cause = PolicyError(details) if details else None
    subject = f"job {request.job.name!r}, for {request.user}"
    _log.error("The policy failed on %s: %s", subject, failure.summary, exc_info=cause)
    return Refused(
        f"The farm's house rules failed ({failure.summary}). The fault is the policy's, and not "
        "yours. Tell whoever runs the farm: the server's log has the cause."
    )

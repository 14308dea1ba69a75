"""Everything that Cuefarm raises. A message is one line: the cause, then the remedy."""

import difflib
from collections.abc import Iterable

NOT_READY = "The dispatcher is not ready"
"""How an `Unreachable` begins when the dispatcher itself sends it."""


class Error(Exception):
    """The base of every failure."""


class InvalidInput(Error, ValueError):
    """A value is wrong, whatever the state of the farm."""


class NotFound(Error, LookupError):
    """There is no such job, layer, frame, host or other part of the farm."""


class Refused(Error):
    """The request makes no sense in the farm's present state."""


class Overloaded(Refused):
    """The caller is over a limit on its calls. Programs know it as `Refused`."""


class Unauthorized(Error):
    """The token is missing, wrong or revoked, or its role does not allow the call."""


class Forbidden(Unauthorized):
    """The token is good, and its role is not. Programs know it as `Unauthorized`."""


class Unreachable(Error, ConnectionError):
    """No dispatcher answered."""


class Timeout(Error, TimeoutError):
    """The time allowed for a wait ran out."""


class NeverFitsWarning(UserWarning):
    """A job was stored with a layer that no host of the farm could run."""


class NoFrameWarning(UserWarning):
    """A layer has several frames, and would run the very same command for each."""


def suggestion(typed: str, known: Iterable[str], otherwise: str) -> str:
    """The remedy for a name that is not known: the nearest one, if any is near."""
    nearest = difflib.get_close_matches(typed, list(known), n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else otherwise


def no_such(kind: str, name: str, known: Iterable[str]) -> NotFound:
    command = "hosts" if kind == "host" else f"{kind} list"
    remedy = suggestion(name, known, f"`cuefarm {command}` lists them.")
    return NotFound(f"There is no {kind} {name!r}. {remedy}")


def pruned(job_id: str) -> NotFound:
    return NotFound(f"Job {job_id} is past the farm's retention, and is gone. Submit it anew.")

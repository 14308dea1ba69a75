"""Everything that Cuefarm raises. A message is one line: the cause, then the remedy."""

import bisect
import difflib
from collections.abc import Iterable
from typing import ClassVar

NOT_READY = "The dispatcher is not ready"
"""How every `NotReady` begins. The first release has no codes, and knows it by these words."""

LACKS_FEATURE = "The request uses a feature that this dispatcher lacks. Upgrade the server."
"""The refusal of an unknown field. The first release gives it no code of its own either."""

_COMPARED = 100
"""A suggestion comes from so many neighbours in the alphabet, since comparing names is slow."""


class Error(Exception):
    """The base of every failure.

    The message is for people, and may be reworded. A program looks at the class or its `code`,
    and at `field` and `layer`, which name the value at fault where there is one.
    """

    code: ClassVar[str] = "error"

    def __init__(self, *args: object, field: str | None = None, layer: str | None = None) -> None:
        super().__init__(*args)
        self.field = field
        self.layer = layer


class InvalidInput(Error, ValueError):
    """A value is wrong, whatever the state of the farm."""

    code = "invalid_input"


class NotFound(Error, LookupError):
    """There is no such job, layer, frame, host or other part of the farm."""

    code = "not_found"


class Refused(Error):
    """The request makes no sense in the farm's present state."""

    code = "refused"


class Overloaded(Refused):
    """The caller is over a limit on its calls. Programs know it as `Refused`."""

    code = "overloaded"


class Unauthorized(Error):
    """The token is missing, wrong or revoked, or its role does not allow the call."""

    code = "unauthorized"


class Forbidden(Unauthorized):
    """The token is good, and its role is not. Programs know it as `Unauthorized`."""

    code = "forbidden"


class Unreachable(Error, ConnectionError):
    """No dispatcher answered."""

    code = "unreachable"


class NotReady(Unreachable):
    """A dispatcher answered that it cannot serve now. Programs know it as `Unreachable`."""

    code = "not_ready"


class Timeout(Error, TimeoutError):
    """The time allowed for a wait ran out."""

    code = "timeout"


class NeverFitsWarning(UserWarning):
    """A job was stored with a layer that no host of the farm could run."""


class NoFrameWarning(UserWarning):
    """A layer has several frames, and would run the very same command for each."""


class MistakeWarning(UserWarning):
    """Something was accepted as it stands, although it is probably not what was meant."""


class PolicyWarning(UserWarning):
    """The farm's house rules have changed an edit, or would change a job that was checked."""


def suggestion(typed: str, known: Iterable[str], otherwise: str) -> str:
    """Returns the remedy for a name that is not known: the nearest one, if any is near."""
    names = sorted(known)
    start = max(min(bisect.bisect(names, typed) - _COMPARED // 2, len(names) - _COMPARED), 0)
    nearest = difflib.get_close_matches(typed, names[start : start + _COMPARED], n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else otherwise


def no_such(kind: str, name: str, known: Iterable[str]) -> NotFound:
    command = "hosts" if kind == "host" else f"{kind} list"
    remedy = suggestion(name, known, f"`cuefarm {command}` lists them.")
    return NotFound(f"There is no {kind} {name!r}. {remedy}", field=kind)


def pruned(job_id: str) -> NotFound:
    return NotFound(f"Job {job_id} is past the farm's retention, and is gone. Submit it anew.")
